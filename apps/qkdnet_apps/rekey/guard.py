"""One end's hold on its VPN: it installs keys, and stops the traffic when they stop coming."""

import asyncio
import contextlib
import logging
import os
from collections.abc import AsyncIterator
from pathlib import Path

from qkdnet_apps.rekey.memory import HeldKey, Memory
from qkdnet_apps.rekey.vpn import KEY_BITS, Vpn, VpnError
from qkdnet_service.host import HOST

_WATCH_SECONDS = 1.0


class Guard:
    """With `periods` of None, the last key stays for as long as there is no other."""

    def __init__(self, vpn: Vpn, file: Path, period: float, periods: int | None) -> None:
        self.vpn, self.period, self._periods, self._file = vpn, period, periods, file
        self._memory = Memory.recall(file)
        self._changing, self._is_stopped = asyncio.Lock(), False
        self._installed: bytes | None = None
        self._complaint: str | None = None
        self._fields = {"vpn": vpn.name}

    @property
    def proved_at(self) -> float | None:
        return self._memory.proved_at

    @property
    def unproved(self) -> HeldKey | None:
        """One that has waited as long as a key may serve is of no more use."""
        key = self._memory.unproved
        return (
            key if key and not (self._periods and HOST.uptime() > key.since + self._life) else None
        )

    def hold(self, key: HeldKey | None) -> None:
        self._memory.unproved = key
        self._memory.save(self._file)

    @contextlib.asynccontextmanager
    async def trying(self, key: HeldKey) -> AsyncIterator[None]:
        """The key counts as proved if the block ends without an error."""
        async with self._changing:
            was_stopped, self._is_stopped = self._is_stopped, False
            await self.vpn.install(key.value)
            self._installed = key.value
            yield
            self._memory.proved_at, self._complaint = HOST.uptime(), None
            self.hold(None)
        logging.info("rekeyed", extra={"key_id": key.id, **self._fields})
        if was_stopped:
            logging.info("traffic flows", extra=self._fields)

    def complain(self, trouble: str) -> None:
        """Once for each cause, since tries come often."""
        if trouble != self._complaint:
            self._complaint = trouble
            logging.warning("no new key: %s", trouble, extra=self._fields)

    async def watch(self) -> None:
        trouble = None
        while True:
            try:
                async with self._changing:
                    await self._enforce()
                trouble = None
            except VpnError as error:
                if trouble != (trouble := str(error)):
                    logging.warning("the VPN cannot be watched: %s", error, extra=self._fields)
            await asyncio.sleep(min(_WATCH_SECONDS, self.period / 2))

    async def _enforce(self) -> None:
        if not self._is_stopped and self._seconds_left() <= 0:
            missed = f"{self._periods} periods have passed without a new key"
            await self._stop("there is no key yet" if self.proved_at is None else missed)
        elif (self._installed or self._periods) and not await self.vpn.holds(self._installed):
            if not self._installed:  # it was installed before this daemon restarted
                return await self._stop("the VPN has lost its key")
            await self.vpn.end_sessions(self._installed)
            logging.warning("the VPN had lost its key, and has it again", extra=self._fields)
        return None

    async def _stop(self, cause: str) -> None:
        await self.vpn.end_sessions(nobodys := os.urandom(KEY_BITS // 8))
        self._installed, self._is_stopped = nobodys, True
        logging.warning("traffic is stopped: %s", cause, extra=self._fields)

    @property
    def _life(self) -> float:
        """The last period that may be missed has half its length for its tries."""
        return ((self._periods or 0) + 0.5) * self.period

    def _seconds_left(self) -> float:
        if not self._periods:
            return float("inf")
        return 0.0 if self.proved_at is None else self.proved_at + self._life - HOST.uptime()
