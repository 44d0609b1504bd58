"""Tuning, which changes no result: fetching into the cache what the next arrivals on a wire will need.

On a large pod, the engine would otherwise spend most of its time waiting for memory.
"""

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, overload

from podsim.arrays import NONE
from podsim.compiled import Row, Table, hot
from podsim.fabric.packet import senders, wires
from podsim.fabric.packet.queues import channel_of
from podsim.fabric.packet.tables import FLOW_DUE, LINK_FREE, STREAM_DUE, PacketTables

FAR, NEAR = 12, 6  # Arrivals ahead. What the near look needs to know, the far one has fetched.
TO_WRITE, INTO_EVERY_CACHE, AS_DATA = 1, 3, 1  # The arguments of `llvm.prefetch`.


def prefetch(table: Table, row: int) -> None:
    """Hint that a row will soon be used. It changes no result, and the row need not exist."""


@overload(prefetch, jit_options={"forceinline": True})
def _compiled_prefetch(table, row):  # type: ignore[no-untyped-def]
    return lambda table, row: _prefetch_lines(table, np.int64(row))


@intrinsic
def _prefetch_lines(typing, table, row):  # type: ignore[no-untyped-def]
    def build(context, builder, signature, arguments):  # type: ignore[no-untyped-def]
        data = context.make_array(table)(context, builder, arguments[0]).data
        start = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        size = context.get_abi_sizeof(context.get_data_type(table.dtype))
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        for offset in (*range(0, size - 1, 64), size - 1):
            place = builder.gep(start, [cgutils.int32_t(offset)])
            builder.call(hint, [place, *map(cgutils.int32_t, (TO_WRITE, INTO_EVERY_CACHE, AS_DATA))])

    return numba.void(table, row), build


@hot
def for_packets(tables: PacketTables, wire: Row) -> None:
    if wire.added - wire.taken <= FAR:
        return
    far, near = tables.flying_packets[wires.ahead(wire, FAR)], tables.flying_packets[wires.ahead(wire, NEAR)]
    prefetch(tables.flying_packets, wires.ahead(wire, 2 * FAR))
    prefetch(tables.links, far.link)
    prefetch(tables.channels, channel_of(tables, far.link, far.virtual))
    prefetch(tables.ports, far.hop)
    if near.target == NONE and tables.ports[near.hop] != NONE:
        link = tables.first_link[tables.links[near.link].target] + tables.ports[near.hop]
        _for_link(tables, link, near.lane)
    else:
        prefetch(tables.senders, near.sender)
        prefetch(tables.messages, near.cargo)


@hot
def for_credits(tables: PacketTables, wire: Row) -> None:
    far = tables.flying_credits[wires.ahead(wire, FAR)]
    prefetch(tables.channels, far.channel)
    prefetch(tables.links, far.link)


@hot
def for_timers(tables: PacketTables, timer: Row) -> None:
    """`timer` is due now, and so are those behind it in the calendar."""
    if timer.next == NONE:
        return
    near = tables.calendar.timers[timer.next]
    if near.kind == LINK_FREE:
        prefetch(tables.channels, tables.links[near.owner].first_wanted)
    elif FLOW_DUE <= near.kind <= STREAM_DUE and tables.senders[near.owner].packets_left:
        sender = tables.senders[near.owner]
        _for_link(tables, senders.first_link(tables, sender), sender.lane)
        prefetch(tables.messages, sender.cargo + 1)
    if near.next != NONE:
        far = tables.calendar.timers[near.next]
        prefetch(tables.calendar.timers, far.next)
        if far.kind == LINK_FREE:
            prefetch(tables.links, far.owner)
        else:
            prefetch(tables.senders, far.owner)


@hot
def _for_link(tables: PacketTables, link: int, virtual: int) -> None:
    prefetch(tables.links, link)
    prefetch(tables.calendar.timers, link)
    prefetch(tables.channels, channel_of(tables, link, virtual))
