"""Compiled passes over a schedule's path. A leg is one step of it, and a pair is a leg's two indices."""

from typing import NamedTuple

import numpy as np

from podsim.arrays import NONE, Ints
from podsim.compiled import helper, highest_bit, kernel

_MIXER = 0x2545F4914F6CDD1D  # Any odd number with well-mixed bits.


class PathPieces(NamedTuple):
    """The pieces of all the stages, on one path of indices."""

    stages: Ints
    first: Ints
    steps: Ints
    sizes: Ints
    """As they are timed."""


@kernel
def leg_totals(legs: int, first: Ints, steps: Ints, sizes: Ints) -> tuple[Ints, Ints]:
    """The legs that some piece takes, and the bytes on every leg, by adding up differences."""
    pieces, totals = np.zeros(legs, np.int64), np.zeros(legs, np.int64)
    for piece, size in enumerate(sizes):
        start, stop = first[piece], first[piece] + steps[piece]
        pieces[start], totals[start] = pieces[start] + 1, totals[start] + size
        pieces[stop], totals[stop] = pieces[stop] - 1, totals[stop] - size
    used, count = np.empty(legs, np.int64), 0
    for leg in range(legs - 1):
        pieces[leg + 1] += pieces[leg]
        totals[leg + 1] += totals[leg]
        used[count] = leg
        count += pieces[leg] > 0
    return used[:count], totals


@kernel
def number_pairs(path: Ints, used: Ints, leg_bytes: Ints) -> tuple[Ints, Ints]:
    """Each leg's pair, and the rows of the pairs' sources, targets and bytes. Sorting is far slower."""
    pair_of_leg, pairs = np.zeros(len(path), np.int64), np.empty((3, len(used)), np.int64)
    sources, targets, totals = pairs[0], pairs[1], pairs[2]
    slots, count = np.full(4 << highest_bit(len(used) + 1), NONE, np.int32), 0  # A hash table of pairs.
    for leg in used:
        source, target = path[leg], path[leg + 1]
        slot = _mixed((source << 32) + target) & (len(slots) - 1)
        while slots[slot] != NONE and (sources[slots[slot]] != source or targets[slots[slot]] != target):
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] == NONE:
            slots[slot], sources[count], targets[count], totals[count] = count, source, target, 0
            count += 1
        pair_of_leg[leg] = slots[slot]
        totals[slots[slot]] += leg_bytes[leg]
    return pair_of_leg, pairs[:, :count].copy()


@kernel
def mark_chips(
    members: Ints, path: Ints, pair_of_leg: Ints, offsets: Ints, pieces: PathPieces, marks: Ints
) -> None:
    """Fill `marks` with a hash of the pieces that each chip sends, and of where they go from there."""
    # A rolling hash of the offsets along the path gives that of any piece's part of it at once.
    rolling, powers = np.zeros(len(path) + 1, np.int64), np.ones(len(path) + 1, np.int64)
    for leg in range(len(path)):
        powers[leg + 1] = powers[leg] * _MIXER
    for group in range(len(members)):
        for leg, pair in enumerate(pair_of_leg):
            rolling[leg + 1] = rolling[leg] * _MIXER + _mixed(offsets[group, pair])
        for piece, first in enumerate(pieces.first):
            steps, chip = pieces.steps[piece], members[group, path[first]]
            way = rolling[first + steps] - rolling[first] * powers[steps]
            marks[chip] = _mixed(_mixed(marks[chip] + way + pieces.stages[piece]) + pieces.sizes[piece])


@helper
def _mixed(value: int) -> int:
    value = (value + 1) * _MIXER
    return (value ^ (value >> 29)) * _MIXER
