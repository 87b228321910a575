"""The routes of ETSI GS QKD 014 V1.1.1, clause 5. Every refusal is 400, 401 or 503."""

import re
from typing import Any, TypeVar
from urllib.parse import parse_qsl

import msgspec
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ValidationError

from qkdnet_kms import etsi014_formats as formats
from qkdnet_kms.etsi020_formats import EXTENSION_NAME, MOST_EXTENSIONS
from qkdnet_kms.key_id import ServedKey
from qkdnet_kms.kme import Kme
from qkdnet_kms.parcels import MOST_ADDITIONAL_SLAVES, Extensions
from qkdnet_kms.receipts import REPEAT_SECONDS
from qkdnet_kms.refusals import as_refusals, local_caller
from qkdnet_service.web import (
    Error,
    Refusal,
    direct,
    invalid,
    json_body,
    query_of,
    read_json,
)

Query = TypeVar("Query", bound=BaseModel)

_ONE_PLAIN_PARAMETER = re.compile(r"(\w+)=([\w-]+)")  # the usual query, which needs no parser
_ERRORS: dict[int | str, dict[str, Any]] = {
    400: {"model": Error, "description": "Bad request. Nothing was consumed."},
    401: {"model": Error, "description": "Not this SAE's node or key. Nothing was consumed."},
    503: {"model": Error, "description": "No key now; see Retry-After. Nothing was consumed."},
}


