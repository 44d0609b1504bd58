"""The routes that `balanced` does not look up in a table: those of rings, and of traffic along one axis.

A table suits a uniform all-to-all. It would move such traffic off its links even where no fault is near.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from podsim.arrays import Bools, Floats, Ints, runs_of
from podsim.network.faults.cables import split_slice
from podsim.network.routing.detours import pairs_over, shortest_routes
from podsim.network.routing.dimension_order import DimensionOrder
from podsim.network.routing.routes import Routes
from podsim.network.topologies.torus import Torus
from podsim.network.topology import Topology
from podsim.network.wiring import Wiring

MOST_GRID_CHIPS = 5_000  # A table's size is the square of this. A larger grid has fixed routes for all pairs.
MOST_STRAIGHT = 32  # Places along an axis. Only on a very long one are there too many pairs to fix them all.
MOST_KEPT = 64  # The most parts of a message that a slow cable keeps. Each is a route of its own.
NEARLY_HEALTHY = 0.98  # Such a cable keeps them all, as a detour would cost more latency than it saves.


class Direct:
    """On a graph, neighbours use the cables between them, unless one of their own others is faster."""

    def __init__(self, topology: Topology) -> None:
        wiring = self.wiring = topology.wiring
        self.slice_chips = topology.slice_chips
        fastest = np.maximum.reduceat(wiring.bandwidth * wiring.is_ici, wiring.first[:-1])
        links = np.flatnonzero(wiring.is_ici & (np.maximum(wiring.source, wiring.target) < topology.chips))
        keys = self._keys(wiring.source[links], wiring.target[links])
        kept = np.flatnonzero(~np.isin(keys, keys[wiring.bandwidth[links] < fastest[wiring.source[links]]]))
        kept = kept[np.argsort(keys[kept], kind="stable")]
        self.keys, self.links = keys[kept], links[kept]

    def pairs(self, index: int) -> Ints:
        """The sources and the targets of all the pairs that it covers in one slice, in order of source."""
        pairs = np.array(np.divmod(np.unique(self.keys), self.wiring.chips))
        return pairs[:, pairs[0] // self.slice_chips == index]

    def covers(self, sources: Ints, targets: Ints) -> Bools:
        keys = self._keys(sources, targets)
        return np.asarray(np.append(self.keys, -1)[self.keys.searchsorted(keys)] == keys)

    def routes(self, sources: Ints, targets: Ints) -> Routes:
        low, high = (self.keys.searchsorted(self._keys(sources, targets), side) for side in ("left", "right"))
        links = self.links[runs_of(low, high - low)]
        return Routes.of(high - low, np.ones_like(links), links)

    def _keys(self, sources: Ints, targets: Ints) -> Ints:
        return sources.astype(np.int64) * self.wiring.chips + targets


def is_unevenly_twisted(torus: Torus) -> bool:
    """Whether a table beats dimension order with no fault. A twist lets a fast axis relieve a slow one."""
    return torus.twist and len(set(torus.kind_speeds[0])) > 1


class AroundFaults:
    """On a grid, dimension order. A faulty cable keeps the share of a message that it has the speed for."""

    def __init__(self, torus: Torus) -> None:
        self.torus, self.healthy = torus, DimensionOrder(torus.healthy)
        self.has_table = np.full(torus.slices, is_unevenly_twisted(torus))
        self.has_table[[torus.slice_of(low) for low, _ in torus.cable_speeds]] = True
        self.has_table &= torus.slice_chips <= MOST_GRID_CHIPS
        # Only neighbours are fixed where the table must move pairs in a line: on a ring every pair is one,
        # and on a twisted torus of unequal speeds the other axis may be their faster way.
        self.fixes_lines = sum(side > 1 for side in torus.shape) > 1 and not is_unevenly_twisted(torus)
        full = torus.healthy.wiring.bandwidth
        self.speeds = np.divide(torus.wiring.bandwidth, full, out=np.ones(len(full)), where=full > 0)

    def pairs(self, index: int) -> Ints:
        """The sources and the targets of all the pairs that it covers in a slice that has a table."""
        ranks = self.torus.nodes_of(index)
        grid, targets = ranks.reshape(self.torus.shape), self.torus.neighbours[ranks]
        if self.fixes_lines:
            gaps = [(gap, axis) for axis, side in enumerate(grid.shape) for gap in range(1, side)]
            near = [(gap, axis) for gap, axis in gaps if min(gap, grid.shape[axis] - gap) <= MOST_STRAIGHT]
            targets = np.transpose([np.roll(grid, gap, axis).ravel() for gap, axis in near])
        pairs = np.array([ranks.repeat(targets.shape[1]), targets.ravel()])
        return pairs[:, pairs[1] >= 0]

    def covers(self, sources: Ints, targets: Ints) -> Bools:
        if self.fixes_lines:
            is_fixed = self._are_in_line(sources, targets)
        else:
            is_fixed = (self.torus.neighbours[sources] == targets[:, None]).any(axis=1)
        return np.asarray(is_fixed | ~self.has_table[sources // self.torus.slice_chips])

    def _are_in_line(self, sources: Ints, targets: Ints) -> Bools:
        axes_crossed, is_near = np.zeros(len(sources), np.int8), np.ones(len(sources), bool)
        for places, side in zip(self.torus.coordinates.T, self.torus.shape, strict=True):
            gaps = abs(places[sources] - places[targets])
            axes_crossed += gaps > 0
            if side > 2 * MOST_STRAIGHT:
                is_near &= np.minimum(gaps, side - gaps) <= MOST_STRAIGHT
        return np.asarray((axes_crossed == 1) & is_near)

    def routes(self, sources: Ints, targets: Ints) -> Routes:
        usual = self.healthy.routes(sources, targets)
        affected = pairs_over(usual, self._detour_wiring.reach < 0)
        if not len(affected):
            return usual
        affected = affected[np.argsort(sources[affected], kind="stable")]
        old = usual.of_pairs(affected).in_order()
        speeds = np.minimum.reduceat(self.speeds[old.links], old.starts[old.first])
        detours = shortest_routes(self._detour_wiring, sources[affected], targets[affected])
        return Routes.gathered([(np.arange(len(sources)), usual), (affected, _mixed(old, detours, speeds))])

    @cached_property
    def _detour_wiring(self) -> Wiring:
        """The links for detours. Slow cables count as dead, unless the pod needs them to hold together."""
        dead = {cable: 0.0 for cable, speed in self.torus.cable_speeds.items() if speed < 1}
        without_slow = replace(self.torus, cable_speeds=dead)
        return (self.torus if split_slice(without_slow) else without_slow).wiring


def _mixed(old: Routes, new: Routes, speeds: Floats) -> Routes:
    """For each pair, its new routes, and its old ones repeated until they are a share of `speeds`."""
    kept = np.minimum(new.counts * speeds / (1 - speeds) + 1e-9, MOST_KEPT).astype(np.int64)
    counts = np.where(speeds >= NEARLY_HEALTHY, old.counts, kept + new.counts)
    pair, turn = np.arange(len(counts)).repeat(counts), runs_of(0 * counts, counts)
    is_old = turn < kept[pair]
    both = Routes.gathered([(np.arange(len(counts)), old), (len(counts) + np.arange(len(counts)), new)])
    owner = np.where(is_old, pair, len(counts) + pair)
    taken = both.first[owner] + turn % both.counts[owner]
    lengths = np.diff(both.starts)[taken]
    return Routes.of(counts, lengths, both.links[runs_of(both.starts[taken], lengths)])
