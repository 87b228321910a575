import csv
import datetime
import io
import json
import re
from pathlib import Path

import networkx
import openpyxl
import pandas
import pytest
import topohub
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import qkdnet
from qkdnet import SettingsError, load_network
from qkdnet_lab.importing.importer import Sources, import_network

SPANS = "from,to,name,length_km,loss_db\nGraz,Leoben,mur,61.5,14.2\nLeoben,Zürich,,120.25,26\n"
SITES = "name,lat,lon\nGraz,47.07,15.44\nLeoben,47.38,15.09\nZürich,47.37,8.54\n"


@pytest.fixture
def imported(tmp_path):
    def run(content, name="spans.csv", sites=None, demands=None, encoding=None, **options):
        paths = []
        for file, text in ((name, content), ("sites.csv", sites), ("demands.csv", demands)):
            paths.append(text and tmp_path / file)
            if text:
                paths[-1].write_bytes(text if isinstance(text, bytes) else text.encode())
        (out := tmp_path / "net.yaml").unlink(missing_ok=True)
        network, notes = import_network(Sources(*paths, encoding), out, **options)
        assert load_network(out) == network
        return network, " ".join(notes)

    return run


def links_of(network):
    return [(link.id, link.between, link.length_km, link.loss_db) for link in network.links]


CLEAN = [
    ("mur", ("Graz", "Leoben"), 61.5, 14.2),
    ("Leoben-Zürich", ("Leoben", "Zürich"), 120.25, 26),
]


