"""Shows what a file would change in a running network, and changes it."""

import asyncio
import os
import shlex
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from qkdnet_core.settings.model import Link, Network
from qkdnet_deploy.applied import Applied, Digests, applied_network, digests_of, last_applied
from qkdnet_deploy.changing.containers import next_command
from qkdnet_deploy.changing.differences import differences, restarted_nodes, with_digests
from qkdnet_deploy.endpoints import ENDPOINTS_FILE, Endpoints, running_endpoints
from qkdnet_deploy.layout import LOOPBACK, Layout, manager_folder, node_folder, skip_psk_ports
from qkdnet_deploy.manager_client import ManagerClient, ManagerError
from qkdnet_deploy.plugin_keys import try_plugins
from qkdnet_deploy.processes import preflight
from qkdnet_deploy.processes.addresses import earlier_ports, layout_for_change
from qkdnet_deploy.processes.up import provision_processes
from qkdnet_deploy.stranding import confirm_moves, stranding_warning
from qkdnet_deploy.trust.brought import require_python_for_psk
from qkdnet_deploy.user import User
from qkdnet_service import interrupts
from qkdnet_service.config import NodeConfig, StateError
from qkdnet_service.files import locked
from qkdnet_service.tls.revocations import revocations_in

_SECONDS_TO_SETTLE, _MORE_SECONDS_A_NODE = 60.0, 15.0


def apply_network(new: Network, file: Path, state: Path, user: User, *, is_dry_run: bool) -> None:
    """Every check comes before the first write, so a refusal changes nothing."""
    os.umask(0o077)
    endpoints = running_endpoints(state)
    with locked(state):
        applied, old = last_applied(state), applied_network(state)
        if not (applied and old):
            raise StateError(f"{state} does not say what it runs; start the network once more")
        try_plugins(new)
        if applied.platform == "processes":
            _apply_to_processes(old, new, state.resolve(), applied, user, is_dry_run)
        elif (
            _show(old, new, applied.certificates, endpoints, user, in_containers=True)
            and not is_dry_run
        ):
            command = next_command(new, file, state, applied, user)
            user.tell(f"\nThe containers are as they were. To change them, run:\n\n  {command}")


def _show(
    old: Network,
    new: Network,
    certificates: Digests,
    endpoints: Endpoints,
    user: User,
    in_containers: bool = False,
) -> bool:
    old, new = with_digests(old, certificates), with_digests(new, digests_of(new))
    ports = {name: urlsplit(node.kme).port or 0 for name, node in endpoints.nodes.items()}
    if not (lines := differences(old, new, ports)):
        user.tell("The network matches the file already.")
        return False
    restarted = ", ".join(restarted_nodes(old, new, ports))
    if not in_containers:  # there the platform decides
        lines.append(f"Restart {restarted}." if restarted else "No node restarts.")
    user.tell("\n".join(lines))
    return True


