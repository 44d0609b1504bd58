"""Predicted against measured times."""

from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator, PercentFormatter

from podsim.plots import rendering, style
from podsim.results.tables import Rows

KINDS = {
    "operations": ("o", "operation"),
    "training": ("s", "training step"),
    "serving": ("^", "prefill or decode"),
    "steps": ("s", "model's step"),
    "embeddings": ("D", "DLRM step, with its bounds"),
}
"""Each set of rows, with its marker and its label."""
BAND = 0.1  # The errors that are shaded.


def plot_validation(rows: Rows, ax: Axes | None = None) -> Figure:
    """Predicted against measured. On a new figure, a second panel shows the errors.

    Where the rows have them, the predictions are those made with each source or family left out of its fit.
    """
    left_out = "left_out_s" in rows[0]
    times, errors = (ax, None) if ax else rendering.new_figure((10, 4.2)).subplots(1, 2)
    colours = dict(zip(sorted({row["chip"] for row in rows}), style.palette(), strict=False))

    _scatter(times, rows, "left_out_s" if left_out else "predicted_s", colours)
    ends = min(times.get_xlim()[0], times.get_ylim()[0]), max(times.get_xlim()[1], times.get_ylim()[1])
    times.plot(ends, ends, color=style.GREY, linewidth=1, zorder=0)
    label = "Predicted time, left out of its own fit" if left_out else "Predicted time"
    times.set(ylabel=label, xlim=ends, ylim=ends)
    times.yaxis.set_major_formatter(EngFormatter("s"))
    style.title(times, "")
    style.legend(times, _legend(rows, colours), "inside", labelspacing=0.2)
    if errors:
        _scatter(errors, rows, "left_out_error" if left_out else "error", colours)
        errors.axhspan(-BAND, BAND, color=style.ink(style.FAINTEST), zorder=0)
        errors.axhline(0, color=style.GREY, linewidth=1, zorder=0)
        errors.set_ylabel(f"Error (shaded: within {BAND:.0%})")
        errors.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return times.figure.figure


def _scatter(ax: Axes, rows: Rows, key: str, colours: dict[str, str]) -> None:
    """Each row's `key` against its measured time."""
    ax.set(xscale="log", yscale="log" if key.endswith("_s") else "linear", xlabel="Measured time")
    for row in rows:
        colour, marker = colours[row["chip"]], KINDS[row["set"]][0]
        if row["lower_bound_s"]:
            ax.plot([row["lower_bound_s"], row["measured_s"]], [row[key]] * 2, color=colour, linewidth=1)
        fill = colour if row["grade"] == "A" else "none"
        ax.scatter(row["measured_s"], row[key], 22, marker=marker, facecolors=fill, edgecolors=colour)
    ax.xaxis.set_major_locator(LogLocator(numticks=6))
    ax.xaxis.set_major_formatter(EngFormatter("s"))
    ax.spines[["top", "right"]].set_visible(False)


def _legend(rows: Rows, colours: dict[str, str]) -> list[Line2D]:
    """The chips, and the kinds of point that are shown."""
    key = partial(Line2D, [], [], linestyle="", color=style.ink(style.SOFT))
    keys = [Line2D([], [], linewidth=5, color=colour, label=chip) for chip, colour in colours.items()]
    for name in dict.fromkeys(row["set"] for row in rows):
        marker, label = KINDS[name]
        keys.append(key(marker=marker, label=label))
    if any(row["grade"] != "A" for row in rows):
        keys.append(key(marker="o", fillstyle="none", label="hollow: with a caveat"))
    return keys
