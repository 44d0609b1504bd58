"""The slices on which JAX's `create_device_mesh` lists the chips in a fixed order, whatever the axes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from podsim.arrays import Ints
from podsim.network.topologies.torus import Torus


class FixedOrder(NamedTuple):
    """The chips are listed with x fastest, and each run of `len(pattern)` is rearranged by `pattern`."""

    when: Mapping[str, int | tuple[int, int, int]]
    """What must hold of the slice and of the axes within it, among the facts in `fixed_order`."""
    pattern: tuple[int, ...]
    by_tray: bool = False
    """Whether the list goes through one 2x2 tray after another, as `jax.devices()` does."""


_ROUND_A_TRAY = (0, 1, 3, 2)
_V2_AND_V3 = (
    FixedOrder({"chips": 4}, _ROUND_A_TRAY, by_tray=True),
    FixedOrder({"last_axis": 4}, _ROUND_A_TRAY, by_tray=True),
    FixedOrder({}, (0,), by_tray=True),
)
_V5E_AND_V6E = (
    FixedOrder({"shape": (2, 2, 1)}, _ROUND_A_TRAY),
    FixedOrder({"shape": (2, 2, 2)}, (0, 4, 2, 6, 1, 5, 3, 7)),
    FixedOrder({"chips": 8}, (0, 1, 2, 3, 7, 6, 5, 4)),
    FixedOrder(
        {"shape": (4, 4, 1), "longest_axis": 16}, (0, 1, 2, 3, 7, 6, 5, 9, 10, 11, 15, 14, 13, 12, 8, 4)
    ),
)
# By the chip's name, from jax/_src/mesh_utils.py in JAX 0.12.2. The first that applies is taken.
# These count chips. Where a chip is two devices, JAX lists them side by side.
FIXED_ORDERS: dict[str, Sequence[FixedOrder]] = {
    "v2": _V2_AND_V3,
    "v3": _V2_AND_V3,
    "v5e": _V5E_AND_V6E,
    "v5p": [FixedOrder({"shape": (2, 2, 2)}, (0, 1, 3, 2, 6, 7, 5, 4))],
    "v6e": _V5E_AND_V6E,
    "v7x": [FixedOrder({"shape": (2, 2, trays)}, _ROUND_A_TRAY) for trays in (1, 2, 3, 4)],
}


def fixed_order(torus: Torus, sizes: Sequence[int]) -> Ints | None:
    """The ranks of one slice in the order in which they fill axes of `sizes`, if JAX has such an order."""
    shape = (*torus.shape, 1, 1)[:3]
    facts = {"shape": shape, "chips": torus.slice_chips, "last_axis": sizes[-1], "longest_axis": max(sizes)}
    for order in FIXED_ORDERS.get(torus.chip.name, ()) if torus.chip else ():
        if order.when.items() <= facts.items():
            x, y, z = np.indices(shape).reshape(3, -1)
            listed = np.lexsort([x, y, x // 2, y // 2, z] if order.by_tray else [x, y, z])
            return listed.reshape(-1, len(order.pattern))[:, order.pattern].ravel()
    return None
