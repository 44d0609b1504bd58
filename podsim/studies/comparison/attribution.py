"""Sharing out the change in a run's time among its operations."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from podsim.arrays import Floats
from podsim.clock import TICKS
from podsim.results.explain.limits import WAIT
from podsim.results.operations import operation_totals
from podsim.results.outcome import Outcome
from podsim.results.tables import Row
from podsim.simulation.history import SECTION


class Timing(NamedTuple):
    """The ticks that all the operations of one name took in a run."""

    whole: int
    on_a_chip: int
    """`whole`, less the wait for other chips to start."""
    on_path: Counter[str]
    """The ticks on the critical path, by what limited them."""
    is_section: bool = False


class OperationChange(NamedTuple):
    """The operations of one name in two runs. A run that has none has None."""

    name: str
    a: Timing | None
    b: Timing | None
    change: float
    """Their part in the change of the run's time, in seconds."""

    def row(self) -> Row:
        a, b = self.a or _NOTHING, self.b or _NOTHING
        return {
            "name": self.name,
            "time_a_s": a.whole / TICKS,
            "time_b_s": b.whole / TICKS,
            "change_s": self.change,
            "path_a_s": a.on_path.total() / TICKS,
            "path_b_s": b.on_path.total() / TICKS,
            "limit_a": main_limit(a),
            "limit_b": main_limit(b),
        }

    @property
    def is_section(self) -> bool:
        return all(each.is_section for each in (self.a, self.b) if each)

    @property
    def own_change(self) -> float:
        """How many more seconds they took, on the critical path or off it."""
        return ((self.b or _NOTHING).on_a_chip - (self.a or _NOTHING).on_a_chip) / TICKS


_NOTHING = Timing(0, 0, Counter())


def main_limit(timing: Timing | None) -> str:
    """What limits the operations longest on the critical path, or "" if they are off it."""
    return timing.on_path.most_common(1)[0][0] if timing and timing.on_path else ""


def operation_changes(a: Outcome, b: Outcome) -> list[OperationChange]:
    """One for each name of operation, with the largest change first."""
    before, after = _timings(a), _timings(b)
    names = list(before | after)
    pairs = [(before.get(name, _NOTHING), after.get(name, _NOTHING)) for name in names]
    parts = share_out(
        np.array([new.on_path.total() - old.on_path.total() for old, new in pairs], float),
        np.array([new.on_a_chip - old.on_a_chip for old, new in pairs], float),
    )
    changes = [
        OperationChange(name, before.get(name), after.get(name), part / TICKS)
        for name, part in zip(names, parts.tolist(), strict=True)
    ]
    return sorted(changes, key=lambda each: (-abs(each.change), -abs(each.own_change)))


def share_out(on_path: Floats, own: Floats) -> Floats:
    """Each operation's part, from the changes in its time on the critical path and in its own time.

    The first add up to the whole change, but mislead when the path moves. If a transfer grows from 80 to 120
    beside 100 of work, the path gains 120 and loses 100, though the work is as it was:

    >>> share_out(np.array([120.0, -100.0]), np.array([40.0, 0.0])).tolist()
    [20.0, 0.0]

    So each is charged only with what its own time explains, less the slack that it first used up. What is
    then left came of a new order or overlap, and goes to those that joined the path or left it.
    """
    parts = on_path.clip(own.clip(max=0), own.clip(min=0))
    moved = on_path - parts
    sign = np.sign(moved.sum())
    slack = np.where((sign * parts < 0) & (sign * moved < 0), abs(parts), 0)
    used = min(abs(moved.sum()), slack.sum())
    rest = _in_proportion(abs(moved.sum()) - used, (sign * moved).clip(min=0))
    return np.asarray(parts + sign * (_in_proportion(used, slack) + rest) + 0.0)  # Adding 0 leaves no -0.


def _in_proportion(amount: float, weights: Floats) -> Floats:
    return weights / weights.sum() * amount if amount else np.zeros(len(weights))


def _timings(result: Outcome) -> dict[str, Timing]:
    path = result.path
    on_path: dict[str, Counter[str]] = defaultdict(Counter)
    for cause, seconds in path.seconds.items():
        on_path[path.name(cause)][cause.limit] += round(seconds * TICKS)
    rows = defaultdict(list)
    for row in operation_totals(result.history):
        rows[row["name"]].append(row)
    timings = {}
    for name, own in rows.items():
        whole, on_a_chip = (
            round(TICKS * sum(row["runs"] * row[key] for row in own)) for key in ("time_s", "chip_time_s")
        )
        timings[name] = Timing(whole, on_a_chip, on_path[name], all(row["unit"] == SECTION for row in own))
    if WAIT in on_path and WAIT not in timings:
        timings[WAIT] = Timing(on_path[WAIT].total(), on_path[WAIT].total(), on_path[WAIT])
    return timings
