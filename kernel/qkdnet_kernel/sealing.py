"""AES-256-GCM-SIV. `_tls.pyi` has the types."""

from qkdnet_kernel._tls import GcmSiv

__all__ = ["GcmSiv"]
