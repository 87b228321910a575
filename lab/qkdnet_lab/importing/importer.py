"""`qkdnet import`: from the user's files to a network file."""

import itertools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qkdnet_core.settings.model import Network
from qkdnet_core.settings.model.changes import as_understood
from qkdnet_core.settings.model.hardware import IDENTITY
from qkdnet_core.settings.problems import SettingsError
from qkdnet_core.settings.reading import SettingsFile
from qkdnet_lab.importing import graphs, sheets, tables
from qkdnet_lab.importing.drafting import draft, require_within_limits
from qkdnet_lab.importing.naming import name_sites, name_spans
from qkdnet_lab.importing.splitting import split_long_spans
from qkdnet_lab.importing.survey import Refused, Survey
from qkdnet_lab.importing.table import Table
from qkdnet_lab.importing.writing import as_yaml
from qkdnet_lab.planning.api import link_with
from qkdnet_lab.results_folder import write_result


@dataclass(frozen=True)
class Sources:
    topology: Path
    sites: Path | None = None
    demands: Path | None = None
    encoding: str | None = None


def import_network(
    sources: Sources, out: Path, max_km: float | None = None, changes: dict[str, Any] | None = None
) -> tuple[Network, list[str]]:
    """Returns the network that it wrote, and notes for the user. `changes` are for every link."""
    for source in filter(None, (sources.topology, sources.sites, sources.demands)):
        if out.exists() and source.exists() and out.samefile(source):
            raise Refused(str(out), "is a file to be imported; name another for --out")
    link = link_with(None, changes or {})
    shared = as_understood(changes or {}, link)
    for setting in sorted(shared.keys() & {*IDENTITY, "loss_db"}):
        raise SettingsError(f"--set {setting}: is each link's own; give it in the table")
    default_km = shared.pop("length_km", None)

    survey = _surveyed(sources, has_default_length=default_km is not None)
    require_within_limits(survey)
    if max_km:
        split_long_spans(survey, max_km, link.length_km)
        require_within_limits(survey)
    name_sites(survey)
    name_spans(survey)
    drafted = draft(survey, shared, default_km)
    is_json = out.suffix.lower() == ".json"
    text = (
        json.dumps(drafted.whole(), indent=1, ensure_ascii=False) if is_json else as_yaml(drafted)
    )
    network = SettingsFile(text.encode(), str(out)).validated(Network)
    out.parent.mkdir(parents=True, exist_ok=True)
    if out.is_file() and out.read_bytes() != text.encode():
        survey.notes.append(f"The file that was at {out} is now {_set_aside(out)}.")
    write_result(out, text)
    return network, survey.notes


def _surveyed(sources: Sources, has_default_length: bool) -> Survey:
    path, survey = sources.topology, Survey(str(sources.topology))
    is_graph = path.suffix.lower() in graphs.FORMATS
    if not is_graph and path.suffix.lower() not in (*sheets.TEXT_TABLES, *sheets.WORKBOOKS):
        endings = ", ".join((*sheets.TEXT_TABLES, *sheets.WORKBOOKS, *graphs.FORMATS))
        raise Refused(str(path), f"its name does not say its format; it must end in {endings}")
    if is_graph and sources.sites:
        raise Refused("--nodes", "goes with a table of spans; a graph has its own nodes")

    found: dict[str, Table] = {}
    beside = ((tables.SITES, sources.sites), (tables.DEMANDS, sources.demands))
    if not is_graph:
        others = [kind for kind, own_file in beside if not own_file]
        found = tables.find_tables(path, tables.SPANS, others, sources.encoding, survey)
    for kind, own_file in beside:
        if own_file:
            found |= tables.find_tables(own_file, kind, [], sources.encoding, survey)

    register = tables.Register(survey, is_complete="sites" in found)
    if "sites" in found:
        tables.read_sites(found["sites"], register)
    if is_graph:
        graphs.read_graph(path, sources.encoding, survey)
        require_within_limits(survey)
        name_sites(survey)
        register.take_surveyed()
    else:
        tables.read_spans(found["spans"], register, survey, has_default_length)
    if "demands" in found:
        tables.read_demands(found["demands"], register, survey)
    survey.note("These names were read in another letter case", register.respelt)
    return survey


def _set_aside(path: Path) -> Path:
    """It may have been edited."""
    names = (path.with_stem(f"{path.stem}.earlier-{n}") for n in itertools.count(1))
    return path.rename(next(name for name in names if not name.exists()))
