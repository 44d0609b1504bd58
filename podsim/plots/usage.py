"""When links were busy, and with whose traffic."""

import math
from itertools import chain, pairwise, repeat

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from podsim.arrays import Floats
from podsim.inputs.units import show_si
from podsim.plots import style
from podsim.plots.links import round_up
from podsim.plots.options import wanted
from podsim.plots.rounds import FEWEST_STARTS, TransferRounds
from podsim.results.links import LinkUse, Window

_BINS = 400  # About two pixels each.
_MOST_ROWS = 144  # With more links, a row would be too thin to see, so it stands for several.
_MOST_NAMED_ROWS, _MOST_NAMED_GROUPS, _MOST_BARS = 24, 18, 12  # Those whose labels fit.
_MOST_SWINGS = 20  # More rises and falls than this blur together, so whole rounds are averaged.


def plot_by_axis(use: LinkUse, link: int, window: Window | None, ax: Axes | None) -> Figure:
    """Each axis's mean utilisation over time, in front of that of one link.

    Where use rises and falls too often to follow, whole rounds are averaged, and a few are shown below.
    """
    edges, shares = use.over_time(window, _BINS)
    rounds = _crowded_rounds(use, edges, shares[:, link])
    below = None
    if rounds and ax is None:
        ax, below = style.panels((8.5, 5.4), 2)
    figure, ax = style.axes(ax, (8.5, 3.4))
    detail = "the mean over whole rounds; a narrower window shows each" if rounds else ""
    style.title(ax, f"{use.topology}: utilisation over time", detail)
    if not use.bytes.any():
        return style.nothing(ax, "no link carried anything")
    if rounds:
        starts = rounds.of_commonest(*edges[[0, -1]])
        edges, shares = rounds.means(use, *edges[[0, -1]])
    _draw_axes(ax, use, link, edges, shares)
    style.legend(ax)
    if below:
        first = (len(starts) - FEWEST_STARTS) // 4
        span = starts[first], starts[first + FEWEST_STARTS - 1]
        _draw_axes(below, use, link, *use.over_time(span, _BINS))
        below.set_title("Three rounds, close up" if wanted().title else "", fontsize="small")
        ax.axvspan(*np.interp(span, edges[[0, -1]], ax.get_xlim()), color=style.ink(), alpha=0.2, lw=0.5)
    return figure


def _crowded_rounds(use: LinkUse, edges: Floats, shares: Floats) -> TransferRounds | None:
    """The run's rounds, if there are too many to draw between `edges`."""
    if not use.bytes.any():
        return None
    rounds = TransferRounds(use.history, use.titles)
    count = len(rounds.of_commonest(*edges[[0, -1]]))
    swings = np.abs(np.diff(shares)).sum() / 2 / (shares.max() or 1)
    return rounds if count > _MOST_SWINGS or (count and swings > _MOST_SWINGS) else None


def _draw_axes(ax: Axes, use: LinkUse, link: int, edges: Floats, shares: Floats) -> None:
    times = style.time_span(ax, edges[0], edges[-1])(edges)
    name = ("busiest link\n" if link == use.busiest else "link ") + style.typeset(use.label(link))
    ax.stairs(100 * shares[:, link], times, fill=True, color=style.ink(0.2), label=name)
    means = use.by_axis(shares)
    colours = style.axis_colours(list(means))
    # Axes often run level, so each line is thinner than the one behind it.
    for (axis, mean), width in zip(means.items(), chain((3.4, 2.0, 1.0), repeat(1.2)), strict=False):
        label = f"mean of {style.axis_name(axis)} links"
        ax.stairs(100 * mean, times, baseline=None, label=label, color=colours[axis], lw=width)
    ax.set(ylabel="Link utilisation (%)", ylim=(0, 103 * round_up(ax.dataLim.ymax / 100)))


