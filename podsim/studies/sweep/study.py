"""`podsim.sweep`, and the table that it returns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from os.path import commonpath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from podsim.api import Source, document_of
from podsim.export.folder import as_text
from podsim.export.paths import without_folders
from podsim.inputs.errors import InputError
from podsim.inputs.files import expanded
from podsim.inputs.schema import choose
from podsim.plots.options import plot_method
from podsim.results.tables import data_frame, heading
from podsim.scenario.scenario import Scenario
from podsim.studies.sweep.code import Point
from podsim.studies.sweep.grid import cell, full_key, points
from podsim.studies.sweep.journal import PLOT, TABLE, Journal, output
from podsim.studies.sweep.workers import Figures, evaluate

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Sweep:
    """One row for each point: the swept `keys`, its figures, and an `error` if it failed."""

    keys: tuple[str, ...]
    rows: list[dict[str, Any]]
    resumed: int
    """How many points had been finished before."""

    def __repr__(self) -> str:
        return f"<Sweep: {len(self.rows):,} points over {', '.join(self.keys)}; {self.failed:,} failed>"

    @property
    def failed(self) -> int:
        return sum(row["error"] is not None for row in self.rows)

    @property
    def figures(self) -> list[str]:
        return [column for column in self.rows[0] if column not in (*self.keys, "error")]

    @cached_property
    def table(self) -> pd.DataFrame:
        return data_frame(self.rows)

    @plot_method
    def plot(self, y: str = "time_s", ax: Axes | None = None) -> Figure:
        """The figure `y` against the first key, with a line for each combination of the others."""
        from podsim.plots.sweep import plot_sweep

        y = choose(y, self.figures, "figure")
        return plot_sweep(self.rows, self.keys, y, heading(y), ax)


def sweep(
    scenario: Source,
    grid: Mapping[str, Iterable[Any]],
    set: Mapping[str, Any] | None = None,
    *,
    out: str | Path | None = None,
    y: str | None = None,
    jobs: int | None = None,
    dask: str | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> Sweep:
    """Simulate `scenario` at every combination of the values in `grid`, which is keyed as `set` is.

    With a folder `out`, each point is saved as it finishes, and is not run again by a later sweep there.
    The table is saved there too and, given `y`, a plot of that figure.
    The points run on `jobs` cores (all, by default), or on the Dask cluster at the address `dask`.

    >>> ring = {"topology": "4", "program": [{"all_gather": {"size": "4 MB", "algorithm": "ring"}}]}
    >>> sweep(ring, {"size": ["4 MB", "8 MB"]}, jobs=1).table.time_s.tolist()
    [3.3e-05, 6.3e-05]
    """
    if jobs is not None and (jobs < 1 or dask):
        raise InputError(f"jobs is {jobs}; give 1 or more, and only without a Dask cluster")
    if y and not out:
        raise InputError(f"y is {y!r}, but without `out` no plot is saved; give `out`, or call `plot`")
    document = document_of(scenario)
    fixed = {full_key(key, document.data): value for key, value in (set or {}).items()}
    document = document.override(fixed)
    settings = points(grid)
    paths = [full_key(key, document.data) for key in grid]
    if len({*paths, *fixed}) < len(paths) + len(fixed):
        raise InputError(f"two of {', '.join([*grid, *(set or {})])} name one field; keep one")
    if out:
        output(expanded(out), bool(y)).check()
    journal = Journal(expanded(out)) if out else None

    found: dict[int, Figures] = {}
    waiting, digests = {}, {}
    for index, setting in enumerate(settings):
        try:
            point = Point.of(
                document.override(dict(zip(paths, setting.values(), strict=True))).parse(Scenario)
            )
            digest = digests[index] = journal.digest(point) if journal else None
        except InputError as error:
            found[index] = {"error": str(error)}
            continue
        if journal and digest in journal.points:
            found[index] = journal.points[digest]
        else:
            waiting[index] = point
    resumed = len(digests) - len(waiting)

    with closing(evaluate(waiting, jobs, dask)) as finished:
        for index, figures in finished:
            found[index] = figures
            if journal and (digest := digests[index]) and "error" not in figures:
                journal.add(digest, figures)
            if on_progress:
                on_progress(len(found) / len(settings))

    result = Sweep(tuple(grid), _rows(settings, [found[index] for index in range(len(settings))]), resumed)
    if journal:
        _save(_without_folders(result, document.path), journal.path.parent, y)
    return result


def _without_folders(result: Sweep, scenario: Path | None) -> Sweep:
    """`result` with the user's folders cut from its paths. Swept paths keep what tells them apart."""
    swept = [Path(str(row[key])) for row in result.rows for key in result.keys]
    folders = [path.parent for path in swept if path.is_absolute()]
    known = [Path.cwd(), Path.home(), (scenario or Path()).absolute().parent]
    if folders:
        known.append(Path(commonpath(folders)))
    rows = [
        {
            key: without_folders(str(value), known) if isinstance(value, str | Path) else value
            for key, value in row.items()
        }
        for row in result.rows
    ]
    return replace(result, rows=rows)


def _save(result: Sweep, folder: Path, y: str | None) -> None:
    with output(folder, bool(y)).drafting() as drafts:
        as_text(result.table).to_csv(drafts / TABLE, index=False)
        if y:
            from podsim.plots import rendering

            with rendering.offscreen():
                rendering.write(result.plot(y), drafts / PLOT)


def _rows(settings: list[dict[str, Any]], found: list[Figures]) -> list[dict[str, Any]]:
    if all("error" in figures for figures in found):
        raise InputError(f"every point failed. The first: {found[0]['error']}")
    columns = [*dict.fromkeys(key for figures in found for key in figures if key != "error"), "error"]
    return [
        {key: cell(value) for key, value in point.items()}
        | {key: figures.get(key) for key in columns if key not in point}
        for point, figures in zip(settings, found, strict=True)
    ]
