"""`podsim goodput`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from podsim.cli.output import (
    Flag,
    JsonFlag,
    Settings,
    overrides,
    plot_saver,
    print_json,
    print_tables,
    progress,
)
from podsim.inputs.errors import InputError
from podsim.inputs.units import show_time
from podsim.results.tables import Column, Table, heading, sideways, table, with_rows

if TYPE_CHECKING:
    from podsim.fleet import Goodput, Scheduling

PERCENT = "{:.2%}".format


def goodput(
    scenario: str,
    *,
    settings: Settings = (),
    timeline: Flag = False,
    plot: Path | None = None,
    json: JsonFlag = False,
) -> None:
    """Simulate days of a job with failures and checkpoints, or the scheduling of slices on a pod.

    Parameters
    ----------
    scenario
        A goodput file, or the name of a bundled one, such as v4-pod-month.
    timeline
        Also print every change of state in the first run.
    plot
        Save a figure to this file: .png, .svg or .pdf.
    """
    from podsim import fleet
    from podsim.fleet.scenario import is_scheduling, load

    save_plot = plot_saver(plot)
    document = load(scenario, overrides(settings))
    result: Goodput | Scheduling
    if is_scheduling(document):
        if timeline:
            raise InputError("a scheduling study has no timeline; leave out --timeline")
        result = fleet.scheduling(document)
    else:
        with progress("simulating") as advance:
            result = fleet.goodput(document, on_progress=advance)
    changes = result.changes() if timeline and isinstance(result, fleet.Goodput) else None
    save_plot(result)

    if json:
        print_json(result.summary() | ({} if changes is None else {"timeline": changes}))
    elif isinstance(result, fleet.Scheduling):
        print_tables(_scheduling(result))
    else:
        tables = [_overview(result), _uses(result), _interruptions(result), _intervals(result)]
        print_tables(*with_rows([*tables, _timeline(changes or [])]))


def _overview(result: "Goodput") -> Table:
    goodput = PERCENT(result.goodput)
    if result.confidence:
        goodput += " (95% confidence: {:.2%} to {:.2%})".format(*result.confidence)
    row = {
        "goodput": goodput,
        "formula": result.formula_goodput,
        "steps": f"{result.steps:,.0f} of {show_time(result.work.step)}",
        "mtbf_s": result.mtbf,
    }
    columns = [
        Column("goodput", "Goodput"),
        Column("formula", "By Daly's model", PERCENT),
        Column("steps", "Steps kept"),
        Column("mtbf_s", "Time up between failures"),
    ]
    return sideways(result.title, [row], [column for column in columns if row[column.key] is not None])


def _uses(result: "Goodput") -> Table:
    duration = result.fleet.duration
    rows = [
        {"use": use, "share": share, "time_s": share * duration}
        for use, share in result.shares.items()
        if share
    ]
    columns = [
        Column("use", "Where the time went", heading),
        Column("share", "Share", PERCENT),
        Column("time_s", "Per run"),
    ]
    return table("", rows, columns)


def _interruptions(result: "Goodput") -> Table:
    rows = [{"cause": cause, "count": count} for cause, count in result.interruptions.items()]
    return table(
        "", rows, [Column("cause", "Interruptions", heading), Column("count", "Per run", "{:,.2f}".format)]
    )


def _intervals(result: "Goodput") -> Table:
    intervals = {
        "in use": result.interval,
        "best in these runs": result.best_interval,
        "Daly's formula": result.daly_interval,
        "Young's formula": result.young_interval,
    }
    rows = [
        {"name": name, "time_s": time, "goodput": result.goodput_at(time)}
        for name, time in intervals.items()
        if time
    ]
    columns = [
        Column("name", "Checkpoint interval"),
        Column("time_s", "Time"),
        Column("goodput", "Goodput", PERCENT),
    ]
    return table("", rows, columns)


def _timeline(changes: list[dict[str, Any]]) -> Table:
    rows = [
        change
        | {"when": _show_day(change["time_s"]), "slice": str(change["slice"]), "vms": _show_vms(change)}
        for change in changes
    ]
    columns = [Column("when", "Time"), Column("slice", "Slice"), Column("cause", "Cause", heading)]
    return table("The first run", rows, [*columns, Column("state", "State"), Column("vms", "VMs")])


def _show_day(time: float) -> str:
    minutes, seconds = divmod(round(time), 60)
    hours, minutes = divmod(minutes, 60)
    return f"day {hours // 24} {hours % 24:02}:{minutes:02}:{seconds:02}"


def _show_vms(change: dict[str, Any]) -> str:
    counts = {key.removeprefix("vms_"): count for key, count in change.items() if key.startswith("vms_")}
    return ", ".join(f"{count} {state.upper()}" for state, count in counts.items() if count)


def _scheduling(result: "Scheduling") -> Table:
    rows = [row | {"wired_shape": row["wired_shape"] or "none fits"} for row in result.rows]
    columns = [
        Column("host_availability", "Host availability", lambda share: f"{100 * share:g}%"),
        Column("slice_chips", "Slice chips", str),
        Column("with_switches", "With switches", "{:.1%}".format),
        Column("without_switches", "Without", "{:.1%}".format),
        Column("wired_shape", "Shape without"),
    ]
    return table(f"Scheduling goodput of {result.title}", rows, columns)
