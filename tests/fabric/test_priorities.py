"""Priorities and weights: cases worked by hand, and seeded random traffic against the oracle."""

import numpy as np
import pytest
from helpers import MB, assert_same, compute, end_of, pod, ring, run, send, us
from oracle_cases import Case, assert_same_use, ends_of, messages, scheduled, skewed

import podsim
from podsim import InputError

LINE = pod(3, wrap=False)
BOTH_MODELS = pytest.mark.parametrize(("model", "error"), [("flow", 1e-6), ("packet", 0.005)])


def two_sends(first, second=None):
    return {
        "parallel": [send(0, 2, 100 * MB, name="a", **first), send(1, 2, 100 * MB, name="b", **second or {})]
    }


@BOTH_MODELS
@pytest.mark.parametrize(
    ("first", "second", "a", "b"),
    [
        ({"priority": 1}, {}, 1002, 2001),
        ({}, {"priority": -1}, 1002, 2001),
        ({}, {"priority": 1}, 2002, 1001),
        ({"weight": 3}, {}, 4000 / 3 + 2, 2001),
        ({"weight": 0.1}, {"weight": 0.4}, 2002, 1251),
        ({"priority": 1, "weight": 0.01}, {"weight": 100}, 1002, 2001),
    ],
)
def test_two_messages_on_one_link(first, second, a, b, model, error):
    result = run(LINE, two_sends(first, second), link_model=model)
    assert (end_of(result, "a"), end_of(result, "b")) == (us(a, error), us(b, error))


def test_a_priority_has_buffers_of_its_own():
    """With one channel, a message of the same priority takes 10 ms, stuck behind those for the slow cable."""
    slow = pod(4, wrap=False, faults=[{"link": [2, 3], "speed": 0.1}])
    both = {
        "parallel": [send(0, 3, 100 * MB), [compute(100), send(0, 2, 10 * MB, name="urgent", priority=1)]]
    }
    result = run(slow, both, link_model={"packet": {"virtual_channels": 1}})
    assert end_of(result, "urgent") == us(100 + 100 + 2, 0.005)


@pytest.mark.parametrize("routing", ["dimension_order", "adaptive", "valiant"])
def test_packets_of_a_higher_priority_hardly_notice_the_others(routing):
    small, torus = ring("all_reduce", MB, name="small", priority=1), pod([4, 4], routing=routing)
    noise = {"traffic": {"load": 1.5, "duration": "100 us"}}
    alone = run(torus, small, link_model="packet").time
    beside = run(torus, {"parallel": [small, noise, {"all_to_all": {"size": 8 * MB}}]}, link_model="packet")
    assert end_of(beside, "small") == pytest.approx(alone, rel=0.1)


def services(case, count):
    return {
        index: (int(case.random.integers(-1, 2)), float(case.random.choice([0.25, 1, 1, 3, 10.5])))
        for index in range(count)
    }


def keys(service):
    return dict(zip(("priority", "weight"), service, strict=True))


@pytest.mark.parametrize("seed", range(20))
def test_random_stages_and_relays_are_exact(seed, algorithms):
    case = Case(seed)
    stages = [
        [[case.piece(3) for _ in range(case.chips)] for _ in range(1 + index % 2)] for index in range(4)
    ]
    own = services(case, 4)
    oracle = case.oracle(*stages, services=own)
    result = case.run(*(scheduled(f"mine_{index}", stages[index], **keys(own[index])) for index in own))
    for index in own:
        expected = [oracle.ends[index, chip] for chip in range(case.chips)]
        assert ends_of(result, f"mine_{index}") == pytest.approx(expected, rel=1e-6, abs=1e-10)
    assert_same_use(result, oracle)


DENSE = [
    [(0, 1), (1, 1), (0, 1)],
    [(1, 1), (0, 1), (2, 1)],
    [(0, 3), (0, 1), (0, 10)],
    [(0, 0.25), (0, 1), (-1, 1)],
    [(2, 1), (0, 2), (1, 1)],
    [(0, 1), (0, 1), (1, 1)],
]


