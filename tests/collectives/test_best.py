"""`best` and `best_possible_s`, against formulas, the linear program and every named algorithm."""

import networkx as nx
import numpy as np
import pytest
from best_routes import least_busiest_link
from helpers import MB, run, us
from random_collectives import random_faults, random_pod, random_step

import podsim
from podsim.collectives import ALGORITHMS

GB = 1000 * MB
KINDS = ["all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce", "all_to_all"]
GRAPHS = ["switch-6", "fat-tree-16", "boardfly-32", "hyperx-3x4", nx.petersen_graph(), nx.wheel_graph(9)]


def kautz(letters, length):
    """A directed graph in which no link has a reverse but by chance."""
    graph = nx.complete_graph(letters, nx.DiGraph)
    for _ in range(length - 1):
        graph = nx.line_graph(graph)
    return nx.convert_node_labels_to_integers(graph, ordering="sorted")


def best_possible(result):
    return result.ops.best_possible_s.item()


def times_by_name(topology, kind, step, seed=0):
    names = [name for name in ALGORITHMS if ALGORITHMS.is_built_in(name) and kind in ALGORITHMS[name].kinds]
    return {
        name: run(topology, {kind: step | {"algorithm": name}}, seed=seed).time
        for name in [*names, "auto", "best"]
    }


@pytest.mark.parametrize(("name", "links"), [("8x8-mesh", 224), ("8x8", 256)])
def test_an_all_reduce_moves_two_buffers_for_all_chips_but_one(name, links):
    result = run(name, {"all_reduce": {"size": 4 * GB, "algorithm": "best"}})
    assert best_possible(result) == pytest.approx(2 * 63 * 4 * GB / links / 100e9)
    assert best_possible(result) <= result.time <= 1.1 * best_possible(result)


@pytest.mark.parametrize(
    ("topology", "chips", "messages"),
    [(nx.hypercube_graph(3), 8, 4), (nx.complete_bipartite_graph(4, 4), 8, 2.5), ("3x3x3", 27, 9)],
)
def test_an_all_to_all_fills_every_link_of_a_symmetric_network(topology, chips, messages):
    assert best_possible(run(topology, {"all_to_all": {"size": chips * 100 * MB}})) == us(messages * 1000)


@pytest.mark.parametrize("topology", [*GRAPHS, "3x5-mesh", "4x8-twisted", kautz(3, 3)])
def test_no_routes_beat_an_all_to_alls_best_possible_time(topology):
    network = podsim.make_topology(topology)
    result = run(topology, {"all_to_all": {"size": network.chips * 100 * MB}})
    assert 0.6 < best_possible(result) / (100 * MB * least_busiest_link(network)) <= 1 + 1e-6


@pytest.mark.parametrize("seed", range(36))
@pytest.mark.thorough(every=3)
def test_no_algorithm_beats_the_best_possible_time_and_none_beats_best(seed):
    random = np.random.default_rng(seed)
    topology = random_pod(random, most_chips=30)
    kind, (_, step) = KINDS[seed % len(KINDS)], random_step(random, topology)
    if random.random() < 0.3:
        topology, step = GRAPHS[random.integers(len(GRAPHS))], {"size": step["size"]}
    elif random.random() < 0.5:
        topology["faults"] = random_faults(random)
    step["size"] = min(step["size"], 30 * MB)
    times = times_by_name(topology, kind, step, seed)
    assert best_possible(run(topology, {kind: step}, seed=seed)) <= min(times.values()) * (1 + 1e-9)
    assert times["best"] == pytest.approx(min(times.values()))


@pytest.mark.parametrize("seed", range(6))
def test_an_uneven_all_to_all_is_held_by_its_cuts(seed):
    random = np.random.default_rng(seed)
    matrix = (random.pareto(1.5, (12, 12)) * MB).astype(int)
    np.fill_diagonal(matrix, 0)
    result = run("3x4", {"all_to_all": {"matrix": matrix}})
    through_one_chip = max(matrix.sum(axis=0).max(), matrix.sum(axis=1).max()) / 400e9
    fastest = min(times_by_name("3x4", "all_to_all", {"matrix": matrix}).values())
    assert through_one_chip <= best_possible(result) * (1 + 1e-9) <= fastest


@pytest.mark.parametrize("kind", KINDS[:4])
@pytest.mark.parametrize(
    "topology",
    [
        "3x5-mesh",
        "3x6-twisted",
        "2x3x7",
        {"base": "4x4", "link": {"bandwidth": {"x": "30 GB/s"}}},
        {"base": "4x6", "faults": [{"link": [0, 1]}]},
        "boardfly-32",
        kautz(3, 4),
    ],
    ids=["mesh", "twisted", "odd", "unequal", "dead cable", "boardfly", "directed"],
)
@pytest.mark.thorough(every=3)
def test_best_comes_within_a_tenth_of_the_best_possible_time(topology, kind):
    result = run(topology, {kind: {"size": GB, "algorithm": "best"}})
    assert 1 <= result.time / best_possible(result) <= 1.1


@pytest.mark.thorough
def test_best_takes_few_steps_for_a_small_buffer_on_a_large_pod():
    def time(name):
        return run("v4-16x16x16", {"all_reduce": {"size": "1 MiB", "algorithm": name}}).time

    assert time("best") <= time("swing") < time("auto")


def test_a_reduce_scatter_is_an_all_gather_on_the_reversed_graph():
    graph = kautz(3, 4)
    forwards = run(graph, {"reduce_scatter": {"size": GB}}).time
    assert forwards == pytest.approx(run(graph.reverse(), {"all_gather": {"size": GB}}).time, rel=0.01)


def test_auto_weighs_gossip_on_a_faulty_pod():
    topology = {"base": "v4-4x4x8-twisted", "faults": [{"switch": 7}]}
    gossip = run(topology, {"all_gather": {"size": GB, "algorithm": "gossip"}})
    assert run(topology, {"all_gather": {"size": GB}}).time <= 1.05 * gossip.time


@pytest.mark.parametrize(("base", "over"), [("v5p-4x4x4", {"over": "z"}), ("6x6", {}), ("4x4-mesh", {})])
def test_a_slower_cable_gives_no_faster_run(base, over):
    def time(speed):
        topology = {"base": base, "faults": [{"link": [0, 1], "speed": speed}] if speed < 1 else []}
        return run(topology, {"all_reduce": {"size": "1 GiB", **over}}).time

    times = np.array([time(speed) for speed in (1, 0.99, 0.87, 0.85, 0.6, 0.3, 0.05, 0)])
    assert (np.maximum.accumulate(times) <= 1.02 * times).all()


def test_the_best_possible_time_survives_saving(tmp_path):
    run("4", {"all_gather": {"size": 400 * MB}}).save(tmp_path)
    assert best_possible(podsim.load(tmp_path)) == us(300 * 10 / 2)
