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
    """The routes of the heaviest pairs. Where they share a link, it has the colour of the heaviest.

    A pair that heavier ones would hide altogether is drawn as an outline.
    """
    topology, found = senders.topology, senders.on(links)
    colours = np.tile(to_rgba(style.ink(style.FAINT)), (len(topology.wiring), 1))
    total, heaviest = int(found.sizes.sum()), found.heaviest(len(_COLOURS))
    keys, hidden, taken = [], [], np.zeros(len(colours), bool)
    for (source, target, names, size), colour in zip(heaviest, _COLOURS, strict=False):
        route = np.isin(np.arange(len(colours)), senders.routes_over(links, source, target))
        if not (is_seen := bool((route & ~taken).any())):
            hidden.append((route, colour))
        colours[route & ~taken], taken = to_rgba(colour), taken | route
        name = style.shorten(f"{len(names):,} operations" if names[1:] else names[0])
        words = f"{source} -> {target}, {name}: {show_si(size, 'B')} ({percent(size / total)})"
        keys.append(Patch(color=colour, fill=is_seen, label=style.typeset(words, [name])))
    pod = draw_links(topology, colours, ax, (0, senders.use.time), len(keys))
    # Longer routes go underneath with wider lines, so that outlines cannot hide each other either.
    for index, (route, colour) in enumerate(sorted(hidden, key=lambda each: -each[0].sum())):
        pod.outline(route, colour, weight=1.5 * (len(hidden) - index))
    # A small map has no room to explain its wiring too.
    pod.keys = [*keys, *(pod.keys if pod.roomy or not ax else [])]
    pod.circle(links, "this link")
    pod.legend()
    detail = f"{show_si(total, 'B')} in all" if total else "this link carried nothing"
    if rest := total - sum(size for *_, size in heaviest):
        detail += f"; {show_si(rest, 'B')} of it is from lighter pairs, which are not drawn"
    style.title(pod.ax, f"Whose bytes cross {senders.use.label(int(links[0]))}", detail)
    return pod.figure
