"""Keeps fetched keys for a minute, so that a slave whose reply was lost can ask again."""

import asyncio
import hashlib
import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import msgspec

from qkdnet_kms.errors import UnknownKey
from qkdnet_kms.key_id import ServedKey
from qkdnet_kms.ledger import Ledger, Transaction
from qkdnet_kms.named import NamedKeys

RECEIPTS = "receipts"
REPEAT_SECONDS = 60
MOST_BYTES = 32 << 20  # for each pair of nodes
_ROW_BYTES = 256  # what a receipt costs beside its keys
_LONGEST_STEP_SECONDS = 2.0  # sweeps come more often, unless the node or its store has stalled
_MOST_ROWS_READ = 256
_FULL_ROW_BYTES = 2048

# A row is named by its first request's digest, and begins with that one's keys. Each further
# request of the same commit adds its digest and its keys, since a row of its own would cost more.
_Content = list[bytes | tuple[str, list[bytes]]]
_RAW = msgspec.msgpack.Decoder(list[msgspec.Raw])


@dataclass(slots=True)
class _Kept:
    since: float
    requests: list[str]
    size: int = 0


class Receipts:
    """A receipt is stored with its claim, in one commit. Its minute starts anew with the node."""

    def __init__(self, ledger: Ledger, clock: Callable[[], float], named: NamedKeys) -> None:
        self._ledger, self._clock, self._claim = ledger, clock, named.claim
        self._kept: dict[str, _Kept] = {}  # by row, the oldest first
        self._rows: dict[str, str] = {}  # by request; a commit that failed leaves some with no row
        self._last_row = ""
        self._bytes = 0
        self._loads_seen = 0
        self._reading = asyncio.Lock()
        self._running_seconds, self._looked_at = 0.0, clock()

    async def claim(
        self,
        master: str,
        slave: str,
        ids: Sequence[str],
        neighbours: Collection[str],
        idempotency_key: str,
    ) -> list[ServedKey]:
        """Like `Pool.claim`, but a repeat of the same request gets the same keys."""
        names = [key_id.lower() for key_id in ids]
        in_order = sorted(names)
        said = msgspec.msgpack.encode((master, slave, idempotency_key, in_order))
        request = hashlib.sha256(said).hexdigest()

        async def claim_and_keep(transaction: Transaction) -> list[ServedKey]:
            keys = await self._claim(transaction, master, slave, ids, neighbours)
            values = {name: key.value for name, key in zip(names, keys, strict=True)}
            self._keep(transaction, request, [values[name] for name in in_order])
            return keys

        if self._bytes > MOST_BYTES:
            await self.sweep()
        try:
            return await self._ledger.transact(claim_and_keep)
        except UnknownKey:
            if (kept := await self._find(request)) is None:
                raise
        values = dict(zip(in_order, kept, strict=True))
        return [ServedKey(key_id, values[name]) for key_id, name in zip(ids, names, strict=True)]

    async def sweep(self) -> None:
        """Deletes those that have had their minute, and the oldest of any beyond the cap."""
        await self._read_store()
        expired_since, excess = self._now() - REPEAT_SECONDS, self._bytes - MOST_BYTES
        if excess > 0:
            excess += MOST_BYTES // 16  # or every claim at the cap would cost a second commit
        doomed = []
        for row, kept in self._kept.items():
            if kept.since > expired_since and excess <= 0:
                break
            doomed.append(row)
            excess -= kept.size
        await self._delete(doomed)

    async def discard(self) -> None:
        await self._delete([*self._kept, *await self._stored_rows()])

    async def _delete(self, rows: list[str]) -> None:
        async def delete(transaction: Transaction) -> None:
            for row in rows:
                transaction.put(row, None)

        if rows:
            await self._ledger.transact(delete)
        for row in rows:
            self._forget(row)

    def _keep(self, transaction: Transaction, request: str, values: list[bytes]) -> None:
        row, receipt = self._last_row, msgspec.msgpack.encode(values)
        earlier = transaction.rows[row] if row in transaction.changed else None
        if earlier and len(earlier) + len(receipt) < _FULL_ROW_BYTES and row in self._kept:
            content = msgspec.msgpack.encode([*_RAW.decode(earlier), (request, values)])
        else:
            row, content = f"{RECEIPTS}/{request}", receipt
            self._last_row = row
            self._forget(row)  # it may be left from a commit that failed
        transaction.put(row, content)
        self._note(row, request, len(receipt))

    async def _find(self, request: str) -> list[bytes] | None:
        async def read(transaction: Transaction) -> list[bytes] | None:
            await transaction.fetch([row])
            return _receipts_in(row, transaction.rows[row]).get(request)

        await self._read_store()
        row = self._rows.get(request, "")
        return await self._ledger.transact(read) if row else None

    async def _read_store(self) -> None:
        """For those that an earlier process left, or that came with a copy."""

        async def note(transaction: Transaction) -> None:
            await transaction.fetch(some)
            for row in (row for row in some if row not in self._kept):
                for request, values in _receipts_in(row, transaction.rows[row]).items():
                    self._note(row, request, len(msgspec.msgpack.encode(values)))

        async with self._reading:
            if self._loads_seen != (loads := self._ledger.loads):
                unknown = (row for row in await self._stored_rows() if row not in self._kept)
                while some := list(itertools.islice(unknown, _MOST_ROWS_READ)):
                    await self._ledger.transact(note)
                self._loads_seen = loads

    async def _stored_rows(self) -> list[str]:
        return [row for row in await self._ledger.row_names() if row.startswith(f"{RECEIPTS}/")]

    def _note(self, row: str, request: str, size: int) -> None:
        if not (kept := self._kept.get(row)):
            kept = self._kept[row] = _Kept(self._now(), [])
        kept.requests.append(request)
        kept.size += size + _ROW_BYTES
        self._bytes += size + _ROW_BYTES
        self._rows[request] = row

    def _forget(self, row: str) -> None:
        if kept := self._kept.pop(row, None):
            self._bytes -= kept.size
            for request in kept.requests:
                if self._rows.get(request) == row:
                    del self._rows[request]

    def _now(self) -> float:
        """In seconds for which this node has been able to answer a repeat."""
        now = self._clock()
        self._running_seconds += min(max(0.0, now - self._looked_at), _LONGEST_STEP_SECONDS)
        self._looked_at = now
        return self._running_seconds


def _receipts_in(row: str, stored: bytes | None) -> dict[str, list[bytes]]:
    """The keys of each request."""
    if not stored:
        return {}
    content = msgspec.msgpack.decode(stored, type=_Content)
    first = [entry for entry in content if isinstance(entry, bytes)]
    further = (entry for entry in content if isinstance(entry, tuple))
    return {row.rpartition("/")[2]: first, **dict(further)}
