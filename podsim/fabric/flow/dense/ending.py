"""Telling the exact solver when a member's part in a dense exchange ends, and what held it."""

import numpy as np

from podsim.arrays import NONE, Ints
from podsim.compiled import Row, Table, hot, kernel
from podsim.fabric import calendar
from podsim.fabric.flow import trails
from podsim.fabric.flow.dense.levels import Levels
from podsim.fabric.flow.dense.sweeps import DenseExchange
from podsim.fabric.flow.tables import FlowTables
from podsim.fabric.stages.tables import RowCounts


@kernel
def ended(members: Table) -> Ints:
    """Those that have no messages left, and have not been released."""
    return np.flatnonzero((members["unsent"] == 0) & ~members["is_released"])


@kernel
def release(
    tables: FlowTables, exchange: DenseExchange, at: RowCounts, levels: Levels, members: Ints
) -> None:
    """Set the timers of `members`, whose last messages have left."""
    for index in members:
        member, timer = exchange.members[index], end_timer(at, len(exchange.members), index)
        member.is_released = True
        calendar.schedule(tables.calendar, timer, max(member.end, calendar.now(tables.calendar)))
        _write_trail(tables, exchange, levels, member, tables.trails[timer])


@kernel
def recall(tables: FlowTables, exchange: DenseExchange, at: RowCounts, before: Table) -> None:
    """Put the members back as they were `before` a step. One whose end has come since stays released."""
    for index, member in enumerate(exchange.members):
        timer = end_timer(at, len(exchange.members), index)
        if member.is_released and not before[index].is_released:
            before[index].is_released = tables.calendar.timers[timer].place == NONE
            calendar.cancel(tables.calendar, timer)
        exchange.members[index] = before[index]


@hot
def end_timer(at: RowCounts, members: int, index: int) -> int:
    """These follow the timers by which the members join."""
    return at.timers + members + index


@hot
def _write_trail(
    tables: FlowTables, exchange: DenseExchange, levels: Levels, member: Row, trail: Row
) -> None:
    """A member waited for its last message, held by the resource on its way that was full longest."""
    hub = exchange.routes.hubs[member.hub]
    row, column = (
        exchange.routes.rows[hub.row + member.row],
        exchange.routes.columns[hub.column + member.column],
    )
    start, holder = exchange.members[row.member].started, NONE
    for leg in (row, column):
        if len(exchange.hbm):
            holder = _fuller(levels, start, holder, exchange.hbm[leg.member])
        node = leg.node
        while node:
            holder = _fuller(levels, start, holder, exchange.routes.nodes[hub.node + node].link)
            node = exchange.routes.nodes[hub.node + node].parent
    trails.begin(trail, row.member)
    trails.add(tables, trail, holder, max(1, member.left_at - start))
    if levels.table[holder].full_until > start:
        trails.note_full(trail, levels.table[holder].full_until - int(levels.table[holder].full_ticks))


@hot
def _fuller(levels: Levels, start: int, one: int, other: int) -> int:
    return other if one == NONE or _full_for(levels, other, start) > _full_for(levels, one, start) else one


@hot
def _full_for(levels: Levels, index: int, start: int) -> float:
    """The ticks of a resource's last full stretch since `start`, plus its sending in this step."""
    level = levels.table[index]
    sending = (levels.exchanges[index].served + levels.flows[index].served) / level.capacity
    return float(max(0.0, min(level.full_ticks, level.full_until - start)) + sending)
