"""What a transfer along logical axes takes, from a network's shape alone.

Routing thousands of placements would take minutes, so here the busiest link has a closed form. Arrays of
times have a column for each site, and two rows: a true lower bound, and an estimate.
"""

import math
from abc import ABC, abstractmethod
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from podsim.arrays import Bools, Floats, Ints
from podsim.cost.overheads import congestion, spilled_share, within_slice
from podsim.network import Messages, Topology, Torus
from podsim.steps.devices import within_chip_seconds
from podsim.workloads.transformer.layouts.sites import Sites
from podsim.workloads.transformer.layouts.sketch import AxisTransfer

TWIST_GAIN = 0.9  # A twisted torus beats a cube of as many chips at an all-to-all, by up to this factor.
PROBE_BYTES, PROBE_PEERS = 2**20, 32  # A large group's load is found from some of each chip's peers.


def least_seconds(topology: Topology, transfer: AxisTransfer) -> float:
    """At the best site on any shape of `topology`'s chips, with all their links to itself."""
    chip, link, size = topology.chip, topology.fastest_chip_link, transfer.size
    if not (chip and chip.ici) or (chips := math.ceil(transfer.devices / chip.devices)) == 1:
        return 0.0
    if transfer.kind == "permute":
        return size / (2 * link)  # It may have two routes.
    is_grid = isinstance(topology, Torus)
    rate = min(2 * len(topology.slice_axes), chips - 1) * link if is_grid else _inflows(topology, 1).max()
    seconds = size * (1 - 1 / chips) / (rate + (chip.host.network or 0))
    if transfer.kind == "all_to_all":
        # The middle of a cube has the most links that any grid's can have.
        middle = TWIST_GAIN * size * chips ** (1 / len(topology.slice_axes)) / 8 / link if is_grid else 0
        seconds = chip.devices * max(seconds, middle)
    return float(chip.ici.launch + chip.ici.barrier + seconds * (2 if transfer.kind == "all_reduce" else 1))


