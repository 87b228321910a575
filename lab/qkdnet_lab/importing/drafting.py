"""Makes a network's settings from a survey, and traces any mistake in them to its row."""

import copy
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from qkdnet_core.settings.model import MAX_LENGTH_KM, Network, merged
from qkdnet_core.settings.model.network import MOST_DEMANDS, MOST_LINKS, MOST_NODES
from qkdnet_core.settings.problems import Problem, SettingsError, explain
from qkdnet_lab.importing.survey import Refused, Site, Survey, quoted


@dataclass
class Draft:
    """Each link has the `shared` settings, unless it has its own."""

    nodes: dict[str, dict[str, Any]]
    shared: dict[str, Any]
    links: list[dict[str, Any]]
    demands: list[dict[str, Any]]

    def whole(self) -> dict[str, Any]:
        links = [self.shared | link for link in self.links]
        demands = {"demands": self.demands} if self.demands else {}
        return {"nodes": self.nodes, "links": links, **demands}


def require_within_limits(survey: Survey) -> None:
    if not survey.spans:
        raise Refused(survey.source, "has no spans")
    for things, what, most in (
        (survey.sites, "nodes", MOST_NODES),
        (survey.spans, "links", MOST_LINKS),
        (survey.needs, "demands", MOST_DEMANDS),
    ):
        if len(things) > most:
            raise Refused(survey.source, f"has {len(things):,} {what}, and the limit is {most:,}")


def draft(survey: Survey, shared: dict[str, Any], default_km: float | None) -> Draft:
    """Raises `SettingsError` unless the result is a valid network."""
    links = []
    for span in survey.spans:
        own = {} if span.has_extent or default_km is None else {"length_km": default_km}
        own |= span.settings
        if "device" in own:  # a YAML merge would replace the shared device whole
            own["device"] = merged(copy.deepcopy(shared), {"device": own["device"]})["device"]
        links.append({"between": [end.name for end in span.ends], **own})
    demands = [
        {
            "master": _sae(need.sites[0], need.saes[0]),
            "slave": _sae(need.sites[1], need.saes[1]),
            **need.settings,
        }
        for need in survey.needs
    ]
    result = Draft({site.name: _node(site) for site in survey.sites}, shared, links, demands)
    try:
        Network.model_validate(result.whole())
    except ValidationError as error:
        lines = (_traced(problem, survey) for problem in explain(error.errors()))
        raise SettingsError("\n".join(dict.fromkeys(lines))) from None
    _note_gaps(survey, default_km)
    return result


def _sae(site: Site | None, name: str | None) -> str | None:
    """One that a demand names beside a site joins that site."""
    if site and name and name not in site.saes:
        site.saes.append(name)
    return f"{site.name}-app" if site and not name else name


def _node(site: Site) -> dict[str, Any]:
    saes = [*dict.fromkeys([f"{site.name}-app", *site.saes])]
    return {"saes": saes} | ({"position": site.position} if site.position else {})


def _traced(problem: Problem, survey: Survey) -> str:
    places: dict[tuple[object, ...], str] = {
        **{("nodes", site.name): site.where for site in survey.sites},
        **{("links", place): span.where for place, span in enumerate(survey.spans)},
        **{("demands", place): need.where for place, need in enumerate(survey.needs)},
    }
    if not (where := places.get(problem.path[:2])):
        return f"{survey.source}: {problem}"
    if problem.path[0] == "links":
        span = survey.spans[int(problem.path[1])]
        if (length := span.settings.get("length_km", 0)) > MAX_LENGTH_KM:
            return (
                f"{where}: it is {length:,.0f} km long, and the limit is {MAX_LENGTH_KM:,} km; "
                "pass --max-km to divide it, or check its unit"
            )
    return f"{where}: {Problem(problem.path[2:], problem.complaint)}"


def _note_gaps(survey: Survey, default_km: float | None) -> None:
    linked = {end for span in survey.spans for end in span.ends}
    survey.note("No span reaches", (quoted(s.name) for s in survey.sites if s not in linked))
    if any(site.position for site in survey.sites):
        unplaced = (site.name for site in survey.sites if not site.position)
        survey.note("These sites have no position", map(quoted, unplaced))
    survey.note(
        "These spans lose less than a fibre of their length can, so check them",
        (quoted("-".join(end.name for end in s.ends)) for s in survey.spans if s.is_too_clear),
    )
    length = "the default length" if default_km is None else f"{default_km:g} km"
    bare = (span for span in survey.spans if not span.has_extent)
    survey.note(
        f"These spans have no length, loss or positions, and get {length}",
        (quoted("-".join(end.name for end in span.ends)) for span in bare),
    )
