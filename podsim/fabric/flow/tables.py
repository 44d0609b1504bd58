"""The records that the flow engine works on. Times are in ticks, and rates in bytes a second."""

from typing import NamedTuple

from podsim.arrays import Ints
from podsim.compiled import Table, record
from podsim.fabric.calendar import Calendar
from podsim.fabric.stages.tables import OWN_KINDS, RUN_FIELDS

SENT, TICK = OWN_KINDS, OWN_KINDS + 1  # The timers of flows and of runs.

STATE = record(
    grain="f8",  # Rates are multiples of this, so that sums are exact whatever their order.
    tolerance="f8",  # See `crowds.py`.
    links="i8",  # The resources below this number are links, and the others are chips' HBM.
    runs_under_way="i8",
    users_end="i8",  # How much of `users` has been handed out.
    heap_size="i8",
    changes="i8",  # How many rows of `changes` are filled.
    effort="i8",  # Events and rates since Python last had a turn.
)

RESOURCE = record(
    capacity="f8",
    spare="f8",
    recorded_spare="f8",
    level="f8",  # The rate at which it holds back flows, or infinity if it is not full.
    weight="f8",  # While rates are found: the weight of the flows that are still rising,
    wanted="f8",  # and what they would take at their caps.
    first="u4",  # Where its list of users starts,
    count="u4",  # how long that is,
    room="u4",  # and how long it can grow there.
    touched="?",
)
"""A link, or a chip's HBM."""

USE = record(weight="f4", resource="u4", place="u4")
"""A flow takes `weight` times its rate from a resource, and stands at `place` in the list of its users."""
USER = record(flow="u4", use="u4")

FLOW = record(
    rate="f8",
    cap="f8",  # The most that it may have now.
    share="f8",  # While rates are found: its new rate, or RISING.
    first_use="u4",
    end_use="u4",
    listed="?",  # Whether it is in `rising`.
    attached="?",  # Whether its resources list it.
    sending="?",
    paced="?",  # Whether it is in a crowd.
    switched="?",  # Whether it is in `switched`.
    routes="u4",  # How many it stands for: one, unless its message is sprayed.
    timer="u4",
    left="f8",  # The bytes that it had still to send
    since="i8",  # at this time.
    limit="f8",  # The most that it can ever have.
    latency="i8",
    connection="u4",
)
"""One route of a connection, with that route's part of the piece that is being sent."""

RUN = record(
    **RUN_FIELDS,
    first_flow="u4",
    end_flow="u4",
    # The rest is for a crowd.
    paced="?",
    dense="?",  # Whether its members have so many messages that they all end at about the same time.
    due="?",  # Whether it is in `due`.
    least_time="i8",
    started="i8",
    soonest_tick="i8",
)

HEAP = record(level="f8", resource="u4")
BACKLOG = record(bytes="f8", messages="f8", pace="f8")
"""What a crowd has left for a resource, which takes `pace` seconds a byte."""


class Tables(NamedTuple):
    state: Table
    calendar: Calendar
    resources: Table
    backlogs: Table
    users: Table
    uses: Table
    flows: Table
    connections: Table
    legs: Ints
    pieces: Table
    waiters: Ints
    gates: Table
    followers: Ints
    members: Table
    runs: Table
    heap: Table
    changes: Table
    # Lists, as `push` keeps them.
    switched: Ints
    """Flows that have started or stopped since rates were last found."""
    rising: Ints
    """Flows whose rates are being found."""
    touched: Ints
    """The resources of those."""
    tied: Ints
    crowds: Ints
    due: Ints
    """Crowds that are at a tick."""
    started: Ints
    finished: Ints
