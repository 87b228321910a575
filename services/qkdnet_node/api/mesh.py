"""The routes on which a node hears its neighbours' news and carries their relays."""

from collections.abc import Awaitable

import msgspec
from fastapi import APIRouter, Request, Response

from qkdnet_core.rounds.faults import CLASSICAL_CUT
from qkdnet_core.wire import decode
from qkdnet_node.directory import Directory
from qkdnet_node.mesh.messages import Envelope, News
from qkdnet_node.mesh.neighbour import Neighbour
from qkdnet_node.mesh.relays import Relays
from qkdnet_service.errors import NotAuthorised, Unavailable
from qkdnet_service.tls.identity import Identity
from qkdnet_service.trunk import MOST_BODY_BYTES, ROUTES
from qkdnet_service.trunk_serving import Shortcut
from qkdnet_service.web import BINARY, caller, read_body

_certified_node = caller("node")


async def _hear_news(relays: Relays, neighbour: Neighbour, body: bytes) -> bytes:
    relays.gossip.hear(neighbour.name, decode(body, News))
    return relays.gossip.incarnation


async def _relay(relays: Relays, neighbour: Neighbour, body: bytes) -> bytes:
    return msgspec.msgpack.encode(await relays.hops.receive(neighbour, decode(body, Envelope)))


_HANDLERS = {"news": _hear_news, "relay": _relay}


def mesh_router(relays: Relays) -> APIRouter:
    router = APIRouter(prefix=f"/{ROUTES}", include_in_schema=False)

    async def answer(route: str, request: Request) -> Response:
        neighbour = _neighbour(relays, await _certified_node(request))
        body = await read_body(request, MOST_BODY_BYTES)
        return Response(await _HANDLERS[route](relays, neighbour, body), media_type=BINARY)

    @router.post("/news")
    async def news(request: Request) -> Response:
        return await answer("news", request)

    @router.post("/relay")
    async def relay(request: Request) -> Response:
        return await answer("relay", request)

    return router


def mesh_shortcut(relays: Relays, directory: Directory) -> Shortcut:
    """For a trunk, which only a node can open. It leaves a revoked one for the routes to refuse."""

    def shortcut(
        node: Identity, generation: int, route: str, body: bytes
    ) -> Awaitable[bytes] | None:
        if route not in _HANDLERS or directory.revocations.voids(*node, generation):
            return None
        return _HANDLERS[route](relays, _neighbour(relays, node.name), body)

    return shortcut


def _neighbour(relays: Relays, name: str) -> Neighbour:
    if not (neighbour := relays.neighbours.get(name)):
        raise NotAuthorised("only a neighbour can call this")
    if neighbour.is_cut:
        raise Unavailable(CLASSICAL_CUT)
    return neighbour
