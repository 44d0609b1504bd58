"""Lookups whose ids are generated. Either the ids or their counts are drawn, whichever is cheaper."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from podsim.arrays import Ints
from podsim.workloads.embedding.ids.counts import IdCounts, Ids, OnPairs, TableCounts
from podsim.workloads.embedding.ids.distributions import BagSizes, Popularity
from podsim.workloads.embedding.ids.drawing import draw_counts
from podsim.workloads.embedding.ids.given import GivenLookups
from podsim.workloads.embedding.tables import RowSplit

# Measured costs of drawing counts, in ids that could be drawn and counted in the same time.
IDS_PER_CELL = 4  # For what one sender asks of one holder,
IDS_PER_HOLDER = 2000  # and for summing over a holder's tiers.
MOST_IDS = 2**26  # More are never drawn, as each takes 12 bytes meanwhile.
PLANNING_RATIO = 1.3  # Tiers this coarse put a row's heat within 15%, which is enough to compare plans.


@dataclass(eq=False)
class GeneratedLookups:
    """Chip i has `samples[i]` samples. If it `keeps_ids`, those that it draws serve every later count."""

    sizes: BagSizes
    popularity: Popularity
    samples: Ints
    cores: int
    seed: Sequence[int]
    keeps_ids: bool = False
    _drawn: GivenLookups | None = field(default=None, init=False)

    @property
    def total(self) -> float:
        return self.sizes.mean * int(self.samples.sum())

    @property
    def effort_of_ids(self) -> float:
        """Samples count too, since most may have no id."""
        return max(self.total, int(self.samples.sum()))

    def effort_of_counts(self, split: RowSplit) -> float:
        return split.holders * (IDS_PER_CELL * len(self.samples) + IDS_PER_HOLDER)

    def draws_ids(self, split: RowSplit) -> bool:
        return self.effort_of_ids <= min(self.effort_of_counts(split), MOST_IDS)

    def effort(self, split: RowSplit) -> float:
        return self.effort_of_ids if self.draws_ids(split) else self.effort_of_counts(split)

    def count(self, split: RowSplit, on_pairs: OnPairs) -> TableCounts:
        random = np.random.default_rng(self.seed)
        if not self.draws_ids(split):
            return draw_counts(self.sizes, self.popularity, self.samples, split, random, on_pairs)
        drawn = self._drawn or self._draw_ids(random)
        if self.keeps_ids:
            self._drawn = drawn
        return drawn.count(split, on_pairs)

    def expected(self, split: RowSplit) -> TableCounts:
        rows, shares = self.popularity.tiers(split, PLANNING_RATIO)
        batch, holder_shares = self.samples.sum(), rows @ shares
        # Chips with as many samples are alike. `used` is the chance that one asks for a row of a tier.
        samples, kind_of, chips = np.unique(self.samples, return_inverse=True, return_counts=True)
        log_miss = self.sizes.log_miss(shares)
        used = -np.expm1(np.outer(samples, log_miss))
        has_bag = -np.expm1(self.sizes.log_miss(holder_shares.reshape(split.shards, -1).sum(axis=1)))
        unique = (used @ rows.sum(axis=0))[kind_of]
        return TableCounts(
            sent=IdCounts(self.samples * self.sizes.mean, unique, self.samples * has_bag.sum()),
            received=IdCounts(self.total * holder_shares, rows @ (chips @ used), batch * has_bag),
            rows=rows @ -np.expm1(batch * log_miss),
        )

    def _draw_ids(self, random: np.random.Generator) -> GivenLookups:
        lengths = self.sizes.draw(int(self.samples.sum()), random)
        ids = Ids(self.popularity.draw(int(lengths.sum()), random), lengths)
        return GivenLookups(ids, self.popularity.rows, self.samples, self.cores)
