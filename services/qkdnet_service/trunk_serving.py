"""The answering end of a neighbour's trunk.

Each frame goes to the application as a request of its own, unless the node's shortcut takes it. So
workers, limits and the log of refusals are the same as for HTTP.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from qkdnet_service.errors import CODE_HEADER
from qkdnet_service.inner_requests import post_to
from qkdnet_service.metrics import count_request
from qkdnet_service.taken_over import Handover, TakenOver
from qkdnet_service.tls.identity import Identity
from qkdnet_service.trunk import ROUTES, Frames
from qkdnet_service.web.refusals import EXPECTED, refusal_for

# docs/limits.md lists it. Only a whole frame counts as a sign of life.
_IDLE_SECONDS = 75.0
_MOST_SHORTCUTS = 32  # at a time; further calls count towards the listener's limit on requests

# From the caller, its generation, a route and a body. None leaves the call to the application.
Shortcut = Callable[[Identity, int, str, bytes], Awaitable[bytes] | None]


class AnsweringEnd(TakenOver, Frames):
    def __init__(self, handover: Handover, shortcut: Shortcut | None) -> None:
        super().__init__(handover)
        self._shortcut = shortcut
        self._loop, self._used_at = asyncio.get_running_loop(), time.monotonic()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._watch = self._loop.call_later(_IDLE_SECONDS, self._end_if_idle)
        super().connection_made(transport)

    def connection_lost(self, error: Exception | None) -> None:
        self._watch.cancel()
        super().connection_lost(error)

    def pause_writing(self) -> None:
        self.transport.pause_reading()

    def resume_writing(self) -> None:
        self.transport.resume_reading()

    def frame_received(self, number: int, label: str, body: bytes) -> None:
        if time.time() > self._expires:
            self.transport.abort()
        elif not self._is_stopping:
            self._used_at = time.monotonic()
            self._begin(self._answer(number, label, body))

    async def _answer(self, number: int, route: str, body: bytes) -> None:
        app, state = self._app, self._state
        if self._shortcut and len(self._answering) <= _MOST_SHORTCUTS:
            try:
                if reply := self._shortcut(state["identity"], state["generation"], route, body):
                    self.send_frame(number, "", await reply)
                    return count_request(route, 200)
            except Exception as error:
                if not isinstance(error, EXPECTED):
                    logging.exception("%s failed", route)
                app = refusal_for(error).response()
                count_request(route, app.status_code)
        status, headers, content = await post_to(app, f"/{ROUTES}/{route}", body, state)
        code = "" if status == 200 else headers.get(CODE_HEADER.lower(), "internal")
        return self.send_frame(number, code, content)

    def _end_if_idle(self) -> None:
        seconds_left = self._used_at + _IDLE_SECONDS - time.monotonic()
        if seconds_left <= 0 and not self._answering:
            self.transport.abort()
        else:
            self._watch = self._loop.call_later(max(1.0, seconds_left), self._end_if_idle)
