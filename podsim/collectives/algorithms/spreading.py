"""The compiled search behind `gossip`: which chunks cross which link in which round."""

from typing import NamedTuple

import numpy as np

from podsim.arrays import NONE, Floats, Ints
from podsim.compiled import helper, kernel


class Inlets(NamedTuple):
    """The links into node s are `first[s]` to `first[s + 1]`."""

    first: Ints
    sources: Ints
    byte_times: Floats
    """The seconds that each link takes for a byte."""
    order: Ints
    """The chunks, shuffled. Taken as numbered, like ones would come together and crowd the same links."""


@kernel
def spread_once(inlets: Inlets, since: Ints, turn: int, limit: float, chunks: Ints, counts: Ints) -> None:
    """Round `turn`, in which no link is busy for over `limit`.

    `since[node, chunk]` is the first round in which a node can send a chunk. This fills `counts` for each
    link, and the start of `chunks` with what the links carry, one link after another.
    """
    nodes, total = since.shape
    offers, chosen, done = np.empty(total, np.int16), np.empty(total, np.int32), 0
    for node in range(nodes):
        low, high = inlets.first[node], inlets.first[node + 1]
        offers[:] = 0
        for link in range(low, high):
            theirs = since[inlets.sources[link]]
            for chunk in range(total):
                offers[chunk] += theirs[chunk] <= turn
        wanted = _rarest_first(offers, since[node], turn, high - low, inlets.order)
        for index, chunk in enumerate(wanted):
            best, soonest = NONE, limit
            for link in range(low, high):
                end = (counts[link] + 1) * inlets.byte_times[link]
                if end < soonest and since[inlets.sources[link], chunk] <= turn:
                    best, soonest = link, end
            chosen[index] = best
            if best != NONE:
                counts[best] += 1
                since[node, chunk] = turn + 1
        places = done + np.cumsum(counts[low:high]) - counts[low:high]
        for index, chunk in enumerate(wanted):
            if chosen[index] != NONE:
                chunks[places[chosen[index] - low]] = chunk
                places[chosen[index] - low] += 1
                done += 1


@helper
def _rarest_first(offers: Ints, since: Ints, turn: int, most: int, order: Ints) -> Ints:
    """The chunks that a node lacks and is offered. Those with the least choice of link come first."""
    starts = np.zeros(most + 2, np.int64)
    for chunk in range(len(offers)):
        if offers[chunk] and since[chunk] > turn:
            starts[offers[chunk] + 1] += 1
    starts = np.cumsum(starts)
    wanted = np.empty(starts[-1], np.int32)
    for chunk in order:
        if offers[chunk] and since[chunk] > turn:
            wanted[starts[offers[chunk]]] = chunk
            starts[offers[chunk]] += 1
    return wanted
