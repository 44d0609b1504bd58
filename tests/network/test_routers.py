"""The routers `balanced` and `valiant`, against the linear program and against formulas."""

import networkx as nx
import numpy as np
import pytest
from best_routes import least_busiest_link
from helpers import MB, loads, run, send, us

import podsim
from podsim.network.routing import fixed_routes


def faulty(base, *faults, **more):
    return {"base": base, "faults": list(faults), **more}


def uneven(graph):
    random = np.random.default_rng(0)
    nx.set_edge_attributes(graph, {edge: 25e9 * 2 ** random.integers(4) for edge in graph.edges}, "bandwidth")
    return graph


def exchange_time(topology):
    """For each byte between a pair."""
    each = 100 * MB
    return run(topology, {"all_to_all": {"size": podsim.make_topology(topology).chips * each}}).time / each


GRIDS = [
    faulty("4x4", {"link": [0, 1]}),
    faulty("8", {"link": [0, 1], "speed": 0.5}),
    faulty("6x6", {"link": [0, 1], "speed": 0.1}, {"random_links": 3}),
    faulty("5x6-mesh", {"link": [14, 15]}, {"link": [2, 3], "speed": 0.3}),
    faulty("4x8-twisted", {"random_links": 2, "speed": 0.5}),
]
GRAPHS = [
    "dragonfly-32",
    "v8i-32",
    faulty("fat-tree-16", {"link": ["middle 0.0", "core 0.0"]}),
    faulty(nx.complete_graph(8), {"link": [0, 1]}),
    nx.random_regular_graph(3, 32, seed=1),
    nx.karate_club_graph(),
    nx.wheel_graph(20),
    nx.circulant_graph(12, [1, 5], nx.DiGraph),
    uneven(nx.random_regular_graph(4, 30, seed=2)),
    uneven(nx.complete_graph(12)),
]


@pytest.mark.parametrize(
    ("spec", "within"), [*((each, 1.04) for each in GRIDS), *((each, 1.1) for each in GRAPHS)]
)
def test_an_all_to_all_comes_close_to_the_linear_program(spec, within):
    assert 0.9999 <= exchange_time(spec) / least_busiest_link(podsim.make_topology(spec)) <= within


@pytest.mark.parametrize(
    ("base", "switch", "best"), [("v4-4x4x4", 7, 31 / 32), ("v4-4x4x8", 7, 1), ("v4-4x4x8", 40, 15 / 16)]
)
def test_a_failed_optical_switch_costs_little_more_than_the_cables_that_it_takes_from_a_cut(
    base, switch, best
):
    assert (
        0.98 * best <= exchange_time(base) / exchange_time(faulty(base, {"switch": switch})) <= best * 1.001
    )


@pytest.mark.parametrize("routing", ["balanced", "valiant"])
@pytest.mark.parametrize(
    "spec",
    [
        *GRIDS,
        *GRAPHS[::2],
        "3x4x5",
        faulty("fat-tree-16", {"random_links": 1, "speed": 0.5}, slices=3),
        faulty("3x3", {"link": [9, 10]}, slices=2),
    ],
    ids=str,
)
def test_every_route_leads_over_working_links_and_is_the_same_each_time(spec, routing):
    topology = podsim.make_topology({"base": spec, "routing": routing})
    pairs = np.random.default_rng(0).integers(topology.chips, size=(2, 60))
    sources, targets = pairs[:, pairs[0] != pairs[1]]
    first, counts, starts, links = topology.routes(sources, targets)
    wiring = topology.wiring
    for source, target, own in zip(sources, targets, map(range, first, first + counts), strict=True):
        routes = [links[starts[route] : starts[route + 1]] for route in own]
        for route in routes:
            assert [source, *wiring.target[route]] == [*wiring.source[route], target]
            assert wiring.bandwidth[route].all()
        alone = topology.routes(np.array([source]), np.array([target])).in_order()
        assert np.array_equal(alone.links, np.concatenate(routes))


def test_the_default_router_follows_the_network_and_its_faults():
    specs = ["4x4", faulty("4x4", {"chip": 1, "speed": 0.5}), GRIDS[0], GRIDS[1], "switch-4"]
    assert [podsim.make_topology(spec).router_name for spec in specs] == ["dimension_order"] * 2 + [
        "balanced"
    ] * 3


@pytest.mark.parametrize("routing", ["balanced", "dimension_order"])
@pytest.mark.parametrize(("base", "detours"), [("4x4", 3), ("8x8", 2), ("4x4x4", 5), ("6x6-mesh", 1)])
def test_a_message_round_a_dead_cable_fills_all_its_routes(base, detours, routing):
    """The detours take three hops, and share no link."""
    result = run(faulty(base, {"link": [0, 1]}) | {"routing": routing}, send(0, 1, 120 * MB))
    assert result.time == us(1200 / detours + 3)
    assert result.critical_path.limit.tolist() == ["link"] and "idle" not in " ".join(result.explanation)


