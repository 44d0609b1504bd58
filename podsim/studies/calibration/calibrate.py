"""Fitting a chip to a user's own measurements."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from podsim.chip import Chip
from podsim.inputs.document import Document
from podsim.inputs.errors import InputError, at
from podsim.inputs.files import expanded
from podsim.inputs.tables.delimited import open_table
from podsim.inputs.units import show_time
from podsim.studies.calibration.fit import Calibration
from podsim.studies.calibration.measurement import Measurement
from podsim.studies.calibration.rows import measurement
from podsim.studies.calibration.runs_table import read_runs
from podsim.studies.calibration.validate import Validation, outcome
from podsim.studies.stored import as_yaml, self_contained
from podsim.support.writing import Output, is_unedited, signed
from podsim.workloads.profile.files import is_profile

MOST_FOLDS = 10  # Rows with no source or family are left out a tenth at a time.
ROUNDS = 4  # Times are not linear in the parameters, so each fit starts again from the last.
SETS = ("operations", "steps")
# A time is taken for a slip if it is so many times from the simulated one, beyond what fixed costs could add.
FURTHEST, LONGEST_OVERHEAD = 30, 1e-3
_WRITER = "calibration"


class _Timed(NamedTuple):
    row: Measurement
    before: float
    """Its simulated time on the chip as it was."""


@dataclass(frozen=True)
class Calibrated(Validation):
    """`chip` can stand wherever a chip's name can. A row's `before_error` is that of the chip as it was."""

    chip: dict[str, Any]

    def save(self, path: str | Path) -> None:
        with (file := output(path)).drafting() as drafts:
            text = f"# Fitted to {len(self.rows)} measurements.\n{as_yaml(self.chip)}"
            (drafts / file.names[0]).write_bytes(signed(file.names[0], text, _WRITER))


def output(path: str | Path) -> Output:
    if Path(path).suffix.lower() == ".json":
        raise InputError(f"a chip is written as YAML, so {path} would not open; end its name in .yaml")
    return Output.file(
        path, "a chip as podsim calibrated it", partial(is_unedited, writer=_WRITER), checks_itself=True
    )


def calibrate(
    runs: str | Path,
    chip: str | Path | Mapping[str, Any] | None = None,
    *,
    topology: Any = None,
    axes: Mapping[str, Any] | None = None,
    order: Sequence[Any] | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> Calibrated:
    """Fit a chip to the table `runs`. It is `chip`, or else the one that the rows' slices name.

    Single operations are fitted first, and whole steps on top of them. `runs` may also be a profile, with
    `topology`, `axes` and `order` as in `podsim.profile`.
    """
    with at("chip"):
        given = None if chip is None else self_contained(chip, Chip.parse(chip))
    if is_profile(expanded(runs)):
        timed = _read_profile(runs, given, topology, axes, order)
    elif topology or axes or order:
        raise InputError(f"{runs} is a table, whose rows give their own slices; `topology` is for a profile")
    else:
        timed = _read(expanded(runs), given)
    if len(names := {row.chip.name for row, _ in timed}) > 1:
        raise InputError(f"{runs} has rows for {' and '.join(sorted(names))}; fit one chip at a time")
    start = timed[0].row.chip
    values: dict[str, float] = {}
    found: list[dict[str, Any]] = []
    for done, name in enumerate(SETS, start=1):
        if own := [each for each in timed if _set_of(each.row) == name]:
            rows = _grouped([each.row for each in own])
            values, left_out = _fit(rows, start, values)
            found += [
                outcome(name, row, row.predict(values), unseen) | {"before_error": row.error(each.before)}
                for row, each, unseen in zip(rows, own, left_out, strict=True)
            ]
        if on_progress:
            on_progress(done / len(SETS))
    parameters = [
        {"parameter": key, "shipped": attrgetter(key)(start), "fitted": value}
        for key, value in values.items()
    ]
    base = Document({"base": given or self_contained(start.name, start)})
    return Calibrated(found, parameters, base.override(values).data)


def _fit(
    rows: list[Measurement], start: Chip, earlier: dict[str, float]
) -> tuple[dict[str, float], list[float]]:
    """The `earlier` values with those that `rows` decide, and each row's time when it is left out."""
    values = earlier
    for _ in range(ROUNDS):
        calibration = Calibration.of_own_chip([row.changed(values) for row in rows], start)
        fit = calibration.fit()
        values = earlier | {key[1]: float(f"{fit[key]:.4g}") for key in calibration.notable_changes(fit)}
    return values, calibration.left_out_times()


def _set_of(row: Measurement) -> str:
    is_step = not row.parameters or row.parameters[0].startswith(("training.", "serving."))
    return "steps" if is_step else "operations"


def _grouped(rows: list[Measurement]) -> list[Measurement]:
    """Unless the table names several sources or families, its rows are dealt into groups to be left out."""
    if len({row.origin for row in rows}) > 1:
        return rows
    return [row._replace(family=f"group {index % MOST_FOLDS + 1}") for index, row in enumerate(rows)]


def _read(path: Path, chip: Any) -> list[_Timed]:
    """A table's rows. Each is simulated as it is read, so that an error can name its line."""
    with open_table(path) as table:
        rows = []
        for line, cells in read_runs(table):
            with table.at(line):
                rows.append(_timed(measurement(cells, chip)))
        return rows


def _read_profile(path: str | Path, chip: Any, topology: Any, *placing: Any) -> list[_Timed]:
    from podsim.studies.calibration.profile_rows import profile_rows

    if topology is None:
        raise InputError(f"{path} is a profile; give the slice that it ran on, as in `--topology v6e-2x4`")
    rows = profile_rows(path, {"base": topology, "chip": chip} if chip else topology, *placing)
    return [_Timed(row, row.predict({})) for row in rows]


def _timed(row: Measurement) -> _Timed:
    before = row.predict({})
    if row.is_fitted and not before / FURTHEST < row.measured_s < before * FURTHEST + LONGEST_OVERHEAD:
        raise InputError(
            f"{show_time(row.measured_s)} is too far from podsim's {show_time(before)} for any fit; "
            "a bare number is in seconds, so give its unit, or else set `fitted` to no",
            "measured_s",
        )
    return _Timed(row, before)
