"""A topology as users write it: a name, a file, a mapping, a graph, or one that is built already."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import numpy as np
from pydantic import BeforeValidator, Discriminator, Field, StrictBool, Tag, model_validator

from podsim.chip import Chip
from podsim.clock import check_span
from podsim.inputs.document import is_graph, is_node_link
from podsim.inputs.errors import InputError, at, brief
from podsim.inputs.extensible import Extensible, key_of, merged
from podsim.inputs.schema import Count, Model, Number, Rate, Seconds, choose, plain_word, split_names
from podsim.network import AXES, ROUTERS, Link, Topology, Torus
from podsim.network.topologies.edge_speeds import EdgeAttributes
from podsim.network.topologies.from_networkx import network_of
from podsim.network.topologies.slices import default_wrap
from podsim.network.topologies.torus import Shape
from podsim.scenario.described import BASE, axes_without_links, fields_of
from podsim.scenario.faults import Fault, with_faults
from podsim.scenario.graphs import GraphSpec, graph_of, is_same_family
from podsim.scenario.topology_names import topology_named

GRID_KEYS = ("shape", "wrap", "twist")
GRAPH_SUFFIXES = (".graphml", ".xml", ".gml", ".gexf", ".dot", ".edgelist")  # The last three only get advice.
NETWORK_PER_CHIP = 6.25e9  # Where no chip is named: that of v4 and v5p.
NETWORK_LATENCY = 10e-6  # Host to host. An estimate: no source gives it.


def _wrapped(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return {"yes": True, "no": False}.get(value.lower(), split_names(value))


Wrap = Annotated[
    StrictBool | tuple[str, ...] | None,
    BeforeValidator(_wrapped, json_schema_input_type=bool | str | list[str]),
]

T = TypeVar("T")
ByKind = Annotated[
    Annotated[T, Tag("One")] | Annotated[dict[str, T], Tag("Each")],
    Discriminator(lambda value: "Each" if isinstance(value, Mapping) else "One"),
]


class LinkSpec(Model):
    """The payload rate each way, and the latency: one value, or one for each axis or kind of link."""

    bandwidth: ByKind[Rate] | None = None
    """As in 100 GB/s, or `{x: 50 GB/s}`. Axes that are not listed keep the default, or the value of the key
    `base`. Of a chip's losses, only `ici.step` applies to a rate that you give."""
    latency: ByKind[Seconds] | None = None
    """The time of one hop, given in the same ways."""

    def under(self, changes: Any) -> dict[str, Any]:
        """Its fields, ready for `changes` to merge with. A value for all axes stays for those not changed."""
        fields = self.given()
        for field, value in fields.items():
            if (
                isinstance(value, float)
                and (key := key_of(changes, field))
                and isinstance(changes[key], Mapping)
            ):
                fields[field] = {BASE: value}
        return fields

    def over(self, default: Link, topology: Topology) -> tuple[Link, dict[str, Link]]:
        """The usual link, and the kinds of link that differ from it."""
        usual = replace(default, has_overheads=default.has_overheads and not self.bandwidth)
        changes: dict[str, dict[str, Any]] = {}
        idle = axes_without_links(topology)
        for field, value in self.given().items():
            with at(field):
                own: dict[str, Any] = _by_kind(value, topology.kinds)
            if named := sorted(own.keys() & idle):
                raise InputError("this axis has length 1, and so no links; remove this", field, named[0])
            if own and own.keys() >= set(topology.kinds) - idle and BASE not in own:
                own[BASE] = max(own.values())  # Estimates go by the usual link, so it must be a real one.
            usual = replace(usual, **{field: own.pop(BASE, getattr(usual, field))})
            for kind, each in own.items():
                changes.setdefault(kind, {})[field] = each
        links = {kind: replace(usual, **own) for kind, own in changes.items()}
        return usual, {kind: link for kind, link in links.items() if link != usual}


def _by_kind(value: float | dict[str, float] | None, kinds: tuple[str, ...]) -> dict[str, float]:
    """`BASE` stands for the kinds that are not listed."""
    if not isinstance(value, dict):
        return {} if value is None else {BASE: value}
    return {BASE if kind == BASE else choose(kind, kinds, "axis"): own for kind, own in value.items()}


