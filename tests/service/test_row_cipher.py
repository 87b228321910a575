"""The kernel's AES-GCM-SIV, beside OpenSSL's."""

import os

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCMSIV
from hypothesis import given
from hypothesis import strategies as st

from qkdnet_service.row_cipher import RowCipher


@given(st.binary(min_size=32, max_size=32), st.text(), st.integers(1, 9000), st.data())
def test_rows_are_those_of_openssl_and_any_damage_shows(key, name, size, data):
    cipher, value = RowCipher(key, os.urandom), os.urandom(size)
    row = cipher.seal(name, value)
    assert row[12:] == AESGCMSIV(key).encrypt(row[:12], value, name.encode())
    assert cipher.open(name, row) == value
    at = data.draw(st.integers(0, len(row) - 1))
    changed = row[:at] + bytes([row[at] ^ 1]) + row[at + 1 :]
    for wrong in ((name + "x", row), (name, changed), (name, row[:at])):
        with pytest.raises(ValueError, match="does not decrypt"):
            cipher.open(*wrong)
