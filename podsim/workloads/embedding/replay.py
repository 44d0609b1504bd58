"""Runs a sharding on a real table, message by message, to show that its routing gives the right numbers."""

from typing import NamedTuple

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.workloads.embedding.ids.counts import Ids
from podsim.workloads.embedding.tables import ShardedTable


class ReplayedLookup(NamedTuple):
    """Matrices are in bytes, by [source, target]."""

    outputs: Floats
    """A vector for each sample if the table is pooled, or else for each id."""
    gradient: Floats
    """The whole table's gradient, put together from its shards."""
    id_matrix: Ints
    vector_matrix: Ints
    gradient_matrix: Ints


class _Shard:
    """What one chip holds of the table. It sees only the rows that messages name."""

    def __init__(self, sharded: ShardedTable, index: int, weights: Floats) -> None:
        shard_of, row_of = sharded.split.locate(np.arange(sharded.table.rows))
        first = int(sharded.widths[:index].sum()) if sharded.sharding == "column" else 0
        self.row_shard, self.chip = index if sharded.by_rows else 0, sharded.owners[index]
        self.columns = slice(first, first + int(sharded.widths[index]))
        self.ids = np.flatnonzero(shard_of == self.row_shard)
        self.rows = row_of[self.ids]
        self.weights, self.gradient = np.zeros((2, sharded.rows[index], sharded.widths[index]))
        self.weights[self.rows] = weights[self.ids, self.columns]

    def gather(self, rows: Ints, answer_of: Ints) -> Floats:
        """The answers to a message, in which each row is added to the answer that `answer_of` names."""
        return _summed(self.weights[rows], answer_of, answer_of.max() + 1)

    def scatter(self, rows: Ints, answer_of: Ints, gradients: Floats) -> None:
        np.add.at(self.gradient, rows, gradients[answer_of])


def replay(
    sharded: ShardedTable, weights: Floats, ids: Ids, samples: Ints, upstream: Floats, dedup: bool
) -> ReplayedLookup:
    """Look `ids` up in `weights`, and send back `upstream`, which is the gradient of the outputs.

    Chip i has the next `samples[i]` samples.
    """
    table, chips = sharded.table, len(samples)
    shards = [_Shard(sharded, index, weights) for index in range(len(sharded.owners))]
    sender_of = np.repeat(np.arange(chips), samples)[ids.samples]
    output_of = ids.samples if table.pooled else np.arange(len(ids.values))
    shard_of, row_of = sharded.split.locate(ids.values)
    outputs = np.zeros_like(upstream)
    id_matrix, vector_matrix, gradient_matrix = np.zeros((3, chips, chips), int)

    for shard in shards:
        for sender in [shard.chip] if sharded.sharding == "replicated" else range(chips):
            wanted = (sender_of == sender) & (shard_of == shard.row_shard)
            if not wanted.any():
                continue
            rows, answer_of, targets, uses = _message(row_of[wanted], output_of[wanted], sharded, dedup)
            vectors = shard.gather(rows, answer_of)
            np.add.at(outputs[:, shard.columns], targets, vectors[uses])
            gradients = _summed(upstream[targets, shard.columns], uses, len(vectors))
            shard.scatter(rows, answer_of, gradients)
            if sharded.sharding != "replicated":
                id_matrix[sender, shard.chip] += rows.size * table.id_bytes
                vector_matrix[shard.chip, sender] += vectors.size * table.item_bytes
                gradient_matrix[sender, shard.chip] += gradients.size * table.item_bytes

    # Shards do not overlap, so this sum joins them. For replicas it is their all-reduce.
    gradient = np.zeros_like(weights)
    for shard in shards:
        gradient[shard.ids, shard.columns] += shard.gradient[shard.rows]
    return ReplayedLookup(outputs, gradient, id_matrix, vector_matrix, gradient_matrix)


def _message(rows: Ints, outputs: Ints, sharded: ShardedTable, dedup: bool) -> tuple[Ints, Ints, Ints, Ints]:
    """The rows to send and each one's answer; then the outputs to add to, and the answer that each takes."""
    if sharded.owner_pools:
        targets, answer_of = np.unique(outputs, return_inverse=True)
        return rows, answer_of, targets, np.arange(len(targets))
    sent, uses = np.unique(rows, return_inverse=True) if dedup else (rows, np.arange(len(rows)))
    return sent, np.arange(len(sent)), outputs, uses


def _summed(vectors: Floats, into: Ints, count: int) -> Floats:
    sums = np.zeros((count, vectors.shape[1]))
    np.add.at(sums, into, vectors)
    return sums
