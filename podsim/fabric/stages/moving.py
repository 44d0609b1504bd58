"""Pieces on their way: through connections, and through the gates of each stage.

The link model takes the connections that are `started`, sends the first piece of each, and says when it has
left and when it has arrived.
"""

from podsim.arrays import NONE, Ints
from podsim.compiled import Row, hot, kernel
from podsim.fabric import calendar
from podsim.fabric.calendar import Calendar
from podsim.fabric.stages.tables import Tables, push


@kernel
def set_joins(events: Calendar, timers: Ints, time: int) -> None:
    for timer in timers:
        calendar.schedule(events, timer, time)


@hot
def enter(tables: Tables, index: int) -> None:
    """A member starts a stage, and any after it that bring it nothing more."""
    while index != NONE:
        gate = tables.gates[index]
        gate.entered = True
        # Its own pieces go first, and then those that came early.
        piece = gate.own
        while piece != NONE:
            _release(tables, piece)
            piece = tables.pieces[piece].sibling
        while gate.first != NONE:
            _send(tables, _dequeue(tables, gate))
        index = _count(tables, gate)


@hot
def finish_piece(tables: Tables, connection: Row) -> int:
    """All of a connection's first piece has left. Returns that piece."""
    count_for_member(tables, connection.source)
    connection.sent += tables.pieces[connection.first].bytes
    return _dequeue(tables, connection)


@hot
def arrive(tables: Tables, index: int) -> None:
    """A piece has wholly arrived at the end of a leg."""
    piece = tables.pieces[index]
    gate = tables.gates[piece.gates + tables.connections[tables.legs[piece.leg]].target]
    piece.leg += 1
    for follower in range(piece.first_follower, piece.end_follower):
        _release(tables, tables.followers[follower])
    if piece.leg < piece.end_leg:
        if gate.entered:
            _send(tables, index)
        else:
            _enqueue(tables, gate, index)
    enter(tables, _count(tables, gate))


@hot
def _count(tables: Tables, gate: Row) -> int:
    """Count an arrival or an entry. If that ends the stage, returns the gate to enter next, if any."""
    gate.counted += 1
    if gate.counted < gate.expected:
        return NONE
    gate.counted, gate.entered = 0, False
    if gate.following == NONE:
        count_for_member(tables, gate.member)
    return int(gate.following)


@hot
def count_for_member(tables: Tables, index: int) -> None:
    member = tables.members[index]
    member.counted += 1
    if member.counted < member.expected:
        return
    member.counted = 0
    push(tables.finished, index)


@hot
def _release(tables: Tables, index: int) -> None:
    """Count the entry to a piece's stage, or the arrival of one that it waits for. The last sends it."""
    piece = tables.pieces[index]
    piece.counted += 1
    if piece.counted > piece.awaited:
        piece.counted, piece.leg = 0, piece.first_leg
        _send(tables, index)


@hot
def _send(tables: Tables, piece: int) -> None:
    connection = tables.legs[tables.pieces[piece].leg]
    _enqueue(tables, tables.connections[connection], piece)
    if tables.connections[connection].first == piece:
        push(tables.started, connection)


@hot
def _enqueue(tables: Tables, queue: Row, piece: int) -> None:
    pieces = tables.pieces
    pieces[piece].next = NONE
    if queue.first == NONE:
        queue.first = queue.last = piece
        return
    ahead = queue.last
    if pieces[piece].rank < pieces[ahead].rank:
        ahead = queue.first  # That one is being sent, and keeps its place.
        while ahead != queue.last and pieces[pieces[ahead].next].rank < pieces[piece].rank:
            ahead = pieces[ahead].next
    pieces[piece].next, pieces[ahead].next = pieces[ahead].next, piece
    if ahead == queue.last:
        queue.last = piece


@hot
def _dequeue(tables: Tables, queue: Row) -> int:
    piece = int(queue.first)
    queue.first = tables.pieces[piece].next
    return piece
