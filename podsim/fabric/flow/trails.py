"""Recording what held each chip's part in a transfer.

Every event has a cause: a chip joins, a piece leaves, or a piece arrives. A piece that an event sets off
inherits that event's trail, and adds the time for which each resource then holds it. So when a chip
finishes, the trail of that event covers the whole chain of pieces that it waited for.
"""

import numpy as np

from podsim.arrays import NONE
from podsim.clock import NEVER
from podsim.compiled import Row, hot
from podsim.fabric import calendar
from podsim.fabric.flow.tables import FlowTables


@hot
def begin(trail: Row, leader: int) -> None:
    trail.leader, trail.full_since, trail.link, trail.latest_link = leader, NEVER, NONE, NONE
    trail.on_links = trail.on_hbm = trail.on_chips = trail.stretch = trail.latest_stretch = 0


@hot
def hold(tables: FlowTables, flow: Row, holder: int) -> None:
    """From now on, `holder` sets a flow's rate. With NONE, it is at its own limit."""
    if holder != flow.holder:
        catch_up(tables, flow)
        flow.holder = holder


@hot
def end(tables: FlowTables, flow: Row) -> None:
    """A flow has sent its part of a piece."""
    catch_up(tables, flow)
    resource = flow.narrowest if flow.holder == NONE else flow.holder
    note_full(tables.trails[flow.timer], tables.resources[resource].full_since)


@hot
def note_full(trail: Row, since: int) -> None:
    if since != NONE:
        trail.full_since = min(trail.full_since, since)


@hot
def add(tables: FlowTables, trail: Row, holder: int, ticks: float) -> None:
    if holder >= tables.state[0].links:
        trail.on_hbm += ticks
    else:
        trail.on_links += ticks
        trail.latest_stretch = ticks + (trail.latest_stretch if holder == trail.latest_link else 0)
        trail.latest_link = holder
        if trail.latest_stretch > trail.stretch:
            trail.link, trail.stretch = holder, trail.latest_stretch


@hot
def catch_up(tables: FlowTables, flow: Row) -> None:
    """Bring a flow's trail up to the present."""
    now, trail = calendar.now(tables.calendar), tables.trails[flow.timer]
    ticks, flow.held_since = now - flow.held_since, now
    if ticks and flow.holder != NONE:
        add(tables, trail, flow.holder, ticks)
    elif ticks:
        # At its limit, a message waits for its busiest link while that sends, and otherwise for its chips.
        # A kernel has no link, and waits for nothing but itself.
        link, busy = _busiest_link(tables, flow)
        add(tables, trail, link, ticks * busy)
        trail.on_chips += ticks * (1 - busy)


@hot
def _busiest_link(tables: FlowTables, flow: Row) -> tuple[int, float]:
    """The link of a flow that is most in use, and the share in use. A tie goes to its narrowest."""
    links, busiest = tables.state[0].links, np.int64(flow.narrowest)
    if busiest >= links:
        return int(busiest), 0.0
    most = _share_in_use(tables.resources[busiest])
    for use in tables.uses[flow.first_use : flow.end_use]:
        if use.resource < links and use.resource != flow.narrowest:
            share = _share_in_use(tables.resources[use.resource])
            if share > most:
                busiest, most = np.int64(use.resource), share
    return int(busiest), most


@hot
def _share_in_use(link: Row) -> float:
    return float(1 - link.recorded_spare / link.capacity) if link.capacity else 1.0
