"""A collective's schedule: who sends which bytes to whom, as plain arrays.

Chips are numbered by their index in the group, from 0.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from podsim.arrays import Bools, Ints

Kind = Literal["reduce_scatter", "all_gather", "all_reduce"]
"""The collectives in which every chip owns a shard of the buffer."""
RootedKind = Literal["broadcast", "reduce"]
AnyKind = Literal[Kind, RootedKind, "all_to_all"]
Action = Literal["copy", "reduce", "add", "move"]


@dataclass(frozen=True)
class Stage:
    """Pieces that travel at the same time. Each is a message of its own, unless the schedule is `in_order`.

    Piece i holds bytes `start[i]` to `stop[i]` of the buffer. It leaves chip `path[first[i]]` and takes
    `steps[i]` steps along `path`. What happens on the way is the stage's action:

    - `copy`: every chip that it reaches keeps it.
    - `add`: every chip that it reaches adds it to its own data.
    - `reduce`: it collects the data of the chips that it passes, and the last adds it to its own.
    - `move`: in an all-to-all, it hands over all that the chip holds for those bytes, from any source.
    """

    action: Action
    path: Ints
    first: Ints
    steps: Ints
    start: Ints
    stop: Ints
    padded: Ints | None = None
    """The size that each piece is timed at, if more than its own."""
    packed: bool = False
    """Whether a run of pieces with the same `first` and `steps` travels as one message."""
    finished: Bools | None = None
    """In a stage that adds, the pieces that hold a whole sum, and so are copied."""

    @property
    def timed_sizes(self) -> Ints:
        return self.stop - self.start if self.padded is None else self.padded

    @property
    def heads(self) -> Ints:
        """The first piece of each message."""
        if not self.packed:
            return np.arange(len(self.first))
        is_new = (self.first[1:] != self.first[:-1]) | (self.steps[1:] != self.steps[:-1])
        return np.append(0, np.flatnonzero(is_new) + 1)

    def as_sent(self) -> tuple[Ints, Ints, Ints, Ints]:
        """Each message's `first` and `steps`, its bytes, and the size that it is timed at."""
        if not self.packed:
            return self.first, self.steps, self.stop - self.start, self.timed_sizes
        heads = self.heads
        sizes = np.add.reduceat(self.stop - self.start, heads)
        timed = sizes if self.padded is None else np.add.reduceat(self.padded, heads)
        return self.first[heads], self.steps[heads], sizes, timed

    def backwards(self, action: Action) -> Self:
        """The same pieces, from their last chip to their first, and in the opposite order."""
        first = len(self.path) - 1 - self.first - self.steps
        path, steps, start, stop = (each[::-1] for each in (self.path, self.steps, self.start, self.stop))
        padded = None if self.padded is None else self.padded[::-1]
        return type(self)(action, path, first[::-1], steps, start, stop, padded, self.packed)

    def on_rows(self, rows: Ints) -> Self:
        """This stage run by each of `rows` at once, with `row[i]` in the place of chip i."""
        if len(rows) == 1:
            return replace(self, path=rows[0, self.path])
        first = (np.arange(len(rows))[:, None] * len(self.path) + self.first).ravel()
        others = (
            np.tile(column, len(rows)) for column in (self.steps, self.start, self.stop, self.timed_sizes)
        )
        steps, start, stop, padded = others
        return type(self)(
            self.action, rows[:, self.path].ravel(), first, steps, start, stop, padded, self.packed
        )

    @classmethod
    def between(
        cls, action: Action, sources: Ints | int, targets: Ints | int, start: Ints | int, stop: Ints | int
    ) -> Self:
        """A stage of single steps, from arrays that broadcast together."""
        sources, targets, start, stop = map(np.ravel, np.broadcast_arrays(sources, targets, start, stop))
        first = 2 * np.arange(len(sources))
        return cls(
            action, np.stack([sources, targets], axis=1).ravel(), first, np.ones_like(first), start, stop
        )

    @classmethod
    def of_messages(cls, action: Action, messages: Iterable[Sequence[int]]) -> Self:
        """A stage of single steps, each given as (source, target, start, stop)."""
        table = np.array(messages if isinstance(messages, np.ndarray) else list(messages), int).reshape(-1, 4)
        return cls.between(action, *table.T)

    @classmethod
    def merged(cls, stages: Sequence[Self]) -> Self:
        """Stages with one action, run as one. Pieces with farthest to go leave first."""
        offsets = np.cumsum([0] + [len(stage.path) for stage in stages[:-1]])
        columns = [
            (stage.first + offset, stage.steps, stage.start, stage.stop, stage.timed_sizes)
            for stage, offset in zip(stages, offsets, strict=True)
        ]
        first, steps, start, stop, padded = map(np.concatenate, zip(*columns, strict=True))
        order = np.argsort(-steps, kind="stable")[: np.count_nonzero(steps)]
        path = np.concatenate([stage.path for stage in stages])
        return cls(
            stages[0].action, path, first[order], steps[order], start[order], stop[order], padded[order]
        )


class Part(NamedTuple):
    """Bytes `start` to `stop` of the buffer, cut into even shards. Shard i belongs to chip `owners[i]`."""

    start: int
    stop: int
    owners: Ints


@dataclass(frozen=True)
class Schedule:
    """A chip enters the next stage once all that this one brings it has arrived. Stages are not barriers.

    `parts` say who owns each byte after a reduce-scatter, or before an all-gather. By default, chip i
    owns the i-th of even shards. With `in_order`, the pieces from one chip to another go one at a time:
    its own in the order given, and then those that it forwards.
    """

    stages: Sequence[Stage]
    parts: Sequence[Part] = ()
    in_order: bool = False
    waits: Ints | None = None
    """If given, these hold messages back in place of the stages: message `waits[1, i]` leaves only once
    `waits[0, i]` has arrived. Messages are numbered through all the stages, and take one step each."""


def from_spreading(
    kind: AnyKind, spreading: Sequence[Stage], parts: Sequence[Part] = (), mirrored: Sequence[Stage] = ()
) -> Schedule:
    """A collective, from the stages of an all-gather or a broadcast that brings each chip each byte once.

    Run backwards with sums, those are a reduce-scatter or a reduce. An all-reduce is that, and then them.
    Where links lead one way, `mirrored` gives other stages to run backwards.
    """
    reducing = [stage.backwards("reduce") for stage in reversed(mirrored or spreading)] if adds(kind) else []
    return Schedule([*reducing, *spreading] if copies(kind) else reducing, parts, in_order=True)


def adds(kind: AnyKind) -> bool:
    return kind in ("all_reduce", "reduce_scatter", "reduce")


def copies(kind: AnyKind) -> bool:
    return kind in ("all_reduce", "all_gather", "broadcast")


def even_cuts(start: int | Ints, stop: int | Ints, parts: int) -> Ints:
    """The `parts + 1` edges that cut a range as evenly as whole bytes allow. Columns of ends give rows.

    >>> even_cuts(0, 10, 4).tolist()
    [0, 2, 5, 7, 10]
    """
    whole, rest = divmod(stop - start, parts)
    index = np.arange(parts + 1)
    return start + index * whole + index * rest // parts