class AxisGroups(ABC):
    """How the groups along the logical axes `over` lie at each site."""

    def __init__(self, sites: Sites, over: tuple[str, ...]) -> None:
        self.sites, self.topology = sites, sites.topologies[0]
        assert self.topology.chip
        self.chip = self.topology.chip
        places = strides = np.ones((len(sites.physical_axes), len(sites)), int)
        for name, taken in sites.factors.items():
            places = places * taken if name in over else places
            strides = np.where(taken > 1, 1, strides) if name in over else strides * taken
        self.uses: Bools = places > 1
        """Which physical axes' links, as [axis, site]."""
        self.slices, self.places, self.cores = places[0], places[1:-1], places[-1]
        self.strides: Ints = strides[1:-1]
        """A group takes every n-th chip of a physical axis, so n groups share its links."""
        self.in_slice: Ints = self.places.prod(axis=0)

    def seconds(self, transfer: AxisTransfer) -> tuple[Floats, Floats]:
        """Its time alone, and how much of that it keeps its links busy for in any company."""
        kind, chip = transfer.kind, self.chip
        # A chip's devices share its links. Only in a collective among them do they need the same bytes.
        size = np.divide(transfer.size * chip.devices, 1 if kind == "all_to_all" else self.cores)
        if kind == "permute":
            busy = alone = size * self.passing
        elif kind == "all_to_all":
            busy = size * np.maximum(self.exchanging, self._estimated(transfer.skew * self.gathering[1]))
            alone = busy + self._estimated(self.hops * self.topology.link.latency)
        else:
            busy, alone = self._collective(kind, size)
        within = 0 if kind == "permute" else within_chip_seconds(chip, kind, transfer.size)
        is_within = self.in_slice * self.slices == 1
        launch = chip.ici.launch + (kind != "permute") * chip.ici.barrier if chip.ici else 0
        return np.where(is_within, within, launch + alone), np.where(is_within, within, busy)

    def _collective(self, kind: str, size: Floats) -> tuple[Floats, Floats]:
        overhead = within_slice(self.topology, added=0)
        delay = self.steps * overhead.delay + self.hops * self.topology.link.latency
        added = 0 if kind == "all_gather" else spilled_share(self.topology, int(size.max()))
        adding = self._estimated(size * added * self.adding)
        if kind != "all_reduce":
            return size * self.mixing + adding, size * self.gathering + adding + self._estimated(delay)
        busy = 2 * size * self.mixing + adding
        # A small buffer goes round whole, in half as many steps.
        flooding = np.where(self.slices > 1, np.inf, delay + size * self.hops / self.topology.link.bandwidth)
        in_two_phases = 2 * (size * self.gathering[1] + delay) + adding[1]
        return busy, np.array([busy[0], np.maximum(busy[0], np.minimum(flooding, in_two_phases))])

    @cached_property
    def gathering(self) -> Floats:
        """Seconds per byte of a lone all-gather or reduce-scatter."""
        return self._with_slices(self._gathering(is_alone=True), self.in_slice)

    @cached_property
    def mixing(self) -> Floats:
        """Seconds per byte of any mix of the two."""
        return self._with_slices(self._gathering(is_alone=False), self.in_slice)

    @cached_property
    def exchanging(self) -> Floats:
        """Seconds per byte of an even all-to-all."""
        return self._with_slices(self._exchanging(), 1)

    @cached_property
    def passing(self) -> Floats:
        """Seconds per byte of a message to the next in a ring. It may have two routes, but most have one."""
        stride = np.where(self.places > 1, self.strides, 1).max(axis=0)
        network = self.topology.network
        between = (self.slices > 1) * self.topology.host_chips / network.bandwidth if network else 0
        least = np.full(len(stride), 0.5 / self.topology.fastest_chip_link)
        return np.array([least, np.maximum(2 * stride * least, between)])

    @cached_property
    def adding(self) -> Floats:
        """What each byte of a buffer in HBM takes to add, beside its time on the links."""
        adding = [within_slice(topology, added=1).adding for topology in self.sites.topologies]
        connections = np.maximum(1, 2 * (self.places > 1).sum(axis=0))
        seconds = np.take(adding, self.sites.network) * (1 - 1 / self.in_slice) / connections
        if reduction := self.chip.dcn.reduction:
            seconds += (1 - 1 / self.slices) / self.in_slice / reduction
        return np.asarray(seconds)

    @property
    @abstractmethod
    def steps(self) -> Ints:
        """Those of a small all-gather."""

    @property
    @abstractmethod
    def hops(self) -> Ints:
        """Those of all its steps."""

    @abstractmethod
    def _gathering(self, is_alone: bool) -> Floats:
        """Seconds per byte within a slice."""

    @abstractmethod
    def _exchanging(self) -> Floats:
        """Seconds per byte within a slice."""

    def _with_slices(self, in_slice: Floats, sharing: Ints | int) -> Floats:
        """Add the time between slices, where `sharing` chips need just one copy of what they take in."""
        sending = [within_slice(topology, added=0).sending for topology in self.sites.topologies]
        slowdown = np.maximum(1, np.take(sending, self.sites.network) * self.topology.link.bandwidth)
        least, likely = in_slice[0], in_slice[1] * slowdown
        if not (network := self.topology.network) or self.topology.slices == 1:
            return np.array([least, likely])
        between = (1 - 1 / self.slices) / sharing * self.topology.host_chips / network.bandwidth
        congested = [congestion(self.chip, max(2, slices)) for slices in self.slices.tolist()]
        likely = likely + between * congested / self.chip.dcn.two_way_efficiency
        # A pipeline's stages may take turns, and so each have more than its share of a host's connection.
        turns = self.topology.host_chips if "pipeline" in self.sites.factors else 1
        return np.array([np.where(self.slices > 1, between / turns, least), likely])

    @staticmethod
    def _estimated(seconds: NDArray[Any]) -> Floats:
        return np.array([np.zeros_like(seconds), seconds])


