"""One connection of strongSwan, through its VICI socket. The key is a PPK of RFC 8784."""

import asyncio
import contextlib
import logging
import socket
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import vici
from vici.exception import CommandException, SessionException

from qkdnet_apps.rekey.vpn import PROOF_SECONDS, VpnError

T = TypeVar("T")
_CALL_SECONDS = 10.0


class StrongSwan:
    """The connection's `ppk_id` stays, and the secret behind it changes."""

    def __init__(self, connection: str, vici_socket: Path) -> None:
        self.name, self._socket = connection, vici_socket
        self._secrets_name, self._has_warned = f"qkdnet-{connection}", False

    async def check(self) -> None:
        ppk_id = (await self._settings())["ppk_id"]
        for each in await self._call(lambda charon: [*charon.list_conns()]):
            for name, settings in each.items():
                if name != self.name and settings.get("ppk_id") == ppk_id:
                    raise VpnError(f"'{name}' has the ppk_id of '{self.name}'; give each its own")

    async def install(self, key: bytes) -> None:
        settings = await self._settings()
        await self._trap(settings["children"])
        owner = settings["ppk_id"]
        secret = {"id": self._secrets_name, "type": "PPK", "data": key, "owners": [owner]}
        await self._call(lambda charon: charon.load_shared(secret))

    async def reconnect(self) -> None:
        """A rekeying would keep the old PPK, since only authentication mixes one in."""
        earlier = await self._associations()
        old, children = {sa["uniqueid"] for sa in earlier}, (await self._settings())["children"]
        if any(map(_carries_traffic, earlier)):
            await self._call(lambda charon: charon.rekey({"ike": self.name, "reauth": "yes"}))
        else:
            await self._end(old)
            for child in children:
                await self._run("initiate", {"ike": self.name, "child": child, "timeout": -1})
        try:
            async with asyncio.timeout(PROOF_SECONDS):
                while not await self._has_new(old):  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
        except TimeoutError:
            raise VpnError(
                f"{self.name} did not authenticate again in {PROOF_SECONDS:g} s; see charon's log"
            ) from None
        await self._end(old)

    async def end_sessions(self, key: bytes) -> None:
        await self.install(key)
        await self._end({sa["uniqueid"] for sa in await self._associations()})

    async def holds(self, key: bytes | None) -> bool:
        """charon shows no secret, and only this daemon loads one of this name."""
        listed = await self._call(lambda charon: charon.get_shared())
        return self._secrets_name.encode() in listed.get("keys", ())

    async def _trap(self, children: Iterable[str]) -> None:
        """Without a trap, a child's traffic goes in the clear while it has no tunnel."""
        asked = {"ike": self.name, "trap": "yes"}
        listed = await self._call(lambda charon: [*charon.list_policies(asked)])
        trapped = {policy["child"].decode() for each in listed for policy in each.values()}
        for child in set(children) - trapped:
            try:
                await self._run("install", {"ike": self.name, "child": child})
            except VpnError as error:
                if not self._has_warned:
                    logging.warning("block %s in the firewall outside the tunnel: %s", child, error)
                self._has_warned = True

    async def _has_new(self, old: set[bytes]) -> bool:
        new = (sa for sa in await self._associations() if sa["uniqueid"] not in old)
        return any(sa.get("ppk") == b"yes" and _carries_traffic(sa) for sa in new)

    async def _end(self, ids: set[bytes]) -> None:
        for unique_id in ids:
            with contextlib.suppress(VpnError):  # it has ended by itself
                await self._run("terminate", {"ike-id": unique_id, "force": "yes", "timeout": -1})

    async def _settings(self) -> dict[str, Any]:
        listed = await self._call(lambda charon: [*charon.list_conns({"ike": self.name})])
        if not (settings := next((each[self.name] for each in listed if self.name in each), None)):
            raise VpnError(f"strongSwan has no connection '{self.name}'; run `swanctl --load-all`")
        if settings.get("ppk_required") != b"yes" or b"*" in settings.get("ppk_id", b"*"):
            raise VpnError(
                f"give the connection '{self.name}' a ppk_id and `ppk_required = yes`, or it could "
                "do without the key"
            )
        return dict(settings)

    async def _associations(self) -> list[dict[str, Any]]:
        listed = await self._call(lambda charon: [*charon.list_sas({"ike": self.name})])
        return [each[self.name] for each in listed]

    async def _run(self, command: str, arguments: dict[str, Any]) -> None:
        await self._call(lambda charon: charon.request(command, arguments))

    async def _call(self, call: Callable[[Any], T]) -> T:
        """On a new connection each time, since charon may have restarted."""

        def blocking() -> T:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(_CALL_SECONDS)
                connection.connect(str(self._socket))
                return call(vici.Session(connection))

        try:
            return await asyncio.to_thread(blocking)
        except OSError as error:
            cause = error.strerror or error
            raise VpnError(f"strongSwan does not answer at {self._socket}: {cause}") from None
        except (CommandException, SessionException) as error:
            raise VpnError(f"strongSwan refused: {error}") from None


def _carries_traffic(association: dict[str, Any]) -> bool:
    states = [child["state"] for child in association.get("child-sas", {}).values()]
    return association["state"] == b"ESTABLISHED" and b"INSTALLED" in states
