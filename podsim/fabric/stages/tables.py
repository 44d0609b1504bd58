"""The records of pieces and stages. Times are in ticks.

An index that is never NONE is unsigned, which spares Numba a test for negative ones at every use.
"""

from typing import Any, NamedTuple

from podsim.arrays import Ints
from podsim.compiled import hot, inlined, record

# What a timer is for. Its owner is a member or a piece, but an alarm only brings the clock to its time.
# A link model numbers its own kinds from `OWN_KINDS`.
JOIN, ARRIVED, ALARM, OWN_KINDS = range(4)
PAUSED = -1
"""What an engine returns in place of a time when Python should have a turn."""

Tables = Any
"""A link model's tables. They include `state`, a `calendar`, and those that `GROWING` lists."""

CONNECTION = record(
    first_flow="u4",  # A flow is one of its routes.
    end_flow="u4",
    arrival="i8",  # When the parts that have left will all have arrived.
    sent="f8",  # The bytes of the pieces that have left, in all the runs that have had this row.
    unsent="i4",  # How many parts have yet to leave.
    first="i4",  # Its queue of pieces. The first is being sent.
    last="i4",
    source="u4",  # Its two members.
    target="u4",
)

PIECE = record(
    bytes="f8",
    leg="u4",  # The one that it is on.
    first_leg="u4",
    end_leg="u4",
    gates="i4",  # Add a member's number to find its gate in this piece's stage.
    next="i4",  # The piece behind it in a queue.
    rank="i4",  # In a queue, it goes ahead of waiting pieces whose rank is higher.
    sibling="i4",  # The next that starts at the same gate.
    awaited="i4",  # How many pieces must arrive before it leaves.
    counted="i4",
    first_follower="u4",  # The pieces that wait for it.
    end_follower="u4",
    timer="u4",
)

GATE = record(
    expected="i4",  # The arrivals that the stage brings, plus one for the member's entry.
    counted="i4",
    own="i4",  # The first piece that starts here.
    first="i4",  # The queue of pieces that wait for the member to enter.
    last="i4",
    member="i4",
    following="i4",  # The member's gate in the next stage.
    entered="?",
)
"""One member's place in one stage."""

MEMBER = record(
    expected="i4",  # The pieces that it sends, plus one for leaving the last stage.
    counted="i4",
    run="i4",
    gate="i4",  # That of the first stage.
    timer="u4",
    task="u4",  # One more than the task that ends with it, or 0 if it has none.
)


class RowCounts(NamedTuple):
    """A number for each table that grows with the traffic: how many rows, or the first."""

    runs: int = 0
    members: int = 0
    gates: int = 0
    connections: int = 0
    flows: int = 0
    uses: int = 0
    legs: int = 0
    pieces: int = 0
    followers: int = 0
    messages: int = 0
    timers: int = 0


# Each table's type, the count in `RowCounts` that it follows, and how many rows it needs for each of those.
GROWING: dict[str, tuple[Any, str, int]] = {
    "connections": (CONNECTION, "connections", 1),
    "legs": ("u4", "legs", 1),
    "pieces": (PIECE, "pieces", 1),
    "followers": ("u4", "followers", 1),
    "gates": (GATE, "gates", 1),
    "members": (MEMBER, "members", 1),
    # Lists, as `push` keeps them.
    "started": ("u4", "connections", 1),  # Idle connections that have been given a piece.
    "finished": ("u4", "members", 1),
}


@hot
def push(items: Ints, item: int) -> None:
    """Add to a list, whose length is kept in its first place."""
    items[0] += 1
    items[items[0]] = item


@inlined
def listed(items: Ints) -> Ints:
    return items[1 : items[0] + 1]
