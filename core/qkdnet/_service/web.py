"""What every service's HTTP application shares: errors as `{"message": …}`, limits and roles."""

from collections.abc import Awaitable, Callable, Mapping
from importlib.metadata import version
from typing import Any, TypeVar

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from qkdnet._network.problems import explain
from qkdnet._service.identity import Identity, Role
from qkdnet._service.metrics import CountRequests

BINARY = "application/octet-stream"
DEFAULT_BODY_LIMIT = 256 << 10

Model = TypeVar("Model", bound=BaseModel)
T = TypeVar("T")


class Error(BaseModel):
    message: str
    details: list[dict[str, Any]] | None = None


class Refusal(Exception):
    def __init__(
        self,
        status: int,
        message: str,
        details: list[dict[str, Any]] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers
        self.body = Error(message=message, details=details)

    def response(self) -> JSONResponse:
        return JSONResponse(self.body.model_dump(exclude_none=True), self.status, self.headers)


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Without FastAPI's own 422 reply, which no route here gives."""
        document = super().openapi()
        for path in document["paths"].values():
            for operation in path.values():
                operation["responses"].pop("422", None)
        for name in ("HTTPValidationError", "ValidationError"):
            document.get("components", {}).get("schemas", {}).pop(name, None)
        return document


def create_app(title: str, bad_request_under: str | None = None) -> FastAPI:
    """Under the path `bad_request_under`, an unknown route or method gets 400."""
    # FastAPI's documentation pages load their scripts from a CDN, so only the schema is served.
    app = _App(
        title=title,
        version=version("qkdnet"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )

    async def respond(request: Request, error: Exception) -> JSONResponse:
        match error:
            case Refusal():
                return error.response()
            case RequestValidationError():
                return _invalid([{**e, "loc": e["loc"][1:]} for e in error.errors()]).response()
            case HTTPException():
                route = f"{request.method} {request.url.path[:200]}"
                hidden = bad_request_under and request.url.path.startswith(bad_request_under)
                status = 400 if hidden else error.status_code
                return Refusal(status, f"there is no route {route}", None, error.headers).response()
            case ClientDisconnect():
                return Refusal(400, "the request ended early").response()
        return Refusal(503, "internal error; the service's log has the cause").response()

    for kind in (Refusal, RequestValidationError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, respond)

    app.add_middleware(CountRequests)

    @app.get("/healthz", include_in_schema=False)
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    return app


async def unrevoked_caller(request: Request) -> Identity:
    """A service that knows of revocations puts a way to get them in its state."""
    connection = request.scope["state"]
    identity: Identity = connection["identity"]
    revocations = getattr(request.app.state, "revocations", None)
    if revocations and revocations().voids(*identity, connection["generation"]):
        raise Refusal(401, f"this certificate of '{identity.name}' is revoked")
    return identity


def caller(role: Role) -> Callable[[Request], Awaitable[str]]:
    """A dependency that gives the name in the client's certificate, if it has this role."""

    async def name(request: Request) -> str:
        identity = await unrevoked_caller(request)
        if identity.role != role:
            raise Refusal(401, f"this route needs a certificate with the role '{role}'")
        return identity.name

    return name


def find_link(links: Mapping[str, T], link_id: str) -> T:
    if link_id not in links:
        raise Refusal(404, f"there is no link '{link_id[:130]}' here")
    return links[link_id]


async def read_body(request: Request, limit: int = DEFAULT_BODY_LIMIT) -> bytes:
    too_large = Refusal(400, f"the body is over {limit} bytes", headers={"Connection": "close"})
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    chunks, size = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        if (size := size + len(chunk)) > limit:
            raise too_large
    return b"".join(chunks)


async def read_json(request: Request, model: type[Model], limit: int = DEFAULT_BODY_LIMIT) -> Model:
    """Whatever the Content-Type, which real clients often get wrong. No body counts as `{}`."""
    body = (await read_body(request, limit)).removeprefix(b"\xef\xbb\xbf")
    try:
        return model.model_validate_json(body.strip() or b"{}")
    except ValidationError as error:
        raise invalid(error) from None


def json_body(model: type[BaseModel], *, required: bool = True) -> dict[str, Any]:
    """The `openapi_extra` of a route that calls `read_json`."""
    schema = model.model_json_schema()
    definitions = schema.pop("$defs", {})

    def inlined(part: Any) -> Any:
        if isinstance(part, list):
            return [inlined(item) for item in part]
        if isinstance(part, dict) and "$ref" in part:
            return inlined(definitions[part["$ref"].rpartition("/")[2]])
        return {k: inlined(v) for k, v in part.items()} if isinstance(part, dict) else part

    content = {"application/json": {"schema": inlined(schema)}}
    return {"requestBody": {"required": required, "content": content}}


def invalid(error: ValidationError) -> Refusal:
    return _invalid(error.errors())


def _invalid(errors: list[Any]) -> Refusal:
    sentences = (str(p) if p.path else f"the body {p}" for p in explain(errors))
    return Refusal(400, "; ".join(sentences))
