"""Finding each resource's level for one step, by Newton's method on what a sweep says that it carries."""

from typing import NamedTuple, Self

import numpy as np

from podsim.arrays import Floats
from podsim.clock import TICKS
from podsim.compiled import Row, Table, hot, kernel, record
from podsim.fabric.flow.dense.sweeps import TALLY, Singles, Step

USABLE = 1 - 2e-5  # Of a capacity, so that the rounding of 32-bit floats never beats a lower bound.
REPAYMENT = 20  # Debts are paid over at least this many slacks, so that a short step is not starved.
LEVEL = record(
    capacity="f8",  # Bytes a tick, as are the next two.
    level="f8",
    repaying="f8",
    debt="f8",  # The bytes that it has been given and has not had the time to send.
    use="f8",  # The share of its capacity that it used in the last step.
    full_ticks="f8",  # How long it was last full for,
    full_until="i8",  # and until when.
)


class Levels(NamedTuple):
    """Each has a row for every resource."""

    table: Table
    quotas: Singles
    exchanges: Table
    """The tally of the dense exchanges in the last sweep,"""
    flows: Table
    """and that of the exact solver's flows."""

    @classmethod
    def of(cls, capacities: Floats) -> Self:
        table = np.zeros(len(capacities), LEVEL)
        table["capacity"] = table["level"] = capacities / TICKS
        return cls(table, np.ones(len(table), np.float32), *np.zeros((2, len(table)), TALLY))


@kernel
def plan_repayments(levels: Levels, step: Step, slack: float) -> None:
    """Set aside some of each resource for its debt, but leave it twice the `slack`, in ticks, to send.

    That keeps a full link busy through a step in which it is given too little.
    """
    for resource in levels.table:
        excess = max(0.0, resource.debt - 2 * slack * resource.capacity)
        resource.repaying = min(excess / max(step.ticks, REPAYMENT * slack), resource.capacity / 2)


@kernel
def pay_all(levels: Levels) -> int:
    """Start the levels afresh, and set aside enough to pay every debt. Returns the ticks that that takes."""
    ticks = 0
    for resource in levels.table:
        if resource.debt:
            ticks = max(ticks, int(np.ceil(resource.debt / resource.capacity)))
    for resource in levels.table:
        resource.level, resource.repaying = resource.capacity, resource.debt / max(1, ticks)
        resource.full_ticks = 0
    return ticks


@kernel
def set_quotas(levels: Levels, step: Step) -> None:
    """Make ready for a sweep."""
    for index, resource in enumerate(levels.table):
        levels.quotas[index] = resource.level * step.ticks
        for tally in (levels.exchanges[index], levels.flows[index]):
            tally.served = tally.unfinished = tally.quartic = tally.most = 0.0


@kernel
def adjust(levels: Levels, step: Step) -> float:
    """Move each level towards where its resource is just full.

    Returns how far the sweep was from max-min sharing: the largest share of a resource that was overspent, or
    that was left unused by messages which it held back.
    """
    worst = 0.0
    for index, resource in enumerate(levels.table):
        exchanges, flows = levels.exchanges[index], levels.flows[index]
        if not exchanges.served:
            resource.level = resource.capacity
            continue
        room = (USABLE * resource.capacity - resource.repaying) * step.ticks
        served, unfinished = exchanges.served + flows.served, exchanges.unfinished + flows.unfinished
        most = max(exchanges.most, flows.most)
        held = held_bytes(exchanges.quartic + flows.quartic, most, step)
        quota = most * _growth(room, served, unfinished, max(held, min(most, served)))
        resource.level = quota / step.ticks
        unused = min(room - served, held * (quota / levels.quotas[index] - 1))
        worst = max(worst, max(served - room, unused) / (resource.capacity * step.ticks))
    return worst


@hot
def held_bytes(quartic: float, most: float, step: Step) -> float:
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
def look_ahead(levels: Levels, step: Step) -> None:
    """Guess the next step's levels: the messages that go on take over from those that ended."""
    for index, resource in enumerate(levels.table):
        exchanges, flows = levels.exchanges[index], levels.flows[index]
        resource.level = resource.capacity
        if exchanges.unfinished:
            room = (USABLE * resource.capacity - resource.repaying) * step.ticks
            unfinished, most = exchanges.unfinished + flows.unfinished, max(exchanges.most, flows.most)
            held = held_bytes(exchanges.quartic + flows.quartic, most, step)
            quota = most * _growth(room, unfinished, unfinished, max(held, min(most, unfinished)))
            resource.level = quota / step.ticks


@kernel
def steepest_fall(levels: Levels, step: Step) -> float:
    """The most that any resource's use may fall within the step, as a share of its capacity."""
    steepest = 0.0
    for index, resource in enumerate(levels.table):
        exchanges, flows = levels.exchanges[index], levels.flows[index]
        if exchanges.served:
            capacity = resource.capacity * step.ticks
            use = min(1.0, (exchanges.served + flows.served) / capacity)
            # Others take over from the messages that end only if this resource is what holds them back.
            final_use = use if is_holding(levels, index) else (exchanges.unfinished + flows.served) / capacity
            steepest = max(steepest, max(use, resource.use) - final_use)
    return steepest


@hot
def is_holding(levels: Levels, index: int) -> bool:
    """Whether a resource's own quota held a message of the exchanges in the last sweep."""
    tally: Row = levels.exchanges[index]
    return bool(tally.unfinished and tally.most >= levels.quotas[index])
