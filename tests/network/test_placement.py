"""Where logical axes lie, and what follows from it. test_against_jax.py compares the grids with JAX's."""

import subprocess
import sys

import numpy as np
import pytest
from helpers import run, us

import podsim
from podsim.collectives.groups.group import Group
from podsim.network import Topology
from podsim.network.placement.placing import Placement
from podsim.simulation import runner


def place(topology, **axes):
    return Placement.of(podsim.make_topology(topology), axes)


def column(placement, key):
    return [axis[key] for axis in placement.describe()]


@pytest.mark.parametrize(
    ("name", "axes", "hops"),
    [
        ("8x8", {"data": {"x": 8}, "tensor": {"y": 8}}, [1, 1]),
        ("4x4-mesh", {"data": {"x": 4, "y": 4}}, [1]),
        ("3x4x5-mesh", {"data": {"x": 3, "y": 4, "z": 5}}, [1]),
        ("8-mesh", {"data": {"x": 8}}, [2]),
        ("3x5-mesh", {"data": {"x": 3, "y": 5}}, [2]),
        ("16", {"data": {"x": 4}, "tensor": {"x": 4}}, [4, 2]),
        ("4x4x4", {"data": {"x": 2, "y": 2, "z": 4}, "tensor": {"x": 2, "y": 2}}, [2, 1]),
    ],
)
def test_axes_given_by_place_close_into_short_rings(name, axes, hops):
    placement = place(name, **axes)
    assert sorted(placement.grid.ravel()) == list(range(placement.topology.chips))
    assert column(placement, "max_hops") == hops


@pytest.mark.parametrize(
    ("topology", "axes", "where"),
    [
        ("v5p-4x4x8", {"data": 8, "tensor": 16}, ["z:8", "x:4 x y:4"]),
        ("v5p-4x4x8", {"data": 32, "tensor": 4}, ["y:4 x z:8", "x:4"]),
        ("v5p-4x4x8", {"data": 64, "tensor": 2}, ["x:2 x y:4 x z:8", "x:2"]),
        ("v5p-16x20x28", {"fsdp": 2240, "tensor": 4}, ["x:4 x y:20 x z:28", "x:4"]),  # JAX fails here.
        ({"base": "v5e-4x4", "slices": 6}, {"data": 2, "fsdp": 48}, ["slice:2", "slice:3 x x:4 x y:4"]),
        ("v5e-2x4", {"data": 8}, ["x:2 x y:4"]),
        ("v3-8x8", {"data": 16, "tensor": 4}, ["x:4 x y:4", "x:2 x y:2"]),
        ("v5e-2x2", {"data": 2, "tensor": 2}, ["order", "order"]),  # `data` joins opposite corners.
        ("v5p-4x4x8", {"data": 8, "expert": {"x": 4}, "tensor": 4}, ["z:8", "x:4", "y:4"]),
        ("v5e-2x2", {"data": 2, "tensor": {"x": 2}}, ["y:2", "x:2"]),
        ({"base": "4", "slices": 2}, {"data": 4, "copies": {"slice": 2}}, ["x:4", "slice:2"]),
    ],
)
def test_the_report_says_where_axes_lie(topology, axes, where):
    assert column(place(topology, **axes), "on") == where


def test_in_a_mix_only_axes_given_by_place_are_rings():
    grid = place("4x4-mesh", data=4, tensor={"y": 4}).grid
    assert np.array_equal(grid, np.arange(16).reshape(4, 4)[:, [0, 2, 3, 1]])


def test_a_changed_chip_keeps_its_fixed_order_with_its_name():
    def order(**changes):
        return place({"chip": {"base": "v5e", **changes}, "shape": "2x2"}, data=4).grid.tolist()

    assert order(hbm={"size": "1 GiB"}) == order() == [0, 2, 3, 1]
    assert order(name="mine") == [0, 1, 2, 3]


class Boards(Topology):
    """Six boards of four chips, which form no grid."""

    slice_axes = property(lambda self: {"board": 6, "seat": 4})
    slice_name = kinds = healthy_wiring = hops = None


@pytest.mark.parametrize("sizes", [(6, 4), (4, 6), (2, 3, 4), (24,)])
@pytest.mark.parametrize("slices", [1, 2])
def test_other_networks_are_filled_in_rank_order(sizes, slices):
    axes = dict(zip("abcd", (slices, *sizes), strict=False))
    assert Placement.of(Boards(slices=slices), axes).grid.ravel().tolist() == list(range(24 * slices))


def test_a_mix_on_another_network_leaves_the_nearest_chips_to_the_last_axis():
    placement = Placement.of(Boards(), {"data": {"board": 2}, "fsdp": 6, "tensor": 2})
    assert placement.factors == ({"board": 2}, {"board": 3, "seat": 2}, {"seat": 2})


def test_a_gather_over_the_last_axis_takes_the_time_that_it_does_in_jax_s_order():
    """`model` is a 2x2 tray, where a line of four along z would take twice as long."""

    def time(**placing):
        return run("v5p-32", {"all_gather": {"size": "256 MiB", "over": "model"}}, **placing).time

    sizes, order = {"data": 4, "model": 4}, [0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15]
    assert time(axes=sizes) == time(axes=sizes, order=order)
    assert time(axes=sizes) < 0.6 * time(axes={"data": "x, y", "model": "z"})


@pytest.mark.parametrize(
    ("topology", "sizes"),
    [
        ("v5p-4x4x8", (8, 16)),
        ("v5p-4x4x8", (4, 16, 2)),
        ("v4-4x4x8-twisted", (32, 4)),
        ("v5e-4x4", (16,)),
        ("v6e-2x4", (8,)),
        ("v3-8x8", (16, 4)),
        ({"base": "v5p-2x2x2", "slices": 2}, (16,)),
    ],
)
def test_collectives_find_the_physical_grid(topology, sizes):
    placement = place(topology, **dict(zip("abc", sizes, strict=False)))
    for name, factors in zip(placement.names, placement.factors, strict=True):
        axes = Group(placement.topology, placement.groups([name])).physical_axes
        assert len(axes) == len(factors)


def test_a_permute_follows_the_order_of_an_axis():
    """In rank order, the way back on a line of 8 is 7 hops. A hop takes 1 us, and the bytes no time."""
    step = {"permute": {"size": 8, "shift": 1, "over": "data"}}
    assert run("8-mesh", step, axes={"data": 8}).time == us(7, rel=1e-3)
    assert run("8-mesh", step, axes={"data": "x"}).time == us(2, rel=1e-3)


def test_a_training_step_on_a_pod_folds_to_one_tensor_group(monkeypatch):
    simulated, simulate = [], runner._run

    def counting(pod, *rest, **more):
        simulated.append(len(pod.symmetry.chips))
        return simulate(pod, *rest, **more)

    monkeypatch.setattr(runner, "_run", counting)
    step = {"transformer": {"model": "llama-3.1-70b", "sequence_length": 8192, "batch": 8960}}
    run("v5p-16x20x28", step, axes={"fsdp": 2240, "tensor": 4})
    assert simulated == [4]


def test_placing_does_not_import_jax():
    script = (
        "import sys, podsim; from podsim.network.placement.placing import Placement;"
        "Placement.of(podsim.make_topology('40x56x60'), {'data': 16800, 'tensor': 8});"
        "assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
