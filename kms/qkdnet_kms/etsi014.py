"""The routes of ETSI GS QKD 014 V1.1.1, clause 5. Every error is 400, 401 or 503."""

import base64
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Query, Request, Response

from qkdnet import Key
from qkdnet._service.web import Error, Refusal, caller, json_body, read_json
from qkdnet_kms import etsi014_formats as formats
from qkdnet_kms.kme import Kme

_ERRORS: dict[int | str, dict[str, Any]] = {
    400: {"model": Error, "description": "Bad request. Nothing was consumed."},
    401: {"model": Error, "description": "Not this SAE's node or key. Nothing was consumed."},
    503: {"model": Error, "description": "No key now; see Retry-After. Nothing was consumed."},
}


def etsi014_router(kme: Kme) -> APIRouter:
    router = APIRouter(prefix="/api/v1/keys", tags=["ETSI GS QKD 014"], responses=_ERRORS)
    certified_sae = caller("sae")

    async def local_sae(request: Request) -> str:
        sae = await certified_sae(request)
        if kme.members.homes.saes.get(sae) != kme.node:
            raise Refusal(401, f"SAE '{sae}' is not served by node '{kme.node}'")
        return sae

    Caller = Annotated[str, Depends(local_sae)]
    keys: dict[str, Any] = {"response_model": formats.KeyContainer}

    @router.get("/{slave_SAE_ID}/status")
    async def get_status(slave_SAE_ID: str, master: Caller) -> formats.Status:
        home = kme.home_of(slave_SAE_ID, master)
        stock, most = (bits // formats.DEFAULT_KEY_BITS for bits in kme.stock_bits(home))
        return formats.Status(
            source_KME_ID=kme.node,
            target_KME_ID=home,
            master_SAE_ID=master,
            slave_SAE_ID=slave_SAE_ID,
            stored_key_count=min(most, stock),
            max_key_count=most,
        )

    @router.get("/{slave_SAE_ID}/enc_keys", **keys)
    async def get_key(
        slave_SAE_ID: str,
        master: Caller,
        request: Request,
        number: Annotated[int | None, Query(description=formats.NUMBER_HELP)] = None,
        size: Annotated[int | None, Query(description=formats.SIZE_HELP)] = None,
    ) -> Response:
        _check_query(request)
        wanted = _amount(formats.KeyRequest(number=number, size=size))
        return _container(await kme.issue(master, slave_SAE_ID, *wanted))

    @router.post(
        "/{slave_SAE_ID}/enc_keys",
        openapi_extra=json_body(formats.KeyRequest, required=False),
        **keys,
    )
    async def post_key_request(slave_SAE_ID: str, master: Caller, request: Request) -> Response:
        if request.query_params.keys() & {"number", "size"}:
            raise Refusal(400, "with POST, number and size go in the JSON body, not in the URL")
        wanted = _amount(await read_json(request, formats.KeyRequest))
        return _container(await kme.issue(master, slave_SAE_ID, *wanted))

    @router.get("/{master_SAE_ID}/dec_keys", **keys)
    async def get_key_with_id(
        master_SAE_ID: str, slave: Caller, request: Request, key_ID: str
    ) -> Response:
        _check_query(request)
        return _container(await kme.fetch(master_SAE_ID, slave, [key_ID]))

    @router.post("/{master_SAE_ID}/dec_keys", openapi_extra=json_body(formats.KeyIdList), **keys)
    async def post_key_ids(master_SAE_ID: str, slave: Caller, request: Request) -> Response:
        wanted = await read_json(request, formats.KeyIdList)
        key_ids = [entry.key_ID for entry in wanted.key_IDs]
        return _container(await kme.fetch(master_SAE_ID, slave, key_ids))

    return router


def _check_query(request: Request) -> None:
    """Ignoring any of these would quietly give the caller something other than it asked for."""
    query = request.query_params
    if len(query.multi_items()) > len(query):
        raise Refusal(400, "a parameter is given twice; use POST for several key IDs")
    if any(name.lower() in ("number", "size") and not name.islower() for name in query):
        raise Refusal(400, "number and size are written in lower case")
    if query.keys() & {"additional_slave_SAE_IDs", "extension_mandatory"}:
        raise Refusal(400, "additional slaves and extensions need POST")


def _amount(request: formats.KeyRequest) -> tuple[int, int]:
    number = 1 if request.number is None else request.number
    size = formats.DEFAULT_KEY_BITS if request.size is None else request.size
    if unsupported := [
        name for extension in request.extension_mandatory or () for name in extension
    ]:
        raise Refusal(
            400,
            "not all extension_mandatory parameters are supported",
            details=[{"extension_mandatory_unsupported": name} for name in unsupported[:20]],
        )
    if request.additional_slave_SAE_IDs:
        raise Refusal(400, "additional slave SAEs are not supported: max_SAE_ID_count is 0")
    return number, size


def _container(keys: list[Key]) -> Response:
    entries = [{"key_ID": key.id, "key": base64.b64encode(key.value).decode()} for key in keys]
    body = msgspec.json.encode({"keys": entries})
    return Response(body, media_type="application/json", headers={"Cache-Control": "no-store"})
