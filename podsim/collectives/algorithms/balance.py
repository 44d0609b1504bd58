"""How `all_axes` shares a buffer among orders of the axes, so that all the axes stay busy."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from podsim.arrays import Floats
from podsim.collectives.algorithms.rings import Share, Tour, ring_time, seconds_per_byte, tour
from podsim.collectives.groups.group import Axis

MOST_DELAYS = 5  # Each adds a stage, and a share for every tour.
CLOSE_ENOUGH = 1.09  # More delays mean more messages to simulate, so stop this near the bandwidth bound.


def rotations(axes: Sequence[Axis]) -> tuple[Tour, ...]:
    """A tour that starts with each axis. The network between slices stays last."""
    inner = tuple(axis for axis in axes if not axis.crosses_slices)
    outer = tuple(axis for axis in axes if axis.crosses_slices)
    # More tours than the pod has axes would keep no more links busy.
    turns = min(len(inner), max(3, len(axes[0].group.topology.slice_axes))) or 1
    return tuple(tour(inner[turn:] + inner[:turn] + outer) for turn in range(turns))


def balanced_shares(tours: tuple[Tour, ...], size: int) -> list[Share]:
    """The shares with the least estimated time.

    On unequal axes, no shares keep every axis busy in every stage. Then some start a stage or more late,
    so that one share's light stage runs beside another's heavy one.
    """
    plans = (_shares(tours, weights, size) for weights in _plans(tours))
    return min(plans, key=lambda shares: ring_time("all_gather", shares))


def _shares(tours: tuple[Tour, ...], weights: Floats, size: int) -> list[Share]:
    edges = [round(edge * size) for edge in np.append(0, weights.cumsum()) / weights.sum()]
    edges[-1] = size
    shares = [
        Share(tours[turn], edges[index], edges[index + 1], delay)
        for index, (delay, turn) in enumerate(np.ndindex(*weights.shape))
    ]
    return [share for share in shares if share.stop > share.start]


@lru_cache(maxsize=64)
def _plans(tours: tuple[Tour, ...]) -> list[Floats]:
    """For each number of delays, the best share of the buffer for each [delay, tour]."""
    axes = list(dict.fromkeys(level.axis for route in tours for level in route.levels))
    # The seconds for each byte, as [stage, axis, tour].
    costs = np.zeros((max(len(route.levels) for route in tours), len(axes), len(tours)))
    for index, route in enumerate(tours):
        for stage, level in enumerate(route.levels):
            costs[stage, axes.index(level.axis), index] = seconds_per_byte(level)
    ideal = _best_weights(costs.sum(axis=0, keepdims=True))[1]

    plans = []
    for delays in range(1, MOST_DELAYS + 1):
        weights, time = _best_weights(_staggered(costs, delays))
        plans.append(weights.reshape(delays, -1))
        if time <= CLOSE_ENOUGH * ideal:
            break
    return plans


def _staggered(costs: Floats, delays: int) -> Floats:
    """The costs of every tour at every delay, from [stage, axis, tour] to [stage, axis, delay and tour]."""
    late = [np.pad(costs, [(delay, delays - 1 - delay), (0, 0), (0, 0)]) for delay in range(delays)]
    return np.concatenate(late, axis=-1)


def _best_weights(costs: Floats) -> tuple[Floats, float]:
    """The weights that minimise the sum over stages of the busiest axis's time, and that sum."""
    stages, axes, shares = costs.shape
    weights = np.full(shares, 1 / shares)
    loads, lengths = costs @ weights, costs.sum(axis=(0, 1))
    # Equal axes need no solver, which takes a third of a second to import.
    if shares > 1 and not (
        np.allclose(loads / loads[:, :1].clip(1e-30), 1) and np.allclose(lengths / lengths[0], 1)
    ):
        from scipy.optimize import linprog

        # The variables are the weights and then each stage's time, which no axis may exceed.
        limits = np.hstack(
            [
                costs.reshape(-1, shares) / costs.max(),
                -np.repeat(np.eye(stages), axes, axis=0),
            ]
        )
        is_time = np.arange(shares + stages) >= shares
        solution = linprog(is_time, A_ub=limits, b_ub=np.zeros(len(limits)), A_eq=[~is_time], b_eq=[1])
        weights = np.where(solution.x[:shares] > 1e-9, solution.x[:shares], 0)
    return weights, float((costs @ weights).max(axis=1).sum())