class _OnGrid(AxisGroups):
    """A chip has two links on each physical axis that its group spans, or one at the end of a line."""

    @cached_property
    def _shape(self) -> tuple[Floats, Bools]:
        """The strides, and whether a group closes a ring, as [bound or estimate, axis, site]."""
        grids = [grid for grid in self.sites.topologies if isinstance(grid, Torus)]
        sides = np.array([grid.shape for grid in grids])[self.sites.network].T
        wraps = np.array([grid.wrap for grid in grids])[self.sites.network].T
        closed = wraps & (self.places * self.strides == sides)
        # On a twisted torus, shortest paths leave an axis on which they have far to go.
        leaves = self._is_twisted & (self.strides >= sides.min(axis=0))
        # There a short axis closes only by way of a long one.
        is_short = sides == sides.min(axis=0)
        is_cut = self._is_twisted & is_short & ~(is_short | closed & (self.places > 1)).all(axis=0)
        strides = np.array([np.where(leaves, 1, self.strides), self.strides])
        return strides, np.array([closed | leaves, closed & ~is_cut])

    @cached_property
    def _is_twisted(self) -> Bools:
        twists = [isinstance(grid, Torus) and grid.twist for grid in self.sites.topologies]
        return np.take(twists, self.sites.network)

    @cached_property
    def _furthest(self) -> Ints:
        return np.where(self._shape[1][1], self.places // 2, self.places - 1)

    @cached_property
    def steps(self) -> Ints:
        return np.asarray(self._furthest.sum(axis=0))

    @cached_property
    def hops(self) -> Ints:
        return np.asarray((self._furthest * self.strides).sum(axis=0))

    def _gathering(self, is_alone: bool) -> Floats:
        """A lone gather is held up by the end chip. A mix can keep all of a line's links busy."""
        strides, closed = self._shape
        links = np.where(closed, 2, 1 if is_alone else 2 - 2 / self.places) * (self.places > 1) / strides
        rates = links.sum(axis=1) * self.topology.link.bandwidth
        return np.asarray((1 - 1 / self.in_slice) / _or_one(rates))

    def _exchanging(self) -> Floats:
        """What the two halves of a group exchange must cross its middle."""
        strides, closed = self._shape
        middle = (strides * (self.places**2 // 4) / self.places / np.where(closed, 2, 1)).max(axis=1)
        # A twist helps only a group that spans the whole slice, which it makes a little better than a cube.
        cube = TWIST_GAIN * self.in_slice ** (1 / len(self.places)) / 8
        twisted = np.array([np.zeros_like(cube), np.where(closed[1].all(axis=0), cube, middle[1])])
        middle = np.where(self._is_twisted, twisted, middle)
        return np.maximum(self._gathering(is_alone=True), middle / self.topology.link.bandwidth)


class _OnTiers(AxisGroups):
    """Each chip, board, group and so on must take in what its members' partners outside it hold."""

    @cached_property
    def steps(self) -> Ints:
        return np.asarray((self.places > 1).sum(axis=0))

    @cached_property
    def hops(self) -> Ints:
        return 2 * self.steps

    def _gathering(self, is_alone: bool) -> Floats:
        """One copy serves all the members, and all the tiers can bring some in at once."""
        rates = np.where(self.places > 1, (1 - 1 / self.places) / _or_one(self._routed), 0).sum(axis=0)
        least = self._slowest_tier(is_shared=True)
        return np.array([least, np.maximum(least, (1 - 1 / self.in_slice) / _or_one(rates))])

    def _exchanging(self) -> Floats:
        least = self._slowest_tier(is_shared=False)
        return np.array([least, np.maximum(least, self._routed.max(axis=0))])

    @cached_property
    def _routed(self) -> Floats:
        """Seconds per byte of an all-to-all along each tier alone."""
        routed = np.vectorize(partial(_routed_seconds_per_byte, self.topology), otypes=[float])
        return np.asarray(routed(np.arange(len(self.places))[:, None], self.places, self.strides))

    def _slowest_tier(self, is_shared: bool) -> Floats:
        sizes, slowest = list(self.topology.slice_axes.values()), np.zeros(len(self.sites))
        for depth in range(1, len(sizes) + 1):
            chips, inside = math.prod(sizes[depth:]), self.places[depth:].prod(axis=0)
            if chips < self.topology.slice_chips:
                copies = chips / inside if is_shared else chips
                needed = copies * (1 - inside / self.in_slice)
                slowest = np.maximum(slowest, needed / _inflows(self.topology, chips).mean())
        return slowest


def groups_at(sites: Sites, over: tuple[str, ...]) -> AxisGroups:
    return _OnGrid(sites, over) if isinstance(sites.topologies[0], Torus) else _OnTiers(sites, over)


def _or_one(divisors: Floats) -> Floats:
    """For a division whose zeros belong to groups that leave no chip."""
    return np.where(divisors, divisors, 1)


@lru_cache(maxsize=256)
def _routed_seconds_per_byte(topology: Topology, tier: int, places: int, stride: int) -> float:
    """That of the busiest link, as all groups of `places` chips, `stride` apart on a tier, exchange."""
    from podsim.cost.loads import link_loads, link_seconds

    if places == 1:
        return 0.0
    apart = stride * math.prod(list(topology.slice_axes.values())[tier + 1 :])
    members = np.arange(topology.slice_chips).reshape(-1, places, apart)
    shifts = np.unique(np.linspace(1, places - 1, PROBE_PEERS).round().astype(int))
    sizes = np.full(members.size, PROBE_BYTES)
    batches = (Messages(members.ravel(), np.roll(members, shift, 1).ravel(), sizes) for shift in shifts)
    seconds = link_seconds(topology, link_loads(topology, batches)).max()
    return float(seconds / (len(shifts) * PROBE_BYTES) * (1 - 1 / places))


@lru_cache(maxsize=16)
def _inflows(topology: Topology, chips: int) -> Floats:
    """The bandwidth from the rest of a slice into each run of so many chips."""
    wiring, count = topology.healthy_wiring(), topology.slice_chips // chips
    source, target = wiring.source // chips, wiring.target // chips
    enters = (source != target) & (target < count)
    return np.asarray(np.bincount(target[enters], wiring.bandwidth[enters], count), float)
