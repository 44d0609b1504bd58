"""Axes given by size lie where JAX puts them, chip for chip. JAX is given mock devices."""

import itertools
import math
import random
from dataclasses import dataclass

import numpy as np
import pytest

import podsim
from podsim.chip.spec import PRESETS
from podsim.network.placement.placing import Placement

mesh_utils = pytest.importorskip("jax.experimental.mesh_utils", reason="JAX is not installed")
JAX = pytest.importorskip("jax").__version_info__

FLAT = ["1x1", "1x2", "2x2", "2x4", "4x2", "1x8", "4x4", "2x8", "4x8", "8x16", "16x16"]
CUBIC = ["2x2x1", "2x2x2", "2x2x3", "2x2x4", "2x2x8", "2x4x4", "4x4x4", "4x4x8", "4x4x12", "4x8x16"]
# For each chip: JAX's name for it, its devices, and shapes. To JAX, v1 and an ideal chip are unknown TPUs.
CHIPS = {
    None: ("TPU", 1, ["8", "12", "6x10", "3x4x5", *FLAT, *CUBIC]),
    "v1": ("TPU", 1, ["1", "2x2"]),
    "v2": ("TPU v2", 2, FLAT),
    "v3": ("TPU v3", 2, [*FLAT, "6x6", "32x32"]),
    "v4": ("TPU v4", 1, [*CUBIC, "16x16x16"]),
    "v5e": ("TPU v5 lite", 1, [*FLAT, "2x2x2"]),
    "v5p": ("TPU v5p", 1, [*CUBIC, "4x4x20", "4x8x28", "4x8x40", "16x20x28"]),
    "v6e": ("TPU v6 lite", 1, FLAT),
    "v7x": ("TPU7x", 2, [*CUBIC, "16x24x24"]),
}
SLICES = [(chip, shape) for chip, (*_, shapes) in CHIPS.items() for shape in shapes]


def needs_newer_jax(reason):
    if JAX < (0, 12, 2):
        pytest.skip(f"older JAX {reason}; `make test-newest` runs this")


@dataclass
class Device:
    rank: int
    coords: tuple[int, int, int]
    core_on_chip: int
    slice_index: int
    device_kind: str
    platform: str = "tpu"


def make(chip, shape, slices=1):
    network = {"network": {"bandwidth": "25 GB/s"}} if slices > 1 else {}
    link = {"bandwidth": "100 GB/s"}
    return podsim.make_topology({"chip": chip, "shape": shape, "slices": slices, "link": link, **network})


def devices_of(topology, kind, cores):
    """In the order of `jax.devices()`: host by host, each a 2x2 tray, with x fastest."""
    shape = (*topology.shape, 1, 1)[:3]
    chips = enumerate(itertools.product(range(topology.slices), *map(range, shape)))
    devices = {
        (index, z, y // 2, x // 2, y, x, core): Device(rank, (x, y, z), core, index, kind)
        for rank, (index, x, y, z) in chips
        for core in range(cores)
    }
    return [devices[key] for key in sorted(devices)]


def meshes(chips, most):
    """Up to `most` of the ways to write `chips` as one to four sizes, for each number of sizes."""
    divisors = [size for size in range(1, chips + 1) if chips % size == 0]
    for count in range(4):
        heads = [head for head in itertools.product(divisors, repeat=count) if chips % math.prod(head) == 0]
        for head in random.Random(chips).sample(heads, min(most, len(heads))):
            yield (*head, chips // math.prod(head))


def from_jax(devices, sizes, across=None):
    if across is None:
        mesh = mesh_utils.create_device_mesh(sizes, devices, allow_split_physical_axes=True)
    else:
        mesh = mesh_utils.create_hybrid_device_mesh(sizes, across, devices, allow_split_physical_axes=True)
    return np.vectorize(lambda device: device.rank)(mesh)


def from_podsim(topology, sizes):
    return Placement.of(topology, {f"axis{index}": size for index, size in enumerate(sizes)}).grid


def chips_from_jax(topology, kind, cores, sizes, across=None):
    """JAX's mesh with a chip's devices side by side on the last axis, or else with one device a chip."""
    ranks = from_jax(devices_of(topology, kind, cores), (*sizes[:-1], sizes[-1] * cores), across)
    if (ranks[..., ::cores] == ranks[..., cores - 1 :: cores]).all():
        return ranks[..., ::cores]
    assert kind == "TPU7x"
    return from_jax(devices_of(topology, "TPU", 1), sizes, across)


def test_every_preset_is_compared():
    assert set(PRESETS) - {"v8t", "v8i"} <= set(CHIPS)  # JAX has no mesh rules for those.


@pytest.mark.parametrize(("chip", "shape"), SLICES)
def test_one_slice(chip, shape):
    topology, (kind, cores, _) = make(chip, shape), CHIPS[chip]
    if topology.chips % 5 == 0 or topology.chips % 7 == 0:
        needs_newer_jax("loses factors beside a large prime")
    for sizes in meshes(topology.chips, most=12 if topology.chips < 2000 else 5):
        grid = from_podsim(topology, sizes)
        assert np.array_equal(np.sort(grid, axis=None), np.arange(topology.chips))
        assert np.array_equal(grid, chips_from_jax(topology, kind, cores, sizes)), sizes


@pytest.mark.parametrize(("chip", "shape"), [each for each in SLICES if CHIPS[each[0]][1] == 2])
def test_axes_that_count_devices(chip, shape):
    topology, (kind, cores, _) = make(chip, shape), CHIPS[chip]
    if chip == "v7x":
        needs_newer_jax("does not prefer the axis within a chip")
    devices = devices_of(topology, kind, cores)
    # JAX cuts chips in two where rows have an odd length.
    even = [sizes for sizes in meshes(len(devices), most=12) if all(size % 2 == 0 for size in sizes)]
    assert even
    for sizes in even:
        assert np.array_equal(from_podsim(topology, sizes), from_jax(devices, sizes)), sizes


@pytest.mark.parametrize(
    ("slices", "across"),
    [(2, (2, 1, 1)), (3, (3, 1, 1)), (4, (2, 2, 1)), (6, (3, 2, 1)), (8, (2, 2, 2)), (2, (1, 1, 2))],
)
@pytest.mark.parametrize(
    ("chip", "shape"),
    [("v3", "4x4"), ("v4", "4x4x8"), ("v5e", "4x4"), ("v5p", "2x2x2"), ("v6e", "2x4"), ("v7x", "2x2x4")],
)
def test_several_slices(chip, shape, slices, across):
    """An axis has chips within a slice only once no slices are left for later axes."""
    topology, (kind, cores, _) = make(chip, shape, slices), CHIPS[chip]
    last_across = np.flatnonzero(np.array(across) > 1)[-1]
    within = [sizes for sizes in meshes(topology.slice_chips, most=12) if len(sizes) == 3 - last_across]
    assert within
    for sizes in within:
        sizes = (1,) * last_across + sizes
        grid = from_podsim(topology, np.multiply(sizes, across).tolist())
        assert np.array_equal(grid, chips_from_jax(topology, kind, cores, sizes, across)), sizes
