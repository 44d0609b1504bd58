"""`podsim diff` and `podsim compare`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from podsim.cli.output import Flag, JsonFlag, Settings, overrides, print_json, print_tables, progress

if TYPE_CHECKING:
    from podsim.studies.comparison.runs import Runs

Several = Annotated[tuple[str, ...], Parameter(negative=(), json_list=False, consume_multiple=True)]


def diff(
    a: str,
    b: str | None = None,
    /,
    *,
    settings: Settings = (),
    out: Path | None = None,
    full: Flag = False,
    json: JsonFlag = False,
) -> None:
    """Say how much the time changes from one run to another, and why.

    Parameters
    ----------
    a
        A scenario's file, the name of a bundled one, or a saved result.
    b
        Another. Without it, `--set` makes the second run from the first. With it, `--set` applies to both.
    out
        A folder for one page with the tables, the maps and the explorer, and for CSV tables.
    full
        Print every row of the tables.
    """
    from podsim.studies.comparison import diff as study

    changes = overrides(settings)
    _report(lambda advance: study.diff(a, b, changes, on_progress=advance), out, full, json)


def compare(
    *scenarios: str,
    shape: Several = (),
    topology: Several = (),
    settings: Settings = (),
    out: Path | None = None,
    full: Flag = False,
    json: JsonFlag = False,
) -> None:
    """Run scenarios as a torus, a mesh and a twisted torus, and set the results side by side.

    Parameters
    ----------
    scenarios
        YAML files, or the names of bundled scenarios (see `podsim list`).
    shape
        Shapes such as 8x8 4x4x4 to use in place of the scenario's own, each in every wiring.
    topology
        Networks to use just as they are, such as v5e-8x8 switch-64, in place of those wirings.
    out
        A folder for one page with the table, the maps and the explorer, and for the table as CSV.
    full
        Explain each run's difference from the one that it is set against.
    """
    from podsim.studies.comparison import compare as study

    changes, networks, shapes = overrides(settings), topology or None, shape or None
    _report(
        lambda advance: study.compare(scenarios, networks, shapes=shapes, set=changes, on_progress=advance),
        out,
        full,
        json,
    )


def _report(
    simulate: Callable[[Callable[[float], None]], Runs], out: Path | None, full: bool, json: bool
) -> None:
    from podsim.studies.comparison.runs import REPORT, output

    if out:
        output(out).check()
    with progress("simulating") as advance:
        runs = simulate(advance)
    if out:
        runs.save(out)
    if json:
        print_json(runs.summary())
    else:
        print_tables(*runs.tables(full))
        if out:
            print(f"Saved in {out}. Open or send {out / REPORT}, which needs no other file.")
