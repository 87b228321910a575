"""Surveys a network from its tables of spans, sites and demands."""

import re
import unicodedata
from collections.abc import Collection
from pathlib import Path
from typing import Any

from qkdnet_core.settings.fields import suggest
from qkdnet_lab.importing import headings, sheets
from qkdnet_lab.importing.fibres import link_settings, position_of
from qkdnet_lab.importing.sheets import Sheet
from qkdnet_lab.importing.survey import Need, Refused, Site, Span, Survey, quoted
from qkdnet_lab.importing.table import Kind, Table, find_header, text_in


def _heads_demands(meanings: Collection[str]) -> bool:
    has_ends = {*meanings} >= {"from", "to"} or {*meanings} >= {"master", "slave"}
    return has_ends and bool({*meanings} & {"every_s", "bits_per_second"})


SPANS = Kind("spans", headings.SPANS, lambda has: {*has} >= {"from", "to"}, "from, to, length_km")
SITES = Kind("sites", headings.SITES, lambda has: bool({*has} & {"name", "id"}), "name, lat, lon")
DEMANDS = Kind("demands", headings.DEMANDS, _heads_demands, "from, to, every_s")


def find_tables(
    path: Path, wanted: Kind, others: list[Kind], encoding: str | None, survey: Survey
) -> dict[str, Table]:
    """By kind. A workbook may have a sheet for each of the `others` too."""
    if path.suffix.lower() in sheets.WORKBOOKS:
        found = _in_workbook(sheets.workbook_sheets(path), wanted, others, survey)
    else:
        found = _in_text(str(path), sheets.text_of(path, encoding), wanted)
    if wanted.name not in found:
        complaint = f"there is no table of {wanted.name}; it needs a header, as in {wanted.example}"
        raise Refused(str(path), complaint)
    kinds = {kind.name: kind for kind in (wanted, *others)}
    return {name: Table(sheet, kinds[name], at, survey) for name, (sheet, at) in found.items()}


def _in_text(source: str, text: str, kind: Kind) -> dict[str, tuple[Sheet, int]]:
    """The delimiter is the one under which the header makes most sense."""
    start, scores = re.split(r"\r\n?|\n", text[:100_000].replace('"', ""))[:1000], {}
    for delimiter in sheets.DELIMITERS:
        rows = [(0, line.split(delimiter)[: sheets.MOST_COLUMNS]) for line in start if line.strip()]
        if header := find_header(Sheet(source, "", list(rows)), kind):
            scores[delimiter] = header[0]
    delimiter = max(scores, key=scores.__getitem__, default=",")
    header = find_header(sheet := sheets.text_sheet(source, text, delimiter), kind)
    return {kind.name: (sheet, header[1])} if header else {}


def _in_workbook(
    book: list[Sheet], wanted: Kind, others: list[Kind], survey: Survey
) -> dict[str, tuple[Sheet, int]]:
    found: dict[str, tuple[Sheet, int]] = {}
    unused = []
    for sheet in (sheet for sheet in book if sheet.rows):
        kind, place = _kind_of(sheet, is_alone=len(book) == 1, wanted=wanted)
        if not kind or kind not in (wanted, *others):
            unused.append(quoted(sheet.title))
        elif kind.name in found:
            earlier = quoted(found[kind.name][0].title)
            raise Refused(sheet.source, f"it has {kind.name}, and so has {earlier}; keep one")
        else:
            found[kind.name] = sheet, place
    if wanted is SPANS:  # a workbook that is named for its sites may well have the rest too
        survey.note("These sheets were not used", unused)
    return found


def _kind_of(sheet: Sheet, is_alone: bool, wanted: Kind) -> tuple[Kind | None, int]:
    headers = {kind.name: find_header(sheet, kind) for kind in (SPANS, SITES, DEMANDS)}
    titled = next((k for k in (SITES, DEMANDS) if k.name == sheet.title.strip().casefold()), None)
    if titled and not headers[titled.name] and not is_alone:
        raise Refused(sheet.source, f"it needs a header, as in {titled.example}")
    if is_alone:
        return (wanted, header[1]) if (header := headers[wanted.name]) else (None, 0)
    spans, demands, sites = headers["spans"], headers["demands"], headers["sites"]
    if demands and not (spans and _has_any(sheet, spans[1], headings.FIBRE.keys() - {"name"})):
        return DEMANDS, demands[1]
    if spans:
        return SPANS, spans[1]
    # Many a sheet has a column of names.
    is_titled = sheet.title.strip().casefold() in ("sites", "nodes")
    if sites and (is_titled or _has_any(sheet, sites[1], {"lat", "saes"})):
        return SITES, sites[1]
    return None, 0


def _has_any(sheet: Sheet, place: int, meanings: set[str]) -> bool:
    texts = [*map(text_in, sheet.rows[place][1])]
    return bool(meanings & headings.candidates(texts, {**headings.FIBRE, **headings.SITES}).keys())


