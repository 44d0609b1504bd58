import networkx as nx
import numpy as np
import pytest
from helpers import MB, loads, pod, run, send, us

import podsim
from podsim.cost.loads import link_loads
from podsim.network import Messages
from podsim.network.metrics.hops import hop_metrics

SHAPES = [
    "1",
    "2",
    "9",
    "4x6",
    "5x3",
    "2x3x4",
    "4x4x4",
    "3x5-mesh",
    "v5e-2x16",
    "4x4x8-twisted",
    "8x4x8-twisted",
]
FAULTY = {"shape": "4x5x3", "faults": [{"random_links": 25}]}


@pytest.mark.parametrize(
    ("shape", "kind", "diameter", "mean", "cables"),
    [
        ("8x8", "torus", 8, 4.0635, 16),
        ("8x8", "mesh", 14, 5.3333, 8),
        ("4x4x4", "torus", 6, 3.0476, 32),
        ("4x4x4", "mesh", 9, 3.8095, 16),
        ("4x4x8", "twisted", 6, 440 / 127, 64),
        ("4x8x8", "twisted", 6, 1104 / 255, 128),
        ("5x5", "torus", 4, 2.5, 12),
    ],
)
def test_hops_command(cli, shape, kind, diameter, mean, cables):
    found = cli("hops", shape, "--json").json[kind]
    assert (found["diameter"], found["bisection_links"]) == (diameter, cables)
    assert found["mean_hops"] == pytest.approx(mean, abs=5e-5)


def test_hops_compares_several_shapes(cli):
    flat, cube = cli("hops", "64x64", "16x16x16", "--json").json["shapes"]
    assert (flat["torus"]["diameter"], cube["torus"]["diameter"]) == (64, 24)
    assert "bisection cables" in cli("hops", "64x64", "v5e-8x16", "1").out


def test_hops_shows_faults(cli):
    outcome = cli("hops", "8", "--set", "faults=[{link: [0, 1]}]")
    assert "1 dead" in outcome.out
    assert cli("hops", "8", "--set", "faults=[{link: [0, 1]}]", "--json").json["torus"]["diameter"] == 7


@pytest.mark.parametrize(("shape", "gain"), [("4x4x8", 128 / (440 / 6)), ("4x8x8", 256 / 184)])
def test_ideal_gain_of_a_twist(cli, shape, gain):
    found = cli("hops", shape, "--json").json
    assert found["twisted"]["all_to_all_bandwidth"] / found["torus"]["all_to_all_bandwidth"] == pytest.approx(
        gain
    )


@pytest.mark.parametrize("spec", [*SHAPES, FAULTY])
def test_metrics_agree_with_networkx(spec):
    topology = podsim.make_topology(spec)
    graph, metrics = topology.to_networkx(), hop_metrics(topology)
    hops = dict(nx.all_pairs_shortest_path_length(graph))
    assert (
        metrics.histogram[1:] == np.bincount([n for row in hops.values() for n in row.values()])[1:].tolist()
    )
    first, second = map(topology.rank, metrics.farthest_pair)
    assert hops[first][second] == nx.diameter(graph)


@pytest.mark.parametrize("spec", [*SHAPES[1:], FAULTY])
def test_every_route_in_dimension_order_is_a_shortest_path(spec):
    topology = podsim.make_topology({"base": spec, "routing": "dimension_order"})
    hops = dict(nx.all_pairs_shortest_path_length(topology.to_networkx()))
    pairs = np.random.default_rng(0).integers(topology.chips, size=(2, 2000))
    sources, targets = pairs[:, pairs[0] != pairs[1]]
    first, counts, starts, links = topology.routes(sources, targets)
    wiring = topology.wiring
    for source, target, own in zip(sources, targets, map(range, first, first + counts), strict=True):
        routes = {tuple(links[starts[route] : starts[route + 1]]) for route in own}
        assert len(routes) == len(own) > 0
        for route in map(list, routes):
            assert [source, *wiring.target[route]] == [*wiring.source[route], target]
            assert wiring.bandwidth[route].all() and len(route) == hops[source][target]


def test_a_plain_torus_is_networkx_s_grid():
    graph = podsim.make_topology("3x4x5").to_networkx()
    places = dict(graph.nodes(data="coordinates"))
    expected = nx.grid_graph([5, 4, 3], periodic=True).to_directed()
    assert {(places[a], places[b]) for a, b in graph.edges} == set(expected.edges)
    assert sum(wrap for *_, wrap in graph.edges(data="wrap")) == 2 * (20 + 15 + 12)


