"""How far apart chips are, and topologies side by side."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from podsim.network import Topology
from podsim.network.metrics.hops import hop_metrics, hops_from_chip
from podsim.network.topologies.torus import show_shape
from podsim.plots import style
from podsim.plots.pod import PodDrawing
from podsim.plots.side_by_side import panels

_MOST_BARS = 20  # With more distances, bars side by side are too thin, so lines are drawn.


def plot_histograms(topologies: Mapping[str, Topology], ax: Axes | None = None) -> Figure:
    """The share of pairs of chips at each distance."""
    figure, ax = style.axes(ax, (7.5, 3.6))
    metrics = {name: hop_metrics(topology) for name, topology in topologies.items()}
    farthest, width = max(each.diameter for each in metrics.values()), 0.8 / len(metrics)
    shapes = {show_shape(list(topology.slice_axes.values())) for topology in topologies.values()}
    style.title(ax, f"{shapes.pop()}: hops between chips" if len(shapes) == 1 else "Hops between chips")
    if not farthest:
        return style.nothing(ax, "there is only one chip")
    for index, (name, each) in enumerate(metrics.items()):
        hops = np.arange(1, each.diameter + 1)
        shares = 100 * np.divide(each.histogram[1:], sum(each.histogram))
        colour = style.palette()[index % len(style.PALETTE)]
        label = f"{style.label(name)}: mean {each.mean_hops:.2f}, diameter {each.diameter}"
        if farthest <= _MOST_BARS:
            ax.bar(hops + (index + 0.5) * width - 0.4, shares, width, color=colour, label=label)
        else:
            ax.stairs(shares, np.append(0, hops) + 0.5, color=colour, linewidth=1.8, label=label)
    ax.xaxis.set_major_locator(
        MaxNLocator(
            min(_MOST_BARS, style.labels_across(ax, len(str(farthest)))),
            integer=True,
            steps=[1, 2, 5, 10],
            min_n_ticks=1,
        )
    )
    ax.set(xlabel="Distance (hops)", ylabel="Pairs of chips (%)", xlim=(0.4, farthest + 0.6))
    ax.margins(y=0.25)
    style.legend(ax, place="inside")
    return figure


def plot_distances(
    topologies: Mapping[str, Topology], rank: int, axes: Sequence[Axes] | None = None
) -> Figure:
    """The hops from one chip to every other, on one colour scale."""
    figure, axes = panels(list(topologies.values()), axes, margins=False)
    distances = [hops_from_chip(topology, rank) for topology in topologies.values()]
    farthest = max(1, *(int(hops.max()) for hops in distances))
    scale = ScalarMappable(Normalize(-0.5, farthest + 0.5), style.heat().resampled(farthest + 1))
    for (name, topology), hops, ax in zip(topologies.items(), distances, axes, strict=True):
        pod = PodDrawing(topology, ax, margins=False)
        pod.tiles(scale.to_rgba(hops), hops)
        pod.faults()
        pod.legend()
        mean = hops.sum() / max(len(hops) - 1, 1)
        style.title(
            ax,
            style.shorten(name),
            f"from chip {rank} alone: {mean:.2f} hops on average, {hops.max()} at most",
        )
    style.colour_bars(scale, axes, f"Distance from chip {rank} (hops)", ticks=MaxNLocator(integer=True))
    return figure
