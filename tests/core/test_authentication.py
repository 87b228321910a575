import copy
import os
import subprocess
import sys

import msgspec
import pytest
from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA44PublicKey
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import link
from qkdnet_core.auth import kem, trust
from qkdnet_core.auth.catalog import METHODS, SIGNATURES, canonical_method
from qkdnet_core.auth.credentials import Credentials, generate_key_pair, throwaway_authenticators
from qkdnet_core.auth.kem import KemAuthenticator
from qkdnet_core.auth.methods import AuthenticationError, PreSharedKey
from qkdnet_core.auth.session import Initiator, Responder
from qkdnet_core.auth.wegman_carter import WegmanCarter
from qkdnet_core.rounds import messages as m
from qkdnet_core.rounds.context import RoundContext
from qkdnet_core.rounds.errors import RoundAborted
from qkdnet_core.rounds.transcript import Transcript
from qkdnet_kernel.post_quantum import oqs
from qkdnet_lab.planning.simulation import simulate

SCHEDULES = ["once", "per-stage", "per-message"]


def small_link(**more):
    return link(protocol="bb84", block_bits=4000, **more)


def authenticators(method):
    own, peer = throwaway_authenticators(method, os.urandom)
    peer.hear(own.greet())
    own.hear(peer.greet())
    return own, peer


@pytest.mark.parametrize("method", METHODS)
def test_every_method_accepts_the_peers_tag_and_no_other(method):
    own, peer = authenticators(method)
    tag = own.tag(b"statement")
    copy.deepcopy(peer).verify(b"statement", tag)
    stranger, _ = authenticators(method)
    for verifier, text, forged in [
        (peer, b"statemenu", tag),
        (peer, b"statement", tag[:-1]),
        (peer, b"statement", b""),
        (peer, b"statement", tag[:9] + bytes([tag[9] ^ 1]) + tag[10:]),
        (peer, b"statement", tag.ljust(666 if len(tag) < 666 else len(tag) + 1, b"\0")),
        (stranger, b"statement", tag),
    ]:
        with pytest.raises(AuthenticationError):
            copy.deepcopy(verifier).verify(text, forged)


def test_methods_are_known_by_their_liboqs_names():
    assert all(canonical_method(name) == method for method, name in SIGNATURES.items())
    assert canonical_method("CRYSTALS-Dilithium2") == "dilithium2"


def test_another_library_verifies_the_ml_dsa_signatures():
    own, peer = authenticators("ml-dsa-44")
    key = MLDSA44PublicKey.from_public_bytes(peer.peer_public_key)
    assert key.verify(own.tag(b"statement"), b"statement") is None


def test_no_gcm_nonce_repeats_across_restarts():
    script = (
        "import os; from qkdnet_core.auth.methods import PreSharedKey\n"
        "for _ in range(2000): print(PreSharedKey(bytes(32), os.urandom).tag(b'same').hex())"
    )
    lives = [subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2)]
    assert len({tag[:24] for life in lives for tag in life.split()}) == 4000


@pytest.mark.parametrize(
    "method", ["aes-gcm-psk", "dilithium2", "falcon-512", "hybrid", "ml-kem-768", "wegman-carter"]
)
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_each_schedule_makes_its_number_of_signatures(method, schedule):
    result = simulate(small_link(auth=method, auth_schedule=schedule), seed=1)
    expected = {"once": 2, "per-stage": 6, "per-message": 2 * result.record.round_trips}
    expected["per-message"] -= method == "ml-kem-768"  # its opener comes before the greetings
    assert (result.keys_match, result.record.signatures) == (True, expected[schedule])
    pads = 128 * (1 + expected[schedule]) if method == "wegman-carter" else 0
    assert result.record.auth_key_bits == pads