def test_a_short_axis_s_wrap_shifts_the_long_ones():
    topology = podsim.make_topology("v4-4x8x8-twisted")
    assert topology.neighbours[topology.rank([3, 1, 6]), 0] == topology.rank([0, 5, 2])
    assert topology.neighbours[topology.rank([3, 7, 6]), 2] == topology.rank([3, 0, 6])


@pytest.mark.parametrize("shape", ["1x4", "2x2"])
def test_wrap_on_a_side_of_one_or_two_adds_no_link(shape):
    assert podsim.make_topology(shape).to_networkx().number_of_edges() == 8


@pytest.mark.parametrize(
    ("name", "wrap"),
    [
        ("v5e-4x4", (False, False)),
        ("v5e-8x16", (False, True)),
        ("v6e-16x16", (True, True)),
        ("v4-2x4x4", (False, False, False)),
        ("v4-4x4x4", (True, True, True)),
        ("v3-32x32", (True, True)),
        ("v3-8x32", (False, False)),
    ],
)
def test_presets_wrap_as_real_slices_do(name, wrap):
    assert podsim.make_topology(name).wrap == wrap


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("v5p-128", (4, 4, 4)),
        ("v5p-8", (2, 2, 1)),
        ("v4-32", (2, 2, 4)),
        ("v4-64", (2, 4, 4)),
        ("V5P-256", (4, 4, 8)),
        ("v6e-256", (16, 16)),
        ("v5litepod-8", (2, 4)),
        ("v3-2048", (32, 32)),
    ],
)
def test_cloud_names(name, shape):
    assert podsim.make_topology(name).shape == shape


@pytest.mark.parametrize(("shape", "wrap", "busiest"), [(8, True, 8), (8, False, 16), (6, True, 4.5)])
def test_busiest_link_with_a_megabyte_between_every_pair(shape, wrap, busiest):
    result = run(pod(shape, wrap), {"all_to_all": {"size": shape * MB}})
    assert result.summary()["busiest_link_bytes"] == busiest * MB


def test_a_route_goes_round_a_dead_cable():
    result = run(pod(8, faults=[{"link": [0, 1]}]), send(0, 1))
    assert result.time == us(17)
    assert len(loads(result)) == 7


def test_a_partition_names_its_parts():
    with pytest.raises(podsim.InputError, match=r"2 parts: chips 0, 5-7 \| chips 1-4"):
        podsim.make_topology(pod(8, faults=[{"link": [0, 1]}, {"link": [4, 5]}]))


def test_a_switch_takes_one_cable_from_every_cube():
    cables = [
        podsim.make_topology({"shape": "8x8x8", "faults": [{"switch": n}]}).cable_speeds for n in range(48)
    ]
    assert {len(dead) for dead in cables} == {8}
    assert len(set().union(*cables)) == 8 * 48


def test_random_faults_follow_the_seed():
    drawn = [set(podsim.make_topology(FAULTY, seed).cable_speeds) for seed in (0, 0, 1)]
    assert drawn[0] == drawn[1] != drawn[2]
    assert len(drawn[0]) == 25


@pytest.mark.parametrize("spec", ["7", "4x6", "2x3x4-mesh", "4x4x8-twisted", {"shape": "2x6", "wrap": ["y"]}])
def test_adding_up_by_stretch_equals_walking_every_route(spec):
    topology = podsim.make_topology(spec)
    sources, targets = np.nonzero(~np.eye(topology.chips, dtype=bool))
    messages = Messages(sources, targets, np.random.default_rng(0).integers(1, 1000, len(sources)))
    by_stretch, walked = (link_loads(topology, [messages], are_many) for are_many in (True, False))
    assert np.array_equal(by_stretch, walked)
    assert walked.bytes.sum() == messages.sizes @ topology.hops(sources, targets)


def test_a_route_lists_its_nodes():
    assert podsim.make_topology("4x5").route([0, 0], [1, 3]) == [0, 5, 9, 8]
    assert podsim.make_topology("4x5-mesh").route(0, 8) == [0, 5, 6, 7, 8]
    assert podsim.make_topology("4x5").route(3, 3) == [3]
    between = podsim.make_topology({"shape": 2, "slices": 2}).route(0, 3)
    assert (between[0], between[-1], len(between)) == (0, 3, 5)
