"""A byte stream stored in pages, from which any stretch can be taken out.

A page is a bitmap of the bytes still present, then the bytes, with zeros for those that are gone.
"""

from typing import NamedTuple

from qkdnet_core.wire import Count
from qkdnet_kms.ledger import Transaction

PAGE_BYTES = 4096
_MAP_BYTES = PAGE_BYTES // 8
_EMPTY_MAP, _FULL_MAP = bytes(_MAP_BYTES), b"\xff" * _MAP_BYTES
_EMPTY_PAGE = bytes(_MAP_BYTES + PAGE_BYTES)


class Span(NamedTuple):
    start: Count
    end: Count

    @property
    def size(self) -> int:
        return self.end - self.start


# The part of a span that lies in one page: the page's row, and the part's offset and size.
_Piece = tuple[str, int, int]


class Stream:
    def __init__(self, transaction: Transaction, name: str) -> None:
        self._transaction, self._name = transaction, name

    async def write(self, start: int, data: bytes) -> None:
        """At the stream's end."""
        pieces, written = self._pieces(start, start + len(data)), 0
        await self._transaction.fetch([row for row, *_ in pieces[:1]])  # no later one exists yet
        for row, offset, size in pieces:
            page, part = self._page(row), data[written : written + size]
            self._transaction.put(row, _overwritten(page, offset, part, is_present=True))
            written += size

    async def refill(self, start: int, data: bytes) -> None:
        """A stretch that was taken out."""
        await self._fetch([Span(start, start + len(data))])
        await self.write(start, data)

    async def read(self, spans: list[Span]) -> list[bytes] | None:
        """None if any byte is missing."""
        results = []
        for pieces in await self._fetch(spans):
            parts = []
            for row, offset, size in pieces:
                if _count_present(page := self._page(row), offset, size) < size:
                    return None
                parts.append(page[_MAP_BYTES + offset : _MAP_BYTES + offset + size])
            results.append(b"".join(parts))
        return results

    async def erase(self, spans: list[Span]) -> int:
        """Returns how many of the bytes were present."""
        erased = 0
        for pieces in await self._fetch(spans):
            for row, offset, size in pieces:
                if doomed := _count_present(page := self._page(row), offset, size):
                    erased += doomed
                    page = _overwritten(page, offset, bytes(size), is_present=False)
                    self._transaction.put(row, None if page.startswith(_EMPTY_MAP) else page)
        return erased

    async def _fetch(self, spans: list[Span]) -> list[list[_Piece]]:
        by_span, known = [self._pieces(*span) for span in spans], self._transaction.rows
        if rows := [row for pieces in by_span for row, _, _ in pieces if row not in known]:
            await self._transaction.fetch(rows)
        return by_span

    def _pieces(self, position: int, end: int) -> list[_Piece]:
        pieces = []
        while position < end:
            number, offset = divmod(position, PAGE_BYTES)
            size = min(PAGE_BYTES - offset, end - position)
            pieces.append((f"{self._name}/{number}", offset, size))
            position += size
        return pieces

    def _page(self, row: str) -> bytes:
        return self._transaction.rows.get(row) or _EMPTY_PAGE


def _count_present(page: bytes, offset: int, size: int) -> int:
    if page.startswith(_FULL_MAP):
        return size
    flags = int.from_bytes(page[offset // 8 : (offset + size + 7) // 8], "little")
    return (flags >> offset % 8 & (1 << size) - 1).bit_count()


def _overwritten(page: bytes, offset: int, data: bytes, *, is_present: bool) -> bytes:
    if (size := len(data)) == PAGE_BYTES:
        return _FULL_MAP + data if is_present else _EMPTY_PAGE
    first, last, start = offset // 8, (offset + size + 7) // 8, _MAP_BYTES + offset
    flags, own = int.from_bytes(page[first:last], "little"), (1 << size) - 1 << offset % 8
    marks = (flags | own if is_present else flags & ~own).to_bytes(last - first, "little")
    return b"".join((page[:first], marks, page[last:start], data, page[start + size :]))
