"""Keeps the relayed pool towards one destination as full as its use calls for."""

import asyncio
import itertools
import logging
import math
import sys
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

from qkdnet_core.settings.model import Relay
from qkdnet_kms.errors import Backlog, Declined, Shortage, TooLarge
from qkdnet_kms.pool import Pool
from qkdnet_kms.stores import StoreUnavailable
from qkdnet_node.mesh.findings import Findings
from qkdnet_node.mesh.messages import MOST_BLOCK_BYTES
from qkdnet_node.mesh.origin import Origin, Undelivered
from qkdnet_node.mesh.stocking import RecentUse
from qkdnet_node.mesh.topology import Path, most_stock_in_class
from qkdnet_service.control import RouteStatus
from qkdnet_service.waiting import wait_for_event

T = TypeVar("T")

_SECONDS_A_REQUEST_WAITS = 3.0
_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.25, 30.0
_REPORT_SECONDS = 5.0
_SECONDS_IN_USE = 3.0  # after the last request, unless requests have been further apart
_LONGEST_GAP_SECONDS = 600.0
_MOST_PATHS_TRIED = 6
_LEAST_TOP_UP_BYTES = 512
# A transfer needs no report before it, if it follows another closely on a path with ample key.
_SECONDS_TO_FOLLOW, _MOST_SECONDS_UNREPORTED, _AMPLE = 0.25, 1.0, 4


class _Transferred(NamedTuple):
    path: Path
    supply: int
    can_be_followed_until: float


