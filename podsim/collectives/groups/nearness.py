"""Finding structure among chips that have no coordinates, from the distances between them."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from podsim.arrays import Bools, Floats, Ints
from podsim.compiled import kernel
from podsim.network import Topology

ROTATIONS = 200  # For each chip, after which the search for a ring settles for the best so far.
MOST_TIERS = 6  # The shortest distances that are tried as a cluster's reach. Each is a pass over all pairs.


def distances(topology: Topology, ranks: Ints) -> Floats:
    """The distance between every two of `ranks`. The fastest cable counts 1, and one of half its speed 2."""
    wiring = topology.wiring
    links = np.flatnonzero(wiring.bandwidth * wiring.is_ici)
    ends = (each[links].astype(np.int32) for each in (wiring.source, wiring.target))
    lengths = csr_array((wiring.bandwidth[links], tuple(ends)), (wiring.nodes, wiring.nodes))
    lengths.data = np.rint(16 * lengths.data.max() / lengths.data) / 16  # Sums of these are exact.
    found: Floats = dijkstra(lengths, indices=ranks)[:, ranks]
    return np.ascontiguousarray(np.minimum(found, 2 * found[np.isfinite(found)].max() + 1))


def tiers(distance: Floats) -> Ints | None:
    """The chips as [farthest tier, ..., nearest], if they form equal clusters, as those on one switch do."""
    order, sizes = np.arange(len(distance)), [1]
    for reach in np.unique(distance)[1 : 1 + MOST_TIERS]:
        count, cluster = connected_components(csr_array(distance <= reach), directed=False)
        if count == 1:
            break
        if (np.bincount(cluster) == len(distance) // count).all():
            order = order[np.argsort(cluster[order], kind="stable")]
            sizes.append(len(distance) // count)
    if len(sizes) == 1:
        return None
    sizes.append(len(distance))
    return order.reshape([outer // inner for outer, inner in zip(sizes[:0:-1], sizes[-2::-1], strict=True)])


def short_ring(distance: Floats) -> Ints:
    """The shortest ring found. The search ends once every step is to a nearest chip."""
    others = distance + np.diag(np.full(len(distance), np.inf))
    is_near = others <= others.min(axis=1, keepdims=True)
    is_near |= is_near.T
    chips, neighbours = np.nonzero(is_near)
    first = chips.searchsorted(np.arange(len(distance) + 1))
    draws = np.random.default_rng(0).integers(0, 2**30, ROTATIONS * len(distance))
    return _closed(
        _greedy(distance, is_near.sum(axis=1), first, neighbours), distance, is_near, first, neighbours, draws
    )


def _greedy(distance: Floats, exits: Ints, first: Ints, neighbours: Ints) -> Ints:
    """Always on to the nearest chip, and of those to the one with the fewest ways left to reach it."""
    order, passed = [0], np.zeros(len(distance))
    for _ in range(len(distance) - 1):
        here = order[-1]
        passed[here] = np.inf
        exits[neighbours[first[here] : first[here + 1]]] -= 1
        order.append(int(np.argmin((distance[here] + passed) * 16 * len(distance) + exits)))
    return np.array(order)


@kernel
def _closed(
    order: Ints, distance: Floats, is_near: Bools, first: Ints, neighbours: Ints, draws: Ints
) -> Ints:
    """Pósa's rotations: join one end of a long step to a neighbour, which moves the long step elsewhere."""
    count, best, gain, best_gain = len(order), order.copy(), 0.0, 0.0
    place = np.empty(count, np.int64)
    for at in range(count):
        place[order[at]] = at
    at = 0
    for draw in draws:
        passed = 0
        while passed < count and is_near[order[at], order[(at + 1) % count]]:
            at, passed = (at + 1) % count, passed + 1
        if passed == count:
            return order
        # The steps after `at` and after `other` give way to a step between those, and one between the next.
        side = draw % 2
        end = order[(at + side) % count]
        other = (place[neighbours[first[end] + draw // 2 % (first[end + 1] - first[end])]] - side) % count
        low, high = min(at, other), max(at, other)
        a, b, c, d = order[low], order[low + 1], order[high], order[(high + 1) % count]
        gain += distance[a, b] + distance[c, d] - distance[a, c] - distance[b, d]
        for turn in range((high - low) // 2):
            left, right = low + 1 + turn, high - turn
            order[left], order[right] = order[right], order[left]
            place[order[left]], place[order[right]] = left, right
        at = low if side else high
        if gain > best_gain:
            best, best_gain = order.copy(), gain
    return best
