"""Transactions on one pair's pools: encrypted, shared between callers, and never left in doubt."""

import asyncio
import hmac
import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from qkdnet_kms.errors import Declined
from qkdnet_kms.migration import read_state
from qkdnet_kms.state import FORMAT_VERSION, PairState
from qkdnet_kms.stores import IF_DAMAGED, VERSION_ROW, Damaged, Store, StoreUnavailable
from qkdnet_service.row_cipher import RowCipher
from qkdnet_service.runtime import Runtime

STATE_ROW = "state"
_COMMIT_RETRY_PAUSES = (0.0, 0.1, 0.4)
_MOST_RECENT_ROWS = 16
_TURNS_TO_JOIN = 4  # of the event loop: to answer, to read, to handle, and one to spare

T = TypeVar("T")
Rows = dict[str, bytes | None]


class _Cipher(RowCipher):
    """Each row begins with its format's version."""

    def seal(self, name: str, value: bytes) -> bytes:
        return bytes([FORMAT_VERSION]) + super().seal(name, value)

    def open(self, name: str, row: bytes) -> bytes:
        if row[0] > FORMAT_VERSION:
            raise StoreUnavailable("the pool is from a newer qkdnet; upgrade to open it")
        try:
            return super().open(name, row[1:])
        except ValueError:
            raise Damaged(f"the pool is damaged; {IF_DAMAGED}") from None


class Transaction:
    """Rows in plain text. Fetch a row before changing it, unless it is known not to exist."""

    def __init__(
        self, store: Store, pool: str, cipher: _Cipher, state: PairState, recent: Rows
    ) -> None:
        self._store, self._pool, self._cipher, self._recent = store, pool, cipher, recent
        self.state = state
        self.rows: Rows = {}
        self.as_stored: Rows = {}
        self.changed: set[str] = set()

    async def fetch(self, names: Iterable[str]) -> None:
        wanted = set(names) - self.rows.keys()
        found = {name: self._recent[name] for name in wanted & self._recent.keys()}
        if missing := list(wanted - found.keys()):
            found.update(zip(missing, await self._store.read(self._pool, missing), strict=True))
        for name, row in found.items():
            self.as_stored[name] = row
            self.rows[name] = self._cipher.open(name, row) if row else None

    def put(self, name: str, value: bytes | None) -> None:
        self.rows[name] = value
        self.changed.add(name)

    async def names(self) -> set[str]:
        return {*await self._store.names(self._pool), *self.rows} - {VERSION_ROW, STATE_ROW}


Work = Callable[[Transaction], Awaitable[T]]


@dataclass
class _Doubt:
    """A commit was reported as failed. If the store stands at one of these, it must be undone."""

    versions: set[bytes]
    undo: Rows


