"""Dense exchanges, as the exact solver sees them between two steps.

A flow that starts in the middle of a step gets its fair rate at once, so even a short one keeps its own time.
The exchanges go on as planned meanwhile, and make up the difference in their next step. If the difference
would pass the slack, the step ends early.
"""

import numpy as np

from podsim.arrays import NONE
from podsim.clock import TICKS
from podsim.compiled import hot
from podsim.fabric import calendar
from podsim.fabric.flow.tables import STEP_TIMER, FlowTables


@hot
def level(tables: FlowTables, index: int, priority: int) -> float:
    """The rate at which the rising flows would fill a resource, if the exchanges' messages shared it too."""
    resource, messages, each, is_held = tables.resources[index], 0.0, 0.0, False
    room = resource.spare - tables.backgrounds[index].repaying * (priority <= tables.state[0].debt_priority)
    for number in range(len(tables.tiers)):
        tier = tables.tiers[number, index]
        if tier.priority > priority and tier.is_held:
            return 0.0
        if tier.priority >= priority:
            room -= tier.rate
        if tier.priority == priority and tier.rate:
            messages, each, is_held = tier.messages, tier.each, tier.is_held
    shared = (room + messages * each) / (resource.weight + messages)
    # Messages that are held elsewhere give way to a flow, but do not speed up with it.
    return float(max(0.0, shared if is_held else max(shared, room / resource.weight)))


@hot
def count_flow_bytes(tables: FlowTables, index: int) -> None:
    """Bring a background's count up to the present."""
    resource, background = tables.resources[index], tables.backgrounds[index]
    now = calendar.now(tables.calendar)
    background.flow_bytes += (resource.capacity - resource.recorded_spare) * (now - background.since) / TICKS
    background.since = now


@hot
def watch(tables: FlowTables, index: int) -> None:
    """The flows here have new rates. End the step before the resource is too far over or under capacity."""
    resource, background = tables.resources[index], tables.backgrounds[index]
    unused = resource.spare - background.rate
    if resource.capacity and (unused < 0 or (unused > 0 and background.is_held)):
        ticks = np.ceil(tables.state[0].slack * resource.capacity / abs(unused))
        _end_step_within(tables, ticks)


@hot
def note_join(tables: FlowTables, member: int) -> None:
    """A member's messages start with the next step."""
    now, step_start = calendar.now(tables.calendar), tables.state[0].step_start
    tables.starts[member] = now
    patience = tables.runs[tables.members[member].run].patience
    _end_step_within(tables, 0 if step_start == NONE else max(0, step_start + patience - now))


@hot
def _end_step_within(tables: FlowTables, ticks: float) -> None:
    timer, now = tables.calendar.timers[STEP_TIMER], calendar.now(tables.calendar)
    if not tables.state[0].is_step_due and (timer.place == NONE or ticks < timer.time - now):
        calendar.schedule(tables.calendar, STEP_TIMER, now + int(ticks))