@pytest.mark.parametrize("speed", [0.1, 0.5, 0.8, 0.99])
@pytest.mark.parametrize("base", ["4x4x4", "8x8", "6x6-mesh"])
def test_a_message_round_a_slow_cable_fills_a_link_and_loses_little(base, speed):
    result = run(faulty(base, {"link": [0, 1], "speed": speed}), send(0, 1, 100 * MB))
    busiest = (result.links.bytes / result.links.bandwidth).max()
    assert busiest + 1e-6 <= result.time * (1 + 1e-6) and result.time <= busiest + 3.01e-6 <= 1.02 * 1003e-6


def test_on_a_graph_too_a_detour_fills_all_its_routes():
    assert run(faulty(nx.complete_graph(6), {"link": [0, 1]}), send(0, 1, 100 * MB)).time == us(1000 / 4 + 2)


def test_a_slow_cable_that_nothing_can_replace_is_still_used():
    line = faulty("3-mesh", {"link": [0, 1], "speed": 0.1})
    assert run(line, send(0, 1)).time == us(101) and run(line, send(0, 2)).time == us(102)


def test_a_fault_leaves_traffic_along_another_axis_alone():
    step = {"all_to_all": {"size": 8 * MB, "over": "x"}}
    assert loads(run(faulty("8x8", {"link": [0, 1]}), step)) == loads(run("8x8", step))


def test_a_grid_too_large_for_a_table_still_goes_round_its_faults(monkeypatch):
    monkeypatch.setattr(fixed_routes, "MOST_GRID_CHIPS", 10)
    assert exchange_time(faulty("4x4", {"link": [0, 1], "speed": 0.01})) < 1.5 * exchange_time("4x4")


@pytest.mark.parametrize("shift", [1, 5, 16, 27])
def test_a_fat_tree_does_not_block_a_shift(shift):
    assert run("fat-tree-54", {"permute": {"size": 100 * MB, "shift": shift}}).time == us(1006, rel=0.02)


def permutation(targets):
    matrix = np.zeros((len(targets),) * 2, int)
    matrix[np.arange(len(targets)), targets] = 100 * MB
    return {"all_to_all": {"matrix": matrix}}


RANKS = np.arange(64)


@pytest.mark.parametrize(
    "targets",
    [
        (RANKS // 8 + 3) % 8 * 8 + (RANKS + 3) % 8,
        63 - RANKS,
        (RANKS + 1) % 64,
        np.random.default_rng(0).permutation(64),
    ],
)
def test_valiant_makes_any_permutation_cost_twice_uniform_traffic(targets):
    """Uniform traffic puts k / 8 of a chip's bytes on each link of a k x k torus."""
    result = run({"shape": "8x8", "routing": "valiant"}, permutation(targets))
    assert result.time == us(2 * 1000, rel=0.04)


def test_valiant_folds_exactly():
    scenario = {
        "topology": {"shape": "3x4x6", "routing": "valiant"},
        "program": [{"permute": {"size": MB, "over": "z", "shift": 2}}],
    }
    folded, whole = podsim.run(scenario), podsim.run(scenario, shortcuts=False)
    assert folded.time == whole.time and folded.links.equals(whole.links)


def test_a_sprayed_message_counts_as_one():
    """Two chips send to a third round one switch, which leaves no choice of its last link."""
    graph = nx.MultiGraph([(0, "s")] * 4 + [(1, "s"), (2, "s")])
    graph.nodes["s"]["switch"] = True
    both = {"parallel": [send(0, 2, 10 * MB, name="cut"), send(1, 2, 30 * MB, name="whole")]}
    assert run(graph, both).ops.set_index("name").end_s.to_dict() == {"cut": us(202), "whole": us(402)}


@pytest.mark.parametrize(
    ("shape", "slow"), [("3x6", "x"), ("3x6", "y"), ("4x8", "x"), ("4x8", "y"), ("5x10", "y")]
)
@pytest.mark.parametrize("rate", ["25 GB/s", "60 GB/s"])
def test_on_a_twisted_torus_a_fast_axis_relieves_a_slow_one(shape, slow, rate):
    spec = {"base": f"{shape}-twisted", "link": {"bandwidth": {slow: rate}}}
    best = least_busiest_link(podsim.make_topology(spec))
    assert best <= exchange_time(spec | {"routing": "balanced"}) < 1.05 * best < exchange_time(spec)
