"""`auto` on networks that are no torus: against the named algorithms, and against the bandwidth bound."""

import networkx as nx
import numpy as np
import pytest
from graphs import servers, shuffled
from helpers import MB, loads, pod, run, us

import podsim
from podsim.collectives import ALGORITHMS, Group

KINDS = ["all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce", "all_to_all"]
SMALL = ["switch-13", "fat-tree-16", "dragonfly-72", "hyperx-3x4", "boardfly-32", "v8i-16"]


def time_of(topology, kind, size, algorithm="auto", **more):
    return run(topology, {kind: {"size": size, "algorithm": algorithm, **more}}).time


def through_the_weakest_chip(topology, size):
    network = podsim.make_topology(topology)
    rates = np.bincount(network.wiring.source, network.wiring.bandwidth)[: network.chips]
    return size * (1 - 1 / network.chips) / rates.min()


@pytest.mark.parametrize("seed", range(24))
def test_auto_is_as_fast_as_any_named_algorithm(seed):
    random = np.random.default_rng(seed)
    specs = [*({"base": name} for name in SMALL), {"graph": shuffled("4x4")}, {"graph": servers(4, 4)}]
    spec = specs[seed % len(specs)] | {"faults": [{"random_links": 1, "speed": 0.3}] * (seed % 3 == 0)}
    kind, size = str(random.choice(KINDS)), int(10 ** random.uniform(2, 8.5))
    group = {"chips": random.permutation(12)[:9].tolist()} if random.random() < 0.3 else {}
    named = [name for name, algorithm in ALGORITHMS.items() if kind in algorithm.kinds]
    named = [name for name in named if name != "spanning_trees"]  # Those are for `best` alone.
    best = min(time_of(spec, kind, size, name, **group) for name in named)
    assert time_of(spec, kind, size, **group) <= 1.03 * best


@pytest.mark.parametrize(
    "spec",
    [
        "switch-199",
        "fat-tree-128",
        "dragonfly-342",
        "hyperx-12x12",
        "boardfly-256",
        {"base": "boardfly-128", "faults": [{"random_links": 2}]},
        {"graph": shuffled("6x6x6")},
        {"graph": shuffled("fat-tree-54")},
        {"graph": nx.random_regular_graph(5, 150, seed=0)},
        pod("4x4x4x4", bandwidth={"x": "25 GB/s", "y": "100 GB/s", "z": "50 GB/s", "w": "200 GB/s"}),
    ],
    ids=lambda spec: str(spec)[:30],
)
@pytest.mark.thorough(every=3)
def test_a_large_all_reduce_comes_near_the_bound(spec):
    size = 4000 * MB
    assert 1 <= time_of(spec, "all_reduce", size) / (2 * through_the_weakest_chip(spec, size)) < 1.15


def test_auto_takes_a_ring_where_gossip_would_crowd_a_narrow_cut():
    cliques = {"graph": nx.connected_caveman_graph(25, 8)}
    times = [time_of(cliques, "all_reduce", 500 * MB, name) for name in ("auto", "snake", "gossip")]
    assert times[0] == times[1] < 0.9 * times[2]


@pytest.mark.parametrize("name", ["switch-64", "hyperx-8x8", "boardfly-64"])
def test_a_large_broadcast_comes_near_the_bound(name):
    assert 1 <= time_of(name, "broadcast", 1000 * MB) / through_the_weakest_chip(name, 1000 * MB) < 1.2


@pytest.mark.parametrize("name", ["switch-200", "fat-tree-250", "hyperx-4x8", "boardfly-256"])
@pytest.mark.parametrize("kind", KINDS[:5])
def test_a_tiny_buffer_takes_at_most_twice_the_diameter(name, kind):
    graph = podsim.make_topology(name).to_networkx()
    hops = max(length for node, length in nx.shortest_path_length(graph, 0).items() if isinstance(node, int))
    assert 1 <= time_of(name, kind, 8) / (hops * 1e-6) < 2.02


@pytest.mark.parametrize("kind", KINDS)
def test_up_to_128_chips_a_tiny_buffer_crosses_a_fat_tree_once(kind):
    assert time_of("fat-tree-128", kind, 128) == us(6, rel=0.05)


def test_a_fully_connected_axis_takes_one_step_over_all_its_links():
    assert time_of("hyperx-4x8", "all_gather", 8 * MB, over="y") == us(10 + 1)


@pytest.mark.parametrize("name", ["8x8", "4x4x8", "6x10-mesh", "boardfly-128", "hyperx-4x4"])
def test_a_snake_finds_a_ring_of_single_hops_among_shuffled_ranks(name):
    graph = shuffled(name)
    chips = len(graph)
    used = nx.DiGraph(
        list(loads(run({"graph": graph}, {"all_gather": {"size": 2 * chips, "algorithm": "snake"}})))
    )
    assert nx.is_isomorphic(used, nx.cycle_graph(chips).to_directed())


def test_the_tiers_of_a_bare_graph_are_found():
    for graph, tiers in (shuffled("fat-tree-54"), (6, 3, 3)), (servers(3, 8), (3, 8)):
        network = podsim.make_topology(graph)
        layout = Group(network, np.arange(network.chips)[None]).geometry.layout
        assert layout.shape == (1, *tiers)
        nearest = layout.reshape(-1, tiers[-1])
        assert (network.hops(nearest[:, :1].repeat(tiers[-1] - 1), nearest[:, 1:].ravel()) == 2).all()


def test_a_broadcast_leaves_a_server_by_all_its_rails():
    one_rail = 1000 * MB / 50e9
    assert time_of({"graph": servers(4, 8)}, "broadcast", 1000 * MB) < 0.4 * one_rail


def test_a_narrow_bridge_carries_each_shard_once():
    graph = nx.barbell_graph(4, 0)
    graph.edges[3, 4]["bandwidth"] = 1e9
    result = run({"graph": graph}, {"all_gather": {"size": 8 * 12 * MB, "algorithm": "gossip"}})
    assert loads(result)[3, 4] == 4 * 12 * MB


def test_ideal_links_go_round_a_dead_cable_at_the_cost_of_one_link():
    faulty = pod("8x8", faults=[{"link": [9, 10]}])
    assert 1 <= time_of(faulty, "all_gather", 1000 * MB) / through_the_weakest_chip(faulty, 1000 * MB) < 1.03
