"""Loops whose rounds are copied, against the same loops run in full, to the picosecond."""

import numpy as np
import pytest
from helpers import MB, assert_same, compute, pod, ring, run, send, us

import podsim
from podsim.steps import BaseStep, register_step


def repeat(times, *program, **more):
    return {"repeat": {"times": times, "program": list(program), **more}}


def both_ways(topology, *program, **more):
    scenario = {"topology": topology, "program": list(program), **more}
    short, full = podsim.run(scenario), podsim.run(scenario, shortcuts=False)
    assert_same(short, full)
    return short, full


def random_case(seed):
    """A loop along one axis, on a pod whose rows differ, between steps that may tie the rows together."""
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    def size():
        return int(10 ** random.uniform(3, 7))

    def step(name, over):
        return pick(
            {pick("all_reduce", "all_gather", "all_to_all"): {"size": size(), "over": over, "name": name}},
            {"all_reduce": {"size": size(), "over": over, "name": name, "algorithm": "ring"}},
            {"permute": {"size": size(), "over": over, "name": name}},
            compute(pick(5, 300), name=name),
            compute(pick(5, 300), name=name, chips=[int(random.integers(12))]),
            {"hbm_copy": {"size": 20 * MB, "name": name}} if chip else compute(40, name=name),
        )

    chip = pick(None, None, "v5e")
    faults = [{"random_chips": 1, "speed": pick(0.5, 0.9)}, {"random_links": 1, "speed": pick(0, 0.3)}]
    topology = {"shape": pick("4x3", "3x4", "2x3x2"), "wrap": pick(True, False), "chip": chip}
    topology["faults"] = pick(faults[:1], faults[1:], faults, [])
    body = [step("a", "x"), {"all_gather": {"size": size(), "over": "x", "name": "b"}}, step("c", "x")]
    body = pick(body, body[:2], [{"parallel": body[:2]}, body[2]], [repeat(pick(3, 12), *body[:2]), body[2]])
    loop = repeat(pick(25, 40), *body, **pick({}, {"name": "loop"}))
    outside = [[], [step("d", "y")], [{"all_reduce": {"size": size(), "name": "e"}}], [send(0, 11, 30 * MB)]]
    program = [*pick(*outside), loop, *pick([], *outside)]
    return topology, pick(program, program, program, [repeat(2, *program)])


@pytest.mark.parametrize("seed", range(80))
@pytest.mark.thorough(every=3)
def test_copying_changes_nothing(seed):
    topology, program = random_case(seed)
    both_ways(topology, *program, seed=seed)


BODY = compute(1000), ring("all_reduce", 8 * MB, over="x")
ROUND = 14 * (10 + 1)  # Microseconds, for that all-reduce on a ring of 8.
LATE_ROUND = (
    8 * (10 + 1) + 6 * 10
)  # For a late chip: its first piece goes round, and six follow right behind.


@pytest.mark.parametrize(
    ("before", "after"),
    [([], []), ([{"all_to_all": {"size": MB}}], [compute(5)]), ([], [ring("all_reduce", MB)])],
)
def test_each_part_repeats_with_its_own_period(before, after):
    topology = pod("8x8", faults=[{"chip": 3, "speed": 0.8}])
    short, _ = both_ways(topology, *before, repeat(60, *BODY), *after)
    long = run(topology, *before, repeat(100_000, *BODY), *after)
    assert long.time - short.time == us((100_000 - 60) * (1250 + LATE_ROUND), rel=1e-12)
    assert len(long.history.spans) < 40


def test_the_other_parts_end_sooner_and_their_links_fall_idle():
    result = run(pod("8x8", faults=[{"chip": 3, "speed": 0.5}]), repeat(50_000, *BODY))
    in_slow_ring = np.arange(64) % 8 == 3
    assert result.chips.end_s[~in_slow_ring].tolist() == [us(50_000 * (1000 + ROUND), rel=1e-12)] * 56
    links, use = result.links, result.utilisation(10)
    slow, fast = (links.index[(links.source == chip) & (links.bytes > 0)][0] for chip in (3, 4))
    assert use[slow].tolist() == pytest.approx([140 / (2000 + LATE_ROUND)] * 10, rel=1e-3)
    assert use[fast].iloc[:5].tolist() == pytest.approx([140 / (1000 + ROUND)] * 5, rel=1e-3)
    assert not use[fast].iloc[6:].any()
    # Each round's compute is in two parts: its usual time, and what the slow chip adds.
    assert result.critical_path.limit.value_counts().to_dict() == dict.fromkeys(
        ["compute", "late chip", "link"], 50_000
    )


