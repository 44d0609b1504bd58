"""The hardware that slices are cut from: where a slice fits, and which parts are broken."""

import itertools
from dataclasses import dataclass
from math import prod
from typing import Self

import numpy as np
import simpy
from numpy.typing import NDArray

CUBE_SIDE = 4
CUBE_CHIPS = CUBE_SIDE**3
FREE = -1

Shape = tuple[int, ...]
Blocks = NDArray[np.intp]


def cubes_of(shape: Shape) -> Shape | None:
    """The cubes along each axis, if `shape` is made of whole cubes."""
    whole = len(shape) == 3 and not any(side % CUBE_SIDE for side in shape)
    return tuple(side // CUBE_SIDE for side in shape) if whole else None


def boxes(box: Shape, grid: Shape) -> Blocks:
    """Every place for `box` in the torus `grid`, turned any way: one row of cube numbers for each.

    >>> boxes((2, 1, 1), (3, 1, 1)).tolist()
    [[0, 1], [1, 2], [2, 0]]
    """
    places = [np.empty((0, prod(box)), np.intp)]
    turns = {turn for turn in itertools.permutations(box) if all(np.less_equal(turn, grid))}
    # First fit goes through these in order, so the turn that tiles the pod best comes first.
    for turn in sorted(turns, key=lambda turn: (-_tiles(turn, grid), turn)):
        corners = np.indices([1 if side == whole else whole for side, whole in zip(turn, grid, strict=True)])
        cubes = corners.reshape(3, -1, 1) + np.indices(turn).reshape(3, 1, -1)
        places.append(np.ravel_multi_index(tuple(cubes), grid, mode="wrap"))
    return np.concatenate(places)


def _tiles(tile: Shape, grid: Shape) -> int:
    return prod(whole // side for side, whole in zip(tile, grid, strict=True))


@dataclass(frozen=True)
class BlockLayout:
    """Pods as blocks, which are in or out of service whole. A block is a cube, or the room for one slice."""

    pods: int
    blocks: int
    """Blocks in each pod."""
    needed: int = 1
    """Blocks in each slice."""
    places: Blocks | None = None
    """The sets of blocks that are wired to form a slice, or None if any will do."""
    spares: bool = False
    """Whether a broken block is swapped at once for one from elsewhere."""

    @classmethod
    def of(cls, shape: Shape, pod: Shape, pods: int, switches: bool) -> Self:
        """The layout for slices of `shape`, in `pods` pods of the shape `pod`."""
        box, grid = cubes_of(shape), cubes_of(pod)
        if box and grid:
            return cls(pods, prod(grid), prod(box), None if switches else boxes(box, grid))
        shape, pod = (*shape, 1, 1)[:3], (*pod, 1, 1)[:3]
        return cls(pods, max(_tiles(turn, pod) for turn in itertools.permutations(shape)))

    def place(self, usable: NDArray[np.bool_]) -> Blocks | None:
        """The first blocks that can form a slice, of those that are `usable`."""
        if self.needed == 1:
            found = usable.nonzero()[0]
            return found[:1] if len(found) else None
        for pod, blocks in enumerate(usable.reshape(self.pods, self.blocks)):
            found = blocks.nonzero()[0]
            if len(found) < self.needed:
                continue
            if self.places is None:
                return pod * self.blocks + found[: self.needed]
            if (whole := blocks[self.places].all(axis=1)).any():
                return np.asarray(np.sort(pod * self.blocks + self.places[whole.argmax()]))
        return None

    def room(self) -> int:
        """The slices that fit when nothing is broken."""
        if self.places is None:
            return self.pods * (self.blocks // self.needed)
        return self.pods * int(first_fit(self.places, np.ones((1, self.blocks), bool))[0])


def first_fit(places: Blocks, healthy: NDArray[np.bool_]) -> NDArray[np.intp]:
    """For each row of `healthy`, the slices placed by taking every one of `places` that is whole and free."""
    usable = healthy.T.copy()
    placed = np.zeros(len(healthy), np.intp)
    for blocks in places:
        whole = usable[blocks].all(axis=0)
        usable[blocks] &= ~whole
        placed += whole
    return placed


class BlockPool:
    """Which blocks are healthy and which slice holds each, as a run goes on."""

    def __init__(self, env: simpy.Environment, layout: BlockLayout) -> None:
        self.env = env
        self.layout = layout
        self.size = layout.pods * layout.blocks
        self.owners = np.full(self.size, FREE)
        self._faults = np.zeros(self.size, int)
        self._freed: simpy.Event | None = None

    def take(self, owner: int) -> Blocks | None:
        """Give `owner` the blocks for a whole slice, or none at all."""
        blocks = self.layout.place((self.owners == FREE) & (self._faults == 0))
        if blocks is not None:
            self.owners[blocks] = owner
        return blocks

    def release(self, blocks: Blocks) -> None:
        self.owners[blocks] = FREE
        self._wake()

    def freed(self) -> simpy.Event:
        """An event for the next time that blocks come free."""
        self._freed = self._freed or self.env.event()
        return self._freed

    def fail(self, block: int, repair: float) -> None:
        """Take a block out of service for `repair` seconds."""
        if not self.layout.spares:
            self._faults[block] += 1
            self.env.timeout(repair).callbacks.append(lambda _: self._mend(block))

    def _mend(self, block: int) -> None:
        self._faults[block] -= 1
        if not self._faults[block]:
            self._wake()

    def _wake(self) -> None:
        if self._freed:
            self._freed.succeed()
            self._freed = None
