"""Counts ids one by one, for a few senders at a time. After one sort, each row split takes one pass."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from podsim.arrays import NONE, Ints, starts_of
from podsim.compiled import Table, kernel, record
from podsim.inputs.errors import InputError
from podsim.workloads.embedding.ids.counts import CHUNK, IdCounts, Ids, OnPairs, TableCounts, id_type
from podsim.workloads.embedding.tables import RowSplit, shares

CACHED = 2**16  # Ids that are tallied at a time, so that they stay in the processor's cache.
MOST_ON_A_CHIP = 2**28  # A chip's ids are sorted at once, which takes 25 bytes for each.
MOST_SORTS = 16  # Each sort is merged with the rows of all before it, so a huge batch takes larger chunks.

# An id's novelty: the widest scope in which it is the first use of its row. That of a repeat is 0.
NEW_ON_CORE, NEW_ON_CHIP, NEW_IN_BATCH = 1, 2, 3

# What a holder is asked for in all, and then by the last core that asked it.
_HOLDER = record(ids="i8", unique="i8", rows="i8", asker="i8", asked="i8", asked_unique="i8")
# A shard's bags, the last sample and sender that asked it, and where that sender's pair is.
_SHARD = record(bags="i8", sample="i8", sender="i8", pair="i8")
_PAIR = record(sender="i4", shard="i4", ids="i8", unique="i8", bags="i8")


class GivenLookups:
    """Chip i has the next `samples[i]` samples, and shares them evenly among its `cores`."""

    def __init__(self, ids: Ids, rows: int, samples: Ints, cores: int) -> None:
        self.values, self.rows, self.cores, self.total = ids.values, rows, cores, len(ids.values)
        self.sample_starts = starts_of(ids.lengths)
        self.first_samples = starts_of(shares(samples, cores).ravel())
        self.core_starts = self.sample_starts[self.first_samples]
        self.chip_starts = self.core_starts[::cores]
        if (most := np.diff(self.chip_starts).max()) > MOST_ON_A_CHIP:
            raise InputError(
                f"one chip has {most:,} ids, past the limit of {MOST_ON_A_CHIP:,}; use more chips"
            )
        self.novelty = self._find_novelty()
        self._counts: dict[RowSplit, TableCounts] = {}

    def effort(self, split: RowSplit) -> float:
        return self.total

    def expected(self, split: RowSplit) -> TableCounts:
        if split not in self._counts:
            self._counts[split] = self.count(split, lambda *pairs: None)
        return self._counts[split]

    def count(self, split: RowSplit, on_pairs: OnPairs) -> TableCounts:
        holders, shards = np.zeros(split.holders, _HOLDER), np.zeros(split.shards, _SHARD)
        shards["sample"] = shards["sender"] = NONE
        sent, limits = np.zeros((3, len(self.chip_starts) - 1), np.int64), np.zeros(2, np.int64)
        for first, stop, part in self._chunks(CACHED):
            asked = split.holder_of(self._values(part)).astype(np.int32, copy=False)
            pairs = np.zeros(min(len(asked), (stop - first) * split.shards), _PAIR)
            batch = asked, self.novelty[part], self.sample_starts, self.first_samples
            pairs = pairs[: _tally(first, stop, batch, holders, shards, pairs, sent, limits)]
            on_pairs(pairs["sender"], pairs["shard"], IdCounts(pairs["ids"], pairs["unique"], pairs["bags"]))
        received = IdCounts(holders["ids"], holders["unique"], shards["bags"])
        return TableCounts(IdCounts(*sent), received, holders["rows"], *limits.tolist())

    def _chunks(self, size: int) -> Iterator[tuple[int, int, slice]]:
        """Runs of senders that have about `size` ids: the first, the one after the last, and their ids."""
        starts = self.chip_starts
        edges = np.unique([*starts.searchsorted(np.arange(0, self.total, size)), len(starts) - 1])
        for first, stop in pairwise(edges.tolist()):
            yield first, stop, slice(starts[first], starts[stop])

    def _values(self, part: slice) -> Ints:
        """They may be mapped from a file, in any type."""
        return np.asarray(self.values[part], id_type(self.rows))

    def _find_novelty(self) -> Ints:
        novelty, seen = np.empty(self.total, np.uint8), np.empty(0, id_type(self.rows))
        for first, stop, part in self._chunks(max(CHUNK, self.total // MOST_SORTS)):
            values, own = self._values(part), novelty[part]
            core_starts = self.core_starts[first * self.cores : stop * self.cores + 1] - part.start
            _grade(*_sorted_with_places(values, self.rows), seen, core_starts, self.cores, own)
            if part.stop < self.total:
                seen = np.concatenate([seen, values[own == NEW_IN_BATCH]])
                seen.sort()
        return novelty


def _sorted_with_places(values: Ints, rows: int) -> tuple[Ints, Ints]:
    """A stable sort. Sorting each value with its place in the low bits is many times as fast as `argsort`."""
    place_bits = len(values).bit_length()
    if rows.bit_length() + place_bits > 63:
        places = values.argsort(kind="stable")
        return values[places].astype(np.int64), places
    keys = np.left_shift(values, place_bits, dtype=np.int64)
    keys |= np.arange(len(keys))
    keys.sort()
    return keys >> place_bits, np.bitwise_and(keys, (1 << place_bits) - 1, out=keys)


@kernel
def _grade(values: Ints, places: Ints, seen: Ints, core_starts: Ints, cores: int, novelty: Ints) -> None:
    """Fill in the novelty of a chunk's ids. `values` are sorted, as are the rows `seen` in earlier chunks."""
    never, in_earlier_chunk = -2, -1
    previous, cursor = np.full(len(values), never, np.int32), 0  # The place of each row's last use.
    for index, value in enumerate(values):
        while cursor < len(seen) and seen[cursor] < value:
            cursor += 1
        if index and value == values[index - 1]:
            previous[places[index]] = places[index - 1]
        elif cursor < len(seen) and seen[cursor] == value:
            previous[places[index]] = in_earlier_chunk
    for core in range(len(core_starts) - 1):
        core_start, chip_start = core_starts[core], core_starts[core - core % cores]
        for place in range(core_start, core_starts[core + 1]):
            last = previous[place]
            novelty[place] = int(last < core_start) + int(last < chip_start) + int(last == never)


