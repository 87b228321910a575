"""Plays a scenario's events through the manager, and watches the network meanwhile."""

import asyncio
import contextlib
import sys
import time
from typing import Any
from urllib.parse import quote

import httpx

from qkdnet._network.model import Network
from qkdnet.testing import RunningNetwork
from qkdnet_cli.access import manager_options
from qkdnet_cli.scenarios.application import Application
from qkdnet_cli.scenarios.definition import Event, Scenario
from qkdnet_cli.scenarios.results import Happening, LinkSample, Rehearsal, Sample
from qkdnet_cli.supervisor import stop_signals

_MOST_SAMPLES = 1000
_SECONDS_FOR_LAST_FETCHES = 20.0


class Director:
    def __init__(self, scenario: Scenario, network: Network, live: RunningNetwork) -> None:
        self._scenario, self._live = scenario, live
        self._homes = {sae: name for name, node in network.nodes.items() for sae in node.saes}
        self._manager = httpx.AsyncClient(**manager_options(live))
        self._applications: dict[str, Application] = {}
        self._over = asyncio.Event()
        self._started = time.monotonic()
        self._result = Rehearsal(
            title=scenario.title,
            started_at=time.time(),
            scenario=scenario.model_dump(mode="json", exclude_unset=True),
            loads={},
        )

    async def rehearse(self) -> Rehearsal:
        """Every link gets its settings back, also after Ctrl-C."""
        for number in stop_signals():
            asyncio.get_running_loop().add_signal_handler(number, self._over.set)
        async with contextlib.AsyncExitStack() as held:
            await held.enter_async_context(self._manager)
            seen: set[bytes] = set()
            for name, load in self._scenario.load.items():
                near, far = [
                    await held.enter_async_context(self._live.async_client(sae))
                    for sae in (load.master, load.slave)
                ]
                self._applications[name] = Application(load, (near, far), self._now, seen)
                self._result.loads[name] = self._applications[name].result
            touched = {event.link for event in self._scenario.events}
            before = {
                link["id"]: link for link in await self._get("links") if link["id"] in touched
            }
            await self._play_all()
            for event in self._scenario.events:
                if event.link:
                    with contextlib.suppress(httpx.HTTPError):
                        await self._patch(event.link, _as_in(before[event.link], event))
        return self._result

    async def _play_all(self) -> None:
        self._started = time.monotonic()
        async with asyncio.TaskGroup() as group:
            for application in self._applications.values():
                group.create_task(application.run())
            for event in self._scenario.events:
                group.create_task(self._play(event))
            group.create_task(self._watch())
            self._result.complete = await self._reaches(self._scenario.duration_s)
            self._result.seconds = self._now()
            self._over.set()
            for application in self._applications.values():
                application.stop(_SECONDS_FOR_LAST_FETCHES)

    async def _play(self, event: Event) -> None:
        if not await self._reaches(event.at_s):
            return
        happening = Happening(at_s=self._now(), what=str(event))
        self._result.events.append(happening)
        print(f"{happening.at_s:6.1f} s  {happening.what}", file=sys.stderr)
        try:
            undo = await self._begin(event)
            if event.for_s and await self._reaches(event.at_s + event.for_s):
                happening.until_s = self._now()
                if undo:
                    await self._begin(undo)
        except httpx.HTTPError as error:
            refusal = (
                error.response.json()["message"]
                if isinstance(error, httpx.HTTPStatusError)
                else None
            )
            happening.problem = refusal or "the manager does not answer"
            print(f"          it failed: {happening.problem}", file=sys.stderr)

    async def _begin(self, event: Event) -> Event | None:
        """Returns the event that undoes it."""
        if event.link:
            before = await self._get(f"links/{quote(event.link, safe='')}")
            await self._patch(event.link, event.changes)
            return event.model_copy(update={"set": _as_in(before, event)})
        if event.load:
            application = self._applications[event.load]
            undo = event.model_copy(update={"requests_per_second": application.rate})
            application.rate = event.requests_per_second or 0.0
            return undo
        seconds = min(event.for_s or 0.0, self._scenario.duration_s - event.at_s)
        path = f"nodes/{quote(event.kill or '', safe='')}/outage"
        (await self._manager.post(path, json={"seconds": seconds})).raise_for_status()
        return None

    async def _watch(self) -> None:
        interval = max(0.25, self._scenario.duration_s / _MOST_SAMPLES)
        while await self._reaches(self._now() + interval):
            with contextlib.suppress(httpx.HTTPError):  # links run on without the manager
                self._result.samples.append(await self._sample())

    async def _sample(self) -> Sample:
        links = {
            link["id"]: LinkSample(
                state=link["state"],
                pool_bits=min(
                    (p["available_bits"] for p in link["pools"].values() if p), default=None
                ),
                pad_bits=link["pad_bits"],
            )
            for link in await self._get("links")
        }
        paths = {
            (r["source"], r["destination"]): r["path"]
            for r in await self._get("routes")
            if r["in_use"]
        }
        routes = {
            name: paths.get((self._homes[load.master], self._homes[load.slave]), [])
            for name, load in self._scenario.load.items()
        }
        return Sample(at_s=round(self._now(), 3), links=links, routes=routes)

    async def _reaches(self, moment: float) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(moment - self._now()):
                await self._over.wait()
        return not self._over.is_set()

    async def _get(self, path: str) -> Any:
        return (await self._manager.get(path)).raise_for_status().json()

    async def _patch(self, link_id: str, changes: dict[str, Any]) -> None:
        path = f"links/{quote(link_id, safe='')}"
        (await self._manager.patch(path, json=changes)).raise_for_status()

    def _now(self) -> float:
        return time.monotonic() - self._started


def _as_in(link: dict[str, Any], event: Event) -> dict[str, Any]:
    """The changes that put back what `event` sets. None restores a default."""
    chosen = link["chosen"]
    return {
        name: {"preset": None, **chosen[name]}
        if name == "device" and name in chosen
        else chosen.get(name)
        for name in event.changes
    }
