"""All-to-all algorithms, against formulas and against following every block by hand."""

import math
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from helpers import MB, loads, pod, run, us
from scipy.sparse import csr_array

import podsim
from podsim.collectives import ALGORITHMS, Schedule, Stage, register
from podsim.network.placement.placing import Placement
from podsim.steps.context import Context

STAGED = ["by_axis", "pairwise", "bruck"]


def time_of(topology, algorithm, **step):
    return run(topology, {"all_to_all": {"algorithm": algorithm, **step}}).time


@pytest.mark.parametrize("chips", [2, 7, 16])
def test_textbook_times_round_a_switch(chips):
    switch, size = f"switch-{chips}", chips * MB
    assert time_of(switch, "direct", size=size) == us(10 * (chips - 1) + 2)
    assert time_of(switch, "pairwise", size=size) == us((10 + 2) * (chips - 1))
    # A block moves once for each 1 in its distance.
    blocks, steps = sum(gap.bit_count() for gap in range(chips)), math.ceil(math.log2(chips))
    assert time_of(switch, "bruck", size=size) == us(10 * blocks + 2 * steps)


def test_one_axis_at_a_time_loads_the_links_as_dimension_order_does_but_in_turn():
    direct, staged = (
        run(pod("5x5", latency=0), {"all_to_all": {"size": 25 * MB, "algorithm": name}})
        for name in ("direct", "by_axis")
    )
    assert loads(staged) == loads(direct)
    assert staged.time == us(2 * 10 * 5 * (1 + 2))


def stops(algorithm, source, target):
    """The chips that hold a block in turn, on a grid of 3 x 4."""
    (x, y), (to_x, to_y) = divmod(source, 4), divmod(target, 4)
    gaps = (to_y - y) % 4, (to_x - x) % 3
    moves = {
        "pairwise": [(gaps[1], gaps[0])],
        "by_axis": [(0, gaps[0]), (gaps[1], 0)],
        "bruck": [(0, gaps[0] & 1), (0, gaps[0] & 2), (gaps[1] & 1, 0), (gaps[1] & 2, 0)],
    }
    places = np.cumsum([(x, y), *(move for move in moves[algorithm] if any(move))], axis=0) % (3, 4)
    return (places @ (4, 1)).tolist()


@pytest.mark.parametrize("algorithm", STAGED)
def test_a_matrix_puts_each_block_on_the_links_of_its_way(algorithm):
    random = np.random.default_rng(0)
    matrix = random.integers(1, MB, (12, 12)) * (random.random((12, 12)) < 0.6)
    mesh, expected = podsim.make_topology(pod("3x4", wrap=False)), Counter()
    for source, target in np.argwhere(matrix).tolist():
        way = stops(algorithm, source, target)
        for route in map(mesh.route, way[:-1], way[1:]):
            expected.update(dict.fromkeys(pairwise(route), matrix[source, target]))
    assert (
        loads(run(pod("3x4", wrap=False), {"all_to_all": {"matrix": matrix, "algorithm": algorithm}}))
        == expected
    )


@pytest.mark.parametrize("algorithm", STAGED)
@pytest.mark.parametrize(
    ("spec", "over"),
    [("4x6", None), ("4x3-mesh", "x"), ("v4-4x4x8-twisted", "z"), ({"base": "v5e-2x2", "slices": 4}, None)],
)
def test_a_size_a_matrix_and_a_registered_copy_all_take_one_time(algorithm, spec, over, algorithms):
    def written_out(*asked):
        return Schedule(list(ALGORITHMS[algorithm].build(*asked).stages))

    register("mine", kinds=["all_to_all"])(written_out)
    context = Context(Placement.physical(podsim.make_topology(spec)))
    chips = context.group(over and [over]).size
    steps = [{"size": chips * MB}, {"matrix": np.full((chips, chips), MB)}]
    results = [
        podsim.run({"topology": spec, "program": [{"all_to_all": step}]}, shortcuts=shortcuts)
        for step in [
            {**sizes, "over": over, "algorithm": name} for sizes in steps for name in (algorithm, "mine")
        ]
        for shortcuts in (True, False)
    ]
    for result in results[1:]:
        assert result.chips.end_s.tolist() == results[0].chips.end_s.tolist()
        assert loads(result) == loads(results[0])


def test_workloads_may_give_a_sparse_matrix_or_one_for_each_group():
    context = Context(Placement.physical(podsim.make_topology(pod("2x3", wrap=False))))
    groups, matrix = context.group(["y"]), np.array([[0, 0, 5], [0, 0, 0], [0, 0, 0]])
    for sizes, second in (csr_array(matrix), 5), (np.stack([matrix, 2 * matrix]), 10):
        pattern = context.patterns.of(context.all_to_all(sizes, groups, "exchange", "bruck"))
        sent = zip(pattern.pair_sources, pattern.pair_targets, pattern.pair_bytes, strict=True)
        assert list(sent) == [(0, 2, 5), (3, 5, second)]


@pytest.mark.parametrize("algorithm", STAGED)
def test_4096_chips_fold_to_one(algorithm):
    result = run(pod("16x16x16", latency=0), {"all_to_all": {"size": 4096 * 1000, "algorithm": algorithm}})
    # Bruck's steps of 1, 2, 4 and 8 hops each move half the blocks. The others' take 4 hops an axis.
    hops = 3 * (7.5 if algorithm == "bruck" else 4)
    assert result.links.bytes.sum() == 4096**2 * 1000 * hops
    assert len(result.pairs(link=(0, 1))) > 0


def test_a_matrix_of_own_shares_sends_nothing():
    assert time_of(pod(4), "bruck", matrix=MB * np.eye(4, dtype=int)) == 0


def round_the_ring(kind, size, group, stages=3):
    """Each chip hands on all that is not its own."""
    share = size // 4
    messages = [
        (chip, (chip + 1) % 4, to * share, (to + 1) * share) for chip, to in np.ndindex(4, 4) if chip != to
    ]
    return Schedule([Stage.of_messages("move", messages)] * stages)


def test_a_registered_all_to_all_is_run_and_proved(algorithms):
    register("round", kinds=["all_to_all"])(round_the_ring)
    register("short", kinds=["all_to_all"])(lambda *asked: round_the_ring(*asked, stages=2))
    assert time_of(pod(4), "round", size=4 * MB) == us(10 * (3 + 2 + 1) + 3)
    with pytest.raises(podsim.InputError, match=r"'short' is faulty.*chip 0 holds chip 1's data 0 times"):
        time_of(pod(4), "short", size=4 * MB)
    with pytest.raises(podsim.InputError, match="unknown all_reduce algorithm 'round'"):
        run(pod(4), {"all_reduce": {"size": MB, "algorithm": "round"}})


def test_too_many_messages_are_refused_before_they_are_made():
    with pytest.raises(podsim.InputError, match=r"memory, and the limit is 6 GB.*`by_axis`"):
        time_of("64x64-mesh", "pairwise", size=MB)
