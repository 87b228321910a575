"""Plays a scenario's loads and events on a stage, and watches the network meanwhile."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Iterator

from pydantic import ValidationError

from qkdnet_core.settings.model import Network, patched
from qkdnet_core.settings.problems import explain
from qkdnet_deploy.user import User
from qkdnet_lab.planning.progress import Report, unreported
from qkdnet_lab.scenarios.application import Application
from qkdnet_lab.scenarios.definition import Event, Load, Scenario
from qkdnet_lab.scenarios.host import signs_of_a_slow_host
from qkdnet_lab.scenarios.recording import (
    RecentKeys,
    Recorder,
    interval_seconds,
    keeps_every_request,
)
from qkdnet_lab.scenarios.results import LoadResult, PlayedEvent, Sample, ScenarioRun
from qkdnet_lab.scenarios.stage import Stage, StageFailed
from qkdnet_service import interrupts
from qkdnet_service.faults import Fault, KeyCall

_MOST_SAMPLES, _FEWEST_SAMPLES, _MOST_LINK_SAMPLES = 1000, 100, 20_000
_MOST_LOADS_WITH_ROUTES = 20
_PULSE_SECONDS = 0.1
_SECONDS_FOR_LAST_FETCHES = 20.0


class Player:
    def __init__(
        self,
        scenario: Scenario,
        network: Network,
        stage: Stage,
        user: User,
        report: Report = unreported,
    ) -> None:
        self._scenario, self._network, self._stage = scenario, network, stage
        self._user, self._report, self._homes = user, report, network.homes
        self._applications: dict[str, Application] = {}
        self._recorders: list[Recorder] = []
        self._active: dict[int, Event] = {}  # in the order of their starts
        self._faults: dict[int, tuple[str, str]] = {}  # by event, the node and the fault's ID
        self._over = asyncio.Event()
        self._clock, self._started = asyncio.get_running_loop().time, 0.0
        self._late = 0.0  # the longest stall since the last sample
        self._result = ScenarioRun(
            title=scenario.title,
            started_at=time.time() if stage.seed is None else None,
            seed=stage.seed,
            keeps_every_request=keeps_every_request(scenario),
            interval_s=interval_seconds(scenario),
            scenario=scenario.model_dump(mode="json", exclude_unset=True),
            loads={},
        )

    async def play(self) -> ScenarioRun:
        """Every link gets its settings back, also after Ctrl-C."""
        await self._stage.begin(with_full_pools=self._scenario.pools == "full")
        interrupts.set_event(self._over)
        await self._make_applications()
        await self._play_all()
        result = self._result
        for recorder in self._recorders:
            recorder.finish(result.seconds)
        result.void, result.shortfalls = signs_of_a_slow_host(result.samples), [*self._shortfalls()]
        self._active.clear()
        for standing in self._faults.values():
            await self._stage.clear_fault(*standing)
        for link_id in sorted({event.link for event in self._scenario.events if event.link}):
            repair = PlayedEvent(at_s=self._now(), what=f"{link_id} gets its settings back")
            await self._attempt(repair, self._settle_link(link_id))
            result.events += [repair] if repair.problem else []
        return result

    async def _make_applications(self) -> None:
        loads, seen = self._scenario.load, RecentKeys()
        periodic = [name for name, load in loads.items() if load.every_s]
        leads = {name: 1 - place / len(periodic) for place, name in enumerate(periodic)}
        lifetimes = [
            self._network.relay.key_ttl_s,
            *(link.key_ttl_s for link in self._network.links),
        ]
        lifetimes += [e.set["key_ttl_s"] for e in self._scenario.events if e.set.get("key_ttl_s")]
        for name, load in loads.items():
            near, far = [await self._stage.calls_of(sae) for sae in (load.master, load.slave)]
            self._result.loads[name] = LoadResult(master=load.master, slave=load.slave)
            self._recorders.append(recorder := Recorder(self._result.loads[name], self._scenario))
            application = Application(
                load, (near, far), self._now, recorder, seen, leads.get(name, 1)
            )
            self._applications[name], application.key_lifetime = application, min(lifetimes)
            application.may_be_altered = any(
                e.node == self._homes[sae]
                and e.fault.answer == "wrong-key"
                and e.fault.meets(call, sae)
                for e in self._scenario.events
                if e.fault
                for call, sae in _calls_of(load)
            )

    async def _play_all(self) -> None:
        self._started, duration = self._clock(), self._scenario.duration_s
        async with asyncio.TaskGroup() as group:
            for application in self._applications.values():
                group.create_task(application.run(until=duration))
            group.create_task(self._play_events())
            group.create_task(self._watch())
            if not self._result.is_virtual:
                group.create_task(self._feel_for_stalls())
            self._result.complete = await self._reaches(duration)
            self._result.seconds = round(self._now(), 3)
            self._over.set()
            for application in self._applications.values():
                application.stop(_SECONDS_FOR_LAST_FETCHES)

    async def _play_events(self) -> None:
        """In order, ends before starts. Where events overlap, the later one wins while it lasts."""
        events = dict(enumerate(self._scenario.events))
        starts = [(event.at_s, True, number) for number, event in events.items()]
        ends = [(e.at_s + e.for_s, False, number) for number, e in events.items() if e.for_s]
        played_events: dict[int, PlayedEvent] = {}
        for moment, is_start, number in sorted(starts + ends):
            if not await self._reaches(moment):
                return
            event, now = events[number], round(self._now(), 3)
            if is_start:
                self._active[number] = event
                played_events[number] = PlayedEvent(at_s=now, what=str(event))
                self._result.events.append(played_events[number])
                if not self._result.is_virtual:
                    self._user.remark(f"{now:6.1f} s  {event}")
            else:
                del self._active[number]
                played_events[number].until_s = now
            if event.link:
                await self._attempt(played_events[number], self._settle_link(event.link))
            elif event.load:
                rates = [e.rate for e in self._active.values() if e.load == event.load]
                usual = self._scenario.load[event.load].rate
                self._applications[event.load].set_rate([usual, *rates][-1])
            elif is_start and event.node and event.fault:
                await self._attempt(
                    played_events[number], self._inject(number, event.node, event.fault)
                )
            elif number in self._faults:
                await self._stage.clear_fault(*self._faults.pop(number))
            elif is_start and event.kill:
                seconds = min(event.for_s or 0.0, self._scenario.duration_s - event.at_s)
                await self._attempt(played_events[number], self._stage.kill(event.kill, seconds))

    async def _inject(self, number: int, node: str, fault: Fault) -> None:
        self._faults[number] = node, await self._stage.add_fault(node, fault)

    async def _settle_link(self, link_id: str) -> None:
        """Gives a link its first settings, with the changes of the events that now hold."""
        link = next(link for link in self._network.links if link.id == link_id)
        for event in (event for event in self._active.values() if event.link == link_id):
            link = patched(link, event.set)
        settings = {name for e in self._scenario.events if e.link == link_id for name in e.set}
        await self._stage.set_link(link, settings)

    async def _attempt(self, played: PlayedEvent, work: Awaitable[None]) -> None:
        try:
            return await work
        except StageFailed as error:
            played.problem = str(error)
        except ValidationError as error:
            played.problem = str(explain(error.errors())[0])
        self._user.remark(f"{played.what}: this failed, as {played.problem}")
        return None

    async def _watch(self) -> None:
        """From the start to the end, so that no loss of light goes unseen."""
        count = max(_FEWEST_SAMPLES, _MOST_LINK_SAMPLES // len(self._network.links))
        interval, goes_on = max(0.25, self._scenario.duration_s / min(count, _MOST_SAMPLES)), True
        await self._take_sample()
        while goes_on:
            goes_on = await self._reaches(self._now() + interval)
            await self._take_sample()
            self._report(self._now() / self._scenario.duration_s)

    async def _feel_for_stalls(self) -> None:
        goes_on = True
        while goes_on:
            due = self._now() + _PULSE_SECONDS
            goes_on = await self._reaches(due)
            self._late = max(self._late, self._now() - due)

    async def _take_sample(self) -> None:
        try:
            links, paths = await self._stage.look()
        except StageFailed:  # links run on without the manager
            return
        loads = self._scenario.load if len(self._scenario.load) <= _MOST_LOADS_WITH_ROUTES else {}
        routes = {
            name: paths.get((self._homes[load.master], self._homes[load.slave]), [])
            for name, load in loads.items()
        }
        late, self._late = round(self._late, 3), 0.0
        sample = Sample(at_s=round(self._now(), 3), links=links, routes=routes, late_s=late)
        self._result.samples.append(sample)

    def _shortfalls(self) -> Iterator[str]:
        totals, results = self._result.totals, self._result.loads
        counts = {"all loads": (totals.served, totals.requests, self._scenario.required_share)} | {
            f"the load {name}": (r.served, r.served + r.refused, load.required_share)
            for (name, load), r in zip(self._scenario.load.items(), results.values(), strict=True)
        }
        for whose, (served, asked, required) in counts.items():
            if (served / asked if asked else 0.0) < required:
                yield (
                    f"{served:,} of the {asked:,} requests of {whose} were served, "
                    f"and {100 * required:.10g}% are required"
                )

    async def _reaches(self, moment: float) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(moment - self._now()):
                await self._over.wait()
        return not self._over.is_set()

    def _now(self) -> float:
        return self._clock() - self._started


def _calls_of(load: Load) -> list[tuple[KeyCall, str]]:
    return [("enc_keys", load.master), ("dec_keys", load.slave)]
