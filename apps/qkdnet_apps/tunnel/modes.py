"""The modes, and what a ClientHello says in each."""

import re
from collections.abc import Iterable
from typing import Literal

Mode = Literal["classical", "post-quantum", "hybrid"]
Combiner = Literal["concatenation", "xor"]

KEY_BITS = 256
FRAMED = b"qkdnet-tunnel/1"  # an ALPN name; a client without it sends the carried bytes bare

# A server accepts any group of its mode, and prefers the first: stock OpenSSL's first guess.
GROUPS: dict[Mode, tuple[str, ...]] = {
    "classical": ("X25519",),
    "post-quantum": ("X25519MLKEM768", "MLKEM768"),
    "hybrid": ("MLKEM768-QKD-concatenation", "MLKEM768-QKD-xor"),
}
_KEY_NOTICE = re.compile(r"qkd-key/([0-9A-Fa-f-]{32,36})/(.+)")


def client_group(mode: Mode, combiner: Combiner) -> str:
    return f"MLKEM768-QKD-{combiner}" if mode == "hybrid" else GROUPS[mode][-1]


def key_notice(key_id: str, master: str) -> bytes:
    """An ALPN name that is never chosen. The transcript covers it like the rest of the hello."""
    return f"qkd-key/{key_id}/{master}".encode()


def noticed_key(protocols: Iterable[bytes]) -> tuple[str, str] | None:
    """The key's ID and its master."""
    notices = (_KEY_NOTICE.fullmatch(name.decode(errors="replace")) for name in protocols)
    return next(((notice[1], notice[2]) for notice in notices if notice), None)