@kernel
def _tally(
    first: int,
    stop: int,
    batch: tuple[Ints, Ints, Ints, Ints],
    holders: Table,
    shards: Table,
    pairs: Table,
    sent: Ints,
    limits: Ints,
) -> int:
    """Add the ids of the senders from `first` to `stop` to the tallies. Returns how many pairs they make.

    Conditions are added and multiplied, which is faster than branches that are hard to predict.
    """
    asked, novelty, sample_starts, first_samples = batch
    cores, place, used = len(holders) // len(shards), 0, 0
    most, most_unique = limits[0], limits[1]
    for asker in range(first * cores, stop * cores):
        sender = asker // cores
        for sample in range(first_samples[asker], first_samples[asker + 1]):
            for _ in range(sample_starts[sample + 1] - sample_starts[sample]):
                number, level = np.uint32(asked[place]) // np.uint32(cores), novelty[place]
                holder, shard = holders[asked[place]], shards[number]
                place += 1

                holder.ids += 1
                holder.unique += level >= NEW_ON_CHIP
                holder.rows += level == NEW_IN_BATCH
                same_asker, holder.asker = holder.asker == asker, asker
                holder.asked = same_asker * holder.asked + 1
                holder.asked_unique = same_asker * holder.asked_unique + (level >= NEW_ON_CORE)
                most, most_unique = max(most, holder.asked), max(most_unique, holder.asked_unique)

                opens_bag, opens_pair = shard.sample != sample, shard.sender != sender
                shard.sample, shard.sender, shard.pair = sample, sender, used if opens_pair else shard.pair
                shard.bags += opens_bag
                used += opens_pair

                pair = pairs[shard.pair]
                pair.sender, pair.shard = sender, number
                pair.ids += 1
                pair.unique += level >= NEW_ON_CHIP
                pair.bags += opens_bag
    for pair in pairs[:used]:
        sent[0, pair.sender] += pair.ids
        sent[1, pair.sender] += pair.unique
        sent[2, pair.sender] += pair.bags
    limits[0], limits[1] = most, most_unique
    return used
