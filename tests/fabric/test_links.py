import numba
import numpy as np
import pytest
from helpers import MB, compute, end_of, loads, pod, ring, run, send, us

from podsim.fabric.flow import lookahead


@pytest.mark.skipif(not numba.config.DISABLE_JIT, reason="only plain Python checks indices")
def test_looking_ahead_reads_only_rows_that_exist(monkeypatch):
    monkeypatch.setattr(lookahead, "MANY_TIMERS", 0)
    gather = {"all_gather": {"size": "8 MB", "algorithm": "ring"}}
    assert run(pod(8), compute(5, chips=[3]), gather).time == us(5 + 7 * 11)


def test_chips_forward_a_message_before_it_has_wholly_arrived():
    assert run(pod(4, wrap=False), send(0, 3)).time == us(13)


def test_latency_does_not_hold_the_link():
    result = run(pod(4), *[send(0, 1)] * 10)
    assert result.ops.end_s.tolist() == [us(10 * n + 1) for n in range(1, 11)]


def test_the_two_directions_are_independent():
    result = run(pod(4), {"parallel": [send(0, 1), send(1, 0)]})
    assert result.ops.end_s.tolist() == [us(11), us(11)]


def test_two_messages_contend_for_a_link():
    assert run(pod(3, wrap=False, latency=0), {"parallel": [send(0, 2), send(1, 2)]}).time == us(20)


@pytest.mark.parametrize("hops", [1, 3])
@pytest.mark.parametrize("at", [0, 2])
def test_a_small_message_shares_evenly_with_a_large_one(hops, at):
    at = min(at, hops - 1)
    small = [compute(100), send(at, at + 1, name="small")]
    result = run(pod(4, wrap=False), {"parallel": [send(0, hops, "1 GB", name="large"), small]})
    assert end_of(result, "small") == us(121)
    assert end_of(result, "large") == us(10_010 + hops)


def test_equal_operations_take_twice_as_long_together():
    step = {"all_gather": {"size": "800 MB"}}
    result = run(pod(8, latency=0), {"parallel": [step, step]})
    assert result.ops.end_s.tolist() == [us(7000), us(7000)]


def test_a_ring_counts_as_one_message_beside_an_all_to_all():
    """On a ring of 7, an all-to-all has 1 + 2 + 3 messages on each link."""
    branches = [{"all_to_all": {"size": "7 GB"}}, [compute(500), ring("all_reduce", 70 * MB, name="ring")]]
    assert end_of(run(pod(7), {"parallel": branches}), "ring") == us(500 + 12 * (7 * 100 + 1), rel=0.01)


def test_a_tiny_collective_is_not_held_behind_a_huge_one():
    branches = [ring("all_reduce", "8 GB"), [compute(50), ring("all_reduce", 8, name="tiny")]]
    assert end_of(run(pod(8), {"parallel": branches}), "tiny") == us(64, rel=1e-3)


def test_routes_go_along_x_and_then_y():
    assert loads(run(pod("4x4"), send([0, 0], [3, 1]))) == {(0, 12): MB, (12, 13): MB}


def test_a_half_way_tie_is_split_evenly():
    assert set(loads(run(pod(6), send(0, 3))).values()) == {MB // 2}


@pytest.mark.parametrize(
    ("rate", "time"), [("50 GB/s", 20e3), ("400 Gb/s", 20e3), ("50 GiB/s", 1e15 / 50 / 2**30)]
)
def test_units_of_bandwidth(rate, time):
    assert run(pod(2, latency=0, bandwidth=rate), send(0, 1, "1 GB")).time == us(time)


@pytest.mark.parametrize("bins", [1, 7, 100, 5000])
def test_time_bins_add_up_and_never_pass_the_capacity(bins):
    result = run(pod(4), {"parallel": [send(0, 1), compute(1000)]})
    links = result.links.set_index(["source", "target"])
    assert links.utilisation[0, 1] == pytest.approx(0.01)
    assert links.utilisation[1, 0] == 0
    assert result.bytes_over_time(bins).to_numpy().sum() == pytest.approx(MB)
    assert result.utilisation(bins).to_numpy().max() <= 1 + 1e-9


def test_utilisation_shows_when_a_link_was_busy():
    result = run(pod(2, latency=0), compute(300), send(0, 1, 20 * MB), compute(500))
    expected = [0, 0, 0, 1, 1, 0, 0, 0, 0, 0]
    assert result.utilisation(10).max(axis=1).to_numpy() == pytest.approx(expected, abs=0.02)


def test_a_link_that_first_carried_only_empty_shards_stays_within_its_capacity():
    result = run(pod(8, latency=0), ring("all_gather", 1), {"permute": {"size": 50}})
    assert result.utilisation(200).to_numpy().max() <= 1 + 1e-9


def test_hours_and_nanoseconds_in_one_run():
    result = run(pod(2, bandwidth="1 MB/s", latency="1 ns"), send(0, 1, "36 GB"), send(1, 0, 1))
    assert result.history.time == 36_000 * 10**12 + 1000 + 10**6 + 1000


def test_thousands_of_operations_share_one_link():
    sizes = np.arange(1, 1201) * 1000
    result = run(pod(2, latency=0), {"parallel": [send(0, 1, int(size)) for size in sizes]})
    # The k-th smallest ends when every operation has had as many bytes as it needs.
    expected = [np.minimum(sizes, size).sum() / 100e9 for size in sizes]
    assert np.sort(result.ops.end_s) == pytest.approx(expected, rel=1e-4)
