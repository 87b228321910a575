"""Waits for a network that has just been started to answer, and to have key."""

import asyncio
import contextlib
import json
import time
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import urlsplit

from qkdnet_deploy.endpoints import ManagerEndpoint
from qkdnet_deploy.processes.supervisor import StartFailed

_SECONDS_FOR_FIRST_KEY = 6.0
_MOST_NOTES = 8
_SECONDS_PER_SERVICE_TO_ANSWER = 15.0


async def wait_until_ready(manager: ManagerEndpoint, count: int, is_up: asyncio.Event) -> list[str]:
    """Returns a note on each link that has no key yet."""

    async def ask(path: str) -> list[dict[str, Any]]:
        await asyncio.sleep(min(1.0, count / 50))
        return await asyncio.to_thread(_get, manager, path)

    deadline = time.monotonic() + count * _SECONDS_PER_SERVICE_TO_ANSWER
    while not ((found := await ask("services")) and all(map(_is_ready, found))):
        if time.monotonic() > deadline:
            reasons = [service["reason"] for service in found if service["reason"]]
            raise StartFailed("; ".join(reasons) or "the manager does not answer")
    is_up.set()
    revoked = {service["name"] for service in found if service["revoked"]}

    deadline = time.monotonic() + _SECONDS_FOR_FIRST_KEY
    while time.monotonic() < deadline:
        links = await ask("links")
        usable = (link for link in links if revoked.isdisjoint(link["between"]))
        if links and not any(map(_is_worth_waiting_for, usable)):
            break
    notes = [_note(link) for link in links if not _has_key(link)]
    if len(notes) > _MOST_NOTES:
        return [f"{len(notes)} links have no key yet; the dashboard shows how far each is."]
    return notes


def _get(manager: ManagerEndpoint, path: str) -> list[dict[str, Any]]:
    """Empty if there is no answer. aiohttp would add a third to the supervisor's memory."""
    connection = HTTPConnection(urlsplit(manager.url).netloc, timeout=30)
    with contextlib.closing(connection), contextlib.suppress(OSError, HTTPException, ValueError):
        connection.request(
            "GET", f"/api/{path}", None, {"Authorization": f"Bearer {manager.token}"}
        )
        if (response := connection.getresponse()).status == 200:
            return list(json.load(response))
    return []


def _is_ready(service: dict[str, Any]) -> bool:
    return bool(service["up"] or service["revoked"])


def _has_key(link: dict[str, Any]) -> bool:
    return all(pool and pool["available_bits"] for pool in link["pools"].values())


def _is_worth_waiting_for(link: dict[str, Any]) -> bool:
    if _has_key(link):
        return False
    if link["state"] in ("starting", "unreachable"):
        return bool(link["fault"] != "classical-cut")
    seconds_left = (link["progress"] or {}).get("seconds_left") or 0
    return bool(link["state"] == "running" and seconds_left < _SECONDS_FOR_FIRST_KEY)


def _note(link: dict[str, Any]) -> str:
    reason = link["reason"] or "its first round is still running; the dashboard shows the time left"
    if link["state"] == "idle":
        reason = "its pace is manual, so it waits for an exchange"
    return f"{link['id']} has no key at one or both ends yet: {reason}."
