"""Calls between the parts of a virtual network. They go straight to the code that answers."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import msgspec

from qkdnet_client import (
    BadRequest,
    Key,
    KeyNotFound,
    KeyServiceError,
    KeysUnavailable,
    KmeUnreachable,
    NotAuthorised,
    OutcomeUnknown,
)
from qkdnet_core.errors import CodedError
from qkdnet_core.rounds.faults import CLASSICAL_CUT
from qkdnet_core.wire import decode
from qkdnet_kms.errors import NotYours, OverQuota, Shortage, UnknownKey
from qkdnet_kms.faults import Injected
from qkdnet_kms.key_id import ServedKey
from qkdnet_kms.stores import StoreUnavailable
from qkdnet_node.mesh.messages import Envelope, News
from qkdnet_node.node import Node
from qkdnet_service.errors import CallFailed, InvalidRequest
from qkdnet_service.runtime import Reply

_CLIENT_TIMEOUT_SECONDS = 10.0


class Site(Protocol):
    name: str
    node: Node | None  # None while it is down

    def stir(self) -> None: ...


@dataclass(frozen=True)
class NodeCalls:
    """From one life of the node `caller` to another node."""

    caller: str
    is_alive: Callable[[], bool]
    server: Callable[[], Site]

    async def call(
        self,
        method: str,
        path: tuple[str, ...],
        content: bytes | str = b"",
        *,
        seconds: float = 0.0,
        size_limit: int = 0,
    ) -> Reply:
        site = self.server()
        if not (self.is_alive() and (node := site.node)):
            raise CallFailed(f"{site.name} cannot be reached")
        assert isinstance(content, bytes)
        try:
            if path[0] == "mesh":
                answer = await self._through_mesh(site, node, path[1], content)
            else:
                answer = await _on_link(node, path[1], path[2], content)
        except CodedError as refusal:
            raise CallFailed(str(refusal), refusal.code) from None
        if site.node is not node:
            raise CallFailed(f"{site.name} cannot be reached")
        return Reply(answer, {})

    async def _through_mesh(self, site: Site, node: Node, route: str, body: bytes) -> bytes:
        relays = node.relays
        if (neighbour := relays.neighbours[self.caller]).is_cut:
            raise CallFailed(CLASSICAL_CUT)
        if route == "news":
            relays.gossip.hear(self.caller, decode(body, News))
            return relays.gossip.incarnation
        envelope = decode(body, Envelope)
        if envelope.padded_block:
            site.stir()
        return msgspec.msgpack.encode(await relays.hops.receive(neighbour, envelope))


async def _on_link(node: Node, link_id: str, route: str, body: bytes) -> bytes:
    link = node.receiving[link_id]
    if route == "challenge":
        return link.challenge(body).content
    return (await (link.greet if route == "hello" else link.answer_in_session)(body)).content


@dataclass(frozen=True)
class SaeCalls:
    sae: str
    site: Site

    async def get_keys(self, slave: str, /, *, number: int, size: int) -> list[Key]:
        node = self._node()
        try:
            keys = await node.kme.issue(self.sae, slave, number, size)
        except (Shortage, OverQuota, StoreUnavailable) as refusal:
            self._require_still(node)
            raise KeysUnavailable(str(refusal)) from None
        except InvalidRequest as refusal:
            raise BadRequest(str(refusal)) from None
        except Injected as fault:
            raise await _as_the_client_sees(fault) from None
        finally:
            self.site.stir()
        return self._delivered(node, keys)

    async def fetch_keys(self, master: str, key_ids: Sequence[str], /) -> list[Key]:
        node = self._node()
        try:
            return self._delivered(node, await node.kme.fetch(master, self.sae, [*key_ids]))
        except UnknownKey:
            raise KeyNotFound("the key is not found") from None
        except NotYours:
            raise NotAuthorised("the key is another SAE's") from None
        except StoreUnavailable as error:
            raise OutcomeUnknown(str(error)) from None
        except InvalidRequest as refusal:
            raise BadRequest(str(refusal)) from None
        except Injected as fault:
            raise await _as_the_client_sees(fault) from None

    def _node(self) -> Node:
        if not self.site.node:
            raise KmeUnreachable(f"{self.site.name} is down")
        return self.site.node

    def _require_still(self, node: Node) -> None:
        if self.site.node is not node:
            raise OutcomeUnknown(f"{self.site.name} was killed")

    def _delivered(self, node: Node, keys: list[ServedKey]) -> list[Key]:
        self._require_still(node)
        return [Key(key.id, key.value) for key in keys]


async def _as_the_client_sees(fault: Injected) -> KeyServiceError:
    error: KeyServiceError = OutcomeUnknown(str(fault))
    if fault.outcome == "hang":
        await asyncio.sleep(_CLIENT_TIMEOUT_SECONDS)
    elif fault.outcome in ("empty-pool", 429, 503):
        error = KeysUnavailable(str(fault))
    elif isinstance(fault.outcome, int) and fault.outcome < 500:
        error = BadRequest(str(fault))
    error.code = fault.code
    return error
