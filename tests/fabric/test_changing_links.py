"""Seeded random traffic on cables that slow down, die and recover, against the oracle."""

from functools import cache
from itertools import pairwise

import networkx as nx
import numpy as np
import pytest
from helpers import MB, loads, pod, run
from oracle_cases import Case, assert_same_use, ends_of, messages, scheduled, skewed

import podsim
from podsim.network import register_router
from podsim.network.faults.cables import all_cables


class FaultyCase(Case):
    """Two cables die, which no torus here needs to hold together, and two slow down. A line has to wait."""

    def __init__(self, seed, shapes, span):
        super().__init__(seed, shapes)
        random, self.wrap = self.random, len(self.shape) > 1
        self.cables = list(
            map(tuple, all_cables(podsim.make_topology(pod(list(self.shape), self.wrap))).tolist())
        )
        self.speeds = {cable: speed for cable, speed in self.speeds.items() if cable in self.cables}
        self.reroute_time, self.faults = [0, span / 7][seed // 2 % 2], []
        for speed in (0, 0, random.uniform(0.1, 0.9), 0.5):
            start = round(random.uniform(-0.1, 1) * span, 7) if speed != 0.5 else 0
            lasts = self.wrap and random.random() < 0.3 and start > 0
            end = np.inf if lasts else round(max(start, 0) + random.uniform(0.05, 1) * span, 7)
            self.faults.append((self.cables[random.integers(len(self.cables))], speed, max(start, 0), end))
        register_router("two_shortest")(self.for_podsim)
        self.paths = cache(self.paths)

    def paths(self, dead, source, target):
        """The first and the last of the shortest paths."""
        graph = nx.Graph(cable for cable in self.cables if cable not in dead or not self.wrap)
        found = sorted(map(tuple, nx.all_shortest_paths(graph, source, target)))
        return list(dict.fromkeys([found[0], found[-1]]))

    def for_podsim(self, topology, source, target):
        dead = frozenset(cable for cable, speed in topology.cable_speeds.items() if not speed)
        return self.paths(dead, source, target)

    def for_oracle(self, dead, source, target):
        return [tuple(pairwise(path)) for path in self.paths(frozenset(dead), source, target)]

    def oracle(self, *transfers, **more):
        timed = {"faults": self.faults, "reroute_time": self.reroute_time, "router": self.for_oracle}
        return super().oracle(*transfers, **timed, **more)

    def run(self, *branches, **settings):
        faults = [
            {"link": cable, "speed": speed, "at": start, "until": None if end == np.inf else end}
            for cable, speed, start, end in self.faults
        ]
        more = {"faults": faults, "reroute_time": self.reroute_time, "routing": "two_shortest"}
        return super().run(*branches, more=more, **settings)


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.thorough(every=3)
def test_stages_relays_and_priorities_are_exact(seed, algorithms):
    case = FaultyCase(seed, [(3, 4), (4, 4), (6,)], span=3e-3)
    stages = [[[case.piece(3) for _ in range(case.chips)] for _ in range(1 + index)] for index in range(3)]
    services = {0: (seed % 2, 1), 1: (0, 1 + seed % 5), 2: (0, 1)}
    oracle = case.oracle(*stages, services=services)
    result = case.run(
        *(
            scheduled(f"mine_{index}", stages[index], priority=p, weight=w)
            for index, (p, w) in services.items()
        )
    )
    for index in range(3):
        expected = [oracle.ends[index, chip] for chip in range(case.chips)]
        assert ends_of(result, f"mine_{index}") == pytest.approx(expected, rel=1e-6, abs=1e-10)
    assert_same_use(result, oracle)
    assert result.bound <= result.time


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.thorough(every=3)
def test_a_dense_all_to_all_and_other_messages(seed, algorithms):
    case = FaultyCase(seed, [(5, 5), (3, 3, 3), (25,)], span=1e-3)
    matrix, stages = skewed(case, "none"), [[case.piece(2) for _ in range(6)]]
    priority, weight = [(0, 1), (0, 3), (-1, 1), (1, 1)][seed % 4]
    oracle = case.oracle([messages(matrix)], stages, services={0: (priority, weight)})
    exchange = {"all_to_all": {"matrix": matrix, "priority": priority, "weight": weight}}
    result = case.run(exchange, scheduled("mine", stages))
    assert result.history.tolerance
    for index, name in enumerate(["all_to_all", "mine"]):
        expected = [oracle.ends[index, chip] for chip in range(case.chips)]
        assert ends_of(result, name) == pytest.approx(expected, rel=0.04), name
    assert result.time == pytest.approx(max(oracle.ends.values()), rel=0.01)
    sent = oracle.sent[-1][1]
    for link in result.links.itertuples():
        assert link.bytes == pytest.approx(
            sent[link.source, link.target], rel=0.02, abs=0.005 * max(sent.values())
        )


@pytest.mark.parametrize("seed", range(8))
def test_packets_all_arrive_and_keep_near_to_flows(seed):
    """Every chip keeps just the bytes that are meant for it, however they were moved."""
    random = np.random.default_rng(seed)
    matrix = random.integers(MB // 2, MB, (16, 16)) * (1 - np.eye(16, dtype=int))
    starts = random.integers(5, 100, 3) * 1e-6
    faults = [{"random_links": 2, "at": start, "until": start + 60e-6} for start in starts]
    routing, reroute_time = [None, "dimension_order"][seed % 2], seed % 3 * 10e-6
    topology = pod([4, 4], faults=faults, reroute_time=reroute_time, routing=routing)
    flows, packets = (
        run(topology, {"all_to_all": {"matrix": matrix}}, link_model=model, seed=seed)
        for model in ("flow", "packet")
    )
    for result in (flows, packets):
        kept = np.zeros(16)
        for (source, target), size in loads(result).items():
            kept[[source, target]] += -size, size
        assert kept == pytest.approx(matrix.sum(axis=0) - matrix.sum(axis=1), abs=500)
    # A message that just escapes a fault under one model may wait for its new route under the other.
    assert abs(packets.time - flows.time) <= 0.05 * flows.time + reroute_time
