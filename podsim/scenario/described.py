"""The way back from a built topology to the fields that build it again."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from podsim.network import Link, Topology, Torus
from podsim.network.faults.cables import cable_faults, chip_faults, timed_faults
from podsim.network.topologies.graph import GraphNetwork

if TYPE_CHECKING:
    import networkx as nx

BASE = "base"
"""In a link's values by axis, the key for the axes that are not listed."""


def fields_of(topology: Topology, default: Link) -> dict[str, Any]:
    """Random faults stay as they were drawn. `default` is the link that it would have with no `link`."""
    fields = {
        "chip": topology.chip,
        "link": _link(topology, default),
        "routing": topology.routing,
        "slices": topology.slices,
        "network": _network(topology),
        "faults": cable_faults(topology) + chip_faults(topology) + timed_faults(topology),
        "reroute_time": topology.reroute_time,
    }
    return _wiring(topology) | {key: value for key, value in fields.items() if value}


def axes_without_links(topology: Topology) -> set[str]:
    sizes = topology.slice_axes if isinstance(topology, Torus) else {}
    return {axis for axis, size in sizes.items() if size == 1}


def _wiring(topology: Topology) -> dict[str, Any]:
    if isinstance(topology, GraphNetwork):
        return {"graph": _graph(topology)}
    assert isinstance(topology, Torus)
    rings = [axis for axis in topology.axes if topology.is_ring(axis)]
    return {"shape": topology.shape, "wrap": all(topology.wrap) or rings, "twist": topology.twist}


def _graph(network: GraphNetwork) -> nx.Graph[Any]:
    """Unlike `to_networkx`, one slice with no faults, whose edges have only the speeds of their own."""
    import networkx as nx

    graph: nx.Graph[Any] = nx.MultiDiGraph(family=network.name, axes=" ".join(network.levels))
    for rank, place in enumerate(network.coordinates[: network.slice_chips].tolist()):
        graph.add_node(rank, coordinates=place)
    graph.add_nodes_from(network.switches, switch=True)
    nodes = list(graph)
    for source, target, kind, *speed in zip(*(column.tolist() for column in network.edges), strict=True):
        own = {
            key: each
            for key, each in zip(("bandwidth", "latency"), speed, strict=True)
            if not math.isnan(each)
        }
        graph.add_edge(nodes[source], nodes[target], axis=network.kinds[kind], **own)
    return graph


def _link(topology: Topology, default: Link) -> dict[str, Any]:
    link: dict[str, Any] = {}
    idle = axes_without_links(topology)  # A result of an earlier release may have figures for those.
    for key in ("bandwidth", "latency"):
        usual = getattr(topology.link, key)
        values = {kind: getattr(own, key) for kind, own in topology.link_kinds.items()}
        values = {kind: own for kind, own in values.items() if own != usual and kind not in idle}
        if usual != getattr(default, key) or (key == "bandwidth" and _needs_rate(topology)):
            link[key] = {BASE: usual} | values if values else usual
        elif values:
            link[key] = values
    return link


def _needs_rate(topology: Topology) -> bool:
    """Whether to give a rate that equals the default. Only the chip's own has the chip's overheads."""
    return bool(topology.chip) and not (topology.link.has_overheads or topology.has_own_rates)


def _network(topology: Topology) -> dict[str, Any]:
    if not (host := topology.network):
        return {}
    rate = {} if host.has_overheads else {"bandwidth": host.bandwidth}
    return rate | {"latency": host.latency, "oversubscription": topology.oversubscription}
