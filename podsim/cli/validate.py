"""`podsim validate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from podsim.cli.output import Flag, JsonFlag, plot_saver, print_json, print_tables, progress
from podsim.results.tables import Column, Table, heading, table

if TYPE_CHECKING:
    from podsim.studies.calibration.validate import Validation

ERRORS = {"before_error": "error before", "error": "error", "left_out_error": "left out"}
SIZES = {"median": "median size", "worst_grade_a": "worst of grade A", "worst": "worst"}


def validate(
    only: Literal["operations", "training", "serving", "embeddings"] | None = None,
    /,
    *,
    quick: Flag = False,
    plot: Path | None = None,
    json: JsonFlag = False,
) -> None:
    """Simulate published TPU measurements, and print the errors.

    Parameters
    ----------
    only
        One set of measurements. The default is all.
    quick
        Skip the errors with each source or family left out of its own fit, which take most of the time.
    plot
        Save predicted against measured as an image.
    """
    from podsim.studies.calibration import validate as study

    save_plot = plot_saver(plot)
    with progress("validating") as advance:
        found = study.validate(only, leave_out=not quick, on_progress=advance)
    save_plot(found)
    if json:
        summaries = {"summary": found.summary(), "by_work": found.by_work(), "by_origin": found.by_origin()}
        print_json(summaries | {"rows": found.rows, "parameters": found.parameters})
        return

    print_tables(*set_tables(found))
    if not quick:
        origins = _errors_table("Sources and families", found.by_origin(), "set", "origin")
        print_tables(origins, _errors_table("Kinds of work", found.by_work(), "work", "origins"))


def set_tables(found: "Validation") -> list[Table]:
    return [
        _set_table(each, [row for row in found.rows if row["set"] == each["set"]]) for each in found.summary()
    ]


def _set_table(summary: dict[str, Any], rows: list[dict[str, Any]]) -> Table:
    """A set's rows, and under them the sizes of its errors."""
    title, times = summary["set"].capitalize(), [Column("measured_s")]
    errors = {key: name for key, name in ERRORS.items() if key in rows[0]}
    if rows[0]["lower_bound_s"]:
        within = sum(not row["error"] for row in rows)
        title += f", with nothing fitted: {within} of {len(rows)} within bounds"
        times = [Column("lower_bound_s"), Column("measured_s", "upper bound")]
        errors = {"error": "outside by"}
    signed = [row | {key: f"{row[key]:+.1%}" for key in errors} for row in rows]
    sizes = [
        {"name": label} | {key: f"{summary[f'{size}_{key}']:.1%}" for key in errors}
        for size, label in SIZES.items()
        if f"{size}_error" in summary
    ]
    columns = [Column("name", ""), Column("grade"), *times, Column("predicted_s")]
    columns += [Column(key, name) for key, name in errors.items()]
    return table(title, signed + sizes, columns)


def _errors_table(title: str, rows: list[dict[str, Any]], *first: str) -> Table:
    keys = ("median_error", "worst_error", "median_left_out_error", "worst_left_out_error")
    errors = (Column(key, heading(key.removesuffix("_error")), "{:.1%}".format) for key in keys)
    return table(title, rows, [*first, "rows", *errors])
