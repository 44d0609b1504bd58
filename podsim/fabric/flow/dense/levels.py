"""Finding each resource's level for one step, by Newton's method on what a sweep says that it carries."""

from typing import NamedTuple, Self

import numpy as np

from podsim.arrays import Floats
from podsim.compiled import Row, Table, hot, kernel, record
from podsim.fabric.flow.dense.sweeps import TALLY, Singles, TimeStep

USABLE = 1 - 2e-5  # Of a capacity, so that the rounding of 32-bit floats never beats a lower bound.
REPAYMENT = 20  # Debts are paid over at least this many slacks, so that a short step is not starved.
TRICKLE = 1e-6  # Of a capacity. Messages that are starved get this, as a level of 0 could not grow again.
DEAD = 1e-12  # The speed that stands for 0, as levels are found by dividing.
LEVEL = record(
    capacity="f8",  # Bytes a tick, as are the next two.
    nominal="f8",  # Its capacity with no timed fault.
    repaying="f8",
    debt="f8",  # The bytes that it has been given and has not had the time to send.
    use="f8",  # The share of its capacity that it used in the last step.
    full_ticks="f8",  # How long it was last full for,
    full_until="i8",  # and until when.
)


class Levels(NamedTuple):
    """Those of one tier. Each array has a row for every resource."""

    priority: int
    table: Table
    """All the tiers share this."""
    level: Floats
    ahead: Floats
    """The bytes a tick that higher priorities take."""
    quotas: Singles
    exchanges: Table
    """The tally of the dense exchanges in the last sweep,"""
    flows: Table
    """and that of the exact solver's flows."""

    @classmethod
    def of(cls, priority: int, table: Table) -> Self:
        rates = table["capacity"].copy(), np.zeros(len(table))
        return cls(
            priority, table, *rates, np.ones(len(table), np.float32), *np.zeros((2, len(table)), TALLY)
        )


@kernel
def plan_repayments(table: Table, step: TimeStep, slack: float) -> None:
    """Set aside some of each resource for its debt, but leave it twice the `slack`, in ticks, to send.

    That keeps a full link busy through a step in which it is given too little.
    """
    for resource in table:
        excess = max(0.0, resource.debt - 2 * slack * resource.capacity)
        resource.repaying = min(excess / max(step.ticks, REPAYMENT * slack), resource.capacity / 2)


@kernel
def pay_all(table: Table) -> int:
    """Set aside enough to pay every debt. Returns the ticks that that takes."""
    ticks = 0
    for resource in table:
        if resource.debt:
            ticks = max(ticks, int(np.ceil(resource.debt / resource.capacity)))
    for resource in table:
        resource.repaying, resource.full_ticks = resource.debt / max(1, ticks), 0
    return ticks


@kernel
def set_quotas(levels: Levels, step: TimeStep) -> None:
    """Make ready for a sweep."""
    for index, level in enumerate(levels.level):
        levels.quotas[index] = level * step.ticks
        for tally in (levels.exchanges[index], levels.flows[index]):
            tally.served = tally.unfinished = tally.quartic = tally.most = 0.0


@kernel
def adjust(levels: Levels, step: TimeStep) -> float:
    """Move each level towards where its resource is just full.

    Returns how far the sweep was from max-min sharing: the largest share of a resource that was overspent, or
    that was left unused by messages which it held back.
    """
    worst = 0.0
    for index, resource in enumerate(levels.table):
        exchanges, flows = levels.exchanges[index], levels.flows[index]
        if not exchanges.served or is_dead(resource):
            levels.level[index] = resource.capacity
            continue
        room = _room(levels, index) * step.ticks
        served, unfinished = exchanges.served + flows.served, exchanges.unfinished + flows.unfinished
        most = max(exchanges.most, flows.most)
        held = held_bytes(exchanges.quartic + flows.quartic, most, step)
        quota = most * _growth(room, served, unfinished, max(held, min(most, served)))
        levels.level[index] = quota / step.ticks
        unused = min(room - served, held * (quota / levels.quotas[index] - 1))
        worst = max(worst, max(served - room, unused) / (resource.capacity * step.ticks))
    return worst


