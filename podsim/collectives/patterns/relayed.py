"""The patterns of an all-to-all that follows a schedule, and so may pass data through other chips."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from podsim.arrays import Ints
from podsim.collectives.algorithms.shifts import Shifted
from podsim.collectives.patterns.exchange import ExchangePattern
from podsim.collectives.patterns.limits import check_relayed
from podsim.collectives.patterns.real_chips import Crossing, Losses
from podsim.collectives.patterns.scheduled import Scheduled
from podsim.collectives.proof import in_segments, replay_stage
from podsim.collectives.schedule import Schedule, Stage, even_cuts
from podsim.cost.overheads import Overhead
from podsim.network import Loads, Topology
from podsim.network.symmetry import Symmetry
from podsim.network.topology import Transform
from podsim.network.traffic.demand import Traffic
from podsim.network.traffic.message_set import MessageSet
from podsim.program import Exchange


class Relayed(Scheduled):
    """Its messages cost what those of a direct all-to-all do and, if there are several stages, `ici.step`."""

    def losses(self, symmetry: Symmetry) -> Losses:
        chip = self.topology.chip
        step = Overhead(delay=chip.ici.step if chip and chip.ici and len(self.adds) > 1 else 0.0)
        return Losses(step, step, Crossing.of(self.topology, partial(self._loads_of_a_stage, symmetry)))

    def _loads_of_a_stage(self, symmetry: Symmetry) -> Loads:
        """The mean over the stages that leave a slice, as each of those pays its own fixed cost."""
        links, sizes = self.loads(symmetry)()
        is_remote = self.topology.crosses_slices(*self.members[0, [self.pair_sources, self.pair_targets]])
        stages = np.unique(self.pieces.stages[is_remote[self.pair_of_leg[self.pieces.first]]])
        return Loads(links, -(-sizes // max(1, len(stages))))


class EvenlyShifted:
    """Even shares by a `Shifted` schedule. Only the representatives' messages are ever written out."""

    def __init__(self, topology: Topology, exchange: Exchange, stages: Shifted, algorithm: str) -> None:
        self.topology, self.stages, self.algorithm = topology, stages, algorithm
        self.direct = ExchangePattern(topology, exchange)
        self.ranks = exchange.groups.members[:, stages.grid.ravel()]
        self.share = exchange.even_size // stages.grid.size
        self._parts: dict[Symmetry, Relayed] = {}

    @property
    def messages(self) -> MessageSet:
        by_offset = np.zeros(self.stages.grid.size, np.int64)
        for offsets, sizes in self.round_sizes:
            by_offset[offsets] += sizes.ravel()
        return MessageSet(self.ranks, shifts=by_offset.reshape(self.stages.grid.shape))

    def is_kept_by(self, transform: Transform) -> bool:
        """Whether it keeps a direct all-to-all, and moves all the cells of a group alike."""
        if not self.direct.is_kept_by(transform):
            return False
        cells, cell_of = np.arange(self.ranks.shape[1]), np.empty(self.topology.chips, int)
        cell_of[self.ranks] = cells
        moved = cell_of[transform.ranks[self.ranks]]
        return np.array_equal(moved, self.stages.moved(cells, moved[:, :1]))

    def loads(self, symmetry: Symmetry) -> Callable[[], Loads]:
        return self._part(symmetry).loads(symmetry)

    def traffic(self, symmetry: Symmetry) -> Traffic:
        return self._part(symmetry).traffic(symmetry)

    def losses(self, symmetry: Symmetry) -> Losses:
        return self._part(symmetry).losses(symmetry)

    def _part(self, symmetry: Symmetry) -> Relayed:
        if symmetry not in self._parts:
            groups, cells = np.nonzero(symmetry.represents(self.ranks))
            check_relayed(len(cells) * sum(len(steps) for steps, _ in self.round_sizes))
            width = self.ranks.shape[1]
            stages = [
                Stage.between(
                    "move",
                    groups * width + cells,
                    groups * width + self.stages.moved(cells, steps[:, None]),
                    0,
                    sizes[:, 0],
                )
                for steps, sizes in self.round_sizes
            ]
            self._parts[symmetry] = Relayed(
                self.topology, self.ranks.reshape(1, -1), Schedule(stages), self.algorithm
            )
        return self._parts[symmetry]

    @cached_property
    def round_sizes(self) -> list[tuple[Ints, Ints]]:
        """Each round's steps, and the size of the message that takes each."""
        return list(self.stages.sizes(np.full((self.ranks.shape[1], 1, 1), self.share)))


