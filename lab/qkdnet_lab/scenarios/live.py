"""A running network as a scenario's stage, through its manager and its key APIs."""

import asyncio
import contextlib
from collections.abc import Collection
from typing import Any

from qkdnet_core.settings.model import Link
from qkdnet_deploy.manager_client import ManagerClient, ManagerError
from qkdnet_deploy.running import RunningNetwork
from qkdnet_deploy.user import User
from qkdnet_lab.capacity.supply import supply_of
from qkdnet_lab.reports.document import duration
from qkdnet_lab.scenarios.results import LinkSample
from qkdnet_lab.scenarios.stage import KeyCalls, Paths, StageFailed
from qkdnet_service.faults import Fault

_MOST_SECONDS_TO_FILL = 600.0
_FULL = 0.95


class LiveStage(contextlib.AsyncExitStack):
    seed: int | None = None

    def __init__(self, live: RunningNetwork, user: User) -> None:
        super().__init__()
        self._live, self._user = live, user
        self._manager = ManagerClient(live.manager_url, live.manager_token)
        self._clients: dict[str, KeyCalls] = {}

    async def __aenter__(self) -> "LiveStage":
        await self.enter_async_context(self._manager)
        return self

    async def calls_of(self, sae: str) -> KeyCalls:
        if sae not in self._clients:
            self._clients[sae] = await self.enter_async_context(self._live.async_client(sae))
        return self._clients[sae]

    async def begin(self, with_full_pools: bool) -> None:
        if with_full_pools:
            await self._wait_for_full_pools()

    async def set_link(self, link: Link, settings: Collection[str]) -> None:
        chosen, changes = link.model_dump(mode="json", exclude_unset=True), {}
        for name in {*settings, *(["loss_db", "length_km"] if link.loss_db is not None else [])}:
            # None restores a default, and without it an earlier change would be merged in.
            value, inner = chosen.get(name), getattr(link, name)
            is_nested = isinstance(value, dict)
            changes[name] = dict.fromkeys(dict(inner)) | chosen[name] if is_nested else value
        await self._call("PATCH", "links", link.id, body=changes)

    async def kill(self, node: str, seconds: float) -> None:
        await self._call("POST", "nodes", node, "outage", body={"seconds": seconds})

    async def add_fault(self, node: str, fault: Fault) -> str:
        order = fault.model_dump(exclude_unset=True)
        return str((await self._call("POST", "nodes", node, "faults", body=order))["id"])

    async def clear_fault(self, node: str, fault_id: str) -> None:
        with contextlib.suppress(ManagerError):  # a node that is down has forgotten it
            await self._manager.call("DELETE", "nodes", node, "faults", fault_id)

    async def look(self) -> tuple[dict[str, LinkSample], Paths]:
        links = {
            link["id"]: LinkSample(
                state=link["state"],
                pool_bits=min(
                    (p["available_bits"] for p in link["pools"].values() if p), default=None
                ),
                pad_bits=link["pad_bits"],
                pace=link["pace"],
                lost_to_host_s=link["lost_to_host_seconds"],
                lost_to_delay_s=link["lost_to_delay_seconds"] or 0.0,
            )
            for link in await self._call("GET", "links")
        }
        routes = await self._call("GET", "routes")
        return links, {(r["source"], r["destination"]): r["path"] for r in routes if r["in_use"]}

    async def _wait_for_full_pools(self) -> None:
        views = await self._call("GET", "links")
        rates = {v["id"]: supply_of(Link.model_validate(v["chosen"])).rate_bps for v in views}

        def seconds_left(view: dict[str, Any]) -> float:
            stock = sum(pool["available_bits"] for pool in view["pools"].values() if pool)
            rate = rates[view["id"]]
            return float(max(0, _FULL * view["pool_max_bits"] - stock) / rate) if rate else 0.0

        slowest = max(views, key=seconds_left)
        if (expected := seconds_left(slowest)) > _MOST_SECONDS_TO_FILL:
            raise StageFailed(
                f"`pools: full` would wait {duration(expected)} for {slowest['id']}, and the limit "
                "is 10 min; lower its pool_max_bits, or run the scenario with --virtual"
            )
        self._user.remark(f"Waiting about {duration(round(expected))} for the pools to fill")
        try:
            async with asyncio.timeout(2 * _MOST_SECONDS_TO_FILL):
                while seconds_left(slowest):
                    await asyncio.sleep(0.5)
                    slowest = max(await self._call("GET", "links"), key=seconds_left)
        except TimeoutError:
            raise StageFailed(f"the pool of {slowest['id']} does not fill") from None

    async def _call(self, method: str, *path: str, body: object = None) -> Any:
        try:
            return await self._manager.call(method, *path, body=body)
        except ManagerError as error:
            raise StageFailed(str(error)) from None
