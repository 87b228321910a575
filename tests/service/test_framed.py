"""A connection that speaks ETSI GS QKD 004, on a real socket."""

import asyncio
import math
import socket

import pytest
from starlette.responses import Response
from uvicorn.server import ServerState

from qkdnet_service import etsi004
from qkdnet_service.connection_limits import ConnectionLimit
from qkdnet_service.framed import FramedConnection
from qkdnet_service.taken_over import Handover

pytestmark = pytest.mark.anyio


async def connect(app, server):
    handover = Handover(app, {"client": "a"}, math.inf, ConnectionLimit("connections", 9), server)
    near, far = socket.socketpair()
    loop = asyncio.get_running_loop()
    await loop.connect_accepted_socket(lambda: FramedConnection(handover), far)
    return await asyncio.open_connection(sock=near)


async def test_a_stop_does_not_wait_for_an_idle_client_to_close():
    reader, writer = await connect(None, server := ServerState())
    (connection,) = server.connections
    connection.shutdown()
    assert not server.connections
    assert await reader.read() == b""
    writer.close()


async def test_a_stop_delivers_the_chunk_under_way_and_takes_no_more():
    heard, go_on, server = asyncio.Queue(), asyncio.Event(), ServerState()

    async def app(scope, receive, send):
        heard.put_nowait(await receive())
        await go_on.wait()
        await Response(b"chunk")(scope, receive, send)

    reader, writer = await connect(app, server)
    writer.write(2 * etsi004.frame(etsi004.GET, bytes(24)))
    await heard.get()
    (connection,), (answering,) = server.connections, server.tasks
    connection.shutdown()
    go_on.set()
    assert await reader.read() == b"chunk"
    assert answering.done()
    assert heard.empty()
    assert not server.tasks | server.connections
    writer.close()
