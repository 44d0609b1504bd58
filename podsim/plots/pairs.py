"""Whose bytes are on a link, on the map."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from podsim.arrays import Ints
from podsim.inputs.units import show_si
from podsim.plots import style
from podsim.plots.links import draw_links
from podsim.results.explain.senders import Senders
from podsim.results.phrases import percent

_COLOURS = (style.VERMILION, style.BLUE, style.ORANGE, style.PURPLE, style.SKY)


def plot_pairs(senders: Senders, links: Ints, ax: Axes | None) -> Figure:
    """The routes of the heaviest pairs. Where they share a link, it has the colour of the heaviest."""
    topology, found = senders.topology, senders.on(links)
    colours = np.tile(to_rgba(style.ink(style.FAINT)), (len(topology.wiring), 1))
    total = int(found.sizes.sum())
    keys: list[Patch] = []
    heaviest = found.heaviest(len(_COLOURS))
    for (source, target, names, size), colour in reversed(list(zip(heaviest, _COLOURS, strict=False))):
        name = f"{len(names):,} operations" if names[1:] else names[0]
        colours[senders.routes_over(links, source, target)] = to_rgba(colour)
        words = f"{source} -> {target}, {style.shorten(name)}: {show_si(size, 'B')} ({percent(size / total)})"
        keys.insert(0, Patch(color=colour, label=style.typeset(words, [style.shorten(name)])))
    pod = draw_links(topology, colours, ax, len(keys))
    # A small map has no room to explain its wiring too.
    pod.keys = keys + (pod.keys if pod.roomy or not ax else [])
    pod.circle(links, "this link")
    pod.legend()
    detail = f"{show_si(total, 'B')} in all" if total else "this link carried nothing"
    if rest := total - sum(size for *_, size in heaviest):
        detail += f"; {show_si(rest, 'B')} of it is from lighter pairs, which are not drawn"
    style.title(pod.ax, f"Whose bytes cross {senders.use.label(int(links[0]))}", detail)
    return pod.figure
