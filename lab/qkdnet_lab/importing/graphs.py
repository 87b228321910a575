"""Surveys a network from GML, GraphML or node-link JSON."""

import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx

from qkdnet_core.settings import strict_json
from qkdnet_lab.importing import headings
from qkdnet_lab.importing.fibres import link_settings, position_of
from qkdnet_lab.importing.headings import Vocabulary
from qkdnet_lab.importing.quantities import quantity
from qkdnet_lab.importing.sheets import content_of, is_blank, text_of
from qkdnet_lab.importing.survey import Refused, Site, Span, Survey, quoted
from qkdnet_lab.importing.table import text_in

FORMATS = {".gml": "GML", ".graphml": "GraphML", ".xml": "GraphML", ".json": "node-link JSON"}
_MOST_ELEMENTS = 20_000
_NODES: Vocabulary = {name: headings.SITES[name] for name in ("name", "lat", "lon")}


def read_graph(path: Path, encoding: str | None, survey: Survey) -> None:
    graph, is_directed = _parsed(path, encoding)
    unused: dict[str, set[str]] = {"nodes": set(), "edges": set()}
    sites = {}
    positions = _positions_from_pos(graph, survey)
    for node, attributes in graph.nodes(data=True):
        where = f"{path}, node {quoted(node)}"
        given = graph.graph.get("node_default", {}) | attributes | positions.get(node, {})
        values = _values(where, given, _NODES, unused["nodes"])
        sites[node] = Site(values.get("name", text_in(node)), where, position_of(where, values))
    survey.sites += sites.values()
    loops = []
    for near, far, attributes in graph.edges(data=True):
        where = f"{path}, edge from {quoted(sites[near].name)} to {quoted(sites[far].name)}"
        given = graph.graph.get("edge_default", {}) | attributes
        values = _values(where, given, headings.FIBRE, unused["edges"])
        if near == far:
            loops.append(quoted(sites[near].name))
        else:
            survey.spans.append(
                Span((sites[near], sites[far]), where, link_settings(where, values))
            )
    if is_directed:
        _join_directions(survey)
    survey.note("Edges from a node to itself were left out, at", loops)
    for kind, names in unused.items():
        names -= {"pos"} if positions else set()
        survey.note(f"These attributes of {kind} were not used", map(quoted, sorted(names)))
    if graph.graph.get("demands"):
        survey.notes.append("The graph's demands were not used, since they are not key rates.")


def _parsed(path: Path, encoding: str | None) -> tuple[Any, bool]:
    """A directed multigraph, to keep each edge and its first end, and whether it is meant so."""
    kind = FORMATS[path.suffix.lower()]
    try:
        if kind == "GraphML":
            return _from_graphml(path, content_of(path))
        text = text_of(path, encoding)
        return (
            _from_gml(path, text)
            if kind == "GML"
            else _from_node_link(path, strict_json.loads(text))
        )
    except Refused:
        raise
    except (networkx.NetworkXException, ParseError, ValueError, RecursionError) as error:
        raise Refused(str(path), f"not valid {kind}: {text_in(error)[:200]}") from None
    except (LookupError, TypeError, AttributeError) as error:  # how networkx meets a wrong shape
        raise Refused(str(path), f"not valid {kind}: it has no {text_in(error)[:200]}") from None


def _from_graphml(path: Path, content: bytes) -> tuple[Any, bool]:
    _require_few(path, content.count(b"<node") + content.count(b"<edge"))
    turned = 0
    if not re.search(rb"\sdirected\s*=", content):  # an edge that says so itself must agree
        content, turned = re.subn(
            rb"""(edgedefault\s*=\s*["'])undirected""", rb"\1directed", content
        )
    graph = networkx.read_graphml(io.BytesIO(content), force_multigraph=True)
    return graph, graph.is_directed() and not turned


