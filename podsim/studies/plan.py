"""Plans: the fastest ways to train or serve a model on some chips."""

from __future__ import annotations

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
from podsim.studies.plan_choice import Choice
from podsim.studies.plan_search import FATES, Pod, Search

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

TOP = 5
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

    choices: list[Choice]
    counts: dict[str, int]

    def __repr__(self) -> str:
        return f"<Plan: the best {len(self.choices)} of {self.counts['candidates']:,} candidates>"

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [choice.row(self.choices[0]) for choice in self.choices]

    @property
    def table(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self.rows)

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
    on_progress: Callable[[float], None] | None = None,
    **settings: Any,
) -> Plan:
    """Find the `top` fastest layouts of `model` on `chips` chips that fit in HBM.

    `phase` is "training", "prefill" or "decode", and by default follows from the length given. `settings` are
    keys of its step. In training, each device has one sequence by default. Serving with no `batch` gives the
    best layout for each batch that trades time for tokens a second.
    """
    named = [name for name, (_, key, _) in PHASES.items() if key in settings]
    if len({phase, *named} - {None}) > 1:
        lengths = ", ".join(f"`{key}` for {name}" for name, (_, key, _) in PHASES.items())
        raise InputError(f"a plan is for one phase, so give only its length: {lengths}")
    kind, key, length = PHASES[choose(phase or [*named, "training"][0], PHASES, "phase")]
    pod, given = Pod(chip, chips), {"model": model, key: length, **settings}
    progress = on_progress or (lambda share: None)
    if top is not None and top < 1:
        raise InputError(f"top is {top}; ask for 1 or more")
    if kind == "transformer" or "batch" in given:
        searches = [Search(pod, kind, given if "batch" in given else given | {"batch": pod.devices})]
        choices = searches[0].best(top or TOP, progress)
    elif top is None:
        searches, choices = _frontier(pod, kind, given, progress)
    else:
        raise InputError(
            "`top` has no effect without a `batch`, as each batch then gets its best layout; add one"
        )
    if not choices:
        raise _nothing_fits(searches[0])
    counts = Counter[str]()
    for search in searches:
        counts.update(search.counts)
    return Plan(choices, {"candidates": counts.total()} | {fate: counts[fate] for fate in FATES})


def _frontier(
    pod: Pod, kind: str, given: dict[str, Any], on_progress: Callable[[float], None]
) -> tuple[list[Search], list[Choice]]:
    """Double the batch until nothing fits or nothing is gained. Keep those that none beats both ways."""
    searches: list[Search] = []
    found: list[Choice] = []
    doublings = LARGEST_BATCH.bit_length()
    for power in range(doublings):
        searches.append(Search(pod, kind, given | {"batch": 2**power}))
        best = searches[-1].best(1, lambda share: None)
        if not best or (found and 2**power > pod.devices and best[0].rate < NOTABLE_GAIN * found[-1].rate):
            break
        found += best
        on_progress((power + 1) / doublings)
    frontier: list[Choice] = []
    for choice in sorted(found, key=lambda choice: (choice.time, -choice.rate)):
        if not frontier or choice.rate > NOTABLE_GAIN * frontier[-1].rate:
            frontier.append(choice)
    return searches, frontier


def _nothing_fits(search: Search) -> InputError:
    chip = search.pod.chip
    return InputError(
        f"no layout fits: the least needs {show_size(search.least_memory)} of HBM on each "
        f"{'device' if chip.devices > 1 else 'chip'}, which has {show_size(chip.device.hbm.capacity)}; "
        "use more chips, a smaller batch or a smaller `weight_dtype`"
    )
