"""`qkdnet up`: the network as local processes."""

import asyncio
import contextlib
import os
import time
from pathlib import Path
from typing import Any

import httpx

from qkdnet._network.fields import slug
from qkdnet._network.model import Network
from qkdnet._service.endpoints import ENDPOINTS_FILE, Endpoints, ManagerEndpoint
from qkdnet_cli import preflight
from qkdnet_cli.access import grant_access, welcome
from qkdnet_cli.authority import Authority
from qkdnet_cli.layout import Layout, ports_needed, process_layout
from qkdnet_cli.provisioning import provision
from qkdnet_cli.supervisor import Service, StartFailed, stop_signals

_SECONDS_FOR_FIRST_KEY = 6.0
_MOST_NOTES = 8
_SECONDS_PER_SERVICE_TO_ANSWER = 15.0


def run_network(network: Network, state: Path, port: int, bind: str, redis: str | None) -> None:
    os.umask(0o077)
    state = state.resolve()
    lock = preflight.lock_state(state)
    (state / ENDPOINTS_FILE).unlink(missing_ok=True)
    layout = process_layout(
        network, state, preflight.choose_ports(port, ports_needed(network)), bind
    )
    preflight.require_free_ports(layout)
    if redis is not None:
        preflight.require_durable_redis(redis)

    nodes = ", ".join(network.nodes) if len(network.nodes) <= 10 else f"{len(network.nodes)} nodes"
    print(f"Starting the channel, {nodes} and the manager", flush=True)
    preflight.warn_of_another_store(layout, redis)
    authority = Authority(layout.authority_folder)
    provision(network, layout, authority, dict.fromkeys(network.nodes, redis) if redis else {})
    kme_urls = {name: address.url("https") for name, address in layout.kme.items()}
    endpoints = grant_access(
        network,
        authority,
        layout.manager.url("http"),
        layout.channel.url("https"),
        kme_urls,
        state,
        state,
    )
    try:
        asyncio.run(_supervise(network, layout, endpoints, lock))
    except* StartFailed as failures:
        raise failures.exceptions[0] from None
    finally:
        (state / ENDPOINTS_FILE).unlink(missing_ok=True)


async def _supervise(network: Network, layout: Layout, endpoints: Endpoints, lock: int) -> None:
    logs = layout.state / "logs"
    services = [
        *(
            Service(name, "qkdnet_node", layout.node_folder(name).path, logs / f"{slug(name)}.log")
            for name in network.nodes
        ),
        Service("channel", "qkdnet_channel", layout.channel_folder.path, logs / "channel.log"),
        Service("manager", "qkdnet_manager", layout.manager_folder.path, logs / "manager.log"),
    ]
    is_up, stop = asyncio.Event(), asyncio.Event()
    for number in stop_signals():
        asyncio.get_running_loop().add_signal_handler(number, stop.set)

    async def announce() -> None:
        notes = await _wait_until_ready(endpoints.manager, len(services), is_up)
        file = layout.state / ENDPOINTS_FILE
        endpoints.save(file)
        paragraphs = [
            "",
            welcome(network, endpoints, file),
            "",
            *notes,
            "Ctrl-C stops the network.",
        ]
        print("\n".join(paragraphs), flush=True)

    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(service.keep_running(is_up, lock)) for service in services]
        tasks.append(group.create_task(announce()))
        await stop.wait()
        for task in tasks:
            task.cancel()


async def _wait_until_ready(
    manager: ManagerEndpoint, count: int, is_up: asyncio.Event
) -> list[str]:
    """Returns a note on each link that has no key yet."""
    headers = {"Authorization": f"Bearer {manager.token}"}
    async with httpx.AsyncClient(base_url=manager.url, headers=headers, trust_env=False) as client:

        async def ask(path: str) -> list[dict[str, Any]]:
            await asyncio.sleep(max(0.1, count / 50))
            with contextlib.suppress(httpx.HTTPError):
                return list((await client.get(path)).raise_for_status().json())
            return []

        deadline = time.monotonic() + count * _SECONDS_PER_SERVICE_TO_ANSWER
        while not ((found := await ask("/api/services")) and all(s["up"] for s in found)):
            if time.monotonic() > deadline:
                reasons = [service["reason"] for service in found if service["reason"]]
                raise StartFailed("; ".join(reasons) or "the manager does not answer")
        is_up.set()

        deadline = time.monotonic() + _SECONDS_FOR_FIRST_KEY
        while time.monotonic() < deadline:
            links = await ask("/api/links")
            if links and not any(map(_is_worth_waiting_for, links)):
                break
    notes = [_note(link) for link in links if not _has_key(link)]
    if len(notes) > _MOST_NOTES:
        return [f"{len(notes)} links have no key yet; the dashboard shows how far each is."]
    return notes


def _has_key(link: dict[str, Any]) -> bool:
    return all(pool and pool["available_bits"] for pool in link["pools"].values())


def _is_worth_waiting_for(link: dict[str, Any]) -> bool:
    if link["state"] in ("starting", "unreachable"):
        return bool(link["fault"] != "classical-cut")
    seconds_left = (link["progress"] or {}).get("seconds_left") or 0
    return (
        link["state"] == "running" and not _has_key(link) and seconds_left < _SECONDS_FOR_FIRST_KEY
    )


def _note(link: dict[str, Any]) -> str:
    reason = link["reason"] or "its first round is still running; the dashboard shows the time left"
    if link["state"] == "idle":
        reason = "its pace is manual, so it waits for an exchange"
    return f"{link['id']} has no key at one or both ends yet: {reason}."
