"""Traffic: what one run of a transfer sends, routed, as a link model takes it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from podsim.arrays import Floats, Ints, runs_of, starts_of
from podsim.network.routing.routes import Routes
from podsim.network.symmetry import Symmetry
from podsim.network.topology import Topology
from podsim.service import ORDINARY, Service

MOST_HBM_PASSES = (1, 3)
"""Sending a piece reads it. Adding one that has arrived reads it and the chip's data, and writes the sum."""


class Connections(NamedTuple):
    """Each joins two members over one route or several, and sends its pieces in turn."""

    sources: Ints
    targets: Ints
    routes: Routes
    rates: Floats
    """Each route's bytes a second when nothing else uses it,"""
    latencies: Ints
    """and its ticks from one end to the other."""

    def among(self, chosen: Ints) -> "Connections":
        routes = self.routes.of_pairs(chosen)
        own = runs_of(routes.first, routes.counts)
        ends = self.sources[chosen], self.targets[chosen]
        return Connections(*ends, routes.in_order(), self.rates[own], self.latencies[own])


class Pieces(NamedTuple):
    """Piece i is in stage `stages[i]`, which only rise. It takes `steps[i]` legs from leg `first[i]` on."""

    stages: Ints
    first: Ints
    steps: Ints
    sizes: Floats
    legs: Ints
    """The connections along the paths that pieces follow."""
    stage_count: int

    @classmethod
    def of_messages(cls, sizes: Ints | Floats) -> Self:
        """One for each connection, in a single stage."""
        each = np.arange(len(sizes))
        return cls(np.zeros_like(each), each, np.ones_like(each), sizes.astype(float), each, stage_count=1)


class Stream(NamedTuple):
    """Messages of `size` bytes that are made at set times, and wait for nothing. They need packets.

    Those of member i are `starts[i]` to `starts[i + 1]`. Each is made `slots * slot_time` ticks after its
    member starts, and takes the same ports as the route that `choices` gives it. A member lasts at least
    `duration`.
    """

    starts: Ints
    slots: Ints
    targets: Ints
    choices: Ints
    routes: Routes
    size: int
    slot_time: float
    duration: int
    ports: Floats
    """How many messages each member can take in a slot."""
    is_shared: bool
    """Whether a route serves every pair that sees the network alike, and not just its own."""


class Hubs(NamedTuple):
    """Messages that all leave as soon as their source starts. See `podsim.network.traffic.hubs`."""

    hubs: NDArray[Any]
    nodes: NDArray[Any]
    rows: NDArray[Any]
    columns: NDArray[Any]
    sizes: NDArray[np.float32]
    """The bytes in each cell of each hub's table, row by row."""


@dataclass(frozen=True, eq=False)
class Traffic:
    """Pieces that travel over connections, in stages.

    A member is a chip that takes part. It enters the first stage when it starts the transfer, and the next
    once all that this one brings it has arrived. It then sends its own pieces of that stage, and forwards
    those that reach it. Chips and links are given by their class under the run's symmetry.
    """

    chips: Ints
    """The members."""
    connections: Connections
    pieces: Pieces
    hbm_passes: tuple[int, int] = (1, 1)
    """How often each byte passes through the HBM of its source, and that of its target."""
    stream: Stream | None = None
    waits: Ints | None = None
    """Piece `waits[1, i]` leaves only once piece `waits[0, i]` has arrived. Both take one step.

    Of the pieces that are then ready for a connection, the first in `pieces` goes first.
    """
    hubs: Hubs | None = None
    """The messages of a dense exchange, for a link model with a `dense_tolerance`."""
    service: Service = ORDINARY
    """It is the default, unless the link model `has_priorities`."""
    routed_on: Topology | None = None
    """The pod that its routes were chosen on, if timed faults have made that another than the run's own."""

    @classmethod
    def without_pieces(cls, chips: Ints, stream: Stream | None = None, hubs: Hubs | None = None) -> Self:
        none = np.empty(0, np.int64)
        connections = Connections(none, none, Routes.of(none, none, none), np.empty(0), none)
        return cls(chips, connections, Pieces.of_messages(none), stream=stream, hubs=hubs)

    @property
    def latency(self) -> int:
        """The ticks that it would take if its pieces had no size."""
        if self.hubs:
            hubs, _, rows, columns, _ = self.hubs
            ways_in = np.maximum.reduceat(rows["latency"], hubs["row"])
            return int((ways_in + np.maximum.reduceat(columns["latency"], hubs["column"])).max())
        connections, pieces = self.connections, self.pieces
        if pieces.stage_count == 1 and pieces.steps.max() == 1:
            return int(connections.latencies.max())
        so_far = starts_of(connections.latencies[connections.routes.first][pieces.legs])
        longest = np.zeros(pieces.stage_count, np.int64)
        np.maximum.at(longest, pieces.stages, so_far[pieces.first + pieces.steps] - so_far[pieces.first])
        return int(longest.sum())

    def scaled(self, factor: float) -> Self:
        """The same messages, timed so that all of them take `factor` times as long."""
        latencies, hubs = np.rint(self.connections.latencies * factor).astype(np.int64), self.hubs
        if hubs:
            rows, columns = hubs.rows.copy(), hubs.columns.copy()
            rows["latency"] *= factor
            columns["latency"] *= factor
            hubs = hubs._replace(rows=rows, columns=columns, sizes=hubs.sizes * np.float32(factor))
        pieces = self.pieces._replace(sizes=np.ceil(self.pieces.sizes * factor))
        return replace(
            self, connections=self.connections._replace(latencies=latencies), pieces=pieces, hubs=hubs
        )


def members_among(symmetry: Symmetry, ranks: Ints) -> Ints:
    return np.sort(symmetry.chip_classes[symmetry.representatives_in(ranks)]).astype(np.int64)


def connect(symmetry: Symmetry, chips: Ints, sources: Ints, targets: Ints, routes: Routes) -> Connections:
    """The connections between some ranks, over their `routes`, in traffic whose members are `chips`."""
    routes = routes.in_order()
    if symmetry.copies > 1:
        routes = routes._replace(links=symmetry.link_classes[routes.links])
    member_of = np.empty(len(symmetry.chips), np.int64)
    member_of[chips] = np.arange(len(chips))
    rates = np.minimum.reduceat(symmetry.bandwidth.take(routes.links), routes.starts[:-1])
    return Connections(
        member_of[symmetry.chip_classes[sources]],
        member_of[symmetry.chip_classes[targets]],
        routes,
        rates,
        latencies=np.add.reduceat(symmetry.latency.take(routes.links), routes.starts[:-1]),
    )


def hbm_traffic(chips: Ints, sizes: Floats, seconds: Floats) -> Traffic:
    """A kernel on each of `chips`, as a message that crosses only its own HBM and takes `seconds` alone."""
    # A round rate is exact in a link model's sums. The size is rounded to match, so that the time holds.
    rates = np.ceil(sizes / seconds / 1024) * 1024
    members, none = np.arange(len(chips)), np.zeros(len(chips), np.int64)
    connections = Connections(members, members, Routes.of(none + 1, none, none[:0]), rates, latencies=none)
    return Traffic(
        chips.astype(np.int64), connections, Pieces.of_messages(rates * seconds), hbm_passes=(1, 0)
    )
