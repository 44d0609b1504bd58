"""What a table asks of the chips that look it up, and of those that hold it. Tables' loads add up."""

from typing import Any, NamedTuple, Self

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.workloads.embedding.costs.hardware import LookupUnits, PhaseDemand
from podsim.workloads.embedding.ids.counts import IdCounts, TableCounts
from podsim.workloads.embedding.tables import LookupJob, ShardedTable

PASS_OPS = 8  # An estimate: lane operations for an id in one pass of a radix sort.
SORT_OPS = 4 * PASS_OPS  # A pass for each byte of an id.


class SenderLoads(NamedTuple):
    """The work of the chips that look rows up. A chip's cores share it evenly, so a demand is one core's."""

    sort: PhaseDemand
    combine: PhaseDemand
    ids: Ints
    id_bytes: Floats
    """What it sends in the exchange of ids, to itself too,"""
    vector_bytes: Floats
    """and what it gets back."""


class OwnerLoads(NamedTuple):
    """The work of the chips that hold the rows: by shard for one table, and by chip for several."""

    gather: PhaseDemand
    scatter: PhaseDemand
    received: Ints
    """The ids that arrive, by core too."""
    id_bytes: Floats
    vector_bytes: Floats
    ids: Ints
    unique_ids: Ints
    read_bytes: Ints
    spared_read_bytes: Ints
    """What deduplication spares it."""


class ReplicaLoads(NamedTuple):
    update: PhaseDemand
    bytes: Ints
    """One number: what is all-reduced."""


class LookupLoads(NamedTuple):
    senders: SenderLoads
    owners: OwnerLoads
    replicas: ReplicaLoads

    @classmethod
    def none(cls, chips: int, cores: int) -> Self:
        idle = PhaseDemand.none
        sending = idle(1, chips), idle(1, chips), np.zeros(chips, np.int64)
        owning = idle(cores, chips), idle(cores, chips), np.zeros((cores, chips), np.int64)
        return cls(
            SenderLoads(*sending, *np.zeros((2, chips))),
            OwnerLoads(*owning, *np.zeros((2, chips)), *np.zeros((4, chips), np.int64)),
            _no_replicas(chips),
        )

    @classmethod
    def of(cls, sharded: ShardedTable, counts: TableCounts, job: LookupJob, units: LookupUnits) -> Self:
        return cls(
            _senders(sharded, counts, job, units),
            _owners(sharded, counts, job, units),
            _replicas(sharded, job) if sharded.sharding == "replicated" else _no_replicas(job.chips),
        )

    def add(self, table: Self, owners: Ints) -> None:
        """Add the loads of a table whose shards are on the chips `owners`."""
        _add(self.senders, table.senders, slice(None))
        _add(self.owners, table.owners, owners)
        _add(self.replicas, table.replicas, slice(None))


def _add(totals: tuple[Any, ...], parts: tuple[Any, ...], chips: Ints | slice) -> None:
    for total, part in zip(totals, parts, strict=True):
        if isinstance(total, PhaseDemand):
            _add(total, part, chips)
        elif isinstance(chips, slice):
            total += part
        else:
            np.add.at(total.T, chips, part.T)  # A chip may hold several of the shards.


def messages(sharded: ShardedTable, dedup: bool, counts: IdCounts) -> tuple[Any, Any]:
    """How many ids are sent, and how many vectors answer them."""
    if sharded.owner_pools:
        return counts.ids, counts.bags  # The owner must hear of every use of a row, to know each sample's.
    return (counts.unique, counts.unique) if dedup else (counts.ids, counts.ids)