def _from_gml(path: Path, text: str) -> tuple[Any, bool]:
    """The Topology Zoo's files have parallel edges, and do not say so."""
    _require_few(path, text.count("[") // 4)
    is_directed = bool(re.search(r"[\s\[]directed\s+1\b", text))
    text = re.sub(r"(?<=[\s\[])(multigraph|directed)\s+[01]\b", "", text)
    text = re.sub(r"(?m)^[ \t]*graph\s*\[", r"\g<0> multigraph 1 directed 1 ", text, count=1)
    return networkx.parse_gml(text, label="id"), is_directed


def _from_node_link(path: Path, data: Any) -> tuple[Any, bool]:
    lists = [key for key in ("edges", "links") if isinstance(data, dict) and key in data]
    if len(lists) != 1 or not isinstance(data.get("nodes"), list):
        raise ValueError("it needs a list of `nodes`, and one of `edges` or of `links`")
    nodes, edges = data["nodes"], data[lists[0]]
    _require_few(path, len(nodes) + len(edges))
    graph = networkx.node_link_graph(data | {"directed": True, "multigraph": True}, edges=lists[0])
    ids = [node.get("id", place) for place, node in enumerate(nodes)]
    if strangers := [end for edge in edges for end in _ends(edge) if end not in ids]:
        raise ValueError(f"an edge ends at {quoted(strangers[0])}, which is no node's id")
    if (len(graph), graph.number_of_edges()) != (len(nodes), len(edges)):
        raise ValueError("two nodes have the same id, or two parallel edges the same key")
    return graph, bool(data.get("directed"))


def _ends(edge: Mapping[str, Any]) -> tuple[Any, Any]:
    return edge["source"], edge["target"]


def _require_few(path: Path, elements: int) -> None:
    if elements > _MOST_ELEMENTS:
        raise Refused(str(path), "has far more nodes and edges than the limits, 200 and 1,000")


def _values(
    where: str, attributes: Mapping[Any, Any], vocabulary: Vocabulary, unused: set[str]
) -> dict[str, Any]:
    given = {str(name): value for name, value in attributes.items() if not is_blank(value)}
    columns = headings.columns_of(where, [*given], vocabulary)
    if (loss := columns.get("loss_db")) and headings.may_be_per_km(loss):
        raise Refused(where, f"{quoted(loss.heading)} may be in dB or in dB/km; call it loss_db")
    unused |= given.keys() - {column.heading for column in columns.values()}
    return {
        name: quantity(where, given[column.heading], column, {"."})
        if column.meaning.units
        else text_in(given[column.heading])
        for name, column in columns.items()
    }


def _positions_from_pos(graph: Any, survey: Survey) -> dict[Any, dict[str, float]]:
    """`pos` has the longitude first. In some files it is a place in a drawing."""
    pairs = {
        node: [*map(float, pos)]
        for node, pos in graph.nodes(data="pos")
        if isinstance(pos, list | tuple)
        and len(pos) == 2
        and all(re.fullmatch(r"-?\d+(\.\d+)?(e-\d+)?", str(part)) for part in pos)
        and "lat" not in headings.candidates([*map(str, graph.nodes[node])], _NODES)
    }
    if not pairs:
        return {}
    is_layout = all(abs(part) <= 1 for pos in pairs.values() for part in pos)  # as NetworkX makes
    if is_layout or any(abs(lon) > 180 or abs(lat) > 90 for lon, lat in pairs.values()):
        survey.notes.append("`pos` is not in degrees, so the nodes have no positions.")
        return {}
    survey.notes.append("`pos` was read as longitude and latitude.")
    return {node: {"lat": lat, "lon": lon} for node, (lon, lat) in pairs.items()}


def _join_directions(survey: Survey) -> None:
    """A link makes key for both ends, so an edge and its reverse are one link."""
    unmatched: dict[tuple[Site, Site], list[Span]] = {}
    kept = []
    for span in survey.spans:
        if not (reverses := unmatched.get(span.ends[::-1])):
            unmatched.setdefault(span.ends, []).append(span)
            kept.append(span)
        elif twin := next((other for other in reverses if other.settings == span.settings), None):
            reverses.remove(twin)
        else:
            complaint = "it differs from the edge that leads back; make them equal, or remove one"
            raise Refused(span.where, complaint)
    if joined := len(survey.spans) - len(kept):
        survey.notes.append(f"In {joined} cases, an edge and its reverse became one link.")
    survey.spans = kept
