"""A profile's measured times beside podsim's."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator

from podsim.plots import style
from podsim.results.tables import Rows

NOTABLE = 1e-3  # The least share of the time for which a kind gets bars.


def plot_profile(kinds: Rows, ops: Rows, furthest: Rows) -> Figure:
    """`ops` are those that podsim predicts, and `furthest` those of them to be named."""
    bars, points = style.panels((10, 4.2), columns=2)
    whole = sum(row["measured_s"] for row in kinds)
    _bars(bars, [row for row in kinds if row["measured_s"] >= NOTABLE * whole])
    if ops := [row for row in ops if row["measured_s"]]:
        _points(points, ops, furthest)
    else:
        style.nothing(points, "podsim can predict none of these operations")
    return bars.figure.figure


def _bars(ax: Axes, kinds: Rows) -> None:
    places, remarks = np.arange(len(kinds)), {"kept": " (not predicted)", "hidden": " (upper bound)"}
    predicted = [0 if row["basis"] == "kept" else row["predicted_s"] for row in kinds]
    ax.barh(places - 0.2, [row["measured_s"] for row in kinds], 0.4, color=style.GREY, label="measured")
    ax.barh(places + 0.2, predicted, 0.4, color=style.BLUE, label="predicted")
    ax.set_yticks(places, [row["kind"] + remarks.get(row["basis"], "") for row in kinds])
    ax.invert_yaxis()
    ax.xaxis.set_major_formatter(EngFormatter("s"))
    ax.locator_params("x", nbins=5)
    ax.set_xlabel("Time on one device")
    style.legend(ax, place="inside")
    style.title(ax, "Each kind")


def _points(ax: Axes, ops: Rows, furthest: Rows) -> None:
    """Points below the diagonal took longer than the hardware allows."""
    for kind, colour in zip(dict.fromkeys(row["kind"] for row in ops), 2 * style.palette(), strict=False):
        x, y = ([row[key] for row in ops if row["kind"] == kind] for key in ("measured_s", "predicted_s"))
        ax.scatter(x, y, s=18, color=colour, alpha=0.7, linewidths=0, label=kind)
    times = [row[key] for row in ops for key in ("measured_s", "predicted_s")]
    ends = max(min(times), 1e-4 * max(times)) / 2, max(times) * 2  # Shorter operations hardly count.
    ax.plot(ends, ends, color=style.GREY, linewidth=1, zorder=0)
    ax.set(xscale="log", yscale="log", xlim=ends, ylim=ends, xlabel="Measured time", ylabel="Predicted time")
    named = []
    for number, slow in enumerate(furthest, start=1):
        row = next(row for row in ops if (row["module"], row["name"]) == (slow["module"], slow["name"]))
        point = row["measured_s"], row["predicted_s"]
        ax.annotate(str(number), point, (5, -7), textcoords="offset points", fontsize="small")
        named.append(f"{number}  {style.label(row['name'])}")
    if named:
        words = "\n".join(["Most time lost:", *named])
        ax.text(0.98, 0.03, words, transform=ax.transAxes, ha="right", ma="left", fontsize="small")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(LogLocator(numticks=6))
        axis.set_major_formatter(EngFormatter("s"))
        axis.set_minor_formatter("")
    style.legend(ax, place="below")
    style.title(ax, "Each operation, over all its calls")
