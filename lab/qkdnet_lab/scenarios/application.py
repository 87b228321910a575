"""One load: an application that asks for keys on a schedule, and checks every one of them."""

import asyncio
import math
from collections.abc import Callable

from qkdnet_client import (
    BadRequest,
    Key,
    KeyNotFound,
    KeyServiceError,
    KmeUnreachable,
    NotAuthorised,
    OutcomeUnknown,
)
from qkdnet_kms.faults import Injected, could_be_altered
from qkdnet_lab.scenarios.definition import Load
from qkdnet_lab.scenarios.recording import RecentKeys, Recorder
from qkdnet_lab.scenarios.results import NOT_SENT, Verdict
from qkdnet_lab.scenarios.stage import KeyCalls
from qkdnet_service.waiting import wait_for_event

_MOST_REQUESTS_AT_ONCE = 64
_MOST_FETCHES_AT_ONCE = 16
_MOST_UNFETCHED = 10_000  # requests whose slave's node is away
_FETCHES_TO_A_REPEAT = 10  # about one in this many is tried again, and must be refused
_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.25, 10.0


class Application:
    """`lead` is how far it starts into the time between two requests, as a share of that."""

    def __init__(
        self,
        load: Load,
        ends: tuple[KeyCalls, KeyCalls],
        now: Callable[[], float],
        recorder: Recorder,
        seen: RecentKeys,
        lead: float = 1.0,
    ) -> None:
        self._load, (self._near, self._far), self._now = load, ends, now
        self._recorder, self._seen = recorder, seen
        self._rate, self._owed, self._owed_at = load.rate, lead if load.rate else 0.0, 0.0
        self._changed = asyncio.Event()
        self._gives_up_at = math.inf
        self._asking = self._unfetched = 0
        self._fetching = asyncio.Semaphore(_MOST_FETCHES_AT_ONCE)
        self.key_lifetime = math.inf  # the least that the network promises
        self.may_be_altered = False  # whether the scenario orders wrong keys for it

    async def run(self, until: float) -> None:
        """Requests keep their schedule, however slow the answers are."""
        async with asyncio.TaskGroup() as group:
            while self._gives_up_at == math.inf and self._now() < until:
                self._changed.clear()
                self._add_up_what_is_owed()
                due, self._owed = divmod(self._owed, 1)
                for _ in range(int(due)):
                    group.create_task(self._request())
                pause = max(0.002, (1 - self._owed) / self._rate) if self._rate else None
                await wait_for_event(self._changed, pause)

    def set_rate(self, rate: float) -> None:
        self._add_up_what_is_owed()
        self._rate = rate
        self._changed.set()

    def stop(self, patience: float) -> None:
        """Keys that were issued are still fetched, for up to `patience` seconds."""
        self._gives_up_at = self._now() + patience
        self._changed.set()

    def _add_up_what_is_owed(self) -> None:
        now = self._now()
        self._owed, self._owed_at = self._owed + self._rate * (now - self._owed_at), now

    async def _request(self) -> None:
        load, asked_at = self._load, self._now()
        if self._asking >= _MOST_REQUESTS_AT_ONCE:
            return self._refused(
                f"{NOT_SENT}: {_MOST_REQUESTS_AT_ONCE} requests await their answer"
            )
        if self._unfetched >= _MOST_UNFETCHED:
            return self._refused(f"{_MOST_UNFETCHED:,} earlier requests' keys await the slave")
        self._asking += 1
        try:
            keys = await self._near.get_keys(
                load.slave, number=load.keys_per_request, size=load.key_bits
            )
        except (KmeUnreachable, OutcomeUnknown):
            return self._refused("the master's node does not answer")
        except KeyServiceError as refusal:
            return self._refused(str(refusal))
        finally:
            self._asking -= 1
        self._recorder.served(self._now(), self._now() - asked_at, len(keys) * load.key_bits)
        is_retried = self._recorder.result.served % _FETCHES_TO_A_REPEAT == 1
        self._unfetched += 1
        async with self._fetching:
            self._recorder.result.keys.update(await self._verdicts(keys, asked_at, is_retried))
        self._unfetched -= 1
        return None

    async def _verdicts(self, keys: list[Key], asked_at: float, is_retried: bool) -> list[Verdict]:
        may_have_gone, pause = False, _RETRY_SECONDS
        while self._now() < self._gives_up_at:
            try:
                fetched = await self._far.fetch_keys(self._load.master, [key.id for key in keys])
                if is_retried and await self._comes_again(keys):
                    return ["repeated"] * len(keys)
                return [self._verdict(*pair) for pair in zip(keys, fetched, strict=True)]
            except KeyServiceError as error:
                if isinstance(error, BadRequest | NotAuthorised) and error.code != Injected.code:
                    verdict: Verdict = "missing"
                    if (
                        isinstance(error, KeyNotFound)
                        and self._now() > asked_at + self.key_lifetime
                    ):
                        verdict = "expired"
                    elif isinstance(error, KeyNotFound) and may_have_gone:
                        verdict = "reply lost"
                    return [verdict] * len(keys)
                may_have_gone |= isinstance(error, OutcomeUnknown)
                await asyncio.sleep(pause)
                pause = min(1.1 * pause, _LONGEST_RETRY_SECONDS)
        return ["unreachable"] * len(keys)

    async def _comes_again(self, keys: list[Key]) -> bool:
        try:
            return bool(await self._far.fetch_keys(self._load.master, [keys[0].id]))
        except KeyServiceError:
            return False

    def _verdict(self, drawn: Key, fetched: Key) -> Verdict:
        if self._seen.is_repeated(drawn.value):
            return "repeated"
        if self.may_be_altered and could_be_altered(drawn.value, fetched.value):
            return "altered"
        return "equal" if drawn.value == fetched.value else "different"

    def _refused(self, reason: str) -> None:
        self._recorder.refused(self._now(), reason)
