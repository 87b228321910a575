"""Finds a sheet's header, and reads the rows below it by their columns' meanings."""

import itertools
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from qkdnet_core.settings.fields import composed
from qkdnet_lab.importing import headings
from qkdnet_lab.importing.headings import Column, Vocabulary
from qkdnet_lab.importing.quantities import decimal_marks, quantity
from qkdnet_lab.importing.sheets import Row, Sheet, is_blank
from qkdnet_lab.importing.survey import Refused, Survey, quoted

_MOST_TITLE_ROWS = 50
_NO_UNIT = ("-", "–", "text", "unit", "units")


class Kind(NamedTuple):
    """`is_header` is told the meanings that a row has, and `example` shows some that will do."""

    name: str
    vocabulary: Vocabulary
    is_header: Callable[[Collection[str]], bool]
    example: str


def text_in(cell: object) -> str:
    """A spreadsheet holds the name 101 as the number 101.0."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    text = "" if cell is None else re.sub(r"[\0-\x1f\x7f-\x9f]", " ", str(cell)[:1000])
    return composed(" ".join(text.split()))


def find_header(sheet: Sheet, kind: Kind) -> tuple[int, int] | None:
    """How many meanings it has, and its place among the rows. A title can have one by chance."""
    scores = []
    for place, (_, cells) in enumerate(sheet.rows[:_MOST_TITLE_ROWS]):
        meanings = headings.candidates([*map(text_in, cells)], kind.vocabulary)
        if kind.is_header(meanings):
            scores.append((len(meanings), place))
    return max(scores, key=lambda score: score[0], default=None)


class Table:
    def __init__(self, sheet: Sheet, kind: Kind, header_place: int, survey: Survey) -> None:
        self._sheet, self._survey = sheet, survey
        (number, cells), *self._rows = sheet.rows[header_place:]
        self._headings = [*map(text_in, cells)]
        self._take_row_of_units()
        self.where = f"{sheet.source}, row {number}"
        self.columns = headings.columns_of(self.where, self._headings, kind.vocabulary)
        titles = (row[0] for row in sheet.rows[:header_place])
        self._note("these rows above the header were taken for a title", titles)
        self._drop_repeated_headers(cells)
        self._require_no_more_cells_than_headings()

    def rows(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Where each is, and its cells that are not blank."""
        numeric = [column for column in self.columns.values() if column.meaning.units]
        own = {column.place: decimal_marks(self.cells(column.place)) for column in numeric}
        around = set().union(*own.values()) or self._marks_by_delimiter(numeric)
        for number, cells in self._rows:
            where, values = f"{self._sheet.source}, row {number}", dict[str, Any]()
            for name, column in self.columns.items():
                cell = cells[column.place] if column.place < len(cells) else None
                if is_blank(cell):
                    continue
                is_number = column.place in own
                values[name] = (
                    quantity(where, cell, column, own[column.place] or around)
                    if is_number
                    else text_in(cell)
                )
            yield where, values
        self._note("these columns were not used", map(quoted, self.unused().values()))
        for column in numeric:
            first = next(iter(column.meaning.units or {})).replace("db", "dB")
            is_bare = any(text_in(cell)[-1].isdigit() for cell in self.cells(column.place))
            if first not in ("deg", "bits") and not column.unit and is_bare:
                self._note(f"this has no unit, and was read in {first}", [quoted(column.heading)])

    def cells(self, place: int) -> list[object]:
        return [c for _, cells in self._rows for c in cells[place : place + 1] if not is_blank(c)]

    def unused(self) -> dict[int, str]:
        used = {column.place for column in self.columns.values()}
        return {
            place: heading or f"column {place + 1}"
            for place, heading in enumerate(self._headings)
            if place not in used and self.cells(place)
        }

    def _note(self, what: str, things: Any) -> None:
        self._survey.note(f"In {self._sheet.source}, {what}", things)

    def _marks_by_delimiter(self, numeric: list[Column]) -> set[str]:
        """Whoever puts commas between cells writes a decimal point."""
        texts = (str(cell) for column in numeric for cell in self.cells(column.place))
        is_plain = self._sheet.delimiter == "," and not any("," in text for text in texts)
        return {"."} if is_plain else set()

    def _take_row_of_units(self) -> None:
        units = [*map(text_in, self._rows[0][1])] if self._rows else []
        units = ["" if unit.casefold() in _NO_UNIT else unit for unit in units]
        if any(units) and all(headings.is_unit(unit) for unit in units if unit):
            pairs = itertools.zip_longest(self._headings, units, fillvalue="")
            self._headings = [f"{h} ({unit.strip('()[]')})" if unit else h for h, unit in pairs]
            del self._rows[0]

    def _drop_repeated_headers(self, header: Any) -> None:
        def is_header(row: Row) -> bool:
            return [*map(text_in, row[1])] == [*map(text_in, header)]

        self._note("these rows repeat the header", (row[0] for row in self._rows if is_header(row)))
        self._rows = [row for row in self._rows if not is_header(row)]

    def _require_no_more_cells_than_headings(self) -> None:
        """In text, a stray delimiter moves every later cell to the wrong column."""
        if not (delimiter := self._sheet.delimiter):
            self._headings += [""] * max((len(cells) for _, cells in self._rows), default=0)
            return
        usual = max(len(self._headings), min((len(cells) for _, cells in self._rows), default=0))
        for number, cells in self._rows:
            is_shifted = delimiter == "," and len(cells) > usual and any(map(_is_digits, cells))
            if is_shifted or not all(map(is_blank, cells[len(self._headings) :])):
                raise Refused(
                    f"{self._sheet.source}, row {number}",
                    f"it has {len(cells)} cells, and the header has {len(self._headings)}; "
                    f"put quotes round any value that has a {delimiter!r} in it",
                )


def _is_digits(cell: object) -> bool:
    return text_in(cell).isdigit()
