"""Cisco's Secure Key Integration Protocol (draft-cisco-skip), over the same pools as ETSI 014."""

import re
import uuid
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from pydantic import BaseModel

from qkdnet_core.settings.model.demand import MAX_KEY_BITS
from qkdnet_core.settings.model.kme import DEFAULT_KEY_BITS
from qkdnet_kms.etsi014_formats import SIZE
from qkdnet_kms.key_id import ServedKey
from qkdnet_kms.kme import Kme
from qkdnet_kms.refusals import as_refusals
from qkdnet_service.web import Error, Refusal, caller

Remote = Annotated[str, Query(alias="remoteSystemID", description="The other node's KME ID.")]
_KEY_ID = "^[0-9a-fA-F]{32}$"
KeyId = Annotated[str, Path(json_schema_extra={"pattern": _KEY_ID})]


class Capabilities(BaseModel):
    entropy: bool
    key: bool
    algorithm: str
    localSystemID: str
    remoteSystemID: list[str]


class SkipKey(BaseModel):
    keyId: str
    key: str

    @classmethod
    def of(cls, key: ServedKey) -> "SkipKey":
        return cls(keyId=uuid.UUID(key.id).hex, key=key.value.hex())


class Entropy(BaseModel):
    randomStr: str
    minentropy: int


def skip_router(kme: Kme) -> APIRouter:
    """SKIP names nodes and not applications, so each node maps it to one SAE."""
    certified_sae = caller("sae")

    async def admit(request: Request, response: Response) -> None:
        if (sae := await certified_sae(request)) != (
            own := kme.members.homes.skip_saes.get(kme.node)
        ):
            serves = f"only SAE '{own}', its skip_sae" if own else "nobody: it has no SAE"
            raise Refusal(401, f"'{sae}' cannot use SKIP here; '{kme.node}' serves it to {serves}")
        if len(request.query_params.multi_items()) > len(request.query_params):
            raise Refusal(400, "a parameter is given twice")
        response.headers["Cache-Control"] = "no-store"

    def remote_saes() -> dict[str, str]:
        saes = kme.members.homes.skip_saes.items()
        return {kme.id_of(node): sae for node, sae in saes if node != kme.node}

    def sae_at(system: str) -> str:
        if not (sae := remote_saes().get(system)):
            raise Refusal(400, f"remoteSystemID '{system[:80]}' is not one of /capabilities")
        return sae

    router = APIRouter(
        tags=["SKIP"],
        dependencies=[Depends(admit)],
        responses={status: {"model": Error} for status in (400, 401, 503)},
    )

    @router.get("/capabilities")
    async def skip_capabilities() -> Capabilities:
        with as_refusals():
            await kme.answer_status(kme.members.homes.skip_saes[kme.node])
        return Capabilities(
            entropy=True,
            key=True,
            algorithm="QKD (emulated)",
            localSystemID=kme.id_of(kme.node),
            remoteSystemID=[*remote_saes()],
        )

    @router.get("/key")
    async def skip_new_key(
        remote: Remote, size: Annotated[int | None, Query(**SIZE)] = None
    ) -> SkipKey:
        with as_refusals():
            (key,) = await kme.issue(kme.members.homes.skip_saes[kme.node], sae_at(remote), 1, size)
        return SkipKey.of(key)

    @router.get("/key/{keyId}")
    async def skip_key_by_id(keyId: KeyId, remote: Remote) -> SkipKey:
        if not re.fullmatch(_KEY_ID, keyId):
            raise Refusal(400, "keyId is 32 hexadecimal digits")
        with as_refusals():
            (key,) = await kme.fetch(
                sae_at(remote), kme.members.homes.skip_saes[kme.node], [str(uuid.UUID(keyId))]
            )
        return SkipKey.of(key)

    @router.get("/entropy")
    async def skip_entropy(
        minentropy: Annotated[int, Query(ge=1, le=MAX_KEY_BITS)] = DEFAULT_KEY_BITS,
    ) -> Entropy:
        """From the operating system. It costs no key."""
        drawn = kme.runtime.randomness(-(-minentropy // 8))
        return Entropy(randomStr=drawn.hex(), minentropy=minentropy)

    return router
