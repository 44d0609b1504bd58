"""What must hold for every topology and program, on seeded random ones."""

import numpy as np
import pandas as pd
import pytest
from helpers import MB, compute, pod, us

import podsim
from podsim.results.curves import busy_by

SEEDS = range(60)
SHAPES = [[2], [5], [8], [2, 3], [4, 4], [3, 6], [2, 2, 3], [3, 4, 3]]
ALGORITHMS = ["auto", "ring", "bidirectional", "snake", "all_axes"]


class Dice:
    """Draws a scenario. The same seed at another `speed` has the rates multiplied and the times divided."""

    def __init__(self, seed, speed=1):
        self.random, self.speed = np.random.default_rng(seed), speed
        self.shape, self.slices = self.pick(SHAPES), self.pick([1, 1, 1, 2])
        self.chips = int(np.prod(self.shape)) * self.slices

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def size(self):
        return int(10 ** self.random.uniform(0, 7.5))

    def topology(self):
        # Rates at which a byte takes a whole number of picoseconds at either speed, so that ties stay ties.
        link = {"bandwidth": 25e9 * self.speed, "latency": self.pick([0, 1e-6, 2e-5]) / self.speed}
        topology = {
            "shape": self.shape,
            "wrap": self.pick([True, False]),
            "link": link,
            "slices": self.slices,
        }
        if self.slices > 1:
            topology["network"] = {"bandwidth": 5e9 * self.speed, "latency": 4e-6 / self.speed}
        faults = [{"random_links": 1, "speed": 0.25}, {"random_chips": 1, "speed": 0.5}]
        faults += [{"random_links": 1}] * (len(self.shape) > 1)
        return topology | {"faults": [fault for fault in faults if self.random.random() < 0.25]}

    def group(self):
        some = self.random.permutation(self.chips)[: max(2, self.random.integers(1, self.chips + 1))].tolist()
        return self.pick([{}, {}, {"over": self.pick("xyz"[: len(self.shape)])}, {"chips": some}])

    def step(self, depth):
        kind = self.pick(["compute", "send", "permute", "ring", "ring", "matrix", "uniform", "nest", "nest"])
        if kind == "nest" and depth:
            if self.random.random() < 0.5:
                return {"parallel": [self.steps(depth - 1) for _ in range(2)]}
            return {
                "repeat": {"times": self.pick([0, 2, 9]), "program": self.steps(depth - 1), "name": "loop"}
            }
        if kind == "send":
            source, target = self.random.integers(self.chips, size=2).tolist()
            return {"send": {"from": source, "to": target, "size": self.size()}}
        if kind == "ring":
            settings = {"size": self.size(), "algorithm": self.pick(ALGORITHMS), **self.group()}
            return {self.pick(["all_reduce", "all_gather", "reduce_scatter"]): settings}
        if kind == "matrix":
            return {"all_to_all": {"matrix": self.random.integers(self.size() + 1, size=(self.chips,) * 2)}}
        if kind in ("permute", "uniform"):
            return {"permute" if kind == "permute" else "all_to_all": {"size": self.size(), **self.group()}}
        chips = self.pick([{}, {"chips": [int(self.random.integers(self.chips))]}])
        return compute(self.pick([0, 2, 300]) / self.speed, **chips)

    def steps(self, depth):
        return [self.step(depth) for _ in range(self.random.integers(1, 4))]

    def scenario(self):
        return {"topology": self.topology(), "program": self.steps(2)}

    def loop(self):
        before, after = self.steps(0), self.steps(0)
        body = [*self.steps(1), {"all_reduce": {"size": self.size()}}]
        loop = {"repeat": {"times": 14, "program": body, "name": "outer"}}
        if self.random.random() < 0.4:
            loop = {"parallel": [loop, self.steps(1)][:: self.pick([1, -1])]}
        return {"topology": self.topology(), "program": [*before, loop, *after]}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.thorough(every=3)
def test_time_bytes_and_capacity(seed):
    result = podsim.run(Dice(seed).scenario())
    assert result.time >= result.bound
    assert result.utilisation(37).to_numpy().max() <= 1 + 1e-9
    assert result.bytes_over_time(5).sum().to_numpy() == pytest.approx(result.links.bytes.to_numpy())
    # The engine counts sending time as it goes, and the bytes are counted from the routes.
    history, carried = result.history, result.link_use.bytes
    busy = busy_by(history, np.array([float(history.time)]))[0]
    busy = busy if history.link_curves is None else busy[history.link_curves]
    sent = np.resize(busy, len(carried)) / 1e12 * result.topology.wiring.bandwidth
    assert (sent >= carried * (1 - 1e-9)).all()
    assert sent.sum() == pytest.approx(carried.sum(), rel=0.01, abs=1e6)  # Rings pad their shards.


