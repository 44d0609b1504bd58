"""Achieved rates: a collective's bandwidth, and a chip's roofline."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from podsim.chip import Chip
from podsim.inputs.units import show_si
from podsim.plots import style
from podsim.results.tables import Rows, size_writer

_MARKERS = "osD^vP<X>ph*"
_MOST_NAMED = len(_MARKERS)


def plot_bandwidth(rows: Rows, title: str, ax: Axes | None = None) -> Figure:
    """Bus bandwidth against size, with a line for each algorithm."""
    figure, ax = style.axes(ax, (7.5, 4))
    unit, scale = style.si_unit(max(row["bus_bandwidth"] for row in rows), "B/s")
    algorithms = dict.fromkeys(row["algorithm"] for row in rows)
    for name, colour, marker in zip(algorithms, cycle(style.palette()), cycle(_MARKERS)):
        sizes, rates = np.transpose(
            [(row["size_bytes"], row["bus_bandwidth"]) for row in rows if row["algorithm"] == name]
        )
        # `auto` runs along whichever line is best, so it is a wide band behind them.
        wide = name == "auto" and len(algorithms) > 1
        look: dict[str, Any] = {"lw": 6, "alpha": 0.3, "zorder": 1} if wide else {"marker": marker, "ms": 4}
        ax.plot(sizes, rates / scale, color=colour, label=style.label(name), **look)
    ax.set(xscale="log", xlabel="Size on each chip", ylabel=f"Bus bandwidth ({unit})", ylim=(0, None))
    ticks = sorted({row["size_bytes"] for row in rows})
    ticks = ticks[:: -(-len(ticks) // style.labels_across(ax, len("256 MiB")))]
    ax.set_xticks(ticks, map(size_writer(ticks), ticks))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.grid(axis="y", color=style.ink(0.07))
    style.legend(ax, place="inside")
    style.title(ax, title)
    return figure


def plot_roofline(chip: Chip, rows: Rows, ax: Axes | None = None) -> Figure:
    """A chip's roofs, and those of the operations in `rows` that do arithmetic on data from HBM."""
    figure, ax = style.axes(ax, (8.5, 4.4))
    rows = [row for row in rows if row.get("intensity") and row["chip_time_s"]]
    rows.sort(key=lambda row: -row["runs"] * row["chip_time_s"])
    roofs: dict[float, list[str]] = {}
    for dtype in chip.mxu.formats:
        roofs.setdefault(chip.peak(dtype), []).append(dtype)
    if chip.vector and any(not row["flops"] for row in rows):
        roofs.setdefault(chip.vector, []).append("vector unit")
    bandwidth = chip.hbm.bandwidth
    marks = [peak / bandwidth for peak in roofs] + [row["intensity"] for row in rows]
    low, high = min(1, min(marks) / 2), max(30 * max(roofs) / bandwidth, 2 * max(marks))
    for peak, names in roofs.items():
        intensities = np.array([low, peak / bandwidth, high])
        ax.plot(
            intensities,
            np.minimum(peak, intensities * bandwidth) / 1e12,
            color=style.ink(style.SOFT),
            lw=1.2,
            gid="roof",
        )
        words = f"{', '.join(names)}: {show_si(peak, 'OP/s')}"
        ax.annotate(words, (high, peak / 1e12), (-2, 3), textcoords="offset points", ha="right", size="small")
    named, others = sorted(rows[:_MOST_NAMED], key=lambda row: row["intensity"]), rows[_MOST_NAMED:]
    labels = style.labels(row["title"] for row in named)
    for row, label, colour, marker in zip(named, labels, cycle(style.PALETTE[:7]), _MARKERS, strict=False):
        ax.plot(*_point(row), marker, color=colour, mec=style.ink(), mew=0.4, ms=7, label=label)
    if others:
        points = np.transpose([_point(row) for row in others])
        ax.plot(*points, ".", color=style.GREY, zorder=1, label=f"{len(others):,} shorter operations")
    ax.set(xscale="log", yscale="log", xlim=(low, high), ylim=(None, 2.2 * max(roofs) / 1e12))
    ax.set(xlabel="Intensity (operations per byte of HBM traffic)", ylabel="Rate (TOP/s)")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter("{x:,g}")
    detail = f"the slope is HBM at {show_si(bandwidth, 'B/s')}"
    if not rows:
        detail += "; no operation here reports its intensity"
    style.title(ax, f"{style.shorten(chip.name)}: roofline", detail, [style.shorten(chip.name)])
    style.legend(ax, ax.lines[len(roofs) :])
    return figure


def _point(row: Mapping[str, Any]) -> tuple[float, float]:
    return row["intensity"], row["intensity"] * row["hbm_bytes"] / row["chip_time_s"] / 1e12
