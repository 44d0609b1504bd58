"""The links of two runs, matched by their ends."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from podsim.arrays import NONE, Bools, Ints
from podsim.network import Topology, Torus
from podsim.network.topologies.graph import Edges, GraphNetwork
from podsim.results.links import LinkUse

_MOST_NODES = 2**20  # More than any network has, so that two nodes and a count make one key.


class Overlay(NamedTuple):
    """A network with a place for every link of two runs. Its link i is their links `a[i]` and `b[i]`.

    That is NONE where a run has no working link.
    """

    topology: Topology
    a: Ints
    b: Ints
    shared: Bools
    """Whether both have the link. A port of a twisted torus may lead elsewhere than that of a plain one."""


class LinkChanges:
    """Row i is the link `in_a[i]` of one run and `in_b[i]` of the other, or NONE where a run lacks it."""

    def __init__(self, a: LinkUse, b: LinkUse) -> None:
        self.a, self.b = a, b
        keys = np.union1d(_link_keys(a.topology), _link_keys(b.topology))
        self.in_a, self.in_b = _links_with(keys, a.topology), _links_with(keys, b.topology)
        self.sources, self.targets = np.divmod(keys // _MOST_NODES, _MOST_NODES)

    def columns(self) -> dict[str, NDArray[Any]]:
        a, b = self.a, self.b
        has_a, has_b = (links != NONE for links in self.working)
        return {
            "source": self.sources,
            "target": self.targets,
            "axis": np.where(self.in_a == NONE, b.wiring.axis[self.in_b], a.wiring.axis[self.in_a]),
            "bytes_a": values_at(a.bytes, self.in_a),
            "bytes_b": values_at(b.bytes, self.in_b),
            "change_bytes": self.change,
            "utilisation_a": values_at(a.shares, self.in_a),
            "utilisation_b": values_at(b.shares, self.in_b),
            "only_in": np.select([has_a & ~has_b, has_b & ~has_a], ["a", "b"], ""),
        }

    @cached_property
    def working(self) -> tuple[Ints, Ints]:
        """`in_a` and `in_b`, with NONE for a dead cable too."""
        return _working(self.in_a, self.a.topology), _working(self.in_b, self.b.topology)

    @cached_property
    def change(self) -> Ints:
        """How many more bytes each link carries in the second run."""
        return np.asarray(values_at(self.b.bytes, self.in_b) - values_at(self.a.bytes, self.in_a))

    def largest(self, count: int) -> list[dict[str, Any]]:
        """The links of both runs whose bytes change most. Among equals, a rise comes first."""
        columns = self.columns()
        change = np.where(columns.pop("only_in") == "", self.change, 0)
        rows = np.lexsort([-change, -abs(change)])[:count]
        return [
            {"link": self.a.label(self.in_a[row])}
            | {key: column[row].item() for key, column in columns.items()}
            for row in rows[change[rows] != 0]
        ]

    @cached_property
    def overlay(self) -> Overlay | None:
        """One map for both runs, or None if their chips are not laid out alike."""
        one, other = self.a.topology, self.b.topology
        if (one.physical_axes, one.wiring.names) != (other.physical_axes, other.wiring.names):
            return None
        whole: Topology
        a: Ints
        b: Ints
        if isinstance(one, Torus) and isinstance(other, Torus):
            wrap = tuple(map(max, one.wrap, other.wrap))
            whole = one.healthy if wrap == one.wrap else replace(one.healthy, wrap=wrap)
            a = b = np.arange(len(whole.wiring))  # A grid numbers its ports, whether they have cables or not.
        elif isinstance(one, GraphNetwork) and isinstance(other, GraphNetwork):
            whole = _with_edges_of(one.healthy, other.edges)
            a, b = (_links_with(_link_keys(whole), each) for each in (one, other))
        else:
            return None
        a, b = _working(a, one), _working(b, other)
        return Overlay(
            whole, a, b, (a != NONE) & (b != NONE) & (one.wiring.target[a] == other.wiring.target[b])
        )


def values_at(values: NDArray[Any], links: Ints) -> NDArray[Any]:
    """`values[links]`, with 0 where a link is NONE."""
    return np.where(links == NONE, 0, values[links])


def _keys(sources: Ints, targets: Ints) -> Ints:
    """One number for each link. Parallel cables are told apart by their order."""
    pairs = sources.astype(np.int64) * _MOST_NODES + targets
    order = np.argsort(pairs, kind="stable")
    return np.asarray(pairs * _MOST_NODES + order.argsort() - pairs[order].searchsorted(pairs))


def _link_keys(topology: Topology) -> Ints:
    wiring = topology.wiring
    return _keys(wiring.source[wiring.present], wiring.target[wiring.present])


def _links_with(keys: Ints, topology: Topology) -> Ints:
    links = np.full(len(keys), NONE)
    _, places, own = np.intersect1d(keys, _link_keys(topology), assume_unique=True, return_indices=True)
    links[places] = topology.wiring.present[own]
    return links


def _working(links: Ints, topology: Topology) -> Ints:
    return np.where(values_at(topology.wiring.bandwidth, links) > 0, links, NONE)


def _with_edges_of(network: GraphNetwork, edges: Edges) -> GraphNetwork:
    """`network` with the `edges` that it lacks. It is only drawn, so their kind does not matter."""
    is_new = ~np.isin(_keys(*edges[:2]), _keys(*network.edges[:2]))
    added = edges._replace(kind=np.zeros_like(edges.kind))
    both = (np.append(own, more[is_new]) for own, more in zip(network.edges, added, strict=True))
    return replace(network, edges=Edges(*both))
