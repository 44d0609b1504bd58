"""Cases of fair sharing that can be worked by hand."""

import numpy as np
import pytest
from helpers import MB, compute, end_of, pod, ring, run, send, us

import podsim
from podsim.collectives import Schedule, Stage, register
from podsim.fabric import recording

SLOW_LINE = pod(3, wrap=False, faults=[{"link": [0, 1], "speed": 0.1}])


@pytest.mark.parametrize(
    ("shape", "wrap", "move", "milliseconds"),
    [
        ((4, 4), False, lambda c: 3 - c, 2),
        ((8, 8), False, lambda c: 7 - c, 4),
        ((8, 8), True, lambda c: (c + 3) % 8, 3),
        ((8, 8, 8), True, lambda c: (c + 3) % 8, 3),
    ],
    ids=["complement 4x4", "complement 8x8", "tornado 8x8", "tornado 8x8x8"],
)
def test_a_permutation_takes_one_time_however_it_is_written(shape, wrap, move, milliseconds, algorithms):
    targets = np.ravel_multi_index(move(np.indices(shape)), shape).ravel()
    pairs, size = list(enumerate(targets.tolist())), 100 * MB
    stage = Stage.of_messages("copy", [(*pair, 0, size) for pair in pairs])
    register("mine", prove=False)(lambda *_: Schedule([stage]))
    for step in (
        {"permute": {"size": size, "pairs": pairs}},
        {"all_to_all": {"matrix": size * np.eye(len(targets), dtype=int)[targets]}},
        {"parallel": [send(*pair, size) for pair in pairs]},
        {"all_gather": {"size": size, "algorithm": "mine"}},
    ):
        assert run(pod(list(shape), wrap, latency=0), step).time == us(1000 * milliseconds), next(iter(step))


def test_no_link_carries_more_of_a_message_than_has_reached_it():
    result = run(SLOW_LINE, send(0, 2, 100 * MB))
    first, second = (result.link_use.find(ends) for ends in ((0, 1), (1, 2)))
    carried = result.bytes_over_time(200).cumsum()
    assert (carried[second] <= carried[first] + 1e-3).all()
    assert carried[second].to_numpy() == pytest.approx(np.arange(1, 201) * MB / 2, rel=1e-3)


@pytest.mark.parametrize("start", [0, 1000, 2000, 5000])
def test_a_message_takes_what_one_behind_a_slow_cable_leaves(start):
    second = [compute(start), send(1, 2, 100 * MB, name="second")]
    result = run(SLOW_LINE, {"parallel": [send(0, 2, 100 * MB), second]})
    assert end_of(result, "second") == us(start + 1000 / 0.9 + 1)


def test_a_message_takes_what_one_behind_a_crowded_cable_leaves():
    branches = [send(0, 2, 100 * MB), send(1, 2, 100 * MB, name="second"), *[send(0, 1, 100 * MB)] * 9]
    assert end_of(run(pod(3, wrap=False), {"parallel": branches}), "second") == us(1000 / 0.9 + 1)


def test_a_small_message_beside_an_incast_gets_one_share_of_seven():
    matrix = np.zeros((8, 8), int)
    matrix[:6, 7] = 100 * MB
    small = [compute(50), send(5, 6, name="small")]
    for incast in ([{"all_to_all": {"matrix": matrix}}], [send(chip, 7, 100 * MB) for chip in range(6)]):
        assert end_of(run(pod(8, wrap=False), {"parallel": [*incast, small]}), "small") == us(50 + 71)


def test_a_sender_is_held_by_the_last_link_of_its_route():
    result = run(pod(3, wrap=False), {"all_to_all": {"matrix": [[0, 0, 10 * MB], [0, 0, 100 * MB], [0] * 3]}})
    assert result.chips.end_s.tolist() == [us(200), us(1100), us(1101)]


@pytest.mark.parametrize("shortcuts", [True, False])
def test_a_window_on_one_round_of_a_loop(shortcuts):
    """Each link carries 64 shares of 128 KiB, and the whole ones then take up to six hops."""
    sending = 64 * 2**17 / 100e9
    period = 2e-3 + sending + 6e-6
    loop = {"repeat": {"times": 100, "program": [compute(2000), {"all_to_all": {"size": "8 MiB"}}]}}
    result = podsim.run({"topology": "8x8", "program": [loop]}, shortcuts=shortcuts)
    assert result.time == pytest.approx(100 * period)
    computing, talking = (49 * period, 49 * period + 2e-3), (49 * period + 2e-3, 50 * period)
    assert result.link_use.load(computing).shares == pytest.approx(0, abs=1e-6)
    assert result.link_use.load(talking).shares == pytest.approx(sending / (sending + 6e-6), rel=1e-4)


def test_a_record_that_outgrows_its_memory_stays_within_its_tolerance(monkeypatch):
    steps = [compute(33, chips=[1]), ring("all_reduce", 4 * MB), compute(500)]
    scenario = {"topology": pod(12), "program": [{"repeat": {"times": 90, "program": steps}}]}
    exact = podsim.run(scenario, shortcuts=False)
    monkeypatch.setattr(recording, "MOST_POINTS", 3000)
    coarse = podsim.run(scenario, shortcuts=False)
    usage = coarse.history.usage
    assert exact.history.usage.tolerance == 0 and len(usage.times) <= 3000 + 12
    errors = (coarse.bytes_over_time(5000) - exact.bytes_over_time(5000)).cumsum().abs().to_numpy()
    assert 0 < errors.max() / 100e9 <= usage.tolerance / 1e12 < exact.time / 100


def memory_bound_pod(rate):
    chip = {"mxu": {"peak": "1 PFLOP/s"}, "hbm": {"size": "64 GB", "bandwidth": rate}}
    return pod(2, latency=0, chip=chip)


def test_a_copy_gets_the_hbm_that_messages_leave():
    """Each chip reads what it sends and writes what it gets: 200 of 1,000 GB/s, for the first millisecond."""
    steps = [{"hbm_copy": {"size": "1 GB", "name": "copy"}}, {"permute": {"size": 100 * MB}}]
    result = run(memory_bound_pod("1000 GB/s"), {"parallel": steps})
    assert (end_of(result, "permute"), end_of(result, "copy")) == (us(1000), us(2200))
    assert run(memory_bound_pod("1000 GB/s"), *steps).time == us(3000)


def test_work_waits_behind_a_kernel_that_was_slowed():
    steps = [
        {"hbm_copy": {"size": "1 GB"}},
        compute(5, name="a"),
        {"hbm_copy": {"size": "5 MB", "name": "b"}},
    ]
    result = run(memory_bound_pod("1000 GB/s"), {"parallel": [*steps, {"permute": {"size": 100 * MB}}]})
    assert result.ops.set_index("name").start_s[["a", "b"]].tolist() == [us(2200), us(2205)]
    assert result.time == us(2215)


def test_slow_hbm_holds_messages_back():
    assert run(memory_bound_pod("50 GB/s"), {"permute": {"size": 100 * MB}}).time == us(4000)