def _senders(sharded: ShardedTable, counts: TableCounts, job: LookupJob, units: LookupUnits) -> SenderLoads:
    table, ids, cores, lanes = sharded.table, counts.sent.ids, units.sender.cores, units.sender.lanes
    asked, answers = messages(sharded, job.dedup, counts.sent)
    row_bytes, none = float(table.dim * table.item_bytes), np.zeros((1, job.chips))
    sort = PhaseDemand(
        accesses=none,
        ops=ids[None] * ((SORT_OPS if job.dedup else PASS_OPS) / cores),
        memory_bytes=2.0 * table.id_bytes * ids,
        pcie_bytes=none[0],
    )
    combine = PhaseDemand(
        accesses=none if sharded.owner_pools else answers[None] * (sharded.copies / cores),
        ops=(answers if sharded.owner_pools else ids)[None] * (_padded(table.dim, lanes) / cores),
        memory_bytes=(answers + (job.samples if table.pooled else ids)) * row_bytes,
        pcie_bytes=none[0],
    )
    if sharded.sharding != "replicated":
        return SenderLoads(
            sort, combine, ids, asked * float(table.id_bytes * sharded.copies), answers * row_bytes
        )
    # A replica's gather has written the pooled outputs already.
    return SenderLoads(
        sort, PhaseDemand.none(1, job.chips) if table.pooled else combine, ids, none[0], none[0]
    )


def _owners(sharded: ShardedTable, counts: TableCounts, job: LookupJob, units: LookupUnits) -> OwnerLoads:
    table, is_replica = sharded.table, sharded.sharding == "replicated"
    by_core, rows = _by_core(sharded, counts)
    reads = rows if job.dedup else by_core.ids
    received, answered = messages(sharded, job.dedup, by_core)
    all_ids, all_reads, asked, answers = (
        each.sum(axis=0) for each in (by_core.ids, reads, received, answered)
    )

    widths = sharded.widths
    size, lanes = widths * table.item_bytes, _padded(widths, units.owner.lanes)
    id_bytes = np.asarray(asked, float) * table.id_bytes
    vector_bytes, read_bytes = 1.0 * answers * size, all_reads * size
    gather = PhaseDemand(
        accesses=reads.astype(float),
        ops=received * (lanes + SORT_OPS if job.dedup else lanes),
        memory_bytes=read_bytes + id_bytes + vector_bytes,
        pcie_bytes=id_bytes + vector_bytes,
    )
    # A replica only adds up its gradients here. Its weights change after the all-reduce.
    state, ops = (0, 0) if is_replica else job.optimizer
    scatter = PhaseDemand(
        accesses=gather.accesses * (4 if state else 2),  # A row, and any state, is read and written.
        ops=(received + reads * float(ops)) * lanes,
        memory_bytes=2.0 * all_reads * (size + widths * state) + vector_bytes,
        pcie_bytes=vector_bytes,
    )
    if is_replica:
        id_bytes = vector_bytes = np.zeros(job.chips)
    distinct, spared = rows.sum(axis=0), (all_ids - all_reads) * size
    return OwnerLoads(
        gather, scatter, received, id_bytes, vector_bytes, all_ids, distinct, read_bytes, spared
    )


def _by_core(sharded: ShardedTable, counts: TableCounts) -> tuple[IdCounts, Ints]:
    """What the shards are asked for, and the distinct rows in that, by [core, shard]. Bags have one row."""
    cores = sharded.cores
    if sharded.sharding == "replicated":
        ids, rows = ((own + np.arange(cores)[:, None]) // cores for own in counts.sent[:2])
        return IdCounts(ids, rows, counts.sent.bags[None]), rows
    *received, rows = (
        each.reshape(sharded.split.shards, -1).T.repeat(sharded.copies, axis=1)
        for each in (*counts.received, counts.rows)
    )
    return IdCounts(*received), rows


def _replicas(sharded: ShardedTable, job: LookupJob) -> ReplicaLoads:
    table, optimizer = sharded.table, job.optimizer
    weights = np.full(job.chips, float(table.rows * table.dim))
    update = PhaseDemand(
        accesses=np.zeros((1, job.chips)),
        ops=weights[None] * (optimizer.ops / sharded.cores),
        memory_bytes=weights * (3 * table.item_bytes + 2 * optimizer.state_bytes),
        pcie_bytes=weights * (2 * table.item_bytes),
    )
    return ReplicaLoads(update, np.array([table.bytes]))


def _no_replicas(chips: int) -> ReplicaLoads:
    return ReplicaLoads(PhaseDemand.none(1, chips), np.zeros(1, np.int64))


def _padded(width: Ints | int, lanes: int) -> Floats:
    return np.ceil(np.divide(width, lanes)) * lanes