@pytest.mark.parametrize(
    "text",
    [
        SPANS,
        SPANS.replace(",", ";").replace(".", ","),
        SPANS.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        ("\ufeffsep=,\nOur spans, 2026\n\n" + SPANS.replace("\n", "\n,,,,\n\n")),
        SPANS.replace("from,to,name,length_km,loss_db", "Site A,SITE B,Link,Length (km),Loss [dB]"),
        SPANS.replace("length_km,loss_db", "DistanceKm,loss in dB @1550 nm"),
        SPANS.replace("length_km", "Length (m)")
        .replace("61.5", "61500")
        .replace("120.25", "120 250"),
        SPANS.replace("length_km,loss_db", "length,loss\n,,,km,dB"),
        SPANS.replace("61.5", '"61,5 km"').replace("Leoben,Z", " leoben , Z"),
        SPANS.replace("14.2\n", "14.2\nfrom,to,name,length_km,loss_db\n"),
        SPANS.replace("Zürich", "Zu\u0308rich").replace("\n", ",\n"),
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(imported, text):
    network, _ = imported(text)
    assert links_of(network) == CLEAN
    assert network.nodes["Zürich"].saes == ("Zürich-app",)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("from;to;km\na;b;1,200\n", "row 2: '1,200' under 'km' is in doubt"),
        ("from;to;km\na;b;1.5\nb;c;2,5\nc;d;1.200", "row 4: '1.200' .* in doubt"),
        ("from,to,km,loss\na,b,12,3\nb,c,12,5,", "row 3: it has 5 cells"),
        ("from,to,km\na,b,12,5", "row 2: it has 4 cells"),
        ("from,to,km\na,b,n/a", "row 2: 'n/a' under 'km' is not a number"),
        ("from,to,km\na,b,-4", "row 2: length_km: must be from 0"),
        ("from,to,km\na,b,1400", "row 2: it is 1,400 km long, and the limit is 1,000 km"),
        ("from,to,km\na,b,4\nb,c,", "row 3: this span has no length"),
        ("from,to,lunghezza\na,b,4", "row 2: this span has no length"),
        ("from,to,km\na,b,4\nTotal,,4", "row 3: there is nothing under 'to'"),
        ("from,to,km\na,A,4", "row 2: both ends are 'a'"),
        ("from,to,km\na,b,4\nb,a,4", "row 3: it says the same as row 2"),
        ("from,to,km\nSt. Veit,b,4\nb,St Veit,5", "row 3: 'St Veit' may be 'St. Veit'"),
        ("from,to,name\na,b,x\nb,c,x", "row 3: the name 'x' is also at"),
        ("from,to,length,distance\na,b,1,2", "row 1: 'length' and 'distance' could each be"),
        ("from,to,length (yd)\na,b,1", "row 1: the unit of"),
        ("from;to;km;loss\na;b;50;0,22", "row 2: no fibre loses so little"),
        ("from,to,rated rate (kB/s),rated loss\na,b,2,3", "row 1: the unit of"),
        ("from,to,loss 1310 nm (dB)\na,b,20", "row 2: this span has no length"),
        ("from,to,attenuation\na,b,0.3", "row 1: 'attenuation' may be in dB or in dB/km"),
        ('from,to,km\na,"b,4\nc,d,5', "row 2: .*check its quotes"),
        ("where,whither\nx,y", "there is no table of spans"),
        ("from,to\nZürich,b".encode("cp1252"), "line 2: .*--encoding cp1252"),
        ("from,to\n" + "".join(f"n{i},n{i + 1}\n" for i in range(200)), "201 nodes, .* is 200"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused_with_its_row(imported, tmp_path, text, words):
    with pytest.raises(SettingsError, match=f"spans.csv[,:] .*{words}|spans.csv[,:] {words}"):
        imported(text)
    assert not (tmp_path / "net.yaml").exists()


def test_the_other_numbers_settle_a_decimal_mark(imported):
    network, _ = imported("from;to;km\na;b;12,345\nb;c;7,5".encode("cp1252"), encoding="cp1252")
    assert [link.length_km for link in network.links] == [12.345, 7.5]


def test_all_that_is_left_out_or_changed_is_said(imported):
    spans = "Title\nfrom,to,owner,length\nGraz,Leoben (Ost),us,5\ngraz,Leoben (Ost),them,6\n"
    network, notes = imported(spans, sites="site,lat,lon\nGraz,47,15\nLeoben (Ost),,\nWien,48,16")
    assert [link.id for link in network.links] == ["Graz-Leoben Ost", "Graz-Leoben Ost-2"]
    for said in ("title: 1", "'owner'", "read in km", "'graz' as 'Graz'", "is 'Leoben Ost'"):
        assert said in notes
    assert "No span reaches: 'Wien'" in notes


def test_sites_give_positions_and_so_lengths(imported):
    sites = "ID;Name;Lat;Lon;SAEs\nG;Graz;47°00'N;15,5 W;a, b\nL;Linz;48;-15,5;\n"
    network, _ = imported("from,to\nG,linz", sites=sites)
    assert network.links[0].length_km == 166.79
    assert network.nodes["Graz"].saes == ("Graz-app", "a", "b")
    with pytest.raises(SettingsError, match="row 2: 'Lintz' is not one of the sites; did you mean"):
        imported("from,to\nG,Lintz", sites=sites)


def test_a_long_span_is_divided_evenly(imported):
    network, notes = imported(SPANS, sites=SITES, max_km=50)
    assert [(k.id, k.length_km, k.loss_db) for k in network.links[:2]] == [
        ("mur.1", 30.75, 7.1),
        ("mur.2", 30.75, 7.1),
    ]
    assert sum(link.length_km for link in network.links[2:]) == pytest.approx(120.25, abs=1e-3)
    assert (len(network.links), "added: 3" in notes) == (5, True)
    middle = network.nodes["mur-1"].position
    assert (middle.lat, middle.lon) == pytest.approx((47.225, 15.265), abs=0.002)


def test_demands_and_shared_settings_reach_the_file(imported):
    demands = "from,to,master,every (min),rate (kb/s)\nGraz,Zürich,enc-1,2,\nLeoben,Graz,,,1.5"
    changes = {"device.rated.key_rate_bps": "2000", "device.rated.loss_db": "12", "auth": "Falcon"}
    network, _ = imported(SPANS, demands=demands, changes=changes)
    assert [(d.master, d.slave, d.rate_bps) for d in network.demands] == [
        ("enc-1", "Zürich-app", 256 / 120),
        ("Leoben-app", "Graz-app", 1500),
    ]
    assert {(link.auth, link.block_bits) for link in network.links} == {("falcon-512", 100_000)}


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_a_workbook_may_hold_all_three_tables(imported):
    spans, sites = ([*csv.reader(text.splitlines())] for text in (SPANS, SITES))
    needs = [["from", "to", "every_s"], ["Graz", "Leoben", 60]]
    book = workbook(Notes=[["name"], ["Ann"]], A=sites, B=[["Spans"], [], *spans], C=needs)
    network, notes = imported(book, "net.xlsx")
    assert (links_of(network), len(network.demands)) == (CLEAN, 1)
    assert network.nodes["Graz"].position.lon == 15.44
    assert "sheets were not used: 'Notes'" in notes


@pytest.mark.parametrize(
    ("cell", "words"),
    [("#REF!", "not a number"), ("=1+1", "not a number"), (datetime.date(2026, 5, 12), "a date")],
)
def test_a_spreadsheets_errors_do_not_pass_for_blanks(imported, cell, words):
    book = workbook(Spans=[["from", "to", "km", "loss"], [101, 102, 5, cell]])
    with pytest.raises(SettingsError, match=f"sheet 'Spans', row 2: .*{words}"):
        imported(book, "net.xlsx")


def test_an_open_document_spreadsheet(imported):
    pandas.read_csv(io.StringIO(SPANS)).to_excel(file := io.BytesIO(), engine="odf", index=False)
    assert links_of(imported(file.getvalue(), "net.ods")[0]) == CLEAN


def graph_file(kind, graph):
    if kind == "json":
        return json.dumps(networkx.node_link_data(graph, edges="links"))
    return "\n".join(getattr(networkx, f"generate_{kind}")(graph))


@pytest.mark.parametrize("kind", ["gml", "graphml", "json"])
def test_a_graph_keeps_its_parallel_edges_and_its_namesakes(imported, kind):
    graph = networkx.MultiGraph()
    graph.add_node(0, name="Zürich", Latitude=47.0, Longitude=8.0)
    graph.add_node(1, name="Bern", Latitude=46.0, Longitude=8.0)
    graph.add_node(2, name="Bern", Latitude=46.5, Longitude=7.0, Country="CH")
    graph.add_edges_from([(0, 1, {"length_km": 99.5}), (0, 1), (1, 2, {"loss_db": 3.0}), (2, 2)])
    text = graph_file(kind, graph).replace("multigraph 1", "")  # as in the Topology Zoo
    network, notes = imported(text, f"net.{kind}")
    assert [(k.id, k.length_km) for k in network.links[:2]] == [
        ("Zürich-Bern", 99.5),
        ("Zürich-Bern-2", 166.79),
    ]
    assert (network.links[2].between, network.links[2].loss_db) == (("Bern", "Bern-2"), 3)
    assert ("'Country'" in notes, "to itself" in notes) == (True, True)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.gml", "graph [ node [ id 0 ] node [ id 1 ] edge [ source 1 target 0 ] ]"),
        (
            "a.graphml",
            '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
            '<graph edgedefault="undirected">'
            '<node id="0"/><node id="1"/><edge source="1" target="0"/></graph></graphml>',
        ),
        (
            "a.json",
            '{"nodes": [{"id": 0, "pos": [0.1, 0.9]}, {"id": 1, "pos": [-1, 0]}], '
            '"edges": [{"source": 1, "target": 0}]}',
        ),
    ],
)
def test_an_edges_source_sends_and_a_drawing_gives_no_length(imported, name, text):
    network, notes = imported(text, name)
    assert (links_of(network), "default length" in notes) == ([("1-0", ("1", "0"), 25, None)], True)


def test_an_edge_and_its_reverse_are_one_link_unless_they_differ(imported):
    graph = networkx.DiGraph([("a", "b", {"dist": 5}), ("b", "a", {"dist": 5})])
    assert len(imported(graph_file("json", graph), "net.json")[0].links) == 1
    graph["b"]["a"]["dist"] = 6
    with pytest.raises(SettingsError, match="from 'b' to 'a': it differs"):
        imported(graph_file("json", graph), "net.json")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.gml", "graph [ node [ id 0 ] edge [ source 0 target 7 ] ]"),
        ("a.gml", "graph [ node 5 ]"),
        ("a.graphml", "<graphml><graph>"),
        ("a.json", '{"nodes": [{"id": 1}, {"id": 2}], "links": [{"source": 1, "target": 3}]}'),
        ("a.json", '{"nodes": [{"id": 1}, {"id": 1}], "links": []}'),
        ("a.json", '{"nodes": [1], "links": [2]}'),
        ("a.json", "[" * 5000),
        ("a.xlsx", "from,to"),
        ("a.ods", "from,to"),
        ("a.pdf", "from,to"),
    ],
)
def test_a_damaged_file_is_refused_by_name(imported, name, text):
    with pytest.raises(SettingsError, match=rf"{name}: (not valid|cannot be opened|its name)"):
        imported(text, name)