class Register:
    """The sites, by their names and IDs in any letter case."""

    def __init__(self, survey: Survey, is_complete: bool) -> None:
        self._survey, self._is_complete = survey, is_complete
        self._by_name: dict[str, Site] = {}
        self._by_outline: dict[str, Site] = {}
        self.respelt: list[str] = []

    def add(self, site: Site, *other_names: str) -> Site:
        for name in (site.name, *other_names):
            if (earlier := self._by_name.setdefault(name.casefold(), site)) is not site:
                complaint = f"{quoted(name)} is also at {earlier.where}; remove or rename one"
                raise Refused(site.where, complaint)
        self._survey.sites.append(site)
        return site

    def take_surveyed(self) -> None:
        self._by_name = {site.name.casefold(): site for site in self._survey.sites}

    def find(self, name: str, where: str, *, may_be_new: bool = True) -> Site:
        if not (site := self._by_name.get(name.casefold())):
            if may_be_new and not self._is_complete:
                return self._add_new(Site(name, where))
            remedy = suggest(name, (site.name for site in self._survey.sites))
            raise Refused(where, f"{quoted(name)} is not one of the sites; {remedy}")
        if name != site.name and name.casefold() == site.name.casefold():
            self.respelt.append(f"{quoted(name)} as {quoted(site.name)}")
        return site

    def _add_new(self, site: Site) -> Site:
        """With no table of sites, a slip of the pen would make a new one."""
        plain = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", site.name.casefold()))
        outline = re.sub(r"(?<!\d)[\W_]|[\W_](?!\d)", "", plain) or plain
        if (alike := self._by_outline.setdefault(outline, site)) is not site:
            raise Refused(
                site.where,
                f"{quoted(site.name)} may be {quoted(alike.name)} of {alike.where}; "
                "spell them alike, or list both in a table of sites",
            )
        return self.add(site)


def read_sites(table: Table, register: Register) -> None:
    for where, values in table.rows():
        if not re.search(r"\w", name := values.get("name") or values.get("id", "")):
            raise Refused(where, "this site has no name; give it one, or remove the row")
        saes = [sae for sae in re.split(r" ?[,;] ?", values.get("saes", "")) if sae]
        register.add(Site(name, where, position_of(where, values), saes), values.get("id", name))


def read_spans(table: Table, register: Register, survey: Survey, has_default_length: bool) -> None:
    if (loss := table.columns.get("loss_db")) and headings.may_be_per_km(loss):
        complaint = f"{quoted(loss.heading)} may be in dB or in dB/km; add the unit to its heading"
        raise Refused(table.where, complaint)
    names = table.columns.get("name")
    is_loose = names and "name" not in names.heading.casefold()
    if names and is_loose and all(text_in(cell).isdigit() for cell in table.cells(names.place)):
        del table.columns["name"]  # it only numbers the rows
    for where, values in table.rows():
        near, far = (register.find(_end(where, values, table, e), where) for e in ("from", "to"))
        if near is far:
            raise Refused(where, f"both ends are {quoted(near.name)}; correct one")
        survey.spans.append(Span((near, far), where, link_settings(where, values)))
    _require_no_twins(survey.spans)
    for span in survey.spans if loss and not loss.unit else ():
        if span.is_too_clear:
            complaint = (
                f"no fibre loses so little, so {quoted(loss and loss.heading)} may be in dB/km"
            )
            raise Refused(span.where, f"{complaint}; add the unit to its heading")
    # A table with no figures at all is a bare topology. In any other, a gap is an oversight.
    figures = (cell for place in table.unused() for cell in table.cells(place))
    has_figures = any(re.fullmatch(r"\d+([.,]\d+)? ?\w*", text_in(cell)) for cell in figures)
    if not has_default_length and (has_figures or any(span.has_extent for span in survey.spans)):
        for span in (span for span in survey.spans if not span.has_extent):
            raise Refused(
                span.where,
                "this span has no length, no loss and no two positions; give one of them under a "
                "heading such as length_km, or pass --set length_km=KM for all such spans",
            )


def read_demands(table: Table, register: Register, survey: Survey) -> None:
    for where, values in table.rows():
        for site, sae in (("from", "master"), ("to", "slave")):
            if site not in values and sae not in values:
                _end(where, values, table, site if site in table.columns else sae)
        near, far = (
            register.find(values.pop(end), where, may_be_new=False) if end in values else None
            for end in ("from", "to")
        )
        saes = values.pop("master", None), values.pop("slave", None)
        survey.needs.append(Need((near, far), saes, where, values))


def _end(where: str, values: dict[str, Any], table: Table, end: str) -> str:
    if end not in values:
        heading = quoted(table.columns[end].heading)
        raise Refused(where, f"there is nothing under {heading}; fill it in, or remove the row")
    return str(values[end])


def _require_no_twins(spans: list[Span]) -> None:
    seen: dict[tuple[frozenset[Site], str], Span] = {}
    for span in spans:
        twin = seen.setdefault((frozenset(span.ends), repr(span.settings)), span)
        if twin is not span:
            raise Refused(
                span.where,
                f"it says the same as {twin.where.rpartition(', ')[2]}; remove one, or if there "
                "are two fibres, give each a name of its own in a column `name`",
            )
