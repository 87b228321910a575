"""Every entry point of the compiled modules, on any arguments.

A Rust panic is not an `Exception`, so nothing here swallows one. An allocation beyond the cap ends
the process.
"""

import contextlib
import functools
import inspect
from typing import NamedTuple

import pytest
from hypothesis import given, note
from hypothesis import strategies as st

from fuzzing import capped, examples
from qkdnet_apps.tunnel import credentials
from qkdnet_kernel import _native, _tls

SEED = bytes(32)
GROUPS = ["X25519", "MLKEM768", "X25519MLKEM768", "MLKEM768-QKD-concatenation", "MLKEM768-QKD-xor"]

EDGES = [0, 1, 7, 63, 64, 65, 2**16, 2**31, 2**32, 2**48, 2**62 - 1, 2**63, 2**64 - 1, 2**64, -1]
REALS = [0.0, -0.0, 1.0, 0.5, 0.01, 5e-324, 1e-18, 1 - 1e-16, -0.1, 2.0, float("inf"), float("nan")]


class Unspoilt(NamedTuple):
    value: object


class Caller:
    """Makes calls with good arguments, of which it spoils a few, and notes what it has called."""

    def __init__(self, chance, spoils=0.15):
        self.chance, self._spoils, self.called = chance, spoils, set()

    def __call__(self, function, *arguments):
        self.called.add(function.__qualname__)
        arguments = [self._perhaps_spoilt(argument) for argument in arguments]
        if self._spoils:
            note(f"{function.__qualname__}{arguments!r:.400}")
        return function(*arguments)

    def bits(self, count):
        return self.chance.randbytes((count + 7) // 8)

    def size(self):
        return self.chance.choice([1, 2, 8, 63, 64, 65, 256, 1024, self.chance.randint(1, 3000)])

    def _perhaps_spoilt(self, value):
        if isinstance(value, Unspoilt):
            return value.value
        return self._spoilt(value) if self.chance.random() < self._spoils else value

    def _spoilt(self, value):
        chance = self.chance
        match value:
            case bool():
                return not value
            case int():
                return chance.choice([*EDGES, value - 1, value + 1])
            case float():
                return chance.choice(REALS)
            case str():
                return chance.choice(["", "\0", "é" * 18, value[:-1], value * 100, "\ud800"])
            case bytes():
                at = chance.randrange(len(value) + 1)
                one_changed = value[:at] + chance.randbytes(1) + value[at + 1 :]
                other_width = bytes([chance.randrange(9)]) + value[1:]
                others = [
                    b"",
                    value[:at],
                    value * 2,
                    b"\xff" * len(value),
                    self.bits(8 * len(value)),
                ]
                return chance.choice([one_changed, one_changed, other_width, *others])
            case list() | tuple() if value:
                at = chance.randrange(len(value))
                one_changed = [*value[:at], self._spoilt(value[at]), *value[at + 1 :]]
                choices = [one_changed] * 4 + [[], value[1:], value * 5]
                return type(value)(chance.choice(choices))
        return value


def sample_and_sift(call):
    # The cost of sampling follows the clicks asked for, so the channel bounds those beforehand.
    pulses, click = call.chance.choice([(call.size(), 0.5), (2**61, 1e-16), (10**9, 1e-6)])
    call(_native.Train, SEED, pulses, 0.5, [0.5, 0.25, 0.25])
    train = call(_native.Train, SEED, Unspoilt(pulses), 0.5, [0.5, 0.5])
    call(train.look_up, [0, pulses - 1, pulses])

    usual, always = [[(click / 2, 0), (click / 2, 3)]] * 8, [[(1.0, 1)]] * 8
    tables = Unspoilt(usual) if pulses > 10**6 else usual
    slots, codes = call(train.sample, tables, always, 0.1, 2, SEED)
    count, basis, bits = len(codes), call(_native.bit_plane, codes, 1), call.bits(len(codes))
    call(_native.decode_slots, slots, pulses)
    tests = call(_native.test_bits, count, basis, bits)
    sifter = call(_native.Sifter, call.size())
    for _ in range(2):
        call(sifter.add, train, count, slots, (basis, tests, bits, bits))
    sifted = call(sifter.finish)
    call(sifter.add, train, count, slots, (basis, tests, b"", b""))
    call(_native.sift_receiver, [(count, basis, bits)] * 2, sifted.matches, sifted.clicks)


def meet_at_a_station(call):
    pulses, click = call.chance.choice([(call.size(), 0.5), (2**61, 1e-16)])
    call(_native.Emitter, SEED, [0.5, 0.25, 0.25])
    near, far = (call(_native.Emitter, SEED, Unspoilt([0.5, 0.5])) for _ in range(2))
    tables = [[[(click / 2, 0), (click / 2, 1)]] * sectors for sectors in (1, 1, 1, 3)]
    tables = Unspoilt(tables) if pulses > 10**6 else tables
    slots, _ = call(near.interfere, far, Unspoilt(pulses), tables, SEED)
    call(far.look_up, slots, pulses)


def reconcile_samples(call):
    call(_native.gaussians, SEED, call.size())
    samples = _native.gaussians(SEED, _native.GaussianConcealer.SAMPLES_STEP)
    concealer = call(_native.GaussianConcealer, samples, 2.0, SEED, call.bits(256))
    recoverer = call(_native.GaussianRecoverer, samples, 1.0, 0.5, 2.0, SEED)
    question = b""
    for _ in range(_native.GaussianConcealer.MOST_STEPS):
        if question is not None:
            question = call(recoverer.step, call(concealer.answer, question))
    call(concealer.finish, call(recoverer.verdict))
    call(recoverer.finish)


def reconcile(call):
    """Calls go on after a refusal, whatever state that has left."""
    length, is_efficient = call.size(), call.chance.random() < 0.5
    key = call.bits(length)
    noisy = bytes(byte ^ (call.chance.random() < 0.2) for byte in key)
    responder = call(_native.CascadeResponder, key, length, SEED)
    corrector = call(_native.CascadeCorrector, noisy, length, SEED, 0.03, is_efficient)
    answers = b""
    for _ in range(60):
        with contextlib.suppress(ValueError):
            answers = call(responder.answer, call(corrector.step, answers))
    assert len(call(corrector.key)) == len(key)


def reconcile_by_ldpc(call):
    length = call.size()
    key = call.bits(length)
    noisy = bytes(byte ^ (call.chance.random() < 0.2) for byte in key)
    responder = call(_native.LdpcResponder, key, length, SEED)
    corrector = call(_native.LdpcCorrector, noisy, length, SEED, 0.03)
    question = call(corrector.step, b"")
    for _ in range(_native.LdpcResponder.MOST_QUESTIONS):
        with contextlib.suppress(ValueError):
            question = call(corrector.step, call(responder.answer, question or b"")[0])
    assert len(call(corrector.key)) == len(key)


def hash_and_name(call):
    length, output_bits = call.size(), call.size()
    key = call.bits(length)
    call(_native.toeplitz, key, length, call.bits(length + output_bits - 1), output_bits)
    call(_native.xor, key, key)
    call(_native.count_ones, key)
    call(_native.hash_search, call.bits(9), 9, bytes(64), 2)  # the receiver bounds its length


def seal_rows(call):
    cipher = call(_tls.GcmSiv, SEED)
    call(cipher.open, call(cipher.seal, bytes(12), call.bits(call.size()), b"name"), b"name")


def name_keys(call):
    ids = call(_native.KeyIds, SEED)
    call(ids.locate, call(ids.name, call.size(), call.size(), 3))


@functools.cache
def pem_files():
    files = {name: text.encode() for name, text in credentials.new_files("ml-dsa-44").items()}
    return [(files["ca.pem"], files[f"{e}.pem"], files[f"{e}.key"]) for e in ("client", "server")]


def shake_hands(call):
    near, far = (call(_tls.Credentials, *files) for files in pem_files())
    group = call.chance.choice(GROUPS)
    client, greeting = call(near.connect, "localhost", group, [b"a"], SEED), call(_tls.Greeting)
    with contextlib.suppress(_tls.TlsError):
        call(greeting.receive, call(client.outgoing))
    server = call(greeting.answer, far, group, [b"a"], SEED, False)
    for speaker, listener in [(server, client), (client, server)] * 2:
        with contextlib.suppress(_tls.TlsError):
            call(speaker.write, b"carried")
            call(listener.receive, call(speaker.outgoing))
            call(listener.export, b"label")
    call(client.close)
    call(server.receive, call(client.outgoing))
    with contextlib.suppress(_tls.TlsError):
        call(greeting.receive, b"\x16\x03\x01\x00\x01\x00")


USES = [sample_and_sift, meet_at_a_station, reconcile, reconcile_samples]
USES += [reconcile_by_ldpc, hash_and_name, name_keys, seal_rows, shake_hands]


@pytest.mark.parametrize("use", USES)
@examples(2)
@given(st.randoms(use_true_random=True), st.booleans(), st.sampled_from([0.03, 0.15]))
def test_any_arguments_give_a_result_or_an_exception(use, chance, is_portable, spoils):
    pem_files()
    _native.set_portable(is_portable)
    try:
        with capped(), contextlib.suppress(ValueError, OverflowError, _tls.TlsError):
            use(Caller(chance, spoils))
    finally:
        _native.set_portable(False)


@examples(0.05)
@given(st.randoms(use_true_random=True))
def test_unspoilt_the_calls_succeed_and_reach_every_entry_point(chance):
    call = Caller(chance, spoils=0)
    for use in USES:
        use(call)
    call(_native.set_portable, False)
    entry_points = set()
    for name, member in (vars(_native) | vars(_tls)).items():
        if inspect.isbuiltin(member):
            entry_points.add(name)
        elif inspect.isclass(member) and member is not _tls.TlsError:
            methods = (m for m in vars(member).values() if inspect.ismethoddescriptor(m))
            entry_points |= {m.__qualname__ for m in methods if not m.__name__.startswith("_")}
            entry_points |= {name} if "__new__" in vars(member) else set()
    assert call.called == entry_points
