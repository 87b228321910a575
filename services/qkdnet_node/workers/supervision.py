"""The node's side: it keeps each worker running, and answers its calls."""

import asyncio
import contextlib
import logging
import socket
import sys

from starlette.types import ASGIApp, Message

from qkdnet_node.workers.wire import ForwardedRequest, ForwardedResponse, FromWorker, Wire
from qkdnet_service.backoff import Backoff
from qkdnet_service.config import ServiceFolder
from qkdnet_service.refusal_log import REFUSALS, Refused
from qkdnet_service.tls.identity import Identity


async def keep_worker(app: ASGIApp, folder: ServiceFolder) -> None:
    answering: set[asyncio.Task[None]] = set()
    backoff = Backoff()
    while True:
        own_end, workers_end = socket.socketpair()
        with workers_end:
            command = (sys.executable, "-P", "-m", __package__, folder.path)
            worker = await asyncio.create_subprocess_exec(*command, stdin=workers_end.fileno())
        try:
            wire = await Wire[FromWorker].over(own_end)
            async for call in wire.listen(FromWorker):
                if isinstance(call, Refused):
                    REFUSALS.note(call)
                    continue
                answering.add(task := asyncio.create_task(_answer(app, call, wire)))
                task.add_done_callback(answering.discard)
        finally:
            with contextlib.suppress(ProcessLookupError):
                worker.kill()
        logging.warning("a worker stopped with status %s; starting another", await worker.wait())
        await asyncio.sleep(backoff.next_pause())


async def _answer(app: ASGIApp, call: ForwardedRequest, wire: Wire[FromWorker]) -> None:
    answer = ForwardedResponse(call.number, 500, [], b"")
    scope = {
        "type": "http",
        "scheme": "https",
        "method": call.method,
        "path": call.path,
        "query_string": call.query,
        "headers": call.headers,
        "state": {
            "identity": Identity(call.role, call.name),
            "generation": call.generation,
            "address": call.address,
            "connection": answer,
        },
    }

    async def receive() -> Message:
        return {"type": "http.disconnect" if answer.ending else "http.request", "body": call.body}

    async def send(message: Message) -> None:
        if message["type"] == "http.response.start":
            answer.status, answer.headers = message["status"], message["headers"]
        else:
            answer.body += message.get("body", b"")

    try:
        await app(scope, receive, send)
    except Exception:
        logging.exception("a worker's call failed")
    wire.send(answer)
