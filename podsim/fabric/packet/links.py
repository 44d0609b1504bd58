"""Links: which packet each sends next, and when.

A packet takes room in the buffer of the channel that it came by, until it leaves the node. It waits only for
its own next link, whatever else is in that buffer.
"""

import numpy as np

from podsim.arrays import NONE
from podsim.compiled import Row, hot
from podsim.fabric import calendar
from podsim.fabric.packet import lookahead, queues, senders, steering, wires
from podsim.fabric.packet.tables import PacketTables


@hot
def land_packet(tables: PacketTables, wire: Row) -> int:
    """The first byte of the next packet on a wire arrives. Returns that packet."""
    lookahead.for_packets(tables, wire)
    index = queues.new_packet(tables)
    tables.packets[index] = tables.flying_packets[wires.ahead(wire, 0)]
    wire.taken += 1
    if wire.taken < wire.added:
        calendar.schedule(tables.calendar, wire.timer, tables.flying_packets[wires.ahead(wire, 0)].head)
    packet = tables.packets[index]
    link = tables.links[packet.link]
    channel = tables.channels[queues.channel_of(tables, packet.link, packet.virtual)]
    channel.held += packet.bytes
    link.peak = max(link.peak, channel.held)
    return index


@hot
def land_credits(tables: PacketTables, wire: Row) -> None:
    """All that are due."""
    now = calendar.now(tables.calendar)
    while wire.taken < wire.added:
        credit = tables.flying_credits[wires.ahead(wire, 0)]
        if credit.time > now:
            calendar.schedule(tables.calendar, wire.timer, credit.time)
            return
        lookahead.for_credits(tables, wire)
        wire.taken += 1
        link = tables.links[credit.link]
        tables.channels[credit.channel].credit += credit.bytes
        link.owed -= credit.bytes
        if link.stalled_since != NONE:
            calendar.schedule(tables.calendar, credit.link, now)


@hot
def offer(tables: PacketTables, index: int) -> int:
    """A packet asks for its next link. Returns that link if it should be served now, or else NONE."""
    packet, now = tables.packets[index], calendar.now(tables.calendar)
    node = tables.senders[packet.sender].chip if packet.link == NONE else tables.links[packet.link].target
    number = steering.usual_link(tables, node, packet)
    if number == NONE:
        _vacate(tables, packet, now)
        senders.deliver(tables, index)
        return NONE
    if tables.links[number].detours != NONE:
        number = steering.detour(tables, node, packet, number)
    # A packet cuts through, but cannot leave over a fast link before it has come in over a slow one.
    soonest = packet.tail - _wire_time(tables.links[number], packet)
    if soonest > now:
        timer = len(tables.links) + packet.link
        tables.calendar.timers[timer].owner = index
        calendar.schedule(tables.calendar, timer, soonest)
        return NONE

    number = steering.steer(tables, node, packet, number)
    link = tables.links[number]
    packet.order = packet.birth if tables.state[0].oldest_first else _turn(tables, packet, link)
    was_unwanted = link.first_wanted == NONE
    queues.enqueue(tables, link, queues.channel_of(tables, number, packet.next_virtual), index)
    if link.free_at <= now and (was_unwanted or link.stalled_since != NONE):
        return number
    if was_unwanted:
        calendar.schedule(tables.calendar, number, link.free_at)
    return NONE


@hot
def serve(tables: PacketTables, number: int) -> None:
    """An idle link sends the first in priority of the packets that it has credit for."""
    link, now = tables.links[number], calendar.now(tables.calendar)
    if link.is_dead:
        return
    channel = queues.first_with_credit(tables, link)
    if channel == NONE:
        if link.stalled_since == NONE:
            link.stalled_since = now
        return
    if link.stalled_since != NONE:
        link.stalled += now - link.stalled_since
        link.stalled_since = NONE
        calendar.cancel(tables.calendar, number)
    index = queues.dequeue(tables, link, channel)
    packet = tables.packets[index]
    if not packet.has_credit:
        tables.channels[channel].credit -= packet.bytes
        link.owed += packet.bytes
    _send(tables, number, packet, now)
    queues.free_packet(tables, index)
    if link.first_wanted != NONE:
        calendar.schedule(tables.calendar, number, link.free_at)


@hot
def close_span(tables: PacketTables, number: int) -> None:
    """Record what a link has sent since it was last recorded."""
    state, link = tables.state[0], tables.links[number]
    if link.span_busy:
        start, stop = tables.changes[state.changes], tables.changes[state.changes + 1]
        start.time, start.link = link.span_start, number
        start.share = link.speed * link.span_busy / (link.free_at - link.span_start)
        stop.time, stop.link, stop.share = link.free_at, number, 0.0
        state.changes += 2
        link.span_busy = 0


@hot
def _turn(tables: PacketTables, packet: Row, link: Row) -> int:
    """Under round robin, the round of `link` in which a packet goes. Each input has one packet in a round."""
    entry = link.first_turn + (0 if packet.link == NONE else 1 + tables.links[packet.link].input)
    tables.turns[entry] = max(tables.turns[entry], link.turn) + 1
    return int(tables.turns[entry])


@hot
def _send(tables: PacketTables, number: int, packet: Row, now: int) -> None:
    link = tables.links[number]
    if now - link.span_start > tables.state[0].span_bytes * link.ticks_per_byte:
        close_span(tables, number)
    if not link.span_busy:
        link.span_start = now
    link.free_at, link.turn = now + _wire_time(link, packet), packet.order
    link.span_busy += link.free_at - now
    if packet.tally != NONE:
        tables.carried[packet.tally, number] += packet.bytes

    if packet.link == NONE:
        senders.depart(tables, packet, link.free_at)
    else:
        _vacate(tables, packet, now)
    # Time in flight is no age, or far packets would always beat near ones.
    packet.birth += link.latency
    packet.head, packet.tail = now + link.latency, link.free_at + link.latency
    packet.link, packet.virtual, packet.hop = number, packet.next_virtual, packet.hop + 1
    tables.flying_packets[wires.add(tables, tables.packet_wires[link.wire], packet.head)] = packet


@hot
def _vacate(tables: PacketTables, packet: Row, now: int) -> None:
    """A packet leaves the buffer that it is in, and the credit for its room goes back."""
    link, channel = tables.links[packet.link], queues.channel_of(tables, packet.link, packet.virtual)
    tables.channels[channel].held -= packet.bytes
    credit = tables.flying_credits[wires.add(tables, tables.credit_wires[link.wire], now + link.latency)]
    credit.time, credit.bytes = now + link.latency, packet.bytes
    credit.link, credit.channel = packet.link, channel


@hot
def _wire_time(link: Row, packet: Row) -> int:
    return int(np.ceil(packet.bytes * link.ticks_per_byte))