def etsi014_router(kme: Kme) -> APIRouter:
    router = APIRouter(prefix="/api/v1/keys", tags=["ETSI GS QKD 014"], responses=_ERRORS)
    local_sae = local_caller(kme)
    keys: dict[str, Any] = {"response_model": formats.KeyContainer}

    # An SAE ID may have a slash, and the server has undone its escape by now.
    @router.get("/{slave_SAE_ID:path}/status")
    async def get_status(slave_SAE_ID: str, request: Request) -> formats.Status:
        master = await local_sae(request)
        with as_refusals():
            looks_empty = await kme.answer_status(master)
        home, settings = kme.home_of(slave_SAE_ID, master), kme.settings_for(master)
        stock, most = (bits // settings.usual_key_size for bits in kme.stock_bits(home))
        way_out = kme.members.homes.foreign.get(slave_SAE_ID)
        return formats.Status(
            source_KME_ID=kme.id_of(kme.node),
            target_KME_ID=way_out.gateway if way_out else kme.id_of(home),
            master_SAE_ID=master,
            slave_SAE_ID=slave_SAE_ID,
            key_size=settings.usual_key_size,
            stored_key_count=0 if looks_empty else min(most, stock),
            max_key_count=most,
            max_key_per_request=settings.max_key_per_request,
            max_key_size=settings.max_key_size,
            min_key_size=settings.min_key_size,
            max_SAE_ID_count=MOST_ADDITIONAL_SLAVES,
            status_extension=formats.StatusExtension(
                qkdnet_idempotency_key_seconds=REPEAT_SECONDS,
                qkdnet_relays_may_read=bool(way_out) or kme.may_expose(home),
            ),
        )

    @router.get("/{slave_SAE_ID:path}/enc_keys", openapi_extra=query_of(formats.KeyQuery), **keys)
    @direct
    async def get_key(slave_SAE_ID: str, request: Request) -> Response:
        master, query = await local_sae(request), _read_query(request, formats.KeyQuery)
        with as_refusals():
            return _container(await kme.issue(master, slave_SAE_ID, *_amount(query)))

    @router.post(
        "/{slave_SAE_ID:path}/enc_keys",
        openapi_extra=json_body(formats.KeyRequest, required=False),
        **keys,
    )
    @direct
    async def post_key_request(slave_SAE_ID: str, request: Request) -> Response:
        master = await local_sae(request)
        if _parameters(request).keys() & {"number", "size"}:
            raise Refusal(400, "with POST, number and size go in the JSON body, not in the URL")
        wanted = await read_json(request, formats.KeyRequest)
        _refuse_the_unsupported(wanted)
        with as_refusals():
            more = wanted.additional_slave_SAE_IDs or (), _for_gateways(wanted)
            return _container(await kme.issue(master, slave_SAE_ID, *_amount(wanted), *more))

    @router.get(
        "/{master_SAE_ID:path}/dec_keys",
        openapi_extra=_repeatable(query_of(formats.KeyIdQuery)),
        **keys,
    )
    @direct
    async def get_key_with_id(master_SAE_ID: str, request: Request) -> Response:
        slave, query = await local_sae(request), _read_query(request, formats.KeyIdQuery)
        key_ids = [query.key_ID]
        with as_refusals():
            return _container(
                await kme.fetch(master_SAE_ID, slave, key_ids, _idempotency_key(request))
            )

    @router.post(
        "/{master_SAE_ID:path}/dec_keys",
        openapi_extra=_repeatable(json_body(formats.KeyIdList)),
        **keys,
    )
    @direct
    async def post_key_ids(master_SAE_ID: str, request: Request) -> Response:
        slave, wanted = await local_sae(request), await read_json(request, formats.KeyIdList)
        key_ids = [entry["key_ID"] for entry in wanted.key_IDs]
        with as_refusals():
            return _container(
                await kme.fetch(master_SAE_ID, slave, key_ids, _idempotency_key(request))
            )

    return router


def _repeatable(operation: dict[str, Any]) -> dict[str, Any]:
    header = {
        "name": "Idempotency-Key",
        "in": "header",
        "description": "A repeat with the same value and the same IDs gets the same keys.",
        "schema": {
            "type": "string",
            "minLength": 1,
            "maxLength": formats.MAX_IDEMPOTENCY_KEY_LENGTH,
        },
    }
    return operation | {"parameters": [*operation.get("parameters", ()), header]}


def _idempotency_key(request: Request) -> str | None:
    value, most = request.headers.get("idempotency-key"), formats.MAX_IDEMPOTENCY_KEY_LENGTH
    if value is not None and not 1 <= len(value) <= most:
        raise Refusal(400, f"Idempotency-Key shall have 1 to {most} characters")
    return value


def _parameters(request: Request) -> dict[str, str]:
    if not (text := request.scope["query_string"]):
        return {}
    if plain := _ONE_PLAIN_PARAMETER.fullmatch(text := text.decode("latin-1")):
        return {plain[1]: plain[2]}
    pairs = parse_qsl(text, keep_blank_values=True)
    if len(parameters := dict(pairs)) < len(pairs):
        raise Refusal(400, "a parameter is given twice; use POST for several key IDs")
    return parameters


def _read_query(request: Request, model: type[Query]) -> Query:
    """Ignoring any of these would quietly give the caller something other than it asked for."""
    query = _parameters(request)
    for name in query:
        if name.lower() in ("number", "size") and not name.islower():
            raise Refusal(400, "number and size are written in lower case")
        if name in ("additional_slave_SAE_IDs", "extension_mandatory"):
            raise Refusal(400, "additional slaves and extensions need POST")
    try:
        return model.model_validate(query)
    except ValidationError as error:
        raise invalid(error) from None


def _amount(request: formats.KeyRequest | formats.KeyQuery) -> tuple[int, int | None]:
    return 1 if request.number is None else request.number, request.size


def _refuse_the_unsupported(request: formats.KeyRequest) -> None:
    if unsupported := [
        name for extension in request.extension_mandatory or () for name in extension
    ]:
        raise Refusal(
            400,
            "not all extension_mandatory parameters are supported",
            details=[{"extension_mandatory_unsupported": name} for name in unsupported[:20]],
        )


def _for_gateways(request: formats.KeyRequest) -> Extensions | None:
    """The optional extensions whose names ETSI GS QKD 020 allows."""
    if not request.extension_optional:
        return None
    given = (item for extension in request.extension_optional for item in extension.items())
    kept = [(name, value) for name, value in given if EXTENSION_NAME.match(name)]
    return {name: msgspec.json.encode(value) for name, value in kept[:MOST_EXTENSIONS]}


def _container(keys: list[ServedKey]) -> Response:
    body = msgspec.json.encode({"keys": keys})
    return Response(body, media_type="application/json", headers={"Cache-Control": "no-store"})
