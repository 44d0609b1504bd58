"""Who sends what to whom in one transfer. A pattern makes the set, and the history and the result keep it.

A set is stored in one of three forms: a list, a matrix or shifts. Each names chips by their index in a group.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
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
        """The messages that one chip sends or receives."""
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
    """The messages that leave their chip and have at least `least` bytes, a batch at a time."""
    chosen = np.flatnonzero((messages.sizes >= least) & (messages.sources != messages.targets))
    for start in range(0, len(chosen), 2 * BATCH):
        yield Messages(*(column[chosen[start : start + 2 * BATCH]] for column in messages))


def joined(batches: Sequence[Messages]) -> Messages:
    none = np.empty(0, np.int64)
    return Messages(*(np.concatenate([none, *(each[at] for each in batches)]) for at in range(3)))


def _to_and_from(index: int, targets: Ints, sources: Ints, sizes: Ints) -> Messages:
    own = np.full_like(targets, index)
    return joined(list(in_batches(Messages(np.append(own, sources), np.append(targets, own), sizes), 1)))


@dataclass(frozen=True, eq=False)
class MessageSet:
    """It has one of `matrix`, `shifts` and `pairs`. All the pieces from one chip to another count as one."""

    members: Ints
    """Ranks, as [group, index]."""
    matrix: Any = None
    """Bytes as [source, target], which may be sparse, or as [group, source, target]."""
    shifts: Ints | None = None
    """For traffic that is the same from every chip of a grid: the bytes, by the offset to the target."""
    pairs: Ints | None = None
    """Three rows: the sources, the targets and the bytes."""

    @cached_property
    def forms(self) -> Sequence[Form]:
        """One form for all the groups, or one for each."""
        if self.pairs is not None:
            return [MessageList(Messages(*self.pairs))]
        if self.shifts is not None:
            return [MessageShifts(self.shifts)]
        return [MessageMatrix(each) for each in (self.matrix if self.matrix.ndim == 3 else [self.matrix])]

    @cached_property
    def count(self) -> int:
        """At most how many messages there are."""
        return sum(form.count for form in self.forms) * (len(self.members) // len(self.forms))

    @property
    def is_even(self) -> bool:
        """Whether it is a direct all-to-all in which every chip sends the same row."""
        return len(self.forms) == 1 and isinstance(self.forms[0], MessageMatrix) and self.forms[0].is_even

    @cached_property
    def largest(self) -> int:
        """No message is larger."""
        return max(form.largest for form in self.forms)

    def locate(self, chip: int) -> tuple[int, int]:
        """A member's group, and its index there."""
        return divmod(int((self.members.ravel() == chip).argmax()), len(self.members[0]))

    def batches(self, least: float = 1, group: int | None = None) -> Iterator[Messages]:
        """The messages of at least so many bytes, in all groups or in one."""
        if least > self.largest:
            return
        groups = np.arange(len(self.members)) if group is None else np.array([group])
        for alike in [groups] if len(self.forms) == 1 else groups[:, None]:
            for indexed in self._form(alike[0]).batches(least):
                for start in range(0, len(alike), step := 1 + BATCH // len(indexed.sizes)):
                    yield self._ranked(alike[start : start + step], indexed)

    def heaviest(self, most: int) -> Messages:
        """Up to so many of the largest messages. Chance picks among equals."""
        random = np.random.default_rng(0)
        if self.is_even and self.count > 2 * most:
            # There may be billions, so they are drawn without listing them.
            size = self.members.shape[1]
            senders, targets = np.divmod(np.unique(random.integers(self.count, size=most)), size)
            groups, sources = np.divmod(senders, size)
            kept = Messages(
                self.members[groups, sources], self.members[groups, targets], self.matrix[0][targets]
            )
            return joined(list(in_batches(kept, 1)))
        parts: list[Messages] = []
        least, held = 1, 0
        for batch in self.batches():
            parts += in_batches(batch, least)
            held += int(np.count_nonzero(batch.sizes >= least))
            if held > 4 * most:
                parts, held = [_largest(joined(parts), most, random)], most
                least = int(parts[0].sizes.min())
        return _largest(joined(parts), most, random)

    def of_chip(self, chip: int) -> Messages:
        """The messages that a chip sends or receives."""
        group, index = self.locate(chip)
        return self._ranked([group], self._form(group).of_index(index))

    def _form(self, group: int) -> Form:
        return self.forms[group % len(self.forms)]

    def _ranked(self, groups: Ints | list[int], indexed: Messages) -> Messages:
        """From messages between indices to those between the ranks of some groups."""
        sources, targets = (self.members[np.asarray(groups)[:, None], ends].ravel() for ends in indexed[:2])
        return Messages(sources, targets, np.tile(indexed.sizes.astype(np.int64), len(groups)))


def _largest(messages: Messages, most: int, random: np.random.Generator) -> Messages:
    if len(messages.sizes) <= most:
        return messages
    chosen = np.sort(np.argpartition(random.random(len(messages.sizes)) - messages.sizes, most)[:most])
    return Messages(*(column[chosen] for column in messages))
