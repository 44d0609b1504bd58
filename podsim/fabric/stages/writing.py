"""Writing the members, stages and pieces of one run into tables whose rows from `at` on hold zeros."""

from typing import NamedTuple, Self

import numpy as np

from podsim.arrays import NONE, Ints
from podsim.compiled import Table, hot
from podsim.fabric.stages.tables import ARRIVED, JOIN, RowCounts, Tables
from podsim.network.traffic.demand import Connections, Pieces, Traffic


class Staged(NamedTuple):
    """The part of some `Traffic` that a kernel can take."""

    chips: Ints
    connections: Connections
    pieces: Pieces

    @classmethod
    def of(cls, traffic: Traffic) -> Self:
        return cls(traffic.chips, traffic.connections, traffic.pieces)


def rows_for(traffic: Staged) -> RowCounts:
    """A run has a timer for each member, each piece and each flow."""
    members, flows, pieces = len(traffic.chips), len(traffic.connections.rates), len(traffic.pieces.sizes)
    return RowCounts(
        runs=1,
        members=members,
        gates=members * traffic.pieces.stage_count,
        connections=len(traffic.connections.sources),
        flows=flows,
        legs=len(traffic.pieces.legs),
        pieces=pieces,
        timers=members + pieces + flows,
    )


@hot
def write_run(tables: Tables, traffic: Staged, at: RowCounts) -> int:
    """All but its flows. Returns the first timer for those."""
    members = len(traffic.chips)
    _write_members(tables, traffic, at, at.timers)
    _write_connections(tables, traffic, at)
    _write_pieces(tables, traffic, at, at.timers + members)
    return int(at.timers + members + len(traffic.pieces.sizes))


def write_timers(timers: Table, kind: int, first_owner: int) -> None:
    timers["place"], timers["kind"], timers["owner"] = NONE, kind, first_owner + np.arange(len(timers))


@hot
def new_timer(tables: Tables, index: int, kind: int, owner: int) -> int:
    timer = tables.calendar.timers[index]
    timer.place, timer.kind, timer.owner = NONE, kind, owner
    return index


@hot
def _write_members(tables: Tables, traffic: Staged, at: RowCounts, first_timer: int) -> None:
    members, stages = len(traffic.chips), traffic.pieces.stage_count
    for number in range(members):
        member = tables.members[at.members + number]
        member.expected, member.run, member.gate = 1, at.runs, at.gates + number
        member.timer = new_timer(tables, first_timer + number, JOIN, at.members + number)
        for stage in range(stages):
            index = member.gate + stage * members
            gate = tables.gates[index]
            gate.expected, gate.member, gate.own, gate.first = 1, at.members + number, NONE, NONE
            gate.following = index + members if stage + 1 < stages else NONE


@hot
def _write_connections(tables: Tables, traffic: Staged, at: RowCounts) -> None:
    sources, targets, routes, _, _ = traffic.connections
    for number in range(len(sources)):
        connection = tables.connections[at.connections + number]
        connection.source, connection.target = at.members + sources[number], at.members + targets[number]
        connection.first, connection.first_flow = NONE, at.flows + routes.first[number]
        connection.end_flow = connection.first_flow + routes.counts[number]


@hot
def _write_pieces(tables: Tables, traffic: Staged, at: RowCounts, first_timer: int) -> None:
    stages, first, steps, sizes, legs, _ = traffic.pieces
    for leg, connection in enumerate(legs):
        tables.legs[at.legs + leg] = at.connections + connection
    # Last first, as each goes to the front of its gate's list.
    for number in range(len(sizes) - 1, -1, -1):
        piece, stage = tables.pieces[at.pieces + number], stages[number]
        piece.bytes, piece.first_leg = sizes[number], at.legs + first[number]
        piece.end_leg = piece.first_leg + steps[number]
        piece.gates = at.gates + stage * len(traffic.chips) - at.members
        piece.timer = new_timer(tables, first_timer + number, ARRIVED, at.pieces + number)
        gate = tables.gates[piece.gates + tables.connections[tables.legs[piece.first_leg]].source]
        piece.sibling, gate.own = gate.own, at.pieces + number
        for connection in tables.legs[piece.first_leg : piece.end_leg]:
            tables.members[tables.connections[connection].source].expected += 1
            tables.gates[piece.gates + tables.connections[connection].target].expected += 1
