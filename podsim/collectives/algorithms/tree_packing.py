"""The compiled search behind `spanning_trees`: Prim's algorithm, again and again, on the links' loads."""

import heapq
from typing import NamedTuple, Self

import numpy as np

from podsim.arrays import NONE, Floats, Ints
from podsim.compiled import helper, hot, kernel
from podsim.network import Topology

DEPTH_COST = 0.3  # A level of depth weighs as much as this many chunks on a link. Deep trees fill slowly.
SOFTNESS = 16  # In chunks. Among an edge's links, those that are within so much of the busiest count too.


class Growth(NamedTuple):
    """How each kind of tree can grow, as [kind, ...]: from chip c over `edges[first[c] : first[c + 1]]`."""

    first: Ints
    edges: Ints
    tails: Ints
    heads: Ints
    """By edge, the chip that it grows from and the chip that it reaches."""

    @classmethod
    def of(cls, tails: Ints, heads: Ints, chips: int) -> Self:
        first = np.array([np.sort(each).searchsorted(np.arange(chips + 1)) for each in tails])
        return cls(first, np.argsort(tails, kind="stable"), tails.copy(), heads.copy())


class EdgeCosts(NamedTuple):
    """A chunk on edge e keeps each of `links[first[e] : first[e + 1]]` busy for its entry in `times`."""

    first: Ints
    links: Ints
    times: Floats
    """In units of a chunk's time on a usual link."""
    least: float
    """What each chunk must add to the time of the busiest link."""

    @classmethod
    def of(cls, topology: Topology, sources: Ints, targets: Ints, seconds_per_byte: float) -> Self:
        """`sources` and `targets` are ranks, as [edge, group]. Routes may be split, or go round faults."""
        from scipy.sparse import csr_array

        routes = topology.routes(sources.ravel(), targets.ravel()).in_order()
        pair = np.arange(sources.size).repeat(routes.counts).repeat(np.diff(routes.starts))
        seconds = 1 / (routes.counts[pair] * topology.wiring.bandwidth[routes.links])
        table = csr_array((seconds, (pair // sources.shape[1], routes.links)))
        usual = np.median(np.maximum.reduceat(table.data, table.indptr[:-1]))
        return cls(
            table.indptr.astype(np.int64),
            table.indices.astype(np.int64),
            table.data / usual,
            seconds_per_byte / usual,
        )


@kernel
def pack(growth: Growth, costs: EdgeCosts, roots: Ints) -> tuple[Ints, Ints]:
    """Each chip's parent and depth, as [kind of tree, chunk, chip]."""
    shape = len(growth.first), len(roots), growth.first.shape[1] - 1
    parents, depths = np.full(shape, NONE, np.int32), np.full(shape, NONE, np.int32)
    busy = np.zeros(costs.links.max() + 1)
    for chunk, root in enumerate(roots):
        for kind in range(len(growth.first)):
            depths[kind, chunk, root] = 0
            _grow(
                growth,
                kind,
                root,
                costs,
                chunk * costs.least,
                busy,
                parents[kind, chunk],
                depths[kind, chunk],
            )
    return parents, depths


@helper
def _grow(
    growth: Growth,
    kind: int,
    chip: int,
    costs: EdgeCosts,
    floor: float,
    busy: Floats,
    parents: Ints,
    depths: Ints,
) -> None:
    """One tree, from `chip`. `busy` is how long each link sends for the trees so far.

    Some link must send for `floor` in any case, so links with less are all as good, and depth decides.
    """
    first, edges, tails, heads = (
        growth.first[kind],
        growth.edges[kind],
        growth.tails[kind],
        growth.heads[kind],
    )
    offers = [(0.0, 0) for _ in range(0)]  # Numba needs the type of an empty list.
    for _ in range(len(parents) - 1):
        for edge in edges[first[chip] : first[chip + 1]]:
            if depths[heads[edge]] == NONE:
                heapq.heappush(
                    offers, (max(floor, _price(costs, busy, edge)) + DEPTH_COST * depths[chip], edge)
                )
        edge = heapq.heappop(offers)[1]
        while depths[heads[edge]] != NONE:
            edge = heapq.heappop(offers)[1]
        chip = heads[edge]
        parents[chip], depths[chip] = tails[edge], depths[tails[edge]] + 1
        for entry in range(costs.first[edge], costs.first[edge + 1]):
            busy[costs.links[entry]] += costs.times[entry]


@hot
def _price(costs: EdgeCosts, busy: Floats, edge: int) -> float:
    """A soft maximum of how long its links would send, so that an edge with a detour costs more."""
    price = -np.inf
    for entry in range(costs.first[edge], costs.first[edge + 1]):
        own = (busy[costs.links[entry]] + costs.times[entry]) / SOFTNESS + np.log(costs.times[entry])
        price = np.logaddexp(price, own)
    return SOFTNESS * price
