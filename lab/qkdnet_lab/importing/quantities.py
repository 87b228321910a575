"""Reads a column of numbers as people write them, and refuses one that has two readings."""

import datetime
import math
import re
import unicodedata
from collections.abc import Iterable

from qkdnet_lab.importing.headings import Column, unit_named
from qkdnet_lab.importing.survey import Refused, quoted

_NUMBER = re.compile(r"([-+]?)([\d.,]*\d[.,]?)([eE][-+]?\d{1,3})? ?(\D.*)?")
_GROUPED = r"[1-9]\d{{0,2}}(\{0}\d{{3}})+"
_SEXAGESIMAL = re.compile(r"(\d+) ?° ?([\d.,]+) ?['′](?: ?([\d.,]+) ?(?:\"|′′|''))?")
_HEMISPHERES = {90.0: ("N", "S"), 180.0: ("E", "W")}


def decimal_marks(cells: Iterable[object]) -> set[str]:
    """Those that these numbers show beyond doubt."""
    numbers = (_NUMBER.fullmatch(_tidied(cell)) for cell in cells if isinstance(cell, str))
    return {mark for number in numbers if number and (mark := _sure_mark(number[2]))}


def quantity(where: str, cell: object, column: Column, marks: set[str]) -> float:
    """In its meaning's first unit. `marks` are the decimal marks of the numbers around it."""
    units = column.meaning.units or {}
    try:
        if isinstance(cell, datetime.date | datetime.time | datetime.timedelta):
            raise ValueError("is a date or a time; format the cell as a number, and type it again")
        if isinstance(cell, int | float) and not isinstance(cell, bool):
            value, unit = float(cell), column.unit
        elif "deg" in units:
            value, unit = _degrees(_tidied(str(cell)), column), None
        else:
            value, unit = _with_unit(_tidied(str(cell)), column, marks)
        if not math.isfinite(value):
            raise ValueError("is not a number")
    except (ValueError, OverflowError) as error:
        raise Refused(where, f"{quoted(cell)} under {quoted(column.heading)} {error}") from None
    return float(f"{value * units.get(unit or '', 1):.10g}")


def _tidied(text: str) -> str:
    """Spaces and apostrophes can only stand between thousands."""
    text = unicodedata.normalize("NFKC", text[:100]).replace("\N{MINUS SIGN}", "-")
    text = " ".join(text.split())
    return re.sub(r"(?<=\d)[ '’](?=\d{3}(?!\d))", "", text)


def _sure_mark(digits: str) -> str | None:
    marks = re.findall(r"[.,]", digits)
    if not marks or re.fullmatch(_GROUPED.format(marks[0]), digits):
        return {",": ".", ".": ","}[marks[0]] if len(marks) > 1 else None
    return str(marks[-1])


def _with_unit(text: str, column: Column, marks: set[str]) -> tuple[float, str | None]:
    if not (number := _NUMBER.fullmatch(text)):
        raise ValueError("is not a number; give one, or leave the cell empty")
    sign, digits, exponent, suffix = number.groups("")
    units, unit = column.meaning.units or {}, unit_named(suffix) if suffix else column.unit
    if suffix and unit not in units:
        raise ValueError(f"is not a number, or one in {' or '.join(units)}")
    mark = _sure_mark(digits)
    if not mark and (doubtful := re.search(r"[.,]", digits)):
        thousands = digits.replace(doubtful[0], "")
        if exponent or float(thousands) * units.get(unit or "", 1) > column.meaning.largest:
            mark = doubtful[0]
        elif len(marks) == 1:
            mark = min(marks)
        else:
            raise ValueError(
                f"is in doubt, as its {doubtful[0]!r} may separate thousands; "
                f"write {digits}0 or {thousands}"
            )
    return float(sign + _plain(digits, mark or ".") + exponent), unit


def _plain(digits: str, mark: str) -> str:
    whole, _, decimals = digits.partition(mark)
    other = "," if mark == "." else "."
    if not re.fullmatch(rf"\d*|{_GROUPED.format(other)}", whole) or re.search(r"\D", decimals):
        raise ValueError("is not a number")
    return f"{whole.replace(other, '')}.{decimals}"


def _degrees(text: str, column: Column) -> float:
    """As in `47.07`, `47,07° N` or `47°04'12"N`."""
    positive, negative = _HEMISPHERES[column.meaning.largest]
    bare = text.upper().strip(f"{positive}{negative} ")
    sign = -1 if negative in text.upper().replace(bare, "") else 1
    try:
        if parts := _SEXAGESIMAL.fullmatch(bare.removeprefix("-")):
            degrees, minutes, seconds = (float(p.replace(",", ".")) for p in parts.groups("0"))
            value = (degrees + minutes / 60 + seconds / 3600) * (-1 if bare[0] == "-" else 1)
        else:
            value = float(bare.removesuffix("°").replace(",", "."))
    except ValueError:
        raise ValueError("is not a number of degrees, as in 47.07") from None
    if value < 0 and bare != text.upper():
        raise ValueError("has both a sign and a hemisphere; remove one")
    return round(sign * value, 7)
