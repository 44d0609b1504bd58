"""A sweep: give every message of an exchange the least quota on its route, and add up what the links carry.

A quota is a level times the length of the step. A trial sweep changes nothing, and a real one also moves the
messages on. Bytes are 32-bit floats, so that the processor handles many messages in one instruction.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from podsim.arrays import NONE, Ints
from podsim.compiled import Row, Table, hot, kernel, record, vectorised
from podsim.network.traffic.demand import Hubs

Singles = NDArray[np.float32]
Sums = tuple[Any, Any, Any, Any]
"""The fields of a tally."""
ZERO, UNLIMITED = np.float32(0), np.float32(1e30)
UNFINISHED = 2**31 - 1

_SUMS = ("served", "unfinished", "quartic", "most")
TALLY, NODE_TALLY = (record(**dict.fromkeys(_SUMS, precision)) for precision in ("f8", "f4"))
"""Of some messages in one step: their bytes, those of the ones that do not end in it, the sum of the fourth
powers of those (see `levels.held_bytes`), and the most that any one sends."""

PROGRESS = record(
    started="i8",
    unsent="i8",  # How many messages from it or to it have yet to leave.
    end="i8",  # Of those that have, when the last is done with,
    left_at="i8",  # when that one left,
    hub="i4",  # and its cell.
    row="i4",
    column="i4",
    is_released="?",
)
"""A member's part in the exchange."""


class TimeStep(NamedTuple):
    number: int
    start: int
    ticks: int
    scale: float
    """Bytes are multiplied by this before they are raised to a power, which would otherwise overflow."""


class _Columns(NamedTuple):
    """Working space, with an entry for each column of a hub."""

    quota: Singles
    served: Singles
    unfinished: Singles
    quartic: Singles
    most: Singles
    leaves: Singles
    """When the current row's message leaves, in ticks of the step. Negative if it does not."""
    ended: Singles
    """How many messages end in the step,"""
    arrival: Singles
    """when the last of them reaches the hub,"""
    latest_row: Ints
    """and its row."""


class DenseExchange(NamedTuple):
    """One run of a dense exchange."""

    routes: Hubs
    left: Singles
    """The bytes in each cell. A message that ended in its row's last step keeps them, negated, for `undo`."""
    last_steps: Ints
    """For each row, the step in which its last message left."""
    members: Table
    hbm: Ints
    """Each member's HBM, as a resource. Empty if HBM is not shared."""
    columns: _Columns
    node_quotas: Singles
    node_tallies: Table
    weight: float
    """As a flow's: `left` is divided by it, and what the resources carry is multiplied by it."""

    @classmethod
    def of(cls, routes: Hubs, count: int, hbm: Ints, weight: float) -> Self:
        members, messages = np.zeros(count, PROGRESS), _count_messages(routes, count)
        members["started"], members["unsent"], members["is_released"] = NONE, messages, messages == 0
        width, nodes = routes.hubs["columns"].max(), routes.hubs["nodes"].max()
        columns = _Columns._make([*np.zeros((8, width), np.float32), np.zeros(width, np.int32)])
        last_steps = np.full(len(routes.rows), UNFINISHED, np.int32)
        scratch = np.zeros(nodes, np.float32), np.zeros(nodes, NODE_TALLY)
        left = routes.sizes / np.float32(weight)
        return cls(routes, left, last_steps, members, hbm, columns, *scratch, float(weight))


@kernel
def _count_messages(routes: Hubs, members: int) -> Ints:
    """Those from and to each member."""
    counts = np.zeros(members, np.int64)
    for hub in routes.hubs:
        by_column = np.zeros(hub.columns, np.int32)
        for row in range(hub.rows):
            sizes, count = routes.sizes[hub.cell + row * hub.columns :], 0
            for column in range(hub.columns):
                by_column[column] += sizes[column] > 0
                count += sizes[column] > 0
            counts[routes.rows[hub.row + row].member] += count
        for column in range(hub.columns):
            counts[routes.columns[hub.column + column].member] += by_column[column]
    return counts


@kernel
def is_sending(exchange: DenseExchange) -> bool:
    """Whether a member that has started still has a message to send."""
    for row, leg in enumerate(exchange.routes.rows):
        if exchange.last_steps[row] == UNFINISHED and exchange.members[leg.member].started != NONE:
            return True
    return False


