"""Collectives in which chips swap with one partner at a time: halving and doubling, Swing, and Bruck's.

A step of pairs is an axis whose rings hold two chips, so the first two are tours like those of rings.
Where a side is no power of two, each odd factor is one more step, in which so many chips all swap.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, zip_longest

import numpy as np

from podsim.collectives.algorithms.rings import Share, Tour, tour
from podsim.collectives.groups.group import Axis, Group
from podsim.collectives.schedule import Kind, Part, Schedule, Stage, even_cuts, from_spreading


def halving_shares(group: Group, size: int) -> list[Share]:
    """Step s pairs the chips that differ in bit s of a coordinate. A torus's axes take turns."""
    inner, outer = _by_slice(group, [_halving(axis) for axis in group.lines])
    steps = _by_turns(inner) if group.geometry.on_torus else [step for steps in inner for step in steps]
    return [Share(tour((*steps, *outer)), 0, size)]


def swing_shares(group: Group, size: int) -> list[Share]:
    """A share starts on each axis, and so does its mirror image, so that every link is in use."""
    tours = []
    for sign in (1, -1):
        inner, outer = _by_slice(group, [_swinging(axis, sign) for axis in group.lines])
        for turn in range(len(inner) or 1):
            tours.append(tour((*_by_turns(inner[turn:] + inner[:turn]), *outer)))
    edges = pairwise(even_cuts(0, size, len(tours)).tolist())
    return [
        Share(route, start, stop) for route, (start, stop) in zip(tours, edges, strict=True) if stop > start
    ]


def near_first(shares: Sequence[Share]) -> list[Share]:
    """The shares with their levels in the order of a reduce-scatter, which is how a flood takes them."""
    return [share._replace(tour=Tour(share.tour.levels[::-1], share.tour.owners)) for share in shares]


def bruck(kind: Kind, size: int, group: Group) -> Schedule:
    """In each step, a chip gets all that the one 1, 2, 4, ... places on has gathered. Any count will do."""
    chips, stages = group.size, []
    # The first steps carry least, so they join the farthest chips.
    order = group.geometry.layout.T.ravel()
    edges, chip = even_cuts(0, size, chips), np.arange(chips)
    for gap in (2**step for step in range((chips - 1).bit_length())):
        end = chip + min(gap, chips - gap)
        # The shards may run past the buffer's end, and go on from its start.
        start, stop = np.stack([edges[chip], 0 * chip]), edges[[end.clip(max=chips), (end - chips).clip(0)]]
        stage = Stage.between("copy", order, np.roll(order, gap), 0, 0)
        padded = np.tile([min(gap, chips - gap) * -(-size // chips), 0], chips)
        pieces = stage.first.repeat(2), stage.steps.repeat(2), start.T.ravel(), stop.T.ravel()
        stages.append(Stage("copy", stage.path, *pieces, padded, packed=True))
    return from_spreading(kind, stages, [Part(0, size, order)])


def _halving(axis: Axis) -> list[Axis]:
    return axis.split(2)


def _swinging(axis: Axis, sign: int) -> list[Axis]:
    """In step s, an even chip's partner is 1 - 2 + 4 - ... + (-2)^s places on (De Sensi et al., 2024)."""
    steps, length = _halving(axis), axis.rings.shape[1]
    even = np.arange(0, length, 2)
    for index, step in enumerate(steps):
        if step.rings.shape[1] == 2:
            partners = (even + sign * (1 - (-2) ** (index + 1)) // 3) % length
            steps[index] = replace(
                step, rings=axis.rings[:, np.stack([even, partners], axis=1)].reshape(-1, 2)
            )
    return steps


def _by_slice(group: Group, steps: list[list[Axis]]) -> tuple[list[list[Axis]], list[Axis]]:
    """The steps along each axis within a slice, and those across the slices."""
    return (steps[:-1], steps[-1]) if len(group.geometry.layout) > 1 else (steps, [])


def _by_turns(steps: Sequence[Sequence[Axis]]) -> list[Axis]:
    return [step for turn in zip_longest(*steps) for step in turn if step]
