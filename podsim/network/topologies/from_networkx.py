"""From a NetworkX graph to a network."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from podsim.inputs.errors import InputError, brief
from podsim.inputs.schema import plain_word
from podsim.network.faults.cables import parts_of, show_parts
from podsim.network.topologies.edge_speeds import EdgeAttributes
from podsim.network.topologies.graph import Edges, GraphNetwork
from podsim.network.topologies.torus import AXES
from podsim.network.wiring import BETWEEN_SLICES

if TYPE_CHECKING:
    import networkx as nx

MAX_NODES = 16_384
MAX_CABLES = 2**19
PLACE = "place"
"""The name of the last axis of a network's ranks, and of the only one where the chips form no grid."""

_TRUTHS = {"true": True, "yes": True, "1": True, "1.0": True}
_TRUTHS |= dict.fromkeys(["false", "no", "0", "0.0", "", "none"], False)
# Ignoring these would simulate another network than the one that was meant.
_MISNAMED = {"capacity": "bandwidth", "bw": "bandwidth", "delay": "latency", "is_switch": "switch"}


def check_size(nodes: int, cables: int) -> None:
    if nodes > MAX_NODES or cables > MAX_CABLES:
        raise InputError(
            f"this network has {nodes:,} nodes and {cables:,} cables, and the limits are {MAX_NODES:,} and "
            f"{MAX_CABLES:,}; use a smaller one, with `slices` for more chips"
        )


def network_of(graph: nx.Graph[Any], attributes: EdgeAttributes) -> GraphNetwork:
    """One slice with ideal links. An edge of a directed graph is one link, and any other edge is two."""
    check_size(len(graph), graph.number_of_edges() // (2 if graph.is_directed() else 1))
    defaults = graph.graph.get("node_default", {})
    nodes = {
        node: _attributes(defaults | data, f"node {brief(node)}") for node, data in graph.nodes(data=True)
    }
    is_switch = {node: _is_switch(node, data) for node, data in nodes.items()}
    chips = [node for node in graph if not is_switch[node]]
    switches = [node for node in graph if is_switch[node]]
    if len(chips) < 2:
        found = "one chip" if chips else "no chips"
        raise InputError(f"the graph has {found}; give it two or more nodes that are not switches")
    remedy = "its edges are directed, so give each cable both ways" if graph.is_directed() else "join them"
    if lonely := [node for node in graph if not graph[node]]:
        raise InputError(f"the graph is cut apart: no edge leads from {brief(lonely)} to the rest; {remedy}")

    kinds, edges = _edges(graph, {node: number for number, node in enumerate(chips + switches)}, attributes)
    coordinates = [_place(nodes[chip].get("coordinates", chip)) for chip in chips]
    network = GraphNetwork(
        str(graph.graph.get("family", "graph")),
        _levels(coordinates, str(graph.graph.get("axes", "")).split()),
        tuple(
            node if isinstance(node, str) and not node.isdigit() else f"switch {node}" for node in switches
        ),
        kinds,
        edges,
    )
    if len(parts := parts_of(network, 0)) > 1:
        raise InputError(f"the graph is cut apart into {show_parts(parts)}; {remedy}")
    return network


def _filled(data: Mapping[Any, Any]) -> dict[Any, Any]:
    """The attributes that have a value. NaN is how pandas marks one that is missing."""
    return {key: value for key, value in data.items() if str(value) not in ("", "None", "nan")}


def _attributes(data: Mapping[Any, Any], owner: str) -> dict[Any, Any]:
    """A node's attributes, with their keys in one spelling."""
    found = {plain_word(key): value for key, value in _filled(data).items()}
    for key in found.keys() & _MISNAMED:
        if _MISNAMED[key] not in found:
            raise InputError(f"{owner} has {key!r}, which would be ignored; call it {_MISNAMED[key]!r}")
    return found


def _is_switch(node: Any, data: Mapping[Any, Any]) -> bool:
    if "switch" not in data and any(
        str(data.get(key)).lower() == "switch" for key in ("type", "kind", "role")
    ):
        raise InputError(f"node {brief(node)} would be taken for a chip; give it `switch=True`")
    if (word := str(data.get("switch")).strip().lower()) not in _TRUTHS:
        raise InputError(f"node {brief(node)} has a `switch` of {brief(data['switch'])}; write true or false")
    return _TRUTHS[word]


def _edges(
    graph: nx.Graph[Any], numbers: Mapping[Any, int], attributes: EdgeAttributes
) -> tuple[tuple[str, ...], Edges]:
    kinds: dict[str, int] = {}
    rows = []
    present = {key for *_, given in graph.edges(data=True) for key in given}
    attributes.check_present({*present, *graph.graph.get("edge_default", {})})
    for source, target, given in graph.edges(data=True):
        owner = f"the edge from {brief(source)} to {brief(target)}"
        if source == target:
            raise InputError(f"{owner} would carry nothing; remove it")
        data = _filled(graph.graph.get("edge_default", {}) | given)
        name = next((str(value) for key, value in data.items() if plain_word(key) == "axis"), "link")
        # In a graph of several slices, these are links like any other.
        kind = kinds.setdefault(f"own_{name}" if name in BETWEEN_SLICES else name, len(kinds))
        rows.append((numbers[source], numbers[target], kind, *attributes.figures(data, owner)))
    table = np.array(rows)
    if not graph.is_directed():
        table = np.concatenate([table, table[:, [1, 0, 2, 3, 4]]])
    source, target, kind = table[:, :3].T.astype(np.int64)
    return tuple(kinds), Edges(source, target, kind, table[:, 3], table[:, 4])


def _place(value: Any) -> tuple[int, ...]:
    """The coordinates that `value` spells, or none. JSON holds a tuple as a list, and GraphML as text."""
    if isinstance(value, str) and re.fullmatch(r"[(\[][0-9]{1,9}(, ?[0-9]{1,9})*,?[)\]]", value):
        return tuple(map(int, re.findall("[0-9]+", value)))
    if isinstance(value, tuple | list) and all(isinstance(at, int | np.integer) for at in value):
        return tuple(map(int, value))
    return ()


def _levels(coordinates: list[tuple[int, ...]], names: list[str]) -> dict[str, int]:
    """The axes of the grid that the chips' coordinates fill in their order, if they do."""
    shape = [at + 1 for at in coordinates[-1]]
    could_fill = 0 < len(shape) <= len(AXES) and min(shape) > 0 and math.prod(shape) == len(coordinates)
    if could_fill and coordinates == list(np.ndindex(*shape)):
        return dict(zip(names if len(set(names)) == len(shape) else AXES, shape, strict=False))
    return {PLACE: len(coordinates)}
