"""The names of the authentication methods and signature schemes, and their other spellings."""

import re
from collections.abc import Iterable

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

METHODS = (PRE_SHARED_KEY, WEGMAN_CARTER, KEM, HYBRID, *SIGNATURES)
# A hash with 128 bits of collision resistance does not weaken these. Their tags have 128 bits, or
# they are in NIST's categories 1 and 2, of which the second is defined by such a hash.
OF_128_BITS = frozenset(
    {PRE_SHARED_KEY, WEGMAN_CARTER, HYBRID, "ml-dsa-44", "dilithium2", "falcon-512"}
    | {name for name in SIGNATURES if "-128" in name}
)
NO_PRE_SHARED_KEYS = "needs a pre-shared key, and the network file has `pre_shared_keys: false`"


def _letters(name: str) -> str:
    return re.sub(r"[\W_]|cr[iy]stals|simple|plus", "", name.lower())


# Other names, as `_letters` leaves them.
_OTHER_NAMES = {
    **dict.fromkeys(("aesgcm", "aesgcm256", "aes256gcm"), PRE_SHARED_KEY),
    "carterwegman": WEGMAN_CARTER,
    # Zhao et al. name only the family, and mean its set for 128 bits.
    "dilithium": "dilithium2",
    "falcon": "falcon-512",
    "sphincs": "sphincs-shake-128f",
    **{
        f"sphincs{written}{size}{speed}": f"sphincs-{hashing}-{size}{speed}"
        # Alonso Blanco names no hash. The other two are from before SPHINCS+ 3.1.
        for written, hashing in (("", "shake"), ("shake256", "shake"), ("sha256", "sha2"))
        for size in (128, 192, 256)
        for speed in "fs"
    },
    **{f"sphincssha256{speed}": f"sphincs-sha2-256{speed}" for speed in "fs"},  # García-Cid et al.
    **{f"ov{level}": f"uov-{level}" for level in ("is", "ip", "iii", "v")},  # liboqs
    **{
        f"{prefix}{written.format(bits)}": f"ecdsa-p{bits}"
        for prefix in ("", "ecdsa")
        for written in ("p{}", "secp{}", "secp{}r1")
        for bits in (256, 384, 521)
    },
    **{
        f"{prefix}brainpoolp{bits}r1": f"ecdsa-brainpool-p{bits}"
        for prefix in ("", "ecdsa")
        for bits in (256, 512)
    },
    "eddsaed25519": "ed25519",
}

# A near relative is no other spelling: its keys and signatures differ.
_NOT_OFFERED = {
    "kyber|mlkem(512|1024)": f"the one KEM here is {KEM}, the standard that followed Kyber768",
    "dilithium[14]": "that set is from before round 3; use dilithium2, dilithium3 or dilithium5",
    "rainbow": "Rainbow is broken, and liboqs has dropped it",
    "slhdsa|sphincs.*(robust|haraka)": "the nearest is simple SPHINCS+, as in sphincs-shake-128f",
    "mayo[1235]$|u?ov(is|ip|iii|v)$": "no link uses it, but `measure: signatures` can time it",
    "fndsa|falconpadded": "the nearest are falcon-512 and falcon-1024",
}


def canonical_scheme(name: str, known: Iterable[str]) -> str | None:
    """The one of `known` that is meant by a name as the papers or liboqs spell it."""
    letters = _letters(name)
    letters = _letters(_OTHER_NAMES.get(letters, letters))
    return next((scheme for scheme in known if _letters(scheme) == letters), None)


def canonical_method(name: str) -> str | None:
    return name if name in METHODS else canonical_scheme(name, METHODS)


def why_not_offered(name: str) -> str | None:
    letters = _letters(name[:80])
    return next((why for start, why in _NOT_OFFERED.items() if re.match(start, letters)), None)
