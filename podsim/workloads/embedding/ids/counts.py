"""The ids that a batch looks up in one table, and the counts of them that a step needs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from podsim.arrays import Ints
from podsim.workloads.embedding.tables import RowSplit

CHUNK = 2**22  # Ids that are worked on at a time. Their sort keys and the like take about 100 MB.


@dataclass(frozen=True, eq=False)
class Ids:
    """Sample i looks up the next `lengths[i]` of `values`."""

    values: Ints
    lengths: Ints

    @property
    def samples(self) -> Ints:
        """The sample that each id belongs to."""
        return np.repeat(np.arange(len(self.lengths), dtype=np.int32), self.lengths)


class IdCounts(NamedTuple):
    """Of some ids: how many there are, how many are distinct on their sender, and how many bags they form.

    A bag is the ids that one sample has in one shard.
    """

    ids: NDArray[Any]
    unique: NDArray[Any]
    bags: NDArray[Any]


class TableCounts(NamedTuple):
    """One table's lookups under one split of its rows. A partition is what one core asks of one other."""

    sent: IdCounts
    """By sender."""
    received: IdCounts
    """By holder, but for the bags, which are by shard."""
    rows: NDArray[Any]
    """By holder, the ids that are distinct over all senders."""
    max_ids_per_partition: int = 0
    max_unique_ids_per_partition: int = 0


OnPairs = Callable[[Ints, Ints, IdCounts], None]
"""Is told of some senders, a shard for each, and what each asks of that shard. No pair comes twice."""


class Lookups(Protocol):
    """One table's ids, spread over the step's chips."""

    @property
    def total(self) -> float:
        """How many ids there are, or are expected to be."""

    def count(self, split: RowSplit, on_pairs: OnPairs) -> TableCounts:
        """The counts of this batch, which are the same every time."""

    def expected(self, split: RowSplit) -> TableCounts:
        """The counts by which plans are made: the means over all batches, if the ids are generated."""

    def effort(self, split: RowSplit) -> float:
        """The work of `count`, as the number of ids that could be drawn and counted in that time."""


def id_type(rows: int) -> type[np.int32 | np.int64]:
    return np.int32 if rows < 2**31 else np.int64
