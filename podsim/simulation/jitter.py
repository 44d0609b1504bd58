"""Jitter: each run of each piece of work takes a slightly different time on each chip."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.clock import TICKS, check_span
from podsim.program import Visit, Work
from podsim.program.nodes import JOB


class Jitter(NamedTuple):
    """Work is scaled by a lognormal of mean 1, whose logarithm has the standard deviation `sigma`."""

    sigma: float
    seed: int


class Draws:
    """A draw follows from the seed, the chip, the piece of work and how often that has run.

    A piece of work is known by its name, and by how many of that name come before it in its job or program.
    So no draw depends on the network, on transfers, on other jobs or on the order of events.
    """

    def __init__(self, jitter: Jitter, visits: Iterable[Visit], chips: int) -> None:
        self.jitter, self.chips = jitter, chips
        self.streams: dict[Work, int] = {}
        self.named: Counter[str] = Counter()
        self.runs: Counter[Work] = Counter()
        self.least = 1.0
        """No factor so far is smaller."""
        self.unit_ticks: dict[str, Ints] = defaultdict(lambda: np.zeros(chips, np.int64))
        """For each unit of each chip, all the work that was drawn for it."""
        for op, *_ in visits:
            if op.kind == JOB:
                self.named.clear()
            elif isinstance(op, Work) and op not in self.streams:
                self._add(op, op.name)

    def next(self, work: Work, ticks: Ints) -> tuple[Floats, Ints]:
        """For the next run of `work`, which takes `ticks` with no jitter: each rank's factor and ticks."""
        if work not in self.streams:
            # Generators start their work in an order that depends on timing, so its length tells it apart.
            self._add(work, f"{work.name} {np.max(work.seconds)}")
        sigma, seed = self.jitter
        random = np.random.default_rng([self.streams[work], self.runs[work], seed])
        self.runs[work] += 1
        factors = random.lognormal(-(sigma**2) / 2, sigma, self.chips)
        ranks, scaled = slice(None) if work.chips is None else work.chips, ticks * factors
        check_span(scaled.max() / TICKS)
        drawn = scaled.astype(np.int64)
        self.least = min(self.least, float(factors[ranks].min()))
        self.unit_ticks[work.unit][ranks] += drawn[ranks]
        return factors, drawn

    def _add(self, work: Work, label: str) -> None:
        digest = sha256(f"{self.named[label]} {label}".encode(errors="replace")).digest()
        self.streams[work] = int.from_bytes(digest[:8])
        self.named[label] += 1
