import contextlib
import struct

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from hypothesis import given
from hypothesis import strategies as st

from qkdnet_kernel import _native


def pack(bits):
    return np.packbits(bits, bitorder="little").tobytes()


@given(st.integers(1, 4000), st.integers(1, 3000), st.integers(0, 2**32), st.booleans())
def test_toeplitz_is_the_plain_matrix_product(length, output_bits, seed, portable):
    random = np.random.default_rng(seed)
    key, diagonals = random.integers(0, 2, length), random.integers(0, 2, length + output_bits - 1)
    matrix = np.lib.stride_tricks.sliding_window_view(diagonals, length)[:, ::-1]
    hashed = _native.toeplitz(pack(key), length, pack(diagonals), output_bits, portable=portable)
    assert hashed == pack(matrix @ key % 2)


def test_both_paths_agree_with_rows_of_the_matrix_on_a_full_block():
    length, output_bits, random = 1_000_000, 330_001, np.random.default_rng(1)
    key, diagonals = random.integers(0, 2, length), random.integers(0, 2, length + output_bits - 1)
    arguments = pack(key), length, pack(diagonals), output_bits
    hashed = _native.toeplitz(*arguments)
    assert hashed == _native.toeplitz(*arguments, portable=True)
    for row in (0, output_bits - 1, *random.integers(0, output_bits, 100)):
        assert hashed[row // 8] >> row % 8 & 1 == diagonals[row : row + length][::-1] @ key % 2


def test_a_pulse_is_the_aes_block_of_its_slot():
    seed, slots = bytes(range(32)), [0, 1, 2**40, *range(5, 3000, 7)]
    counters = b"".join(slot.to_bytes(16, "little") for slot in slots)
    blocks = Cipher(algorithms.AES(seed), modes.ECB()).encryptor().update(counters)
    expected = [
        (low % 2 == 1, low < 3 * 2**62, (high >= 2**62) + (high >= 3 * 2**62))
        for low, high in struct.iter_unpack("<QQ", blocks)
    ]
    assert _native.Train(seed, 2**41, 0.75, [0.25, 0.5, 0.25]).look_up(slots) == expected


def test_the_receiver_discloses_no_key_basis_bit():
    assert _native.test_bits(8, bytes([0b11110000]), bytes([0b10101010])) == bytes([0b00001010])


def test_the_sender_answers_for_no_slot_outside_her_train():
    train = _native.Train(bytes(32), 10, 0.5, [1.0])
    with pytest.raises(ValueError, match="out of range"):
        _native.sift_sender(100, [(train, 1, _native.encode_slots([10]), (b"\0", b"\0", b"", b""))])


@given(st.binary(max_size=40), st.binary(max_size=5), st.integers(0, 40) | st.integers(0, 2**62))
def test_any_bytes_from_a_peer_give_a_result_or_a_value_error(data, bits, count):
    """A Rust panic is not a ValueError, so it would fail this test."""
    train = _native.Train(bytes(32), 1000, 0.5, [1.0])
    for call in (
        lambda: _native.sift_sender(16, [(train, count, data, (bits, bits, data, bits))]),
        lambda: _native.sift_receiver([(16, b"ab", b"cd")], bits, count),
        lambda: _native.CascadeResponder(bytes(13), 100, bytes(32)).answer(data),
        lambda: _native.CascadeCorrector(bytes(13), 100, bytes(32), 0.1).step(bits),
        lambda: _native.toeplitz(b"ab", 16, data, count),
    ):
        with contextlib.suppress(ValueError):
            assert call() is not None


@given(st.binary(max_size=40), st.integers(0, 7))
def test_a_bit_plane_is_that_bit_of_each_byte(data, bit):
    assert _native.bit_plane(data, bit) == pack(np.frombuffer(data, np.uint8) >> bit & 1)
