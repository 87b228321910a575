"""The manager's hold on one other service: it polls it, and keeps its settings current."""

import asyncio
import json
import logging
import sqlite3
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from pydantic import TypeAdapter

from qkdnet_core.physics.knowledge import Knowledge
from qkdnet_core.rounds.record import RoundRecord
from qkdnet_service.client import ServiceClient
from qkdnet_service.control import KeyPositions, Outage, Poll, RoundOrder, ServiceReport
from qkdnet_service.database import DamagedFile
from qkdnet_service.description import Description
from qkdnet_service.errors import CallFailed, ServerRevoked
from qkdnet_service.faults import Fault, StandingFault
from qkdnet_service.tls.identity import Identity
from qkdnet_service.waiting import wait_for_event

_CALL_SECONDS = 4.0
_EXCHANGE_SECONDS = 86_400.0
_STALL_CHECK_SECONDS = 10.0
_UNWATCHED_POLL_SECONDS, _ATTENTION_SECONDS = 4.0, 3.0


class WatchedService:
    def __init__(
        self,
        identity: Identity,
        client: ServiceClient,
        description: Description,
        keep: Callable[[list[RoundRecord]], Awaitable[None]],
        on_report: Callable[[str, ServiceReport], None],
        poll_seconds: float,
    ) -> None:
        self.identity, self.name, self._poll_seconds = identity, identity.name, poll_seconds
        self._client, self.description, self._keep = client, description, keep
        self._on_report = on_report
        self._stored_rounds: list[str] = []
        self._history_trouble: str | None = None
        self._refreshing = asyncio.Lock()
        self._wanted, self._wanted_until = asyncio.Event(), 0.0
        self._is_current = asyncio.Event()
        self.report: ServiceReport | None = None
        self.problem: str | None = None
        self._is_revoked = False

    @property
    def runs_its_description(self) -> bool:
        return self.report is not None and self.report.revision == self.description.revision

    async def watch(self) -> None:
        while True:
            await self.refresh()
            self._is_current.set()
            await asyncio.sleep(self._poll_seconds if self.report else self._poll_seconds / 4)
            if self.report and time.monotonic() > self._wanted_until:
                self._wanted.clear()
                self._is_current.clear()
                await wait_for_event(self._wanted, _UNWATCHED_POLL_SECONDS)

    async def attend(self) -> None:
        """Polls are rare while nobody looks. This returns once the report is fresh, or soon."""
        self._wanted_until = time.monotonic() + _ATTENTION_SECONDS
        self._wanted.set()
        if not self._is_current.is_set():
            await wait_for_event(self._is_current, self._poll_seconds)

    async def refresh(self, restart_links: Sequence[str] = ()) -> None:
        """A service that misses a change, being down, gets it here when it is back."""
        async with self._refreshing:
            try:
                report = await self._poll(
                    restart_links, describes=bool(self.report) and not self.runs_its_description
                )
                if report.revision != self.description.revision:
                    report = await self._poll(describes=True)
                self.report, problem, self._is_revoked = report, None, False
                self._on_report(self.name, report)
            except CallFailed as failure:
                self.report, problem = None, str(failure)
                self._is_revoked = isinstance(failure, ServerRevoked)
            if problem != self.problem:
                logging.info("%s", problem or f"{self.name} answers", extra={"peer": self.name})
            self.problem = problem

    def view(self) -> dict[str, Any]:
        reason = (self.report.trouble or self._history_trouble) if self.report else self.problem
        return {
            "name": self.name,
            "role": self.identity.role,
            "up": self.report is not None,
            "revoked": self._is_revoked,
            "reason": reason,
            "has_settings": self.runs_its_description,
            "provisioning": self.report and self.report.provisioning,
        }

    async def key_positions(self) -> dict[str, KeyPositions]:
        reply = await self._client.call("POST", ("control", "positions"), seconds=_CALL_SECONDS)
        return TypeAdapter(dict[str, KeyPositions]).validate_json(reply.content)

    async def with_eves_knowledge(self, records: list[RoundRecord]) -> list[RoundRecord]:
        """From the channel. The records stay as they are if it is away, or has forgotten them."""
        rounds = json.dumps([record.round_id for record in records])
        try:
            reply = await self._client.call("POST", ("control", "knowledge"), rounds, seconds=1)
        except CallFailed:
            return records
        known = TypeAdapter(dict[str, Knowledge]).validate_json(reply.content)
        return [
            r.model_copy(
                update=known.get(r.round_id, Knowledge()).fields(r.sifted_bits, r.detections)
            )
            for r in records
        ]

    async def walk_through(self, link_id: str) -> Any:
        path = ("control", "links", link_id, "walkthrough")
        return json.loads((await self._client.call("POST", path, seconds=60)).content)

    async def kill(self, outage: Outage) -> None:
        path = ("control", "outage")
        await self._client.call("POST", path, outage.model_dump_json(), seconds=_CALL_SECONDS)

    async def add_fault(self, fault: Fault) -> StandingFault:
        order = fault.model_dump_json(exclude_unset=True)
        reply = await self._client.call("POST", ("control", "faults"), order, seconds=_CALL_SECONDS)
        await self.refresh()
        return StandingFault.model_validate_json(reply.content)

    async def clear_faults(self, only: str | None) -> None:
        path = ("control", "faults", *filter(None, [only]))
        await self._client.call("DELETE", path, seconds=_CALL_SECONDS)
        await self.refresh()

    async def grant(self, link_id: str, exchange: RoundOrder) -> None:
        path = ("control", "links", link_id, "grant")
        await self._client.call("PUT", path, exchange.model_dump_json(), seconds=_CALL_SECONDS)

    async def exchange(self, link_id: str, exchange: RoundOrder) -> RoundRecord:
        path, body = ("control", "links", link_id, "exchanges"), exchange.model_dump_json()
        call = asyncio.create_task(self._client.call("POST", path, body, seconds=_EXCHANGE_SECONDS))
        try:
            # A round may take long, but not if its sender has stopped answering polls too.
            while not (await asyncio.wait([call], timeout=_STALL_CHECK_SECONDS))[0]:
                if self.problem:
                    raise CallFailed(self.problem)
            return RoundRecord.model_validate_json(call.result().content)
        finally:
            call.cancel()

    async def _poll(self, restart_links: Sequence[str] = (), *, describes: bool) -> ServiceReport:
        description = self.description if describes else None
        asked = Poll(
            stored_rounds=self._stored_rounds,
            description=description,
            restart_links=[*restart_links],
        )
        poll = asked.model_dump_json(exclude_unset=True)
        reply = await self._client.call("POST", ("control", "report"), poll, seconds=_CALL_SECONDS)
        report = ServiceReport.model_validate_json(reply.content)
        await self._store(report.records)
        return report

    async def _store(self, records: list[RoundRecord]) -> None:
        """The node keeps those that the next poll does not name, and sends them again."""
        try:
            await self._keep(records)
        except (sqlite3.Error, DamagedFile) as error:
            trouble = f"the manager cannot store {self.name}'s round records: {error}"
            if trouble != self._history_trouble:
                logging.error("%s", trouble, extra={"peer": self.name})
            self._stored_rounds, self._history_trouble = [], trouble
        else:
            self._stored_rounds = [record.round_id for record in records]
            self._history_trouble = None
