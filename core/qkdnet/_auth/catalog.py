"""The names of the authentication methods."""

import re

PRE_SHARED_KEY = "aes-gcm-psk"
WEGMAN_CARTER = "wegman-carter"
KEM = "ml-kem-768"
HYBRID, HYBRID_SIGNATURE = "hybrid", "ml-dsa-44"

# Each signature method, and liboqs's name for it.
SIGNATURES = {
    **{f"ml-dsa-{size}": f"ML-DSA-{size}" for size in (44, 65, 87)},
    **{f"dilithium{level}": f"Dilithium{level}" for level in (2, 3, 5)},
    **{f"falcon-{size}": f"Falcon-{size}" for size in (512, 1024)},
    **{
        f"sphincs-{hashing}-{size}{speed}": f"SPHINCS+-{hashing.upper()}-{size}{speed}-simple"
        for hashing in ("shake", "sha2")
        for size in (128, 192, 256)
        for speed in "fs"
    },
}

KEY_PAIRS = (KEM, *SIGNATURES)
METHODS = (PRE_SHARED_KEY, WEGMAN_CARTER, KEM, HYBRID, *SIGNATURES)
NEED_A_PRE_SHARED_KEY = (PRE_SHARED_KEY, WEGMAN_CARTER, HYBRID)
NO_PRE_SHARED_KEYS = "needs a pre-shared key, and the network file has `pre_shared_keys: false`"


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]|crystals|simple|plus", "", name.lower())


_SPELLINGS = {
    **{_letters(method): method for method in METHODS},
    "aesgcm": PRE_SHARED_KEY,
    "sphincs": "sphincs-shake-128f",
}


def canonical_method(name: str) -> str | None:
    """Accepts a method as the papers and liboqs spell it."""
    return _SPELLINGS.get(_letters(name))
