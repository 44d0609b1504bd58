"""The forms in which a `MessageSet` is stored. Each names chips by their index in a group."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from podsim.arrays import Ints, is_sparse
from podsim.network.routing.routes import Messages

BATCH = 2**14  # Messages routed at a time.


@dataclass(frozen=True)
class MessageList:
    messages: Messages

    @property
    def count(self) -> int:
        """At most how many messages a group has."""
        return len(self.messages.sizes)

    @property
    def largest(self) -> int:
        return int(self.messages.sizes.max())

    def batches(self, least: float) -> Iterator[Messages]:
        """The messages of at least so many bytes."""
        return in_batches(self.messages, least)

    def of_index(self, index: int) -> Messages:
        """Those that one chip sends or receives."""
        chosen = (self.messages.sources == index) | (self.messages.targets == index)
        return Messages(*(column[chosen] for column in self.messages))


@dataclass(frozen=True)
class MessageMatrix:
    """Bytes as [source, target], dense or sparse."""

    matrix: Any

    @property
    def is_even(self) -> bool:
        """Whether one row stands for all."""
        return not is_sparse(self.matrix) and not self.matrix.strides[0]

    @property
    def count(self) -> int:
        return int(self.matrix.size)

    @property
    def largest(self) -> int:
        return int((self.matrix[0] if self.is_even else self.matrix).max())

    def batches(self, least: float) -> Iterator[Messages]:
        matrix = self.matrix
        if is_sparse(matrix):
            entries = matrix.tocoo()
            yield from in_batches(Messages(entries.row, entries.col, entries.data), least)
            return
        for start in range(0, len(matrix), rows := 1 + BATCH // len(matrix)):
            strip = matrix[start : start + rows]
            entries = np.flatnonzero(strip >= least)
            sources, targets = np.divmod(entries, len(matrix))
            yield from in_batches(Messages(start + sources, targets, strip.take(entries)), least)

    def of_index(self, index: int) -> Messages:
        lines = self.matrix[[index]], self.matrix[:, [index]]
        sizes = np.concatenate([(each.toarray() if is_sparse(each) else each).ravel() for each in lines])
        others = np.arange(self.matrix.shape[0])
        return _to_and_from(index, others, others, sizes)


@dataclass(frozen=True)
class MessageShifts:
    """For traffic that is the same from every chip of a grid: the bytes, by the offset to the target."""

    sizes: Ints

    @property
    def count(self) -> int:
        return self.sizes.size * int(np.count_nonzero(self.sizes))

    @property
    def largest(self) -> int:
        return int(self.sizes.max())

    def batches(self, least: float) -> Iterator[Messages]:
        cells = np.arange(self.sizes.size)
        for step in np.flatnonzero(self.sizes >= least):
            sizes = np.full(len(cells), self.sizes.flat[step])
            yield from in_batches(Messages(cells, self._moved(cells, np.array([step]), 1), sizes), least)

    def of_index(self, index: int) -> Messages:
        steps, own = np.flatnonzero(self.sizes), np.array([index])
        targets, sources = (self._moved(own, steps, sign) for sign in (1, -1))
        return _to_and_from(index, targets, sources, np.tile(self.sizes.take(steps), 2))

    def _moved(self, cells: Ints, steps: Ints, sign: int) -> Ints:
        starts, offsets = (np.array(np.unravel_index(each, self.sizes.shape)) for each in (cells, steps))
        return np.asarray(np.ravel_multi_index(tuple(starts + sign * offsets), self.sizes.shape, mode="wrap"))


Form = MessageList | MessageMatrix | MessageShifts


def in_batches(messages: Messages, least: float) -> Iterator[Messages]:
    """Those between two chips, of at least so many bytes."""
    chosen = np.flatnonzero((messages.sizes >= least) & (messages.sources != messages.targets))
    for start in range(0, len(chosen), 2 * BATCH):
        yield Messages(*(column[chosen[start : start + 2 * BATCH]] for column in messages))


def joined(batches: Sequence[Messages]) -> Messages:
    none = np.empty(0, np.int64)
    return Messages(*(np.concatenate([none, *(each[at] for each in batches)]) for at in range(3)))


def _to_and_from(index: int, targets: Ints, sources: Ints, sizes: Ints) -> Messages:
    own = np.full_like(targets, index)
    return joined(list(in_batches(Messages(np.append(own, sources), np.append(targets, own), sizes), 1)))
