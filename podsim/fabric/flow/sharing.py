"""Max-min fair rates, found again only for the flows that a change can reach.

The rates of those flows rise together from 0. When a resource is full, its flows stay at that level and the
rest rise on. All other flows keep their rates, unless one is above the level of a resource that filled up.
It then rises too, and the search starts again.

The flows of each priority rise in turn, highest first, into what the others have left. A resource that is
full leaves nothing to lower priorities.

Every step acts on a whole set at once, and every sum is exact. So the result does not depend on how flows
are numbered, and chips that are alike stay alike to the last bit.
"""

import numpy as np

from podsim.arrays import NONE
from podsim.clock import TICKS
from podsim.compiled import Row, hot
from podsim.fabric import calendar
from podsim.fabric.flow import background, heap, trails
from podsim.fabric.flow.tables import NO_PRIORITY, FlowTables
from podsim.fabric.stages.tables import listed, push

RISING, WAITING = -1.0, -2.0  # A flow waits while those of a higher priority rise.
LONGEST = 2.0**62  # Past the limit on simulated time, and well short of an overflow.
UNSPENT = 1e-6  # The share of a full link that rounding rates down may leave.
ROUNDING = 1e-3  # The share of a tick that is put down to floating-point error.


@hot
def attach(tables: FlowTables, index: int) -> None:
    """Put a flow on its resources. It has no rate until `share` is called."""
    flow = tables.flows[index]
    flow.attached, flow.rate = True, 0.0
    for number in range(flow.first_use, flow.end_use):
        use = tables.uses[number]
        resource = tables.resources[use.resource]
        if resource.count == resource.room:
            _widen(tables, resource)
        use.place = resource.count
        user = tables.users[resource.first + use.place]
        user.flow, user.use = index, number
        resource.count += 1
    reconsider(tables, index)


@hot
def detach(tables: FlowTables, index: int) -> None:
    flow = tables.flows[index]
    flow.attached = False
    for number in range(flow.first_use, flow.end_use):
        use = tables.uses[number]
        resource = _touch(tables, use.resource)
        resource.spare += _taken(tables, use, flow.rate)
        resource.count -= 1
        last = tables.users[resource.first + resource.count]
        tables.uses[last.use].place = use.place
        tables.users[resource.first + use.place] = last


@hot
def reconsider(tables: FlowTables, index: int) -> None:
    """Have the next `share` find this flow's rate again."""
    if not tables.flows[index].listed:
        tables.flows[index].listed = True
        push(tables.rising, index)


@hot
def share(tables: FlowTables) -> None:
    """Find the rates that the flows attached, detached and reconsidered since the last call have changed."""
    released = scanned = 0
    while True:
        # A flow that lets go of its rate touches resources, and those may free the flows that they hold.
        while released < tables.rising[0] or scanned < tables.touched[0]:
            for index in listed(tables.rising)[released:]:
                _release(tables, tables.flows[index], tables.flows[index].rate)
                released += 1
            for index in listed(tables.touched)[scanned:]:
                _reconsider_held(tables, tables.resources[index])
                scanned += 1
        _fill(tables)
        if released == tables.rising[0]:
            break
        for index in listed(tables.rising)[:released]:
            _release(tables, tables.flows[index], tables.flows[index].share)
    _commit(tables)


@hot
def catch_up(tables: FlowTables, flow: Row) -> None:
    """Bring a flow's count of bytes left up to the present."""
    now = calendar.now(tables.calendar)
    flow.left = max(0.0, flow.left - flow.rate * (now - flow.since) / TICKS)
    flow.since = now


@hot
def _ticks_left(tables: FlowTables, flow: Row) -> int:
    """Rounded up, so that no link sends faster than it can."""
    ticks = flow.left / max(flow.rate, tables.state[0].grain) * TICKS
    return int(np.ceil(min(ticks, LONGEST) - ROUNDING))


