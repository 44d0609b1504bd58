"""Changing the links' speeds, and moving flows and packets, between two events.

A packet that a link has begun to send arrives. One that meets a dead link waits there, until the link
recovers or routes follow. It then takes a shortest way on from where it is.
"""

import numpy as np

from podsim.arrays import NONE, Bools, Floats, Ints
from podsim.compiled import kernel
from podsim.fabric import calendar
from podsim.fabric.packet import links, queues, senders
from podsim.fabric.packet.tables import PacketTables
from podsim.network import Routes
from podsim.network.routing.detours import search
from podsim.network.wiring import Wiring


def detours_from(wiring: Wiring, node: int, avoided: Bools) -> tuple[Ints, Routes]:
    """The other chips that `node` can reach without the `avoided` links, and a shortest route to each."""
    reach = np.where(avoided, NONE, wiring.reach)
    hops = search(wiring.first, reach, node)[0]
    onward = np.flatnonzero(
        (reach != NONE) & (hops[wiring.source] >= 0) & (hops[reach] > hops[wiring.source])
    )
    last_link = np.zeros(len(hops), np.int64)
    last_link[reach[onward]] = onward
    chips = np.flatnonzero(hops[: wiring.chips] > 0)
    here: Ints = chips
    routes = Routes.of(np.ones_like(chips), hops[chips], np.zeros(hops[chips].sum(), np.int64))
    for back in range(1, hops.max() + 1):
        own = hops[chips] >= back
        routes.links[routes.starts[1:][own] - back] = last_link[here[own]]
        here = wiring.source[last_link[here]]
    return chips, routes


@kernel
def set_speeds(tables: PacketTables, numbers: Ints, speeds: Floats, ticks_per_byte: Floats) -> None:
    """`ticks_per_byte` are at full speed. A dead link keeps that, since its senders time packets by it."""
    now = calendar.now(tables.calendar)
    for number in numbers:
        link = tables.links[number]
        links.close_span(tables, number)
        link.speed, link.is_dead = speeds[number], not speeds[number]
        if link.stalled_since != NONE:
            link.stalled, link.stalled_since = link.stalled + now - link.stalled_since, NONE
        link.ticks_per_byte = ticks_per_byte[number] / (1.0 if link.is_dead else speeds[number])
        if link.first_wanted != NONE:
            calendar.schedule(tables.calendar, number, max(now, link.free_at))


@kernel
def take_waiting(tables: PacketTables, numbers: Ints) -> Ints:
    """Empty the queues of some links. Returns the packets."""
    taken = []
    for number in numbers:
        link = tables.links[number]
        while link.first_wanted != NONE:
            taken.append(np.int64(queues.dequeue(tables, link, link.first_wanted)))
        if link.stalled_since != NONE:
            link.stalled += calendar.now(tables.calendar) - link.stalled_since
        link.stalled_since = NONE
        calendar.cancel(tables.calendar, number)
    return np.array(taken, np.int64)


@kernel
def offer_again(tables: PacketTables, packets: Ints) -> None:
    """An idle link is served by its timer, as the event loop sees to it that there is room."""
    for packet in packets:
        link = links.offer(tables, packet)
        if link != NONE:
            calendar.schedule(tables.calendar, link, calendar.now(tables.calendar))


@kernel
def stop(tables: PacketTables, flows: Ints) -> Floats:
    """A flow that is left with nothing to send ends by itself, once its last packet has left."""
    left = np.zeros(len(flows))
    for place, index in enumerate(flows):
        flow = tables.senders[index]
        if flow.left and flow.packets_left:
            tables.deliveries[flow.cargo].packets_left -= flow.packets_left
            left[place], flow.left, flow.packets_left = flow.left, 0, 0
    return left


@kernel
def resume(tables: PacketTables, flows: Ints, sizes: Ints) -> None:
    for place, index in enumerate(flows):
        flow = tables.senders[index]
        connection = tables.connections[flow.owner]
        connection.unsent += 1
        tables.deliveries[connection.first].packets_left += senders.packets_for(tables, sizes[place])
        senders.start_flow(tables, flow, connection.first, sizes[place])
