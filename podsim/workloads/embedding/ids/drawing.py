"""Draws how many ids each chip asks of each other, without drawing the ids.

A cell is what one sender asks of one holder. The cells' ids are multinomial, as they would be if every id
were drawn. Their distinct ids and bags are then drawn with the mean and variance that follow from those ids.
"""

from typing import NamedTuple

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.workloads.embedding.ids.counts import IdCounts, OnPairs, TableCounts
from podsim.workloads.embedding.ids.distributions import BagSizes, Popularity
from podsim.workloads.embedding.tables import RowSplit, shares

TIER_RATIO = 1.05  # The mean number of distinct ids is then right to about a part in 10,000.
BLOCK_CELLS = 2**16  # Drawn at a time, which bounds the memory.
FULLEST_CELLS = 2**12  # Those of a block among which the largest partition is sought.
GRID_BITS = 4  # Moments are summed at numbers of ids with so many leading bits, and extended linearly.


class Occupancy(NamedTuple):
    """How many distinct rows some ids hit. Both arrays are by [holder, tier]."""

    rows: Floats
    chances: Floats
    """The chance that an id which goes to a holder hits one given row of the tier."""

    def draw(self, ids: Ints, holders: Ints, random: np.random.Generator) -> Ints:
        """The distinct ones among so many `ids` that go to each of `holders`."""
        held = np.rint(self.rows.sum(axis=1)).astype(np.int64)
        return _draw_between(
            np.minimum(ids, 1), np.minimum(ids, held[holders]), *self.moments(ids, holders), random
        )

    def moments(self, ids: Ints, holders: Ints) -> tuple[Floats, Floats]:
        """Their mean and variance. Cells with about as many ids on one holder share a sum over the tiers."""
        unit = 2.0 ** np.maximum(np.frexp(ids)[1] - GRID_BITS, 0)
        near = np.rint(ids / unit) * unit
        grid = np.unique(near)
        points, point_of = np.unique(holders * len(grid) + grid.searchsorted(near), return_inverse=True)
        rows, chances, draws = *(each[points // len(grid)] for each in self), grid[points % len(grid)]
        hit = -np.expm1(draws[:, None] * np.log1p(-chances))
        missed = rows * (1 - hit)
        mean, slope = (rows * hit).sum(axis=1), (missed * chances).sum(axis=1)
        # Were rows hit independently, the first term would be all. The second is for a fixed total.
        variance = (missed * hit).sum(axis=1) - draws * slope**2
        return mean[point_of] + slope[point_of] * (ids - near), variance[point_of]


def draw_counts(
    sizes: BagSizes,
    popularity: Popularity,
    samples: Ints,
    split: RowSplit,
    random: np.random.Generator,
    on_pairs: OnPairs,
) -> TableCounts:
    """As `Lookups.count`, for a block of shards at a time."""
    chips, cores = len(samples), split.cores
    tiers = popularity.tiers(split, TIER_RATIO, random)
    holder_shares = tiers.rows @ tiers.shares
    shares_from = np.append(holder_shares[::-1].cumsum()[::-1], 0)
    core_ids = sizes.draw_totals(shares(samples, cores), random)
    left: Ints = core_ids.sum(axis=1)
    sent = np.zeros((3, chips), np.int64)
    received, limits, step = [], [], max(1, BLOCK_CELLS // (chips * cores))
    for first in range(0, split.shards, step):
        shards = np.arange(first, min(first + step, split.shards))
        block = slice(first * cores, (shards[-1] + 1) * cores)
        own = holder_shares[block]
        ids, left = _draw_cells(left, own, shares_from[block.stop], random)
        chances = (tiers.shares / own[:, None].clip(1e-300)).clip(0, 1 - 1e-16)
        occupancy = Occupancy(tiers.rows[block], chances)
        unique = occupancy.draw(ids, np.arange(len(own)), random)

        pair_ids, pair_unique = (each.reshape(chips, -1, cores).sum(axis=2) for each in (ids, unique))
        bags = _draw_bags(pair_ids, own.reshape(-1, cores).sum(axis=1), samples[:, None], sizes, random)
        pairs = IdCounts(pair_ids, pair_unique, bags)
        senders, columns = np.nonzero(pair_ids)
        on_pairs(senders, shards[columns], IdCounts(*(each[senders, columns] for each in pairs)))

        sent += np.sum(pairs, axis=2)
        rows = _draw_rows(ids, unique, occupancy, random)
        received.append((ids.sum(axis=0), unique.sum(axis=0), bags.sum(axis=0), rows))
        limits.append(_draw_partition_limits(ids, unique, core_ids, occupancy, random))
    *by_holder, rows = map(np.concatenate, zip(*received, strict=True))
    return TableCounts(IdCounts(*sent), IdCounts(*by_holder), rows, *np.max(limits, axis=0).tolist())


def _draw_cells(left: Ints, shares: Floats, later: float, random: np.random.Generator) -> tuple[Ints, Ints]:
    """Deal the senders' ids that are `left` to holders with these `shares`. The rest are for `later` ones."""
    # NumPy gives what rounding leaves over to the last outcome, so that must be one that can happen.
    chances = np.append(shares, later)
    possible = np.flatnonzero(chances)
    ids = np.zeros((len(left), len(chances)), np.int64)
    if len(possible):
        ids[:, possible] = random.multinomial(left, chances[possible] / chances.sum())
    return ids[:, :-1], ids[:, -1]


def _draw_bags(
    ids: Ints, shares: Floats, samples: Ints, sizes: BagSizes, random: np.random.Generator
) -> Ints:
    """By [sender, shard], the samples with an id there: a binomial count, regressed on the number of ids."""
    has_bag = -np.expm1(sizes.log_miss(shares))
    mean_ids = sizes.mean * shares
    covariance = mean_ids * (1 - has_bag)
    slope = covariance / (mean_ids * (1 - shares) + sizes.variance * shares**2).clip(1e-9 * mean_ids + 1e-300)
    mean = samples * has_bag + slope * (ids - samples * mean_ids)
    variance = samples * (has_bag * (1 - has_bag) - slope * covariance)
    fewest = -(-ids // sizes.high) if sizes.high else np.minimum(ids, 1)
    return _draw_between(fewest, np.minimum(ids, samples), mean, variance, random)


def _draw_rows(ids: Ints, unique: Ints, occupancy: Occupancy, random: np.random.Generator) -> Ints:
    """Each holder's distinct ids over all senders: at least those of any one, and at most those of all."""
    rows = occupancy.draw(ids.sum(axis=0), np.arange(ids.shape[1]), random)
    return np.asarray(rows.clip(unique.max(axis=0), unique.sum(axis=0)))


def _draw_partition_limits(
    ids: Ints, unique: Ints, core_ids: Ints, occupancy: Occupancy, random: np.random.Generator
) -> tuple[int, int]:
    """The most ids, and distinct ids, that one core asks of a holder. The fullest cells are split to see."""
    cells = np.union1d(*(each.ravel().argsort()[-FULLEST_CELLS:] for each in (ids, unique)))
    senders, holders = np.divmod(cells, ids.shape[1])
    own = core_ids[senders]
    asked = random.multinomial(ids[senders, holders], own / own.sum(axis=1, keepdims=True).clip(1))
    return int(asked.max()), int(min(occupancy.draw(asked, holders[:, None], random).max(), unique.max()))


def _draw_between(low: Ints, high: Ints, mean: Floats, variance: Floats, random: np.random.Generator) -> Ints:
    """Whole numbers from `low` to `high` with this mean, and as near this variance as a binomial can have.

    The binomial counts from the nearer end, where it has the right skew, and can be as wide as a Poisson.
    """
    mean = mean.clip(low, high)
    from_low = mean - low < high - mean
    gap = np.where(from_low, mean - low, high - mean)
    trials = np.rint(gap**2 / (gap - variance).clip(1e-9)).clip(np.ceil(gap), high - low)
    drawn = random.binomial(trials.astype(np.int64), gap / trials.clip(1))
    return np.asarray(np.where(from_low, low + drawn, high - drawn))
