"""Which work may find HBM short. Only that work is timed by the link model, which is slower."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from podsim.network import Topology
from podsim.network.traffic.demand import MOST_HBM_PASSES
from podsim.program import Transfer, Visit, Work

ROUNDING = 1.001  # Times are rounded to ticks, which can raise a rate a little.


class HbmContention:
    """With no `visits` the program is not known beforehand, so any work may contend."""

    def __init__(self, topology: Topology, visits: Sequence[Visit] | None) -> None:
        self.is_possible = topology.chip is not None
        self._contenders: set[Work] | None = None
        if topology.chip and visits is not None:
            has_transfers = any(isinstance(op, Transfer) for op, *_ in visits)
            spare = topology.chip.hbm.rate - (_most_for_links(topology) if has_transfers else 0.0)
            self._contenders = _contenders(visits, spare)
            self.is_possible = bool(self._contenders) or spare < 0

    def involves(self, work: Work) -> bool:
        return self.is_possible and (self._contenders is None or work in self._contenders)


def _contenders(visits: Sequence[Visit], spare: float) -> set[Work]:
    """The work that wants more than `spare` bytes a second, with the hungriest on each other unit."""
    rates = {op: _hbm_rate(op) for op, _, overlaps in visits if overlaps and isinstance(op, Work)}
    highest: dict[str, float] = defaultdict(float)
    for work, rate in rates.items():
        highest[work.unit] = max(highest[work.unit], rate)
    others = {unit: sum(highest.values()) - own for unit, own in highest.items()}
    return {work for work, rate in rates.items() if rate and rate + others[work.unit] > spare}


def _hbm_rate(work: Work) -> float:
    """The most bytes a second that it moves on any chip."""
    if isinstance(work.seconds, float) and not isinstance(work.hbm_bytes, np.ndarray):
        return ROUNDING * work.hbm_bytes / work.seconds if work.seconds else 0.0
    seconds = np.where(np.greater(work.seconds, 0), work.seconds, np.inf)
    return ROUNDING * float(np.max(work.hbm_bytes / seconds))


def _most_for_links(topology: Topology) -> float:
    """The most bytes a second that a chip's transfers can move through its HBM."""
    wiring = topology.wiring
    link_rate = np.add.reduceat(wiring.bandwidth, wiring.first[:-1])[: topology.chips].max()
    return sum(MOST_HBM_PASSES) * float(link_rate)
