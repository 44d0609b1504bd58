"""Fitting the chips' few parameters to measurements."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np

from podsim.arrays import Floats
from podsim.chip import Chip
from podsim.studies.calibration.measurement import GRADE_ERRORS, Measurement

OUTLIER = 2  # A row or a chip that is this many spreads out pulls no harder for being further.
NUDGE = 0.2  # The change in a parameter by which its effect is found, as a share of its prior's spread.
NOTABLE = 1e-3  # The least share of a time that is worth changing a parameter for.
ANY_CHIP = "any"

Key = tuple[str, str]
"""A chip, or `ANY_CHIP` for what the chips have in common, and a parameter."""


class Prior(NamedTuple):
    """What is assumed of a parameter before any row is seen. It decides only what the rows leave open.

    Fits work on costs, to which times are about proportional: a delay as it is, and one over a rate.
    """

    value: float
    spread: float
    """How far the chips' common cost may be from that of `value`."""
    between_chips: float = 0.0
    """How far one chip's cost may be from the common one. With 0, they all share it."""
    is_rate: bool = False
    least_cost: float = 0.0

    def cost(self, value: float) -> float:
        """A parameter's value as a cost. The same call turns a cost back into a value."""
        return 1 / value if self.is_rate else value


def _efficiency(value: float, spread: float, between_chips: float = 0.0) -> Prior:
    return Prior(value, spread, between_chips, is_rate=True, least_cost=1.0)


# A loss that only one source shows starts at none, so that leaving that source out leaves nothing of it.
PRIORS = {
    "mxu.efficiency": _efficiency(0.9, 0.2, 0.1),
    "hbm.efficiency": _efficiency(0.9, 0.2, 0.05),
    "launch": Prior(1e-6, 2e-6),
    "ramp": Prior(5e-6, 2e-6),
    "ici.efficiency": _efficiency(0.9, 0.1, 0.03),  # jax-ml/scaling-book counts 45 of 50 GB/s.
    "ici.launch": Prior(2e-6, 2e-6),  # About a kernel's launch.
    "ici.barrier": Prior(2e-6, 3e-6, 2e-6),  # One hop there and back.
    "ici.lone_call": Prior(3e-6, 3e-6, 2e-6),
    "device_step": Prior(2e-6, 2e-6),
    "ici.step": Prior(0.0, 1e-6, 1e-6),
    "ici.small_slice_efficiency": _efficiency(1.0, 0.5, 0.2),
    "ici.adding_passes": Prior(3.0, 2.0),  # Two operands are read, and their sum is written.
    "dcn.efficiency": _efficiency(0.9, 0.2),
    "dcn.two_way_efficiency": _efficiency(1.0, 0.5),
    "dcn.ramp": Prior(0.0, 10e-3),
    # The same three passes, through the 200 GB/s of `Host.dram`, for each of a host's four chips.
    "dcn.reduction": Prior(200e9 / 3 / 4, 1 / 10e9, is_rate=True, least_cost=1e-15),
    "dcn.congestion": Prior(0.0, 0.5),
    "host.pcie": Prior(32e9, 1 / 32e9, is_rate=True, least_cost=1e-15),
    "training.efficiency": _efficiency(0.8, 0.5, 0.2),
    "training.attention": _efficiency(1.0, 0.1, 0.1),
    "training.copies": Prior(2.0, 2.0, 2.0),  # A read and a write.
    "training.low_precision": _efficiency(1.0, 0.5, 0.2),
    "training.experts": _efficiency(0.8, 0.15, 0.1),  # On wide experts, it is nearly a dense multiply.
    "training.sorting": _efficiency(0.5, 8.0, 2.0),  # Scattered rows, like those of `Host.dram`.
    "serving.cache": _efficiency(1.0, 2.0),
    "serving.server": Prior(0.0, 5e-3),
    "serving.experts": _efficiency(0.9, 0.5, 0.2),
    "serving.routing": Prior(0.0, 20e-6),
}


def _shipped(chip: Chip, name: str) -> float:
    """A rate that the chip lacks is taken as the prior's."""
    value = attrgetter(name)(chip)
    return PRIORS[name].value if value is None else float(value)


