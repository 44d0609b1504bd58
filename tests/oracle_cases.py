"""Seeded random traffic, both as a scenario and as the oracle takes it."""

import numpy as np
import pytest
from helpers import MB, pod
from oracle import Oracle

import podsim
from podsim.collectives import Schedule, Stage, register
from podsim.network.faults.cables import all_cables

SMALL = [(6,), (7,), (3, 4), (4, 4), (2, 3, 3)]


class Case:
    """A pod with slow cables and late chips."""

    def __init__(self, seed, shapes=SMALL):
        self.random = random = np.random.default_rng(seed)
        self.shape, self.wrap = shapes[seed % len(shapes)], bool(random.integers(2))
        self.chips, self.latency = int(np.prod(self.shape)), [0, 1e-6, 2e-5][seed % 3]
        cables = all_cables(podsim.make_topology(pod(list(self.shape), self.wrap))).tolist()
        slow = random.choice(len(cables), random.integers(3), replace=False)
        self.speeds = {tuple(cables[cable]): random.uniform(0.1, 0.9) for cable in slow}
        late = random.choice(self.chips, random.integers(4), replace=False).tolist()
        self.starts = {chip: int(random.integers(3000)) * 1e-6 for chip in late}

    def size(self):
        return int(MB * 100 ** self.random.random())

    def piece(self, most_steps):
        steps = self.random.integers(1, most_steps + 1)
        return self.random.choice(self.chips, steps + 1, replace=False).tolist(), self.size()

    def matrix(self, each):
        """`each` messages from every chip."""
        matrix = np.zeros((self.chips, self.chips), int)
        for source in range(self.chips):
            for target in self.random.choice(np.delete(range(self.chips), source), each, replace=False):
                matrix[source, target] = self.size()
        return matrix

    def oracle(self, *transfers, **more):
        return Oracle(self.shape, self.wrap, self.latency, transfers, self.starts, self.speeds, **more).run()

    def chip_ends(self, *transfers):
        ends = self.oracle(*transfers).ends
        return np.max(
            [[ends[index, chip] for chip in range(self.chips)] for index in range(len(transfers))], 0
        )

    def run(self, *branches, more=None, **settings):
        """`more` holds further keys of the topology."""
        more = {"routing": "dimension_order", "faults": []} | (more or {})
        more["faults"] = more["faults"] + [
            {"link": cable, "speed": speed} for cable, speed in self.speeds.items()
        ]
        late = [{"compute": {"time": time, "chips": [chip]}} for chip, time in self.starts.items()]
        topology = pod(list(self.shape), self.wrap, self.latency, **more)
        return podsim.run({"topology": topology, "program": [*late, {"parallel": branches}], **settings})


def messages(matrix):
    pairs = [pair for pair in np.argwhere(matrix).tolist() if pair[0] != pair[1]]
    return [(pair, int(matrix[*pair])) for pair in pairs]


def scheduled(name, stages, **more):
    """The step that sends these stages of (chips on the way, bytes)."""

    def stage(pieces):
        lengths = np.array([len(path) for path, _ in pieces])
        sizes = np.array([size for _, size in pieces])
        path = np.concatenate([path for path, _ in pieces])
        return Stage("copy", path, lengths.cumsum() - lengths, lengths - 1, 0 * sizes, sizes)

    register(name, prove=False)(lambda *_: Schedule([stage(pieces) for pieces in stages]))
    return {"all_gather": {"size": 100 * MB, "algorithm": name, "name": name, **more}}


def ends_of(result, name):
    """Each chip's end in the operation `name`."""
    history = result.history
    (span,) = (span for span in history.spans if history.records[span.record].name == name)
    return np.broadcast_to(span.times()[1] / 1e12, result.topology.chips)


def skewed(case, skew):
    matrix = case.random.integers(MB, 3 * MB, (case.chips, case.chips))
    if skew == "source":
        matrix[5] *= 3
    elif skew == "target":
        matrix[:, 5] *= 6
    elif skew == "pair":
        matrix[3, -5] *= 200
    elif skew == "tail":
        matrix = (MB * case.random.lognormal(0, 1.2, matrix.shape)).astype(int)
    return matrix


def assert_same_use(result, oracle):
    """Every link has sent the oracle's bytes at each of 50 times."""
    carried = result.bytes_over_time(50).cumsum()
    times, edges = [time for time, _ in oracle.sent], np.linspace(0, result.time, 51)[1:]
    for link in result.links.itertuples():
        expected = np.interp(edges, times, [sent[link.source, link.target] for _, sent in oracle.sent])
        assert carried[link.Index].to_numpy() == pytest.approx(expected, rel=1e-5, abs=100)
