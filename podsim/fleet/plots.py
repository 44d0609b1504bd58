"""Figures of goodput: states over time, lost time, checkpoint intervals and scheduling."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import cycle, pairwise
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import NullLocator

from podsim.arrays import Floats
from podsim.fleet.lifecycle.fleet import Fleet
from podsim.fleet.lifecycle.states import Change
from podsim.inputs.units import show_time
from podsim.plots import rendering, style
from podsim.results.tables import Rows

# A slice's state and its VMs' usual one share a colour. Later ones are drawn on top.
_STATES = {
    ("ACTIVE", "RUNNING"): style.SKY,
    ("DELETED",): style.GREY,
    ("DEACTIVATING", "STOPPING"): "#555555",
    ("INCOMPLETE",): style.PURPLE,
    ("ACTIVATING", "PROVISIONING"): style.BLUE,
    ("REACTIVATING", "REPAIRING"): style.YELLOW,
    ("FAILED", "TERMINATED"): style.VERMILION,
}
_MARKERS = {
    "host_failure": "v",
    "ici_failure": "x",
    "preemption": "P",
    "maintenance": "s",
    "stop": "o",
    "run_limit": "d",
}
_MAX_SLICES_WITH_VMS = 4


def overview(title: str) -> tuple[Figure, list[Axes]]:
    """A figure with wide axes above two others."""
    figure = rendering.new_figure((11, 7.5))
    figure.suptitle(style.literal(title))
    grid = figure.add_gridspec(2, 1)
    top, bottom = (figure.add_subfigure(grid[row]) for row in range(2))
    axes = [top.add_subplot(), *bottom.subplots(1, 2)]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def plot_timeline(changes: Sequence[Change], slices: int, fleet: Fleet, ax: Axes | None = None) -> Figure:
    """A bar of states for each of the first `slices`, with one for its VMs where there is room."""
    with_vms = slices <= _MAX_SLICES_WITH_VMS and fleet.hosts > 1
    rows = {}
    for index in range(slices):
        own = [change for change in changes if change.slice == index]
        rows[f"slice {index}"] = [(change.time, change.state.value) for change in own]
        if with_vms:
            rows[f"slice {index}, worst VM"] = [(change.time, _worst_vm(change)) for change in own]
    figure, ax = style.axes(ax, (9, max(3.0, 1.2 + 0.3 * len(rows))))
    scale = style.time_axis(ax, fleet.duration)
    drawn = set()
    for row, states in enumerate(rows.values()):
        drawn |= _draw_states(ax, row, [(0.0, "DELETED"), *states, (fleet.duration, "")], scale)
    handles: list[Any] = [
        Patch(color=colour, label=" / ".join(name for name in names if name in drawn))
        for names, colour in _STATES.items()
        if drawn.intersection(names)
    ]
    for cause, marker in _MARKERS.items():
        if struck := [change for change in changes if change.cause == cause]:
            times = [change.time / scale for change in struck]
            heights = [change.slice * (1 + with_vms) - 0.42 for change in struck]
            label = cause.replace("_", " ").replace("ici", "ICI")
            handles += ax.plot(times, heights, marker, color=style.ink(), markersize=4, label=label)
    ax.set_yticks(range(len(rows)), list(rows))
    ax.set(xlim=(0, fleet.duration / scale), ylim=(len(rows) - 0.5, -0.6))
    style.title(
        ax, "States in the first run" + f", {slices} of {fleet.slices} slices" * (slices < fleet.slices)
    )
    style.legend(ax, handles, "beside or below")
    return figure


def _worst_vm(change: Change) -> str:
    return max(
        map(str, change.vms), key=lambda state: (state == "TERMINATED", state != "RUNNING"), default="DELETED"
    )


def _draw_states(ax: Axes, row: int, states: list[tuple[float, str]], scale: float) -> set[str]:
    """Draw one bar, and return the states in it."""
    spans = defaultdict(list)
    for (start, state), (end, _) in pairwise(states):
        if end > start:
            spans[state].append((start / scale, (end - start) / scale))
    for names, colour in _STATES.items():
        # The edge keeps a few minutes visible in a month.
        bars = [span for name in names for span in spans.get(name, [])]
        ax.broken_barh(bars, (row - 0.3, 0.6), color=colour, linewidth=0.5)
    return set(spans)


def plot_breakdown(shares: Mapping[str, float], ax: Axes | None = None) -> Figure:
    """A bar for each use of time but the useful one."""
    figure, ax = style.axes(ax, (6, 3))
    losses = {
        use.replace("_", " "): 100 * share for use, share in shares.items() if share and use != "useful"
    }
    bars = ax.barh(list(losses), list(losses.values()), color=style.BLUE)
    ax.bar_label(bars, fmt="{:.2f}%", padding=3)
    ax.margins(x=0.18)
    ax.invert_yaxis()
    ax.set(xlabel="Share of time (%)")
    style.title(ax, f"Goodput {shares['useful']:.2%}: where the rest went")
    return figure


def plot_intervals(
    curve: Mapping[str, Floats], used: float | None, daly: float | None, ax: Axes | None = None
) -> Figure:
    """Goodput against the checkpoint interval, with the one in use and Daly's marked."""
    figure, ax = style.axes(ax, (6, 4))
    intervals = curve["interval_s"]
    scale = style.time_axis(ax, intervals[len(intervals) // 2], "Checkpoint interval")
    ax.plot(intervals / scale, 100 * curve["goodput"], "o", color=style.BLUE, markersize=3, label="simulated")
    if "formula_goodput" in curve:
        ax.plot(
            intervals / scale, 100 * curve["formula_goodput"], color=style.ORANGE, zorder=1, label="formula"
        )
    for name, interval, colour, dashes in (
        ("Daly", daly, style.GREEN, "--"),
        ("in use", used, style.ink(), ":"),
    ):
        if interval:
            ax.axvline(
                interval / scale, color=colour, linestyle=dashes, label=f"{name}: {show_time(interval)}"
            )
    ax.set(xscale="log", ylabel="Goodput (%)")
    style.title(ax, "Goodput against checkpoint interval")
    ax.xaxis.set_major_formatter("{x:g}")
    style.legend(ax, place="inside")
    return figure


def plot_scheduling(rows: Rows, title: str, ax: Axes | None = None) -> Figure:
    """Scheduling goodput against slice size: a colour for each host availability."""
    figure, ax = style.axes(ax, (8.5, 4.5))
    lines: dict[str, dict[str, Any]] = {
        "with_switches": {"linestyle": "-", "marker": "o"},
        "without_switches": {"linestyle": "--", "marker": "x"},
    }
    handles: list[Any] = [
        Line2D([], [], color=style.ink(), label=key.replace("_", " "), **lines[key]) for key in lines
    ]
    for availability, colour in zip(
        sorted({row["host_availability"] for row in rows}), cycle(style.palette())
    ):
        own = [row for row in rows if row["host_availability"] == availability]
        for key, line in lines.items():
            ax.plot(
                [row["slice_chips"] for row in own], [100 * row[key] for row in own], color=colour, **line
            )
        handles.append(Patch(color=colour, label=f"hosts {100 * availability:g}% available"))
    ax.set(xscale="log", xlabel="Slice size (chips)", ylabel="Scheduling goodput (%)", ylim=(-2, 102))
    sizes = sorted({row["slice_chips"] for row in rows})
    ax.set_xticks(sizes, map(str, sizes), rotation=45)
    ax.xaxis.set_minor_locator(NullLocator())
    style.title(ax, title)
    style.legend(ax, handles)
    return figure
