"""The event loop of the packet model."""

from podsim.arrays import NONE
from podsim.compiled import Row, hot, kernel
from podsim.fabric import calendar
from podsim.fabric.packet import links, lookahead, senders
from podsim.fabric.packet.tables import (
    CREDIT_DUE,
    FLOW_DUE,
    LINK_FREE,
    PACKET_DUE,
    PACKET_IN,
    STREAM_DUE,
    PacketTables,
)
from podsim.fabric.stages import moving
from podsim.fabric.stages.tables import ALARM, ARRIVED, PAUSED, listed

MOST_EFFORT = 2**21  # Python gets a turn this often, for Ctrl-C and progress.


@kernel
def advance(tables: PacketTables, until: int) -> int:
    """As the flow engine's. It also pauses when it is short of rows for packets or credits."""
    state, fetched = tables.state[0], 0
    while state.effort < MOST_EFFORT and _has_room(tables):
        timer = calendar.pop_due(tables.calendar)
        if timer != NONE:
            _handle(tables, tables.calendar.timers[timer])
            state.effort += 1
            fetched = fetched - 1 if fetched else lookahead.for_timers(tables)
        elif tables.finished[0]:
            return calendar.now(tables.calendar)
        else:
            time = calendar.move_on(tables.calendar, until)
            if time >= until:
                return time
    state.effort = 0
    return PAUSED


@kernel
def close_spans(tables: PacketTables) -> None:
    for link in range(len(tables.links)):
        links.close_span(tables, link)


@hot
def _has_room(tables: PacketTables) -> bool:
    """For all that one event can add, and for `close_spans`."""
    state = tables.state[0]
    return bool(not state.is_short and state.changes + 2 * len(tables.links) + 2 <= len(tables.changes))


@hot
def _handle(tables: PacketTables, timer: Row) -> None:
    """An event may bring a packet to a node, and that may give a link something to send."""
    packet = link = NONE
    if timer.kind == PACKET_DUE:
        packet = links.land_packet(tables, tables.packet_wires[timer.owner])
    elif timer.kind == LINK_FREE:
        link = timer.owner
    elif timer.kind == CREDIT_DUE:
        links.land_credits(tables, tables.credit_wires[timer.owner])
    elif timer.kind == FLOW_DUE:
        packet = senders.run_flow(tables, timer.owner)
    elif timer.kind == STREAM_DUE:
        packet = senders.run_stream(tables, timer.owner)
    elif timer.kind == PACKET_IN:
        packet = timer.owner
    elif timer.kind != ALARM:
        _change_stage(tables, timer)
    if packet != NONE:
        link = links.offer(tables, packet)
    if link != NONE:
        links.serve(tables, link)


@hot
def _change_stage(tables: PacketTables, timer: Row) -> None:
    if timer.kind == ARRIVED:
        moving.arrive(tables, timer.owner)
    else:
        member = tables.members[timer.owner]
        run = tables.runs[member.run]
        if run.first_stream != NONE:
            senders.start_stream(tables, tables.senders[run.first_stream + timer.owner - run.first_member])
        moving.enter(tables, member.gate)
    for connection in listed(tables.started):
        senders.start_piece(tables, tables.connections[connection])
    tables.started[0] = 0
