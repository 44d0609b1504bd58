"""Tables, and the ways to shard one. A chip is given by its index among the step's chips."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, get_args

import numpy as np

from podsim.arrays import Ints, starts_of
from podsim.chip.tiles import ceil_div

Sharding = Literal["row", "row_block", "column", "table", "replicated"]
SHARDINGS: tuple[Sharding, ...] = get_args(Sharding)
PoolAt = Literal["owner", "sender"]


class Optimizer(NamedTuple):
    """The bytes of state that it keeps for each weight, and the operations of one weight's update."""

    state_bytes: int
    ops: int


# State is in fp32. The operations are estimates, from each rule's formula.
OPTIMIZERS = {"sgd": Optimizer(0, 2), "adagrad": Optimizer(4, 6), "adam": Optimizer(8, 12)}


@dataclass(frozen=True)
class EmbeddingTable:
    name: str
    rows: int
    dim: int
    item_bytes: int = 4
    pooled: bool = True

    @property
    def bytes(self) -> int:
        return self.rows * self.dim * self.item_bytes

    def stored_bytes(self, optimizer: Optimizer) -> int:
        return self.bytes + self.rows * self.dim * optimizer.state_bytes

    @property
    def id_bytes(self) -> int:
        """Ids are signed. The spare bit marks a sample's last id, so no lengths need to be sent."""
        return 4 if self.rows <= 2**31 else 8


@dataclass(frozen=True, eq=False)
class LookupJob:
    """What holds for all the tables of a step. `samples` has each chip's share of the batch, in order."""

    samples: Ints
    dedup: bool
    backward: bool
    optimizer: Optimizer
    padded: bool

    @property
    def chips(self) -> int:
        return len(self.samples)


@dataclass(frozen=True)
class RowSplit:
    """Which core of which shard holds each row. Holder h is core `h % cores` of shard `h // cores`.

    Rows are dealt over all the holders in turn, as by jax-tpu-embedding's MOD sharding. If `in_blocks`, each
    shard has consecutive rows instead, as many as `sizes` gives or else evenly, and deals those to its cores.

    >>> split = RowSplit(rows=11, shards=4, cores=2)
    >>> [part.tolist() for part in split.locate(np.array([0, 1, 2, 9]))], split.shard_rows.tolist()
    ([[0, 0, 1, 0], [0, 1, 0, 3]], [4, 3, 2, 2])
    """

    rows: int
    shards: int
    cores: int
    in_blocks: bool = False
    sizes: tuple[int, ...] = ()

    @property
    def holders(self) -> int:
        return self.shards * self.cores

    @cached_property
    def shard_rows(self) -> Ints:
        """How many rows each shard holds."""
        return np.asarray(self.rows_below(np.array([self.rows])).reshape(self.shards, -1).sum(axis=1))

    def rows_below(self, limits: Ints) -> Ints:
        """By [holder, limit], how many of the holder's rows have an id below the limit."""
        if not self.in_blocks:
            return shares(limits, self.holders).T
        starts = self._block_starts[:, None]
        in_block = np.clip(limits, starts[:-1], starts[1:]) - starts[:-1]
        return shares(in_block, self.cores).swapaxes(1, 2).reshape(self.holders, -1)

    def holder_of(self, ids: Ints) -> Ints:
        if not self.in_blocks:
            return _remainder(ids, self.holders)
        shards, rows = self.locate(ids)
        return shards * self.cores + _remainder(rows, self.cores)

    def locate(self, ids: Ints) -> tuple[Ints, Ints]:
        """Each id's shard, and its row there."""
        if not self.in_blocks:
            rounds, holders = np.divmod(ids, self.holders)
            return holders // self.cores, rounds * self.cores + holders % self.cores
        starts = self._block_starts
        shards = starts.searchsorted(ids, "right") - 1 if self.sizes else ids // int(starts[1])
        return shards, ids - starts[shards]

    @cached_property
    def _block_starts(self) -> Ints:
        if self.sizes:
            return starts_of(np.array(self.sizes))
        return np.minimum(np.arange(self.shards + 1) * ceil_div(self.rows, self.shards), self.rows)


@dataclass(frozen=True, eq=False)
class ShardedTable:
    """Shard i of `table` is on chip `owners[i]`, which has `cores` cores and may hold other shards too."""

    table: EmbeddingTable
    sharding: Sharding
    owners: Ints
    pool_at: PoolAt | None = None
    cores: int = 1
    sizes: tuple[int, ...] = ()
    """Each shard's columns under `column`, or rows under `row_block`. By default they are even."""

    @property
    def by_rows(self) -> bool:
        return self.sharding in ("row", "row_block")

    @cached_property
    def split(self) -> RowSplit:
        """A table that is not sharded by rows has one row shard."""
        if not self.by_rows or len(self.owners) == 1:
            return RowSplit(self.table.rows, 1, self.cores)
        in_blocks = self.sharding == "row_block"
        return RowSplit(self.table.rows, len(self.owners), self.cores, in_blocks, self.sizes)

    @property
    def owner_pools(self) -> bool:
        """Whether an owner sums a sample's rows before it answers. By default it does if it has them all."""
        return self.table.pooled and (self.pool_at == "owner" if self.pool_at else not self.by_rows)

    @property
    def copies(self) -> int:
        """How many shards each id is sent to."""
        return len(self.owners) if self.sharding == "column" else 1

    @property
    def rows(self) -> Ints:
        """How many rows each shard holds."""
        return self.split.shard_rows if self.by_rows else np.full(len(self.owners), self.table.rows)

    @cached_property
    def widths(self) -> Ints:
        """How many columns each shard holds."""
        if self.sharding != "column":
            return np.full(len(self.owners), self.table.dim)
        return np.array(self.sizes) if self.sizes else shares(self.table.dim, len(self.owners))

    def stored_bytes(self, optimizer: Optimizer) -> Ints:
        """Each shard's weights, with the optimizer's state."""
        return self.rows * self.widths * (self.table.item_bytes + optimizer.state_bytes)


def shares(totals: int | Ints, parts: int) -> Ints:
    """Each total in even whole parts, the larger first, along a new last axis."""
    return np.asarray(np.add.outer(totals, np.arange(parts - 1, -1, -1)) // parts)


def _remainder(values: Ints, divisor: int) -> Ints:
    """NumPy vectorises division by a number, and not `%`, so this is several times faster."""
    multiples = values // divisor
    multiples *= divisor
    return np.subtract(values, multiples, out=multiples)
