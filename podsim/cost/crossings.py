"""What plain messages lose between slices. It follows from each host's bytes, however they are written."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from podsim.arrays import Bools, Floats, Ints
from podsim.clock import TICKS
from podsim.cost.overheads import congestion, crosses_slices
from podsim.network import Loads, Messages, Topology
from podsim.network.symmetry import Symmetry
from podsim.network.traffic.demand import Traffic
from podsim.network.wiring import NETWORK


def loses_between_slices(topology: Topology) -> bool:
    return bool(topology.chip and topology.network and topology.network.has_overheads)


@dataclass(frozen=True, eq=False)
class Crossing:
    """The costs of an exchange between slices: one in which some host both sends and receives."""

    topology: Topology
    stretch: float
    """Messages are timed as this much larger. Unlike a cap on each one's rate, that adds up over many."""
    ramps: Floats
    """How many seconds later the messages of each host arrive."""

    @classmethod
    def of(cls, topology: Topology, loads: Loads) -> Self | None:
        """From the loads of all its messages. None if they are no exchange."""
        assert topology.chip and topology.network
        sent, received = _by_host(topology, loads)
        if not ((sent > 0) & (received > 0)).any():
            return None
        dcn = topology.chip.dcn
        slices = np.count_nonzero((sent + received).reshape(topology.slices, -1).any(axis=1))
        ramps = np.minimum(sent / topology.network.bandwidth, dcn.ramp)
        return cls(topology, congestion(topology.chip, int(slices)) / dcn.two_way_efficiency, ramps)

    def slowed(self, traffic: Traffic, symmetry: Symmetry) -> Traffic:
        if traffic.hubs:
            return self._delayed_hubs(traffic, symmetry)
        connections, pieces, routes = traffic.connections, traffic.pieces, traffic.connections.routes
        abroad = leaves_slice(symmetry, routes.links[routes.starts[routes.first]])
        delays = abroad * self._delays(traffic, symmetry)[connections.sources]
        return replace(
            traffic,
            connections=connections._replace(latencies=connections.latencies + delays.repeat(routes.counts)),
            pieces=pieces._replace(sizes=self._stretched(pieces.sizes, abroad[pieces.legs[pieces.first]])),
        )

    def stretched(self, messages: Messages) -> Messages:
        """For messages that will be kept as hubs, whose sizes `slowed` cannot reach."""
        abroad = crosses_slices(self.topology, messages.sources, messages.targets)
        return messages._replace(sizes=self._stretched(messages.sizes, abroad).astype(np.int64))

    def _delayed_hubs(self, traffic: Traffic, symmetry: Symmetry) -> Traffic:
        """A leg into a hub either stays in its slice, or leads all the way up to the network."""
        assert traffic.hubs
        hubs, nodes, rows = traffic.hubs.hubs, traffic.hubs.nodes, traffic.hubs.rows.copy()
        first_links = nodes["link"][hubs["node"].repeat(hubs["rows"]) + rows["node"]]
        abroad = (rows["node"] > 0) & leaves_slice(symmetry, first_links)
        rows["latency"] += abroad * self._delays(traffic, symmetry)[rows["member"]]
        return replace(traffic, hubs=traffic.hubs._replace(rows=rows))

    def _delays(self, traffic: Traffic, symmetry: Symmetry) -> Ints:
        """The ticks for each member."""
        hosts = self.topology.hosts[symmetry.chips[traffic.chips]]
        return np.rint(self.ramps[hosts] * TICKS).astype(np.int64)

    def _stretched(self, sizes: Ints | Floats, abroad: Bools) -> Floats:
        return np.rint(sizes * np.where(abroad, self.stretch, 1.0))


def _by_host(topology: Topology, loads: Loads) -> tuple[Ints, Ints]:
    """The bytes that each host sends to the data-centre network, and receives from it."""
    wiring, totals = topology.wiring, np.zeros(len(topology.wiring), np.int64)
    totals[loads.links] = loads.bytes
    links = np.flatnonzero(wiring.kind == wiring.kinds.index(NETWORK))
    sent, received = totals[links].reshape(2, -1)
    return sent, received


def leaves_slice(symmetry: Symmetry, link_classes: Ints) -> Bools:
    return ~symmetry.topology.wiring.is_ici[symmetry.links[link_classes]]