@hot
def is_dead(resource: Row) -> bool:
    """Its messages' bytes are too few for the tallies' floats, so it has no level to find, and no debt."""
    return bool(resource.capacity <= DEAD * resource.nominal)


@hot
def _room(levels: Levels, index: int) -> float:
    """The bytes a tick that a tier may take."""
    resource = levels.table[index]
    room = USABLE * resource.capacity - resource.repaying - levels.ahead[index]
    return float(max(room, TRICKLE * resource.capacity))


@kernel
def give_way(levels: Levels, higher: Levels, step: TimeStep) -> None:
    """Leave a higher tier what it took in its real sweep, and all of a resource that holds it back."""
    for index, resource in enumerate(levels.table):
        taken = higher.exchanges[index].served / step.ticks
        levels.ahead[index] += resource.capacity if is_holding(higher, index) else taken


@hot
def held_bytes(quartic: float, most: float, step: TimeStep) -> float:
    """The bytes of the messages that would speed up or slow down with a resource's level.

    Those at the level count in full. Slower ones are held elsewhere, but neighbouring levels move together,
    so one that is nearly as fast counts nearly in full. A sharper cut than the fourth power oscillates.
    """
    return quartic / (most * step.scale) ** 4 * most


@hot
def _growth(room: float, served: float, unfinished: float, held: float) -> float:
    """The factor by which the fastest message on a resource should speed up."""
    if served > room:
        # Some of the messages that just end in the step would no longer do so, and give way too.
        return max(1 - (served - room) / (held + (served - unfinished) / 2), room / served / 2)
    return 1 + (room - served) / held if unfinished else room / served


@kernel
def look_ahead(levels: Levels, step: TimeStep) -> None:
    """Guess the next step's levels: the messages that go on take over from those that ended."""
    for index, resource in enumerate(levels.table):
        exchanges, flows = levels.exchanges[index], levels.flows[index]
        levels.level[index] = resource.capacity
        if exchanges.unfinished and not is_dead(resource):
            room = _room(levels, index) * step.ticks
            unfinished, most = exchanges.unfinished + flows.unfinished, max(exchanges.most, flows.most)
            held = held_bytes(exchanges.quartic + flows.quartic, most, step)
            quota = most * _growth(room, unfinished, unfinished, max(held, min(most, unfinished)))
            levels.level[index] = quota / step.ticks


@kernel
def steepest_fall(levels: Levels, step: TimeStep) -> float:
    """The most that any resource's use may fall within the step, as a share of its capacity."""
    steepest = 0.0
    for index, resource in enumerate(levels.table):
        exchanges, flows = levels.exchanges[index], levels.flows[index]
        if exchanges.served:
            capacity, others = resource.capacity * step.ticks, flows.served + levels.ahead[index] * step.ticks
            use = min(1.0, (exchanges.served + others) / capacity)
            # Others take over from the messages that end only if this resource is what holds them back.
            final_use = use if is_holding(levels, index) else (exchanges.unfinished + others) / capacity
            steepest = max(steepest, max(use, resource.use) - final_use)
    return steepest


@hot
def is_holding(levels: Levels, index: int) -> bool:
    """Whether a resource's own quota held a message of the exchanges in the last sweep."""
    tally: Row = levels.exchanges[index]
    return bool(tally.unfinished and tally.most >= levels.quotas[index])


@kernel
def is_starved(levels: Levels) -> bool:
    """Whether, in the last sweep, every message of a tier was held by a resource with no room for it."""
    for index, resource in enumerate(levels.table):
        tally, has_room = levels.exchanges[index], _room(levels, index) > TRICKLE * resource.nominal
        if tally.unfinished < tally.served or (has_room and is_holding(levels, index)):
            return False
    return True
