"""Reads a CSV file or a workbook as rows of cells, within limits."""

import csv
import io
import itertools
import json
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from qkdnet_lab.importing.survey import Refused

MOST_BYTES = 16 << 20
MOST_ROWS, MOST_COLUMNS = 20_000, 256
_MOST_UNPACKED_BYTES = 64 << 20
_MOST_SHEETS = 50
TEXT_TABLES = (".csv", ".tsv", ".txt")
WORKBOOKS = (".xlsx", ".xlsm", ".ods", ".xls")
DELIMITERS = ",;\t|"

Row = tuple[int, Sequence[object]]  # its number, as an editor or a spreadsheet shows it


class Sheet(NamedTuple):
    """Its empty rows are left out. Only text has a `delimiter`."""

    source: str
    title: str
    rows: list[Row]
    delimiter: str = ""


def content_of(path: Path) -> bytes:
    with path.open("rb") as file:
        content = file.read(MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        raise Refused(str(path), f"is larger than {MOST_BYTES >> 20} MiB, which is the limit")
    return content


def text_of(path: Path, encoding: str | None) -> str:
    content = content_of(path)
    try:
        return content.decode(encoding or json.detect_encoding(content)).lstrip("\ufeff")
    except LookupError:
        raise Refused("--encoding", f"there is no encoding {encoding!r}") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Refused(
            f"{path}, line {line}",
            f"the text is not {encoding or 'UTF-8 or UTF-16'}; save it as UTF-8, or name its code "
            "page, as in --encoding cp1252",
        ) from None


def text_sheet(source: str, text: str, delimiter: str) -> Sheet:
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    number = 0

    def rows() -> Iterator[Sequence[object]]:
        nonlocal number
        for row in reader:
            number += 1
            yield row

    try:
        return Sheet(source, "", _filled(source, rows()), delimiter)
    except csv.Error as error:
        raise Refused(f"{source}, row {number + 1}", f"{error}; check its quotes") from None


def workbook_sheets(path: Path) -> list[Sheet]:
    content = io.BytesIO(content_of(path))
    read = _excel_sheets if path.suffix.lower() in (".xlsx", ".xlsm") else _other_sheets
    sheets: list[Sheet] = []
    try:
        if zipfile.is_zipfile(content) and _unpacked_bytes(content) > _MOST_UNPACKED_BYTES:
            raise Refused(str(path), f"holds more than {_MOST_UNPACKED_BYTES >> 20} MiB unpacked")
        content.seek(0)
        for title, rows in read(content):
            if len(sheets) == _MOST_SHEETS:
                raise Refused(str(path), f"has more than {_MOST_SHEETS} sheets")
            source = f"{path}, sheet {title!r}"
            sheets.append(Sheet(source, title, _filled(source, rows)))
    except Refused:
        raise
    except Exception as error:  # the libraries have no one type for a damaged file
        complaint = f"cannot be opened as a workbook ({str(error)[:100]}); save it again, or as CSV"
        raise Refused(str(path), complaint) from None
    return sheets


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _filled(source: str, rows: Iterable[Sequence[object]]) -> list[Row]:
    filled = []
    for number, row in enumerate(rows, start=1):
        if all(map(is_blank, row)):
            continue
        if number > MOST_ROWS or not all(map(is_blank, row[MOST_COLUMNS:])):
            limit = f"{MOST_ROWS:,} rows and {MOST_COLUMNS} columns"
            raise Refused(f"{source}, row {number}", f"a table may have {limit}")
        filled.append((number, row[:MOST_COLUMNS]))
    return filled


def _unpacked_bytes(content: io.BytesIO) -> int:
    with zipfile.ZipFile(content) as archive:
        return sum(member.file_size for member in archive.infolist())


def _excel_sheets(content: io.BytesIO) -> Iterator[tuple[str, Iterable[Sequence[object]]]]:
    """Not by calamine, which gives an empty cell for an error such as #REF!."""
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # of styles and extensions that it skips
        values, formulas = (
            openpyxl.load_workbook(content, read_only=True, data_only=flag).worksheets
            for flag in (True, False)
        )
        for sheet, as_typed in zip(values, formulas, strict=True):
            for each in (sheet, as_typed):
                each.reset_dimensions()  # some programs state too few
            yield sheet.title, map(_shown_row, sheet.iter_rows(), as_typed.values)


def _shown_row(cells: Sequence[object], typed: Sequence[object]) -> list[object]:
    """A formula that was never worked out stands as its text, so it cannot pass for a blank."""
    return [
        formula if cell.value is None and cell.data_type == "n" else cell.value  # type: ignore[attr-defined]
        for cell, formula in itertools.zip_longest(cells, typed)
    ]


def _other_sheets(content: io.BytesIO) -> Iterator[tuple[str, Iterable[Sequence[object]]]]:
    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_filelike(content)
    for title in book.sheet_names:
        sheet = book.get_sheet_by_name(title, load_merged_cells=False)
        yield title, sheet.to_python(skip_empty_area=False, nrows=MOST_ROWS + 1000)
