"""The packets that are at a node, and the queue of those that wait for each channel."""

from podsim.arrays import NONE
from podsim.compiled import Row, hot
from podsim.fabric.packet.tables import PacketTables


@hot
def channel_of(tables: PacketTables, link: int, virtual: int) -> int:
    return virtual * len(tables.links) + link


@hot
def new_packet(tables: PacketTables) -> int:
    state = tables.state[0]
    index = int(state.free_packet)
    if index == NONE:
        index = state.packets_used
        state.packets_used += 1
        state.is_short |= state.packets_used == len(tables.packets)
    else:
        state.free_packet = tables.packets[index].left
    return index


@hot
def free_packet(tables: PacketTables, index: int) -> None:
    state = tables.state[0]
    tables.packets[index].left, state.free_packet = state.free_packet, index


@hot
def enqueue(tables: PacketTables, link: Row, number: int, index: int) -> None:
    """Let a packet wait for channel `number` of a link."""
    channel = tables.channels[number]
    tables.packets[index].left = tables.packets[index].right = NONE
    if channel.waiting == NONE:
        channel.next_wanted, link.first_wanted = link.first_wanted, number
    channel.waiting = _merged(tables, channel.waiting, index)


@hot
def first_with_credit(tables: PacketTables, link: Row) -> int:
    """Of a link's channels that have room for their first packet, that whose packet comes first. Or NONE."""
    best, first, number = NONE, tables.packets[0], link.first_wanted
    while number != NONE:
        channel = tables.channels[number]
        packet = tables.packets[channel.waiting]
        has_room = packet.has_credit or channel.credit >= packet.bytes
        if has_room and (best == NONE or _is_ahead(packet, first)):
            best, first = number, packet
        number = channel.next_wanted
    return best


@hot
def _is_ahead(packet: Row, other: Row) -> bool:
    if packet.priority != other.priority:
        return bool(packet.priority > other.priority)
    return bool(packet.order <= other.order)


@hot
def dequeue(tables: PacketTables, link: Row, number: int) -> int:
    channel = tables.channels[number]
    index = int(channel.waiting)
    channel.waiting = _merged(tables, tables.packets[index].left, tables.packets[index].right)
    if channel.waiting == NONE and link.first_wanted == number:
        link.first_wanted = channel.next_wanted
    elif channel.waiting == NONE:
        before = tables.channels[link.first_wanted]
        while before.next_wanted != number:
            before = tables.channels[before.next_wanted]
        before.next_wanted = channel.next_wanted
    return index


@hot
def _merged(tables: PacketTables, one: int, other: int) -> int:
    """The root of two queues made one. They are skew heaps, with the lowest order at the root."""
    if one == NONE or other == NONE:
        return max(one, other)
    packets = tables.packets
    if packets[other].order < packets[one].order:
        one, other = other, one
    parent = packets[one]
    while other != NONE:
        # The lower of the two becomes the left child, and the higher goes on down its right side.
        lower, parent.right = parent.right, parent.left
        if lower == NONE or packets[other].order < packets[lower].order:
            lower, other = other, lower
        parent.left, parent = lower, packets[lower]
    return one
