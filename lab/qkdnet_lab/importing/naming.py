"""Gives sites and spans names that a network can have, as near to their own as may be."""

import re

from qkdnet_lab.importing.survey import Refused, Survey, quoted

_MOST_BYTES = 56  # of a name's 64, the rest is for a number and `-app`


def name_sites(survey: Survey) -> None:
    """A site keeps a name that will do, whatever the others are changed to."""
    taken: set[str] = set()
    renamed = []
    for site in sorted(survey.sites, key=lambda s: (s.is_added, _allowed(s.name) != s.name)):
        name = _unique(_allowed(site.name) or "node", taken)
        if name != site.name and not site.is_added:
            renamed.append(f"{quoted(site.name)} is {quoted(name)}")
        site.name = name
    survey.note("These sites have new names, since theirs were taken or not allowed", renamed)


def name_spans(survey: Survey) -> None:
    """Only a parallel link, or one whose id another has, needs a name that it was not given."""
    named: dict[str, str] = {}
    for span in (span for span in survey.spans if "name" in span.settings):
        if (name := span.settings["name"]) in named:
            complaint = f"the name {quoted(name)} is also at {named[name]}; rename one"
            raise Refused(span.where, complaint)
        named[name] = span.where
    taken, joined = set[str](), set[object]()
    renamed, parallel, alike = list[str](), list[str](), list[str]()
    for span in sorted(survey.spans, key=lambda span: "name" not in span.settings):
        usual = "-".join(end.name for end in span.ends)
        if given := span.settings.get("name"):
            span.settings["name"] = name = _unique(_allowed(given) or "link", taken)
            renamed += [f"{quoted(given)} is {quoted(name)}"] * (name != given)
        elif frozenset(span.ends) in joined or usual.casefold() in taken:
            taken.add(usual.casefold())
            span.settings = {"name": _unique(_allowed(usual), taken), **span.settings}
            is_parallel = frozenset(span.ends) in joined
            (parallel if is_parallel else alike).append(quoted(span.settings["name"]))
        else:
            taken.add(usual.casefold())
            joined.add(frozenset(span.ends))
    survey.note("These links have new names, since theirs were not allowed", renamed)
    survey.note("These were taken for further fibres between the same two sites", parallel)
    survey.note("These links were given names, since others have their ids", alike)


def _allowed(name: str) -> str:
    words = re.sub(r"[^\w .:@+-]", " ", re.sub(r"['’]", "", name)).split()
    start = re.sub(r"^\W+", "", " ".join(words))
    return start.encode()[:_MOST_BYTES].decode(errors="ignore").strip()


def _unique(name: str, taken: set[str]) -> str:
    unique, number = name, 1
    while unique.casefold() in taken:
        unique = f"{name}-{(number := number + 1)}"
    taken.add(unique.casefold())
    return unique