@pytest.mark.parametrize("seed", SEEDS[:25])
def test_what_enters_a_chip_leaves_it_unless_it_is_for_that_chip(seed):
    dice = Dice(seed)
    matrix = dice.random.integers(MB, size=(dice.chips, dice.chips))
    links = podsim.run({"topology": dice.topology(), "program": [{"all_to_all": {"matrix": matrix}}]}).links
    net = links.groupby("source").bytes.sum() - links.groupby("target").bytes.sum()
    assert net[: dice.chips].tolist() == (matrix.sum(axis=1) - matrix.sum(axis=0)).tolist()
    assert not net[dice.chips :].any()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.thorough(every=3)
def test_twice_the_speed_takes_half_the_time(seed):
    slow, fast = (podsim.run(Dice(seed, speed).scenario(), exact=True) for speed in (1, 2))
    assert fast.time == pytest.approx(slow.time / 2, rel=1e-4)


@pytest.mark.parametrize("seed", SEEDS[:20])
@pytest.mark.thorough(every=3)
def test_a_rerun_is_identical(seed):
    first, second = (podsim.run(Dice(seed).scenario()) for _ in range(2))
    assert first.summary() == second.summary()
    assert np.array_equal(first.history.usage.busy, second.history.usage.busy)


def ordered(result):
    return result.ops.sort_values(["start_s", "end_s", "name", "size_bytes"], ignore_index=True).sort_index(
        axis=1
    )


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.thorough(every=3)
def test_skipping_rounds_changes_nothing(seed):
    short, full = (podsim.run(Dice(seed).loop(), shortcuts=flag) for flag in (True, False))
    assert short.time == full.time >= short.bound
    pd.testing.assert_frame_equal(ordered(short), ordered(full), check_exact=True)
    pd.testing.assert_frame_equal(short.chips, full.chips)
    pd.testing.assert_frame_equal(short.links, full.links)
    assert short.utilisation(91).to_numpy() == pytest.approx(full.utilisation(91).to_numpy(), abs=1e-4)


@pytest.mark.parametrize("late", [0, 77])
def test_nested_loops_are_simulated_a_few_times(late):
    inner = {
        "repeat": {
            "times": 500,
            "program": [compute(4), {"all_reduce": {"size": 4 * MB, "algorithm": "ring"}}],
        }
    }
    program = [compute(late, chips=[1]), {"repeat": {"times": 300, "program": [inner, compute(10)]}}]
    result = podsim.run({"topology": pod(4), "program": program})
    assert result.time == us(late + 300 * (500 * 70 + 10), rel=1e-12)
    assert len(result.history.spans) < 200
    assert result.links.bytes.max() == 300 * 500 * 6 * MB


def test_a_loop_folds_once_its_neighbour_has_ended():
    loop = {"repeat": {"times": 9000, "program": [{"permute": {"size": MB}}]}}
    result = podsim.run(
        {"topology": pod(4, latency=0), "program": [{"parallel": [loop, {"permute": {"size": 20 * MB}}]}]}
    )
    assert result.time == us(90_200)
    assert len(result.history.spans) < 30


@pytest.mark.parametrize("shape", ["4x4", "3x4x6", "4x4-mesh", "2x3-mesh", "4x4x8-twisted"])
@pytest.mark.parametrize("seed", range(4))
def test_one_process_for_equal_chips_changes_nothing(shape, seed):
    dice = Dice(seed)

    def step():
        settings = {
            "size": dice.size(),
            "over": dice.pick(["x", "y", "all"]),
            "algorithm": dice.pick(ALGORITHMS),
        }
        return dice.pick([compute(dice.pick([0, 40])), {"all_reduce": settings}, {"all_gather": settings}])

    program = [step(), {"parallel": [[step(), step()], [step(), step()], step()]}, step()]
    short, full = (podsim.run({"topology": shape, "program": program}, shortcuts=on) for on in (True, False))
    assert short.summary() == full.summary()
    pd.testing.assert_frame_equal(short.chips, full.chips)


def test_the_bound_holds_for_less_than_a_byte_on_each_route():
    topology = {"shape": "2x2x2", "faults": [{"link": [5, 7]}]}
    result = podsim.run({"topology": topology, "program": [{"all_reduce": {"size": 1}}]})
    assert 0 < result.bound <= result.time
