"""qkdnet's compiled parts: the Rust kernel, TLS and liboqs. Private to qkdnet."""

from pathlib import Path

LIBOQS_PREFIX = Path(__file__).parent / "liboqs"
