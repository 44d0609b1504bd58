"""The pattern of a schedule, run by every group.

The stages' paths are joined into one. A leg is one step of that path, and a pair is a leg's two indices.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from podsim.arrays import NONE, Bools, Ints, runs_of, starts_of
from podsim.collectives.patterns.limits import check_hops, check_routes, check_traffic
from podsim.collectives.patterns.real_chips import Losses
from podsim.collectives.schedule import Schedule
from podsim.compiled import helper, highest_bit, kernel
from podsim.cost.loads import link_loads
from podsim.cost.overheads import Overhead, between_slices, spilled_share, within_slice
from podsim.network import Loads, Messages, Topology
from podsim.network.symmetry import Symmetry
from podsim.network.topology import Transform
from podsim.network.traffic.demand import MOST_HBM_PASSES, Pieces, Traffic, connect, members_among
from podsim.network.traffic.message_set import MessageSet

_MIXER = 0x2545F4914F6CDD1D  # Any odd number with well-mixed bits.


class PathPieces(NamedTuple):
    """The pieces of all the stages, on one path of indices."""

    stages: Ints
    first: Ints
    steps: Ints
    sizes: Ints
    """The sizes that they are timed at, which may be padded."""


class Scheduled:
    """See `Pattern` for the methods. `members` holds ranks, as [group, index]."""

    def __init__(self, topology: Topology, members: Ints, schedule: Schedule, algorithm: str = "") -> None:
        self.topology, self.members, self.algorithm = topology, members, algorithm
        self.in_order, stages = schedule.in_order, schedule.stages
        self.waits = schedule.waits
        self.adds = np.array([stage.action in ("add", "reduce") for stage in stages])
        sent = [stage.as_sent() for stage in stages]
        counts = np.array([len(first) for first, *_ in sent])
        first, steps, sizes, timed = map(_joined, zip(*sent, strict=True))
        self.path_starts = starts_of(np.array([len(stage.path) for stage in stages]))
        self.path = _joined([stage.path for stage in stages])
        first = first + self.path_starts[:-1].repeat(counts)
        self.pieces = PathPieces(np.arange(len(stages)).repeat(counts), first, steps, timed)
        self.size = int(max(stage.stop.max(initial=0) for stage in stages))
        self.is_padded = not np.array_equal(sizes, self.pieces.sizes)
        used, self.leg_bytes = _leg_totals(len(self.path), self.pieces.first, self.pieces.steps, sizes)
        with np.errstate(over="ignore"):  # Hashes overflow on purpose.
            self.pair_of_leg, pairs = _number_pairs(self.path, used, self.leg_bytes)
        self.pair_sources, self.pair_targets, self.pair_bytes = pairs
        self.messages = MessageSet(members, pairs=pairs)

    def is_kept_by(self, transform: Transform) -> bool:
        if self.waits is not None:
            return False
        images = self._hashes(transform.reversed_axes) if transform.reversed_axes else self._chip_hashes
        return np.array_equal(images[transform.ranks], self._chip_hashes)

    def loads(self, symmetry: Symmetry) -> Callable[[], Loads]:
        # The symmetry holds for the sizes as they are timed, which may not be the true ones.
        folding = Symmetry.none(self.topology) if self.is_padded else symmetry
        return partial(_loads, folding, self.members, self.pair_sources, self.pair_targets, self.pair_bytes)

    def traffic(self, symmetry: Symmetry) -> Traffic:
        represents = symmetry.represents(self.members)
        groups = np.flatnonzero(represents.any(axis=1))
        check_traffic(pieces=int(represents.sum(axis=0)[self.path[self.pieces.first]].sum()))
        piece, group = np.nonzero(represents[groups].T[self.path[self.pieces.first]])
        stages, first, steps, sizes = PathPieces(*(column[piece] for column in self.pieces))
        legs: Ints
        check_hops(count := int(steps.sum()))

        # Pieces can share the legs of the path. Unless the pod folds far, those are fewer than the steps.
        if self.in_order and (symmetry.copies == 1 or len(self.path) * len(groups) < count):
            check_traffic(len(first), len(self.path) * len(groups), len(self.pair_sources) * len(groups))
            sources, targets = (
                self.members[:, ends].ravel() for ends in (self.pair_sources, self.pair_targets)
            )
            legs = (self.pair_of_leg + groups[:, None] * len(self.pair_sources)).ravel()
            first = first + group * len(self.path)
        else:
            check_traffic(len(first), legs=count, routes=0 if self.in_order else count)
            at, group = runs_of(first, steps), groups[group].repeat(steps)
            sources, targets = self.members[group, self.path[at]], self.members[group, self.path[at + 1]]
            legs, first = np.arange(len(at)), starts_of(steps)[:-1]
        if self.in_order and symmetry.copies > 1:
            sources, targets, merged = _merge_equal(symmetry, sources, targets)
            legs = merged[legs]

        check_routes(self.topology, sources, targets)
        pieces, waits = Pieces(stages, first, steps, sizes.astype(float), legs, len(self.adds)), None
        if self.waits is None:
            sources, targets, pieces = _by_sender(sources, targets, pieces)
        else:  # They replace the stages. Each piece is there once for every group.
            pieces = pieces._replace(stages=np.zeros_like(stages), stage_count=1)
            waits = (self.waits[:, :, None] * len(groups) + np.arange(len(groups))).reshape(2, -1)
        chips = members_among(symmetry, self.members.ravel())
        return Traffic(
            chips,
            connect(symmetry, chips, sources, targets, self.topology.routes(sources, targets)),
            pieces,
            waits=waits,
            hbm_passes=(1, round(1 + (MOST_HBM_PASSES[1] - 1) * self.adds.mean())),
        )

    def losses(self, symmetry: Symmetry) -> Losses:
        topology = self.topology
        if not topology.chip:
            return Losses()
        sources, targets = self.members[:, self.pair_sources], self.members[:, self.pair_targets]
        is_remote = topology.crosses_slices(sources, targets)
        near = far = Overhead()
        if not is_remote.all():
            _, added = self._busy_pairs(np.asarray(~is_remote.all(axis=0)))
            near = within_slice(topology, added * spilled_share(topology, self.size))
        if is_remote.any():
            pairs = np.asarray(is_remote.any(axis=0))
            piece = int(self.pieces.sizes[pairs[self.pair_of_leg[self.pieces.first]]].max(initial=0))
            far = between_slices(
                topology, sources[is_remote], targets[is_remote], *self._busy_pairs(pairs), piece
            )
        return Losses(near, far, in_order=self.in_order)

    def _busy_pairs(self, pairs: Bools) -> tuple[float, float]:
        """How many of `pairs` bring the busiest chip bytes at a time, and how many bring bytes to add.

        Both are averages over the stages, each of which lasts as long as its busiest pair needs.
        """
        length, received, added = 0.0, np.zeros(len(pairs)), np.zeros(len(pairs))
        for adds, (start, stop) in zip(self.adds, pairwise(self.path_starts), strict=True):
            sizes = pairs * np.bincount(self.pair_of_leg[start:stop], self.leg_bytes[start:stop], len(pairs))
            length += sizes.max()
            received += sizes
            added += adds * sizes
        if self.waits is not None:  # The stages then overlap.
            length = received.max()
        most_received, most_added = (np.bincount(self.pair_targets, each).max() for each in (received, added))
        return (most_received / length, most_added / length) if length else (0.0, 0.0)

    @cached_property
    def _chip_hashes(self) -> Ints:
        return self._hashes(reversed_axes=0)

    def _hashes(self, reversed_axes: int) -> Ints:
        """A hash of what each chip sends, which is equal for chips that do the same but for a shift."""
        sources, targets = self.members[:, self.pair_sources], self.members[:, self.pair_targets]
        offsets = self.topology.offsets(sources, targets, reversed_axes)
        hashes = np.zeros(self.topology.chips, np.int64)
        with np.errstate(over="ignore"):
            members = np.ascontiguousarray(self.members, np.int64)
            _hash_chips(
                members, self.path, self.pair_of_leg, np.ascontiguousarray(offsets), self.pieces, hashes
            )
        return hashes


def _joined(arrays: Sequence[Ints]) -> Ints:
    return np.concatenate(arrays, dtype=np.int64)


def _loads(symmetry: Symmetry, members: Ints, sources: Ints, targets: Ints, sizes: Ints) -> Loads:
    group, pair = np.nonzero(symmetry.represents(members)[:, sources])
    messages = Messages(members[group, sources[pair]], members[group, targets[pair]], sizes[pair])
    return symmetry.unfolded(link_loads(symmetry.topology, [messages]))


def _by_sender(sources: Ints, targets: Ints, pieces: Pieces) -> tuple[Ints, Ints, Pieces]:
    """Connections and pieces in order of their senders, so that an engine goes through memory in order."""
    stages, first, steps, sizes, legs, stage_count = pieces
    own, order = np.lexsort([sources[legs[first]], stages]), np.argsort(sources, kind="stable")
    pieces = Pieces(stages, first[own], steps[own], sizes[own], np.argsort(order)[legs], stage_count)
    return sources[order], targets[order], pieces


def _merge_equal(symmetry: Symmetry, sources: Ints, targets: Ints) -> tuple[Ints, Ints, Ints]:
    """One connection for all the pairs that the symmetry takes to each other, and each pair's connection."""
    offsets = symmetry.topology.offsets(sources, targets, symmetry.reversed_axes[sources])
    keys = offsets * len(symmetry.chips) + symmetry.chip_classes[sources]
    _, examples, merged = np.unique(keys, return_index=True, return_inverse=True)
    return sources[examples], targets[examples], merged


@kernel
def _leg_totals(legs: int, first: Ints, steps: Ints, sizes: Ints) -> tuple[Ints, Ints]:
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
def _number_pairs(path: Ints, used: Ints, leg_bytes: Ints) -> tuple[Ints, Ints]:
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
def _hash_chips(
    members: Ints, path: Ints, pair_of_leg: Ints, offsets: Ints, pieces: PathPieces, hashes: Ints
) -> None:
    """Fill `hashes` with a hash of the pieces that each chip sends, and of where they go from there."""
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
            hashes[chip] = _mixed(_mixed(hashes[chip] + way + pieces.stages[piece]) + pieces.sizes[piece])


@helper
def _mixed(value: int) -> int:
    value = (value + 1) * _MIXER
    return (value ^ (value >> 29)) * _MIXER
