"""A network as a graph: every directed link, numbered, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from podsim.arrays import Bools, Floats, Ints

PCIE = "pcie"
NETWORK = "dcn"
UPLINK = "uplink"
BETWEEN_SLICES = (PCIE, NETWORK, UPLINK)
_COLUMNS = ("source", "target", "kind", "bandwidth", "latency", "direction", "wraps")

Tier = tuple[Ints, Ints, Any, float]
"""The lower and upper ends of some cables of a tree, their bandwidth and their latency."""


@dataclass(frozen=True)
class Link:
    """Payload bytes a second each way, and seconds a hop."""

    bandwidth: float = 100e9
    latency: float = 1e-6
    has_overheads: bool = False
    """Whether the rate is a real chip's, of which a transfer may get less. See `cost/overheads.py`."""


class Loads(NamedTuple):
    """The bytes on some links."""

    links: Ints
    bytes: Ints


@dataclass(frozen=True, eq=False)
class Wiring:
    """Link number `first[node] + port` leaves `node` by `port`. A port with no cable has a target of -1.

    Nodes are the chips, and then the slices' own switches. Several slices are joined by a tree, whose nodes
    come last: the hosts, one gateway for each slice if the data-centre network is oversubscribed, and that
    network. A chip's last port leads up the tree, as does port 0 of a host or gateway. Their other ports
    lead down, in order.
    """

    chips: int
    kinds: tuple[str, ...]
    """The names of the kinds of link, such as a torus's axes."""
    source: Ints
    target: Ints
    kind: Ints
    bandwidth: Floats
    """0 where the cable is dead or absent."""
    latency: Floats
    direction: Ints
    """+1 or -1. The two links of a cable have opposite directions."""
    wraps: Bools
    """Whether the link leads round the back of a grid."""
    names: tuple[str, ...] = ()
    """The names of the nodes that are not chips."""

    def __len__(self) -> int:
        return len(self.source)

    @cached_property
    def first(self) -> Ints:
        """Each node's first link, and then the number of links."""
        return np.searchsorted(self.source, np.arange(self.source[-1] + 2))

    @property
    def nodes(self) -> int:
        return len(self.first) - 1

    @cached_property
    def present(self) -> Ints:
        """The numbers of the links that exist, dead ones included."""
        return np.flatnonzero(self.target >= 0)

    @cached_property
    def axis(self) -> NDArray[np.str_]:
        """Each link's kind, by name."""
        return np.array(self.kinds)[self.kind]

    @cached_property
    def is_ici(self) -> Bools:
        """Whether each link exists and lies within a slice."""
        inside = np.array([kind not in BETWEEN_SLICES for kind in self.kinds])
        found: Bools = inside[self.kind] & (self.target >= 0)
        return found

    @cached_property
    def reach(self) -> Ints:
        """The node that each working link within a slice leads to, and -1 for the other links."""
        return np.where(self.is_ici & (self.bandwidth > 0), self.target, -1)

    def between(self, source: int, target: int) -> Ints:
        """The links from one node to another."""
        ports = slice(self.first[source], self.first[source + 1])
        links: Ints = ports.start + np.flatnonzero(self.target[ports] == target)
        return links

    def neighbours(self, node: int) -> list[int]:
        """The nodes of its own slice that `node` has a cable to, dead or not."""
        ports = slice(self.first[node], self.first[node + 1])
        return sorted(set(self.target[ports][self.is_ici[ports]].tolist()))

    def node(self, index: int) -> int | str:
        """A chip's rank, or the name of another node."""
        return int(index) if index < self.chips else self.names[index - self.chips]

    def slowed(self, speeds: dict[tuple[int, int], float]) -> Self:
        """With the cables between some pairs of nodes at a share of their rate."""
        bandwidth = self.bandwidth.copy()
        for (a, b), speed in speeds.items():
            bandwidth[np.append(self.between(a, b), self.between(b, a))] *= speed
        return replace(self, bandwidth=bandwidth)

    def with_hosts(self, hosts: Ints, pcie: float, network: Link, uplinks: Floats | None) -> Self:
        """With each chip joined to its host, and each host to the data-centre network.

        `uplinks` holds the rate of each slice's gateway, if its hosts share one.
        """
        names = [f"host {index}" for index in range(hosts[-1] + 1)]
        below = self.nodes + np.arange(len(names))
        tiers: list[Tier] = [(np.arange(self.chips), below[hosts], pcie, 0.0)]
        if uplinks is None:
            tiers.append((below, below[-1:] + 1, network.bandwidth, network.latency / 2))
        else:
            names += [f"gateway {index}" for index in range(len(uplinks))]
            gateways = below[-1] + 1 + np.arange(len(uplinks))
            above = gateways.repeat(len(below) // len(gateways))
            tiers.append((below, above, network.bandwidth, network.latency / 2))
            tiers.append((gateways, gateways[-1:] + 1, uplinks, 0.0))
        return self._with_tree(tiers, (*names, "network"))

    def _with_tree(self, tiers: Sequence[Tier], names: tuple[str, ...]) -> Self:
        up, down = [], []
        for kind, (lower, upper, *speed) in enumerate(tiers, len(self.kinds)):
            up.append(np.broadcast_arrays(lower, upper, kind, *speed, 1, False))
            down.append(np.broadcast_arrays(upper, lower, kind, *speed, -1, False))
        own = [getattr(self, name) for name in _COLUMNS]
        columns = [np.concatenate(parts) for parts in zip(own, *up, *down, strict=True)]
        by_source = np.argsort(columns[0], kind="stable")
        joined: dict[str, Any] = {name: each[by_source] for name, each in zip(_COLUMNS, columns, strict=True)}
        return replace(
            self, kinds=self.kinds + BETWEEN_SLICES[: len(tiers)], names=self.names + names, **joined
        )

    def trips(self, sources: Ints, targets: Ints) -> Ints:
        """The links from each source to its target in another slice, as [pair, hop]."""
        ups, downs = [], []
        for tier in range(tiers := 2 + (UPLINK in self.kinds)):
            up, back = (
                self.first[nodes] if tier else self.first[nodes + 1] - 1 for nodes in (sources, targets)
            )
            first_down = self.first[self.target[back]] + (tier < tiers - 1)
            ups.append(up)
            downs.append(first_down + targets - self.target[first_down])
            sources, targets = self.target[up], self.target[back]
        return np.stack(ups + downs[::-1], axis=1)
