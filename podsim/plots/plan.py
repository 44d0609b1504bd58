"""A plan's choices: what a step takes, against what a chip gives."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from podsim.plots import style

TIMES = {"transformer": "Time for a step", "prefill": "Time to the first token", "decode": "Time for a token"}


def plot_plan(rows: Sequence[dict[str, Any]], kind: str, ax: Axes | None = None) -> Figure:
    """Each layout has a colour. Where the batches differ, a line joins them and each point shows its own."""
    figure, ax = style.axes(ax, (8, 4.5))
    rates, times = [row["chip_tokens_per_s"] for row in rows], [row["time_s"] for row in rows]
    colours = style.palette()
    for index, layout in enumerate(dict.fromkeys(row["layout"] for row in rows)):
        own = [(row["chip_tokens_per_s"], row["time_s"]) for row in rows if row["layout"] == layout]
        laps, place = divmod(index, len(colours))
        ax.scatter(
            *zip(*own, strict=True),
            color=colours[place],
            marker="osD^"[laps % 4],
            label=layout or "one device",
        )
    if len({row["batch"] for row in rows}) > 1:
        ax.plot(rates, times, color=style.GREY, linewidth=1, zorder=0)
        for row, point in zip(rows, zip(rates, times, strict=True), strict=True):
            ax.annotate(
                f"{row['batch']:,}", point, (-3, 6), textcoords="offset points", ha="right", fontsize="small"
            )
        ax.set(xscale="log", yscale="log")
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_minor_formatter(NullFormatter())
        style.title(ax, "The fastest layout for each batch", "Beside each point is its batch")
    else:
        style.title(ax, "")
    ax.set(xlabel="Tokens a second for each chip", ylabel=TIMES[kind])
    ax.xaxis.set_major_formatter(EngFormatter())
    ax.yaxis.set_major_formatter(EngFormatter("s"))
    ax.margins(0.08)
    style.legend(ax, place="inside")
    return figure
