"""What every network has, whatever its family: chips in slices, links between them, and routes."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from podsim.arrays import Bools, Floats, Ints
from podsim.chip import Chip
from podsim.inputs.errors import InputError, brief, suggest
from podsim.network.faults.timed import TimedFault
from podsim.network.routing.routes import ROUTERS, Adapting, Router, Routes
from podsim.network.wiring import Link, Wiring

if TYPE_CHECKING:
    import networkx as nx
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SLICE = "slice"
MAX_CHIPS = 524_288
BY_RANK = "give a chip's rank or coordinates. A graph's chips are ranked in its order, whatever their labels"
CHIPS_PER_HOST = 4  # Where no chip is named.


class Transform(NamedTuple):
    """A shift or a reflection of the pod, which takes chip i to `ranks[i]`."""

    ranks: Ints
    order: int
    """How many of it bring every chip back."""
    reversed_axes: int = 0
    """Bit i is set if it reverses axis i."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Topology(ABC):
    """One or more equal slices, ranked one after another. A family of networks says how a slice is wired."""

    link: Link = field(default_factory=Link)
    link_kinds: Mapping[str, Link] = field(default_factory=dict)
    """The kinds of link, such as a torus's axes, that differ from `link`."""
    chip: Chip | None = None
    slices: int = 1
    network: Link | None = None
    """One host's connection to the data-centre network, which joins the slices."""
    oversubscription: float = 1.0
    """How many times the rate at which a slice can send to others its hosts' connections add up to."""
    routing: str | None = None
    """The router that was asked for. See `router_name`."""
    cable_speeds: Mapping[tuple[int, int], float] = field(default_factory=dict)
    """The faulty cables, by their two nodes (lower first). A dead one has speed 0."""
    chip_speeds: Mapping[int, float] = field(default_factory=dict)
    timed_faults: tuple[TimedFault, ...] = ()
    """Only a run takes notice of these. The wiring and the routes here are those without them."""
    reroute_time: float = 0.0
    """The seconds from a cable's change until routes follow it."""

    default_routing: ClassVar[str] = "balanced"
    """The router that it has while no cable is faulty."""

    @property
    @abstractmethod
    def slice_axes(self) -> dict[str, int]:
        """The names and sizes of the axes along which a slice's ranks run, slowest first."""

    @property
    @abstractmethod
    def slice_name(self) -> str:
        """One slice in words, such as "4x4 torus"."""

    @property
    @abstractmethod
    def kinds(self) -> tuple[str, ...]:
        """The names of the kinds of link within a slice."""

    @abstractmethod
    def healthy_wiring(self) -> Wiring:
        """The links within every slice, with no faults."""

    @abstractmethod
    def hops(self, sources: Ints | int, targets: Ints) -> Ints:
        """The hops from each source to its target, within a slice and with every cable working."""

    @property
    def slice_switches(self) -> int:
        """How many of a slice's nodes only forward."""
        return 0

    def is_ring(self, axis: str) -> bool:
        """Whether the two ends of a physical axis are as close as any neighbours on it."""
        return axis == SLICE

    def joined_rings(self, lines: Ints, members: Ints) -> Ints:
        """Some lines of places in each group of `members`, with those joined that form a ring together."""
        return lines

    def transforms(self) -> list[Iterator[Transform]]:
        """For each axis, the transforms along it that may leave the network as it is, the best first."""
        return []

    def offsets(self, sources: Ints, targets: Ints, reversed_axes: Ints | int = 0) -> Ints:
        """A number for each pair, equal for pairs that a shift takes to each other with their routes.

        With `reversed_axes`, it is the number of the pair's mirror image.
        """
        return np.asarray(sources * self.chips + targets)

    def __post_init__(self) -> None:
        if self.chips > MAX_CHIPS:
            raise InputError(f"{self.chips:,} chips is past the limit of {MAX_CHIPS:,}; use a smaller pod")

    def __str__(self) -> str:
        slices = f"{self.slices} slices of " if self.slices > 1 else ""
        chip = f"{self.chip.name} " if self.chip else ""
        return f"{slices}{chip}{self.slice_name}"

    def __repr__(self) -> str:
        return f"<topology: {self}>"

    @property
    def physical_axes(self) -> dict[str, int]:
        """A slice's axes, after the axis across slices if there are several."""
        return ({SLICE: self.slices} if self.slices > 1 else {}) | self.slice_axes

    @cached_property
    def slice_chips(self) -> int:
        return math.prod(self.slice_axes.values())

    @cached_property
    def chips(self) -> int:
        return self.slices * self.slice_chips

    @cached_property
    def coordinates(self) -> Ints:
        """Each chip's place in its slice, as [rank, axis]."""
        sizes = list(self.slice_axes.values())
        return np.tile(np.indices(sizes).reshape(len(sizes), -1).T, (self.slices, 1))

    @property
    def host_chips(self) -> int:
        """The chips on a full host."""
        return min(self.chip.host.chips if self.chip else CHIPS_PER_HOST, self.slice_chips)

    @cached_property
    def hosts(self) -> Ints:
        """Each chip's host. A host holds consecutive ranks of one slice."""
        slice_index, rank = np.divmod(np.arange(self.chips), self.slice_chips)
        hosts: Ints = slice_index * math.ceil(self.slice_chips / self.host_chips) + rank // self.host_chips
        return hosts

    def nodes_of(self, index: int) -> Ints:
        """The chips of one slice, and then its switches."""
        switches = self.chips + index * self.slice_switches + np.arange(self.slice_switches)
        return np.append(index * self.slice_chips + np.arange(self.slice_chips), switches)

    def slice_of(self, node: int) -> int:
        return node // self.slice_chips if node < self.chips else (node - self.chips) // self.slice_switches

    @cached_property
    def kind_speeds(self) -> tuple[Floats, Floats]:
        """The bandwidth and the latency of each kind of link."""
        links = [self.link_kinds.get(kind, self.link) for kind in self.kinds]
        bandwidth = np.array([link.bandwidth for link in links], float)
        return bandwidth, np.array([link.latency for link in links], float)

    @cached_property
    def healthy(self) -> Self:
        """The same pod with no faulty cable."""
        return replace(self, cable_speeds={}) if self.cable_speeds else self

    @cached_property
    def has_dead_cables(self) -> bool:
        return 0 in self.cable_speeds.values()

    @cached_property
    def wiring(self) -> Wiring:
        """The directed links, numbered."""
        wiring = self.healthy_wiring()
        if self.cable_speeds:
            wiring = wiring.slowed(dict(self.cable_speeds))
        if not self.network:
            return wiring
        # Where the PCIe rate is not published, only the host's network connection limits a chip.
        pcie = (self.chip and self.chip.host.pcie) or self.network.bandwidth
        uplinks = np.full(self.slices, self.uplink) if self.oversubscription > 1 else None
        return wiring.with_hosts(self.hosts, pcie, self.network, uplinks)

    @property
    def has_own_rates(self) -> bool:
        """Whether its wiring gives bandwidths, as the edges of a graph may."""
        return False

    def keeps_routes(self, transform: Transform) -> bool:
        """Whether cables and routes look the same after it, so that one chip can stand for its image."""
        if self.cable_speeds or not self.router.is_uniform:
            return False
        return not transform.reversed_axes or getattr(self.router, "is_reversible", False)

    @cached_property
    def fastest_chip_link(self) -> float:
        """The bytes a second of the fastest healthy link that leaves a chip. Loads are shares of it."""
        wiring = self.healthy.wiring
        leaves_chip = wiring.source < self.chips
        within = leaves_chip & wiring.is_ici
        return float(wiring.bandwidth[within if within.any() else leaves_chip].max())

    @cached_property
    def mean_latency(self) -> float:
        """The mean seconds of a hop within a slice."""
        latencies = self.wiring.latency[self.wiring.is_ici]
        return float(latencies.mean()) if len(latencies) else self.link.latency

    @property
    def uplink(self) -> float:
        """The bytes a second that one slice can send to the others."""
        hosts = math.ceil(self.slice_chips / self.host_chips)
        return hosts * self.network.bandwidth / self.oversubscription if self.network else 0.0

    @property
    def router_name(self) -> str:
        return self.routing or ("balanced" if self.cable_speeds else self.default_routing)

    @cached_property
    def router(self) -> Router:
        return ROUTERS.find(self.router_name)(self)

    @property
    def is_adaptive(self) -> bool:
        """Whether each packet chooses its links. No default router lets it, so none need be made to ask."""
        return self.routing is not None and isinstance(self.router, Adapting)

    @property
    def sprays(self) -> bool:
        """Whether the parts of a message that is cut among routes keep in step. See `Router`."""
        return getattr(self.router, "sprays", False)

    def crosses_slices(self, sources: Ints, targets: Ints) -> Bools:
        return np.asarray(sources // self.slice_chips != targets // self.slice_chips)

    def routes(self, sources: Ints, targets: Ints) -> Routes:
        """The routes from each source to its target, which is another chip."""
        if self.slices == 1:
            return self.router.routes(sources, targets)
        is_remote = self.crosses_slices(sources, targets)
        trips = self.wiring.trips(sources[is_remote], targets[is_remote])
        routes = Routes.of(np.ones(len(trips), int), np.full(len(trips), trips.shape[1]), trips.ravel())
        if is_remote.all():
            return routes
        near = np.flatnonzero(~is_remote)
        within = self.router.routes(sources[near], targets[near])
        return Routes.gathered([(np.flatnonzero(is_remote), routes), (near, within)])

    def route(self, source: int | Sequence[int], target: int | Sequence[int]) -> list[int | str]:
        """The nodes on the way from one chip to another, with both ends. Of several routes, the first."""
        source, target = self.rank(source), self.rank(target)
        if source == target:
            return [source]
        (first,), _, starts, links = self.routes(np.array([source]), np.array([target]))
        return [source, *map(self.wiring.node, self.wiring.target[links[starts[first] : starts[first + 1]]])]

    def rank(self, chip: int | Sequence[int]) -> int:
        """The rank of a chip written as a rank or as coordinates, which may start with the slice."""
        numbers = chip if isinstance(chip, Sequence) else [chip]
        if not all(isinstance(each, int | np.integer) for each in numbers):
            raise InputError(f"{brief(chip)} is not a chip; {BY_RANK}")
        if not isinstance(chip, Sequence):
            if not 0 <= chip < self.chips:
                raise InputError(f"there is no chip {chip}; ranks run from 0 to {self.chips - 1}")
            return int(chip)
        axes = self.physical_axes if len(chip) == len(self.physical_axes) else self.slice_axes
        shape = tuple(axes.values())
        if len(chip) != len(shape) or not all(0 <= at < size for at, size in zip(chip, shape, strict=True)):
            last = [size - 1 for size in shape]
            raise InputError(
                f"there is no chip {brief(list(chip))}; coordinates run from {[0] * len(shape)} to {last}"
            )
        return int(np.ravel_multi_index(tuple(chip), shape))

    def node(self, node: int | str | Sequence[int]) -> int:
        """The number of a chip, or of another node that is given by its name."""
        if not isinstance(node, str):
            return self.rank(node)
        if node not in (names := self.wiring.names):
            remedy = suggest(node, names) if names else BY_RANK
            raise InputError(f"no switch or host is called {brief(node)}; {remedy}")
        return self.chips + names.index(node)

    def plot(self, ax: Axes | None = None, **decorations: bool | str) -> Figure:
        """Draw the chips, the links and the faults."""
        figure: Figure = resolve_name("podsim.plots.pod:plot_topology")(self, ax, **decorations)
        return figure

    def _repr_png_(self) -> Any:
        return self.plot()._repr_png_()  # type: ignore[attr-defined]

    def to_networkx(self) -> nx.DiGraph[Any]:
        """The working links as a directed graph, which is a multigraph if some are parallel.

        Chips are ranks, with their `coordinates`. Other nodes are names, with `switch=True`.
        """
        import networkx as nx

        wiring, working = self.wiring, np.flatnonzero(self.wiring.bandwidth)
        pairs = np.unique(wiring.source[working] * wiring.nodes + wiring.target[working])
        kind = nx.MultiDiGraph if len(pairs) < len(working) else nx.DiGraph
        graph: nx.DiGraph[Any] = kind(name=str(self), axes=" ".join(self.slice_axes))
        for rank, place in enumerate(self.coordinates.tolist()):
            graph.add_node(rank, coordinates=tuple(place), slice=rank // self.slice_chips)
        graph.add_nodes_from(wiring.names, switch=True)
        for link in working:
            graph.add_edge(
                wiring.node(wiring.source[link]),
                wiring.node(wiring.target[link]),
                axis=str(wiring.axis[link]),
                wrap=bool(wiring.wraps[link]),
                bandwidth=float(wiring.bandwidth[link]),
                latency=float(wiring.latency[link]),
            )
        return graph
