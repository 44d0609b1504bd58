"""Building the tables and trees of the hubs, a batch of messages at a time."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from podsim.arrays import NONE, Ints
from podsim.compiled import Row, Table, helper, hot, kernel, record
from podsim.network.routing.routes import Messages, Routes
from podsim.network.symmetry import Symmetry
from podsim.network.topologies.torus import Torus
from podsim.network.topology import Topology
from podsim.network.traffic.demand import Hubs
from podsim.network.traffic.hubs.cutting import (
    HubLinks,
    HubPieces,
    Numbering,
    cut_routes,
    new_numbering,
    number,
)
from podsim.network.wiring import Loads

NODE = record(parent="u4", link="u4")
"""A hub numbers its nodes from 0, which is the hub itself. A parent comes before its children."""
LEG = record(node="u4", member="u4", latency="f4")
"""A row or a column: the node and the member at its far end, and the ticks on the way."""
LANES = 8  # Rows are padded with empty cells to a multiple of this, which a processor takes at once.


def ring_batches(topology: Topology, sources: Ints, size: int) -> list[Ints]:
    """The indices of `sources`, about `size` at a time. Sources that can share legs out stay together."""
    rings, axis = sources, _inward_axis(topology)
    if axis != NONE:
        stride = np.prod(list(topology.slice_axes.values())[axis + 1 :])
        rings = sources - topology.coordinates[sources, axis] * stride
    order = np.argsort(rings, kind="stable")
    cuts = np.unique(rings[order].searchsorted(rings[order][::size]))
    return [order[start:stop] for start, stop in pairwise([*cuts.tolist(), len(order)])]


def _inward_axis(topology: Topology) -> int:
    """The axis along which the legs into a hub run, on a grid that has another for the legs out."""
    axes = [axis for axis, side in enumerate(topology.slice_axes.values()) if side > 1]
    return axes[0] if isinstance(topology, Torus) and len(axes) > 1 else NONE


class HubBuilder:
    """Takes the messages of the symmetry's representatives. Give it batches as `ring_batches` cuts them."""

    def __init__(self, symmetry: Symmetry, chips: Ints) -> None:
        self.topology, wiring = symmetry.topology, symmetry.topology.wiring
        self.member_of = chips.searchsorted(symmetry.chip_classes)
        self.links = HubLinks(
            keys=np.random.PCG64(0).random_raw(len(wiring)),
            # Between slices the hub is the data-centre network.
            leads_in=np.where(
                wiring.is_ici, wiring.kind == _inward_axis(self.topology), wiring.direction > 0
            ),
            target=wiring.target,
            latency=symmetry.latency[symmetry.link_classes],
            classes=symmetry.link_classes,
            bytes=np.zeros(len(wiring), np.int64),
        )
        self.batches: list[Sequence[Table]] = []
        self.memory = 0
        """The bytes that the batches take."""

    def add(self, messages: Messages) -> None:
        routes = self.topology.routes(messages.sources, messages.targets)
        with np.errstate(over="ignore"):  # Checksums overflow on purpose.
            self.batches.append(_build(messages, routes, self.topology.sprays, self.links, self.member_of))
        self.memory += sum(table.nbytes for table in self.batches[-1])

    def loads(self) -> Loads:
        used = np.flatnonzero(self.links.bytes)
        return Loads(used, self.links.bytes[used])

    def finish(self) -> Hubs:
        # NumPy joins records field by field, and bytes at once.
        hubs, *tables = (
            np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)
            for parts in zip(*self.batches, strict=True)
        )
        _lay_out(hubs)
        return Hubs(hubs, *tables)


@kernel
def _lay_out(hubs: Table) -> tuple[int, int, int]:
    """Put the hubs' parts end to end. Returns how many rows, columns and cells there are."""
    node = row = column = cell = 0
    for hub in hubs:
        hub.node, hub.row, hub.column, hub.cell = node, row, column, cell
        node, row, column = node + hub.nodes, row + hub.rows, column + hub.columns
        cell += hub.rows * hub.columns
    return row, column, cell


@kernel
def _build(messages: Messages, routes: Routes, sprays: bool, links: HubLinks, member_of: Ints) -> Hubs:
    cuts = cut_routes(messages, routes, sprays, links)
    for hub in cuts.hubs:
        hub.columns += -hub.columns % LANES
    rows, columns, cells = _lay_out(cuts.hubs)
    nodes, ends = _grow_trees(cuts, routes.links, links)
    built = Hubs(cuts.hubs, nodes, np.empty(rows, LEG), np.zeros(columns, LEG), np.zeros(cells, np.float32))
    for index, leg in enumerate(cuts.legs):
        hub = cuts.hubs[leg.hub]
        kept = built.rows[hub.row + leg.place] if leg.is_in else built.columns[hub.column + leg.place]
        kept.node, kept.member, kept.latency = ends[index], member_of[leg.chip], leg.latency
    for flow in cuts.flows:
        row, column = cuts.legs[flow.leg_in], cuts.legs[flow.leg_out]
        hub = cuts.hubs[row.hub]
        built.sizes[hub.cell + row.place * hub.columns + column.place] = flow.bytes
    return built


@helper
def _grow_trees(cuts: HubPieces, hops: Ints, links: HubLinks) -> tuple[Table, Ints]:
    """The nodes of all the hubs, and the node at which each leg ends."""
    # Each hub's legs form a list, in their order.
    first_leg, next_leg = np.full(len(cuts.hubs), NONE), np.empty(len(cuts.legs), np.int64)
    most_nodes = np.ones(len(cuts.hubs), np.int64)
    for index in range(len(cuts.legs) - 1, -1, -1):
        leg = cuts.legs[index]
        next_leg[index], first_leg[leg.hub] = first_leg[leg.hub], index
        most_nodes[leg.hub] += leg.stop - leg.start

    nodes, ends, filled = np.empty(most_nodes.sum(), NODE), np.empty(len(cuts.legs), np.uint32), 0
    for index, hub in enumerate(cuts.hubs):
        children, leg = new_numbering(most_nodes[index]), first_leg[index]
        nodes[filled].parent = nodes[filled].link = 0
        while leg != NONE:
            ends[leg] = _add_leg(cuts.legs[leg], hops, links, children, nodes[filled:])
            leg = next_leg[leg]
        hub.nodes = 1 + children.size[0]
        filled += hub.nodes
    return nodes[:filled].copy(), ends


@hot
def _add_leg(leg: Row, hops: Ints, links: HubLinks, children: Numbering, nodes: Table) -> int:
    """Follow a leg away from its hub, adding the nodes that it lacks. Returns the last."""
    node = latency = 0
    for hop in range(leg.stop - leg.start):
        link = hops[leg.stop - 1 - hop if leg.is_in else leg.start + hop]
        child = 1 + number(children, np.uint64((node << 32) + link))[0]
        nodes[child].parent, nodes[child].link = node, links.classes[link]
        node = child
        links.bytes[link] += leg.bytes
        latency += links.latency[link]
    if leg.latency == NONE:
        leg.latency = latency
    return node
