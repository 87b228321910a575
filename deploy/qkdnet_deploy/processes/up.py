"""`qkdnet up`: the network as local processes."""

import asyncio
import os
from collections.abc import AsyncIterator
from pathlib import Path

from qkdnet_core.settings.model import Network
from qkdnet_core.settings.model.network import channel_names
from qkdnet_deploy.access import grant_access, welcome
from qkdnet_deploy.applied import APPLIED_FILE, Applied, record_applied
from qkdnet_deploy.endpoints import ENDPOINTS_FILE, Endpoints
from qkdnet_deploy.layout import Layout, log_stem
from qkdnet_deploy.processes import preflight
from qkdnet_deploy.processes.addresses import layout_for_start
from qkdnet_deploy.processes.forking import Forker
from qkdnet_deploy.processes.readiness import wait_until_ready
from qkdnet_deploy.processes.supervisor import Service, StartFailed
from qkdnet_deploy.provisioning import provision
from qkdnet_deploy.stranding import confirm_moves, waiting_in_stores
from qkdnet_deploy.trust.authority import Authority
from qkdnet_deploy.trust.brought import read_brought, require_python_for_psk
from qkdnet_deploy.user import User
from qkdnet_service import interrupts
from qkdnet_service.config import ServiceFolder, StateError
from qkdnet_service.files import edition_of
from qkdnet_service.heap import return_freed_memory
from qkdnet_service.tasks import Work

_LOOK_SECONDS = 0.5


def run_network(
    network: Network, state: Path, port: int, bind: str, redis: str | None, user: User
) -> None:
    os.umask(0o077)
    state = state.resolve()
    preflight.require_own_state(state)
    require_python_for_psk(network)
    read_brought(network)
    held, lock = preflight.lock_state(state)
    confirm_moves(network, state, user, waiting_in_stores(state))
    (state / ENDPOINTS_FILE).unlink(missing_ok=True)
    layout = layout_for_start(network, state, port, bind)
    preflight.require_free_ports(layout.addresses, "pass another --port, or --port 0 for free ones")
    if redis is not None:
        preflight.require_durable_redis(redis)

    nodes = ", ".join(network.nodes) if len(network.nodes) <= 10 else f"{len(network.nodes)} nodes"
    channels = "the channel" if network.channels == 1 else f"{network.channels} channels"
    user.tell(f"Starting {channels}, {nodes} and the manager")
    preflight.warn_of_another_store(layout, redis, user)
    try:
        with Forker(state, lock) as forker:  # it gets ready while this provisions
            endpoints = provision_processes(network, layout, port, redis)
            asyncio.run(_supervise(network, layout, endpoints, forker, user))
    except ExceptionGroup as failures:
        expected, others = failures.split((StartFailed, OSError))
        if others or not expected:
            raise
        raise expected.exceptions[0] from None
    finally:
        interrupts.ignore()
        (state / ENDPOINTS_FILE).unlink(missing_ok=True)
        held.release()


def provision_processes(
    network: Network, layout: Layout, port: int, redis: str | None
) -> Endpoints:
    """`port` is the `--port` of the start. Running services follow what this writes."""
    authority, state = Authority(layout.authority_folder), layout.state
    provision(network, layout, authority, dict.fromkeys(network.nodes, redis) if redis else {})
    kme_urls = {name: address.url("https") for name, address in layout.kme.items()}
    urls = layout.manager.url("http"), layout.channel_urls
    endpoints = grant_access(network, authority, *urls, kme_urls, state, state)
    record_applied(network, state, "processes", port=port)
    return endpoints


async def _supervise(
    network: Network, layout: Layout, endpoints: Endpoints, forker: Forker, user: User
) -> None:
    is_up, stop = asyncio.Event(), asyncio.Event()
    interrupts.set_event(stop)
    forker.adopt_children()

    def run(name: str, module: str, folder: ServiceFolder, log: str) -> Work:
        service = Service(name, module, folder.path, layout.state / "logs" / f"{log}.log", user)
        return service.keep_running(is_up, forker)

    async def keep_applied(group: asyncio.TaskGroup) -> None:
        """The channels and nodes of the network that was last applied."""
        running: dict[ServiceFolder, asyncio.Task[None]] = {}
        try:
            async for channels, nodes in _applied_names(layout.state, network):
                wanted = {layout.channel_folder(n): (n, "qkdnet_channel", n) for n in channels}
                for node in nodes:
                    wanted[layout.node_folder(node)] = node, "qkdnet_node", log_stem(node, nodes)
                for folder in running.keys() - wanted:
                    running.pop(folder).cancel()
                for folder, (name, module, log) in wanted.items():
                    if folder not in running:
                        running[folder] = group.create_task(run(name, module, folder, log))
        finally:
            # After a failure the group has cancelled them, and a second time would end their wait.
            for task in (task for task in running.values() if not task.cancelling()):
                task.cancel()

    async def announce() -> None:
        notes = await wait_until_ready(
            endpoints.manager, len(network.nodes) + network.channels + 1, is_up
        )
        file = layout.state / ENDPOINTS_FILE
        endpoints.save(file)
        return_freed_memory()
        paragraphs = [
            "",
            welcome(network, endpoints, file, shows_token=user.is_watching),
            "",
            *notes,
            "Ctrl-C stops the network.",
        ]
        user.tell("\n".join(paragraphs))

    async with asyncio.TaskGroup() as group:
        works = [
            keep_applied(group),
            run("manager", "qkdnet_manager", layout.manager_folder, "manager"),
            announce(),
        ]
        tasks = [*map(group.create_task, works)]
        await stop.wait()
        for task in tasks:
            task.cancel()


async def _applied_names(
    state: Path, network: Network
) -> AsyncIterator[tuple[list[str], list[str]]]:
    """This network's channels and nodes, and then those of each change."""
    edition = None
    yield network.channel_names, [*network.nodes]
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        try:
            if edition == (edition := edition_of(state / APPLIED_FILE)):
                continue
            applied = Applied.load(state / APPLIED_FILE)
        except (OSError, StateError):  # the nodes that run go on
            continue
        yield channel_names(applied.network.get("channels", 1)), [*applied.network["nodes"]]
