"""Checks an `embedding` step against its chips and its limits, and hands it to the planner."""

import math

import numpy as np

from podsim.arrays import Ints
from podsim.inputs.errors import InputError, at, brief
from podsim.program import Program, Section
from podsim.steps.base import ranks_of
from podsim.steps.context import Context
from podsim.workloads.embedding.costs.dense import DenseModel, Dot
from podsim.workloads.embedding.costs.hardware import LookupUnit, LookupUnits, units_of
from podsim.workloads.embedding.costs.model import StepModel
from podsim.workloads.embedding.entries import TableEntry, entries_of, load_ids, lookups_of
from podsim.workloads.embedding.ids.counts import Lookups
from podsim.workloads.embedding.planner.choice import best_step
from podsim.workloads.embedding.planner.plans import TableRequest
from podsim.workloads.embedding.schema import MAX_BATCH, DenseSpec, EmbeddingSpec, TableSpec
from podsim.workloads.embedding.tables import OPTIMIZERS, LookupJob, shares

MAX_BYTES = 2**60  # Stored or looked up. Sums of bytes then fit in 64 bits.
MAX_SHARDS = 2**16  # Of one table, on a pod with fewer chips. It stops a mistyped range of chips early.


class Embedding(EmbeddingSpec):
    __doc__ = EmbeddingSpec.__doc__

    def lower(self, context: Context, name: str) -> Program:
        return (_lower(self, context, name),)


def _lower(step: EmbeddingSpec, context: Context, name: str) -> Section:
    if step.optimizer and not step.backward:
        raise InputError("`optimizer` has no effect without the backward pass; remove it", "optimizer")
    with at("placement"):
        ideal = context.topology.chip is None and step.placement == "sparsecore"
        units = LookupUnits(LookupUnit(), LookupUnit()) if ideal else units_of(context.chip, step.placement)
    entries = entries_of(step)
    load_ids(entries, None if step.batch is None else _total(step.batch))
    samples = _samples(step, entries, len(context.ranks))
    job = LookupJob(samples, step.dedup, step.backward, OPTIMIZERS[step.optimizer or "sgd"], step.padded)
    lookups = lookups_of(entries, samples, units.owner.cores, context.seed)
    requests = [_request(step, entry, own, context) for entry, own in zip(entries, lookups, strict=True)]
    _check_size(requests, job)
    dense = _dense(step.dense, requests, int(samples.sum())) if step.dense else None
    return best_step(StepModel(context, name, job, units, dense), requests)


def _total(batch: int | tuple[int, ...]) -> int:
    total = batch if isinstance(batch, int) else sum(batch)
    if not 1 <= total <= MAX_BATCH:
        raise InputError(f"the batch has {total:,} samples; give from 1 to {MAX_BATCH:,}", "batch")
    return total


def _samples(step: EmbeddingSpec, entries: list[TableEntry], chips: int) -> Ints:
    """Each chip's share of the batch."""
    batch = step.batch
    if batch is None:
        batch = next((len(entry.given.lengths) for entry in entries if entry.given), None)
    if batch is None:
        raise InputError("the key 'batch' is missing; add the number of samples over all chips")
    if isinstance(batch, int):
        return shares(_total(batch), chips)
    if len(batch) != chips:
        raise InputError(
            f"this lists {len(batch):,} chips' samples; list all {chips:,}, or give a total", "batch"
        )
    return np.array(batch)


def _request(step: EmbeddingSpec, entry: TableEntry, lookups: Lookups, context: Context) -> TableRequest:
    spec = entry.spec
    sharding = spec.sharding or step.sharding or "auto"
    with at("tables", entry.index):
        if spec.pool_at and (not spec.pooled or sharding == "replicated"):
            raise InputError(
                "`pool_at` has no effect on a replicated or unpooled table; remove it", "pool_at"
            )
        with at("chips"):
            owners = _owners(spec, sharding, context)
        with at("shard_sizes"):
            _check_shard_sizes(spec, sharding, owners)
    given = None if sharding == "auto" else sharding
    return TableRequest(entry.table, lookups, given, owners, spec.pool_at, spec.shard_sizes or ())


