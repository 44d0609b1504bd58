"""Choosing a packet's next link and virtual channel. `channels.py` gives the rules."""

import numpy as np

from podsim.arrays import NONE
from podsim.compiled import Row, hot
from podsim.fabric.packet.queues import channel_of
from podsim.fabric.packet.tables import PacketTables


@hot
def usual_link(tables: PacketTables, node: int, packet: Row) -> int:
    """The next of its route or, if it has none, the first that leads nearer. NONE at its end."""
    if packet.target == NONE:
        port = int(tables.ports[packet.hop])
        return NONE if port == NONE else int(tables.first_link[node] + port)
    if packet.target == node:
        return NONE
    link = int(tables.first_link[node])
    while not _leads_nearer(tables, node, link, packet):
        link += 1
    return link


@hot
def detour(tables: PacketTables, node: int, packet: Row, dead: int) -> int:
    """Give a packet that has met a dead link another route, if there is one. Returns its next link."""
    sender = tables.senders[packet.sender]
    row = tables.runs[tables.members[tables.connections[sender.owner].source].run].strays
    route = tables.detours[tables.links[dead].detours, sender.target]
    if row == NONE or route == NONE:
        return dead
    _count_rest(tables, node, packet, row, -packet.bytes)
    # Each change of routes has later channels of its own, so that old and new routes close no circle.
    packet.hop, packet.lane, packet.is_rerouted = route + 1, tables.state[0].detour_lane, True
    _count_rest(tables, node, packet, row, packet.bytes)
    return usual_link(tables, node, packet)


@hot
def _count_rest(tables: PacketTables, node: int, packet: Row, row: int, size: int) -> None:
    hop = int(packet.hop)
    while tables.ports[hop] != NONE:
        link = tables.first_link[node] + tables.ports[hop]
        tables.strayed[row, link] += size
        node, hop = int(tables.links[link].target), hop + 1


@hot
def steer(tables: PacketTables, node: int, packet: Row, usual: int) -> int:
    """Set a packet's next virtual channel, and return its link."""
    link = NONE if packet.target == NONE else _free_link(tables, node, packet)
    packet.has_credit = link != NONE
    if link != NONE:
        return link
    packet.next_virtual = _ordered_channel(tables, packet, tables.links[usual])
    return usual


@hot
def _ordered_channel(tables: PacketTables, packet: Row, link: Row) -> int:
    """The channel of `link` that a packet may wait for."""
    state, before = tables.state[0], tables.links[max(packet.link, 0)]
    if packet.is_rerouted and packet.link != NONE and packet.virtual >= packet.lane:
        return int(packet.virtual + (link.rank <= before.rank))
    was_free = 0 < state.escapes <= packet.virtual - packet.first_virtual
    if packet.link == NONE or packet.is_rerouted or was_free or link.level > before.level:
        return int(packet.lane)
    if link.rank > before.rank:
        return int(packet.virtual)
    if state.stride and (link.level < before.level or packet.virtual > packet.lane):
        packet.lane += state.stride  # A second leg begins.
        return int(packet.lane)
    return int(packet.virtual + 1)


@hot
def _free_link(tables: PacketTables, node: int, packet: Row) -> int:
    """The least loaded link that leads nearer and has room in a free channel, or NONE.

    The packet takes the credit at once. So it never waits for a channel that is not ordered (Duato, 1993).
    """
    state, best, least = tables.state[0], NONE, np.inf
    free = state.escapes + packet.serial % (state.channels - state.escapes)
    packet.next_virtual = packet.first_virtual + free
    for number in range(tables.first_link[node], tables.first_link[node + 1]):
        if _leads_nearer(tables, node, number, packet):
            link = tables.links[number]
            channel = tables.channels[channel_of(tables, number, packet.next_virtual)]
            if channel.credit >= packet.bytes and link.owed * link.ticks_per_byte < least:
                best, least = number, link.owed * link.ticks_per_byte
    if best != NONE:
        tables.channels[channel_of(tables, best, packet.next_virtual)].credit -= packet.bytes
        tables.links[best].owed += packet.bytes
    return best


@hot
def _leads_nearer(tables: PacketTables, node: int, link: int, packet: Row) -> bool:
    hops, ahead = tables.distances[packet.target % tables.state[0].slice_chips], tables.links[link]
    return bool(ahead.is_inside and hops[ahead.target] < hops[node])