def _apply_to_processes(
    old: Network, new: Network, state: Path, applied: Applied, user: User, is_dry_run: bool
) -> None:
    require_python_for_psk(new)
    endpoints = running_endpoints(state)
    try:
        views = _ask(endpoints, "links")
    except ManagerError:
        raise StateError(f"the manager of {state} does not answer; is it running?") from None
    if lent := [view["id"] for view in views if view["in_experiment"]]:
        raise StateError(f"an experiment is using {lent[0]}; wait for it, or cancel it")
    # The dashboard or the API may have changed a link since.
    old = old.model_copy(update={"links": tuple(Link.model_validate(v["chosen"]) for v in views)})
    config = NodeConfig.load(node_folder(state, next(iter(old.nodes))).config)
    layout = layout_for_change(new, state, config.host)
    owners = ("", *old.nodes, *old.channel_names)
    held = {port for (_, owner), port in earlier_ports(state).items() if owner in owners}
    held |= {*skip_psk_ports(old).values()}
    opened = (address for address in layout.addresses if address.port not in held)
    preflight.require_free_ports(opened, "give its node another `port`")
    if not _show(old, new, applied.certificates, endpoints, user):
        return

    def waiting_bytes(pairs: set[tuple[str, str]]) -> int | None:
        try:
            pending = _ask(endpoints, "pending")
        except ManagerError:
            return None
        either_way = pairs | {(far, near) for near, far in pairs}
        return (
            int(sum(p["bits"] for p in pending if (p["source"], p["destination"]) in either_way))
            // 8
        )

    if is_dry_run:
        if warning := stranding_warning(new, state, waiting_bytes):
            user.remark(warning)
        return
    confirm_moves(new, state, user, waiting_bytes)
    were_down = {s["name"] for s in _ask(endpoints, "nodes") if not s["up"]}
    interrupts.ignore()  # half of a change would serve nobody
    changed = provision_processes(new, layout, applied.options["port"], config.redis_url)
    changed.save(state / ENDPOINTS_FILE)
    interrupts.raise_once()
    removed = [node.kme for name, node in endpoints.nodes.items() if name not in new.nodes]
    _wait_until_taken_up(layout, changed, were_down, removed)
    _tell_outcome(endpoints, changed, state, user)


def _wait_until_taken_up(
    layout: Layout, endpoints: Endpoints, were_down: set[str], removed_urls: list[str]
) -> None:
    digests = {name: layout.node_folder(name).provisioning_digest() for name in layout.kme}
    reused = {address.port for address in layout.addresses}
    closing = [url for url in map(urlsplit, removed_urls) if url.port not in reused]
    deadline = time.monotonic() + _SECONDS_TO_SETTLE + _MORE_SECONDS_A_NODE * len(digests)
    while True:
        try:
            services = _ask(endpoints, "services")
        except ManagerError:
            late = ["the manager"]
        else:
            nodes = [service for service in services if service["role"] == "node"]
            current = {n["name"]: n["has_settings"] and n["provisioning"] for n in nodes}
            excused = were_down | {node["name"] for node in nodes if node["revoked"]}
            late = [n for n in digests if current.get(n) != digests[n] and n not in excused]
            ready = {s["name"] for s in services if s["role"] == "channel" and s["has_settings"]}
            late += [f"the {name}" for name in layout.channels if name not in ready]
        late += [
            u.netloc for u in closing if not preflight.is_free(u.hostname or LOOPBACK, u.port or 0)
        ]
        if not late:
            return
        if time.monotonic() > deadline:
            raise StateError(
                f"the change is stored, but {', '.join(late[:5])} has not taken it up; "
                f"see {layout.state / 'logs'}"
            )
        time.sleep(0.2)


def _tell_outcome(old: Endpoints, new: Endpoints, state: Path, user: User) -> None:
    lines = ["", "The network matches the file."]
    for name, node in new.nodes.items():
        if name not in old.nodes or old.nodes[name].kme != node.kme:
            lines.append(f"  Keys at {name}  {node.kme}")
    had, has = ({sae for node in each.nodes.values() for sae in node.saes} for each in (old, new))
    if has - had:
        lines.append(f"{state / ENDPOINTS_FILE} names the new SAEs' certificates.")
    where = f"--state {shlex.quote(str(state))}"
    if old.nodes.keys() - new.nodes.keys() or had - has:
        lines.append(f"What was removed keeps its certificates: `qkdnet revoke NAME {where}`.")
    bars = revocations_in(manager_folder(state)).bars
    revoked = [n for n in new.nodes if bars("node", n)] + sorted(s for s in has if bars("sae", s))
    if revoked:
        lines.append(f"Still revoked, until `qkdnet renew NAME {where}`: {', '.join(revoked)}.")
    user.tell("\n".join(lines))


def _ask(endpoints: Endpoints, path: str) -> list[dict[str, Any]]:
    async def ask() -> list[dict[str, Any]]:
        async with ManagerClient(endpoints.manager.url, endpoints.manager.token) as manager:
            return list(await manager.get(path))

    return asyncio.run(ask())
