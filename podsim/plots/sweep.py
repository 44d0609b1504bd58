"""One figure of a sweep against its first key."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator, PercentFormatter

from podsim.inputs import units
from podsim.inputs.errors import InputError
from podsim.plots import style

MOST_TICKS = 12
MOST_NAMED_LINES = 16  # A legend of more would be taller than the plot.
LOG_RATIO = 12  # An axis whose values span more than this is logarithmic.
_UNITS = {"_per_s": "", "_s": "s", "bytes": "B", "bandwidth": "B/s"}


def plot_sweep(
    rows: list[dict[str, Any]], keys: Sequence[str], y: str, label: str, ax: Axes | None = None
) -> Figure:
    """A failed point leaves a gap, and one that does not fit in HBM is crossed out."""
    figure, ax = style.axes(ax)
    first, *others = keys
    values = list(dict.fromkeys(row[first] for row in rows))
    amounts = _amounts(values)
    places = dict(zip(values, amounts or range(len(values)), strict=True))

    lines: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: places[row[first]]):
        name = ", ".join(f"{key.rpartition('.')[2]} = {row[key]}" for key in others)
        lines[name].append((places[row[first]], math.nan if row[y] is None else row[y]))
    for index, (name, line) in enumerate(lines.items()):
        turn, colour = divmod(index, len(style.PALETTE))
        ax.plot(
            *zip(*line, strict=True),
            marker="osD^"[turn % 4],
            markersize=5,
            color=style.palette()[colour],
            linestyle="-" if amounts else ":",
            label=style.literal(name) if len(lines) <= MOST_NAMED_LINES else None,
        )
    if too_large := [(places[row[first]], row[y]) for row in rows if row.get("fits_hbm") is False]:
        ax.plot(
            *zip(*too_large, strict=True), "x", color=style.ink(), markersize=10, label="does not fit in HBM"
        )

    _x_axis(ax, first, places, amounts)
    _y_axis(ax, y, label, [row[y] for row in rows if row[y] is not None])
    style.title(ax, "")
    style.legend(ax)
    return figure


def _amounts(values: list[Any]) -> list[float] | None:
    """The values as numbers, if they are all quantities of one kind."""
    if all(isinstance(value, int | float) and not isinstance(value, bool) for value in values):
        return values
    for kind in (units.SIZE, units.TIME, units.RATE, units.THROUGHPUT, units.FREQUENCY):
        with suppress(InputError):
            return [float(kind.parse(value)) for value in values]
    return None


def _is_wide(values: Sequence[float]) -> bool:
    return 0 < LOG_RATIO * min(values) < max(values)


def _x_axis(ax: Axes, key: str, places: dict[Any, float], amounts: list[float] | None) -> None:
    ax.set_xlabel(style.literal(key))
    if amounts and _is_wide(amounts):
        ax.set_xscale("log")
        ax.xaxis.set_minor_locator(NullLocator())
    shown = list(places)[:: math.ceil(len(places) / MOST_TICKS)]
    labels = style.labels(map(str, shown))
    crowded = len(labels) > style.labels_across(ax, max(map(len, labels)))
    ax.set_xticks(
        [places[value] for value in shown], labels, rotation=30 * crowded, ha="right" if crowded else "center"
    )


def _y_axis(ax: Axes, key: str, label: str, values: list[float]) -> None:
    ax.set_ylabel(label[0].upper() + label[1:])
    ax.grid(axis="y", color=style.GREY, linewidth=0.4)
    if _is_wide(values):
        ax.set_yscale("log")
    else:
        ax.set_ylim(0, 1.08 * max(values) or 1)
    unit = next((unit for suffix, unit in _UNITS.items() if key.endswith(suffix)), "")
    ax.yaxis.set_major_formatter(PercentFormatter(1) if key.endswith("utilisation") else EngFormatter(unit))
