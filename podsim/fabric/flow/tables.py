"""The records that the flow engine works on. Times are in ticks, and rates in bytes a second."""

from typing import NamedTuple

from podsim.arrays import Floats, Ints
from podsim.compiled import Table, record
from podsim.fabric.calendar import Calendar
from podsim.fabric.stages.tables import OWN_KINDS

# The timers of a flow, of a member whose dense exchange is over, and of the end of a step.
SENT, EXCHANGED, STEP = range(OWN_KINDS, OWN_KINDS + 3)
STEP_TIMER = 0
NO_PRIORITY = -(2**15)  # Below that of any flow.

STATE = record(
    grain="f8",  # Rates are multiples of this, so that sums are exact whatever their order.
    links="i8",  # The resources below this number are links, and the others are chips' HBM.
    users_end="i8",  # How much of `users` has been handed out.
    heap_size="i8",
    changes="i8",  # How many rows of `changes` are filled.
    effort="i8",  # Events and rates since Python last had a turn.
    step_start="i8",  # NONE while no dense exchange is sending.
    slack="f8",  # The ticks by which a resource may get out of line with the step's plan.
    top_priority="i8",  # The highest of any flow so far.
    debt_priority="i8",  # Flows of a higher priority take no notice of the dense exchanges' debts.
    is_step_due="?",
)

RESOURCE = record(
    capacity="f8",
    spare="f8",
    recorded_spare="f8",
    level="f8",  # The rate at which it holds back flows, or infinity if it is not full.
    weight="f8",  # While rates are found: the weight of the flows that are still rising,
    wanted="f8",  # and what they would take at their limits.
    full_since="i8",  # NONE if it is not full.
    first="u4",  # Where its list of users starts,
    count="u4",  # how long that is,
    room="u4",  # and how long it can grow there.
    priority="i2",  # That of the flows which it holds to its level. Lower ones get nothing.
    touched="?",
    has_background="?",
)
"""A link, or a chip's HBM."""

BACKGROUND = record(
    rate="f8",  # What they take in all.
    repaying="f8",  # The part of that which pays a debt.
    is_held="?",  # Whether this resource holds any of them back.
    flow_bytes="f8",  # What flows have sent here in the step,
    since="i8",  # up to this time.
)
"""The dense exchanges on a resource during one step, as the flows see them."""

TIER = record(
    rate="f8",
    messages="f8",  # The weight of their messages that would slow down for a flow of the same priority,
    each="f8",  # and the rate that each of those has.
    priority="i2",
    is_held="?",  # Whether this resource holds them to that rate.
)
"""The part of a background that has one priority."""

USE = record(weight="f4", resource="u4", place="u4")
"""A flow takes `weight` times its rate from a resource, and stands at `place` in the list of its users."""
USER = record(flow="u4", use="u4")

FLOW = record(
    rate="f8",
    limit="f8",  # Its rate with nothing beside it.
    share="f8",  # While rates are found: its new rate, or RISING or WAITING.
    first_use="u4",
    end_use="u4",
    holder="i4",  # The resource that holds it to its rate, or NONE if it is at its limit.
    narrowest="i4",  # The resource that it is nearest to filling then.
    listed="?",  # Whether it is in `rising`.
    attached="?",  # Whether its resources list it.
    sending="?",
    switched="?",  # Whether it is in `switched`.
    routes="u4",  # How many it stands for: one, unless its message is sprayed.
    timer="u4",
    connection="u4",
    priority="i4",
    weight="f4",
    left="f8",  # The bytes that it had still to send
    since="i8",  # at this time.
    held_since="i8",  # The time up to which its trail is written.
    latency="i8",
)
"""One route of a connection, with that route's part of the piece that is being sent.

Its rates and bytes are divided by its `weight`, and its uses are multiplied by it. So flows that a resource
holds have equal rates here, and the solver need know nothing of weights.
"""

TRAIL = record(
    full_since="i8",
    leader="u4",
    on_links="f4",
    on_hbm="f4",
    on_chips="f4",
    link="i4",
    stretch="f4",  # How long `link` held it without a break.
    latest_link="i4",
    latest_stretch="f4",
)
"""What led up to a timer's event. See `trails.py`, and `Holds` for the fields."""

RUN = record(first_member="i8", patience="i8")
"""`patience` is for a dense exchange: how old a step must be before it ends for a member that joins.
Any other run has NONE."""

HEAP = record(level="f8", resource="u4")


class FlowTables(NamedTuple):
    state: Table
    calendar: Calendar
    trails: Table
    """One for each timer."""
    resources: Table
    speeds: Floats
    """The share of its bandwidth that timed faults leave to each link."""
    backgrounds: Table
    tiers: Table
    """As [tier, resource]."""
    users: Table
    uses: Table
    flows: Table
    connections: Table
    legs: Ints
    pieces: Table
    gates: Table
    followers: Ints
    members: Table
    starts: Ints
    """When each member of a dense exchange joined it, or NONE."""
    runs: Table
    heap: Table
    changes: Table
    coming: Ints
    """Room for the timers that `lookahead.py` looks at."""
    # Lists, as `push` keeps them.
    switched: Ints
    """Flows that have started or stopped since rates were last found."""
    rising: Ints
    """Flows whose rates are being found."""
    touched: Ints
    """The resources of those."""
    tied: Ints
    started: Ints
    finished: Ints
