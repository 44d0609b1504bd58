"""A v7x chip is two devices, which share its links."""

import itertools

import numpy as np
import pytest

import podsim
from podsim import InputError
from podsim.chip import Chip, preset
from podsim.program import Repeat
from podsim.steps import BaseStep, register_step

MB = 10**6


def run(axes, *program, topology="v7x-2x2x1"):
    return podsim.run({"topology": topology, "axes": axes, "program": list(program)})


def link_bytes(*arguments, **settings):
    return run(*arguments, **settings).totals()["link_bytes"]


def test_a_device_has_half_the_chip():
    device = preset("v7x").device
    assert (device.peak(), device.hbm.bandwidth, device.hbm.size) == (2307e12 / 2, 7380e9 / 2, 96 * 2**30)
    assert device.hbm.capacity == pytest.approx(94.75 * 2**30)
    assert preset("v6e").device.hbm.capacity == 31.25 * 2**30
    with pytest.raises(InputError, match=r"2 devices cannot share a `mxu.count` of 3"):
        Chip.parse({"base": "v7x", "mxu": {"count": 3}})


@pytest.mark.parametrize(("kind", "steps"), [("all_gather", 0), ("all_reduce", 2), ("all_to_all", 1)])
def test_traffic_within_a_chip_stays_off_ici(kind, steps):
    result = run({"data": 4, "model": 2}, {kind: {"size": 1200 * MB, "over": "model"}})
    assert result.totals()["link_bytes"] == 0
    sent = 1200 * MB if kind == "all_reduce" else 600 * MB
    chip = preset("v7x")
    assert result.time == pytest.approx(chip.launch + steps * chip.device_step + sent / 600e9)


@pytest.mark.parametrize(
    ("kind", "over", "chip_size"),
    [
        ("all_gather", ["data", "model"], 8),  # Both devices need the same buffer, which arrives once.
        ("all_gather", "data", 16),  # Each has a buffer of its own.
        ("all_to_all", ["data", "model"], 16),
        ("all_to_all", "data", 16),
    ],
)
def test_devices_share_their_chips_links(kind, over, chip_size):
    devices = run({"data": 4, "model": 2}, {kind: {"size": 8 * MB, "over": over}})
    chips = run({"data": 4}, {kind: {"size": chip_size * MB, "over": "data"}})
    assert devices.time == chips.time and devices.links.bytes.equals(chips.links.bytes)


def test_traffic_within_a_chip_takes_time_inside_a_users_loop(algorithms):
    @register_step("twice")
    class Twice(BaseStep):
        def lower(self, context, name):
            return (Repeat(2, (context.collective("all_gather", 1200 * MB, context.group("model"), name),)),)

    once = preset("v7x").launch + 600 * MB / 600e9
    assert run({"data": 4, "model": 2}, {"twice": {}}).time == pytest.approx(2 * once)


def test_a_matrix_and_a_shift_count_devices():
    matrix = np.arange(16).reshape(4, 4) * MB
    axes, pair = {"all_devices": 4}, {"chip": "v7x", "shape": 2}
    crossing = matrix[:2, 2:].sum() + matrix[2:, :2].sum()
    assert (
        link_bytes(axes, {"all_to_all": {"matrix": matrix, "over": "all_devices"}}, topology=pair) == crossing
    )
    for shift, messages in [(1, 2), (2, 4)]:
        permute = {"permute": {"size": MB, "over": "all_devices", "shift": shift}}
        assert link_bytes(axes, permute, topology=pair) == messages * MB
    # On a ring of four chips, each chip's devices send one and two chips on.
    assert link_bytes({"a": 8}, {"permute": {"size": MB, "over": "a", "shift": 3}}) == 4 * (1 + 2) * MB


def test_a_saved_result_keeps_its_devices(tmp_path):
    result = run({"data": ["x", "y"], "model": "core"}, {"all_reduce": {"size": MB, "over": "data"}})
    result.save(tmp_path / "out")
    assert podsim.load(tmp_path / "out").totals()["axes"][1]["on"] == "core:2"


TWO = {"base": "v5p-2x2x1", "slices": 2}


@pytest.mark.parametrize(
    ("axes", "across"),
    [
        ({"tensor": 4, "fsdp": 2}, "fsdp"),
        ({"fsdp": 4, "data": 2}, "data"),
        ({"data": 4, "dcn_tensor": 2}, "dcn_tensor"),
        ({"ici_data_parallelism": -1, "dcn_fsdp_parallelism": -1}, "dcn_fsdp_parallelism"),
        ({"a": 2, "b": 4}, "a"),
    ],
)
def test_slices_go_to_the_axis_that_asks_or_that_talks_least(axes, across):
    placed = run(axes, {"compute": {"time": 1}}, topology=TWO).totals()["axes"]
    assert [axis["axis"] for axis in placed if "slice" in axis["on"]] == [across]


@pytest.mark.parametrize(
    ("axes", "topology", "message"),
    [
        ({"data": 16}, "v7x-2x2x1", "4 chips and 8 devices"),
        ({"data": 2, "model": "core"}, "v7x-2x2x1", "equal to the devices"),
        ({"ici_data": 8}, TWO, "add one, as in `dcn_data: 2`"),
        ({"dcn_data": 4, "fsdp": 2}, TWO, "4 does not divide the slices"),
        ({"data": -1, "fsdp": -1}, TWO, "give all but one a size"),
    ],
)
def test_bad_axes_are_explained(axes, topology, message):
    with pytest.raises(InputError, match=message):
        run(axes, {"compute": {"time": 1}}, topology=topology)


def test_any_step_that_does_not_fit_shows_at_the_top(cli):
    arguments = ["run", "layer-batch-roofline", "--json"]
    assert cli(*arguments).json["fits_hbm"] is True
    assert cli(*arguments, "--set", "program=[{hbm_copy: {size: 1 TB}}]").json["fits_hbm"] is False


def test_a_logical_axis_with_a_physical_name_does_not_mix_with_physical_ones():
    with pytest.raises(InputError, match="'x' is a logical axis here, and others are physical"):
        run({"x": 2, "data": 2}, {"all_gather": {"size": MB, "over": ["x", "y"]}}, topology="2x2")


def test_the_last_axis_takes_a_v7x_chips_own_devices_first():
    placed = run({"data": 32, "tensor": 8}, {"compute": {"time": 1}}, topology="v7x-4x4x8").totals()["axes"]
    assert [axis["on"] for axis in placed] == ["y:4 x z:8", "x:4 x core:2"]


@pytest.mark.parametrize("flags", list(itertools.permutations(["ici_expert", "dcn_fsdp", "ici_fsdp"])))
def test_maxtexts_flags_lie_in_maxtexts_order_however_they_are_listed(flags):
    def grid(axes):
        pod = {"base": "v5p-4x4x4", "slices": 2}
        return run(axes, {"compute": {"time": 1}}, topology=pod).placement.grid.ravel().tolist()

    sizes = {"ici_expert": 4, "dcn_fsdp": 2, "ici_fsdp": -1}
    assert grid({f"{flag}_parallelism": sizes[flag] for flag in flags}) == grid({"fsdp": 32, "expert": 4})
