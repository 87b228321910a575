"""Opens and closes streams, for this node's SAEs and on the word of other nodes."""

import asyncio
import contextlib
import uuid
from types import NoneType

from cachetools import FIFOCache

from qkdnet_core.errors import CodedError
from qkdnet_kms.errors import Backlog, OverQuota, Shortage, TooLarge
from qkdnet_kms.kme import Kme
from qkdnet_kms.metrics import keys_served
from qkdnet_node.mesh.post import Post, Refused
from qkdnet_node.parcels.courier import Courier
from qkdnet_node.streams import qos
from qkdnet_node.streams.chunks import Chunks
from qkdnet_node.streams.ends import End, Ends
from qkdnet_node.streams.messages import (
    Announce,
    Closed,
    Propose,
    Query,
    Standing,
    StreamRefused,
    Terms,
)
from qkdnet_service.errors import NotAuthorised
from qkdnet_service.etsi004 import NO_ID, Qos, StreamStatus
from qkdnet_service.tasks import Chores
from qkdnet_service.waiting import Turns

_POLL_SECONDS = 0.1
_SECONDS_TO_PROPOSE = 7.0
_SECONDS_A_CALLER_WAITS = 1.0  # for work that is only for the good of what follows
_MOST_CHOSEN_IDS_KNOWN = 10_000


