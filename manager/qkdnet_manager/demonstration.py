"""The dashboard's key demonstration. It uses SAEs of its own, and shows only fingerprints."""

import base64
import hashlib
import json
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from qkdnet_core.settings.fields import Name, Settings
from qkdnet_core.settings.model import Link
from qkdnet_kms.errors import NotYours, Revoked, UnknownKey, UnknownSae
from qkdnet_lab.experiments.measures.interface import Sae
from qkdnet_service.client import ServiceClient
from qkdnet_service.config import ServiceFolder
from qkdnet_service.errors import (
    CallFailed,
    InvalidRequest,
    NotAuthorised,
    Unavailable,
)
from qkdnet_service.tls.identity import Identity, demonstration_sae

_USERS_MISTAKES = [
    kind.code for kind in (InvalidRequest, NotAuthorised, UnknownKey, NotYours, UnknownSae, Revoked)
]


class KeyOrder(Settings):
    """Draws a new key at `node`, or with `key_id` fetches there the one drawn at the other end."""

    node: Name
    key_id: str | None = None


class Journey(Settings):
    source: Name
    destination: Name


class KeyFingerprint(BaseModel):
    key_id: str
    fingerprint: str


class Demonstration:
    def __init__(self, folder: ServiceFolder, node_urls: Callable[[], dict[str, str]]) -> None:
        self._folder, self._urls = folder, node_urls
        self._clients: dict[tuple[str, str], ServiceClient] = {}

    async def key(self, link: Link, order: KeyOrder) -> KeyFingerprint:
        if order.node not in link.between:
            raise InvalidRequest(f"node: must be '{link.sender}' or '{link.receiver}'")
        (other,) = set(link.between) - {order.node}
        return await self._key(order, other)

    async def key_between(self, journey: Journey) -> KeyFingerprint:
        if journey.source == journey.destination:
            raise InvalidRequest("destination: must differ from the source")
        drawn = await self._key(KeyOrder(node=journey.source), journey.destination)
        order = KeyOrder(node=journey.destination, key_id=drawn.key_id)
        if await self._key(order, journey.source) != drawn:
            raise Unavailable("the two ends have different keys")
        return drawn

    async def _key(self, order: KeyOrder, other: str) -> KeyFingerprint:
        body: dict[str, Any] = {"key_IDs": [{"key_ID": order.key_id}]} if order.key_id else {}
        path = ("api", "v1", "keys", demonstration_sae(other), "dec_keys" if body else "enc_keys")
        try:
            reply = await self._client(order.node).call("POST", path, json.dumps(body))
        except CallFailed as failure:
            if failure.refusal in _USERS_MISTAKES:
                raise InvalidRequest(str(failure)) from None
            raise
        (key,) = json.loads(reply.content)["keys"]
        digest = hashlib.sha256(base64.b64decode(key["key"])).digest()
        return KeyFingerprint(key_id=key["key_ID"], fingerprint=digest[:8].hex(" ", 2))

    def sae(self, node: str) -> Sae:
        folder = self._folder.demonstration(node)
        files = {"cert": folder.certificate, "key": folder.private_key, "ca": folder.authority}
        name = Identity("node", node).server_name
        return Sae(demonstration_sae(node), {"url": self._urls()[node], "kme_name": name, **files})

    def _client(self, node: str) -> ServiceClient:
        if (node, url := self._urls()[node]) not in self._clients:
            folder = self._folder.demonstration(node)
            self._clients[node, url] = ServiceClient(url, Identity("node", node), folder)
        return self._clients[node, url]