@pytest.mark.parametrize(("seed", "own"), list(enumerate(DENSE)))
@pytest.mark.thorough(every=3)
def test_two_dense_all_to_alls_and_other_messages(seed, own, algorithms):
    case = Case(seed, [(5, 5), (3, 3, 3)])
    matrices = {"first": skewed(case, "none"), "second": skewed(case, "source")}
    stages = [[case.piece(2) for _ in range(8)] for _ in range(2)]
    oracle = case.oracle(
        *([messages(each)] for each in matrices.values()), stages, services=dict(enumerate(own))
    )
    exchanges = [
        {"all_to_all": {"name": name, "matrix": matrix, **keys(service)}}
        for (name, matrix), service in zip(matrices.items(), own, strict=False)
    ]
    result = case.run(*exchanges, scheduled("mine", stages, **keys(own[2])))
    assert result.history.tolerance
    for index, name in enumerate([*matrices, "mine"]):
        expected = [oracle.ends[index, chip] for chip in range(case.chips)]
        assert ends_of(result, name) == pytest.approx(expected, rel=0.04), name
    assert result.bound <= result.time == pytest.approx(max(oracle.ends.values()), rel=0.01)


@pytest.mark.parametrize("is_even", [True, False])
def test_a_small_all_reduce_with_a_priority_takes_its_own_time_beside_a_large_all_to_all(is_even):
    matrix = np.random.default_rng(0).integers(MB, 3 * MB, (64, 64))
    large = {"all_to_all": {"size": 128 * MB} if is_even else {"matrix": matrix}}
    small = {"all_reduce": {"size": MB, "name": "small"}}
    urgent = {"all_reduce": small["all_reduce"] | {"priority": 1}}
    alone, plain, first = (
        run("8x8", {"parallel": [[compute(100), step], *beside]})
        for step, beside in ((small, []), (small, [large]), (urgent, [large]))
    )
    assert bool(first.history.tolerance) != is_even
    assert end_of(first, "small") == pytest.approx(alone.time, rel=1e-6)
    assert end_of(plain, "small") > 2 * alone.time


def test_a_dense_all_to_all_waits_out_a_long_transfer_of_a_higher_priority():
    matrix = np.random.default_rng(0).integers(1000, 3000, (30, 30))
    exchange, line = {"all_to_all": {"matrix": matrix}}, pod(30, wrap=False, latency=0)
    both_ways = [send(0, 29, 100 * MB, priority=1), send(29, 0, 100 * MB, priority=1)]
    result = run(line, {"parallel": [exchange, *both_ways]})
    assert result.history.tolerance
    assert result.time - 1e-3 == pytest.approx(run(line, exchange).time, rel=0.02)


@pytest.mark.parametrize("topology", ["4x4", "v5p-4x4x4"])
def test_shortcuts_change_nothing(topology):
    branches = [
        {"all_to_all": {"size": 16 * MB, "weight": 0.3}},
        [compute(20), {"all_reduce": {"size": MB, "priority": 1}}],
        {"all_gather": {"size": 16 * MB, "weight": 2}},
    ]
    scenario = {
        "topology": topology,
        "program": [{"repeat": {"times": 5, "program": {"parallel": branches}}}],
    }
    assert_same(podsim.run(scenario), podsim.run(scenario, shortcuts=False))


def test_steps_inherit_and_override():
    inner = [send(0, 1, name="inherits"), send(0, 1, name="own", priority=0)]
    result = run(LINE, {"repeat": {"times": 1, "program": inner, "priority": 2, "weight": 3}})
    ops = result.ops.set_index("name")
    assert ops["weight"].tolist() == [3, 3] and ops["priority"].fillna(0).tolist() == [2, 0]


def test_every_transfer_of_a_model_takes_its_priority():
    result = podsim.run("embedding-torus", {"program.0.embedding.priority": 1})
    assert set(result.ops.query("unit == 'links'")["priority"]) == {1}


def test_on_a_real_chip_a_priority_passes_earlier_sends():
    def end(*before, **more):
        return end_of(run("v5p-2x2x1", {"parallel": [*before, send(0, 1, name="late", **more)]}), "late")

    assert end(send(0, 1, 100 * MB), priority=1) == pytest.approx(end()) != end(send(0, 1, 100 * MB))


@pytest.mark.parametrize(
    ("step", "model", "words"),
    [
        (compute(1, priority=1), "flow", "sends none"),
        (send(0, 1, weight=0), "flow", "greater than or equal to 0.001"),
        (send(0, 1, priority=1.5), "flow", "integer"),
        (send(0, 1, weight=2), {"packet": {"arbitration": "round_robin"}}, "round robin"),
        ({"traffic": {"load": 0.1, "duration": "10 us", "weight": 2}}, "packet", "takes no `weight`"),
    ],
)
def test_what_would_have_no_effect_is_refused(step, model, words):
    with pytest.raises(InputError, match=words):
        run(LINE, step, link_model=model)
