"""Checks a scenario against its network, runs it, and writes the results."""

import asyncio
import contextlib
from pathlib import Path

from qkdnet_core.auth.catalog import PRE_SHARED_KEY
from qkdnet_core.settings.model import Link, Network, Node, Relay
from qkdnet_deploy.applied import applied_network
from qkdnet_deploy.endpoints import running_endpoints
from qkdnet_deploy.manager_client import ManagerClient, ManagerError
from qkdnet_deploy.running import RunningNetwork, local_network
from qkdnet_deploy.user import User
from qkdnet_lab.planning.progress import progress_bar
from qkdnet_lab.reports.scenario import report
from qkdnet_lab.results_folder import set_earlier_results_aside, write_report, write_result
from qkdnet_lab.scenarios.definition import checked
from qkdnet_lab.scenarios.live import LiveStage
from qkdnet_lab.scenarios.player import Player
from qkdnet_lab.scenarios.results import ScenarioRun, samples_csv
from qkdnet_service.config import StateError
from qkdnet_service.settings_files import read_settings


def run_scenario(path: Path, where: Network | Path, out: Path, user: User) -> ScenarioRun:
    """On a network of its own, or on the live one whose state folder is given."""
    file = read_settings(path)
    with contextlib.ExitStack() as held:
        if isinstance(where, Network):
            checked(file, where)
            user.remark("Starting a network for the scenario")
        live = (
            RunningNetwork(where)
            if isinstance(where, Path)
            else held.enter_context(local_network(where))
        )
        network = asyncio.run(_live_settings(live))
        scenario = checked(file, network)
        out.mkdir(parents=True, exist_ok=True)

        async def play() -> ScenarioRun:
            async with LiveStage(live, user) as stage:
                return await Player(scenario, network, stage, user).play()

        run = asyncio.run(play())
    return _saved(run, out, user)


def run_virtual_scenario(
    path: Path, network: Network, seed: int, out: Path, user: User
) -> ScenarioRun:
    from qkdnet_lab.virtual.playing import play_virtually  # only this needs the nodes' code

    scenario = checked(read_settings(path), network)
    out.mkdir(parents=True, exist_ok=True)
    with progress_bar("Running on a virtual clock") as progress:
        run = play_virtually(scenario, network, seed, user, progress)
    return _saved(run, out, user)


def _saved(run: ScenarioRun, out: Path, user: User) -> ScenarioRun:
    set_earlier_results_aside(out, user)
    write_result(out / "results.json", run.model_dump_json())
    write_result(out / "samples.csv", samples_csv(run))
    write_report(out, report(run))
    return run


async def _live_settings(live: RunningNetwork) -> Network:
    try:
        async with ManagerClient(live.manager_url, live.manager_token) as manager:
            links, methods = await manager.get("links"), await manager.get("methods")
    except ManagerError:
        raise StateError(f"the manager of {live.state} does not answer; is it running?") from None
    nodes, applied = running_endpoints(live.state).nodes, applied_network(live.state)
    # Not validated as a file is: a live link may have been changed into one that cannot run.
    return Network.model_construct(
        nodes={name: Node(saes=tuple(node.saes)) for name, node in nodes.items()},
        links=tuple(Link.model_validate(link["chosen"]) for link in links),
        pre_shared_keys=PRE_SHARED_KEY in methods,
        demands=applied.demands if applied else (),
        relay=applied.relay if applied else Relay(),
    )
