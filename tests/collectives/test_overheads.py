"""What real chips lose beside their links' time, on a chip of round figures."""

import math

import numpy as np
import pytest
from helpers import MB, ring, run, send, us

LINK = 100e9
HOST = 4 * 10e9


def real(shape, slices=1, ici=None, dcn=None, **more):
    chip = {
        "mxu": {"peak": "1 PFLOP/s"},
        "hbm": {"size": "64 GB", "bandwidth": "4000 GB/s"},
        "vmem": "20 MB",
        "ici": {"bandwidth": LINK, "latency": 0, "wrap": "cubes", **(ici or {})},
        "host": {"network": HOST / 4},
        "dcn": dcn or {},
    }
    network = {"network": {"latency": 0}} if slices > 1 else {}
    return {"chip": chip, "shape": shape, "slices": slices, **network, **more}


def test_each_step_of_a_collective_has_a_cost_and_a_plain_message_has_none():
    pod = real("4x4x4", ici={"step": "3 us"})
    assert run(pod, ring("all_gather", 4 * MB, over="x")).time == us(3 * (10 + 3))
    assert run(pod, send(0, 1)).time == us(10)


@pytest.mark.parametrize("algorithm", ["bidirectional", "snake"])
def test_collectives_get_a_share_of_the_links_of_a_small_slice(algorithm):
    """On a line, the snake's two halves share every link, so it gains nothing."""
    step = {"all_gather": {"size": 400 * MB, "over": "z", "algorithm": algorithm}}
    loss = {"small_slice_efficiency": 0.5}
    assert run(real("2x2x4", ici=loss), step).time == us(3000 / 0.5)
    assert run(real("6x6x4", ici=loss), step).time == us(3000)
    assert run(real("2x2x4", ici=loss), send(0, 1)).time == us(10)


@pytest.mark.parametrize(("over", "chips", "links"), [("x", 4, 2), ("all", 64, 6)])
@pytest.mark.parametrize(("kind", "phases"), [("reduce_scatter", 1), ("all_reduce", 2)])
@pytest.mark.parametrize("size", [10 * MB, 1000 * MB])
def test_the_links_wait_while_a_chip_adds_what_vmem_cannot_hold(over, chips, links, kind, phases, size):
    received, spilled = 1 - 1 / chips, size - 10 * MB
    expected = received * (phases * size / links / LINK + 4 * spilled / 4000e9)
    result = run(real("4x4x4", ici={"adding_passes": 4}), {kind: {"size": size, "over": over}})
    assert result.time == pytest.approx(expected, rel=1e-3)


def test_a_host_that_only_sends_keeps_its_payload_rate():
    pod = real("2x2", 2, dcn={"efficiency": 0.8, "two_way_efficiency": 0.5, "ramp": "1 ms"})
    step = {"permute": {"size": 100 * MB, "pairs": [[rank, rank + 4] for rank in range(4)]}}
    assert run(pod, step).time == pytest.approx(400 * MB / (0.8 * HOST))


@pytest.mark.parametrize("slices", [2, 8])
@pytest.mark.parametrize("size", [MB, 100 * MB])
def test_an_exchange_between_slices(slices, size):
    pod = real("2x2", slices, dcn={"two_way_efficiency": 0.5, "ramp": "1 ms", "congestion": 0.25})
    alone = 4 * size / HOST
    expected = alone / 0.5 * (1 + 0.25 * math.log2(slices / 2)) + min(alone, 1e-3)
    assert run(pod, {"permute": {"size": size, "over": "slice"}}).time == pytest.approx(expected)


@pytest.mark.parametrize("slices", [2, 4])
def test_an_exchange_between_slices_however_it_is_written(slices):
    pod = real("2x2", slices, dcn={"two_way_efficiency": 0.5, "ramp": "1 ms", "congestion": 0.25})
    chips, size = 4 * slices, 20 * MB
    pairs = [(chip, (chip + 4) % chips) for chip in range(chips)]
    expected = 4 * size / HOST / 0.5 * (1 + 0.25 * math.log2(slices / 2)) + 1e-3
    for step in (
        {"all_to_all": {"matrix": size * np.roll(np.eye(chips, dtype=int), 4, axis=1)}},
        {"parallel": [send(*pair, size) for pair in pairs]},
        {"parallel": [{"permute": {"size": part, "pairs": pairs}} for part in (MB, size - MB)]},
    ):
        assert run(pod, step).time == pytest.approx(expected)


def test_a_dense_all_to_all_between_slices():
    pod = real("4x4x8", 4, dcn={"two_way_efficiency": 0.5, "ramp": "1 ms"})
    matrix = np.random.default_rng(0).integers(MB, size=(512, 512))
    abroad = matrix * (np.arange(512)[:, None] // 128 != np.arange(512) // 128)
    busiest = max(abroad.sum(axis=axis).reshape(-1, 4).sum(axis=1).max() for axis in (0, 1))
    expected = busiest / HOST / 0.5 + 1e-3
    assert run(pod, {"all_to_all": {"matrix": matrix}}).time == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("slices", [2, 4, 5])
def test_hosts_add_at_their_own_rate(slices):
    pod = real("2x2", slices, dcn={"reduction": "5 GB/s", "ramp": "1 ms"})
    received = 1000 * MB * (1 - 1 / slices)
    result = run(pod, {"all_reduce": {"size": 1000 * MB, "over": "slice"}})
    assert result.time == pytest.approx(2 * 4 * received / HOST + received / 5e9, rel=1e-3)


def test_a_bandwidth_that_is_given_loses_nothing():
    given = {"link": {"bandwidth": "10 GB/s"}, "network": {"bandwidth": "1 GB/s"}}
    pod = {"base": "v5p-2x1x1", "slices": 2, **given}
    for over, seconds in (("x", 1.0), ("slice", 2 * 10.0)):
        result = run(pod, {"all_reduce": {"size": "10 GB", "over": over}})
        assert result.time == pytest.approx(seconds, rel=1e-4)


# GoogleCloudPlatform/cluster-health-scanner@90211ec, src/chs/tests/tpu-collectives/thresholds.yaml:
# the least GB/s a chip of a healthy slice, for an all-gather, an all-reduce and an all-to-all.
PASS_MARKS = {
    "v7x-2x2x1": (155, 130, 65),
    "v7x-2x2x2": (170, 200, 75),
    "v7x-2x2x4": (175, 140, 40),
    "v7x-2x4x4": (70, 170, 40),
    "v7x-4x4x4": (500, 370, 83),
    "v6e-2x2": (180, 170, 130),
    "v6e-2x4": (180, 140, 75),
    "v6e-4x4": (170, 175, 80),
    "v6e-4x8": (155, 150, 40),
    "v6e-8x8": (175, 175, 40),
    "v6e-8x16": (180, 150, 40),
    "v6e-16x16": (290, 260, 44),
}


@pytest.mark.parametrize(("name", "marks"), PASS_MARKS.items())
def test_slices_come_near_google_s_pass_marks_or_clear_them(name, marks):
    """Each device holds 64 MiB. Only what leaves a chip counts, and a v7x chip is two devices."""
    size, each = 2**26, 2 if name.startswith("v7x") else 1
    devices = each * math.prod(map(int, name.partition("-")[2].split("x")))
    sent = size * (devices - each) / devices
    cases = [
        ("all_gather", size * devices, sent * devices),
        ("all_reduce", size, 2 * sent),
        ("all_to_all", size * each, sent),
    ]
    for (kind, buffer, counted), mark in zip(cases, marks, strict=True):
        assert counted / run(name, {kind: {"size": buffer}}).time >= 0.95 * mark * 1e9, kind
