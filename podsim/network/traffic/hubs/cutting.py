"""Cutting routes at their hubs, and finding the legs that they share."""

from typing import NamedTuple

import numpy as np

from podsim.arrays import NONE, Bools, Ints
from podsim.compiled import Table, helper, hot, record
from podsim.network.routing.dimension_order import part_of
from podsim.network.routing.routes import Messages, Routes

HUB = record(nodes="i8", rows="i8", columns="i8", node="i8", row="i8", column="i8", cell="i8", share="f8")
"""How many of each it has, and the first of them. Each link on a route carries `share` of the message."""
CUT_LEG = record(hub="u4", place="u4", chip="u4", is_in="?", start="i8", stop="i8", bytes="i8", latency="i8")
"""It takes the links from `start` to `stop` of the routes, and is row or column number `place` of its hub."""
FLOW = record(leg_in="u4", leg_out="u4", bytes="f4")
SCATTER = np.uint64(0x9E3779B97F4A7C15)  # Multiplying by a large odd number spreads keys over all 64 bits.


class HubLinks(NamedTuple):
    keys: Ints
    """Random numbers. A leg is known by the sum of its links' keys, which is a 64-bit checksum."""
    leads_in: Bools
    """Whether a leg in may take the link."""
    target: Ints
    latency: Ints
    classes: Ints
    bytes: Ints


class Numbering(NamedTuple):
    """A hash table that numbers keys in the order in which it first sees them."""

    slots: Ints
    keys: Ints
    size: Ints


class HubPieces(NamedTuple):
    hubs: Table
    legs: Table
    flows: Table


class _Cutter(NamedTuple):
    cuts: HubPieces
    hub_numbers: Numbering
    leg_numbers: Numbering
    routes: Routes
    links: HubLinks


@helper
def new_numbering(most: int) -> Numbering:
    slots = 2
    while slots < 1.5 * most:
        slots *= 2
    return Numbering(np.full(slots, NONE, np.int32), np.empty(most, np.uint64), np.zeros(1, np.int64))


@hot
def number(numbering: Numbering, key: np.uint64) -> tuple[int, bool]:
    """The number of `key`, and whether it is new."""
    slots, keys, size = numbering
    slot = np.int64(key * SCATTER >> np.uint64(32)) & (len(slots) - 1)
    while slots[slot] != NONE:
        if keys[slots[slot]] == key:
            return slots[slot], False
        slot = (slot + 1) & (len(slots) - 1)
    slots[slot], keys[size[0]] = size[0], key
    size[0] += 1
    return slots[slot], True


@helper
def cut_routes(messages: Messages, routes: Routes, sprays: bool, links: HubLinks) -> HubPieces:
    """A flow for each route of each message or, if the router `sprays`, one for all of them."""
    most = len(messages.sizes) if sprays else routes.counts.sum()
    cuts = HubPieces(np.empty(most, HUB), np.empty(2 * most, CUT_LEG), np.empty(most, FLOW))
    cutter = _Cutter(cuts, new_numbering(int(most)), new_numbering(2 * int(most)), routes, links)
    _cut_all(cutter, messages, sprays)
    hubs = cuts.hubs[: cutter.hub_numbers.size[0]].copy()
    return HubPieces(hubs, cuts.legs[: cutter.leg_numbers.size[0]], cuts.flows)


@hot
def _cut_all(cutter: _Cutter, messages: Messages, sprays: bool) -> None:
    routes, flow = cutter.routes, 0
    for message, size in enumerate(messages.sizes):
        source, target = messages.sources[message], messages.targets[message]
        first, count = routes.first[message], routes.counts[message]
        if sprays and count > 1:
            _spray(cutter, flow, source, target, size, first, count)
            flow += 1
            continue
        for turn in range(count):
            _cut(cutter, flow, flow - turn, source, target, first + turn)
            found, part = cutter.cuts.flows[flow], part_of(size, turn, count)
            found.bytes = part_of(size, count - 1, count)  # All the parts are timed as the largest.
            cutter.cuts.legs[found.leg_in].bytes += part
            cutter.cuts.legs[found.leg_out].bytes += part
            flow += 1


@hot
def _cut(cutter: _Cutter, index: int, first_part: int, source: int, target: int, route: int) -> None:
    """Find the legs of flow `index`. The flows from `first_part` on are parts of the same message."""
    routes, links, flows = cutter.routes, cutter.links, cutter.cuts.flows
    start, stop = routes.starts[route], routes.starts[route + 1]
    middle, node = start, source
    while middle < stop and links.leads_in[routes.links[middle]]:
        node = links.target[routes.links[middle]]
        middle += 1
    # A router may give a pair the same route twice. The second then needs a hub of its own.
    flow, variant, is_taken = flows[index], 0, True
    while is_taken:
        flow.leg_in = _leg(cutter, node, variant, 1, True, start, middle, source)
        flow.leg_out = _leg(cutter, node, variant, 1, False, middle, stop, target)
        variant, is_taken = variant + 2, False
        for other in flows[first_part:index]:
            is_taken |= other.leg_in == flow.leg_in and other.leg_out == flow.leg_out


@hot
def _spray(cutter: _Cutter, index: int, source: int, target: int, size: int, first: int, count: int) -> None:
    """Parts that keep in step are one flow. Its hub is the source, and its leg out is all its routes."""
    routes, links, flow = cutter.routes, cutter.links, cutter.cuts.flows[index]
    start, stop = routes.starts[first], routes.starts[first + count]
    flow.leg_in = _leg(cutter, source, 2 * count + 1, count, True, start, start, source)
    flow.leg_out = _leg(cutter, source, 2 * count + 1, count, False, start, stop, target)
    flow.bytes = part_of(size, count - 1, count) * count
    leg = cutter.cuts.legs[flow.leg_out]
    for turn in range(count):
        latency = 0
        for link in routes.links[routes.starts[first + turn] : routes.starts[first + turn + 1]]:
            links.bytes[link] += part_of(size, turn, count)
            latency += links.latency[link]
        leg.latency = max(leg.latency, latency)


@hot
def _leg(
    cutter: _Cutter, node: int, variant: int, parts: int, is_in: bool, start: int, stop: int, chip: int
) -> int:
    """The number of a leg between `chip` and a hub, which is known by its `node` and `variant`."""
    hub_key = np.uint64(node + (variant << 32))
    key = (hub_key + hub_key + np.uint64(is_in)) * SCATTER
    for link in cutter.routes.links[start:stop]:
        key += cutter.links.keys[link]
    index, is_new = number(cutter.leg_numbers, key)
    if is_new:
        leg = cutter.cuts.legs[index]
        leg.chip, leg.is_in, leg.start, leg.stop, leg.bytes, leg.latency = chip, is_in, start, stop, 0, NONE
        leg.hub, is_new_hub = number(cutter.hub_numbers, hub_key)
        hub = cutter.cuts.hubs[leg.hub]
        if is_new_hub:
            hub.nodes, hub.rows, hub.columns, hub.share = 0, 0, 0, 1 / parts
        leg.place = hub.rows if is_in else hub.columns
        hub.rows += is_in
        hub.columns += not is_in
    return index
