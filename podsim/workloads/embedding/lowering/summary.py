"""The figures and tables that an embedding step reports."""

import math
from collections import defaultdict
from typing import Any

from podsim.arrays import Floats, Ints
from podsim.network.ranks import show_ranks
from podsim.workloads.embedding.costs.loads import LookupLoads
from podsim.workloads.embedding.costs.model import PhaseLimit
from podsim.workloads.embedding.ids.counts import TableCounts
from podsim.workloads.embedding.lowering.matrices import ExchangeMatrices
from podsim.workloads.embedding.tables import LookupJob, ShardedTable

Row = dict[str, Any]
_LIMITS = ("max_ids_per_partition", "max_unique_ids_per_partition")


def limits(phases: list[PhaseLimit]) -> Row:
    """Each phase's time is put down to what binds it, and to fixed costs. The largest sum binds the step."""
    seconds: dict[str, float] = defaultdict(float, bisection=0.0, memory=0.0, cores=0.0)
    for phase in phases:
        seconds[phase.binds] += phase.worst_s
    seconds["fixed"] = sum(phase.fixed_s for phase in phases)
    binds = max(seconds, key=seconds.__getitem__) if any(seconds.values()) else "nothing"
    return {"binds": binds} | {f"{limit}_time_s": time for limit, time in seconds.items()}


def traffic(loads: LookupLoads, matrices: ExchangeMatrices, job: LookupJob) -> Row:
    """Exchanged bytes include any padding, and leave out what a chip asks of itself."""
    owners, exchanged = loads.owners, (matrices.ids, matrices.gradients)
    totals = (owners.id_bytes.sum(), owners.vector_bytes.sum())
    useful = [int(total) - int(matrix.trace()) for total, matrix in zip(totals, exchanged, strict=True)]
    padded = [int(matrix.max()) * job.chips * (job.chips - 1) for matrix in exchanged if job.padded]
    id_bytes, vector_bytes = padded or useful
    row: Row = {
        "ids_sent_bytes": id_bytes,
        "rows_read_bytes": int(owners.read_bytes.sum()),
        "vectors_returned_bytes": vector_bytes,
        "gradients_sent_bytes": vector_bytes if job.backward else 0,
        "replicated_bytes": int(loads.replicas.bytes[0]),
    }
    if job.padded:
        vector_trips = 2 if job.backward else 1
        sent, needed = (ids + vector_trips * vectors for ids, vectors in (padded, useful))
        row |= {"padding_bytes": sent - needed, "padding_share": 1 - needed / sent if sent else 0.0}
    if job.dedup:
        row["dedup_saved_ids_bytes"] = matrices.spared_id_bytes
        row["dedup_saved_reads_bytes"] = int(owners.spared_read_bytes.sum())
        row["dedup_saved_vectors_bytes"] = matrices.spared_vector_bytes
    for key, values in {"ids": owners.ids, "unique_ids": owners.unique_ids}.items():
        row |= {f"max_{key}_per_chip": int(values.max()), f"mean_{key}_per_chip": float(values.mean())}
    return row | {"imbalance": float(owners.ids.max() / owners.ids.mean()) if owners.ids.any() else 1.0}


def partitions(lookup_rows: list[Row]) -> Row:
    return {key: max(row[key] or 0 for row in lookup_rows) for key in _LIMITS}


def memory(name: str, held: Floats, capacity: float) -> Row:
    """`held` has the bytes in each chip's HBM, or in each host's DRAM."""
    row: Row = {f"total_{name}_bytes": int(held.sum()), f"max_{name}_bytes": int(held.max())}
    return row | {f"max_{name}_share": float(held.max() / capacity)} if math.isfinite(capacity) else row


def plan_row(ranks: Ints, sharded: ShardedTable, reason: str) -> Row:
    table, pooler = sharded.table, "owner" if sharded.owner_pools else "sender"
    return {
        "table": table.name,
        "sharding": sharded.sharding,
        "shards": len(sharded.owners),
        "on": show_ranks(ranks[sharded.owners[sharded.rows > 0]], most=2),
        "pooled_at": pooler if table.pooled else "",
        "why": reason,
        "size_bytes": table.bytes,
    }


def lookups_row(sharded: ShardedTable, counts: TableCounts) -> Row:
    table, ids, empty = sharded.table, int(counts.sent.ids.sum()), int((sharded.rows == 0).sum())
    limits = {key: None if sharded.sharding == "replicated" else getattr(counts, key) for key in _LIMITS}
    return {"table": table.name, "rows": table.rows, "ids": ids, "empty_shards": empty} | limits
