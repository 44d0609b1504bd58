"""`podsim sweep`."""

from pathlib import Path

from podsim.cli.output import JsonFlag, Settings, overrides, print_json, print_tables, progress
from podsim.inputs.units import counted
from podsim.results.tables import Column, first_rows, table

SHOWN = ("time_s", "exposed_communication_s", "bus_bandwidth", "model_flop_utilisation", "fits_hbm")
MOST_ROWS = 60


def sweep(
    scenario: str,
    /,
    *grid: str,
    settings: Settings = (),
    out: Path | None = None,
    y: str = "time_s",
    jobs: int | None = None,
    dask: str | None = None,
    json: JsonFlag = False,
) -> None:
    """Run a scenario over a grid of values, and save a table and a plot. Run it again to resume.

    Parameters
    ----------
    scenario
        A YAML file, or the name of a bundled scenario (see `podsim list`).
    grid
        key=value,value,... for each field to vary. A key is a dotted path, or its end: size=1MB,2MB.
    out
        The folder for the table, the plot and the finished points. The default is SCENARIO-sweep.
    y
        The column to plot against the first key.
    jobs
        How many points run at once. The default is one on each core.
    dask
        The address of a Dask scheduler to run the points on.
    """
    from podsim.inputs.files import expanded
    from podsim.studies.sweep import study
    from podsim.studies.sweep.grid import parse_grid
    from podsim.studies.sweep.journal import PLOT, TABLE

    out = expanded(out) if out else Path(f"{Path(scenario).name.removesuffix('.yaml')}-sweep")
    fixed = overrides(settings)
    with progress("sweeping") as advance:
        found = study.sweep(
            scenario, parse_grid(grid), fixed, out=out, y=y, jobs=jobs, dask=dask, on_progress=advance
        )
    if json:
        counts = {"failed": found.failed, "resumed": found.resumed}
        print_json({"points": found.rows, **counts, "table": str(out / TABLE), "plot": str(out / PLOT)})
        return

    figures = [key for key in found.figures if key in (*SHOWN, y)]
    title = counted(len(found.rows), "point")
    if found.resumed:
        title += f", {found.resumed:,} of them run before"
    # The swept values are shown as they were written.
    rows = [row | {key: str(row[key]) for key in found.keys} for row in found.rows]
    keys = [Column(key, key) for key in found.keys]
    tables = [table(title, [row for row in rows if not row["error"]], [*keys, *figures])]
    if found.failed:
        tables.append(
            table(f"{found.failed:,} failed", [row for row in rows if row["error"]], [*keys, "error"])
        )
    print_tables(*(first_rows(each, MOST_ROWS) for each in tables))
    print(f"Saved {out / TABLE} and {out / PLOT}")
