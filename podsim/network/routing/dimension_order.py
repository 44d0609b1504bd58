"""The router that real tori use: a shortest path along x, then y, then z and so on."""

import math
from collections.abc import Iterable

import numpy as np

from podsim.arrays import NONE, Ints
from podsim.compiled import hot, kernel
from podsim.network.routing.detours import avoid_dead_cables
from podsim.network.routing.routes import Messages, Routes
from podsim.network.topologies.torus import as_torus
from podsim.network.topology import Topology


class DimensionOrder:
    """A message is shared among moves that are equally short. Routes go round dead cables."""

    is_reversible = True

    def __init__(self, topology: Topology) -> None:
        self.torus = torus = as_torus(topology, "dimension-order routing")
        self.is_uniform = not torus.has_dead_cables
        self.ordered_legs = int(not torus.has_dead_cables)
        # Pairs with the same gap between their coordinates have the same moves, so each gap gets a number.
        self.gap_shape = tuple(2 * size - 1 for size in torus.shape)
        self.codes = np.ravel_multi_index(tuple(torus.coordinates.T), self.gap_shape)
        self.first_move = np.full(math.prod(self.gap_shape), NONE)
        self.move_counts = np.empty_like(self.first_move)
        self.moves = np.empty((0, len(torus.shape)), np.int64)

    def routes(self, sources: Ints, targets: Ints) -> Routes:
        wiring, sources = self.torus.wiring, sources.astype(np.int64, copy=False)
        routes = Routes(*_walk(sources, *self._moves(sources, targets), wiring.first, wiring.target))
        return avoid_dead_cables(wiring, routes, sources, targets) if self.torus.has_dead_cables else routes

    def link_bytes(self, batches: Iterable[Messages]) -> Ints:
        """The bytes on every link of a healthy torus, in a time that does not grow with the routes' length.

        Messages are first added up by straight stretch: one chip, one port, and a number of hops.
        """
        torus = self.torus
        ports = 2 * len(torus.shape)
        ends = np.empty((max(torus.shape) + 1, torus.chips, ports), np.int32)
        ends[0] = np.arange(torus.chips)[:, None]
        for hops in range(1, len(ends)):
            ends[hops] = np.take_along_axis(torus.neighbours, ends[hops - 1], axis=0)
        stretches = np.zeros(ends.shape, np.int64)
        for sources, targets, sizes in batches:
            _add_stretches(sources, sizes, *self._moves(sources, targets), ends, stretches)

        totals = np.zeros(len(torus.wiring), np.int64)
        # What goes more than n hops from a chip crosses the link n places on.
        for chips, passing in zip(ends, stretches[:0:-1].cumsum(axis=0)[::-1], strict=False):
            used = passing > 0
            totals[(torus.wiring.first[chips] + np.arange(ports))[used]] += passing[used]
        return totals

    def _moves(self, sources: Ints, targets: Ints) -> tuple[Ints, Ints, Ints]:
        """Each pair's first row and its number of rows in a table of moves, and that table."""
        gaps = self.codes[targets] - self.codes[sources] + len(self.first_move) // 2
        if len(new := gaps[self.first_move[gaps] == NONE]):
            new = np.unique(new)
            # Many at once come from an all-to-all, which will need the rest.
            self._learn(
                new if 2 * len(new) < self.torus.slice_chips else np.flatnonzero(self.first_move == NONE)
            )
        return self.first_move[gaps], self.move_counts[gaps], self.moves

    def _learn(self, gaps: Ints) -> None:
        by_axis = np.array(np.unravel_index(gaps, self.gap_shape)).T - self.torus.shape + 1
        moves, counts = self.torus.shortest_moves(by_axis)
        self.first_move[gaps], self.move_counts[gaps] = len(self.moves) + counts.cumsum() - counts, counts
        self.moves = np.concatenate([self.moves, moves])


@kernel
def _walk(
    sources: Ints, first_move: Ints, counts: Ints, moves: Ints, first_link: Ints, target: Ints
) -> tuple[Ints, Ints, Ints, Ints]:
    """Make each pair's moves from its source, and give the fields of `Routes`."""
    first, starts = np.empty(len(sources), np.int64), np.empty(counts.sum() + 1, np.int64)
    route = starts[0] = 0
    for pair in range(len(sources)):
        first[pair] = route
        for move in range(first_move[pair], first_move[pair] + counts[pair]):
            hops = 0
            for axis in range(moves.shape[1]):
                hops += abs(moves[move, axis])
            starts[route + 1] = starts[route] + hops
            route += 1

    links, hop = np.empty(starts[-1], np.int32), np.uint64(0)
    for pair in range(len(sources)):
        for move in range(first_move[pair], first_move[pair] + counts[pair]):
            chip = np.uint32(sources[pair])
            for axis in range(moves.shape[1]):
                port = 2 * axis + (moves[move, axis] < 0)
                for _ in range(abs(moves[move, axis])):
                    link = np.uint32(first_link[chip] + port)
                    links[hop], chip = link, np.uint32(target[link])
                    hop += np.uint64(1)
    return first, counts, starts, links


@kernel
def _add_stretches(
    sources: Ints, sizes: Ints, first_move: Ints, counts: Ints, moves: Ints, ends: Ints, stretches: Ints
) -> None:
    for pair, count in enumerate(counts):
        for turn in range(count):
            chip, part = sources[pair], part_of(sizes[pair], turn, count)
            for axis in range(moves.shape[1]):
                move = moves[first_move[pair] + turn, axis]
                stretch = abs(move), chip, 2 * axis + (move < 0)
                stretches[stretch] += part
                chip = ends[stretch]


@hot
def part_of(size: int, turn: int, count: int) -> int:
    """The bytes that one of a message's `count` routes takes."""
    return size if count == 1 else (size + turn) // count
