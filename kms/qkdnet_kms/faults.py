"""The faults that a node has been ordered to show its applications. A restart forgets them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from qkdnet_core.errors import LocalError
from qkdnet_core.randomness import Randomness
from qkdnet_kms.key_id import ServedKey
from qkdnet_kms.metrics import FAULTS_INJECTED
from qkdnet_service.errors import Conflict
from qkdnet_service.faults import Fault, KeyCall, StandingFault
from qkdnet_service.refusal_log import REFUSALS, Refused

_MOST_FAULTS = 100


class Injected(LocalError):
    """Each delivery API shows it in its own way."""

    code = "injected"

    def __init__(self, outcome: int | str) -> None:
        super().__init__(f"injected fault: {outcome}")
        self.outcome = outcome


class Faults:
    """A call meets the oldest that applies to it."""

    def __init__(self, randomness: Randomness) -> None:
        self._randomness = randomness
        self.standing: list[StandingFault] = []

    def add(self, fault: Fault) -> StandingFault:
        if len(self.standing) >= _MOST_FAULTS:
            raise Conflict(f"a node holds {_MOST_FAULTS} faults at most; clear some")
        self.standing.append(added := StandingFault(id=self._randomness(6).hex(), fault=fault))
        logging.info("will inject a fault: %s", fault)
        return added

    def clear(self, only: str | None = None) -> None:
        self.standing = [each for each in self.standing if only not in (None, each.id)]

    async def meet_status(self, sae: str) -> bool:
        """Whether the pool is to look empty. Only a refused draw counts towards that one's end."""
        if not (fault := await self._meet("status", sae)):
            return False
        if fault.outcome in ("delay", "empty-pool"):
            _note("status", sae, fault)
            return fault.outcome == "empty-pool"
        raise Injected(fault.outcome)

    async def meet(
        self, call: KeyCall, sae: str, carry_out: Callable[[], Awaitable[list[ServedKey]]]
    ) -> list[ServedKey]:
        if not (fault := await self._meet(call, sae)):
            return await carry_out()
        if fault.outcome not in ("delay", "wrong-key", "lost-reply"):
            raise Injected(fault.outcome)
        if fault.outcome == "lost-reply":
            await carry_out()
            raise Injected(fault.outcome)
        _note(call, sae, fault)
        keys = await carry_out()
        if fault.outcome == "wrong-key":
            return [ServedKey(key.id, _altered(key.value, call)) for key in keys]
        return keys

    async def _meet(self, call: KeyCall, sae: str) -> Fault | None:
        if not (met := next((each for each in self.standing if each.fault.meets(call, sae)), None)):
            return None
        fault = met.fault
        met.injected += fault.answer != "empty-pool" or (fault.call or "enc_keys") == call
        if met.injected == fault.times:
            self.clear(met.id)
        FAULTS_INJECTED.labels(call, fault.outcome).inc()
        if fault.delay_ms:
            await asyncio.sleep(fault.delay_ms / 1000)
        return fault


def _altered(key: bytes, call: KeyCall) -> bytes:
    """In the first byte, which even a key that is cut short has. The two ends' faults differ."""
    return bytes([key[0] ^ (1 if call == "enc_keys" else 2)]) + key[1:]


def could_be_altered(drawn: bytes, fetched: bytes) -> bool:
    return drawn[1:] == fetched[1:] and 0 < drawn[0] ^ fetched[0] <= 3


def _note(call: KeyCall, sae: str, fault: Fault) -> None:
    """The others are logged with their answers, like any refusal."""
    reason = str(Injected(fault.outcome))
    REFUSALS.note(Refused("", reason, "sae", sae, call, is_injected=True))
