"""A worker. Its standard input is the socket to its node."""

import gc

gc.disable()  # until `run_service`: imports make much, and free little

import asyncio
import itertools
import os
import socket
import sys

from fastapi import Request
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from qkdnet_kms.etsi020_formats import MOST_BODY_BYTES
from qkdnet_node.workers.wire import ForwardedRequest, ForwardedResponse, Wire
from qkdnet_service import description, trunk
from qkdnet_service.config import NodeConfig, ServiceFolder
from qkdnet_service.logs import start_logging
from qkdnet_service.refusal_log import REFUSALS
from qkdnet_service.serving import Listener, run_service, serve
from qkdnet_service.tls.gates import CertificateGate
from qkdnet_service.tls.identity import GATEWAY
from qkdnet_service.web import DEFAULT_BODY_LIMIT, Refusal, end_unanswered, read_body

_BODY_LIMITS = {
    "node": trunk.MOST_BODY_BYTES,
    "manager": description.MOST_BYTES,
    GATEWAY: MOST_BODY_BYTES,
}


class Forwarder:
    def __init__(self, wire: Wire[ForwardedResponse]) -> None:
        self._wire, self._numbers = wire, itertools.count()
        self._waiting: dict[int, asyncio.Future[ForwardedResponse]] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        (role, name), generation = scope["state"]["identity"], scope["state"]["generation"]
        limit = _BODY_LIMITS.get(role, DEFAULT_BODY_LIMIT)
        try:
            body = await read_body(Request(scope, receive), limit)
        except Refusal as refusal:
            await refusal.response()(scope, receive, send)
            return
        except ClientDisconnect:
            return
        number = next(self._numbers)
        self._waiting[number] = asyncio.get_running_loop().create_future()
        head = scope["method"], scope["path"], scope["query_string"], scope["headers"]
        self._wire.send(
            ForwardedRequest(number, scope["state"]["address"], role, name, generation, *head, body)
        )
        answer = await self._waiting[number]
        if answer.ending:
            await end_unanswered(answer.ending, scope, receive)
            return
        await send(
            {"type": "http.response.start", "status": answer.status, "headers": answer.headers}
        )
        await send({"type": "http.response.body", "body": answer.body})

    async def hear_answers(self) -> None:
        async for answer in self._wire.listen(ForwardedResponse):
            if not (waiting := self._waiting.pop(answer.number)).cancelled():
                waiting.set_result(answer)
        # A refusal would tell callers that nothing was consumed, which only the node could know.
        os._exit(0)


async def start(folder: ServiceFolder) -> None:
    config = NodeConfig.load(folder.config)
    start_logging(config.name)
    wire = await Wire[ForwardedResponse].over(socket.socket(fileno=os.dup(sys.stdin.fileno())))
    forwarder, gate = Forwarder(wire), CertificateGate(folder, config)
    REFUSALS.forward = wire.send
    listener = Listener(forwarder, config.host, config.port, gate, is_shared=True, has_frames=True)
    await serve([listener], background=[forwarder.hear_answers()])


run_service("worker", start)
