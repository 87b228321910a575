"""The FastAPI application that each service fills with its routes."""

import functools
import logging
import re
import weakref
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi.routing import iter_route_contexts
from starlette.exceptions import HTTPException
from starlette.routing import compile_path
from starlette.types import Receive, Scope, Send

from qkdnet_service.installation import version_of
from qkdnet_service.metrics import CountRequests, count_request
from qkdnet_service.web.refusals import EXPECTED, USUAL_STATUSES, Refusal, Statuses, refusal_for

_Handler = Callable[..., Awaitable[Response]]
Endpoint = TypeVar("Endpoint", bound=_Handler)

_DIRECT: "weakref.WeakSet[Callable[..., Any]]" = weakref.WeakSet()


def direct(endpoint: Endpoint) -> Endpoint:
    """Marks a busy route, which is then served in front of FastAPI, whose own routes cost 75 µs.

    The endpoint takes only `request` and its path's parameters, as text.
    """
    _DIRECT.add(endpoint)
    return endpoint


class _App(FastAPI):
    statuses: Statuses

    @functools.cached_property
    def _direct_routes(self) -> dict[str, list[tuple[re.Pattern[str], _Handler]]]:
        by_method = defaultdict(list)
        for route in iter_route_contexts(self.routes):
            if route.endpoint and route.endpoint in _DIRECT:
                if route.dependant.dependencies:
                    raise TypeError(f"{route.path} is direct, so its dependencies would not run")
                for method in route.methods or ():
                    by_method[method].append((compile_path(str(route.path))[0], route.endpoint))
        return dict(by_method)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Starlette's Router would put four more coroutines round each key, and let HEAD draw one.
        for pattern, endpoint in self._direct_routes.get(scope["method"], ()):
            if found := pattern.match(scope["path"]):
                scope["app"], scope["path_params"] = self, found.groupdict()
                response = await self._answer(endpoint, Request(scope, receive))
                at_once = getattr(scope["state"].get("connection"), "answer_at_once", None)
                is_plain = type(response) is Response and response.status_code == 200
                if at_once and is_plain and at_once(scope, response.raw_headers, response.body):
                    return None
                return await response(scope, receive, send)
        return await super().__call__(scope, receive, send)

    async def _answer(self, endpoint: _Handler, request: Request) -> Response:
        try:
            response = await endpoint(request=request, **request.path_params)
        except Exception as error:
            if not isinstance(error, (Refusal, *EXPECTED)):
                logging.exception("%s failed", endpoint.__name__)
            response = refusal_for(error, self.statuses).response()
        count_request(endpoint.__name__, response.status_code)
        return response

    def openapi(self) -> dict[str, Any]:
        """Without FastAPI's own 422 reply, which no route here gives."""
        document = super().openapi()
        for path in document["paths"].values():
            for operation in path.values():
                operation["responses"].pop("422", None)
        for name in ("HTTPValidationError", "ValidationError"):
            document.get("components", {}).get("schemas", {}).pop(name, None)
        return document


def create_app(
    title: str, bad_request_under: str | None = None, statuses: Statuses | None = None
) -> FastAPI:
    """`statuses` add to the usual ones. Under `bad_request_under`, an unknown route gets 400."""
    # FastAPI's documentation pages load their scripts from a CDN, so only the schema is served.
    app = _App(
        title=title,
        version=version_of("qkdnet"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.statuses = {**USUAL_STATUSES, **(statuses or {})}

    async def respond(request: Request, error: Exception) -> JSONResponse:
        if not isinstance(error, HTTPException):
            return refusal_for(error, app.statuses).response()
        path = request.scope["path"]  # `request.url` would parse the Host header too
        route = f"{request.method} {path[:200]}"
        hidden = bad_request_under and path.startswith(bad_request_under)
        status = 400 if hidden else error.status_code
        return Refusal(status, f"there is no route {route}", None, error.headers).response()

    for kind in (Refusal, *EXPECTED, HTTPException, Exception):
        app.add_exception_handler(kind, respond)

    app.add_middleware(CountRequests)

    @app.get("/healthz", include_in_schema=False)
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    return app
