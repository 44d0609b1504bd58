"""Packets on every network and router: none deadlocks, and whole times agree with the flow model's."""

import math
import re

import networkx as nx
import numpy as np
import pytest
from graphs import servers
from helpers import MB, loads, pod, run

import podsim
from podsim import InputError
from podsim.network.routing.valiant import MOST_STOPS

FAULTS = [{"link": [0, 1]}, {"link": [5, 6], "speed": 0.3}]
NETWORKS = {
    "ring": {"shape": "9"},
    "torus": {"shape": "5x6"},
    "mesh": {"shape": "4x5", "wrap": False},
    "cylinder": {"shape": "5x4", "wrap": ["x"]},
    "twisted": {"shape": "4x8", "twist": True},
    "four axes": {"shape": "3x3x3x2"},
    "faulty": {"shape": "5x5", "faults": FAULTS},
    "slices": {"base": "v5e-2x4", "slices": 3},
    **{name: {"base": name} for name in ("switch-8", "fat-tree-16", "hyperx-4x4", "dragonfly-72", "v8i-64")},
    "cycle": {"graph": nx.cycle_graph(11)},
    "random": {"graph": nx.random_regular_graph(3, 20, seed=1)},
    "servers": {"graph": servers(3, 4)},
}


def on(network, router):
    topology = NETWORKS[network] | {"routing": router}
    if router == "dimension_order" and "shape" not in topology and "slices" not in topology:
        del topology["routing"]
    return topology


def with_fewest_channels(topology, step, **settings):
    """Each refusal says how many would do."""
    try:
        return run(topology, step, link_model={"packet": {"virtual_channels": 1} | settings})
    except InputError as error:
        fewest = int(re.search(r"could deadlock.*at least (\d+)", str(error))[1])
    return run(topology, step, link_model={"packet": settings | {"virtual_channels": fewest}})


def fullest_buffer(topology, message):
    """As many whole packets as fit in 4 KiB. Valiant cuts a message into a part for each stop."""
    stops = min(MOST_STOPS, podsim.make_topology(topology).slice_chips)
    packet = min(4096, math.ceil(message / (stops if topology.get("routing") == "valiant" else 1)))
    return 4096 // packet * packet


@pytest.mark.parametrize("router", ["dimension_order", "valiant", "adaptive"])
@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.thorough(every=5)
def test_every_byte_arrives_through_buffers_of_one_packet(network, router):
    topology = on(network, router)
    chips = podsim.make_topology(topology).chips
    exchange = {"all_to_all": {"size": chips * 2**16}}
    flood = {"traffic": {"load": 2, "duration": "5 us"}}
    for arbitration in ("oldest_first", "round_robin"):
        result = with_fewest_channels(topology, exchange, buffer=4096, arbitration=arbitration)
        assert result.links.stalled_s.any()
        assert result.links.peak_buffer_bytes.max() == fullest_buffer(topology, 2**16)
        if router != "adaptive":
            assert loads(result) == loads(run(topology, exchange))
        assert with_fewest_channels(topology, flood, buffer=4096, arbitration=arbitration).time > 5e-6


@pytest.mark.parametrize("network", ["torus", "mesh", "twisted", "faulty", "hyperx-4x4", "random"])
def test_adaptive_routes_are_shortest(network):
    topology = podsim.make_topology(on(network, "adaptive"))
    graph = topology.to_networkx()
    graph.remove_edges_from([edge[:2] for edge in graph.edges(data="bandwidth") if not edge[2]])
    hops = sum(sum(lengths.values()) for _, lengths in nx.all_pairs_shortest_path_length(graph))
    exchange = {"all_to_all": {"size": topology.chips * 20_000}}
    result = run(on(network, "adaptive"), exchange, link_model="packet")
    assert result.links.bytes.sum() == hops * 20_000


def permutation(targets):
    matrix = 10 * MB * np.eye(len(targets), dtype=int)[targets]
    np.fill_diagonal(matrix, 0)
    return {"all_to_all": {"matrix": matrix}}


def steps_for(topology):
    chips, sides = topology.chips, list(topology.slice_axes.values())
    random, ranks = np.random.default_rng(0), np.arange(topology.chips)
    tornado = np.roll(ranks.reshape(sides), [(side - 1) // 2 for side in sides], range(len(sides)))
    return {
        "all-reduce": {"all_reduce": {"size": 16 * MB}},
        "ring all-gather": {"all_gather": {"size": 16 * MB, "algorithm": "ring"}},
        "broadcast": {"broadcast": {"size": 16 * MB, "from": 3}},
        "all-to-all": {"all_to_all": {"size": 8 * MB}},
        "uneven all-to-all": {
            "all_to_all": {"matrix": random.integers(16 * MB // chips, size=(chips, chips))}
        },
        "tornado": permutation(tornado.ravel()),
        "bit complement": permutation(ranks[::-1]),
        "random permutation": permutation(random.permutation(chips)),
    }


@pytest.mark.parametrize("network", ["8x8", "8x8-mesh", "4x4x4", "4x4x8-twisted", "hyperx-6x6"])
@pytest.mark.thorough(every=3)
def test_whole_times_agree_with_the_flow_model(network):
    steps = steps_for(podsim.make_topology(network))
    flow, packet = (
        {name: run(network, step, link_model=model).time for name, step in steps.items()}
        for model in ("flow", "packet")
    )
    assert packet == pytest.approx(flow, rel=0.1)


def test_the_same_seed_gives_the_same_run():
    program = {"parallel": [{"traffic": {"load": 0.6, "duration": "20 us"}}, {"all_to_all": {"size": MB}}]}
    first, again, other = (
        run(pod("4x4", routing="adaptive"), program, link_model="packet", seed=seed) for seed in (1, 1, 2)
    )
    assert first.links.equals(again.links)
    assert not first.links.equals(other.links)
