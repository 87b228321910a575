"""What a column's heading, or a graph's attribute, means. docs/import.md lists the usual ones."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from qkdnet_lab.importing.survey import Refused, quoted

Units = Mapping[str, float]  # the size of each, in the first

_LENGTH: Units = {"km": 1, "m": 1e-3, "mi": 1.609344, "ft": 0.0003048}
_RATE: Units = {"bps": 1, "kbps": 1e3, "mbps": 1e6}
_TIME: Units = {"s": 1, "min": 60, "h": 3600}
_DEGREES: Units = {"deg": 1, "wgs84": 1}
_SPELLINGS = {
    "dbperkm": r"db ?(/|per) ?km",
    "bps": r"(b|bits?) ?(/|per) ?(s|sec|second)",
    "kbps": r"k(b|bits?) ?(/|per) ?(s|sec|second)",
    "mbps": r"m(b|bits?) ?(/|per) ?(s|sec|second)",
    "km": r"kilomet(re|er)s?",
    "m": r"met(re|er)s?",
    "mi": r"miles?",
    "ft": r"feet",
    "s": r"secs?|seconds?",
    "min": r"mins|minutes?",
    "h": r"hours?",
    "bits": r"bit",
    "deg": r"(decimal )?degrees?",
    "wgs84": r"wgs 84",
}


class Meaning(NamedTuple):
    """A `loose` heading counts only where no other has this meaning. A number has `units`."""

    headings: str
    loose: str = ""
    units: Units | None = None
    largest: float = 0.0  # that anyone could mean, in the first unit


Vocabulary = Mapping[str, Meaning]

_ENDS = {
    "from": Meaning(
        "from source src origin von sitea nodea enda aend asite site1 node1 end1 "
        "fromsite fromnode sourcesite sourcenode startsite startnode",
        "a start",
    ),
    "to": Meaning(
        "to target destination dest dst nach siteb sitez nodeb nodez endb bend zend bsite zsite "
        "site2 node2 end2 tosite tonode targetsite targetnode endsite endnode",
        "b z end",
    ),
}
_LOSS = "loss attenuation dämpfung spanloss linkloss fibreloss fiberloss measuredloss totalloss"
FIBRE: Vocabulary = {
    "length_km": Meaning(
        "length distance dist länge fibrelength fiberlength spanlength linklength routelength",
        "km span route fibre fiber",
        _LENGTH,
        40_000,
    ),
    "loss_db": Meaning(_LOSS, "db", {"db": 1}, 200),
    "attenuation_db_per_km": Meaning(_LOSS, "dbperkm", {"dbperkm": 1}, 100),
    "name": Meaning("name linkname spanname"),
}
SPANS: Vocabulary = {
    **_ENDS,
    **FIBRE,
    "name": FIBRE["name"]._replace(loose="link span linkid spanid id"),
    "key_rate_bps": Meaning("ratedkeyrate ratedrate", "", _RATE, 1e10),
    "rated_loss_db": Meaning("ratedloss", "", {"db": 1}, 200),
}
SITES: Vocabulary = {
    "name": Meaning("name sitename nodename", "site node label standort location city"),
    "id": Meaning("id siteid nodeid code sitecode"),
    "lat": Meaning("lat latitude breite breitengrad", "", _DEGREES, 90),
    "lon": Meaning("lon long lng longitude länge längengrad", "", _DEGREES, 180),
    "saes": Meaning("saes sae", "encryptors applications"),
}
DEMANDS: Vocabulary = {
    **_ENDS,
    "master": Meaning("master mastersae"),
    "slave": Meaning("slave slavesae"),
    "every_s": Meaning("every interval period rekeyinterval rekeyevery", "", _TIME, 1e8),
    "key_bits": Meaning("key keysize keylength", "", {"bits": 1}, 65_536),
    "bits_per_second": Meaning("rate demand bps", "keyrate", _RATE, 1e10),
}
_KNOWN_UNITS = {*_LENGTH, *_RATE, *_TIME, *_DEGREES, "db", "dbperkm", "bits"}


class Column(NamedTuple):
    place: int
    heading: str
    meaning: Meaning
    unit: str | None


def unit_named(text: str) -> str:
    text = re.sub(r"\b[kKM]?B(?=/|ps)", "bytes ", text)  # before the letter case is lost
    text = unicodedata.normalize("NFKC", text).casefold().replace("°", " deg ")
    text = re.sub(r"(@|\bat)? ?15\d\d ?nm", " ", text.replace("_", " "))  # the usual wavelength
    for unit, spelling in _SPELLINGS.items():
        text = re.sub(rf"\b({spelling})\b", unit, text)
    return " ".join(re.findall(r"[^\W_]+", text)).removeprefix("in ")


def is_unit(text: str) -> bool:
    return unit_named(text[:200]) in _KNOWN_UNITS


def candidates(headings: Sequence[str], vocabulary: Vocabulary) -> dict[str, list[Column]]:
    """For each meaning, the columns that fit it best."""
    parsed = [_words_and_unit(heading) for heading in headings]
    found = {}
    for name, meaning in vocabulary.items():
        for accepted in (meaning.headings.split(), *([word] for word in meaning.loose.split())):
            columns = [
                Column(place, headings[place], meaning, unit)
                for place, (words, unit) in enumerate(parsed)
                if words in accepted and _fits(name, meaning, words, unit)
            ]
            if columns:
                found[name] = columns
                break
    return found


def columns_of(where: str, headings: Sequence[str], vocabulary: Vocabulary) -> dict[str, Column]:
    columns = {}
    for name, (column, *others) in candidates(headings, vocabulary).items():
        if others:
            both = f"{quoted(column.heading)} and {quoted(others[0].heading)}"
            raise Refused(where, f"{both} could each be `{name}`; remove or rename one")
        units = column.meaning.units
        if units and column.unit and column.unit not in units:
            complaint = f"the unit of {quoted(column.heading)} is unknown; use {' or '.join(units)}"
            raise Refused(where, complaint)
        columns[name] = column
    return columns


def may_be_per_km(column: Column) -> bool:
    return not column.unit and _words_and_unit(column.heading)[0] in ("attenuation", "dämpfung")


def _fits(name: str, meaning: Meaning, words: str, unit: str | None) -> bool:
    if words in _LOSS.split():
        return (unit == "dbperkm") == (name == "attenuation_db_per_km")
    if not meaning.units:
        return unit not in _KNOWN_UNITS
    return unit in meaning.units or words in meaning.headings.split()


def _words_and_unit(heading: str) -> tuple[str, str | None]:
    """`Length (km)`, `length_km`, `LengthKm` and `length in kilometres` are all alike."""
    heading = re.sub(r"(?<=[a-z]{2})(?=Km\b|Db\b|M\b)", " ", heading[:200])
    if brackets := re.search(r"[(\[](.*?)[)\]]", heading):
        outside, unit = _words_and_unit(heading.replace(brackets[0], " "))
        return outside, unit or unit_named(brackets[1]) or None
    *words, last = unit_named(heading).split() or [""]
    if last not in _KNOWN_UNITS:
        return "".join([*words, last]), None
    return "".join(words[:-1] if words[-1:] == ["in"] else words) or last, last
