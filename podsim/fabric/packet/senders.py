"""Cutting pieces and synthetic messages into packets, and putting them together again."""

import numpy as np

from podsim.arrays import NONE
from podsim.compiled import Row, hot
from podsim.fabric import calendar
from podsim.fabric.packet import queues
from podsim.fabric.packet.tables import PacketTables
from podsim.fabric.stages import moving

SOURCE_QUEUE = 2048
"""A flow's packet is as old as if it had come through a queue of so many, which its chip's flows share.

In a much shorter one, packets in transit would starve a chip's own. In a much longer one, an all-to-all's
would flood the buffers.
"""
MOST_WAITING = 256
"""Of a stream's packets at their chip. Later ones are made when there is room, already old."""


@hot
def start_piece(tables: PacketTables, connection: Row) -> None:
    now, flows = calendar.now(tables.calendar), connection.end_flow - connection.first_flow
    part = int(np.ceil(tables.pieces[connection.first].bytes / flows))
    connection.unsent, delivery = flows, tables.deliveries[connection.first]
    delivery.packets_left, delivery.time = flows * packets_for(tables, part), now
    for flow in tables.senders[connection.first_flow : connection.end_flow]:
        start_flow(tables, flow, connection.first, part)


@hot
def start_flow(tables: PacketTables, flow: Row, piece: int, part: int) -> None:
    now = calendar.now(tables.calendar)
    flow.cargo, flow.left, flow.birth, flow.made = piece, part, now, now
    flow.packets_left = packets_for(tables, part)
    tables.sending[flow.chip] += 1
    if tables.ports[flow.route + 1] == NONE:  # A kernel's bytes cross no link, and only take their time.
        flow.packets_left, flow.made = 0, now + round(part * flow.ticks_per_byte)
        _arrive(tables, flow.cargo, packets_for(tables, part), flow.made)
    due = _next_turn(tables, flow, now) if flow.packets_left else flow.made
    calendar.schedule(tables.calendar, flow.timer, due)


@hot
def run_flow(tables: PacketTables, index: int) -> int:
    """A flow has one packet at a time in its chip's queue, so that flows take turns."""
    flow = tables.senders[index]
    if flow.packets_left:
        return _emit(tables, index)
    connection = tables.connections[flow.owner]
    connection.unsent -= 1
    tables.sending[flow.chip] -= 1
    if not connection.unsent:
        moving.finish_piece(tables, connection)
        if connection.first != NONE:
            start_piece(tables, connection)
    return NONE


@hot
def start_stream(tables: PacketTables, stream: Row) -> None:
    run, now = tables.runs[tables.members[stream.owner].run], calendar.now(tables.calendar)
    stream.started, stream.cargo, stream.last_arrival = now, stream.first_message, now + run.duration
    stream.undelivered = (stream.end_message - stream.first_message) * packets_for(tables, run.message_bytes)
    _take_message(tables, stream)
    _wake(tables, stream)


@hot
def run_stream(tables: PacketTables, index: int) -> int:
    stream = tables.senders[index]
    if not stream.undelivered:
        moving.count_for_member(tables, stream.owner)
        return NONE
    packet = _emit(tables, index)
    stream.waiting += 1
    if not stream.packets_left:
        stream.cargo += 1
        _take_message(tables, stream)
    _wake(tables, stream)
    return packet


