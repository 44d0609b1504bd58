"""Networks that are no grid: the families, users' graphs, and what runs on them."""

import itertools
import json
from collections import Counter

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from helpers import MB, loads, run, send, us

import podsim
from podsim import InputError
from podsim.network.families import FAMILIES, Family, register_network
from podsim.network.metrics.hops import hop_metrics

EXCHANGE = {"all_to_all": {"size": 16 * MB}}
SWITCHED_HYPERX = {"graph": {"hyperx": {"shape": "3x4", "chips": 2}}}
SMALL = [
    "switch-9",
    "fat-tree-16",
    "fat-tree-36",
    "hyperx-3x4x2",
    SWITCHED_HYPERX,
    "dragonfly-72",
    "dragonfly-32",
]
SMALL += ["v8i-4", "v8i-12", "boardfly-32", "boardfly-96"]


def two_switches(trunks=2, **trunk):
    graph = nx.MultiGraph()
    graph.add_nodes_from(["left", "right"], switch=True)
    graph.add_edges_from((f"gpu{chip}", "left" if chip < 2 else "right") for chip in range(4))
    graph.add_edges_from([("left", "right")] * trunks, **trunk)
    return graph


def links_by_kind(topology):
    return Counter(topology.wiring.axis[topology.wiring.present].tolist())


@pytest.mark.parametrize(
    "spec",
    [
        *SMALL,
        "4x8-twisted",
        "3x6-twisted",
        "3x2x4x2",
        "2x2x2x2x2x3-mesh",
        {"base": "v8i-64", "faults": [{"random_links": 9}]},
    ],
    ids=str,
)
def test_hop_figures_are_networkx_s(spec):
    topology = podsim.make_topology(spec)
    chips, lengths = range(topology.chips), dict(nx.all_pairs_shortest_path_length(topology.to_networkx()))
    counts = Counter(lengths[a][b] for a in chips for b in chips if a != b)
    metrics = hop_metrics(topology)
    assert metrics.histogram == [counts[hops] for hops in range(max(counts) + 1)]
    one, other = map(topology.rank, metrics.farthest_pair)
    assert lengths[one][other] == max(counts)