def _owners(spec: TableSpec, sharding: str, context: Context) -> Ints | None:
    """For each shard of a table that names its chips, that chip's index among the step's."""
    if spec.chips is None:
        return None
    if sharding in ("auto", "replicated"):
        raise InputError(
            f"`sharding: {sharding}` picks its own chips; remove `chips`, or give another sharding"
        )
    most, ranks = {"table": 1, "column": spec.dim}.get(sharding, max(MAX_SHARDS, len(context.ranks))), []
    for chips in spec.chips:
        ranks += ranks_of([chips], context.topology).tolist()
        if len(ranks) > most:
            raise InputError(
                f"`sharding: {sharding}` gives this table at most {most:,} shard(s); list fewer chips"
            )
    context.limited_to(np.unique(ranks))
    by_rank = np.argsort(context.ranks)
    return by_rank[np.searchsorted(context.ranks, ranks, sorter=by_rank)]


def _check_shard_sizes(spec: TableSpec, sharding: str, owners: Ints | None) -> None:
    if (sizes := spec.shard_sizes) is None:
        return
    if sharding not in ("column", "row_block"):
        raise InputError(f"`shard_sizes` has no effect with `sharding: {sharding}`; use column or row_block")
    if owners is None or len(owners) != len(sizes):
        listed = 0 if owners is None else len(owners)
        raise InputError(f"there are {len(sizes):,} sizes and {listed:,} `chips`; give a chip for each shard")
    key, total = ("dim", spec.dim) if sharding == "column" else ("rows", spec.rows)
    if sum(sizes) != total:
        raise InputError(f"the sizes add up to {sum(sizes):,}, but `{key}` is {total:,}; make them agree")
    if sharding == "column" and not all(sizes):
        raise InputError("a shard has 0 columns; leave out that size and its chip")


def _check_size(requests: list[TableRequest], job: LookupJob) -> None:
    # An id can go to a shard for each column, and can be larger than a row.
    moved = sum(each.lookups.total * each.table.dim * 8 for each in requests)
    if moved > MAX_BYTES:
        raise InputError(
            f"the lookups could move {moved:.1e} bytes, past the limit of {MAX_BYTES:.1e}; shrink the batch",
            "batch",
        )
    copies = [job.chips if each.sharding == "replicated" else 1 for each in requests]
    stored = sum(each.table.stored_bytes(job.optimizer) * n for each, n in zip(requests, copies, strict=True))
    if stored > MAX_BYTES:
        raise InputError(
            f"the tables take {stored:.1e} bytes, past the limit of {MAX_BYTES:.1e}; check their sizes",
            "tables",
        )


def _dense(dense: DenseSpec, requests: list[TableRequest], batch: int) -> DenseModel:
    bottom = (dense.features or 0, *dense.bottom)
    vectors = [1 if each.table.pooled else each.lookups.total / batch for each in requests]
    width = bottom[-1] + round(sum(each.table.dim * n for each, n in zip(requests, vectors, strict=True)))
    dot = None
    if dense.interaction == "dot":
        dot = Dot(max(1, round(sum(vectors)) + bool(bottom[-1])), _common_width(requests, bottom[-1]))
        width = bottom[-1] + math.comb(dot.vectors, 2)
    layers, rank = (dense.cross.layers, dense.cross.rank) if dense.cross else (0, 0)
    return DenseModel(bottom, dot, max(width, 1), layers, rank, dense.top, dense.dtype, dense.pipelined)


def _common_width(requests: list[TableRequest], dense_width: int) -> int:
    widths = sorted({dense_width, *(request.table.dim for request in requests)} - {0})
    if len(widths) > 1:
        raise InputError(
            f"`dot` multiplies vectors of one width, and these have widths {brief(widths)}; give every "
            "table's `dim` and the last `bottom` layer the same, or use `concat`",
            "dense",
            "interaction",
        )
    return widths[0]
