"""Prints the processor, and then a digest of some seeded rounds' keys. .ci/arm compares them."""

import hashlib
import platform

from qkdnet_core.settings.model import Link
from qkdnet_kernel.rustls import Credentials  # noqa: F401
from qkdnet_lab.planning.simulation import simulate
from qkdnet_service.row_cipher import RowCipher

print(platform.machine())
for settings in (
    {"length_km": 10, "block_bits": 2_000_000},
    {"length_km": 80, "block_bits": 300_000, "auth": "falcon-512"},
    {"block_bits": 200_000, "auth": "ml-kem-768", "reconciliation": "ldpc"},
    {"block_bits": 200_000, "auth": "sphincs-sha2-128f", "protocol": "bbm92"},
):
    result = simulate(Link.model_validate({"between": ["alice", "bob"], **settings}), seed=1)
    assert result.keys_match
    sealed = RowCipher(bytes(32), bytes).seal("key", result.sender.key.packed)
    print(settings, result.record.secret_bits, hashlib.sha256(sealed).hexdigest()[:16])