def test_rounds_that_overlap_are_copied_if_nothing_follows():
    topology = pod("6x4", faults=[{"link": [0, 4], "speed": 0.5}], routing="dimension_order")
    short, full = both_ways(topology, repeat(200, ring("all_reduce", 6 * MB, over="x")))
    assert len(short.history.spans) < len(full.history.spans) / 4


def test_loops_side_by_side_on_other_chips_are_copied():
    loops = [repeat(times, ring("all_gather", 2 * MB, chips=[a, a + 1])) for times, a in ((300, 0), (500, 2))]
    short, _ = both_ways(pod(4, wrap=False), {"parallel": loops})
    assert short.time == us(500 * 11) and len(short.history.spans) < 30


def test_a_part_is_not_copied_past_traffic_that_crosses_it():
    """Chip 1 leaves its loop early, and sends along the slow ring's links."""
    topology = pod("4x4", faults=[{"chip": 0, "speed": 0.25}])
    both_ways(topology, repeat(50, *BODY), {"send": {"from": 1, "to": 8, "size": 900 * MB}}, send(4, 9, MB))


def test_chips_that_share_links_while_they_drift_are_simulated():
    odd_rows = [rank for rank in range(64) if rank // 8 % 2]
    body = compute(1000), compute(15, chips=odd_rows), {"permute": {"size": 25 * MB, "over": "data"}}
    axes = {"data": {"x": 4}, "rest": {"x": 2, "y": 8}}
    both_ways(pod("8x8", faults=[{"chip": 0, "speed": 0.999}]), repeat(50, *body), axes=axes)


def test_a_chip_that_ran_ahead_alone_proves_nothing_about_later_rounds():
    """Chips 0 and 2 slow down once 1 and 3 start. Those two keep the pace that the first pair had alone."""
    pairs = {"pair": {"x": 2}, "other": {"x": 2}}
    late = compute(20 * 102, chips=[1, 3], name="late")
    body = {"permute": {"size": 10 * MB, "over": "pair"}}
    both_ways(pod(4, wrap=False), late, repeat(100, body), axes=pairs)


@pytest.mark.parametrize("over", ["x", "all"])
def test_a_loop_that_a_slow_chip_takes_past_the_limit_on_time_is_refused_at_once(over, monkeypatch):
    monkeypatch.setattr("podsim.simulation.runner._run", None)
    loop = repeat(900_000, compute(2e6), {"all_reduce": {"size": MB, "over": over}})
    with pytest.raises(podsim.InputError, match="past the limit of 30"):
        run(pod("8x8", faults=[{"chip": 3, "speed": 0.5}]), loop)


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.thorough(every=3)
def test_rounds_that_end_in_a_barrier_are_copied_exactly(seed, algorithms):
    @register_step("meet")
    class Meet(BaseStep):
        def lower(self, context, name):
            return (context.barrier(),)

    def with_barriers(steps):
        loops = [each["repeat"] for each in steps if "repeat" in each]
        for loop in loops:
            loop["program"] = [*with_barriers(loop["program"]), {"meet": {}}]
        return steps

    topology, program = random_case(seed)
    both_ways(topology, *with_barriers(program), seed=seed)


def test_the_first_round_stands_for_all_if_the_chips_begin_together(algorithms):
    @register_step("round")
    class Round(BaseStep):
        def lower(self, context, name):
            return context.collective(
                "all_reduce", 8 * MB, context.group("x"), name, "ring"
            ), context.barrier()

    in_step, late = (
        both_ways(pod(8), *first, repeat(50, {"round": {}}))[0] for first in ([], [compute(9, chips=[0])])
    )
    assert in_step.time == us(50 * ROUND)
    assert len(in_step.history.spans) == 1 < len(late.history.spans) - 1