def test_hybrid_needs_both_its_keys():
    (secret, public), (other_secret, _) = (generate_key_pair("ml-dsa-44") for _ in range(2))

    def holder(shared, secret):
        return Credentials(shared, {"ml-dsa-44": secret}, {"ml-dsa-44": public}).authenticator(
            "hybrid", os.urandom
        )

    verifier = holder(b"shared", secret)
    verifier.verify(b"x", holder(b"shared", secret).tag(b"x"))
    for forger in (holder(b"guessed", secret), holder(b"shared", other_secret)):
        with pytest.raises(AuthenticationError):
            verifier.verify(b"x", forger.tag(b"x"))


def test_kem_authentication_needs_the_secret_key_and_not_just_the_public_ones():
    pairs = [generate_key_pair("ml-kem-768") for _ in range(3)]
    (_, alice_public), (bob_secret, bob_public), (eve_secret, _) = pairs
    eve, bob = KemAuthenticator(eve_secret, bob_public), KemAuthenticator(bob_secret, alice_public)
    bob.hear(eve.greet())
    eve.hear(bob.greet())
    with pytest.raises(AuthenticationError):
        bob.verify(b"x", eve.tag(b"x"))


def test_wegman_carter_is_a_polynomial_of_the_messages_themselves_plus_a_fresh_pad():
    reserve, prime = bytes(range(80)), 2**130 - 5
    point = int.from_bytes(reserve[:16], "little") & 0x0FFFFFFC0FFFFFFC0FFFFFFC0FFFFFFF
    first, second = (int.from_bytes(word + b"\1", "little") for word in (b"s" * 16, b"m" * 16))
    polynomial = (first * point + second) * point % prime
    sender = WegmanCarter(reserve, is_sender=True)
    for pad in (reserve[16:32], reserve[48:64]):
        sender.observe(b"m" * 16)
        expected = (polynomial + int.from_bytes(pad, "little")) % 2**128
        assert sender.tag(b"s" * 16) == expected.to_bytes(16, "little")
    with pytest.raises(AuthenticationError, match="dry"):
        sender.tag(b"s")


def attacked(settings, victim, replace, seed=1):
    """Runs a round in which frame number `victim` becomes `replace(frames so far)`."""
    frames = []

    def wire(frame):
        frames.append(frame)
        return replace(frames) if len(frames) - 1 == victim else frame

    return simulate(settings, seed, wire=wire), frames


def assert_aborted(result, victim, frame_count):
    assert (result.record.outcome, result.record.secret_bits) == ("aborted", 0), victim
    assert result.record.reason
    assert result.sender.key is None
    # Only the very last frame follows the receiver's deposit, which stays pending: see test_pool.
    assert result.receiver.key is None or victim == frame_count - 1


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize(
    "attack", ["change", "extend", "replay", "reflect", "reorder", "other-round"]
)
def test_an_attack_on_any_message_aborts_the_round(schedule, attack):
    settings = small_link(auth="aes-gcm-psk", auth_schedule=schedule, device={"preset": "ideal"})
    _, honest = attacked(settings, None, None)
    _, elsewhere = attacked(settings, None, None, seed=2)
    replacements = {
        "change": lambda frames: frames[-1][:-1] + bytes([frames[-1][-1] ^ 1]),
        "extend": lambda frames: frames[-1] + b"\0",
        "replay": lambda frames: frames[-3] if len(frames) > 2 else b"",
        "reflect": lambda frames: frames[-2] if len(frames) > 1 else b"",
        "reorder": lambda frames: honest[(len(frames) + 1) % len(honest)],
        "other-round": lambda frames: elsewhere[min(len(frames), len(elsewhere)) - 1],
    }
    for victim in range(len(honest)):
        # An untagged frame with no content, such as Announce, is the same in every round.
        if attack != "other-round" or honest[victim] not in elsewhere:
            assert_aborted(attacked(settings, victim, replacements[attack])[0], victim, len(honest))


