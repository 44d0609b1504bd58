"""The narrowest bisection of a small graph, by branch and bound.

The nodes take their sides in turn. What those yet to come must cut among themselves is known, as the same
search has been run on ever longer tails of the order. This is Russian doll search (Verfaillie, Lemaitre and
Schiex, AAAI 1996). A general integer solver takes many times as long, and fails on most dense graphs.
"""

import numpy as np

from podsim.arrays import Bools, Floats, Ints
from podsim.compiled import hot, kernel

MOST_STEPS = 4 * 10**7  # The search then gives up, and the narrowest known cut stands as an upper bound.
_UNSOLVED_SHARE = 0.25  # Tails that start this near the front cost more to solve than they save.


def narrowest(weights: Floats, is_chip: Bools, known: float) -> float | None:
    """The least weight that leaves a half of the chips, or None if the search runs out of steps.

    `weights[a, b]` is a whole number, for the links from a to b. Some half is `known` to have that much.
    """
    if np.array_equal(weights.sum(axis=0), weights.sum(axis=1)):
        weights = (weights + weights.T) / 2  # As much enters any half as leaves it. This gives better bounds.
    order = _clinging_order(weights + weights.T)
    weights, is_chip = weights[np.ix_(order, order)], is_chip[order]
    chips = np.append(np.cumsum(is_chip[::-1])[::-1], 0)  # In each tail.
    low, high, is_symmetric = chips[0] // 2, (chips[0] + 1) // 2, np.array_equal(weights, weights.T)
    # For each tail, and each number of its chips that are inside the half.
    least, steps = np.zeros((len(order) + 1, chips[0] + 1)), MOST_STEPS
    for first in reversed(range(len(order))):
        for inside in range(max(0, low - chips[0] + chips[first]), min(high, chips[first]) + 1):
            if is_symmetric and 2 * inside > chips[first]:
                least[first, inside] = least[first, chips[first] - inside]
            elif 0 < first < _UNSOLVED_SHARE * len(order):
                least[first, inside] = least[first + 1, max(0, inside - is_chip[first]) : inside + 1].min()
            else:
                halves = is_symmetric and 2 * inside == chips[first]
                least[first, inside], steps = _search(
                    weights, chips, least, first, inside, halves, known, steps
                )
                if not steps:
                    return None
    return float(least[0, low : high + 1].min())


def _clinging_order(weights: Floats) -> Ints:
    """Each node is the one most joined to those before it, so that a bad choice shows early."""
    order = [int(weights.sum(axis=1).argmax())]
    while len(order) < len(weights):
        joined = weights[order].sum(axis=0)
        joined[order] = -1
        order.append(int(joined.argmax()))
    return np.array(order)


@kernel
def _search(
    weights: Floats,
    chips: Ints,
    least: Floats,
    first: int,
    inside: int,
    halves: bool,
    best: float,
    steps: int,
) -> tuple[float, int]:
    """The least cut of the tail from `first`, if that is below `best`, and the `steps` that are left."""
    count = len(weights)
    # At each depth: the cut so far, the chips still to go inside, and what each side would cost each node.
    cuts, wanted, costs = np.zeros(count + 1), np.full(count + 1, inside), np.zeros((count + 1, 2, count))
    tried, regrets, node = np.zeros(count + 1, np.int64), np.empty(count + 1), first
    tried[first] = halves  # Equal `halves` can swap, so the first node need try only one side.
    while node >= first and steps:
        if tried[node] == 2:
            node -= 1
            continue
        side = int(costs[node, 1, node] < costs[node, 0, node]) ^ tried[node]  # 1 is inside.
        tried[node], steps, after = tried[node] + 1, steps - 1, node + 1
        cut, left = cuts[node] + costs[node, side, node], wanted[node] - side * (chips[node] - chips[after])
        if not 0 <= left <= chips[after]:
            continue
        for other in range(after, count):
            costs[after, 0, other] = costs[node, 0, other] + side * weights[node, other]
            costs[after, 1, other] = costs[node, 1, other] + (1 - side) * weights[other, node]
        if not _could_cost_less(costs[after], chips, after, left, best - cut - least[after, left], regrets):
            continue
        if after == count:
            best = cut
        else:
            node, cuts[after], wanted[after], tried[after] = after, cut, left, 0
    return best, steps


@hot
def _could_cost_less(
    costs: Floats, chips: Ints, first: int, inside: int, limit: float, regrets: Floats
) -> bool:
    """Whether the cut between a tail, with so many chips inside, and the nodes before it can be so small.

    Each node takes its cheaper side. If one side is then too full, the chips that lose least by it move.
    """
    total, surplus = 0.0, -inside
    for node in range(first, costs.shape[1]):
        total += min(costs[0, node], costs[1, node])
        surplus += (chips[node] - chips[node + 1]) * (costs[1, node] < costs[0, node])
    if total >= limit or not surplus:
        return total < limit
    count, full = 0, int(surplus > 0)
    for node in range(first, costs.shape[1]):
        regrets[count] = abs(costs[1, node] - costs[0, node])
        count += (chips[node] - chips[node + 1]) * ((costs[1, node] < costs[0, node]) == full)
    for moved in range(abs(surplus)):
        least = regrets[: count - moved].argmin()
        total += regrets[least]
        regrets[least] = regrets[count - moved - 1]
    return total < limit
