"""Gives an application a request that did not arrive as HTTP."""

import logging
from typing import Any

from starlette.types import ASGIApp, Message

from qkdnet_service.errors import HttpAnswer


async def post_to(app: ASGIApp, path: str, body: bytes, state: dict[str, Any]) -> HttpAnswer:
    """`state` is what the application is told of its client."""
    sent: list[Message] = []
    scope = {
        "type": "http",
        "scheme": "https",
        "method": "POST",
        "path": path,
        "query_string": b"",
        "headers": [],
        "state": state,
    }

    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    async def send(message: Message) -> None:
        sent.append(message)

    try:
        await app(scope, receive, send)
    except Exception:
        logging.exception("a request for %s failed", path)
        return HttpAnswer(500, {}, b"")
    head, *parts = sent
    headers = {name.decode(): value.decode("latin-1") for name, value in head["headers"]}
    return HttpAnswer(head["status"], headers, b"".join(part.get("body", b"") for part in parts))