@settings(max_examples=300)
@given(st.data(), st.sampled_from(["aes-gcm-psk", "ml-dsa-44", "ml-kem-768", "wegman-carter"]))
def test_any_flipped_bit_aborts_the_round(data, method):
    noisy = small_link(auth=method)
    _, honest = attacked(noisy, None, None)
    victim = data.draw(st.integers(0, 9) | st.integers(0, len(honest) - 1))
    bit = data.draw(st.integers(0, 8 * len(honest[victim]) - 1))

    def flip(frames):
        return (int.from_bytes(frames[-1]) ^ 1 << bit).to_bytes(len(frames[-1]))

    assert_aborted(attacked(noisy, victim, flip)[0], victim, len(honest))


@pytest.mark.parametrize("difference", ["link", "round", "settings", "method", "direction"])
def test_a_tag_covers_its_whole_context(difference):
    def transcript(role, between=("a", "b"), round_id="1", length_km=25, method="aes-gcm-psk"):
        settings = link(between=between, length_km=length_km)
        key = PreSharedKey(bytes(32), os.urandom, method)
        return Transcript(RoundContext(settings, round_id, key, os.urandom, float, float), role)

    frame = transcript("sender").write(m.Finish())
    assert transcript("receiver").read(frame, m.Finish) == m.Finish()
    reader = {
        "link": transcript("receiver", between=("a", "c")),
        "round": transcript("receiver", round_id="2"),
        "settings": transcript("receiver", length_km=26),
        "method": transcript("receiver", method="other"),
        "direction": transcript("sender"),
    }[difference]
    with pytest.raises(RoundAborted, match="authentication failed"):
        reader.read(frame, m.Finish)


@pytest.mark.parametrize("method", [*SIGNATURES, "ml-kem-768", "a-plug-in"])
def test_the_transcripts_hash_is_as_strong_as_the_method_claims(method):
    level = 5
    if method in SIGNATURES:
        level = oqs().Signature(SIGNATURES[method]).details["claimed_nist_level"]
    key = PreSharedKey(bytes(32), os.urandom, method)
    transcript = Transcript(RoundContext(link(), "1", key, os.urandom, float, float), "sender")
    assert len(transcript._hash.digest()) == (32 if level <= 2 else 64)


@pytest.mark.parametrize("method", ["aes-gcm-psk", "ml-dsa-44", "ml-kem-768", "hybrid"])
def test_a_session_admits_no_stranger_replay_or_reflection(method):
    (own, peer), (stranger, _) = map(throwaway_authenticators, [method] * 2, [os.urandom] * 2)
    responder = Responder("a-b", peer, os.urandom)
    with pytest.raises(AuthenticationError):
        responder.accept(Initiator("a-b", stranger, responder.challenge).hello)

    initiator = Initiator("a-b", own, responder.challenge)
    far, welcome = responder.accept(initiator.hello)
    near = initiator.finish(welcome)
    assert near.derive_key(b"x") == far.derive_key(b"x") != far.derive_key(b"y")
    request, later = near.seal_request(b"open"), near.seal_request(b"again")
    assert far.open_request(request) == b"open"
    reply = far.seal_reply(request, b"opened")
    assert near.open_reply(request, reply) == b"opened"
    for misuse in (
        lambda: Responder("a-b", peer, os.urandom).accept(initiator.hello),
        lambda: initiator.finish(initiator.hello),
        lambda: far.open_request(request),
        lambda: far.open_request(reply),
        lambda: near.open_reply(request, request),
        lambda: near.open_reply(later, reply),
    ):
        with pytest.raises(AuthenticationError):
            misuse()


def test_a_malformed_kem_key_and_a_deeply_nested_certificate_are_refused():
    with pytest.raises(AuthenticationError, match="malformed"):
        kem.encapsulate(b"\xff" * kem.PUBLIC_KEY_BYTES)
    nested = b"\x81\xa1x" + b"\x91" * 50_000 + b"\x00"
    with pytest.raises(AuthenticationError, match="not a signed membership"):
        trust.unverified(msgspec.msgpack.encode((nested, b"")), trust.Membership)
