"""All-to-alls in which every chip does what the first does, shifted cyclically along each axis of a grid."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from podsim.arrays import Ints
from podsim.collectives.groups.group import Group
from podsim.collectives.schedule import Schedule, Stage, even_cuts


class ShiftRound(NamedTuple):
    """What a chip holds for the one `carried[i]` from it goes to the one `steps[i]` from it.

    Both are cells of the grid, numbered row-major, which stand for their offset from cell 0.
    """

    steps: Ints
    carried: Ints


@dataclass(frozen=True, eq=False)
class Shifted(Sequence[Stage]):
    """Stages that are written out only when asked for. A run needs just the rounds, which are far smaller."""

    grid: Ints
    """The index in the group of the chip in each cell."""
    rounds: list[ShiftRound]
    size: int

    def __len__(self) -> int:
        return len(self.rounds)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        steps, carried = self.rounds[index]
        order = np.argsort(steps, kind="stable")
        distinct, message = np.unique(steps[order], return_inverse=True)
        cells, indices = np.arange(self.grid.size)[:, None], self.grid.ravel()
        stage = Stage.between("move", indices[cells], indices[self.moved(cells, distinct)], 0, 0)
        first = stage.first.reshape(len(cells), -1)[:, message].ravel()
        edges, ends = even_cuts(0, self.size, len(cells)), indices[self.moved(cells, carried[order])].ravel()
        return replace(
            stage,
            first=first,
            steps=np.ones_like(first),
            start=edges[ends],
            stop=edges[ends + 1],
            packed=True,
        )

    def moved(self, cells: Ints, offsets: Ints | int, sign: int = 1) -> Ints:
        """The cells that lie `offsets` on from `cells`, round each axis."""
        total: Any = 0
        for side, coordinates in zip(self.grid.shape, self._coordinates, strict=True):
            total = total * side + (coordinates[cells] + sign * coordinates[offsets]) % side
        return np.asarray(total)

    def sizes(self, held: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Each round's distinct steps, and their messages' sizes as [step, cell, group].

        `held[offset, cell, group]` is what a cell has for the one so far from it, and is used up.
        If all cells have the same, one stands for them.
        """
        cells = np.arange(held.shape[1])
        for steps, carried in self.rounds:
            distinct, sizes = np.unique(steps), []
            for step in distinct:
                offsets = carried[steps == step]
                cargo, held[offsets] = held[offsets], 0
                sizes.append(cargo.sum(axis=0))
                senders = self.moved(cells, step, -1) if len(cells) > 1 else cells
                held[self.moved(offsets, step, -1)] += cargo.take(senders, axis=1)
            yield distinct, np.array(sizes)

    @cached_property
    def _coordinates(self) -> Ints:
        return np.indices(self.grid.shape).reshape(self.grid.ndim, -1)


def direct(kind: str, size: int, group: Group) -> Schedule:
    others = np.arange(1, group.size)
    return _schedule(group, size, [ShiftRound(others, others)])


def pairwise(kind: str, size: int, group: Group) -> Schedule:
    """In round k, each chip sends to the one k cells on, and hears from the one k cells back."""
    return _schedule(group, size, [ShiftRound(each, each) for each in np.arange(1, group.size)[:, None]])


def by_axis(kind: str, size: int, group: Group) -> Schedule:
    """A direct all-to-all along each axis in turn, in which chips pass on what others sent them."""
    return _schedule(group, size, [_round(along * stride) for along, stride, _ in _axes(group)])


def bruck(kind: str, size: int, group: Group) -> Schedule:
    """In round k along an axis, all that has bit k set in its way left to go moves 2^k chips on."""
    rounds = [
        _round((along & 1 << bit) * stride)
        for along, stride, side in _axes(group)
        for bit in range((side - 1).bit_length())
    ]
    return _schedule(group, size, rounds)


def _axes(group: Group) -> Iterator[tuple[Ints, int, int]]:
    """Each cell's coordinate, the stride and the side. The nearest chips come first, and slices last."""
    stride = 1
    for side in reversed(group.geometry.layout.shape):
        if side > 1:
            yield np.arange(group.size) // stride % side, stride, side
        stride *= side


def _round(steps: Ints) -> ShiftRound:
    """The round in which the data for each offset moves by its step. A step of 0 stays put."""
    carried = np.flatnonzero(steps)
    return ShiftRound(steps[carried], carried)


def _schedule(group: Group, size: int, rounds: list[ShiftRound]) -> Schedule:
    return Schedule(Shifted(group.geometry.layout, rounds, size))
