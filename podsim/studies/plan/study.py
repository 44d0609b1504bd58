"""`podsim.plan`, and the ranked layouts that it returns."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from podsim.chip import Chip
from podsim.inputs.errors import InputError
from podsim.inputs.schema import choose
from podsim.inputs.units import show_size
from podsim.plots.options import plot_method
from podsim.results.tables import data_frame
from podsim.studies.plan.choice import PlanChoice
from podsim.studies.plan.search import Hardware, StepPlanner

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

TOP = 5
BUDGET = 5.0
FATES = ("too_large", "pruned", "untried", "simulated")
LARGEST_BATCH = 2**20
NOTABLE_GAIN = 1.02  # A larger batch is on the frontier only if it gives so many times the tokens a second.
PHASES = {
    "training": ("transformer", "sequence_length", 8192),
    "prefill": ("prefill", "prompt_length", 2048),
    "decode": ("decode", "context_length", 8192),
}
"""Each with its step, the key of its length, and that length's default."""


@dataclass(frozen=True, repr=False)
class Plan:
    """The best `choices`, fastest first, and `counts` of the candidates' fates.

    Each choice has another layout or, in a plan of several batches, another batch.
    """

    choices: list[PlanChoice]
    counts: dict[str, int]

    def __repr__(self) -> str:
        return f"<Plan: the best {len(self.choices)} of {self.counts['candidates']:,} candidates>"

    @property
    def rows(self) -> list[dict[str, Any]]:
        """Choices within 1% of the first of their `rank` share it."""
        ranks: list[int] = []
        for place, choice in enumerate(self.choices, start=1):
            ranks.append(ranks[-1] if ranks and choice.ties_with(self.choices[ranks[-1] - 1]) else place)
        return [
            {"rank": rank, "tied": ranks.count(rank) > 1, **choice.row(self.choices[0])}
            for rank, choice in zip(ranks, self.choices, strict=True)
        ]

    @property
    def table(self) -> pd.DataFrame:
        return data_frame(self.rows)

    @plot_method
    def plot(self, ax: Axes | None = None) -> Figure:
        """Each choice's time, against its tokens a second for each chip."""
        from podsim.plots.plan import plot_plan

        return plot_plan(self.rows, self.choices[0].kind, ax)


def plan(
    model: str | Path | Mapping[str, Any],
    chip: str | Path | Mapping[str, Any] | Chip,
    chips: int,
    *,
    phase: str | None = None,
    top: int | None = None,
    budget: float = BUDGET,
    on_progress: Callable[[float], None] | None = None,
    **settings: Any,
) -> Plan:
    """Find the `top` fastest layouts of `model` on `chips` chips that fit in HBM.

    `phase` is "training", "prefill" or "decode", and by default follows from the length given. `settings` are
    keys of its step. In training, each device has one sequence by default. Serving with no `batch` gives the
    best layout for each batch that trades time for tokens a second.

    The search stops trying for better after about `budget` seconds of work. It counts those from the sizes of
    what it does, and not by a clock, so the same call always gives the same plan.
    """
    named = [name for name, (_, key, _) in PHASES.items() if key in settings]
    if len({phase, *named} - {None}) > 1:
        lengths = ", ".join(f"`{key}` for {name}" for name, (_, key, _) in PHASES.items())
        raise InputError(f"a plan is for one phase, so give only its length: {lengths}")
    kind, key, length = PHASES[choose(phase or [*named, "training"][0], PHASES, "phase")]
    hardware, given = Hardware(chip, chips), {"model": model, key: length, **settings}
    progress = on_progress or (lambda share: None)
    if top is not None and top < 1:
        raise InputError(f"top is {top}; ask for 1 or more")
    if not (isinstance(budget, int | float) and budget >= 0):
        raise InputError(f"the budget is {budget!r}; give a number of seconds, 0 or more")
    if kind == "transformer" or "batch" in given:
        planners = [StepPlanner(hardware, kind, given | {"batch": given.get("batch", hardware.devices)})]
        choices = planners[0].best(top or TOP, budget, progress)
    elif top is None:
        planners, choices = _frontier(hardware, kind, given, budget, progress)
    else:
        raise InputError(
            "`top` has no effect without a `batch`, as each batch then gets its best layout; add one"
        )
    if not choices:
        raise _why_none(min(planners, key=lambda planner: planner.options.least_memory))
    counts = sum((planner.fates for planner in planners), Counter[str]())
    return Plan(choices, {"candidates": counts.total()} | {fate: counts[fate] for fate in FATES})


def _frontier(
    hardware: Hardware, kind: str, given: dict[str, Any], budget: float, on_progress: Callable[[float], None]
) -> tuple[list[StepPlanner], list[PlanChoice]]:
    """Double the batch until nothing fits or nothing is gained. Keep those that none beats both ways."""
    planners: list[StepPlanner] = []
    found: list[PlanChoice] = []
    # Few models have an odd factor to split, so the batch must hold that of the devices.
    odd = hardware.devices // math.gcd(hardware.devices, LARGEST_BATCH)
    batches = sorted({*(1 << power for power in range(odd.bit_length())), *_doublings(odd)})
    for done, batch in enumerate(batches, start=1):
        planners.append(planner := StepPlanner(hardware, kind, given | {"batch": batch}))
        best = planner.best(1, budget / len(batches), lambda share: None)
        is_flat = best and found and best[0].rate < NOTABLE_GAIN * found[-1].rate
        if batch >= hardware.devices and (is_flat or not best):
            break
        found += best
        on_progress(done / len(batches))
    frontier: list[PlanChoice] = []
    for choice in sorted(found, key=lambda choice: (choice.time, -choice.rate)):
        if not frontier or choice.rate > NOTABLE_GAIN * frontier[-1].rate:
            frontier.append(choice)
    return planners, frontier


def _doublings(first: int) -> list[int]:
    return [first << power for power in range((LARGEST_BATCH // first).bit_length())]


def _why_none(planner: StepPlanner) -> InputError:
    options, chip, devices = planner.options, planner.hardware.chip, planner.hardware.devices
    each = "device" if chip.devices > 1 else "chip"
    if options.fault:
        return InputError(f"no layout suits these settings: {options.fault}")
    if not planner.fates["too_large"]:
        batch = planner.settings["batch"]
        return InputError(
            f"no layout divides the model and a batch of {batch} among {devices:,} {each}s; "
            f"give a multiple of {devices:,} sequences for each microbatch, or other chips"
        )
    return InputError(
        f"no layout fits: the least needs {show_size(options.least_memory)} of HBM on each {each}, which has "
        f"{show_size(options.capacity)}; use more chips, a smaller batch or a smaller `weight_dtype`"
    )
