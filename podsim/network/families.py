"""Families of networks, each a NetworkX graph, and the seam through which more come in."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import combinations, count, product
from math import prod
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import numpy as np
from pydantic import Field

from podsim.inputs.errors import InputError, brief
from podsim.inputs.registry import Registry
from podsim.inputs.schema import Count, Model
from podsim.network.topologies.from_networkx import MAX_NODES, PLACE, check_size
from podsim.network.topologies.torus import AXES, Shape, show_shape

if TYPE_CHECKING:
    import networkx as nx

Cable = tuple[Any, Any]
T = TypeVar("T")


class Family(Model):
    """Its fields are the settings in `graph: {name: {...}}`."""

    def graph(self) -> nx.Graph[Any]:
        raise NotImplementedError

    @classmethod
    def of_size(cls, chips: int) -> Mapping[str, Any]:
        """The settings that a name such as fat-tree-128 stands for."""
        return {"chips": chips}

    @classmethod
    def expand(cls, data: Any) -> Any:
        if isinstance(data, Mapping | cls):
            return data
        if not str(data).isdecimal() or not 1 < int(data) <= MAX_NODES:
            raise InputError(f"{brief(data)} is not a size; give settings, or from 2 to {MAX_NODES:,} chips")
        return cls.of_size(int(data))


FAMILIES = Registry[type[Family]]("network")


def register_network(name: str) -> Callable[[T], T]:
    """Decorate a `Family`, so that `graph: {name: {...}}` builds it."""
    return FAMILIES.decorator(name)


def _graph(name: str, axes: Mapping[str, int], **cables: Iterable[Cable]) -> nx.Graph[Any]:
    """Chips are tuples of coordinates on `axes`, and switches are names. Each keyword is a kind of cable."""
    import networkx as nx

    graph: nx.Graph[Any] = nx.MultiGraph(family=name, axes=" ".join(axes))
    graph.add_nodes_from(np.ndindex(*axes.values()))
    for kind, pairs in cables.items():
        graph.add_edges_from(pairs, axis=kind)
    nx.set_node_attributes(graph, {node: True for node in graph if isinstance(node, str)}, "switch")
    return graph


def _switch(kind: str, *place: int) -> str:
    return f"{kind} {'.'.join(map(str, place))}"


def _fully_joined(ports: Sequence[Sequence[Any]], spare: bool = False) -> list[Cable]:
    """Cables between every two groups, as many as their `ports` allow. Ports are taken in turn.

    With `spare`, the ports that are left join groups that are next to each other in a ring.
    """
    groups = len(ports)
    if groups == 1:
        return []
    copies, left = divmod(len(ports[0]), groups - 1)
    uses = [(gap, copy) for copy in range(copies) for gap in range(1, groups)]
    if spare:
        uses += [(gap, copies) for near in range(1, left // 2 + 1) for gap in (near, groups - near)]
    port_of = {use: port for port, use in enumerate(uses)}
    return [
        (ports[group][port], ports[group + gap][port_of[groups - gap, copy]])
        for (gap, copy), port in port_of.items()
        for group in range(groups - gap)
    ]


@register_network("switch")
class OneSwitch(Family):
    """Every chip has one cable to one switch."""

    chips: Count
    """How many there are."""

    def graph(self) -> nx.Graph[Any]:
        check_size(self.chips + 1, self.chips)
        return _graph("switch", {PLACE: self.chips}, chip=(((chip,), "switch") for chip in range(self.chips)))


@register_network("fat_tree")
class FatTree(Family):
    """Three tiers of switches with `ports` ports each, which do not block (Al-Fares et al., SIGCOMM 2008)."""

    ports: Annotated[Count, Field(multiple_of=2)]
    """On each switch."""
    pods: Count | None = None
    """By default as many as a switch has ports."""

    @classmethod
    def of_size(cls, chips: int) -> Mapping[str, Any]:
        for half in range(1, chips):
            if chips % half**2 == 0 and chips <= 2 * half**3:
                return {"ports": 2 * half, "pods": chips // half**2}
        raise InputError(f"no fat tree has {chips:,} chips; take 16, 54, 128 or 1,024, or give its `ports`")

    def graph(self) -> nx.Graph[Any]:
        half, pods = self.ports // 2, self.pods or self.ports
        if pods > self.ports:
            raise InputError(f"switches of {self.ports} ports cannot join {pods} pods; give fewer `pods`")
        check_size(pods * half * (half + 2) + half**2, 3 * pods * half**2)
        places = list(np.ndindex(pods, half, half))
        return _graph(
            "fat tree",
            {"pod": pods, "edge": half, PLACE: half},
            chip=(((pod, edge, place), _switch("edge", pod, edge)) for pod, edge, place in places),
            pod=((_switch("edge", pod, edge), _switch("middle", pod, up)) for pod, edge, up in places),
            core=(
                (_switch("middle", pod, middle), _switch("core", middle, up)) for pod, middle, up in places
            ),
        )


@register_network("hyperx")
class HyperX(Family):
    """A grid whose every line is fully connected (Ahn et al., SC 2009)."""

    shape: Shape
    """The grid, as in 8x8."""
    chips: Count | None = None
    """If given, the grid is one of switches, each with so many chips."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        return data if isinstance(data, Mapping | cls) else {"shape": data}

    def graph(self) -> nx.Graph[Any]:
        points, each = prod(self.shape), self.chips or 0
        check_size(points * (1 + each), points * (sum(self.shape) - len(self.shape)) // 2 + points * each)
        axes = dict(zip(AXES, self.shape, strict=False))
        nodes = {at: _switch("switch", *at) if each else at for at in np.ndindex(*self.shape)}
        lines = {
            name: [
                (nodes[at], nodes[*at[:axis], to, *at[axis + 1 :]]) for at in nodes for to in range(at[axis])
            ]
            for axis, name in enumerate(axes)
        }
        chips = [((*at, place), node) for at, node in nodes.items() for place in range(each)]
        levels = axes | ({PLACE: each} if each else {})
        return _graph(f"{show_shape(self.shape)} HyperX", levels, chip=chips, **lines)


@register_network("dragonfly")
class Dragonfly(Family):
    """Fully connected groups of switches, fully connected in their turn (Kim et al., ISCA 2008)."""

    switches: Count
    """In a group."""
    chips: Count
    """On a switch."""
    links: Count
    """From a switch to other groups."""
    groups: Count | None = None
    """By default as many as those links can join."""

    @classmethod
    def of_size(cls, chips: int) -> Mapping[str, Any]:
        """The paper's balance: twice as many switches in a group as chips, and links, on a switch."""
        for each in count(1):
            groups, left = divmod(chips, 2 * each**2)
            if not groups:
                break
            if not left and groups <= 2 * each**2 + 1:
                return {"switches": 2 * each, "chips": each, "links": each, "groups": groups}
        raise InputError(
            f"no balanced dragonfly has {chips:,} chips; take 72, 342 or 1,056, or give settings"
        )

    def graph(self) -> nx.Graph[Any]:
        most = self.switches * self.links + 1
        groups = self.groups or most
        if groups > most:
            raise InputError(f"these links can join {most} groups, not {groups}; give fewer `groups`")
        switches = groups * self.switches
        check_size(switches * (1 + self.chips), switches * (self.chips + (self.switches + self.links) // 2))
        names = [[_switch("switch", group, at) for at in range(self.switches)] for group in range(groups)]
        axes = {"group": groups, "switch": self.switches, PLACE: self.chips}
        cables: dict[str, list[Cable]] = {
            "chip": [(at, names[at[0]][at[1]]) for at in np.ndindex(*axes.values())],
            "local": [pair for own in names for pair in combinations(own, 2)],
            "global": _fully_joined([own * self.links for own in names]),
        }
        return _graph("dragonfly", axes, **cables)


@register_network("boardfly")
class Boardfly(Family):
    """The network of TPU 8i. docs/reference/topologies.md says which of its wiring is only assumed."""

    groups: Annotated[Count, Field(le=36)] = 36
    """How many fully connected groups there are."""
    boards: Annotated[Count, Field(le=8)] = 8
    """In a group."""

    @classmethod
    def of_size(cls, chips: int) -> Mapping[str, Any]:
        if chips > 1152 or chips % (4 if chips < 32 else 32):
            raise InputError(
                f"no Boardfly has {chips:,} chips; take boards of 4 up to 32, or groups of 32 up to 1,152"
            )
        return {"groups": max(1, chips // 32), "boards": min(8, chips // 4)}

    def graph(self) -> nx.Graph[Any]:
        groups, boards = range(self.groups), range(self.boards)
        if self.groups > 5 * self.boards + 1:
            raise InputError(f"groups of {self.boards} boards cannot join {self.groups} groups; give fewer")
        # A board's 16 outside links are dealt to its 4 chips in turn. The first 11 stay in its group.
        inner = [[[(group, board, link % 4) for link in range(11)] for board in boards] for group in groups]
        outer = [[(group, board, link % 4) for link in range(11, 16) for board in boards] for group in groups]
        cables = {
            "board": [
                ((*at, a), (*at, b)) for at in product(groups, boards) for a, b in combinations(range(4), 2)
            ],
            "group": [cable for ports in inner for cable in _fully_joined(ports, spare=True)],
            "global": _fully_joined(outer),
        }
        return _graph("Boardfly", {"group": self.groups, "board": self.boards, PLACE: 4}, **cables)


FAMILIES.seal()