class Refiller:
    def __init__(self, destination: str, origin: Origin, settings: Relay) -> None:
        self._destination, self._origin, self._settings = destination, origin, settings
        self._pool, self._now = origin.pool, origin.pool.runtime.monotonic
        self._wake = asyncio.Event()
        self._attempted = asyncio.Event()
        self._waiting: list[int] = []  # the sizes of requests
        self._findings, self._use = Findings(self._now), RecentUse(settings)
        self._smallest_refused = 0  # `_problem` is no answer to a smaller request
        self._must_report = True  # the destination frees nothing until it hears what was issued
        self._report_at, self._asked_at, self._last_gaps = 0.0, -math.inf, (0.0, 0.0)
        self._path: Path = ()
        self._problem: str | None = None
        self._reported_at = -math.inf
        self._last: _Transferred | None = None

    async def serve(self, size: int, take: Callable[[Pool], Awaitable[T]]) -> T:
        """Takes `size` bytes from stock, or once they have been relayed. Or raises `Shortage`."""
        gap, self._asked_at, has_waited = self._now() - self._asked_at, self._now(), False
        self._last_gaps = self._last_gaps[1], gap if gap < _LONGEST_GAP_SECONDS else 0.0
        deadline = self._asked_at + _SECONDS_A_REQUEST_WAITS
        while (taken := await self._from_stock(take)) is None:
            if has_waited and self._pool.awaits_first_sync:
                await asyncio.sleep(_RETRY_SECONDS)  # the routes may not be known yet
            elif has_waited and self._problem and size >= self._smallest_refused:
                raise Shortage(self._problem)
            await self._wait_for_attempt(size, deadline)
            has_waited = True
        self._use.count(size, self._now())
        if self._shortfall() or not self._must_report:
            self._wake.set()
        self._must_report = True
        return taken

    def recheck(self) -> None:
        """The destination may have lost its end of the pool, or fetched from it."""
        self._must_report, self._report_at, self._reported_at = True, 0.0, -math.inf
        self._last = None
        self._wake.set()

    def status(self) -> RouteStatus:
        pool, patience = self._pool.status(), max(_SECONDS_IN_USE, 1.5 * min(self._last_gaps))
        return RouteStatus(
            path=list(self._path) if not self._problem else [],
            in_use=bool(self._waiting or self._asked_at > self._now() - patience),
            available_bits=pool.available_bits,
            relayed_bits=pool.deposited_bits,
            reason=self._problem,
        )

    async def run(self) -> None:
        while True:
            self._wake.clear()
            if (
                self._waiting
                or self._shortfall()
                or (self._must_report and self._now() >= self._report_at)
            ):
                await self._attempt()
                self._attempted.set()
                self._attempted = asyncio.Event()
                await asyncio.sleep(0)  # those who waited take their keys before the next look
                if not self._problem:
                    continue
            pause = max(0.0, self._report_at - self._now()) if self._must_report else None
            await wait_for_event(self._wake, self._retry_seconds() if self._shortfall() else pause)

    async def _from_stock(self, take: Callable[[Pool], Awaitable[T]]) -> T | None:
        try:
            return await take(self._pool)
        except TooLarge:
            limits = "relay.stock_max_bits or relay.unclaimed_max_bits"
            raise TooLarge(f"the request is over {limits}; ask for fewer") from None
        except Backlog:
            self.recheck()
            raise
        except Shortage:
            return None

    async def _wait_for_attempt(self, size: int, deadline: float) -> None:
        attempted = self._attempted
        self._waiting.append(size)
        self._wake.set()
        try:
            async with asyncio.timeout(deadline - self._now()):
                await attempted.wait()
        except TimeoutError:
            raise Shortage(f"key is still on its way to '{self._destination}'") from None
        finally:
            self._waiting.remove(size)

    def _retry_seconds(self) -> float:
        """A stock that nobody waits for is tried for ever more seldom."""
        idle = self._now() - self._asked_at
        return _RETRY_SECONDS if self._waiting else min(1 + idle, _LONGEST_RETRY_SECONDS)

    def _shortfall(self, largest_request: float = math.inf) -> int:
        """Nothing until the stock is half gone, so that transfers are few and large."""
        target = self._use.stock_target(self._now())
        waiting = sum(size for size in self._waiting if size <= largest_request)
        most, stock = self._settings.stock_max_bits // 8, self._pool.stock()
        if stock >= max(min(most, waiting), target // 2):
            return 0
        return min(most, waiting + target) - stock

    async def _attempt(self) -> None:
        self._report_at = self._now() + _REPORT_SECONDS
        self._smallest_refused = 0
        try:
            problem = await self._try_paths()
        except (Declined, StoreUnavailable, Undelivered) as error:
            problem = str(error)
        except Exception:
            logging.exception("the relay to %s failed", self._destination)
            problem = "internal error; the node's log has the cause"
        self._problem = problem

    async def _try_paths(self) -> str | None:
        """A failure names the link at fault, so the next path avoids it before any advert comes."""
        findings, route = self._findings, self._origin.topology.route
        findings.forget_the_old()
        for _ in range(_MOST_PATHS_TRIED):
            avoiding = findings.too_narrow_for(least := self._least())
            if not (path := route(self._destination, least, self._settings.max_hops, avoiding)):
                break
            try:
                if await self._refill(path):
                    return None
            except Undelivered as error:
                if not error.failure.hop:
                    raise
                findings.add_failure(error.failure.hop, error.failure)
        shares = findings.shares()
        if self._waiting and sum(shares.values()) >= self._least():
            await self._refill_in_parts(shares)
            return None
        if shares:
            self._smallest_refused = self._pool.stock() + sum(shares.values()) + 1
        return f"no route to '{self._destination}': {findings.explanation(self._least())}"

    def _least(self) -> int:
        """The fewest bytes that would be of use."""
        if not self._waiting:
            return min(self._shortfall(), _LEAST_TOP_UP_BYTES)
        return max(1, min(self._waiting) - self._pool.stock())

    async def _refill(self, path: Path) -> bool:
        """False if the path has too little key. Then nothing is spent."""
        reaches, kept = self._origin.topology.along(path), self._kept_from(path)
        for hop, reach, own in zip(itertools.pairwise(path), reaches, kept, strict=False):
            if own and most_stock_in_class(reach.stock_bytes) <= own:  # there is no need to ask
                self._findings.add_kept(hop)
                return False
        if not any(kept) and await self._follow_last_transfer(path):
            return True
        supplies = await self._sync(path, kept)
        if not self._shortfall():
            return True
        # Pads spent before a drained link would be lost, so the narrowest link is asked first.
        supply, stock = min(supplies, default=sys.maxsize), self._pool.stock()
        if supply < self._least():
            is_congested = any(reach.congestion.pressure for reach in reaches)
            self._findings.add_narrow(path, supplies, is_congested)
            return False
        # Beyond the requests that this path can meet, it takes at most half, for the links' others.
        due = sum(size for size in self._waiting if size <= stock + supply) - stock
        share = max(due, self._least(), supply // 2 if supply < MOST_BLOCK_BYTES else supply)
        if wanted := self._shortfall(largest_request=stock + supply):
            await self._transfer(path, min(wanted, share, supply, MOST_BLOCK_BYTES))
        return True

    async def _follow_last_transfer(self, path: Path) -> bool:
        """Saves a round trip. False if there must be a report first."""
        last, size = self._last, min(self._shortfall(), MOST_BLOCK_BYTES)
        if not (last and last.path == path and self._now() < last.can_be_followed_until):
            return False
        if self._pool.needs_sync or not size or last.supply < max(_AMPLE * size, self._least()):
            return False
        try:
            await self._transfer(path, size)
        except Undelivered as error:
            if error.failure.hop:
                raise
            return False  # the destination has restarted, or is out of step
        return True

    async def _refill_in_parts(self, shares: dict[Path, int]) -> None:
        """For a request that no path can meet alone."""
        missing = self._least()
        for path, share in shares.items():
            while size := min(share, missing, MOST_BLOCK_BYTES):
                if min(await self._sync(path, self._kept_from(path)), default=0) < size:
                    break  # others have drawn on it, so the next attempt looks again
                await self._transfer(path, size)
                share, missing = share - size, missing - size
        self._findings = Findings(self._now)

    def _kept_from(self, path: Path) -> list[int]:
        if not self._shortfall():  # a report spends nothing
            return [0] * len(path)
        failed = self._findings.too_narrow_for(0)
        return self._origin.topology.kept_from(path, self._settings.max_hops, failed)

    async def _sync(self, path: Path, kept: list[int]) -> tuple[int, ...]:
        """The bytes that each link could carry on this path."""
        self._must_report, self._reported_at, self._last = False, self._now(), None
        try:
            supplies = await self._origin.sync(path)
        except BaseException:
            self._must_report = True
            raise
        return tuple(max(0, supply - own) for supply, own in zip(supplies, kept, strict=False))

    async def _transfer(self, path: Path, size: int) -> None:
        self._findings.forget_supplies()
        self._last, awaited = None, min(sum(self._waiting), self._pool.stock() + size)
        supplies = await self._origin.transfer(path, size, awaited)
        until = min(self._now() + _SECONDS_TO_FOLLOW, self._reported_at + _MOST_SECONDS_UNREPORTED)
        self._last = _Transferred(path, min(supplies, default=sys.maxsize), until)
        if path != self._path:
            logging.info("relaying by %s", " > ".join(path), extra={"path": path})
        self._path = path
