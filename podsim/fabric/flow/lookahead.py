"""Tuning, which changes no result: fetching into the cache the rows that the next events will need.

Each row names the next, so on a large pod one event would wait for memory many times in turn. Taking each
step for a batch of events lets those waits overlap.
"""

from podsim.arrays import NONE
from podsim.compiled import hot, prefetch
from podsim.fabric import calendar
from podsim.fabric.flow.tables import SENT, FlowTables
from podsim.fabric.stages.tables import ARRIVED

MANY_TIMERS = 4096  # With fewer set, the rows stay in the cache, and looking ahead would only cost time.
STEPS = 5  # The longest chain of rows that an event follows.


@hot
def fetch_coming(tables: FlowTables) -> int:
    """Returns how many events may pass before the next call."""
    if tables.calendar.clock[0].timers < MANY_TIMERS:
        return len(tables.coming)
    coming = tables.coming[: calendar.list_coming(tables.calendar, tables.coming)]
    for index in coming:
        _fetch_timer(tables, index)
    for step in range(STEPS):
        for index in coming:
            timer = tables.calendar.timers[index]
            if timer.kind == SENT:
                _for_sent(tables, timer.owner, step)
            elif timer.kind == ARRIVED:
                _for_arrived(tables, timer.owner, step)
    return len(coming) or len(tables.coming)


@hot
def _for_sent(tables: FlowTables, index: int, step: int) -> None:
    flow = tables.flows[index]
    if step == 0:
        prefetch(tables.flows, index)
    elif step == 1:
        prefetch(tables.connections, flow.connection)
        prefetch(tables.uses, flow.first_use)
        prefetch(tables.resources, flow.narrowest)
    elif step == 2:
        connection = tables.connections[flow.connection]
        prefetch(tables.pieces, connection.first)
        prefetch(tables.members, connection.source)
    elif step == 3:
        piece = tables.pieces[tables.connections[flow.connection].first]
        _fetch_timer(tables, piece.timer)
        prefetch(tables.pieces, piece.next)


@hot
def _for_arrived(tables: FlowTables, index: int, step: int) -> None:
    piece = tables.pieces[index]
    if step == 0:
        prefetch(tables.pieces, index)
    elif step == 1:
        prefetch(tables.legs, piece.leg)
    elif step == 2:
        prefetch(tables.connections, tables.legs[piece.leg])
        prefetch(tables.connections, tables.legs[piece.leg + 1])
    else:
        if step == 3:
            prefetch(tables.gates, piece.gates + tables.connections[tables.legs[piece.leg]].target)
        onward = tables.connections[tables.legs[piece.leg + 1]]
        if onward.first != NONE:
            prefetch(tables.pieces, onward.last)
        elif step == 3:
            prefetch(tables.flows, onward.first_flow)
        else:
            _fetch_timer(tables, tables.flows[onward.first_flow].timer)


@hot
def _fetch_timer(tables: FlowTables, index: int) -> None:
    prefetch(tables.calendar.timers, index)
    prefetch(tables.trails, index)