class NetworkSpec(Model):
    """One host's connection to the data-centre network, and how much of that a whole slice can use."""

    bandwidth: Rate | None = None
    """The payload rate. By default the chip's published rate less its losses, or v4's if no chip is named."""
    latency: Seconds = NETWORK_LATENCY
    """From host to host. The default is an estimate."""
    oversubscription: Annotated[Number, Field(ge=1)] = 1.0
    """At 4, a slice's hosts share a `gateway` whose `uplink` has a quarter of their rates in all. A run then
    folds only across slices."""


class TopologySpec(Extensible):
    """A name such as v4-4x4x8-twisted, a file, or a mapping, which may start from a `base` name or file."""

    chip: Chip | None = None
    """A preset, a file or a mapping. With none, links are ideal: 100 GB/s, 1 us a hop and no other cost."""
    shape: Shape | None = None
    """A grid of up to six axes (x, y, z, w, v, u), as in 4x4x8. Ranks are row-major, with the last axis
    fastest."""
    wrap: Wrap = None
    """True, false, or the axes that wrap. By default as in the chip's real slices, or true with no chip. Wrap
    adds no link to an axis of 1 or 2."""
    twist: StrictBool = False
    """Make a twisted torus. The shape must be k x 2k, or else k x k x 2k or k x 2k x 2k with k a multiple of
    4."""
    graph: GraphSpec = None
    """In place of `shape`: a family with its settings, a GraphML, GML or node-link JSON file, or a NetworkX
    graph."""
    edge_attributes: EdgeAttributes | None = None
    """Which attributes of a graph's edges hold their speeds."""
    link: LinkSpec | None = None
    """The links' speeds, in place of the chip's."""
    routing: Annotated[str, BeforeValidator(lambda word: ROUTERS.choose(word))] | None = None
    """The router. By default `dimension_order` on a sound grid, and otherwise `balanced`."""
    slices: Count = 1
    """So many copies, ranked one after another, which only the data-centre network joins. The axis across
    them is `slice`."""
    network: NetworkSpec | None = None
    """The data-centre network between slices."""
    faults: tuple[Fault, ...] = ()
    """Parts that are dead or slow. Dead cables that cut a slice apart for the whole run are an error."""
    reroute_time: Seconds = 0.0
    """How long it takes for routes to follow a cable that fails, slows down or recovers."""

    @classmethod
    def named(cls, name: Any) -> Any:
        return topology_named(name)

    @classmethod
    def expand(cls, data: Any) -> Any:
        if isinstance(data, Topology):
            return fields_of(data, _default_link(data.chip, data))
        if is_graph(data) or is_node_link(data):
            return {"graph": data}
        if not isinstance(data, Mapping | cls):
            raise InputError(
                f"{brief(data)} is not a topology; give a name such as 4x4, a file, a mapping or a graph"
            )
        return data

    def changed(self, changes: Mapping[Any, Any]) -> Any:
        """Another kind of wiring replaces the base's."""
        fields, new = self.given(), {plain_word(key): value for key, value in changes.items()}
        if new.get("graph") is not None:
            fields = {key: value for key, value in fields.items() if key not in GRID_KEYS}
        if new.get("shape") is not None or ("graph" in new and not is_same_family(self.graph, new["graph"])):
            fields.pop("graph", None)
        if new.get("shape") is not None:
            fields.pop("edge_attributes", None)
        if self.link:
            fields["link"] = self.link.under(new.get("link"))
        return merged(fields, changes)

    @classmethod
    def fields_in(cls, path: Path) -> Mapping[str, Any] | None:
        return {"graph": path} if path.suffix.lower() in GRAPH_SUFFIXES else None

    @classmethod
    def from_file(cls, data: Any, folder: Path, opened: tuple[Path, ...]) -> Self:
        spec = super().from_file(data, folder, opened)
        spec.build()  # Now, so that a fault is placed in this file.
        return spec

    @model_validator(mode="after")
    def _one_wiring(self) -> Self:
        if self.graph is None and self.shape is None:
            raise InputError("the key 'shape' is missing; add it, or a `graph`")
        for key in GRID_KEYS:
            if self.graph is not None and getattr(self, key) is not None and key in self.model_fields_set:
                raise InputError(f"`{key}` is for a torus or a mesh, and this is a `graph`; remove it", key)
        if self.edge_attributes and self.graph is None:
            raise InputError("this is for a `graph`, and there is none; remove it", "edge_attributes")
        if self.network and self.slices == 1:
            raise InputError(
                "`network` joins slices, and there is one; set `slices`, or remove it", "network"
            )
        return self

    def build(self, seed: int = 0) -> Topology:
        """The topology. `seed` draws its random faults."""
        topology = self._grid(self.shape) if self.shape else self._graph()
        with at("faults"):
            topology = with_faults(topology, self.faults, seed) if self.faults else topology
        if self.reroute_time:
            with at("reroute_time"):
                check_span(self.reroute_time)
                if not any(fault.cables for fault in topology.timed_faults):
                    raise InputError(
                        "no cable changes in mid-run; give a fault `at` or `until`, or remove this"
                    )
            topology = replace(topology, reroute_time=self.reroute_time)
        if self.routing:
            _ = topology.router  # It may refuse the network, and that error belongs here, not in a step.
        return topology

    def _grid(self, shape: tuple[int, ...]) -> Topology:
        wrap = self._wrap(shape)
        with at("shape"):
            torus = Torus(shape, wrap)
        if self.twist:
            with at("twist"):
                torus = replace(torus, twist=True)
        return self._fitted_out(torus)

    def _graph(self) -> Topology:
        with at("graph"):
            network = network_of(graph_of(self.graph), self.edge_attributes or EdgeAttributes())
        if self.routing == Torus.default_routing:
            raise InputError(f"a {network} has no dimensions to order; use balanced or valiant", "routing")
        for key, values in (("bandwidth", network.edges.bandwidth), ("latency", network.edges.latency)):
            if getattr(self.link, key, None) is not None and not np.isnan(values).any():
                raise InputError(
                    f"every edge of the graph has its own {key}; remove those, or this", "link", key
                )
        return self._fitted_out(network)

    def _wrap(self, shape: tuple[int, ...]) -> tuple[bool, ...]:
        if self.wrap is None:
            return default_wrap(self.chip, shape)
        if isinstance(self.wrap, bool):
            return (self.wrap,) * len(shape)
        axes = AXES[: len(shape)]
        with at("wrap"):
            wrapped = {choose(name, axes, "axis") for name in self.wrap}
        return tuple(axis in wrapped for axis in axes)

    def _fitted_out(self, bare: Topology) -> Topology:
        """One slice of ideal links, given this chip, these links and all its slices."""
        default = _default_link(self.chip, bare)
        has_rate = bare.has_own_rates or (self.link and self.link.bandwidth)
        if self.chip and not self.chip.ici and bare.chips > 1 and not has_rate:
            raise InputError(
                f"the {self.chip.name} chip has no links; use shape 1, or give `link.bandwidth`", "chip"
            )
        with at("link"):
            link, link_kinds = self.link.over(default, bare) if self.link else (default, {})
        topology = replace(bare, link=link, link_kinds=link_kinds, chip=self.chip, routing=self.routing)
        if self.slices == 1:
            return topology
        given = self.network or NetworkSpec()
        with at("slices"):
            network = self._host_link(given, topology.host_chips)
            return replace(
                topology, slices=self.slices, network=network, oversubscription=given.oversubscription
            )

    def _host_link(self, given: NetworkSpec, chips: int) -> Link:
        if given.bandwidth or not self.chip:
            return Link(given.bandwidth or chips * NETWORK_PER_CHIP, given.latency)
        if not self.chip.host.network:
            raise InputError("this chip's data-centre network is not published; give `network.bandwidth`")
        return Link(
            chips * self.chip.host.network * self.chip.dcn.efficiency, given.latency, has_overheads=True
        )


def _default_link(chip: Chip | None, topology: Topology) -> Link:
    if chip and (ici := chip.ici):
        return Link(ici.bandwidth * ici.efficiency, ici.latency, has_overheads=not topology.has_own_rates)
    return Link()
