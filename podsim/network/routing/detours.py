"""Shortest paths over the working links of any network, by breadth-first search."""

import numpy as np

from podsim.arrays import NONE, Bools, Ints, starts_of
from podsim.compiled import hot, kernel
from podsim.network.routing.routes import Routes
from podsim.network.wiring import Wiring


def hops_from(wiring: Wiring, node: int) -> Ints:
    """The hops from `node` to every node, or -1 where no working links within its slice lead."""
    return search(wiring.first, wiring.reach, int(node))[0]


def avoid_dead_cables(wiring: Wiring, routes: Routes, sources: Ints, targets: Ints) -> Routes:
    """Give each pair that would cross a dead cable the shortest routes that do not."""
    broken = pairs_over(routes, wiring.reach < 0)
    if not len(broken):
        return routes
    broken = broken[np.argsort(sources[broken], kind="stable")]
    detours = shortest_routes(wiring, sources[broken], targets[broken])
    return Routes.gathered([(np.arange(len(sources)), routes), (broken, detours)])


def pairs_over(routes: Routes, links: Bools) -> Ints:
    """The pairs with a route that crosses one of `links`. The routes must be in order."""
    crossing = np.searchsorted(routes.starts, np.flatnonzero(links[routes.links]), "right") - 1
    return np.unique(np.searchsorted(routes.first, crossing, "right") - 1)


def shortest_routes(wiring: Wiring, sources: Ints, targets: Ints) -> Routes:
    """For each pair, a shortest route over each link by which one can arrive. Group pairs by source."""
    ends = sources.astype(np.int64), targets.astype(np.int64)
    counts, hops, links = _trace(wiring.first, wiring.reach, *ends)
    return Routes(starts_of(counts)[:-1], counts, starts_of(hops.repeat(counts)), links)


@kernel
def search(first: Ints, reach: Ints, node: int) -> tuple[Ints, Ints]:
    """The hops from `node` to each node, and those that it reaches, nearest first."""
    hops, queue = np.full(len(first) - 1, NONE, np.int32), np.empty(len(first) - 1, np.int32)
    hops[node], queue[0] = 0, node
    done, queued = 0, 1
    while done < queued:
        here = queue[done]
        done += 1
        for link in range(first[here], first[here + 1]):
            there = reach[link]
            if there != NONE and hops[there] == NONE:
                hops[there], queue[queued] = hops[here] + 1, there
                queued += 1
    return hops, queue[:queued]


@kernel
def _trace(first: Ints, reach: Ints, sources: Ints, targets: Ints) -> tuple[Ints, Ints, Ints]:
    """Each pair's number of routes and their length, and the links of all the routes."""
    counts, lengths = np.empty(len(sources), np.int64), np.empty(len(sources), np.int64)
    links, end = np.empty(0, np.int32), 0
    nearer = np.empty(len(reach), np.int64)
    for pair in range(len(sources)):
        if pair == 0 or sources[pair] != sources[pair - 1]:
            hops, _ = search(first, reach, sources[pair])
        counts[pair] = _find_nearer(first, reach, hops, targets[pair], nearer)
        lengths[pair] = hops[targets[pair]]
        needed = end + counts[pair] * lengths[pair]
        if needed > len(links):
            links = np.concatenate((links, np.empty(needed, np.int32)))
        for turn in range(counts[pair]):
            # The route is traced back from the target. Each takes another turn where there is a choice.
            node, end = targets[pair], end + lengths[pair]
            for hop in range(end - 1, end - 1 - lengths[pair], -1):
                before = nearer[turn % _find_nearer(first, reach, hops, node, nearer)]
                links[hop], node = _link_between(first, reach, before, node), before
    return counts, lengths, links[:end]


@hot
def _find_nearer(first: Ints, reach: Ints, hops: Ints, node: int, nearer: Ints) -> int:
    """List in `nearer` the neighbours of `node` that are a hop closer to the source, and count them."""
    count = 0
    for link in range(first[node], first[node + 1]):
        if reach[link] != NONE and hops[reach[link]] < hops[node]:
            nearer[count] = reach[link]
            count += 1
    return count


@hot
def _link_between(first: Ints, reach: Ints, source: int, target: int) -> int:
    link = int(first[source])
    while reach[link] != target:
        link += 1
    return link
