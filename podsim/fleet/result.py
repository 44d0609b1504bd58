"""Goodput over many runs: the figure, where the rest went, and the best checkpoint interval."""

from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from podsim.arrays import Floats
from podsim.fleet.checkpoints import CheckpointedJob, Spans, daly_interval, young_interval
from podsim.fleet.lifecycle.fleet import Fleet
from podsim.fleet.lifecycle.run import FleetRun
from podsim.fleet.lifecycle.states import UNANNOUNCED, SlicePhase, Trigger, VmState
from podsim.inputs.errors import InputError
from podsim.plots.options import plot_method
from podsim.results.tables import data_frame

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

_PLOTTED_SLICES = 16
_TRIED = 2 ** np.linspace(-4, 4, 49)  # The intervals tried, as multiples of Daly's.


class Goodput:
    """The outcome of all runs of `fleet`. Times are in seconds, and shares are of the slices' whole time."""

    def __init__(
        self,
        fleet: Fleet,
        work: CheckpointedJob,
        interval: float | None,
        title: str = "",
        on_progress: Callable[[float], None] | None = None,
    ) -> None:
        self.fleet = fleet
        self.work = work
        self.title = title
        self._simulate(on_progress)
        self.mtbf = self._spans.mtbf
        """Mean time up between interruptions that cost work. None if there were none."""
        self.young_interval = None if self.mtbf is None else young_interval(work.cost, self.mtbf)
        self.daly_interval = None if self.mtbf is None else daly_interval(work.cost, self.mtbf)
        chosen = self.daly_interval if interval is None else interval
        self.interval = None if chosen is None else work.whole_steps(chosen)
        """The time of the steps between checkpoints. None if the job saves only before announced stops."""
        self._interval = self.interval or work.whole_steps(fleet.duration) + work.step

        up = work.split(self._spans, self._interval)
        seconds: dict[str, Any] = {
            use: np.bincount(self._run_of_span, time, fleet.runs) for use, time in up.items()
        }
        seconds |= {
            phase.name.lower(): self._seconds[:, phase] for phase in SlicePhase if phase is not SlicePhase.UP
        }
        self._shares = {use: time / (fleet.duration * fleet.jobs) for use, time in seconds.items()}
        self.shares = {use: float(share.mean()) for use, share in self._shares.items()}
        self.goodput = self.shares["useful"]
        """The share of time that goes on steps which are kept."""
        self.steps = self.goodput * fleet.duration * fleet.jobs / work.step
        """Steps kept in a run, by all its jobs."""

    def _simulate(self, on_progress: Callable[[float], None] | None) -> None:
        fleet = self.fleet
        lengths, announced = [], []
        counts: Counter[Trigger] = Counter()
        idle = set(range(len(fleet.events)))
        self._seconds = np.zeros((fleet.runs, len(SlicePhase)))
        for number in range(fleet.runs):
            run = FleetRun(fleet, number)
            lengths.append(np.array(run.lengths, float))
            announced.append(np.array(run.announced, bool))
            self._seconds[number] = list(run.seconds.values())
            counts += run.interruptions
            idle -= run.effective
            if on_progress:
                on_progress((number + 1) / fleet.runs)
        if idle:
            raise InputError(
                "this event has no effect in any run, as the slice is not running or has that size already; "
                "move it or remove it",
                "events",
                min(idle),
            )
        self._spans = Spans(np.concatenate(lengths), np.concatenate(announced))
        self._run_of_span = np.repeat(np.arange(fleet.runs), [len(spans) for spans in lengths])
        self.interruptions = {cause.value: counts[cause] / fleet.runs for cause in Trigger if counts[cause]}
        """How often each cause stopped a job, in a run."""

    def __repr__(self) -> str:
        return f"<Goodput {self.goodput:.2%} over {self.fleet.runs} runs>"

    @cached_property
    def confidence(self) -> tuple[float, float] | None:
        """The 95% confidence interval of `goodput`, by Student's t over the runs. None for a single run."""
        if (runs := self.fleet.runs) < 2:
            return None
        from scipy.special import stdtrit

        half = float(stdtrit(runs - 1, 0.975) * self._shares["useful"].std(ddof=1) / np.sqrt(runs))
        return max(self.goodput - half, 0.0), min(self.goodput + half, 1.0)

    def goodput_at(self, interval: float) -> float:
        """The goodput of the same runs with another checkpoint interval."""
        useful = self.work.split(self._spans, self.work.whole_steps(interval))["useful"]
        return float(useful.sum() / self._seconds.sum())

    def _by_formula(self, intervals: Floats) -> Floats | None:
        """Goodput by Daly's model, which knows only of random interruptions that come without warning."""
        if not self.mtbf or self.fleet.events or not set(self.interruptions) <= set(UNANNOUNCED):
            return None
        up = self._seconds[:, SlicePhase.UP].sum() / self._seconds.sum()
        return np.asarray(up * self.work.share_by_formula(intervals, self.mtbf))

    @property
    def formula_goodput(self) -> float | None:
        """What Daly's model gives for the runs' `mtbf` and time up, where it applies."""
        formula = self._by_formula(np.array([self._interval]))
        return None if formula is None else float(formula[0])

    @cached_property
    def _curve(self) -> dict[str, Floats]:
        used = self._interval
        centre = used / _TRIED[-1] if self.daly_interval is None else max(self.daly_interval, self.work.step)
        intervals = np.unique(
            [used, *map(self.work.whole_steps, [*centre * _TRIED, self.young_interval or used])]
        )
        curve = {"interval_s": intervals, "goodput": np.array([*map(self.goodput_at, intervals)])}
        formula = self._by_formula(intervals)
        return curve if formula is None else curve | {"formula_goodput": formula}

    @property
    def best_interval(self) -> float | None:
        """The interval that did best in these runs. None if no work was ever at risk, or none was kept."""
        if self.mtbf is None or not self._curve["goodput"].any():
            return None
        return float(self._curve["interval_s"][self._curve["goodput"].argmax()])

    @property
    def breakdown(self) -> "DataFrame":
        """Where the time of a run went, on average."""
        rows = [(use, share, share * self.fleet.duration) for use, share in self.shares.items()]
        return data_frame([dict(zip(("use", "share", "time_s"), row, strict=True)) for row in rows])

    @property
    def runs(self) -> "DataFrame":
        """The shares of each run."""
        return data_frame(self._shares).rename_axis("run")

    @property
    def intervals(self) -> "DataFrame":
        """Goodput against the checkpoint interval."""
        return data_frame(self._curve)

    @property
    def timeline(self) -> "DataFrame":
        """Every change of state in the first run."""
        return data_frame(self.changes())

    def changes(self) -> list[dict[str, Any]]:
        """The rows of `timeline`, as plain data."""
        return [
            {"time_s": float(time), "slice": index, "state": state.value, "cause": cause and cause.value}
            | {f"vms_{vm.lower()}": vms.get(vm, 0) for vm in VmState}
            for time, index, state, cause, vms in FleetRun(self.fleet, 0, self.fleet.slices).changes
        ]

    def summary(self) -> dict[str, Any]:
        """What `podsim goodput --json` prints."""
        fleet, best = self.fleet, self.best_interval
        low, high = self.confidence or (None, None)
        return {
            "goodput": self.goodput,
            "goodput_low": low,
            "goodput_high": high,
            "formula_goodput": self.formula_goodput,
            "provisioning": fleet.platform.provisioning,
            "slices": fleet.slices,
            "hosts_per_slice": fleet.hosts,
            "runs": fleet.runs,
            "duration_s": fleet.duration,
            "step_time_s": self.work.step,
            "steps": self.steps,
            "mtbf_s": self.mtbf,
            "checkpoint_interval_s": self.interval,
            "best_interval_s": best,
            "best_goodput": best and self.goodput_at(best),
            "young_interval_s": self.young_interval,
            "daly_interval_s": self.daly_interval,
            "shares": self.shares,
            "interruptions": self.interruptions,
        }

    @plot_method
    def plot_breakdown(self, ax: "Axes | None" = None) -> "Figure":
        """Bars of the time that was not useful."""
        from podsim.fleet.plots import plot_breakdown

        return plot_breakdown(self.shares, ax)

    @plot_method
    def plot_intervals(self, ax: "Axes | None" = None) -> "Figure":
        """Goodput against the checkpoint interval, simulated and by formula."""
        from podsim.fleet.plots import plot_intervals

        return plot_intervals(self._curve, self.interval, self.daly_interval, ax)

    @plot_method
    def plot_timeline(self, ax: "Axes | None" = None) -> "Figure":
        """The states of the first 16 slices in the first run."""
        from podsim.fleet.plots import plot_timeline

        shown = min(self.fleet.slices, _PLOTTED_SLICES)
        return plot_timeline(FleetRun(self.fleet, 0, shown).changes, shown, self.fleet, ax)

    @plot_method
    def plot(self) -> "Figure":
        """All three plots in one figure."""
        from podsim.fleet.plots import overview

        figure, axes = overview(self.title)
        for draw, ax in zip(
            (self.plot_timeline, self.plot_breakdown, self.plot_intervals), axes, strict=True
        ):
            draw(ax)
        return figure
