"""Sending a piece as one flow on each route of its connection."""

import numpy as np

from podsim.arrays import NONE
from podsim.compiled import Row, hot
from podsim.fabric import calendar
from podsim.fabric.flow import sharing, trails
from podsim.fabric.flow.tables import FlowTables
from podsim.fabric.stages import moving
from podsim.fabric.stages.tables import push


@hot
def finish_flow(tables: FlowTables, index: int) -> None:
    """One part of a piece has left. If it was the last, the connection goes on to its next piece."""
    flow, now = tables.flows[index], calendar.now(tables.calendar)
    connection = tables.connections[flow.connection]
    flow.sending = False
    trails.end(tables, flow)
    if now + flow.latency >= connection.arrival:
        connection.arrival = now + flow.latency
        tables.trails[tables.pieces[connection.first].timer] = tables.trails[flow.timer]
    connection.unsent -= 1
    if not connection.unsent:
        piece = tables.pieces[moving.finish_piece(tables, connection)]
        calendar.schedule(tables.calendar, piece.timer, connection.arrival)
        if connection.first != NONE:
            start_piece(tables, connection, flow.timer)
    if flow.attached and not flow.sending:
        switch(tables, index)


@hot
def start_piece(tables: FlowTables, connection: Row, cause: int) -> None:
    """`cause` is the timer whose event sets the piece off."""
    size = tables.pieces[connection.first].bytes
    connection.unsent, connection.arrival = connection.end_flow - connection.first_flow, 0
    for index in range(connection.first_flow, connection.end_flow):
        flow = tables.flows[index]
        parts = connection.unsent * flow.routes  # Each route carries whole bytes.
        flow.left = (size if parts == 1 else np.ceil(size / parts) * flow.routes) / np.float64(flow.weight)
        flow.sending = True
        flow.since = flow.held_since = calendar.now(tables.calendar)
        tables.trails[flow.timer] = tables.trails[cause]
        # A flow that follows on from the last piece keeps its rate, and an empty one needs none.
        if flow.attached or not size:
            sharing.schedule_end(tables, flow)
        else:
            switch(tables, index)


@hot
def switch(tables: FlowTables, index: int) -> None:
    """A flow has started or stopped. Its resources are told once all else at this time has happened."""
    if not tables.flows[index].switched:
        tables.flows[index].switched = True
        push(tables.switched, index)