class Ledger:
    def __init__(self, store: Store, storage_key: bytes, peer: str, runtime: Runtime) -> None:
        self.peer, self.runtime = peer, runtime
        # Named by the key too, so that nodes can share a Redis and a new key finds an empty pool.
        self._pool = hmac.digest(storage_key, f"pool/{peer}".encode(), "sha256")[:12].hex()
        rows_key = hmac.digest(storage_key, f"rows/{peer}".encode(), "sha256")
        self._cipher = _Cipher(rows_key, runtime.randomness)
        self._store = store
        self.state = PairState()  # as last committed
        self.damage: str | None = None  # met in any row since the last new start
        self.loads = 0  # each may have brought rows that this process did not write
        self._version: bytes | None = None  # None until loaded, and after any failure
        self._doubt: _Doubt | None = None
        self._recent: Rows = {}  # as stored at `_version`; the next key is mostly in the last page
        self._queue: list[tuple[Work[Any], asyncio.Future[Any]]] = []
        self._runner: asyncio.Task[None] | None = None

    @property
    def is_loaded(self) -> bool:
        return self._version is not None

    async def exists(self) -> bool:
        return await self._store.read(self._pool, [VERSION_ROW]) != [None]

    async def transact(self, work: Work[T]) -> T:
        """Returns once the work is durable. If this raises, the work has no lasting effect.

        Work runs in order, may be run again, and shares a commit with whatever else is waiting.
        """
        result: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queue.append((work, result))
        if self._runner is None or self._runner.done():
            self._runner = asyncio.create_task(self._drain())
        return await result

    async def load(self) -> None:
        await self.transact(_nothing)

    async def load_if_needed(self) -> None:
        if not self.is_loaded:
            await self.load()

    async def peek(self) -> PairState:
        """For a process that does not own the pool. It writes nothing."""
        (row,) = await self._store.read(self._pool, [STATE_ROW])
        return self._opened(row) if row else PairState()

    async def row_names(self) -> list[str]:
        return await self._store.names(self._pool)

    async def erase(self) -> None:
        """Start again with no keys, even if what is stored cannot be read."""
        state = self._sealed(PairState(self.state.commits, has_stale_rows=True))
        while True:
            (version,) = await self._store.read(self._pool, [VERSION_ROW])
            if await self._store.commit(
                self._pool, version, self.runtime.randomness(16), {STATE_ROW: state}
            ):
                break
        await self.transact(_forget_keys)
        self.damage = None

    async def _drain(self) -> None:
        while self._queue:
            batch, self._queue = self._queue, []
            try:
                outcomes = await self._run([work for work, _ in batch])
            except Exception as error:
                self._version = None
                if isinstance(error, Damaged):
                    self.damage = str(error)
                outcomes = [error] * len(batch)
            for (_, result), outcome in zip(batch, outcomes, strict=True):
                if not result.cancelled():
                    failed = isinstance(outcome, Exception)
                    (result.set_exception if failed else result.set_result)(outcome)
            # Under load, the callers who have just been answered get time to join the next commit.
            for _ in range(_TURNS_TO_JOIN if len(batch) + len(self._queue) > 2 else 0):
                await asyncio.sleep(0)

    async def _run(self, batch: list[Work[Any]]) -> list[Any]:
        for _ in range(100):
            if self._version is not None or await self._load():
                state = msgspec.msgpack.decode(msgspec.msgpack.encode(self.state), type=PairState)
                transaction = Transaction(
                    self._store, self._pool, self._cipher, state, self._recent
                )
                outcomes = [await _outcome(work, transaction) for work in batch]
                if await self._commit(transaction):
                    return outcomes
            self._version = None
            await asyncio.sleep(self.runtime.randomness(1)[0] / 50_000)
        raise StoreUnavailable("another process keeps writing to this pool")

    async def _load(self) -> bool:
        """Ends with a commit, so that a write still on its way to the store can no longer land."""
        stored, row = await self._store.read(self._pool, [VERSION_ROW, STATE_ROW])
        version, state = self.runtime.randomness(16), PairState()
        undo: Rows = {}
        if self._doubt and stored in self._doubt.versions:
            self._doubt.versions.add(version)
            state, undo = self.state, self._doubt.undo
            for epoch in state.epochs:
                epoch.wants_mask = True  # a copy may hold a block that is undone here
        elif row:
            state = self._opened(row)
        if state.commits < self.state.commits:
            logging.warning("the key store was wiped or rolled back; its pool starts anew")
            state.commits, self.damage = self.state.commits, None
            for epoch in state.epochs:
                epoch.disown_later_keys()
            state.has_stale_rows = True
        rows = {**undo, STATE_ROW: self._sealed(state)}
        if not await self._store.commit(self._pool, stored, version, rows):
            return False
        self.state, self._version, self._doubt, self._recent = state, version, None, {}
        self.loads += 1
        return True

    async def _commit(self, transaction: Transaction) -> bool:
        if not transaction.changed and transaction.state == self.state:
            return await self._store.read(self._pool, [VERSION_ROW]) == [self._version]
        transaction.state.commits += 1
        rows: Rows = {STATE_ROW: self._sealed(transaction.state)}
        for name in transaction.changed:
            value = transaction.rows[name]
            rows[name] = None if value is None else self._cipher.seal(name, value)

        version = self.runtime.randomness(16)
        undo = {name: transaction.as_stored.get(name) for name in transaction.changed}
        self._doubt = _Doubt({version}, undo)
        committed = await self._commit_insistently(version, rows)
        self._doubt = None
        if committed:
            self.state, self._version = transaction.state, version
            self._recent = rows if len(rows) <= _MOST_RECENT_ROWS else {}
        return committed

    async def _commit_insistently(self, version: bytes, rows: Mapping[str, bytes | None]) -> bool:
        for pause in _COMMIT_RETRY_PAUSES:
            try:
                return await self._store.commit(self._pool, self._version, version, rows)
            except StoreUnavailable:
                await asyncio.sleep(pause)
        return await self._store.commit(self._pool, self._version, version, rows)

    def _opened(self, row: bytes) -> PairState:
        return read_state(self._cipher.open(STATE_ROW, row), version=row[0])

    def _sealed(self, state: PairState) -> bytes:
        return self._cipher.seal(STATE_ROW, msgspec.msgpack.encode(state))


async def _outcome(work: Work[T], transaction: Transaction) -> T | Declined:
    try:
        return await work(transaction)
    except Declined as refusal:
        return refusal


async def _nothing(transaction: Transaction) -> None:
    pass


async def _forget_keys(transaction: Transaction) -> None:
    transaction.state.forget_keys()
