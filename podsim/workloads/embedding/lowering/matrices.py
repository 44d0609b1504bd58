"""Adds up the bytes that each sender and each owner exchange, in memory that follows the ids."""

from typing import NamedTuple

import numpy as np

from podsim.arrays import Ints
from podsim.compiled import kernel
from podsim.inputs.errors import InputError
from podsim.program import Matrix
from podsim.workloads.embedding.costs.loads import messages
from podsim.workloads.embedding.ids.counts import IdCounts
from podsim.workloads.embedding.tables import LookupJob, ShardedTable

ALWAYS_DENSE = 1024  # Chips. A matrix then takes 4 MiB, and SciPy is slow to import.
DENSE_FROM = 1 / 8  # Entries for each pair of chips. Sorting more of them takes more memory than a matrix.
MAX_ENTRIES = 2**28  # Every pair of 16,384 chips, whose three matrices take 3 GiB.
STRIP = 64  # Rows that are transposed at a time, so that they stay in the processor's cache.


class ExchangeMatrices(NamedTuple):
    """Bytes by [sender, owner], with what a chip asks of itself on the diagonal."""

    ids: Matrix
    gradients: Matrix
    spared_id_bytes: int
    spared_vector_bytes: int
    """How much more would go between chips without deduplication."""


class MatrixBuilder:
    """For tables that make about `entries` pairs of a sender and a shard, or fewer."""

    def __init__(self, job: LookupJob, entries: float) -> None:
        if (pairs := min(entries, job.chips**2)) > MAX_ENTRIES:
            raise InputError(
                f"up to {pairs:,.0f} pairs of chips would exchange ids, past the limit of {MAX_ENTRIES:,}; "
                "use a smaller batch, or fewer chips"
            )
        kind = _DenseSums if job.chips <= ALWAYS_DENSE or entries > DENSE_FROM * job.chips**2 else _SparseSums
        self.job, self.ids, self.gradients = job, kind(job.chips), kind(job.chips)
        self.spared_id_bytes = self.spared_vector_bytes = 0

    def add(self, sharded: ShardedTable, senders: Ints, shards: Ints, counts: IdCounts) -> None:
        """Add what each of `senders` asks of its row shard."""
        if sharded.sharding == "replicated" or not len(senders):
            return
        table, widths = sharded.table, sharded.widths[0]
        if sharded.sharding == "column":  # Every shard gets every id.
            shards, senders = np.tile(np.arange(sharded.copies), len(senders)), senders.repeat(sharded.copies)
            counts = IdCounts(*(each.repeat(sharded.copies) for each in counts))
            widths = sharded.widths[shards]
        asked, answered = messages(sharded, self.job.dedup, counts)
        owners, sizes = sharded.owners.take(shards), widths * table.item_bytes
        if self.job.dedup and not sharded.owner_pools:
            repeats = (counts.ids - asked) * (owners != senders)
            self.spared_id_bytes += int(repeats.sum()) * table.id_bytes
            self.spared_vector_bytes += int((repeats * sizes).sum())
        cells = senders * np.int64(self.job.chips) + owners
        self.ids.add(cells, asked * table.id_bytes)
        self.gradients.add(cells, answered * sizes)

    def finish(self) -> ExchangeMatrices:
        spared = self.spared_id_bytes, self.spared_vector_bytes
        return ExchangeMatrices(self.ids.matrix(), self.gradients.matrix(), *spared)


class _DenseSums:
    """Adds up bytes by cell, which is the row-major index in the matrix. Cells start with 32 bits."""

    def __init__(self, chips: int) -> None:
        self.totals: Ints = np.zeros((chips, chips), np.int32)

    def add(self, cells: Ints, sizes: Ints) -> None:
        done = _add_at(self.totals.ravel(), cells, sizes, np.iinfo(self.totals.dtype).max)
        if done < len(cells):
            self.totals = self.totals.astype(np.int64)
            self.add(cells[done:], sizes[done:])

    def matrix(self) -> Matrix:
        return self.totals


class _SparseSums:
    """Adds up bytes by cell, with memory only for the cells in use."""

    def __init__(self, chips: int) -> None:
        self.chips = chips
        self.entries: list[tuple[Ints, Ints]] = [(np.empty(0, np.int64), np.empty(0, np.int64))]

    def add(self, cells: Ints, sizes: Ints) -> None:
        self.entries.append((cells, sizes))

    def matrix(self) -> Matrix:
        from scipy.sparse import csr_array

        cells, sizes = map(np.concatenate, zip(*self.entries, strict=True))
        self.entries.clear()
        places = tuple(each.astype(np.int32) for each in np.divmod(cells, self.chips))
        return csr_array((sizes, places), shape=(self.chips, self.chips))


@kernel
def _add_at(totals: Ints, cells: Ints, sizes: Ints, most: int) -> int:
    """As `np.add.at`, but it stops before a total would pass `most`. Returns how many it added."""
    for entry in range(len(cells)):
        total = totals[np.uint64(cells[entry])] + sizes[entry]
        if total > most:
            return entry
        totals[np.uint64(cells[entry])] = total
    return len(cells)


def transposed(matrix: Matrix) -> Matrix:
    """A copy that is stored row by row, which is how an exchange reads it."""
    if not isinstance(matrix, np.ndarray):
        return matrix.T.tocsr()
    copy = np.empty_like(matrix)
    for start in range(0, len(matrix), STRIP):
        copy[:, start : start + STRIP] = matrix[start : start + STRIP].T
    return copy
