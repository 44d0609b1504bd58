"""Tuning, which changes no result: fetching into the cache what the next arrivals on a wire will need.

On a large pod, the engine would otherwise spend most of its time waiting for memory.
"""

from podsim.arrays import NONE
from podsim.compiled import Row, hot, prefetch
from podsim.fabric import calendar
from podsim.fabric.packet import senders, wires
from podsim.fabric.packet.queues import channel_of
from podsim.fabric.packet.tables import FLOW_DUE, LINK_FREE, STREAM_DUE, PacketTables

FAR, NEAR = 12, 6  # Arrivals ahead. What the near look needs to know, the far one has fetched.


@hot
def for_packets(tables: PacketTables, wire: Row) -> None:
    if wire.added - wire.taken <= FAR:
        return
    far, near = tables.flying_packets[wires.ahead(wire, FAR)], tables.flying_packets[wires.ahead(wire, NEAR)]
    prefetch(tables.flying_packets, wires.ahead(wire, 2 * FAR))
    prefetch(tables.links, far.link)
    prefetch(tables.channels, channel_of(tables, far.link, far.virtual))
    prefetch(tables.ports, far.hop)
    if near.target == NONE and tables.ports[near.hop] != NONE:
        link = tables.first_link[tables.links[near.link].target] + tables.ports[near.hop]
        _for_link(tables, link, near.lane)
    else:
        prefetch(tables.senders, near.sender)
        prefetch(tables.messages, near.cargo)


@hot
def for_credits(tables: PacketTables, wire: Row) -> None:
    far = tables.flying_credits[wires.ahead(wire, FAR)]
    prefetch(tables.channels, far.channel)
    prefetch(tables.links, far.link)


@hot
def for_timers(tables: PacketTables) -> int:
    """Returns how many events may pass before the next call."""
    timers = tables.calendar.timers
    coming = tables.coming[: calendar.list_coming(tables.calendar, tables.coming)]
    for index in coming:
        prefetch(timers, index)
    for index in coming:
        if timers[index].kind == LINK_FREE:
            prefetch(tables.links, timers[index].owner)
        else:
            prefetch(tables.senders, timers[index].owner)
    for index in coming:
        timer = timers[index]
        if timer.kind == LINK_FREE:
            prefetch(tables.channels, tables.links[timer.owner].first_wanted)
        elif FLOW_DUE <= timer.kind <= STREAM_DUE and tables.senders[timer.owner].packets_left:
            sender = tables.senders[timer.owner]
            _for_link(tables, senders.first_link(tables, sender), sender.lane)
            prefetch(tables.messages, sender.cargo + 1)
    return len(coming) or len(tables.coming)


@hot
def _for_link(tables: PacketTables, link: int, virtual: int) -> None:
    prefetch(tables.links, link)
    prefetch(tables.calendar.timers, link)
    prefetch(tables.channels, channel_of(tables, link, virtual))
