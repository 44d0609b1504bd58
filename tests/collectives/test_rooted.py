"""Broadcast and reduce, against formulas and the bandwidth bound."""

import math

import numpy as np
import pytest
from helpers import MB, compute, loads, pod, run, us

import podsim
from podsim.collectives import ALGORITHMS
from podsim.collectives.algorithms.trees import twin_trees

NAMED = [name for name, algorithm in ALGORITHMS.items() if "broadcast" in algorithm.kinds]


def time_of(topology, kind, size, algorithm="auto", **more):
    return run(topology, {kind: {"size": size, "algorithm": algorithm, **more}}).time


@pytest.mark.parametrize("kind", ["broadcast", "reduce"])
def test_textbook_times_round_a_switch(kind):
    """A message of 1 MB takes 10 us, and 2 us more to cross the switch."""
    assert time_of("switch-16", kind, MB, "direct") == us(15 * 10 + 2)
    acknowledgements = 3 * 2 if kind == "broadcast" else 0
    assert time_of("switch-16", kind, MB, "binomial") == us(4 * (10 + 2) + acknowledgements)
    assert time_of("switch-16", kind, 1, "binomial") == us(4 * 2, rel=1e-4)
    # A scatter and an all-gather each move 15/16 of the buffer.
    assert time_of("switch-16", kind, 16 * MB, "scatter_gather") == us(2 * (150 + 2))
    piped = 1000 + 15 * 2
    assert us(piped).expected < time_of("switch-16", kind, 100 * MB, "ring") < us(1.025 * piped).expected


@pytest.mark.parametrize("kind", ["broadcast", "reduce"])
@pytest.mark.parametrize(("name", "hops"), [("8", 4), ("5x7", 5), ("4x4x8-twisted", 6), ("8x8-mesh", 14)])
def test_a_tiny_buffer_takes_the_hops_to_the_farthest_chip(kind, name, hops):
    assert time_of(name, kind, 1) == us(hops, rel=1e-3)


@pytest.mark.parametrize("kind", ["broadcast", "reduce"])
@pytest.mark.parametrize(("name", "links"), [("8", 2), ("5x7", 4), ("4x4x4", 6), ("4x4-mesh", 2)])
def test_a_large_buffer_uses_all_of_a_chip_s_links(kind, name, links):
    assert 1 < time_of(name, kind, 1000 * MB) / (0.01 / links) < 1.15


def test_a_dead_cable_costs_one_tree():
    faulty = pod("4x4x4", faults=[{"link": [21, 22]}])
    assert 1 < time_of(faulty, "broadcast", 1000 * MB) / (0.01 / 5) < 1.15


@pytest.mark.parametrize("algorithm", ["ring", "snake", "tree", "multi_tree"])
def test_every_chip_but_the_root_receives_the_buffer_once(algorithm):
    result = run(pod("4x4"), {"broadcast": {"size": MB + 1, "from": [1, 2], "algorithm": algorithm}})
    received = result.links.groupby("target").bytes.sum()
    assert received[received > 0].to_dict() == {chip: MB + 1 for chip in range(16) if chip != 6}


def test_the_root_of_each_group_has_the_place_of_the_one_named():
    result = run(pod("2x3", wrap=False), {"reduce": {"size": MB, "over": "y", "to": [1, 1]}})
    assert loads(result) == dict.fromkeys([(0, 1), (2, 1), (3, 4), (5, 4)], MB)


def test_listed_chips_start_from_the_first_and_a_ring_keeps_their_order():
    result = run(pod("2x2"), {"broadcast": {"size": MB, "chips": [3, 1, 0, 2], "algorithm": "ring"}})
    assert loads(result) == dict.fromkeys([(3, 1), (1, 0), (0, 2)], MB)


def test_only_the_root_holds_a_broadcast_up():
    step = {"broadcast": {"size": MB, "from": 2, "algorithm": "direct"}}
    assert run(pod(3), compute(50, chips=[2]), step).time == us(61)
    assert run(pod(3), compute(50, chips=[0]), step).time == us(50)


def test_between_slices_every_host_carries_a_part():
    spec = pod("4x4", slices=3, network={"bandwidth": "1 GB/s"})
    assert 1 < time_of(spec, "broadcast", 400 * MB) / 0.1 < 1.15  # Through four hosts.


@pytest.mark.parametrize("count", range(2, 40))
def test_a_chip_sends_at_most_two_halves_in_the_twin_trees(count):
    assert np.bincount(twin_trees(count)[:, 1:].ravel()).max() == 2


@pytest.mark.parametrize("seed", range(20))
def test_auto_is_as_fast_as_any_named_algorithm(seed):
    random = np.random.default_rng(seed)
    shape = random.integers(2, 5, random.integers(2, 4)).tolist()
    spec = {"shape": shape, "wrap": bool(seed % 2), "slices": 1 + (seed % 5 == 0)}
    spec |= {"chip": random.choice([None, "v5p"]), "faults": [{"random_links": 1}] * (seed % 3 == 0)}
    chips = random.permutation(math.prod(shape))[:4].tolist()
    case = spec, str(random.choice(["broadcast", "reduce"])), int(10 ** random.uniform(2, 8))
    group = random.choice([{}, {"over": "y"}, {"chips": chips}])
    named = [name for name in NAMED if name != "spanning_trees"]  # Those are for `best` alone.
    assert time_of(*case, **group) <= 1.03 * min(time_of(*case, name, **group) for name in named)


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ({"broadcast": {"size": MB, "from": 9}}, r"broadcast\.from: there is no chip 9"),
        ({"reduce": {"size": MB, "to": 0, "chips": [1, 2]}}, r"reduce\.to: chip 0 takes no part.*chips 1-2"),
        ({"reduce": {"size": MB, "from": 0}}, "unknown key 'from'"),
        (
            {"broadcast": {"size": MB, "algorithm": "swing"}},
            "unknown broadcast algorithm 'swing'.*multi_tree",
        ),
    ],
)
def test_bad_steps(step, words):
    with pytest.raises(podsim.InputError, match=words):
        run(pod(4), step)


@pytest.mark.parametrize("kind", ["broadcast", "reduce"])
def test_the_bus_bandwidth_of_one_full_link_is_its_rate(kind):
    result = run({"shape": "2", "link": {"latency": 0}}, {kind: {"size": 100 * MB}})
    assert result.ops.bus_bandwidth[0] == pytest.approx(100e9)