@hot
def depart(tables: PacketTables, packet: Row, gone: int) -> None:
    """A packet has begun to leave its chip, and will have left at `gone`."""
    sender, now = tables.senders[packet.sender], calendar.now(tables.calendar)
    if sender.is_stream:
        sender.waiting -= 1
        if sender.waiting == MOST_WAITING - 1:
            _wake(tables, sender)
        return
    share = max(1, SOURCE_QUEUE // tables.sending[sender.chip])
    gap = max(gone - now, (now - sender.birth) // share)
    # The closer together its packets' births are, the more of them are older than another flow's.
    lightest = tables.state[0].lightest
    sender.birth += gap if sender.weight == lightest else round(gap * lightest / sender.weight)
    # One that was held up may catch up, but only by a packet.
    sender.made = max(sender.made, now - (gone - now))
    due = _next_turn(tables, sender, now) if sender.packets_left else gone
    calendar.schedule(tables.calendar, sender.timer, due)


@hot
def deliver(tables: PacketTables, index: int) -> None:
    packet = tables.packets[index]
    sender, time = tables.senders[packet.sender], max(packet.tail, calendar.now(tables.calendar))
    if sender.is_stream:
        receiver = tables.senders[tables.messages[packet.cargo].receiver]
        time = receiver.taken = max(time, receiver.taken + round(packet.bytes * receiver.taking_pace))
        tables.messages[packet.cargo].latency = time - _birth(tables, sender, packet.cargo)
        sender.last_arrival = max(sender.last_arrival, time)
        sender.undelivered -= 1
        if not sender.undelivered:
            _wake(tables, sender)
    else:
        _arrive(tables, packet.cargo, 1, time + sender.delay)
    queues.free_packet(tables, index)


@hot
def _arrive(tables: PacketTables, piece: int, packets: int, time: int) -> None:
    delivery = tables.deliveries[piece]
    delivery.packets_left -= packets
    delivery.time = max(delivery.time, time)
    if not delivery.packets_left:
        calendar.schedule(tables.calendar, tables.pieces[piece].timer, delivery.time)


@hot
def _next_turn(tables: PacketTables, flow: Row, now: int) -> int:
    """When its next packet can start, if the first link is not to outrun the flow's own rate."""
    size = min(flow.left, tables.state[0].packet_bytes)
    flow.made += int(np.ceil(size * flow.ticks_per_byte))
    return max(now, int(flow.made - np.ceil(size * tables.links[first_link(tables, flow)].ticks_per_byte)))


@hot
def _take_message(tables: PacketTables, stream: Row) -> None:
    if stream.cargo < stream.end_message:
        run, message = tables.runs[tables.members[stream.owner].run], tables.messages[stream.cargo]
        stream.left, stream.packets_left = run.message_bytes, packets_for(tables, run.message_bytes)
        stream.birth = _birth(tables, stream, stream.cargo)
        stream.route, stream.target = message.route, tables.senders[message.receiver].chip
        stream.lane = stream.first_virtual + stream.cargo % tables.ports[message.route]


@hot
def _birth(tables: PacketTables, stream: Row, message: int) -> int:
    run = tables.runs[tables.members[stream.owner].run]
    return int(stream.started + round(tables.messages[message].slot * run.slot_time))


@hot
def _wake(tables: PacketTables, stream: Row) -> None:
    """Set a stream's timer for its end or its next packet, unless it must wait for the network."""
    now = calendar.now(tables.calendar)
    if not stream.undelivered:
        calendar.schedule(tables.calendar, stream.timer, stream.last_arrival)
    elif stream.packets_left and stream.waiting < MOST_WAITING:
        calendar.schedule(tables.calendar, stream.timer, max(now, stream.birth))


@hot
def _emit(tables: PacketTables, index: int) -> int:
    """Returns the new packet. The functions that call this pass it on, or else return NONE."""
    sender, number = tables.senders[index], queues.new_packet(tables)
    state, packet = tables.state[0], tables.packets[number]
    packet.bytes = min(sender.left, state.packet_bytes)
    sender.left -= packet.bytes
    sender.packets_left -= 1
    packet.link, packet.birth, packet.tail = NONE, sender.birth, 0
    packet.serial = (sender.cargo + sender.packets_left) % 256
    packet.hop, packet.lane = sender.route + 1, sender.lane
    packet.first_virtual, packet.priority = sender.first_virtual, sender.priority
    packet.is_rerouted = sender.is_rerouted
    # Between slices there is only one way.
    is_adaptive = state.escapes and sender.chip // state.slice_chips == sender.target // state.slice_chips
    packet.target = sender.target if is_adaptive else NONE
    packet.sender, packet.cargo, packet.tally = index, sender.cargo, sender.tally
    return number


@hot
def first_link(tables: PacketTables, sender: Row) -> int:
    return int(tables.first_link[sender.chip] + tables.ports[sender.route + 1])


@hot
def packets_for(tables: PacketTables, size: int) -> int:
    return int(max(1, -(-size // tables.state[0].packet_bytes)))
