"""The explorer's link use over time. Like the history, it holds the copied rounds of a loop only once."""

from typing import Any

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.fabric.usage import Usage
from podsim.players.explorer.packing import pack, size_of
from podsim.results.links import LinkUse

MOST_FRAMES, MOST_CELLS, MOST_BYTES = 50_000, 12_000_000, 5_000_000  # They keep the page quick to open.
FULL = 250  # The level of a link that is never idle.


def usage_data(use: LinkUse) -> dict[str, Any]:
    """In frame f, from `edges[f]` to the next, a link is at `levels[curve, f] / FULL` of its bandwidth."""
    history, usage = use.history, use.history.usage
    count, links = len(usage.starts) - 1, np.arange(len(use.wiring))
    # One more curve stands for the links that have none.
    curves = np.minimum(links if history.link_curves is None else history.link_curves, count)
    end = history.time - min(sum(period * copies for _, period, copies in own) for own in history.copied)
    lists = np.append(np.zeros(count, int) if history.curve_copies is None else history.curve_copies, 0)
    frames = min(MOST_FRAMES, MOST_CELLS // (count + 1))
    while True:
        edges = _edges(usage, max(1, end), frames)
        shares = _shares(usage, edges)
        levels = pack(np.ceil(FULL * shares - 0.01).clip(0, FULL), "uint8")
        if size_of(levels) <= MOST_BYTES:
            break
        frames = int(0.9 * len(edges) * MOST_BYTES / size_of(levels))
    wiring, working = use.wiring, use.wiring.bandwidth > 0
    members = [curves[working & (wiring.kind == kind)] for kind in range(len(wiring.kinds))]
    weights = [np.bincount(own, minlength=count + 1) / max(1, len(own)) for own in members]
    # An axis's mean is a sum, with a term for the curves of each list of copies.
    means = [[(own * (lists == number)) @ shares for number in range(len(history.copied))] for own in weights]
    return {
        "full": FULL,
        "copied": history.copied,
        "edges": pack(edges, "float64", steps=True),
        "curves": pack(curves, "int32", steps=True),
        "lists": pack(lists, "int32", steps=True),
        "levels": levels,
        "means": [[pack(term, "float32") for term in mean] for mean in means],
    }


def _edges(usage: Usage, end: int, most: int) -> Ints:
    """Every change of rate or, if those are too many, some spread over the changes and some over time."""
    changes = np.unique(np.append(usage.times, [0, end]))
    if len(changes) <= most:
        return changes
    spread = np.linspace(0, 1, max(2, most // 2))
    picked = changes[np.rint(spread * (len(changes) - 1)).astype(int)]
    return np.union1d(picked, changes[changes.searchsorted(spread * end).clip(max=len(changes) - 1)])


def _shares(usage: Usage, edges: Ints) -> Floats:
    """As [curve, frame]."""
    if not len(usage.times):
        return np.zeros((len(usage.starts), len(edges) - 1))
    from podsim.results.curves import as_simulated

    return np.pad(np.diff(as_simulated(usage, edges.astype(float))) / np.diff(edges), [(0, 1), (0, 0)])
