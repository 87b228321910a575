"""One peer of a WireGuard interface, through `wg`, which serves the kernel's and wireguard-go."""

import asyncio
import base64
import subprocess
from dataclasses import dataclass, field

from qkdnet_apps.rekey.vpn import PROOF_SECONDS, VpnError

_NONE = "(none)"
_COMMAND_SECONDS = 10.0


@dataclass(frozen=True)
class _Peer:
    public_key: str
    key: str = field(repr=False)
    endpoint: str
    allowed_ips: str
    latest_handshake: int
    keepalive: str


class WireGuard:
    """Without `public_key`, the interface must have only one peer."""

    def __init__(self, interface: str, public_key: str | None) -> None:
        self.name, self._public_key, self._key = interface, public_key, b""

    async def check(self) -> None:
        self._public_key = (await self._peer()).public_key

    async def install(self, key: bytes) -> None:
        peer = await self._peer()  # `wg set` would add one that has been removed
        await self._set(key, "peer", peer.public_key, "preshared-key", "/dev/stdin")
        self._key = key

    async def reconnect(self) -> None:
        peer = await self._peer()
        if peer.endpoint == _NONE:
            raise VpnError(f"the peer of {self.name} has no endpoint; give it one at this end")
        # Turning keepalives on sends one at once, and so starts a handshake on an idle tunnel.
        await self._add_again(peer, self._key, "25" if peer.keepalive == "off" else peer.keepalive)
        try:
            async with asyncio.timeout(PROOF_SECONDS):
                while not (await self._peer()).latest_handshake:  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
        except TimeoutError:
            raise VpnError(f"{self.name} made no handshake in {PROOF_SECONDS:g} s") from None
        finally:
            await self._set(b"", "peer", peer.public_key, "persistent-keepalive", peer.keepalive)

    async def end_sessions(self, key: bytes) -> None:
        peer = await self._peer()
        await self._add_again(peer, key, peer.keepalive)

    async def holds(self, key: bytes | None) -> bool:
        held = (await self._peer()).key
        return held == base64.b64encode(key).decode() if key else held != _NONE

    async def _add_again(self, peer: _Peer, key: bytes, keepalive: str) -> None:
        """WireGuard has no other way to end a session. It is one command, so the peer stays."""
        settings = ["preshared-key", "/dev/stdin"]
        for name, value in (("endpoint", peer.endpoint), ("allowed-ips", peer.allowed_ips)):
            settings += [name, value] * (value != _NONE)
        named = ["peer", peer.public_key]
        await self._set(key, *named, "remove", *named, *settings, "persistent-keepalive", keepalive)

    async def _peer(self) -> _Peer:
        _own, *rows = (
            line.split("\t") for line in (await _wg("show", self.name, "dump")).splitlines()
        )
        peers = [_Peer(row[0], row[1], row[2], row[3], int(row[4]), row[7]) for row in rows]
        found = [peer for peer in peers if self._public_key in (None, peer.public_key)]
        if len(found) == 1:
            return found[0]
        if self._public_key or not peers:
            raise VpnError(f"{self.name} has no peer {self._public_key or 'yet'}")
        raise VpnError(f"{self.name} has {len(peers)} peers; name one with --public-key")

    async def _set(self, key: bytes, *settings: str) -> None:
        await _wg("set", self.name, *settings, secret=base64.b64encode(key))


async def _wg(*arguments: str, secret: bytes = b"") -> str:
    """On a thread, since uvloop would give it a socket, which `wg` cannot open as /dev/stdin."""
    command = f"`wg {' '.join(arguments[:2])}`"
    try:
        done = await asyncio.to_thread(
            subprocess.run,
            ["wg", *arguments],
            input=secret,
            capture_output=True,
            timeout=_COMMAND_SECONDS,
        )
    except OSError as error:
        raise VpnError(f"wg cannot be run ({error.strerror}); install wireguard-tools") from None
    except subprocess.TimeoutExpired:
        raise VpnError(f"{command} does not answer") from None
    if done.returncode:
        raise VpnError(
            f"{command} failed: {' '.join(done.stderr.decode(errors='replace').split())}"
        )
    return str(done.stdout.decode())