@kernel
def sweep(exchange: DenseExchange, step: TimeStep, quotas: Singles, tallies: Table, is_real: bool) -> float:
    """Add the exchange to each resource's tally. A real sweep returns when its last message leaves."""
    last_leaves = 0.0
    for index, hub in enumerate(exchange.routes.hubs):
        if _has_messages(exchange, hub, step):
            _spread_quotas(exchange, hub, quotas)
            last_leaves = max(last_leaves, _sweep_rows(exchange, index, step, quotas, tallies, is_real))
            if is_real:
                _note_arrivals(exchange, index, step)
            _gather_tallies(exchange, hub, tallies)
    return last_leaves


@kernel
def undo(exchange: DenseExchange, step: TimeStep, quotas: Singles) -> None:
    """Give the messages back what the real sweep of `step` took from them."""
    for hub in exchange.routes.hubs:
        if _has_messages(exchange, hub, step):
            _spread_quotas(exchange, hub, quotas)
            for row in range(hub.rows):
                if _is_sending(exchange, hub.row + row, step):
                    quota = _leg_quota(exchange, exchange.routes.rows[hub.row + row], quotas)
                    first = hub.cell + row * hub.columns
                    _restore_row(exchange.left[first : first + hub.columns], quota, exchange.columns)
                    exchange.last_steps[hub.row + row] = UNFINISHED


@hot
def _is_sending(exchange: DenseExchange, row: int, step: TimeStep) -> bool:
    source = exchange.members[exchange.routes.rows[row].member]
    return bool(exchange.last_steps[row] >= step.number and source.started != NONE)


@hot
def _has_messages(exchange: DenseExchange, hub: Row, step: TimeStep) -> bool:
    row = hub.row
    while row < hub.row + hub.rows and not _is_sending(exchange, row, step):
        row += 1
    return bool(row < hub.row + hub.rows)


@hot
def _spread_quotas(exchange: DenseExchange, hub: Row, quotas: Singles) -> None:
    """Find the least quota between the hub and each node, and so that of each column. Clear their tallies."""
    nodes, node_quotas = exchange.routes.nodes[hub.node : hub.node + hub.nodes], exchange.node_quotas
    node_quotas[0] = UNLIMITED
    for index in range(1, len(nodes)):
        node_quotas[index] = min(node_quotas[nodes[index].parent], quotas[nodes[index].link])
    for index in range(len(nodes)):
        tally = exchange.node_tallies[index]
        tally.served = tally.unfinished = tally.quartic = tally.most = ZERO
    legs, columns = exchange.routes.columns[hub.column : hub.column + hub.columns], exchange.columns
    for column in range(len(legs)):
        columns.quota[column] = _leg_quota(exchange, legs[column], quotas)
    for column in range(len(legs)):
        columns.served[column] = columns.unfinished[column] = ZERO
        columns.quartic[column] = columns.most[column] = ZERO


@hot
def _leg_quota(exchange: DenseExchange, leg: Row, quotas: Singles) -> np.float32:
    quota: np.float32 = exchange.node_quotas[leg.node]
    return min(quota, quotas[exchange.hbm[leg.member]]) if len(exchange.hbm) else quota


@hot
def _sweep_rows(
    exchange: DenseExchange, index: int, step: TimeStep, quotas: Singles, tallies: Table, is_real: bool
) -> float:
    hub, last_leaves = exchange.routes.hubs[index], 0.0
    for row in range(hub.rows):
        if not _is_sending(exchange, hub.row + row, step):
            continue
        leg, first = exchange.routes.rows[hub.row + row], hub.cell + row * hub.columns
        left, quota = exchange.left[first : first + hub.columns], _leg_quota(exchange, leg, quotas)
        sums = _tally_row(left, quota, np.float32(step.scale), exchange.columns)
        _add_to_leg(exchange, leg, sums, tallies)
        if is_real:
            ended = _send_row(left, quota, np.float32(step.ticks), row, leg.latency, exchange.columns)
            exchange.members[leg.member].unsent -= int(ended)
            if not sums[1]:
                last_leaves = max(last_leaves, _end_row(exchange, index, row, step))
    return last_leaves


@vectorised
def _tally_row(left: Singles, quota: np.float32, scale: np.float32, columns: _Columns) -> Sums:
    """Add a row's messages to their columns' tallies, and return the row's own."""
    served = unfinished = quartic = ZERO
    most = np.int32(0)  # Positive floats are ordered as their bits, and only integers' maximum is vectorised.
    for column in range(len(left)):
        allowed = min(quota, columns.quota[column])
        sent = min(allowed, max(left[column], ZERO))
        continuing = sent if left[column] > allowed else ZERO
        square = (continuing * scale) * (continuing * scale)
        columns.served[column] += sent
        columns.unfinished[column] += continuing
        columns.quartic[column] += square * square
        columns.most[column] = max(columns.most[column], sent)
        served += sent
        unfinished += continuing
        quartic += square * square
        most = max(most, np.float32(sent).view(np.int32))
    return served, unfinished, quartic, np.int32(most).view(np.float32)


