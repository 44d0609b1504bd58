"""Changing the links' capacities, and moving flows, between two events."""

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.compiled import kernel
from podsim.fabric import calendar
from podsim.fabric.flow import sending, sharing, trails
from podsim.fabric.flow.tables import FlowTables

LAST_BIT = 1e-9  # Of a byte. A flow that is about to end must still leave something to the one that follows.


@kernel
def set_capacities(tables: FlowTables, links: Ints, capacities: Floats) -> None:
    """Rates must be found again before anything else happens."""
    for link in links:
        resource = tables.resources[link]
        for user in tables.users[resource.first : resource.first + resource.count]:
            trails.catch_up(tables, tables.flows[user.flow])
            sharing.reconsider(tables, user.flow)
    for link in links:
        resource = tables.resources[link]
        gain, resource.capacity = capacities[link] - resource.capacity, capacities[link]
        resource.spare += gain
        resource.recorded_spare += gain


@kernel
def stop(tables: FlowTables, flows: Ints) -> Floats:
    left = np.zeros(len(flows))
    for place, index in enumerate(flows):
        flow = tables.flows[index]
        if flow.sending:
            sharing.catch_up(tables, flow)
            trails.catch_up(tables, flow)
            calendar.cancel(tables.calendar, flow.timer)
            flow.sending, left[place] = False, max(flow.left * flow.weight, LAST_BIT)
            tables.connections[flow.connection].unsent -= 1
            sending.switch(tables, index)
    return left


@kernel
def resume(tables: FlowTables, flows: Ints, sizes: Floats, earlier: Ints) -> None:
    for place, index in enumerate(flows):
        flow = tables.flows[index]
        flow.left, flow.sending = sizes[place] / np.float64(flow.weight), True
        flow.since = flow.held_since = calendar.now(tables.calendar)
        tables.trails[flow.timer] = tables.trails[tables.flows[earlier[place]].timer]
        tables.connections[flow.connection].unsent += 1
        sending.switch(tables, index)