def test_boardfly_has_what_google_published():
    pod = podsim.make_topology("v8i-pod")
    graph, board = pod.to_networkx(), np.arange(1152) // 4
    assert (pod.chips, hop_metrics(pod).diameter, max(dict(graph.out_degree).values())) == (1152, 7, 7)
    assert links_by_kind(pod) == {"board": 288 * 12, "group": 288 * 11, "global": 36 * 35}
    boards = {(board[a], board[b]) for a, b in graph.edges() if board[a] != board[b]}
    assert sum(a // 8 == b // 8 for a, b in boards) == 36 * 8 * 7
    assert len({(a // 8, b // 8) for a, b in boards if a // 8 != b // 8}) == 36 * 35


@pytest.mark.parametrize(
    ("name", "switches", "links", "bisection"),
    [
        ("switch-16", 1, {"chip": 32}, 8),
        ("fat-tree-54", 5 * 6**2 // 4, dict.fromkeys(["chip", "pod", "core"], 108), 27),
        ("hyperx-4x6", 0, {"x": 24 * 3, "y": 24 * 5}, 2 * 2 * 6),
        ("dragonfly-64", 32, {"chip": 128, "local": 32 * 3, "global": 8 * 7}, 4 * 4),
    ],
)
def test_families_have_their_papers_counts(name, switches, links, bisection):
    topology = podsim.make_topology(name)
    assert (topology.slice_switches, links_by_kind(topology)) == (switches, links)
    assert hop_metrics(topology).bisection.links == bisection


def test_an_all_to_all_round_one_switch():
    graph = nx.star_graph(16)
    graph.nodes[0]["switch"] = True
    assert run(graph, EXCHANGE).time == run("switch-16", EXCHANGE).time == us(150 + 2)
    assert podsim.make_topology(graph).route(0, 15) == [0, "switch 0", 15]


@pytest.mark.parametrize("name", ["8x8", "4x4x8", "5x6-mesh", "v4-4x4x8-twisted", "4x8x8"])
@pytest.mark.parametrize("bare", [False, True])
def test_a_torus_comes_back_from_networkx(name, bare):
    torus = podsim.make_topology({"base": name, "chip": None, "wrap": "mesh" not in name})
    graph = torus.to_networkx()
    if bare:
        graph = nx.empty_graph(torus.chips)
        graph.add_edges_from(torus.to_networkx().edges())
    before, after = hop_metrics(torus), hop_metrics(podsim.make_topology(graph))
    assert (after.histogram, after.bisection.links) == (before.histogram, before.bisection.links)
    large = {"all_to_all": {"size": 1000 * MB}}
    expected = run({"base": name, "chip": None, "wrap": "mesh" not in name}, large).time
    assert run(graph, large).time == pytest.approx(expected, rel=0.05)


def test_coordinates_give_the_axes():
    assert podsim.make_topology(nx.grid_2d_graph(3, 4)).slice_axes == {"x": 3, "y": 4}
    again = podsim.make_topology(podsim.make_topology("v8i-64").to_networkx())
    assert again.slice_axes == {"group": 2, "board": 8, "place": 4}
    holed = nx.grid_2d_graph(3, 4)
    holed.remove_node((1, 1))
    assert podsim.make_topology(holed).slice_axes == {"place": 11}


def test_parallel_cables_add_up_and_fail_together():
    direct = nx.MultiGraph([(0, 1)] * 3)
    assert run(direct, send(0, 1, 3 * MB)).time == us(10 + 1, rel=0.01)
    assert run(two_switches(4, bandwidth="10 GB/s"), send(0, 3, 4 * MB)).time == us(100 + 3)
    slow = {
        "graph": two_switches(4, bandwidth="10 GB/s"),
        "faults": [{"link": ["left", "right"], "speed": 0.5}],
    }
    assert run(slow, send(0, 3, 4 * MB)).time == us(200 + 3)


def test_an_edge_s_figures_come_before_its_kind_s_and_those_before_the_link_s():
    graph = nx.Graph([(0, 1, {"Bandwidth": 10e9}), (1, 2, {"axis": "far", "latency": "5 us"}), (2, 3)])
    topology = {"graph": graph, "link": {"bandwidth": {"far": "20 GB/s"}, "latency": "2 us"}}
    assert [run(topology, send(chip, chip + 1)).time for chip in range(3)] == [us(102), us(55), us(12)]


def test_a_directed_ring_goes_one_way():
    assert loads(run(nx.cycle_graph(4, nx.DiGraph), send(1, 0))) == dict.fromkeys(
        [(1, 2), (2, 3), (3, 0)], MB
    )


def test_each_axis_of_a_torus_has_its_own_link():
    pod = {
        "shape": "3x3x3x3",
        "link": {"bandwidth": {"X": "50 GB/s", "w": "25 GB/s"}, "latency": {"y": "3 us"}},
    }
    assert [run(pod, send(0, target)).time for target in (27, 9, 3, 1)] == [us(21), us(13), us(11), us(41)]


def test_a_twist_in_two_dimensions():
    """Camara et al., IEEE TPDS 2010: a 2a x a twisted torus has a diameter of a."""
    topology = podsim.make_topology("6x12-twisted")
    assert topology.route([5, 1], [0, 7]) == [61, 7]
    assert hop_metrics(topology).diameter == 6


@pytest.mark.parametrize("base", ["2x4", "fat-tree-8"])
@pytest.mark.parametrize("shortcuts", [True, False])
def test_an_oversubscribed_network_slows_a_slice_but_not_one_host(base, shortcuts):
    def time(ratio, step):
        network = {"bandwidth": "10 GB/s", "latency": 0, "oversubscription": ratio}
        pod = {"base": base, "slices": 3, "network": network}
        return podsim.run({"topology": pod, "program": [step]}, shortcuts=shortcuts).time

    everyone = {"permute": {"size": MB, "over": "slice", "shift": 1}}
    assert [time(ratio, everyone) for ratio in (1, 2, 8)] == [us(400), us(800), us(3200)]
    assert [time(ratio, send(0, 8)) for ratio in (1, 2, 8)] == [us(100), us(100), us(400)]


@pytest.mark.parametrize("write", [nx.write_graphml, None])
def test_files_give_the_graph_that_was_written(tmp_path, cli, write):
    graph = two_switches(bandwidth="20 GB/s", latency=3e-6)
    path = tmp_path / ("net.GraphML" if write else "net.json")
    write(graph, path) if write else path.write_text(json.dumps(nx.node_link_data(graph, edges="edges")))
    (tmp_path / "pod.yaml").write_text(f"graph: {path.name}")
    # Four messages of 4 MB share two cables.
    assert run(tmp_path / "pod.yaml", EXCHANGE).time == us(400 + 5, rel=0.005)
    figures = json.loads(cli("hops", path if write else tmp_path / "pod.yaml", "--json").out)["as_wired"]
    assert (figures["diameter"], figures["bisection_links"], figures["bisection_bandwidth"]) == (3, 2, 40e9)


def test_graphml_defaults_apply(tmp_path):
    (path := tmp_path / "net.graphml").write_text(
        """<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
        <key id="b" for="edge" attr.name="bandwidth" attr.type="string"><default>50 GB/s</default></key>
        <key id="s" for="node" attr.name="switch" attr.type="string"><default>False</default></key>
        <graph edgedefault="undirected"><node id="a"/><node id="hub"><data key="s">TRUE</data></node>
        <node id="b"/><edge source="a" target="hub"/><edge source="hub" target="b"/></graph></graphml>"""
    )
    assert run(path, send(0, 1)).time == us(20 + 2)


def with_node(graph, node, **data):
    graph.add_node(node, **data)
    return graph


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (nx.Graph([(0, 1), (2, 3)]), "cut apart into 2 parts: chips 0-1 | chips 2-3"),
        (nx.DiGraph([(0, 1), (1, 2)]), "give each cable both ways"),
        (nx.DiGraph([(0, 1), (1, 2), (2, 1)]), "2 parts.*both ways"),
        (with_node(nx.path_graph(2), "spare", switch=True), "no edge leads from .*spare"),
        (nx.Graph(), "no chips"),
        (with_node(with_node(nx.path_graph(2), 0, switch=True), 1, switch=1), "no chips"),
        (nx.Graph([(0, 1), (1, 1)]), "from 1 to 1 would carry nothing"),
        (nx.Graph([(0, 1, {"capacity": 5})]), "call it 'bandwidth'"),
        (nx.Graph([(0, 1, {"bandwidth_gbps": 5})]), "call it 'bandwidth', and put any unit"),
        (nx.Graph([(0, 1, {"Link delay (ms)": 5})]), "call it 'latency'"),
        (nx.Graph([(0, 1, {"bandwidth": "fast"})]), "edge from 0 to 1.*fast"),
        (nx.Graph([(0, 1, {"bandwidth": 0})]), "bandwidth of 0"),
        (with_node(nx.path_graph(3), 1, type="Switch"), "switch=True"),
        (with_node(nx.path_graph(3), 1, switch="maybe"), "true or false"),
        ({"graph": nx.Graph([(0, 1, {"latency": 0})]), "link": {"latency": 1}}, "its own latency"),
        ({"base": "switch-4", "routing": "dimension_order"}, "balanced or valiant"),
        ({"base": "switch-4", "wrap": False}, "torus or a mesh"),
        ({"base": "switch-4", "faults": [{"link": [0, "switch"]}]}, "cut the slice"),
        ({"base": "switch-4", "faults": [{"link": [0, "swich"]}]}, "did you mean 'switch'"),
        ({"base": "v8i-64", "link": {"latency": {"x": 0}}}, "board, group, global"),
        ({"graph": {"fat_tree": {"ports": 4, "pods": 5}}}, "fewer `pods`"),
        ({"graph": {"fat_tree": {"ports": 1000}}}, "limits are 16,384"),
        ({"graph": {"nodes": [{"id": 0}, {"id": 1}], "edges": [{"source": 0, "target": 7}]}}, "leads to 7"),
        ({"graph": {"nodes": [{"id": 0}, {"id": 0}], "edges": []}}, "give each its own"),
        ({"graph": "absent.graphml"}, "cannot read"),
        ({"graph": __file__}, "not valid GraphML"),
        ({"shape": "4x1", "link": {"bandwidth": {"y": "1 GB/s"}}}, "bandwidth.y: this axis has length 1"),
        ({"shape": "4x1", "link": {"latency": {"Y": 0}}}, "latency.y: this axis has length 1"),
        ("v8i-48", "groups of 32"),
        ("5x7-twisted", "k x 2k"),
    ],
)
def test_bad_networks_are_refused(spec, words):
    with pytest.raises(InputError, match=words):
        podsim.make_topology(spec)


@pytest.mark.parametrize(
    ("name", "same"),
    [
        ("v6e:2x4", "v6e-2x4"),
        ("ct5lp-hightpu-4t", "v5e-2x2"),
        ("ct5p-hightpu-4t", "v5p-2x2x1"),
        ("ct6e-standard-4t:4x8", "v6e-4x8"),
        ("tpu-v5-lite-podslice:4x4", "v5e-4x4"),
        ("V5p Fat Tree 16", {"chip": "v5p", "graph": {"fat_tree": {"ports": 4}}}),
        ("v8i-1152", "v8i-pod"),
    ],
)
def test_names(name, same):
    assert str(podsim.make_topology(name)) == str(podsim.make_topology(same))


@pytest.mark.parametrize(
    "topology",
    [
        {"graph": two_switches(bandwidth=np.float64(3e10)), "faults": [{"link": [0, "left"], "speed": 0.5}]},
        {"base": "v8i-8", "slices": 2, "network": {"oversubscription": 2}, "routing": "valiant"},
        nx.grid_2d_graph(2, 3),
        {"shape": "2x3x2x2", "link": {"bandwidth": {"w": "10 GB/s"}}},
    ],
)
@pytest.mark.thorough(every=2)
def test_a_result_is_saved_drawn_and_run_again(tmp_path, topology):
    result = run(topology, EXCHANGE)
    result.save(tmp_path / "out")
    loaded = podsim.load(tmp_path / "out")
    assert loaded.links.equals(result.links) and loaded.summary() == result.summary()
    assert podsim.run(loaded.scenario).time == result.time
    (drawn,) = (each for each in loaded.plot_links().axes[0].collections if each.get_gid() == "links")
    assert len(drawn.get_paths()) >= len(result.links)


def test_a_graph_is_compared_with_a_torus_and_a_mesh_of_its_size():
    table = podsim.compare({"topology": "switch-64", "program": [EXCHANGE]}).table
    assert table["diameter"].to_dict() == {"as_wired": 2, "torus": 6, "mesh": 9}
    assert table["time_s"]["as_wired"] == us(157.5 + 2)


def test_a_family_of_your_own(cli):
    @register_network("wheel")
    class Wheel(Family):
        chips: int

        def graph(self):
            return nx.wheel_graph(self.chips)

    try:
        assert run("wheel-9", send(1, 5)).time <= us(12).expected
        assert "wheel" in json.loads(cli("schema").out)["$defs"]["FamilyChoice"]["properties"]
    finally:
        FAMILIES.clear()


@pytest.mark.parametrize("size", ["10 kB", "1 MB"])
def test_speeds_on_every_edge_are_as_good_as_those_of_link(size):
    speed, step = {"bandwidth": "2 GB/s", "latency": "50 us"}, {"all_gather": {"size": size}}
    bare = nx.random_regular_graph(3, 16, seed=1)
    own = bare.copy()
    own.add_edges_from(bare.edges, **speed)
    assert run(own, step).time == run({"graph": bare, "link": speed}, step).time


def test_coordinates_survive_graphml_and_json(tmp_path):
    nx.write_graphml(nx.grid_2d_graph(3, 4), tmp_path / "grid.graphml")
    data = nx.node_link_data(podsim.make_topology("3x4").to_networkx(), edges="edges")
    (tmp_path / "grid.json").write_text(json.dumps(data))
    for name in ("grid.graphml", "grid.json"):
        assert podsim.make_topology(tmp_path / name).slice_axes == {"x": 3, "y": 4}


def test_a_blank_cell_of_an_edge_list_takes_the_default():
    cables = pd.DataFrame({"source": [0, 1], "target": [1, 2], "bandwidth": [1e9, None]})
    wiring = podsim.make_topology(nx.from_pandas_edgelist(cables, edge_attr=True)).wiring
    assert wiring.bandwidth[[*wiring.between(0, 1), *wiring.between(1, 2)]].tolist() == [1e9, 100e9]


def test_another_format_gets_advice(tmp_path):
    nx.write_gexf(nx.path_graph(3), tmp_path / "line.gexf")
    with pytest.raises(InputError, match="write_graphml"):
        podsim.make_topology(tmp_path / "line.gexf")


def test_gml_as_networkx_writes_it(tmp_path):
    nx.write_gml(two_switches(bandwidth="20 GB/s", latency=3e-6), tmp_path / "net.gml")
    assert run(tmp_path / "net.gml", EXCHANGE).time == us(400 + 5, rel=0.005)
    assert (
        podsim.make_topology(tmp_path / "net.gml").switches == podsim.make_topology(two_switches()).switches
    )


ZOO = """graph [
  node [ id 0 label "Z\u00fcrich" ]
  node [ id 1 label "Z\u00fcrich" ]
  edge [ source 0 target 1 LinkLabel "10 Mbps" LinkSpeedRaw 10000000.0 ping 2 ]
  edge [ source 0 target 1 LinkLabel "10 Mbps" LinkSpeedRaw 10000000.0 ping 2 ]
]"""


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"bandwidth": "LinkLabel"}, 0.4 + 1e-6),
        ({"bandwidth": {"name": "LinkSpeedRaw", "unit": "b/s"}}, 0.4 + 1e-6),
        ({"bandwidth": "LinkLabel", "latency": {"name": "ping", "unit": "ms"}}, 0.402),
        ({"ignore": ["LinkLabel", "LinkSpeedRaw"]}, 6e-6),
        (None, "'LinkLabel' is '10 Mbps', which looks like a bandwidth"),
        ({"ignore": "LinkLabel"}, "'LinkSpeedRaw' is 10000000.0, which looks like a bandwidth"),
        ({"bandwidth": "LinkSpeedRaw"}, "with no unit"),
        ({"bandwidth": {"name": "LinkSpeedRaw", "unit": "ms"}}, "'ms' is no unit of bandwidth"),
        ({"bandwidth": "Speed"}, "names 'Speed', which no edge has; they have LinkLabel"),
    ],
)
def test_edges_may_state_their_speeds_under_other_names(tmp_path, attributes, expected):
    (tmp_path / "zoo.gml").write_text(ZOO, encoding="utf-8")
    topology = {"graph": tmp_path / "zoo.gml", "edge_attributes": attributes}
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            podsim.make_topology(topology)
    else:
        assert run(topology, send(0, 1)).time == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    "data",
    [
        {"speed": 9},
        {"dataRate": 9},
        {"rate": 9},
        {"Gbps": 9},
        {"label": "9 Gbit/s"},
        {"RTT": 9},
        {"t": "9ms"},
    ],
)
def test_what_looks_like_a_speed_or_a_delay_is_never_dropped(data):
    with pytest.raises(InputError, match=f"{next(iter(data))!r} is .* would be ignored"):
        podsim.make_topology(nx.Graph([(0, 1, data | {"weight": 2, "error_rate": 0.1})]))


