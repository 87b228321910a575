"""The channel's routes. A link's sender puts a train in, and only its receiver can measure it."""

import asyncio
import os
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from fastapi import Depends, FastAPI, Request, Response
from prometheus_client import Counter

from qkdnet._protocol.quantum import Train
from qkdnet._service.control import LinkSettings, ServiceReport
from qkdnet._service.metrics import serve_metrics
from qkdnet._service.web import BINARY, Refusal, caller, create_app, find_link, read_body
from qkdnet_channel.fibre import measure

Node = Annotated[str, Depends(caller("node"))]
Probability = Annotated[float, msgspec.Meta(ge=0, le=1)]

_PULSES = Counter("qkdnet_channel_pulses", "Pulses measured.", ["link"])
_CLICKS = Counter("qkdnet_channel_clicks", "Clicks at the receiver.", ["link"])


@dataclass
class _InFlight:
    train_id: str
    train: Train
    clicks: asyncio.Task[bytes] | None = None


def channel_app(settings: LinkSettings) -> FastAPI:
    app = create_app("qkdnet channel")
    in_flight: dict[str, _InFlight] = {}  # a fibre holds one train

    @app.put("/links/{link_id}/trains/{train_id}", status_code=204)
    async def send(link_id: str, train_id: str, node: Node, request: Request) -> None:
        if node != find_link(settings.links, link_id).sender:
            raise Refusal(401, "only the link's sender can send on it")
        train = await _decode(request, Train)
        if link_id not in in_flight or in_flight[link_id].train_id != train_id:
            in_flight[link_id] = _InFlight(train_id, train)

    @app.post("/links/{link_id}/trains/{train_id}/clicks")
    async def receive(link_id: str, train_id: str, node: Node, request: Request) -> Response:
        """A train is measured once, and a retry gets the same clicks."""
        link = find_link(settings.links, link_id)
        if node != link.receiver:
            raise Refusal(401, "only the link's receiver can measure on it")
        key_basis_probability = await _decode(request, Probability)
        flight = in_flight.get(link_id)
        if flight is None or flight.train_id != train_id:
            raise Refusal(404, "no such train is in the fibre")

        def detect() -> bytes:
            clicks = measure(link, flight.train, key_basis_probability, os.urandom(32))
            _PULSES.labels(link_id).inc(flight.train.pulses)
            _CLICKS.labels(link_id).inc(clicks.count)
            return msgspec.msgpack.encode(clicks)

        flight.clicks = flight.clicks or asyncio.create_task(asyncio.to_thread(detect))
        try:
            return Response(await asyncio.shield(flight.clicks), media_type=BINARY)
        except ValueError as error:
            raise Refusal(400, str(error)) from None

    control = settings.router()

    @control.post("/report")
    async def report() -> ServiceReport:
        return ServiceReport(fingerprints=settings.fingerprints())

    app.include_router(control)
    serve_metrics(app)
    return app


async def _decode(request: Request, kind: Any) -> Any:
    try:
        return msgspec.msgpack.decode(await read_body(request, 1024), type=kind)
    except msgspec.DecodeError as error:
        raise Refusal(400, str(error)) from None
