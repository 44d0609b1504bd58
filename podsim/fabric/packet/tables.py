"""The records that the packet engine works on. Times are in ticks."""

from typing import NamedTuple

from podsim.arrays import Ints
from podsim.compiled import Table, record
from podsim.fabric.calendar import Calendar
from podsim.fabric.stages.tables import OWN_KINDS

# The timers of links, packets, flows, streams and the two kinds of wire. Link i has timer i, and after all of
# those comes one for each link's packet that is still coming in.
LINK_FREE, PACKET_IN, FLOW_DUE, STREAM_DUE, PACKET_DUE, CREDIT_DUE = range(OWN_KINDS, OWN_KINDS + 6)

STATE = record(
    packet_bytes="i8",
    span_bytes="i8",  # A link's use is recorded as its mean over about the time that these take.
    oldest_first="?",
    channels="i8",  # How many each link has for a class of service. The next two are as in `Policy`.
    stride="i8",
    escapes="i8",
    slice_chips="i8",
    detour_lane="i8",  # The first channel of the latest `detours`.
    lightest="f8",  # The least weight of any run under way.
    packets_used="i8",  # The rows of `packets` that have ever been used,
    free_packet="i8",  # and the first of those that are free again.
    is_short="?",  # Whether that table, or a wire, is full.
    changes="i8",  # How many rows of `changes` are filled.
    effort="i8",  # Events since Python last had a turn.
)

LINK = record(
    free_at="i8",
    ticks_per_byte="f8",
    latency="i8",
    stalled_since="i8",  # NONE unless it is idle for want of credit.
    owed="i8",  # The bytes for which it has taken credit, and has not had it back.
    peak="i8",  # The most bytes that one of its channels has held.
    span_start="i8",  # The stretch of its use that has yet to be recorded,
    span_busy="i8",  # and how long it has sent in that.
    first_wanted="i4",  # The list of its channels that packets wait for.
    wire="i4",  # Its place in `packet_wires` and `credit_wires`.
    rank="i4",  # These two place it in an order. See `channels.py`.
    level="i2",
    is_inside="?",  # Whether it works, and is within a slice.
    is_dead="?",
    target="i4",
    detours="i4",  # Its row of `detours`, or NONE.
    input="i4",  # Its place among the links into that node.
    stalled="i8",
    speed="f8",  # The share of its bandwidth that timed faults leave to it.
    turn="i8",  # For round robin: the round that it has reached,
    first_turn="i8",  # and its first entry in `turns`.
)

CHANNEL = record(
    credit="i8",  # The room in its buffer, as the sending end knows it.
    held="i8",  # The bytes in that buffer.
    waiting="i4",  # The first of the packets that wait to be sent on it.
    next_wanted="i4",
)
"""A virtual channel of a link."""

PACKET = record(
    birth="i8",  # Moved on by the latency of each link that it has crossed.
    head="i8",  # When its first byte reaches the end of its link,
    tail="i8",  # and its last.
    order="i8",  # Of packets with one priority, the lowest goes first.
    left="i4",  # The two below it in a queue.
    right="i4",
    link="i4",  # The one that it is on or came by. NONE at its source.
    bytes="i4",
    hop="u4",  # Where its next port is in `ports`.
    target="i4",  # NONE, unless it is routed adaptively.
    sender="u4",
    cargo="u4",  # The piece or the message that it is part of.
    tally="i4",  # The row of `carried` in which it is counted, or NONE.
    lane="i2",  # The virtual channel on which it starts each level,
    virtual="i2",  # the one that it is on,
    next_virtual="i2",  # and the one that it waits for.
    has_credit="?",
    serial="u1",  # Spreads adaptive packets over the free channels.
    first_virtual="i2",  # The first channel of its class of service.
    priority="i1",
    is_rerouted="?",  # Whether its route was chosen round a timed fault.
)

CREDIT = record(time="i8", link="i4", channel="i4", bytes="i4")
WIRE = record(start="i8", room="i8", added="i8", taken="i8", timer="u4")
"""A ring of `room` rows from `start` on, which is a power of two."""

SENDER = record(
    left="i8",  # The bytes of its piece or message that are in no packet yet,
    packets_left="i8",  # and the packets that they will make.
    birth="i8",  # Of its next packet.
    made="i8",  # When the last byte of its latest packet was there to be sent.
    ticks_per_byte="f8",  # The least, for a flow with a limit on its rate.
    delay="i8",  # What its pieces take beyond the latency of the links.
    route="u4",  # Where its route is in `ports`.
    chip="i4",
    target="i4",
    tally="i4",
    owner="u4",  # A flow's connection, or a stream's member.
    cargo="u4",
    timer="u4",
    weight="f4",
    lane="i2",
    first_virtual="i2",
    priority="i1",
    is_rerouted="?",
    is_stream="?",
    # The rest is for a stream.
    first_message="u4",
    end_message="u4",
    waiting="i4",  # Its packets that have not left the chip,
    undelivered="i8",  # and those that have not arrived.
    started="i8",
    last_arrival="i8",
    taking_pace="f8",  # The ticks a byte at which its chip takes in the other streams' packets,
    taken="i8",  # and when it will have taken the latest.
)
"""A flow, which is one route of a connection, or one chip's stream of synthetic messages."""

MESSAGE = record(slot="u4", route="u4", receiver="u4", latency="f4")
DELIVERY = record(packets_left="i8", time="i8")
"""A piece's, on its present leg."""

RUN = record(
    first_member="i4",
    first_stream="i4",
    message_bytes="i8",
    slot_time="f8",
    duration="i8",
    strays="i8",  # Its row of `strayed`, or NONE.
)


class PacketTables(NamedTuple):
    state: Table
    calendar: Calendar
    links: Table
    first_link: Ints
    """Of each node."""
    distances: Ints
    """For adaptive routing: the hops to each chip of a slice, as [chip, node]."""
    turns: Ints
    """For round robin: the last round that each link has promised to its own chip, and to each input."""
    channels: Table
    packets: Table
    """Those at nodes."""
    packet_wires: Table
    flying_packets: Table
    credit_wires: Table
    flying_credits: Table
    senders: Table
    sending: Ints
    """How many flows each chip has under way."""
    ports: Ints
    """Routes, end to end. Each is its number of lanes, the port that it takes at each node, and NONE."""
    messages: Table
    deliveries: Table
    carried: Ints
    """The bytes on each link, for traffic whose routes are not known beforehand."""
    detours: Ints
    """For packets that meet a dead link: the route in `ports` from there to each chip, or NONE."""
    strayed: Ints
    """The bytes that each link has gained or lost by those, for each run that may have had such packets."""
    changes: Table
    coming: Ints
    """Room for the timers that `lookahead.py` looks at."""
    connections: Table
    legs: Ints
    pieces: Table
    gates: Table
    followers: Ints
    members: Table
    runs: Table
    started: Ints
    finished: Ints
