"""The nodes of a program, and the walk through them.

Nodes are told apart by identity: a chip's k-th run of a `Transfer` joins the other chips' k-th.
So the same `Transfer` must not stand in two branches that can overtake each other.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from podsim.arrays import Floats, Ints
from podsim.inputs.errors import Key
from podsim.service import ORDINARY, Service

Unit = Literal["tensorcore", "sparsecore", "host", "cpu", "offload", "reload"]
"""Each does one piece of work at a time. A host is shared by its chips, and a CPU thread serves just one.
`offload` and `reload` are the two directions of a chip's PCIe link."""
JOB = "job"  # The kind of the section that holds a job's program.


@dataclass(frozen=True, eq=False, kw_only=True)
class Operation:
    """Something with a row in the result."""

    name: str
    kind: str
    chips: Ints | None = None
    """The ranks that take part, or None for all."""
    note: str = ""
    """A few words for the terminal report."""
    detail: Mapping[str, Any] = field(default_factory=dict)
    """Figures for `--json` and the table of operations: plain numbers and text, keyed with their units."""
    arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """Larger data that the result keeps, such as a traffic matrix."""

    @property
    def parts(self) -> tuple[Program, ...]:
        """The programs inside it."""
        return ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Work(Operation):
    """Time on one of a chip's units: the same for all chips, or an array over all ranks."""

    seconds: float | Floats
    unit: Unit = "tensorcore"
    hbm_bytes: float | Floats = 0.0
    """What it moves to and from HBM meanwhile. It takes longer if others leave it too little of that."""
    flops: float = 0.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Transfer(Operation):
    """Bytes between chips. See `transfers.py` for the kinds."""

    size: int
    """The bytes of one chip's buffer."""
    place: tuple[Key, ...] = ()
    """Where the scenario asks for it, for errors that show only once it is routed."""
    time_scale: float = 1.0
    """It takes this many times as long as its bytes would, so that a replay can match a measurement."""
    service: Service = ORDINARY

    @property
    def is_empty(self) -> bool:
        """Whether it is plain that no bytes leave any chip."""
        raise NotImplementedError

    @property
    def key(self) -> Hashable:
        """Equal for transfers that send the same."""
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        """Who takes part, for the table of operations."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False, kw_only=True)
class Section(Operation):
    """A named stretch of a program, such as a training step, that is reported as a whole too."""

    body: Program
    per_second: Mapping[str, float] = field(default_factory=dict)
    """Amounts that the result divides by the section's time, such as {"tokens_per_s": tokens}."""
    tables: Mapping[str, list[dict[str, Any]]] = field(default_factory=dict)
    """Small tables for the report, by title. Each is a list of rows with the same keys."""
    is_own: bool = False
    """Whether `body` is a program of just these `chips`. Other chips join its transfers from their own."""
    start: float = 0.0
    """A chip that reaches it earlier waits until this time. Only a section outside any loop may have one."""

    @property
    def parts(self) -> tuple[Program, ...]:
        return (self.body,)


class _Compound:
    @property
    def parts(self) -> tuple[Program, ...]:
        raise NotImplementedError

    @cached_property
    def chips(self) -> Ints | None:
        return chips_of(node for part in self.parts for node in part)


@dataclass(frozen=True, eq=False)
class Parallel(_Compound):
    """Branches that start together. It ends on a chip when they all have."""

    branches: tuple[Program, ...]

    @property
    def parts(self) -> tuple[Program, ...]:
        return self.branches


@dataclass(frozen=True, eq=False)
class Graph(_Compound):
    """Tasks that each start when those in `after[i]`, which are all earlier in the list, have ended."""

    tasks: tuple[Program, ...]
    after: tuple[tuple[int, ...], ...]

    @property
    def parts(self) -> tuple[Program, ...]:
        return self.tasks

    @cached_property
    def followers(self) -> list[list[int]]:
        followers: list[list[int]] = [[] for _ in self.tasks]
        for task, earlier in enumerate(self.after):
            for other in earlier:
                followers[other].append(task)
        return followers


@dataclass(frozen=True, eq=False)
class Repeat(_Compound):
    """A loop. Once it runs alone, outside any `Graph`, rounds that repeat exactly are not simulated again."""

    times: int
    body: Program

    @property
    def parts(self) -> tuple[Program, ...]:
        return (self.body,)


@dataclass(frozen=True, eq=False)
class Barrier:
    """Each of `chips` (None for all) waits here for the last. It costs nothing, and has no row."""

    chips: Ints | None = None
    parts: tuple[Program, ...] = ()


Node = Work | Transfer | Section | Barrier | Parallel | Graph | Repeat
Program = tuple[Node, ...]


def together(*branches: Program) -> Program:
    """The branches side by side. Empty ones are left out, and a lone one needs no `Parallel`."""
    busy = tuple(branch for branch in branches if branch)
    return (Parallel(busy),) if len(busy) > 1 else sum(busy, ())


def chips_of(nodes: Iterable[Node]) -> Ints | None:
    """The ranks that take part in any of `nodes`, or None if one involves all."""
    ranks = [np.empty(0, int)]
    for node in nodes:
        if node.chips is None:
            return None
        ranks.append(node.chips)
    return np.unique(np.concatenate(ranks))


class Visit(NamedTuple):
    op: Work | Transfer | Section
    runs: int
    overlaps: bool
    """Whether the program may run something else beside it."""


def walk(program: Program, runs: int = 1, overlaps: bool = False) -> Iterator[Visit]:
    """Every operation in `program`, in order."""
    for node in program:
        if isinstance(node, Work | Transfer | Section):
            yield Visit(node, runs, overlaps)
        rounds = node.times if isinstance(node, Repeat) else 1
        for part in node.parts:
            yield from walk(part, runs * rounds, overlaps or len(node.parts) > 1)
