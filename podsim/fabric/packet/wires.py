"""Packets and credits in flight.

Whatever is sent over links of one latency arrives in the order in which it was sent. So those links share one
queue, a wire, with one timer. Reading it in order is several times faster than a timer for each packet.
"""

import numpy as np

from podsim.compiled import Row, Table, hot
from podsim.fabric import calendar
from podsim.fabric.packet.tables import PacketTables


@hot
def add(tables: PacketTables, wire: Row, time: int) -> int:
    """The row for one more arrival at `time`."""
    if wire.added == wire.taken:
        calendar.schedule(tables.calendar, wire.timer, time)
    wire.added += 1
    if wire.added - wire.taken == wire.room:
        tables.state[0].is_short = True
    return int(wire.start + ((wire.added - 1) & (wire.room - 1)))


@hot
def ahead(wire: Row, skipped: int) -> int:
    """The row of the next arrival, or of a later one."""
    return int(wire.start + ((wire.taken + skipped) & (wire.room - 1)))


def widened(wires: Table, rows: Table) -> Table:
    """The rows of some wires, with twice the room for each that is full. `wires` is changed to match."""
    counts = wires["added"] - wires["taken"]
    if (counts < wires["room"]).all():
        return rows
    rooms = np.where(counts < wires["room"], wires["room"], 2 * wires["room"])
    wider, start = np.zeros(rooms.sum(), rows.dtype), 0
    for wire, room, count in zip(wires, rooms, counts, strict=True):
        own = rows[wire["start"] : wire["start"] + wire["room"]].view(np.uint8)
        turned = np.roll(own, -(wire["taken"] % wire["room"]) * rows.itemsize)
        wider[start : start + wire["room"]].view(np.uint8)[:] = turned
        wire["start"], wire["room"], wire["taken"], wire["added"] = start, room, 0, count
        start += room
    return wider
