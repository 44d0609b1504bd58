"""Where the steps meet the exact solver: its flows, its record of the links, and its timers."""

import numpy as np

from podsim.arrays import NONE, Floats, Ints
from podsim.clock import TICKS
from podsim.compiled import Row, Table, hot, kernel
from podsim.fabric import calendar
from podsim.fabric.flow import background, sharing
from podsim.fabric.flow.dense.levels import USABLE, Levels, held_bytes, is_dead, is_holding
from podsim.fabric.flow.dense.sweeps import TimeStep, add
from podsim.fabric.flow.tables import STEP_TIMER, FlowTables


@kernel
def attached_flows(tables: FlowTables) -> Ints:
    found = []
    for resource in tables.resources:
        for user in tables.users[resource.first : resource.first + resource.count]:
            if user.use == tables.flows[user.flow].first_use:
                found.append(np.int64(user.flow))
    return np.array(found, np.int64)


@kernel
def give_way(tables: FlowTables, flows: Ints, levels: Levels) -> None:
    """Leave the flows of higher priorities the rates that they have."""
    levels.ahead.fill(0.0)
    for index in flows:
        flow = tables.flows[index]
        if flow.priority > levels.priority:
            for use in tables.uses[flow.first_use : flow.end_use]:
                levels.ahead[use.resource] += use.weight * flow.rate / TICKS


@kernel
def sweep_flows(tables: FlowTables, flows: Ints, levels: Levels, step: TimeStep) -> float:
    """Tally the flows of the tier's priority, as messages that last the whole step.

    Of those that meet an exchange, returns the largest change in rate, as a share. NONE if there are none.
    """
    change = float(NONE)
    for index in flows:
        flow = tables.flows[index]
        uses = tables.uses[flow.first_use : flow.end_use]
        # Where the exchanges send nothing, the exact solver already knows best.
        is_held_elsewhere = flow.holder == NONE or not levels.exchanges[flow.holder].served
        sent = (flow.rate if is_held_elsewhere else flow.limit) * step.ticks / TICKS
        meets, before = False, flow.rate * step.ticks / TICKS
        for use in uses:
            if levels.exchanges[use.resource].served:
                sent = min(sent, levels.quotas[use.resource])
                # A kernel takes no notice of an exchange while HBM has room for both.
                meets |= use.resource < tables.state[0].links or use.resource == flow.holder
        if flow.priority != levels.priority:
            change = max(change, 0.0 if meets else NONE)
            continue
        if meets:
            change = max(change, abs(sent - before) / max(sent, before, 1e-9))
        for use in uses:
            add(levels.flows[use.resource], (sent, sent, (sent * step.scale) ** 4, sent), use.weight)
    return change


@kernel
def show(tiers: Table, levels: Levels, step: TimeStep, ticks: int) -> None:
    """Write a tier as the exact solver sees it for the next `ticks`, from the real sweep of `step`."""
    for index, shown in enumerate(tiers):
        tally = levels.exchanges[index]
        shown.priority, shown.is_held = levels.priority, is_holding(levels, index)
        shown.rate, shown.each = tally.served / ticks * TICKS, tally.most / step.ticks * TICKS
        shown.messages = held_bytes(tally.quartic, tally.most, step) / tally.most if tally.most else 0.0


@kernel
def begin_step(tables: FlowTables, table: Table, step: TimeStep, ticks: int) -> None:
    """Give the exact solver its background for the next `ticks`, from the tiers that it has been shown."""
    for index, resource in enumerate(tables.resources):
        level, shown, had_background = table[index], tables.backgrounds[index], resource.has_background
        shown.rate, shown.is_held, shown.repaying = 0.0, False, level.repaying * TICKS
        for number in range(len(tables.tiers)):
            shown.rate += tables.tiers[number, index].rate
            shown.is_held |= tables.tiers[number, index].is_held
        resource.has_background = bool(ticks and (shown.rate or level.debt))
        if resource.has_background:
            shown.rate, shown.flow_bytes, shown.since = shown.rate + shown.repaying, 0.0, step.start
        elif had_background:
            level.use = 0.0
            if index < tables.state[0].links:
                sharing.record_flows(tables, index)
        if resource.has_background or had_background:
            for user in tables.users[resource.first : resource.first + resource.count]:
                sharing.reconsider(tables, user.flow)
    tables.state[0].step_start = step.start if ticks else NONE
    if ticks:
        calendar.schedule(tables.calendar, STEP_TIMER, step.start + ticks)


@kernel
def cancel_step(tables: FlowTables) -> None:
    calendar.cancel(tables.calendar, STEP_TIMER)


@kernel
def end_step(tables: FlowTables, table: Table, served: Floats, latencies: Ints, tolerance: float) -> int:
    """Charge the resources for what they `served` in the step that ends now. Returns when it has arrived."""
    start, now, arrived = tables.state[0].step_start, calendar.now(tables.calendar), 0
    for index, resource in enumerate(tables.resources):
        if resource.has_background:
            background.count_flow_bytes(tables, index)
            level = table[index]
            own = 0.0 if is_dead(level) else level.debt + served[index] / USABLE
            _charge(level, own + tables.backgrounds[index].flow_bytes, start, now, tolerance)
            sent = now - start + level.debt / level.capacity if level.debt else own / level.capacity
            if index < tables.state[0].links:
                sharing.record_use(tables, index, start, level.use, tolerance)
                sent += latencies[index]
            arrived = max(arrived, start + int(np.ceil(sent)))
    return arrived


@hot
def _charge(level: Row, given: float, start: int, now: int, tolerance: float) -> None:
    """A resource sends what it was `given`, and owes what it has no time for."""
    capacity = level.capacity * (now - start)
    level.use, level.debt = min(1.0, given / capacity), max(0.0, given - capacity)
    if level.use >= 1 - tolerance:
        level.full_ticks = level.use * (now - start) + (level.full_ticks if level.full_until == start else 0)
        level.full_until = now