@hot
def schedule_end(tables: FlowTables, flow: Row) -> None:
    if flow.rate or not flow.left:
        calendar.schedule(tables.calendar, flow.timer, flow.since + _ticks_left(tables, flow))
    else:
        calendar.cancel(tables.calendar, flow.timer)


@hot
def record_flows(tables: FlowTables, index: int) -> None:
    """From now on, a link carries just its flows."""
    resource = tables.resources[index]
    share = 1 - resource.spare / resource.capacity if resource.capacity else 0.0
    record_use(tables, index, calendar.now(tables.calendar), share, UNSPENT)


@hot
def record_use(tables: FlowTables, index: int, time: int, share: float, margin: float) -> None:
    """From `time` on, a link sends at `share` of its capacity. Within `margin` of 1, it is full."""
    state, resource = tables.state[0], tables.resources[index]
    change = tables.changes[state.changes]
    change.time, change.link, change.share = time, index, share * tables.speeds[index]
    state.changes += 1
    if share < 1 - margin:
        resource.full_since = NONE
    elif resource.full_since == NONE:
        resource.full_since = time


@hot
def _widen(tables: FlowTables, resource: Row) -> None:
    """Move a resource's list of users to where it has twice the room."""
    state = tables.state[0]
    for place in range(resource.count):
        tables.users[state.users_end + place] = tables.users[resource.first + place]
    resource.first, resource.room = state.users_end, max(1, 2 * resource.room)
    state.users_end += resource.room


@hot
def _touch(tables: FlowTables, index: int) -> Row:
    resource = tables.resources[index]
    if not resource.touched:
        resource.touched, resource.weight, resource.wanted = True, 0.0, 0.0
        push(tables.touched, index)
    return resource


@hot
def _taken(tables: FlowTables, use: Row, rate: float) -> float:
    """What a flow takes from a resource, in whole grains."""
    grain = tables.state[0].grain
    return rate if use.weight == 1 else float(np.floor(use.weight * rate / grain) * grain)


@hot
def _release(tables: FlowTables, flow: Row, rate: float) -> None:
    """Take `rate` back from a flow, and let it rise from 0."""
    rises = flow.priority == tables.state[0].top_priority
    flow.share = RISING if rises else WAITING
    for use in tables.uses[flow.first_use : flow.end_use]:
        resource = _touch(tables, use.resource)
        resource.spare += _taken(tables, use, rate)
        if rises:
            resource.weight += use.weight
            resource.wanted += _taken(tables, use, flow.limit)


@hot
def _admit(tables: FlowTables, flow: Row) -> None:
    """Let a flow that has waited rise."""
    flow.share = RISING
    for use in tables.uses[flow.first_use : flow.end_use]:
        resource = tables.resources[use.resource]
        resource.weight += use.weight
        resource.wanted += _taken(tables, use, flow.limit)


@hot
def _freeze(tables: FlowTables, flow: Row, rate: float, holder: int) -> None:
    flow.share = rate
    trails.hold(tables, flow, holder)
    for use in tables.uses[flow.first_use : flow.end_use]:
        resource = tables.resources[use.resource]
        resource.spare -= _taken(tables, use, rate)
        resource.weight -= use.weight
        resource.wanted -= _taken(tables, use, flow.limit)


@hot
def _reconsider_held(tables: FlowTables, resource: Row) -> None:
    if resource.level < np.inf:
        for user in tables.users[resource.first : resource.first + resource.count]:
            flow = tables.flows[user.flow]
            is_level = flow.priority == resource.priority and resource.level <= flow.rate
            if (is_level or flow.priority < resource.priority) and flow.rate < flow.limit:
                reconsider(tables, user.flow)


