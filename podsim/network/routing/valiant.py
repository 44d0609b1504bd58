"""Valiant's router: every message goes by way of other chips, so that any traffic loads the links evenly."""

from dataclasses import replace

import numpy as np

from podsim.arrays import Ints, runs_of, scattered
from podsim.network.routing.routes import Routes
from podsim.network.topologies.torus import Torus
from podsim.network.topology import Topology

MOST_STOPS = 64  # Each is a route of its own for every message, which costs memory and time.


class Valiant:
    """A message is cut evenly among up to `MOST_STOPS` stops. To and from each, it takes a default route."""

    sprays = True

    def __init__(self, topology: Topology) -> None:
        self.topology, self.usual = topology, replace(topology, routing=None).router
        self.sides = tuple(topology.slice_axes.values())
        is_plain_torus = isinstance(topology, Torus) and all(topology.wrap) and not topology.twist
        self.is_uniform = is_plain_torus and self.usual.is_uniform
        self.ordered_legs = 2 * getattr(self.usual, "ordered_legs", 0)
        self.stops = min(MOST_STOPS, topology.slice_chips)
        self.offsets = scattered(topology.slice_chips)

    def routes(self, sources: Ints, targets: Ints) -> Routes:
        stops, turns = self._stops(sources, targets)
        starts = np.stack([sources.repeat(self.stops), stops], axis=1).ravel()
        ends = np.stack([stops, targets.repeat(self.stops)], axis=1).ravel()
        moving = np.flatnonzero(starts != ends)
        legs = self.usual.routes(starts[moving], ends[moving])
        taken = legs.first + turns[moving // 2] % legs.counts
        lengths = legs.starts[taken + 1] - legs.starts[taken]
        links = legs.links[runs_of(legs.starts[taken], lengths)]
        whole = np.bincount(moving // 2, lengths, len(stops)).astype(np.int64)
        return Routes.of(np.full(len(sources), self.stops), whole, links)

    def _stops(self, sources: Ints, targets: Ints) -> tuple[Ints, Ints]:
        """Each pair's stops, end to end, and for each a number that picks among a leg's routes.

        Both depend only on where the target lies from the source, so that equal chips stay equal.
        """
        places, chips = self.topology.coordinates, self.topology.slice_chips
        gaps = np.ravel_multi_index(tuple((places[targets] - places[sources]).T), self.sides, mode="wrap")
        offsets = places[self.offsets[(gaps[:, None] * self.stops + np.arange(self.stops)) % chips]]
        moved = np.moveaxis(places[sources][:, None] + offsets, -1, 0)
        stops = (
            np.ravel_multi_index(tuple(moved), self.sides, mode="wrap") + (sources // chips * chips)[:, None]
        )
        return stops.ravel(), offsets.sum(axis=-1).ravel()
