"""The laws that generated ids follow: how many a sample has, and how often each row is looked up."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.compiled import kernel
from podsim.workloads.embedding.ids.counts import id_type
from podsim.workloads.embedding.tables import RowSplit

_EXACT_RANKS = 4096  # Past this, a Zipf weight and the area that stands for it agree to a part in a million.
_HASHED_RANKS = 4096  # Past this, no one row has enough of the lookups for its place to matter.
_NEGLIGIBLE = 1e-20  # Rows with less than this of the hottest's weight are never drawn, so one tier has all.
_MOST_HYPERGEOMETRIC = 10**9  # NumPy's limit. Among so many rows, drawing with replacement is the same.


class BagSizes(NamedTuple):
    """How many ids a sample has: any number from `low` to `high`, or else a Poisson count."""

    low: int = 0
    high: int = 0
    poisson: float = 0.0

    @property
    def mean(self) -> float:
        return self.poisson or (self.low + self.high) / 2

    @property
    def variance(self) -> float:
        return self.poisson or ((self.high - self.low + 1) ** 2 - 1) / 12

    def draw(self, samples: int, random: np.random.Generator) -> Ints:
        if self.poisson:
            return random.poisson(self.poisson, samples)
        return random.integers(self.low, self.high, samples, endpoint=True)

    def draw_totals(self, samples: Ints, random: np.random.Generator) -> Ints:
        """The ids in each of several runs of `samples`. A sum of uniform sizes is taken as normal."""
        if self.poisson:
            return random.poisson(self.poisson * samples)
        totals = random.normal(self.mean * samples, np.sqrt(self.variance * samples))
        return np.asarray(np.rint(totals).clip(self.low * samples, self.high * samples), np.int64)

    def log_miss(self, shares: Floats) -> Floats:
        """The log of the chance that a sample has no id among rows that get this share of all lookups."""
        if self.poisson:
            return -self.poisson * shares
        # The mean of (1 - share) ** size is a geometric series. Clipping keeps its logs finite.
        log_other, sizes = np.log1p(-shares.clip(1e-300, 1 - 1e-16)), self.high - self.low + 1
        return np.asarray(
            self.low * log_other + np.log(np.expm1(sizes * log_other) / np.expm1(log_other) / sizes)
        )


class HeatTiers(NamedTuple):
    """A table's rows, grouped into tiers that are looked up about equally often."""

    rows: Floats
    """By [holder, tier], how many rows it has."""
    shares: Floats
    """By tier, the share of all lookups that one row gets."""


