"""Scheduling goodput: the share of a pod that slices of one size can fill while some hosts are down."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from podsim.fleet.lifecycle.blocks import CUBE_CHIPS, CUBE_SIDE, Shape, boxes, first_fit
from podsim.plots.options import plot_method
from podsim.results.tables import data_frame

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

SAMPLES = 20_000  # Random states of the pod. A share's standard error is then at most 0.35 points.


def squarest_box(cubes: int, grid: Shape) -> Shape | None:
    """The box of that many cubes with the shortest sides that fits in `grid`, if any does.

    >>> squarest_box(16, (4, 4, 4)), squarest_box(5, (4, 4, 4))
    ((2, 2, 4), None)
    """
    fitting = itertools.product(*(range(1, side + 1) for side in sorted(grid)))
    return min((box for box in fitting if prod(box) == cubes), key=sum, default=None)


def usual_sizes(grid: Shape) -> list[int]:
    """Slice sizes in chips: one cube and its doublings, and three quarters of the pod."""
    cubes = prod(grid)
    sizes = {2**power for power in range(cubes.bit_length())} | {max(1, cubes * 3 // 4)}
    return [size * CUBE_CHIPS for size in sorted(sizes)]


@dataclass(frozen=True, repr=False)
class Scheduling:
    """Scheduling goodput for each slice size and host availability, with and without optical switches."""

    title: str
    rows: list[dict[str, Any]]

    def __repr__(self) -> str:
        return f"<Scheduling of {self.title}>"

    @property
    def table(self) -> "DataFrame":
        return data_frame(self.rows)

    def summary(self) -> dict[str, Any]:
        """What `podsim goodput --json` prints."""
        return {"samples": SAMPLES, "scheduling": self.rows}

    @plot_method
    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Goodput against slice size."""
        from podsim.fleet.plots import plot_scheduling

        return plot_scheduling(self.rows, self.title, ax)


def pack(
    grid: Shape, cube_hosts: int, sizes: Sequence[int], availabilities: Sequence[float], seed: int
) -> list[dict[str, Any]]:
    """Fill random states of a pod of `grid` cubes with slices. A cube is healthy if all its hosts are."""
    cubes = prod(grid)
    # One draw serves every row, so a better availability never looks worse by chance.
    draws = np.random.default_rng(seed).random((SAMPLES, cubes), np.float32)
    rows = []
    for availability, chips in itertools.product(availabilities, sizes):
        healthy = draws < availability**cube_hosts
        needed = chips // CUBE_CHIPS
        box = squarest_box(needed, grid)
        switched = (healthy.sum(axis=1) // needed).mean()
        wired = first_fit(boxes(box, grid), healthy).mean() if box else 0.0
        rows.append(
            {
                "host_availability": availability,
                "slice_chips": chips,
                "wired_shape": box and "x".join(str(side * CUBE_SIDE) for side in box),
                "with_switches": float(switched * needed / cubes),
                "without_switches": float(wired * needed / cubes),
            }
        )
    return rows