class Streams:
    """Its coroutines raise `StreamRefused`, and the errors of pools and of the post."""

    def __init__(self, kme: Kme, post: Post, courier: Courier, chores: Chores) -> None:
        self._kme, self._post, self._chores, self._now = kme, post, chores, kme.runtime.monotonic
        self._ends = Ends(kme.pairs)
        self._chunks = Chunks(kme, self._ends, post, courier, chores)
        self._settling = Turns[bytes]()
        self._lives: FIFOCache[tuple[bytes, str], str] = FIFOCache(_MOST_CHOSEN_IDS_KNOWN)
        post.handle(Propose, self._on_proposal)
        post.handle(Announce, self._on_announcement)
        post.handle(Query, self._on_query)
        post.handle(Closed, self._on_closing)

    async def open(self, sae: str, peer: str, asked: Qos, stream_id: bytes) -> tuple[Terms, bool]:
        """Also returns whether it can be used, which for a chosen ID needs the other end."""
        began, node = self._now(), self._kme.home_of(peer, sae)
        if not (end := (await self._ends.of(stream_id)).get(sae)):
            await self._post.require_way(node, until=began + qos.timeout_ms_for(asked) / 1000)
            terms = self._draft(sae, peer, node, asked, stream_id)
            masters_node = self._kme.node if terms.master == sae else node
            await self._post.ask(masters_node, Propose(terms), NoneType, _SECONDS_TO_PROPOSE)
            end = (await self._ends.of(terms.id)).get(sae)
        if not end or end.record.has_joined or end.peer != peer:
            raise _in_use()
        await self._ends.join(end)
        deadline = began + end.terms.qos.timeout_ms / 1000
        while not (is_ready := await self._is_ready(end)) and self._now() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        if is_ready and end.is_master:
            await asyncio.wait([self._chunks.supply(end, 0)], timeout=_SECONDS_A_CALLER_WAITS)
        return end.terms, is_ready

    async def find(self, sae: str, stream_id: bytes) -> End:
        end = (await self._ends.of(stream_id)).get(sae)
        if not (end and end.record.has_joined):
            raise _not_open("this SAE has no such stream open")
        return end

    async def get(self, end: End, index: int) -> bytes:
        node, granted = self._kme.home_of(end.peer, end.sae, may_have_left=True), end.terms.qos
        deadline, bits = self._now() + granted.timeout_ms / 1000, 8 * granted.chunk_bytes
        if end.is_from_store and end.terms.needs_both:
            await self._require_latest(end)
        while True:
            try:
                with end.pace.spending(end.sae, bits, self._now(), bits):
                    chunk = await self._chunk(end, index, deadline)
                break
            except OverQuota as refusal:
                if refusal.retry_after is None or self._now() + refusal.retry_after > deadline:
                    raise
                await asyncio.sleep(refusal.retry_after)
        counts = self._kme.counts[end.sae]
        counts.keys_issued += end.is_master
        counts.keys_fetched += not end.is_master
        keys_served(node, "get_key").inc()
        return chunk

    async def close(self, end: End) -> None:
        """The other end can still have the chunks that this one has taken."""

        async def tell() -> bool:
            await self._post.ask(end.record.peers_node, letter, NoneType)
            return True

        end.peer_has_closed = True  # so that no more are made
        untaken, _ = await self._chunks.void(end)
        await self._ends.remove(end)
        letter = Closed(end.terms, end.peer, untaken)
        await self._chores.insist([tell])

    async def _chunk(self, end: End, index: int, deadline: float) -> bytes:
        if chunk := await self._chunks.take(end, index):
            return chunk
        if not await self._is_ready(end):
            raise _not_open("the other end has not opened the stream")
        return await self._chunks.wait_for(end, index, deadline)

    async def _require_latest(self, end: End) -> None:
        """A copy may hold an earlier stream with this ID. In a partition it cannot tell."""
        try:
            await self._post.require_way(end.record.peers_node)
            await self._post.ask(end.record.peers_node, Query(end.terms, end.peer), Standing)
        except CodedError as error:
            if status_for(error) == StreamStatus.KSID_IN_USE:
                await self._chunks.void(end)
                await self._ends.remove(end)
                raise _not_open("this stream was closed, and its ID has been used again") from None
        end.is_from_store = False

    def _draft(self, sae: str, peer: str, node: str, asked: Qos, stream_id: bytes) -> Terms:
        kme, is_chosen = self._kme, stream_id != NO_ID
        master, slave = sorted((sae, peer)) if is_chosen else (sae, peer)
        stock, _ = kme.stock_bits(node)
        granted = qos.offer(asked, kme.settings_for(sae), stock, kme.quotas.rate_of(sae))
        own_id = uuid.UUID(bytes=kme.runtime.randomness(16), version=4).bytes
        life = kme.runtime.randomness(16).hex()
        return Terms(stream_id if is_chosen else own_id, life, master, slave, granted, is_chosen)

    async def _is_ready(self, end: End) -> bool:
        if end.terms.needs_both and not end.peer_has_joined:
            with contextlib.suppress(CodedError):
                query = Query(end.terms, end.peer)
                standing = await self._post.ask(end.record.peers_node, query, Standing)
                end.peer_has_joined |= standing.has_joined
        return end.peer_has_joined or not end.terms.needs_both

    async def _on_proposal(self, source: str, proposal: Propose) -> None:
        terms, kme = proposal.terms, self._kme
        node = kme.home_of(terms.slave, terms.master)
        # Only the master itself can open a stream that spends key before the other has joined.
        self._require(terms, terms.master, source in (kme.node, node if terms.needs_both else None))
        async with self._settling.on([terms.id]):
            ends = await self._ends.of(terms.id)
            if _has_other_parties(ends, terms):
                raise _in_use()
            own = ends.get(terms.master)
            if own and not (own.peer_has_closed or own.made):
                terms = own.terms  # the other end has only just proposed it too
            elif own and own.record.has_joined:
                raise _in_use()
            else:
                own = None
                await self._ends.require_room(terms, terms.master)
            try:
                await self._post.ask(node, Announce(terms), NoneType)
            except Refused as refusal:  # its code would not survive a second letter
                raise StreamRefused(status_for(refusal), str(refusal)) from None
            if not own:
                own = await self._ends.add(terms, terms.master, node)
                own.peers_generation = self._chunks.generation_of(node)
            if terms.needs_both:
                self._lives[terms.id, terms.master] = terms.life

    async def _on_announcement(self, source: str, announcement: Announce) -> None:
        terms = announcement.terms
        self._require(terms, terms.slave, self._kme.home_of(terms.master, terms.slave) == source)
        ends = await self._ends.of(terms.id)
        if (own := ends.get(terms.slave)) and own.terms == terms:
            return
        if _has_other_parties(ends, terms) or (own and own.record.has_joined):
            raise _in_use()
        await self._ends.require_room(terms, terms.slave)
        await self._ends.add(terms, terms.slave, source)

    async def _on_query(self, source: str, query: Query) -> Standing:
        if self._lives.get((query.terms.id, query.sae), query.terms.life) != query.terms.life:
            raise _in_use()
        if not (end := await self._end_for(source, query.terms, query.sae)):
            raise _not_open("the other end has closed, or its node has started again")
        if query.index is not None:
            end.peer_has_joined = True
            if not (end.is_master and end.record.has_joined):
                raise _not_open("the other end has not opened the stream")
            await self._chunks.make(end, query.index)
        return Standing(end.record.has_joined, end.made)

    async def _on_closing(self, source: str, closed: Closed) -> None:
        if end := await self._end_for(source, closed.terms, closed.sae):
            end.peer_has_joined = end.peer_has_closed = True
            _, has_more = await self._chunks.void(end, closed.untaken)
            if not (has_more or end.record.has_joined):
                await self._ends.remove(end)

    async def _end_for(self, source: str, terms: Terms, sae: str) -> End | None:
        end = (await self._ends.of(terms.id)).get(sae)
        return end if end and (end.terms, end.record.peers_node) == (terms, source) else None

    def _require(self, terms: Terms, own_sae: str, is_from_its_node: bool) -> None:
        is_own = self._kme.members.homes.saes.get(own_sae) == self._kme.node
        if not (is_own and is_from_its_node and qos.is_sane(terms.qos)):
            raise NotAuthorised("these are not the terms of a stream between the two nodes")


def status_for(error: CodedError) -> StreamStatus:
    """It may be another node's refusal, which has only its code."""
    code = error.refusal if isinstance(error, Refused) else error.code
    if code in StreamStatus.__members__:
        return StreamStatus[code]
    is_short = code in (Shortage.code, TooLarge.code, Backlog.code, OverQuota.code)
    return StreamStatus.INSUFFICIENT_KEY if is_short else StreamStatus.NO_QKD_CONNECTION


def _has_other_parties(ends: dict[str, End], terms: Terms) -> bool:
    return any({end.sae, end.peer} != {terms.master, terms.slave} for end in ends.values())


def _in_use() -> StreamRefused:
    return StreamRefused(StreamStatus.KSID_IN_USE, "a stream with this ID is open already")


def _not_open(reason: str) -> StreamRefused:
    return StreamRefused(StreamStatus.PEER_NOT_CONNECTED_GET_KEY, reason)
