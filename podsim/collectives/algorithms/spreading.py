"""The compiled search behind `gossip`: which chunks cross which link in which round."""

from typing import NamedTuple

import numpy as np

from podsim.arrays import NONE, Floats, Ints
from podsim.compiled import helper, kernel

# Seconds added to a link whose source lacks a chunk. A branch there would be mispredicted half the time.
UNOFFERED = 1e300


class Inlets(NamedTuple):
    """The links into node s are `first[s]` to `first[s + 1]`."""

    first: Ints
    sources: Ints
    byte_times: Floats
    """The seconds that each link takes for a byte."""
    order: Ints
    """The chunk in each column of `since`, shuffled. In order, like ones would crowd the same links."""


@kernel
def spread_once(inlets: Inlets, since: Ints, turn: int, limit: float, chunks: Ints, counts: Ints) -> None:
    """Round `turn`, in which no link is busy for over `limit`.

    `since[node, column]` is the first round in which a node can send a chunk. This fills `counts` for each
    link, and the start of `chunks` with what the links carry, one link after another.
    """
    taken, done = np.empty((np.diff(inlets.first).max(), since.shape[1]), np.int32), 0
    for node in range(len(since)):
        own = slice(inlets.first[node], inlets.first[node + 1])
        sources, byte_times, carried = inlets.sources[own], inlets.byte_times[own], counts[own]
        ends = byte_times.copy()  # When each link would end with one more chunk.
        for column in _rarest_first(since, node, sources, np.int16(turn)):
            best, soonest = NONE, limit
            for link, source in enumerate(sources):
                end = ends[link] + UNOFFERED * (since[np.uint32(source), column] > turn)
                best, soonest = link if end < soonest else best, min(end, soonest)
            if best != NONE:
                since[node, column], taken[best, carried[best]] = turn + 1, inlets.order[column]
                carried[best] += 1
                ends[best] = (carried[best] + 1) * byte_times[best]
                if ends[best] >= limit and ends.min() >= limit:
                    break
        for link, count in enumerate(carried):
            for chunk in taken[link, :count]:
                chunks[done] = chunk
                done += 1


@helper
def _rarest_first(since: Ints, node: int, sources: Ints, turn: np.int16) -> Ints:
    """The columns that a node lacks and is offered. Those with the least choice of link come first."""
    # The loops over all columns have no branches, which would take most of the time.
    offers, own = np.zeros(since.shape[1], np.int16), since[node]
    for source in sources:
        theirs = since[source]
        for column in range(len(offers)):
            offers[column] += (theirs[column] <= turn) & (own[column] > turn)
    found, count = np.empty(len(offers), np.uint32), np.uint64(0)
    for column in range(len(offers)):
        found[count] = column
        count += np.uint64(offers[column] > 0)
    starts = np.zeros(len(sources) + 2, np.int64)
    for column in found[:count]:
        starts[offers[column] + 1] += 1
    starts, wanted = np.cumsum(starts), np.empty(count, np.uint32)
    for column in found[:count]:
        wanted[starts[offers[column]]] = column
        starts[offers[column]] += 1
    return wanted