@dataclass(frozen=True)
class Popularity:
    """The row of rank k, from 0, is looked up in proportion to (k + 1) ** -exponent.

    Ranks run on from the row `hottest`. If `hashed`, that number is the key of a permutation of them instead.
    """

    rows: int
    exponent: float
    hottest: int = 0
    hashed: bool = False

    def draw(self, count: int, random: np.random.Generator) -> Ints:
        if not self.exponent:
            return random.integers(self.rows, size=count, dtype=id_type(self.rows))
        return self.rows_of(_zipf(count, self.rows, self.exponent, random)).astype(id_type(self.rows))

    def rows_of(self, ranks: Ints) -> Ints:
        """The row that has each rank. It overwrites `ranks`."""
        if self.hashed:
            _permute(ranks, self.rows, max(1, (self.rows - 1).bit_length()), self.hottest)
            return ranks
        ranks += self.hottest
        return np.subtract(ranks, self.rows, out=ranks, where=ranks >= self.rows)

    def tiers(self, split: RowSplit, ratio: float, random: np.random.Generator | None = None) -> HeatTiers:
        """Tiers within which rows differ in heat by `ratio` at most.

        Hashed rows past the hottest few thousand go to the holders at `random`, or else evenly.
        """
        edges = self._tier_edges(ratio)
        weights = ((edges[:-1] + edges[1:] + 1) / 2) ** -float(self.exponent)
        rows = self._hashed_rows(split, edges, random) if self.hashed else self._ordered_rows(split, edges)
        return HeatTiers(rows, weights / (weights @ np.diff(edges)))

    def _tier_edges(self, ratio: float) -> Ints:
        """The first rank of each tier, and then the number of rows."""
        if not self.exponent:
            return np.array([0, self.rows])
        # Under a mild skew a tier is kept narrow anyway, so that its middle rank can stand for it.
        step = math.log(ratio) / max(self.exponent, 0.2)
        reach = min(math.log(self.rows), -math.log(_NEGLIGIBLE) / self.exponent + 1)
        return np.unique([0, *np.exp(np.arange(0, reach, step)).astype(np.int64), self.rows])

    def _ordered_rows(self, split: RowSplit, edges: Ints) -> Floats:
        laps, ends = np.divmod(edges + self.hottest, self.rows)
        below = split.rows_below(np.append(ends, self.rows))
        return np.diff(below[:, :-1] + laps * below[:, -1:]).astype(float)

    def _hashed_rows(self, split: RowSplit, edges: Ints, random: np.random.Generator | None) -> Floats:
        head = edges.searchsorted(_HASHED_RANKS, "right") - 1
        sizes, rows = np.diff(edges), np.zeros((split.holders, len(edges) - 1))
        holders = split.holder_of(self.rows_of(np.arange(edges[head])))
        np.add.at(rows, (holders, np.arange(head).repeat(sizes[:head])), 1)
        left = split.rows_below(edges[-1:])[:, 0] - np.bincount(holders, minlength=split.holders)
        for tier in range(head, len(sizes)):
            if random is None:
                rows[:, tier] = left * (sizes[tier] / left.sum())
            elif left.sum() >= _MOST_HYPERGEOMETRIC:
                rows[:, tier] = np.minimum(left, random.multinomial(sizes[tier], left / left.sum()))
            else:
                rows[:, tier] = random.multivariate_hypergeometric(left, min(sizes[tier], left.sum()))
            if random:
                left -= rows[:, tier].astype(np.int64)
        return rows


@kernel
def _permute(ranks: Ints, rows: int, bits: int, key: int) -> None:
    """A keyed permutation of the numbers below `rows`, in place.

    Each step is one-to-one on numbers of `bits` bits. A result past the last row is permuted again.
    """
    mask, shift = np.uint64((1 << bits) - 1), np.uint64((bits + 1) // 2)
    for place, rank in enumerate(ranks):
        value = np.uint64(rank)
        while True:
            for odd in (0x7FB5D329728EA185, 0x2545F4914F6CDD1D, 0x5851F42D4C957F2D):
                value = ((value + np.uint64(key)) * np.uint64(odd)) & mask
                value ^= value >> shift
            if value < rows:
                break
        ranks[place] = value


def _zipf(count: int, rows: int, exponent: float, random: np.random.Generator) -> Ints:
    """Rejection-inversion (Hörmann and Derflinger's method), which needs no table of the rows.

    A point is drawn under the curve x ** -exponent and rounded to a rank. The curve has a little too much
    area around each rank, so a point in that excess is drawn again.
    """
    power = 1 - exponent

    def area(x: Floats) -> Floats:
        return np.expm1(power * np.log(x)) / power if power else np.log(x)

    def inverse(y: Floats) -> Floats:
        return np.exp(np.log1p(power * y) / power if power else y)

    head = np.arange(1.0, _EXACT_RANKS + 1)
    least = np.append(area(head + 0.5) - head**-exponent, -np.inf)
    total = float(area(np.array(rows + 0.5)))
    ids, done = np.empty(count, np.int64), 0
    while done < count:
        points = random.uniform(least[0], total, min(count - done, 2**15))
        drawn = (inverse(points) - 0.5).clip(0, rows - 1).astype(np.int64)
        kept = drawn[points >= least[np.minimum(drawn, _EXACT_RANKS)]]
        ids[done : done + len(kept)] = kept
        done += len(kept)
    return ids
