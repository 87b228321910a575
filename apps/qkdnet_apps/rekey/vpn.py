"""What the daemon needs of a VPN."""

from typing import Protocol

KEY_BITS = 256
PROOF_SECONDS = 12.0  # WireGuard and IKE each send a lost message twice more in this time


class VpnError(Exception):
    """The VPN is away, or has refused. The message never holds a key."""


class Vpn(Protocol):
    name: str

    async def check(self) -> None:
        """Raises `VpnError` if it is not set up so that a key would protect it."""

    async def install(self, key: bytes) -> None:
        """For the next handshake. Traffic goes on meanwhile."""

    async def reconnect(self) -> None:
        """Returns once a new handshake has succeeded, and the sessions before it have ended."""

    async def end_sessions(self, key: bytes) -> None:
        """Only this key can then open another."""

    async def holds(self, key: bytes | None) -> bool:
        """False if a restart or a reload has taken it away. None stands for any key."""