def narrowest_by_trying_all(graph, weight):
    chips = [node for node in graph if not graph.nodes[node].get("switch")]
    links = list(graph.to_directed().edges(data=weight, default=1))
    return min(
        sum(amount for a, b, amount in links if a in side and b not in side)
        for size in range(len(graph))
        for side in map(set, itertools.combinations(graph, size))
        if len(side.intersection(chips)) in (len(chips) // 2, (len(chips) + 1) // 2)
    )


@pytest.mark.parametrize("seed", range(24))
def test_a_small_graphs_bisection_is_the_narrowest_of_all(seed):
    rng, nodes = np.random.default_rng(seed), 10 + seed % 3
    graph = nx.gnm_random_graph(nodes, 12, seed, directed=seed % 4 == 1)
    nx.add_cycle(graph, rng.permutation(nodes).tolist())
    graph.add_nodes_from(range(seed % 5), switch=True)
    for *_, data in graph.edges(data=True):
        data["bandwidth"] = int(rng.integers(1, 1 + 9 ** (seed % 2))) * 10**9
    found = hop_metrics(podsim.make_topology(graph))
    assert (found.bisection.links, found.bisection.bandwidth, found.bisection.is_exact) == (
        narrowest_by_trying_all(graph, "cables"),
        narrowest_by_trying_all(graph, "bandwidth"),
        True,
    )


def test_the_bisection_of_one_way_links_that_balance():
    graph = nx.DiGraph((node, (2 * node + turn) % 12) for node in range(12) for turn in (0, 1))
    graph.remove_edges_from([(0, 0), (11, 11)])
    assert hop_metrics(podsim.make_topology(graph)).bisection.links == narrowest_by_trying_all(
        graph, "cables"
    )


def test_a_bisection_of_64_nodes_is_exact_and_a_larger_one_is_called_a_bound(cli, monkeypatch):
    """A hypercube's is half its nodes. Its labels are shuffled, to hide its axes."""
    cube = nx.convert_node_labels_to_integers(nx.hypercube_graph(6))
    shuffled = nx.empty_graph(np.random.default_rng(0).permutation(64).tolist())
    topology = podsim.make_topology(nx.compose(shuffled, cube))
    found = hop_metrics(topology)
    assert (found.bisection.links, found.bisection.is_exact) == (32, True)
    assert "an upper bound" in cli("hops", "hyperx-10x10").out and "bound" not in cli("hops", "16x16").out
    monkeypatch.setattr("podsim.network.metrics.bisection.MOST_STEPS", 1000)
    assert not hop_metrics(topology).bisection.is_exact


@pytest.mark.parametrize("chip", ["a", 1.5, None])
def test_a_route_is_asked_for_by_rank(chip):
    with pytest.raises(InputError, match="not a chip; give a chip's rank"):
        podsim.make_topology(nx.path_graph("abcd")).route(chip, 0)


def test_adaptive_routing_on_one_way_links_is_an_error_in_the_topology():
    with pytest.raises(InputError, match=r"^topology\.routing: adaptive routing needs a link each way"):
        run({"graph": nx.cycle_graph(4, nx.DiGraph), "routing": "adaptive"}, EXCHANGE, link_model="packet")
