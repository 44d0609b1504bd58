"""What a job gets done in the stretches of time that its slices are up.

Failures do not depend on when a job saves, so one simulated history serves every checkpoint interval.
"""

from dataclasses import dataclass
from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from podsim.arrays import Floats

_ROUNDING = 1e-9  # A checkpoint that ends exactly at a failure counts, whatever the last bit says.


class Spans(NamedTuple):
    """Stretches of time with all of a job's slices up."""

    length: Floats
    announced: NDArray[np.bool_]
    """Whether the job knew of the end in time to save its work."""

    @property
    def mtbf(self) -> float | None:
        """Time up for each interruption that cost work, if there was one."""
        failures = np.count_nonzero(~self.announced)
        return float(self.length.sum() / failures) if failures else None


def young_interval(cost: float, mtbf: float) -> float:
    """Young's first-order estimate of the best work time between checkpoints (CACM, 1974)."""
    return sqrt(2 * cost * mtbf)


def daly_interval(cost: float, mtbf: float) -> float:
    """Daly's higher-order estimate (Future Generation Computer Systems, 2006).

    >>> round(daly_interval(cost=5, mtbf=24 * 60))
    117
    """
    if cost >= 2 * mtbf:
        return mtbf
    ratio = sqrt(cost / (2 * mtbf))
    return young_interval(cost, mtbf) * (1 + ratio / 3 + ratio**2 / 9) - cost


@dataclass(frozen=True)
class CheckpointedJob:
    """A job that restarts, then takes steps and writes checkpoints in turn. All times are in seconds."""

    step: float
    cost: float
    restart: float

    def whole_steps(self, interval: float) -> float:
        """The interval nearest to `interval` that the job can keep."""
        return max(1, round(interval / self.step)) * self.step

    def split(self, spans: Spans, interval: float) -> dict[str, Floats]:
        """Where the time of each span goes, with `interval` seconds of steps between checkpoints."""
        restarting = np.minimum(spans.length, self.restart)
        left = spans.length - restarting
        saves = np.floor(left / (interval + self.cost) + _ROUNDING)
        tail = np.maximum(left - saves * (interval + self.cost), 0)
        last_steps = np.floor(np.maximum(tail - self.cost, 0) / self.step + _ROUNDING) * spans.announced
        useful = saves * interval + last_steps * self.step
        checkpointing = (saves + (last_steps > 0)) * self.cost
        lost = np.maximum(left - useful - checkpointing, 0)
        return {"useful": useful, "checkpointing": checkpointing, "lost_work": lost, "restarting": restarting}

    def share_by_formula(self, interval: Floats, mtbf: float) -> Floats:
        """The useful share of time up in Daly's model, where Poisson failures alone stop the job."""
        # A span holds its k-th checkpoint with probability exp(-(restart + k * period) / mtbf); sum over k.
        period = interval + self.cost
        saves = np.exp(-(self.restart + period) / mtbf) / -np.expm1(-period / mtbf)
        return np.asarray(saves * interval / mtbf)
