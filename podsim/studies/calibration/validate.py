"""Predictions against measurements on real TPUs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import TYPE_CHECKING, Any

from podsim.inputs.schema import choose
from podsim.plots.options import plot_method
from podsim.results.tables import Row, data_frame
from podsim.studies.calibration.fit import Calibration
from podsim.studies.calibration.measurement import Measurement
from podsim.studies.calibration.published import embedding_rows, operation_rows, serving_rows, training_rows

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SETS = {
    "operations": operation_rows,
    "training": training_rows,
    "serving": serving_rows,
    "embeddings": embedding_rows,
}


@dataclass(frozen=True)
class Validation:
    """Errors are shares: -0.1 is a prediction 10% too fast. Between a row's bounds, the error is 0.

    A row's `left_out_error` is that of a fit with no row of its own `origin`: its source or, for a step of a
    model, that model's family.
    """

    rows: list[Row]
    parameters: list[Row]
    """Each calibrated parameter as shipped, and as all its rows fit it."""

    @property
    def table(self) -> pd.DataFrame:
        return data_frame(self.rows)

    def summary(self) -> list[Row]:
        """For each set of rows, the median and the worst size of its errors."""
        return [{"set": name, **_sizes(rows)} for name, rows in _grouped(self.rows, "set").items()]

    def by_origin(self) -> list[Row]:
        """The median and the worst error of each origin in each set."""
        return [
            {"set": name, "origin": origin, **_sizes(own)}
            for name, rows in _grouped(self.rows, "set").items()
            for origin, own in _grouped(rows, "origin").items()
        ]

    def by_work(self) -> list[Row]:
        """The errors of each kind of work, with how many origins and which chips it was measured on."""
        return [
            {"work": work, "origins": len(_grouped(rows, "origin")), "chips": sorted(_grouped(rows, "chip"))}
            | _sizes(rows)
            for work, rows in _grouped(self.rows, "work").items()
        ]

    @plot_method
    def plot(self, ax: Axes | None = None) -> Figure:
        """Predicted against measured, with the errors beside it unless `ax` is given."""
        from podsim.plots.validation import plot_validation

        return plot_validation(self.rows, ax)


def validate(
    only: str | None = None, *, leave_out: bool = True, on_progress: Callable[[float], None] | None = None
) -> Validation:
    """Simulate every published measurement, or `only` "operations", "training", "serving" or "embeddings".

    With `leave_out`, also fit the chips without each origin in turn, and simulate that origin's rows again.
    """
    names = [choose(only, SETS, "set of measurements")] if only else list(SETS)
    found: list[Row] = []
    parameters: list[Row] = []
    for done, name in enumerate(names, start=1):
        rows = SETS[name]()
        predicted = [row.predict({}) for row in rows]
        left_out: Sequence[float | None] = predicted if leave_out else [None] * len(rows)
        if leave_out and any(row.is_fitted for row in rows):
            calibration = Calibration(rows, predicted)
            left_out = calibration.left_out_times()
            parameters += calibration.parameters()
        found += [outcome(name, *each) for each in zip(rows, predicted, left_out, strict=True)]
        if on_progress:
            on_progress(done / len(names))
    return Validation(found, parameters)


def outcome(name: str, row: Measurement, predicted: float, left_out: float | None) -> dict[str, Any]:
    return {
        "set": name,
        "name": row.name,
        "work": row.work,
        "chip": row.chip.name,
        "grade": row.grade,
        "measured_s": row.measured_s,
        "lower_bound_s": row.lower_bound_s,
        "predicted_s": predicted,
        "error": row.error(predicted),
        "origin": row.origin,
        "source": row.source,
        "note": row.note,
    } | ({} if left_out is None else {"left_out_s": left_out, "left_out_error": row.error(left_out)})


def _grouped(rows: list[Row], key: str) -> dict[str, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[key]].append(row)
    return groups


def _sizes(rows: list[Row]) -> dict[str, Any]:
    sizes: dict[str, Any] = {"rows": len(rows)}
    for key in (key for key in ("before_error", "error", "left_out_error") if key in rows[0]):
        sizes[f"median_{key}"] = median(abs(row[key]) for row in rows)
        if best := [abs(row[key]) for row in rows if row["grade"] == "A"]:
            sizes[f"worst_grade_a_{key}"] = max(best)
        sizes[f"worst_{key}"] = max(abs(row[key]) for row in rows)
    return sizes