def plot_by_link(use: LinkUse, window: Window | None, ax: Axes | None) -> Figure:
    """A row for each link, by axis and direction. Where a row stands for several, it shows the busiest."""
    figure, ax = style.axes(ax, (8.5, 4.6))
    wiring = use.wiring
    edges, shares = use.over_time(window, _BINS)
    times = style.time_span(ax, edges[0], edges[-1])(edges)
    if not use.bytes.any():
        return style.nothing(ax, "no link carried anything")
    remarks = ["blank is idle"]
    if rounds := _crowded_rounds(use, edges, shares[:, use.busiest]):
        cuts, means = rounds.means(use, *edges[[0, -1]])
        shares = means[cuts.searchsorted((edges[:-1] + edges[1:]) / 2) - 1]
        remarks.insert(0, "the mean over whole rounds")
    links = wiring.present
    ways = 2 * wiring.kind[links] + (use.signed & (wiring.direction < 0))[links]
    groups = [links[ways == way] for way in np.unique(ways)]
    pooled = -(-len(links) // _MOST_ROWS)
    rows = [np.maximum.reduceat(shares[:, own], np.arange(0, len(own), pooled), axis=1).T for own in groups]
    if len(links) > _MOST_NAMED_ROWS:  # A group of few links is made tall enough for its label.
        least = sum(map(len, rows)) / _MOST_NAMED_GROUPS
        rows = [own.repeat(math.ceil(least / len(own)), axis=0) for own in rows]
    bounds = np.cumsum([0, *map(len, rows)])
    extent = (times[0], times[-1], bounds[-1], 0)
    cells = np.ma.masked_equal(100 * np.concatenate(rows), 0)
    norm = Normalize(0, 100 * round_up(shares.max()))
    image = ax.imshow(cells, style.heat(), norm, aspect="auto", interpolation="none", extent=extent)
    # The dividers lie behind the image, where they cannot hide a row, and go on into the margin.
    ax.hlines(bounds[1:-1], times[0], times[-1], color=style.ink(style.FAINT), linewidth=0.8, zorder=-1)
    ax.set_yticks(bounds, minor=True)
    ax.tick_params("y", which="minor", length=8)
    ax.tick_params("y", which="major", length=0, pad=7)
    if len(links) <= _MOST_NAMED_ROWS:
        names = [style.typeset(use.label(link)) for link in np.concatenate(groups)]
        ax.set_yticks(np.arange(len(links)) + 0.5, names, fontsize="small")
    else:
        names = [use.sign(own[0]) + style.axis_name(wiring.axis[own[0]]) for own in groups]
        ax.set_yticks([(low + high) / 2 for low, high in pairwise(bounds)], names)
    ax.set_ylabel("Links, by direction and source")
    if pooled > 1:
        remarks.insert(0, f"each row shows the busiest of {pooled} links")
    style.title(ax, f"{use.topology}: utilisation of every link", "; ".join(remarks))
    style.colour_bar(image, [ax], "Link utilisation (%)")
    return figure


def plot_traffic(use: LinkUse, link: int, ax: Axes | None) -> Figure:
    """The bytes that each operation put on one link."""
    totals = list(use.by_operation(link).items())
    if len(totals) > _MOST_BARS:
        rest = totals[_MOST_BARS - 1 :]
        totals[_MOST_BARS - 1 :] = [(f"{len(rest):,} others", sum(size for _, size in rest))]
    figure, ax = style.axes(ax, (7, 1.4 + 0.32 * max(len(totals), 2)))
    if not totals:
        return style.nothing(
            ax, "this link carried nothing" if use.bytes.any() else "no link carried anything"
        )
    names, sizes = zip(*totals, strict=True)
    unit, scale = style.si_unit(max(sizes), "B")
    bars = ax.barh(range(len(sizes)), np.divide(sizes, scale), 0.7, color=style.BLUE)
    ax.bar_label(bars, [f"{size / sum(sizes):.1%}" for size in sizes], padding=3, fontsize="small")
    ax.set_yticks(range(len(names)), style.labels(names))
    ax.set(xlabel=f"Bytes carried ({unit})", ylim=(max(len(sizes), 2) - 0.4, -0.6))
    ax.margins(x=0.12)
    share = use.shares[link]
    style.title(ax, f"Link {use.label(link)}", f"{show_si(sum(sizes), 'B')}, {share:.1%} of its capacity")
    return figure
