"""The one pass that adds to routed traffic what real chips and hosts lose. Each pattern says what that is."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from podsim.arrays import Bools, Floats, Ints
from podsim.clock import TICKS, ticks
from podsim.cost.overheads import Overhead, congestion
from podsim.network import Loads, Messages, Routes, Topology
from podsim.network.symmetry import Symmetry
from podsim.network.traffic.demand import Connections, Traffic
from podsim.network.wiring import NETWORK

NOTHING = Overhead()


@dataclass(frozen=True, eq=False)
class Crossing:
    """The costs of an exchange between slices: one in which some host both sends and receives."""

    topology: Topology
    stretch: float
    """Messages are timed as this much larger. Unlike a cap on each one's rate, that adds up over many."""
    ramps: Floats
    """How many seconds later the messages of each host arrive."""

    @classmethod
    def of(cls, topology: Topology, find_loads: Callable[[], Loads]) -> Self | None:
        """From the loads of all its messages. None if they are no exchange, or the network is ideal."""
        if not (topology.chip and topology.network and topology.network.has_overheads):
            return None
        sent, received = _by_host(topology, find_loads())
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
        is_remote = _leaves_slice(symmetry, routes.links[routes.starts[routes.first]])
        delays = is_remote * self._delays(traffic, symmetry)[connections.sources]
        return replace(
            traffic,
            connections=connections._replace(latencies=connections.latencies + delays.repeat(routes.counts)),
            pieces=pieces._replace(sizes=self._stretched(pieces.sizes, is_remote[pieces.legs[pieces.first]])),
        )

    def stretched(self, messages: Messages) -> Messages:
        """For messages that will be kept as hubs, whose sizes `slowed` cannot reach."""
        is_remote = self.topology.crosses_slices(messages.sources, messages.targets)
        return messages._replace(sizes=self._stretched(messages.sizes, is_remote).astype(np.int64))

    def _delayed_hubs(self, traffic: Traffic, symmetry: Symmetry) -> Traffic:
        """A leg into a hub either stays in its slice, or leads all the way up to the network."""
        assert traffic.hubs
        hubs, nodes, rows = traffic.hubs.hubs, traffic.hubs.nodes, traffic.hubs.rows.copy()
        first_links = nodes["link"][hubs["node"].repeat(hubs["rows"]) + rows["node"]]
        is_remote = (rows["node"] > 0) & _leaves_slice(symmetry, first_links)
        rows["latency"] += is_remote * self._delays(traffic, symmetry)[rows["member"]]
        return replace(traffic, hubs=traffic.hubs._replace(rows=rows))

    def _delays(self, traffic: Traffic, symmetry: Symmetry) -> Ints:
        """How many ticks later each member's messages arrive."""
        hosts = self.topology.hosts[symmetry.chips[traffic.chips]]
        return np.rint(self.ramps[hosts] * TICKS).astype(np.int64)

    def _stretched(self, sizes: Ints | Floats, is_remote: Bools) -> Floats:
        return np.rint(sizes * np.where(is_remote, self.stretch, 1.0))


def _by_host(topology: Topology, loads: Loads) -> tuple[Ints, Ints]:
    """The bytes that each host sends to the data-centre network, and receives from it."""
    wiring, totals = topology.wiring, np.zeros(len(topology.wiring), np.int64)
    totals[loads.links] = loads.bytes
    links = np.flatnonzero(wiring.kind == wiring.kinds.index(NETWORK))
    sent, received = totals[links].reshape(2, -1)
    return sent, received


def _leaves_slice(symmetry: Symmetry, link_classes: Ints) -> Bools:
    return ~symmetry.topology.wiring.is_ici[symmetry.links[link_classes]]


@dataclass(frozen=True)
class Losses:
    near: Overhead = NOTHING
    """The overheads of each connection within a slice."""
    far: Overhead = NOTHING
    """The overheads of each connection between slices."""
    crossing: Crossing | None = None
    """What sends and all-to-alls lose between slices, which follows from each host's bytes."""
    in_order: bool = False
    """Whether a connection sends its pieces one at a time."""

    def added_to(self, traffic: Traffic, symmetry: Symmetry) -> Traffic:
        if (self.near, self.far) != (NOTHING, NOTHING):
            traffic = replace(traffic, connections=self._slowed(traffic, symmetry))
        return self.crossing.slowed(traffic, symmetry) if self.crossing else traffic

    def _slowed(self, traffic: Traffic, symmetry: Symmetry) -> Connections:
        connections, routes, near, far = traffic.connections, traffic.connections.routes, self.near, self.far
        is_remote = _leaves_slice(symmetry, routes.links[routes.starts[:-1]])
        # Each of a connection's routes waits while the bytes of all of them are added.
        adding = np.where(is_remote, far.adding, near.adding) * routes.counts.repeat(routes.counts)
        sending = near.sending and near.sending / self._expected_shares(traffic, symmetry)
        seconds_per_byte = np.where(is_remote, far.sending, sending) + adding
        return connections._replace(
            rates=connections.rates / np.maximum(1, connections.rates * seconds_per_byte),
            latencies=connections.latencies + np.where(is_remote, ticks(far.delay), ticks(near.delay)),
        )

    def _expected_shares(self, traffic: Traffic, symmetry: Symmetry) -> Floats:
        """The share of a healthy link that each route can expect within a slice."""
        # Numba is slow to import, and a run that only computes has no need of it.
        from podsim.collectives.choosing.forecast import expected_rates

        bandwidth = symmetry.topology.link.bandwidth
        shares = traffic.connections.rates / bandwidth
        if not self.in_order:
            return shares
        if (traffic.pieces.steps == 1).all():
            return np.asarray(np.minimum(shares, expected_rates(traffic, symmetry) / bandwidth))
        return np.asarray(np.minimum(shares, _ring_shares(traffic.connections.routes) * shares.clip(1)))


def _ring_shares(routes: Routes) -> Floats:
    """The share of its busiest link that each route gets, when all send about as much."""
    counts = routes.counts.repeat(routes.counts)
    users = np.maximum.reduceat(routes.messages_by_link()[routes.links], routes.starts[:-1])
    # Rings that take every n-th chip share each link among n. Any more users belong to other stages.
    return np.asarray(1 / np.minimum(users * counts, np.diff(routes.starts)))