class Calibration:
    """Rows of any chips, with their times made linear in the costs near those that their chips hold."""

    def __init__(
        self, rows: Sequence[Measurement], predicted: Sequence[float], priors: Mapping[str, Prior] = PRIORS
    ) -> None:
        self.rows, self.prior_of = rows, priors
        own = list(dict.fromkeys(self._key(row, name) for row in rows for name in row.parameters))
        self.keys = list(dict.fromkeys([*own, *((ANY_CHIP, name) for _, name in own)]))
        self.priors = [priors[name] for _, name in self.keys]

        # Each row's time, over the measured one, is `slopes @ costs + offsets`.
        self.slopes, self.offsets = np.zeros((len(rows), len(self.keys))), np.zeros(len(rows))
        for index, (row, time) in enumerate(zip(rows, predicted, strict=True)):
            self.offsets[index] = time / row.measured_s
            for name in row.parameters if row.is_fitted else ():
                prior = priors[name]
                cost, nudge = prior.cost(_shipped(row.chip, name)), NUDGE * prior.spread
                slope = (row.predict({name: prior.cost(cost + nudge)}) - time) / nudge / row.measured_s
                self.slopes[index, self.keys.index(self._key(row, name))] = slope
                self.offsets[index] -= slope * cost

    @classmethod
    def of_own_chip(cls, rows: Sequence[Measurement], start: Chip) -> Self:
        """For rows of one chip. What they leave open stays as it is in `start`."""
        used = {name for row in rows for name in row.parameters}
        priors = {
            name: PRIORS[name]._replace(value=_shipped(start, name), between_chips=0.0) for name in used
        }
        return cls(rows, [row.predict({}) for row in rows], priors)

    def fit(self, without: str | None = None) -> dict[Key, float]:
        """Least squares on the logarithms of the times, leaving out the rows whose origin is `without`."""
        from scipy.optimize import least_squares

        kept = np.array([row.is_fitted and row.origin != without for row in self.rows])
        allowed = np.array([GRADE_ERRORS[row.grade] * row.doubt for row in self.rows])[kept]
        # The solver's variables are in spreads, so that all are of one size.
        spreads = np.array([prior.spread for prior in self.priors])
        slopes, offsets = self.slopes[kept] * spreads, self.offsets[kept]
        start = np.array([prior.cost(prior.value) for prior in self.priors]) / spreads
        least = np.array([prior.least_cost for prior in self.priors]) / spreads
        ties, anchors = self._ties(start)

        def ratios(costs: Floats) -> Floats:
            return np.asarray(np.maximum(slopes @ costs + offsets, 1e-3))

        def residuals(costs: Floats) -> Floats:
            return np.append(np.log(ratios(costs)) / allowed, ties @ costs - anchors)

        def jacobian(costs: Floats) -> Floats:
            return np.vstack([slopes / (ratios(costs) * allowed)[:, None], ties])

        # From a point on a bound, the solver's first steps are too short to get anywhere.
        solution = least_squares(
            residuals, start + 0.1, jacobian, (least, np.inf), loss="soft_l1", f_scale=OUTLIER
        )
        costs = (solution.x * spreads).tolist()
        return {key: prior.cost(cost) for key, prior, cost in zip(self.keys, self.priors, costs, strict=True)}

    def notable_changes(self, fit: Mapping[Key, float]) -> list[Key]:
        """The parameters whose move from the prior to `fit` makes a difference to some row."""
        moves = [
            prior.cost(fit[key]) - prior.cost(prior.value)
            for key, prior in zip(self.keys, self.priors, strict=True)
        ]
        effects = np.abs(self.slopes * moves).max(axis=0, initial=0)
        return [key for key, effect in zip(self.keys, effects, strict=True) if effect > NOTABLE]

    def left_out_times(self) -> list[float]:
        """Each row's simulated time, with the parameters fitted to the rows of the other origins."""
        fits = {origin: self.fit(without=origin) for origin in {row.origin for row in self.rows}}
        return [
            row.predict({name: fits[row.origin][self._key(row, name)] for name in row.parameters})
            for row in self.rows
        ]

    def parameters(self) -> list[dict[str, Any]]:
        """Each chip's parameters, as shipped and as all the rows fit them, and what chips have in common."""
        chips = {self._key(row, name): row.chip for row in self.rows for name in row.parameters}
        return [
            {
                "chip": key[0],
                "parameter": key[1],
                "shipped": _shipped(chips[key], key[1]) if key in chips else None,
                "fitted": value,
            }
            for key, value in self.fit().items()
        ]

    def _ties(self, start: Floats) -> tuple[Floats, Floats]:
        """The priors as `ties @ costs = anchors`: a chip is near the common cost, and that near `start`."""
        ties, anchors = np.eye(len(self.keys)), start.copy()
        for index, ((chip, name), prior) in enumerate(zip(self.keys, self.priors, strict=True)):
            if chip != ANY_CHIP:
                ties[index, self.keys.index((ANY_CHIP, name))] = -1
                ties[index] *= prior.spread / prior.between_chips
                anchors[index] = 0
        return ties, anchors

    def _key(self, row: Measurement, name: str) -> Key:
        return row.chip.name if self.prior_of[name].between_chips else ANY_CHIP, name