def relayed(
    topology: Topology, exchange: Exchange, schedule: Schedule, algorithm: str
) -> Relayed | EvenlyShifted | None:
    """The pattern of a schedule made for its `even_size`. None if a matrix leaves nothing to send."""
    members, stages = exchange.groups.members, schedule.stages
    if isinstance(stages, Shifted) and exchange.matrix is None:
        return EvenlyShifted(topology, exchange, stages, algorithm)
    if isinstance(stages, Shifted):
        messages = _shifted_messages(stages, _shares(exchange))
    else:
        messages = _replayed_messages(schedule, exchange.even_size, _shares(exchange))

    sent, count = [], 0
    for sources, targets, sizes in messages:
        message, group = np.nonzero(np.broadcast_to(sizes, (len(sizes), len(members))))
        check_relayed(count := count + len(message))
        if len(message):
            first, size = group * members.shape[1], sizes[message, group % sizes.shape[1]]
            sent.append(Stage.between("move", first + sources[message], first + targets[message], 0, size))
    if not sent:
        return None
    return Relayed(topology, members.reshape(1, -1), Schedule(sent, in_order=schedule.in_order), algorithm)


def _shares(exchange: Exchange) -> Ints:
    """The bytes as [source, target, group]. If all groups have the same, one stands for them."""
    matrix, chips = exchange.matrix, exchange.groups.size
    if matrix is None:
        return np.full((chips, chips, 1), exchange.even_size // chips)
    dense = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
    return np.moveaxis(dense.reshape(-1, chips, chips), 0, -1)


def _shifted_messages(stages: Shifted, shares: Ints) -> Iterator[tuple[Ints, Ints, Ints]]:
    """Each stage's sources and targets, and their sizes as [message, group]."""
    indices = stages.grid.ravel()
    cells, held = np.arange(len(indices)), np.empty(shares.shape, np.int64)
    for offset in range(len(cells)):
        held[offset] = shares[indices, indices[stages.moved(cells, offset)]]
    for steps, sizes in stages.sizes(held):
        targets = indices[stages.moved(cells, steps[:, None])].ravel()
        yield np.tile(indices, len(steps)), targets, sizes.reshape(len(targets), -1)


def _replayed_messages(schedule: Schedule, size: int, shares: Ints) -> Iterator[tuple[Ints, Ints, Ints]]:
    """As `_shifted_messages`, for any schedule. A piece of a share is as large a part of the entry."""
    chips = len(shares)
    edges, stages = in_segments("all_to_all", replace(schedule, parts=()), size, chips)
    share_edges = even_cuts(0, size, chips)
    target = share_edges.searchsorted(edges[:-1], "right") - 1
    low, high = (
        ((ends - share_edges[target]) / (size // chips))[:, None] for ends in (edges[:-1], edges[1:])
    )
    held = (np.rint(shares[:, target] * high) - np.rint(shares[:, target] * low)).astype(np.int64)
    for stage in stages:
        sources, heads = stage.path[stage.first], stage.heads
        spans = zip(sources.tolist(), stage.start.tolist(), stage.stop.tolist(), strict=True)
        sizes = np.array([held[source, start:stop].sum(axis=0) for source, start, stop in spans])
        yield sources[heads], stage.path[stage.first[heads] + 1], np.add.reduceat(sizes, heads)
        replay_stage(stage, held)