@vectorised
def _send_row(
    left: Singles, quota: np.float32, ticks: np.float32, row: int, latency: np.float32, columns: _Columns
) -> np.float32:
    """Move a row's messages on by one step. Returns how many end in it."""
    ended = ZERO
    for column in range(len(left)):
        allowed, before = min(quota, columns.quota[column]), max(left[column], ZERO)
        left[column] = before - allowed if before > allowed else -before
        ends = (before > ZERO) & (before <= allowed)
        leaves = before / allowed * ticks if ends else -UNLIMITED
        is_latest = leaves + latency > columns.arrival[column]
        columns.leaves[column] = leaves
        columns.ended[column] += np.float32(ends)
        columns.latest_row[column] = row if is_latest else columns.latest_row[column]
        columns.arrival[column] = max(columns.arrival[column], leaves + latency)
        ended += np.float32(ends)
    return ended


@vectorised
def _restore_row(left: Singles, quota: np.float32, columns: _Columns) -> None:
    for column in range(len(left)):
        allowed = min(quota, columns.quota[column])
        left[column] = left[column] + allowed if left[column] > ZERO else -left[column]


@hot
def _end_row(exchange: DenseExchange, index: int, row: int, step: TimeStep) -> float:
    """A row's last message leaves in this step. Returns when."""
    hub, leaves, last = exchange.routes.hubs[index], exchange.columns.leaves, 0
    exchange.last_steps[hub.row + row] = step.number
    for column in range(hub.columns):
        if leaves[column] > leaves[last]:
            last = column
    source = exchange.members[exchange.routes.rows[hub.row + row].member]
    _note_end(source, step, leaves[last], 0.0, index, row, last)
    return float(leaves[last])


@hot
def _note_arrivals(exchange: DenseExchange, index: int, step: TimeStep) -> None:
    hub, columns = exchange.routes.hubs[index], exchange.columns
    for column, leg in enumerate(exchange.routes.columns[hub.column : hub.column + hub.columns]):
        if columns.ended[column]:
            target, row = exchange.members[leg.member], columns.latest_row[column]
            way_in = exchange.routes.rows[hub.row + row].latency
            target.unsent -= int(columns.ended[column])
            _note_end(
                target, step, columns.arrival[column] - way_in, way_in + leg.latency, index, row, column
            )
            columns.ended[column] = columns.arrival[column] = ZERO


@hot
def _note_end(
    member: Row, step: TimeStep, leaves: float, latency: float, hub: int, row: int, column: int
) -> None:
    left_at = step.start + int(np.ceil(leaves))
    if left_at + int(latency) > member.end:
        member.end, member.left_at = left_at + int(latency), left_at
        member.hub, member.row, member.column = hub, row, column


@hot
def _gather_tallies(exchange: DenseExchange, hub: Row, tallies: Table) -> None:
    """Add the columns to their nodes, and each node to its link and its parent."""
    columns, nodes = exchange.columns, exchange.routes.nodes[hub.node : hub.node + hub.nodes]
    for at, leg in enumerate(exchange.routes.columns[hub.column : hub.column + hub.columns]):
        sums = columns.served[at], columns.unfinished[at], columns.quartic[at], columns.most[at]
        _add_to_leg(exchange, leg, sums, tallies)
    for index in range(len(nodes) - 1, 0, -1):
        node = exchange.node_tallies[index]
        sums = node.served, node.unfinished, node.quartic, node.most
        add(exchange.node_tallies[nodes[index].parent], sums, np.float32(1))
        add(tallies[nodes[index].link], sums, hub.share * exchange.weight)


@hot
def _add_to_leg(exchange: DenseExchange, leg: Row, sums: Sums, tallies: Table) -> None:
    add(exchange.node_tallies[leg.node], sums, np.float32(1))
    if len(exchange.hbm):
        add(tallies[exchange.hbm[leg.member]], sums, exchange.weight)


@hot
def add(tally: Row, sums: Sums, weight: Any) -> None:
    served, unfinished, quartic, most = sums
    tally.served += weight * served
    tally.unfinished += weight * unfinished
    tally.quartic += weight * quartic
    tally.most = max(tally.most, most)