@settings(max_examples=40)
@given(st.lists(st.text(min_size=1, max_size=70), min_size=2, max_size=4))
def test_any_names_give_a_file_that_reads_back(tmp_path_factory, names):
    nodes = [{"id": number, "name": name} for number, name in enumerate([*names, "no", "1.500"])]
    edges = [{"source": 0, "target": number, "dist": 1.125} for number in range(1, len(nodes))]
    (source := tmp_path_factory.mktemp("names") / "g.json").write_text(
        json.dumps({"nodes": nodes, "edges": edges})
    )
    network, _ = import_network(Sources(source), source.with_name("net.yaml"))
    assert (len(network.nodes), len(network.links)) == (len(nodes), len(edges))
    assert [node.saes for node in network.nodes.values()] == [(f"{n}-app",) for n in network.nodes]


def test_every_sndlib_and_topology_zoo_network_imports_or_is_past_a_limit(tmp_path):
    data, refused = Path(topohub.__file__).with_name("data"), []
    paths = [*data.glob("sndlib/*.json"), *data.glob("topozoo/*.json")]
    for path in paths:
        graph = json.loads(path.read_text(encoding="utf-8"))
        try:
            network, _ = import_network(Sources(path), tmp_path / f"{path.stem}.json")
        except SettingsError as error:
            refused += str(error).splitlines()
            assert max(edge["dist"] for edge in graph["edges"]) > 1000
        else:
            assert len(network.nodes) == len(graph["nodes"])
            lengths = sorted(link.length_km for link in network.links)
            assert lengths == sorted(edge["dist"] for edge in graph["edges"])
    assert len(paths) == 229
    assert [line for line in refused if not re.search("the limit is 1,000 km", line)] == []


def test_the_command_keeps_a_file_that_was_there(tmp_path):
    (tmp_path / "spans.csv").write_text(SPANS, encoding="utf-8")
    (tmp_path / "net.yaml").write_text("edited by hand")
    done = qkdnet("import", "spans.csv", "--out", "net.yaml", cwd=tmp_path)
    assert done.stdout == "Wrote 3 nodes, 2 links and 0 demands to net.yaml\n"
    assert "net.earlier-1.yaml" in done.stderr
    assert (tmp_path / "net.earlier-1.yaml").read_text() == "edited by hand"
    assert qkdnet("import", "spans.csv", "--out", "spans.csv", cwd=tmp_path).returncode == 2
