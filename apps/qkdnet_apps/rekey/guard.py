"""One end's hold on its VPN: it installs keys, and stops the traffic when they stop coming."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from pathlib import Path

from qkdnet_apps.rekey.memory import HeldKey, Memory, now
from qkdnet_apps.rekey.vpn import Vpn, VpnError

_RETRY_SECONDS = 1.0


class Guard:
    """With `periods` of None, the last key stays for as long as there is no other."""

    def __init__(self, vpn: Vpn, file: Path, period: float, periods: int | None) -> None:
        self.vpn, self.period, self._periods, self._file = vpn, period, periods, file
        self._memory = Memory.recall(file)
        self._changing, self._is_stopped = asyncio.Lock(), False
        self._complaint: str | None = None

    @property
    def proved_at(self) -> float | None:
        return self._memory.proved_at

    @property
    def unproved(self) -> HeldKey | None:
        """One that has waited as long as a key may serve is of no more use."""
        key = self._memory.unproved
        return key if key and not (self._periods and now() > key.since + self._life) else None

    def hold(self, key: HeldKey | None) -> None:
        self._memory.unproved = key
        self._memory.save(self._file)

    @contextlib.asynccontextmanager
    async def trying(self, key: HeldKey) -> AsyncIterator[None]:
        """The key counts as proved if the block ends without an error."""
        async with self._changing:
            was_stopped, self._is_stopped = self._is_stopped, False
            await self.vpn.install(key.value)
            yield
            self._memory.proved_at, self._complaint = now(), None
            self.hold(None)
        logging.info("rekeyed", extra={"key_id": key.id, "vpn": self.vpn.name})
        if was_stopped:
            logging.info("traffic flows", extra={"vpn": self.vpn.name})

    def complain(self, trouble: str) -> None:
        """Once for each cause, since tries come often."""
        if trouble != self._complaint:
            self._complaint = trouble
            logging.warning("no new key: %s", trouble, extra={"vpn": self.vpn.name})

    async def stop_if_overdue(self) -> None:
        async with self._changing:
            if self._is_stopped or self._seconds_left() > 0:
                return
            await self.vpn.stop_traffic()
            self._is_stopped = True
        cause = f"{self._periods} periods have passed without a new key"
        logging.warning(
            "traffic is stopped: %s",
            "there is no key yet" if self.proved_at is None else cause,
            extra={"vpn": self.vpn.name},
        )

    async def watch(self) -> None:
        while True:
            try:
                await self.stop_if_overdue()
            except VpnError as error:
                self.complain(f"traffic cannot be stopped either: {error}")
                await asyncio.sleep(_RETRY_SECONDS)
            await asyncio.sleep(min(_RETRY_SECONDS, self.period / 10))

    @property
    def _life(self) -> float:
        """The last period that may be missed has half its length for its tries."""
        return ((self._periods or 0) + 0.5) * self.period

    def _seconds_left(self) -> float:
        if not self._periods:
            return float("inf")
        return 0.0 if self.proved_at is None else self.proved_at + self._life - now()