@hot
def _fill(tables: FlowTables) -> None:
    """Give each rising flow its share. Other flows that must give way are added to `rising`."""
    rising, priority = listed(tables.rising), int(tables.state[0].top_priority)
    for index in listed(tables.touched):
        tables.resources[index].level = np.inf
    while True:
        _rise(tables, priority)
        priority = NO_PRIORITY
        for index in rising:
            flow = tables.flows[index]
            if flow.share == RISING:
                _freeze(tables, flow, flow.limit, NONE)
            elif flow.share == WAITING:
                priority = max(priority, int(flow.priority))
        if priority == NO_PRIORITY:
            return
        for index in rising:
            if tables.flows[index].share == WAITING and tables.flows[index].priority == priority:
                _admit(tables, tables.flows[index])


@hot
def _rise(tables: FlowTables, priority: int) -> None:
    """Freeze those of the rising flows that a resource holds back. They all have this priority."""
    for index in listed(tables.touched):
        _enqueue(tables, index, priority)
    while tables.state[0].heap_size:
        level = _pop_fullest(tables, priority)
        if _freeze_limited(tables, level):
            for index in listed(tables.tied):
                _enqueue(tables, index, priority)
        else:
            for index in listed(tables.tied):
                _saturate(tables, index, level, priority)


@hot
def _level(tables: FlowTables, index: int, priority: int) -> float:
    """The rate at which the rising flows would fill a resource, or infinity if their limits come first."""
    resource, grain = tables.resources[index], tables.state[0].grain
    if resource.weight and resource.has_background:
        level = background.level(tables, index, priority)
    elif resource.weight and resource.wanted > resource.spare:
        level = resource.spare / resource.weight
    else:
        return np.inf
    return float(np.floor(level / grain) * grain)


@hot
def _enqueue(tables: FlowTables, index: int, priority: int) -> None:
    level = _level(tables, index, priority)
    if level < np.inf:
        heap.add(tables, level, index)


@hot
def _pop_fullest(tables: FlowTables, priority: int) -> float:
    """List in `tied` the resources that fill first, and return their level.

    Levels only rise as flows freeze, so the heap is not updated then. A stale entry is put back here.
    """
    level = float(tables.heap[0].level)
    tables.tied[0] = 0
    while tables.state[0].heap_size and tables.heap[0].level == level:
        index = heap.pop(tables)
        if _level(tables, index, priority) <= level:
            push(tables.tied, index)
        else:
            _enqueue(tables, index, priority)
    return level


@hot
def _freeze_limited(tables: FlowTables, level: float) -> bool:
    """Freeze the flows of `tied` whose limits are below `level`, and say whether there were any."""
    found = False
    for index in listed(tables.tied):
        resource = tables.resources[index]
        for user in tables.users[resource.first : resource.first + resource.count]:
            flow = tables.flows[user.flow]
            if flow.share == RISING and flow.limit < level:
                _freeze(tables, flow, flow.limit, NONE)
                found = True
    return found


@hot
def _saturate(tables: FlowTables, index: int, level: float, priority: int) -> None:
    resource = tables.resources[index]
    resource.level, resource.priority = level, priority
    for user in tables.users[resource.first : resource.first + resource.count]:
        flow = tables.flows[user.flow]
        if flow.share == RISING:
            _freeze(tables, flow, level, index)
        elif flow.share == WAITING:
            flow.share = 0.0
            trails.hold(tables, flow, index)
        elif flow.priority <= priority and flow.rate > (level if flow.priority == priority else 0.0):
            reconsider(tables, user.flow)


@hot
def _commit(tables: FlowTables) -> None:
    state = tables.state[0]
    for index in listed(tables.rising):
        flow = tables.flows[index]
        flow.listed = False
        if flow.share != flow.rate:
            catch_up(tables, flow)
            flow.rate = flow.share
            schedule_end(tables, flow)
    for index in listed(tables.touched):
        resource = tables.resources[index]
        resource.touched = False
        if resource.has_background:
            background.count_flow_bytes(tables, index)
            background.watch(tables, index)
        elif index < state.links and resource.spare != resource.recorded_spare:
            record_flows(tables, index)
        resource.recorded_spare = resource.spare
    state.effort += tables.rising[0]
    tables.rising[0] = tables.touched[0] = 0
