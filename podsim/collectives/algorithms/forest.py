"""Spanning trees from one root that share no link, so that a broadcast can use all of a chip's links."""

from collections import deque

import numpy as np

from podsim.arrays import NONE, Ints
from podsim.collectives.groups.cables import Cables

MOST_TREES = 64  # Bounds the time to grow them, and the number of messages.
TREE_COST = 0.01  # Each further tree must add this share to the rate, as it adds messages and depth.


def disjoint_trees(cables: Cables, root: int) -> Ints:
    """Each node's parent, as [tree, node]. A link that is twice as fast as others takes twice the trees."""
    capacity, count = _capacities(cables)
    forest = _Forest(cables, root, capacity, count)
    for _ in range(cables.nodes - 1):
        for tree in range(count):
            forest.grow(tree)
    links = np.array(forest.link_to)
    return np.where(links == NONE, NONE, cables.sources[links])


def _capacities(cables: Cables) -> tuple[Ints, int]:
    """How many trees each link can take, and how many the chip with the least capacity can receive."""

    def plan(unit: float) -> tuple[float, Ints, int]:
        capacity = np.floor(cables.rates / unit + 1e-9).astype(int)
        count = min(int(np.bincount(cables.targets, capacity).min()), MOST_TREES)
        return count * unit / (1 + TREE_COST * count), capacity, count

    rates = np.unique(np.quantile(cables.rates, np.linspace(0, 1, 9), method="lower"))
    return max((plan(rate / parts) for rate in rates for parts in (1, 2, 3)), key=lambda each: each[0])[1:]


class _Forest:
    """The trees grow in turn, breadth first, by one link at a time."""

    def __init__(self, cables: Cables, root: int, capacity: Ints, count: int) -> None:
        self.capacity: list[int] = capacity.tolist()
        self.root, self.rates = root, cables.rates.tolist()
        self.sources, self.targets = cables.sources.tolist(), cables.targets.tolist()
        self.leaving = [each.tolist() for each in np.split(np.arange(len(capacity)), cables.first[1:-1])]
        self.entering: list[list[int]] = [[] for _ in range(cables.nodes)]
        for link, target in enumerate(self.targets):
            self.entering[target].append(link)
        self.link_to = [[NONE] * cables.nodes for _ in range(count)]
        self.offered: list[deque[int]] = [deque(self.leaving[root]) for _ in range(count)]
        self.full: list[list[int]] = [[] for _ in range(count)]  # Links that a tree wanted, and others had.

    def grow(self, tree: int) -> None:
        link = self._next_link(tree)
        self.capacity[link] -= 1
        self.link_to[tree][self.targets[link]] = link
        self.offered[tree] += self.leaving[self.targets[link]]

    def _next_link(self, tree: int) -> int:
        while self.offered[tree]:
            link = self.offered[tree].popleft()
            if not self._has(tree, self.targets[link]):
                if self.capacity[link] > 0:
                    return link
                self.full[tree].append(link)
        wanted = self.full[tree] = [
            link for link in self.full[tree] if not self._has(tree, self.targets[link])
        ]
        for link in wanted:
            if self.capacity[link] > 0 or self._vacate(link):
                return link
        # The network has a narrower cut than any one chip's links, or the trees have blocked each other.
        return max(wanted, key=lambda link: (self.capacity[link], self.rates[link]))

    def _vacate(self, link: int) -> bool:
        """Have a tree that uses `link` reach its target by another, if one can."""
        target = self.targets[link]
        for tree, link_to in enumerate(self.link_to):
            if link_to[target] == link:
                for other in self.entering[target]:
                    if self.capacity[other] > 0 and self._reaches_without(tree, self.sources[other], target):
                        link_to[target] = other
                        self.capacity[other] -= 1
                        self.capacity[link] += 1
                        return self.capacity[link] > 0
        return False

    def _has(self, tree: int, node: int) -> bool:
        return node == self.root or self.link_to[tree][node] != NONE

    def _reaches_without(self, tree: int, node: int, avoided: int) -> bool:
        while node != avoided and self.link_to[tree][node] != NONE:
            node = self.sources[self.link_to[tree][node]]
        return node == self.root
