"""Seeded random traffic against exact max-min sharing. Every chip's end is compared, and every link's use."""

import numpy as np
import pytest
from helpers import MB, pod, send
from oracle import Oracle

import podsim
from podsim.collectives import Schedule, Stage, register
from podsim.network.faults import all_cables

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

    def oracle(self, *transfers):
        return Oracle(self.shape, self.wrap, self.latency, transfers, self.starts, self.speeds).run()

    def chip_ends(self, *transfers):
        ends = self.oracle(*transfers).ends
        return np.max(
            [[ends[index, chip] for chip in range(self.chips)] for index in range(len(transfers))], 0
        )

    def run(self, *branches, **settings):
        faults = [{"link": cable, "speed": speed} for cable, speed in self.speeds.items()]
        late = [{"compute": {"time": time, "chips": [chip]}} for chip, time in self.starts.items()]
        topology = pod(list(self.shape), self.wrap, self.latency, faults=faults, routing="dimension_order")
        return podsim.run({"topology": topology, "program": [*late, {"parallel": branches}], **settings})


def messages(matrix):
    pairs = [pair for pair in np.argwhere(matrix).tolist() if pair[0] != pair[1]]
    return [(pair, int(matrix[*pair])) for pair in pairs]


def scheduled(name, stages):
    """The step that sends these stages of (chips on the way, bytes)."""

    def stage(pieces):
        lengths = np.array([len(path) for path, _ in pieces])
        sizes = np.array([size for _, size in pieces])
        path = np.concatenate([path for path, _ in pieces])
        return Stage("copy", path, lengths.cumsum() - lengths, lengths - 1, 0 * sizes, sizes)

    register(name, prove=False)(lambda *_: Schedule([stage(pieces) for pieces in stages]))
    return {"all_gather": {"size": 100 * MB, "algorithm": name, "name": name}}


def ends_of(result, name):
    """Each chip's end in the operation `name`."""
    history = result.history
    (span,) = (span for span in history.spans if history.records[span.record].name == name)
    return np.broadcast_to(span.times()[1] / 1e12, result.topology.chips)


@pytest.mark.parametrize("seed", range(30))
def test_stages_and_relays_side_by_side_are_exact(seed, algorithms):
    case = Case(seed)
    stages = [[[case.piece(3) for _ in range(case.chips)] for _ in range(1 + index)] for index in range(3)]
    oracle = case.oracle(*stages)
    result = case.run(*(scheduled(f"mine_{index}", each) for index, each in enumerate(stages)))
    for index in range(3):
        expected = [oracle.ends[index, chip] for chip in range(case.chips)]
        assert ends_of(result, f"mine_{index}") == pytest.approx(expected, rel=1e-6, abs=1e-10)

    carried = result.bytes_over_time(50).cumsum()
    times, edges = [time for time, _ in oracle.sent], np.linspace(0, result.time, 51)[1:]
    for link in result.links.itertuples():
        expected = np.interp(edges, times, [sent[link.source, link.target] for _, sent in oracle.sent])
        assert carried[link.Index].to_numpy() == pytest.approx(expected, rel=1e-5, abs=100)


@pytest.mark.parametrize("seed", range(10))
def test_any_spelling_of_up_to_16_messages_a_chip(seed, algorithms):
    case = Case(seed, [(5, 5), (3, 3, 3), (20,), (4, 6)])
    matrix = case.matrix(each=[16, 16, 12, 5][seed % 4])
    pieces = messages(matrix)
    expected = case.chip_ends([pieces])
    spellings = {
        "matrix": [{"all_to_all": {"matrix": matrix}}],
        "schedule": [scheduled("mine", [pieces])],
        "sends": [send(*pair, size) for pair, size in pieces],
    }
    for name, branches in spellings.items():
        result = case.run(*branches)
        assert result.time == pytest.approx(expected.max(), rel=0.015), name
        assert result.chips.end_s.to_numpy() == pytest.approx(expected, rel=0.05), name
    exact = case.run(*spellings["matrix"], link_model={"flow": {"tolerance": 0}})
    assert exact.chips.end_s.to_numpy() == pytest.approx(expected, rel=1e-6)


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


SKEWS = ["none", "source", "target", "pair", "tail"]


@pytest.mark.parametrize(("seed", "skew"), list(enumerate(SKEWS)))
def test_a_dense_all_to_all(seed, skew):
    case = Case(seed, [(5, 7), (3, 3, 4)])
    matrix = skewed(case, skew)
    expected, result = case.chip_ends([messages(matrix)]), case.run({"all_to_all": {"matrix": matrix}})
    assert result.history.tolerance and result.time == pytest.approx(expected.max(), rel=0.005)
    assert result.chips.end_s.to_numpy() == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("seed", range(6))
def test_other_messages_beside_a_dense_all_to_all(seed, algorithms):
    case = Case(seed, [(5, 5), (3, 3, 3)])
    matrix, stages = skewed(case, "none"), [[case.piece(2) for _ in range(8)] for _ in range(3)]
    oracle = case.oracle([messages(matrix)], stages)
    result = case.run({"all_to_all": {"matrix": matrix}}, scheduled("mine", stages))
    for index, name in enumerate(["all_to_all", "mine"]):
        expected = [oracle.ends[index, chip] for chip in range(case.chips)]
        assert ends_of(result, name) == pytest.approx(expected, rel=0.03)
    assert result.time == pytest.approx(max(oracle.ends.values()), rel=0.005)
