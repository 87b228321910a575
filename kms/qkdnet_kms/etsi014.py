"""The routes of ETSI GS QKD 014 V1.1.1, clause 5. Every error is 400, 401 or 503."""

import base64
import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Query, Request, Response

from qkdnet import Key
from qkdnet._service.identity import DEMONSTRATION_PREFIX
from qkdnet._service.web import Error, Refusal, caller, json_body, read_json
from qkdnet_kms import etsi014_formats as formats
from qkdnet_kms.metrics import KEYS_SERVED
from qkdnet_kms.pool import NotFound, NotYours, Pool, Shortage, TooLarge
from qkdnet_kms.stores import StoreUnavailable

_RETRY_SOON = {"Retry-After": "1"}
_ERRORS: dict[int | str, dict[str, Any]] = {
    400: {"model": Error, "description": "Bad request. Nothing was consumed."},
    401: {"model": Error, "description": "Not this SAE's node or key. Nothing was consumed."},
    503: {"model": Error, "description": "No key now; see Retry-After. Nothing was consumed."},
}


@dataclass(frozen=True)
class Kme:
    """A node's key management entity. `pools` are by peer, and `sae_homes` give each SAE's node."""

    node: str
    pools: Mapping[str, Pool]
    sae_homes: Mapping[str, str]

    def pool_towards(self, own_sae: str, other_sae: str) -> Pool:
        home = self.sae_homes.get(other_sae)
        # The dashboard's SAEs and the users' do not see each other.
        if (
            home is None
            or len({sae.startswith(DEMONSTRATION_PREFIX) for sae in (own_sae, other_sae)}) > 1
        ):
            raise Refusal(400, f"there is no SAE '{other_sae[:80]}' in this network")
        if other_sae == own_sae:
            raise Refusal(400, "the path must name the other SAE, not the caller")
        if home == self.node:
            raise Refusal(400, f"'{other_sae}' is on this node too; keys need two nodes")
        if home not in self.pools:
            raise Refusal(503, f"'{self.node}' has no link to '{home}'")
        return self.pools[home]

    async def issue(self, master: str, slave: str, request: formats.KeyRequest) -> Response:
        pool = self.pool_towards(master, slave)
        number, size = _checked(request)
        with _as_refusals():
            keys = await pool.issue(master, slave, number, size // 8)
        KEYS_SERVED.labels(pool.link.id, "enc_keys").inc(len(keys))
        return _container(keys)

    async def fetch(self, master: str, slave: str, key_ids: list[str]) -> Response:
        pool = self.pool_towards(slave, master)
        if len({key_id.lower() for key_id in key_ids}) < len(key_ids):
            raise Refusal(400, "a key_ID is listed twice")
        neighbours = [sae for sae, home in self.sae_homes.items() if home == self.node]
        with _as_refusals():
            keys = await pool.claim(master, slave, key_ids, neighbours)
        KEYS_SERVED.labels(pool.link.id, "dec_keys").inc(len(keys))
        return _container(keys)


def etsi014_router(kme: Kme) -> APIRouter:
    router = APIRouter(prefix="/api/v1/keys", tags=["ETSI GS QKD 014"], responses=_ERRORS)
    certified_sae = caller("sae")

    async def local_sae(request: Request) -> str:
        sae = await certified_sae(request)
        if kme.sae_homes.get(sae) != kme.node:
            raise Refusal(401, f"SAE '{sae}' is not served by node '{kme.node}'")
        return sae

    Caller = Annotated[str, Depends(local_sae)]
    keys: dict[str, Any] = {"response_model": formats.KeyContainer}

    @router.get("/{slave_SAE_ID}/status")
    async def get_status(slave_SAE_ID: str, master: Caller) -> formats.Status:
        pool = kme.pool_towards(master, slave_SAE_ID).status()
        most = pool.capacity_bits // formats.DEFAULT_KEY_BITS
        return formats.Status(
            source_KME_ID=kme.node,
            target_KME_ID=kme.sae_homes[slave_SAE_ID],
            master_SAE_ID=master,
            slave_SAE_ID=slave_SAE_ID,
            stored_key_count=min(most, pool.available_bits // formats.DEFAULT_KEY_BITS),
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
        return await kme.issue(master, slave_SAE_ID, formats.KeyRequest(number=number, size=size))

    @router.post(
        "/{slave_SAE_ID}/enc_keys",
        openapi_extra=json_body(formats.KeyRequest, required=False),
        **keys,
    )
    async def post_key_request(slave_SAE_ID: str, master: Caller, request: Request) -> Response:
        if request.query_params.keys() & {"number", "size"}:
            raise Refusal(400, "with POST, number and size go in the JSON body, not in the URL")
        return await kme.issue(master, slave_SAE_ID, await read_json(request, formats.KeyRequest))

    @router.get("/{master_SAE_ID}/dec_keys", **keys)
    async def get_key_with_id(
        master_SAE_ID: str, slave: Caller, request: Request, key_ID: str
    ) -> Response:
        _check_query(request)
        return await kme.fetch(master_SAE_ID, slave, [key_ID])

    @router.post("/{master_SAE_ID}/dec_keys", openapi_extra=json_body(formats.KeyIdList), **keys)
    async def post_key_ids(master_SAE_ID: str, slave: Caller, request: Request) -> Response:
        wanted = await read_json(request, formats.KeyIdList)
        return await kme.fetch(master_SAE_ID, slave, [entry.key_ID for entry in wanted.key_IDs])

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


def _checked(request: formats.KeyRequest) -> tuple[int, int]:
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
    if not 1 <= number <= formats.MAX_KEYS_PER_REQUEST:
        raise Refusal(400, f"number shall be from 1 to {formats.MAX_KEYS_PER_REQUEST}")
    if size % 8:
        raise Refusal(400, "size shall be a multiple of 8")
    if not formats.MIN_KEY_BITS <= size <= formats.MAX_KEY_BITS:
        limits = f"{formats.MIN_KEY_BITS} to {formats.MAX_KEY_BITS}"
        raise Refusal(400, f"size is in bits, and shall be from {limits}")
    return number, size


@contextlib.contextmanager
def _as_refusals() -> Iterator[None]:
    try:
        yield
    except NotFound:
        raise Refusal(400, "one or more keys specified are not found on KME") from None
    except NotYours:
        raise Refusal(401, "one or more keys specified were issued for another SAE") from None
    except TooLarge as shortage:
        raise Refusal(503, str(shortage)) from None
    except Shortage as shortage:
        raise Refusal(503, str(shortage), headers=_RETRY_SOON) from None
    except StoreUnavailable as error:
        raise Refusal(503, "key data access error", [{"cause": str(error)}], _RETRY_SOON) from None


def _container(keys: list[Key]) -> Response:
    entries = [{"key_ID": key.id, "key": base64.b64encode(key.value).decode()} for key in keys]
    body = msgspec.json.encode({"keys": entries})
    return Response(body, media_type="application/json", headers={"Cache-Control": "no-store"})
