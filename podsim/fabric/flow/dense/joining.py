"""Where the steps meet the exact solver: its flows, its record of the links, and its timers."""

import numpy as np

from podsim.arrays import NONE, Ints
from podsim.clock import TICKS
from podsim.compiled import Row, hot, kernel
from podsim.fabric import calendar
from podsim.fabric.flow import background, sharing
from podsim.fabric.flow.dense.levels import USABLE, Levels, held_bytes, is_holding
from podsim.fabric.flow.dense.sweeps import Step, add
from podsim.fabric.flow.tables import STEP_TIMER, Tables


@kernel
def attached_flows(tables: Tables) -> Ints:
    found = []
    for resource in tables.resources:
        for user in tables.users[resource.first : resource.first + resource.count]:
            if user.use == tables.flows[user.flow].first_use:
                found.append(np.int64(user.flow))
    return np.array(found, np.int64)


@kernel
def sweep_flows(tables: Tables, flows: Ints, levels: Levels, step: Step) -> float:
    """Tally the flows as messages that last the whole step.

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
        if meets:
            change = max(change, abs(sent - before) / max(sent, before, 1e-9))
        for use in uses:
            add(levels.flows[use.resource], (sent, sent, (sent * step.scale) ** 4, sent), use.weight)
    return change


@kernel
def begin_step(tables: Tables, levels: Levels, step: Step, ticks: int) -> None:
    """Give the exact solver its background for the next `ticks`, from the real sweep of `step`."""
    for index, resource in enumerate(tables.resources):
        level, tally, had_background = levels.table[index], levels.exchanges[index], resource.has_background
        resource.has_background = bool(ticks and (tally.served or level.debt))
        if resource.has_background:
            shown = tables.backgrounds[index]
            shown.rate = (tally.served / ticks + level.repaying) * TICKS
            shown.each = tally.most / step.ticks * TICKS
            shown.messages = held_bytes(tally.quartic, tally.most, step) / tally.most if tally.most else 0.0
            shown.is_held, shown.flow_bytes, shown.since = is_holding(levels, index), 0.0, step.start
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
def end_step(tables: Tables, levels: Levels, latencies: Ints, tolerance: float) -> int:
    """Charge the resources for the step that ends now. Returns when all that they were given has arrived."""
    start, now, arrived = tables.state[0].step_start, calendar.now(tables.calendar), 0
    for index, resource in enumerate(tables.resources):
        if resource.has_background:
            background.count_flow_bytes(tables, index)
            level = levels.table[index]
            own = level.debt + levels.exchanges[index].served / USABLE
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
