"""The kinds of transfer. Each says who sends what, and nothing about how."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from podsim.arrays import Ints
from podsim.program.nodes import Transfer

Matrix = Any
"""Bytes between a group's chips: as [source, target], which may be sparse, or [group, source, target]."""


@dataclass(frozen=True, eq=False)
class Groups:
    """Equal groups of chips that each do the same transfer among themselves.

    `grid[g]` holds the ranks of group g, with one dimension for each axis that the user named.
    A chip's index in its group is in row-major order.
    """

    grid: Ints
    label: str = "all"
    """What the user called them, such as "x, y"."""
    axes: tuple[str, ...] = ()
    """The axes that they lie along, if they were chosen so."""

    @cached_property
    def members(self) -> Ints:
        """Ranks, as [group, index]."""
        return self.grid.reshape(len(self.grid), -1)

    @property
    def size(self) -> int:
        return int(self.members.shape[1])


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupTransfer(Transfer):
    groups: Groups
    algorithm: str | Path = "auto"
    """A name, or a file of MSCCL."""
    root: int = 0
    """The index in each group that a broadcast comes from, or that a reduce goes to."""

    @property
    def is_empty(self) -> bool:
        return not self.size or self.groups.size == 1

    def describe(self) -> dict[str, Any]:
        return {"algorithm": "none", "over": self.groups.label, "group_size": self.groups.size}


@dataclass(frozen=True, eq=False, kw_only=True)
class Collective(GroupTransfer):
    """A reduce-scatter, all-gather, all-reduce, broadcast or reduce of a whole buffer of `size` bytes."""

    @property
    def key(self) -> Hashable:
        return self.kind, self.size, self.groups, self.algorithm, self.root


@dataclass(frozen=True, eq=False, kw_only=True)
class Exchange(GroupTransfer):
    """An all-to-all. With no `matrix`, each chip sends `size` bytes in even shares, its own included."""

    matrix: Matrix = None

    @property
    def key(self) -> Hashable:
        return self.size, self.groups, id(self.matrix), self.algorithm

    @property
    def even_size(self) -> int:
        """`size`, rounded up to equal shares."""
        return -(-self.size // self.groups.size) * self.groups.size


def even_shares(size: int, chips: int) -> Ints:
    """The matrix in which every chip sends `size` bytes in even shares. It takes the memory of one row."""
    return np.broadcast_to((size + np.arange(chips)) // chips, (chips, chips))


@dataclass(frozen=True, eq=False, kw_only=True)
class Permutation(Transfer):
    """A message of `size` bytes from each of `sources` to its target. A chip's own stays put."""

    sources: Ints
    targets: Ints
    concurrent: tuple["Permutation", ...] = ()
    """All the permutations that start beside it, with itself. Between slices they count as one exchange."""

    @property
    def is_empty(self) -> bool:
        return not self.size or bool((self.sources == self.targets).all())

    @cached_property
    def key(self) -> Hashable:
        return (
            self.size,
            self.sources.tobytes(),
            self.targets.tobytes(),
            self.concurrent and id(self.concurrent),
        )

    def describe(self) -> dict[str, Any]:
        if len(self.sources) == 1:
            return {"over": f"{self.sources[0]} to {self.targets[0]}"}
        return {"over": f"{len(self.sources)} pairs"}


@dataclass(frozen=True, eq=False, kw_only=True)
class Injection(Transfer):
    """For `duration`, each of `ranks` sends messages of `size` bytes at random times.

    Its `load` is a share of one link's rate. It chooses evenly among its row of `targets`, or the only row.
    """

    ranks: Ints
    targets: Ints
    load: float
    duration: float
    warm_up: float
    seed: tuple[int, ...]

    @property
    def is_empty(self) -> bool:
        return False

    @property
    def key(self) -> Hashable:
        return id(self)

    def describe(self) -> dict[str, Any]:
        return {"over": f"{len(self.ranks):,} chips"}
