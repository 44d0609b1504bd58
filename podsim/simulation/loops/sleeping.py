"""Copying a loop whose parts each repeat with a period of their own."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from podsim.arrays import NONE, Ints
from podsim.clock import NEVER
from podsim.program import Repeat
from podsim.simulation.events import Clock
from podsim.simulation.log import Log
from podsim.simulation.loops.parts import Parts, is_shared
from podsim.simulation.loops.rounds import SKEWED_ROUNDS, Cycles, LoopRounds
from podsim.simulation.loops.unfolding import Sleep, SleepingLinks


class PartedLoop:
    """A part sleeps where that changes nothing: between two rounds whose traffic does not overlap.

    If nothing is sent after the loop, it can sleep at the loop's end instead, whatever overlaps.
    """

    def __init__(
        self, log: Log, parts_of: Callable[[Repeat], Parts | None], repeat: Repeat, rounds: LoopRounds
    ) -> None:
        self.log, self.parts_of, self.repeat, self.rounds = log, parts_of, repeat, rounds
        self.classes = log.symmetry.chip_classes[rounds.ranks]
        self.first_together = 0
        """The first round that no chip began before all had entered the loop."""

    @cached_property
    def cycles(self) -> Cycles | None:
        parts = self.parts_of(self.repeat)
        return parts and Cycles(parts.of_chips[self.classes])

    def forget_parts(self) -> None:
        """New routes may join them, or set them apart."""
        vars(self).pop("cycles", None)

    def sleep(self, done: int, times: int, env: Clock, room: int) -> Sleep | None:
        """Call this when all have done `done` of the loop's `times` rounds. They must wake within `room`."""
        rounds, ends = self.rounds, self.rounds.ends
        if ends[done].min() < ends[0].max():
            self.first_together = done + 1
        # Most loops have been cut by then, and are spared the search for their parts.
        if not (SKEWED_ROUNDS < done < times - 2 and self.cycles and (parts := self.parts_of(self.repeat))):
            return None
        first = max(self.first_together, rounds.first_alone, rounds.first_uncut, rounds.first_steady)
        if not (found := self.cycles.find(rounds, first, env)):
            return None
        cycle, periods = found
        # They sleep before a round that none has begun, at the same point of the cycle as the last one ended.
        laps = -(-(max(len(rounds.spans), done + 1) - (done - 1)) // cycle)
        at_round = done - 1 + laps * cycle
        copies, most = (times - at_round - 1) // cycle, room // int(periods.max()) - laps
        ends_in_time, copies = copies + 2 <= most, min(copies, most)
        first_ends, last_ends = (
            self._by_part(pick, ends[done - 1], parts) for pick in (np.minimum, np.maximum)
        )
        by_part = self._by_part(np.maximum, periods, parts)
        if copies < 1 or (copies * by_part < last_ends - first_ends).any():
            return None
        if parts.are_last and ends_in_time:
            at_round, wakes = times - copies * cycle, np.full_like(by_part, NEVER)
        elif self._falls_quiet(done - 1, parts):
            wakes = first_ends - env.skipped + (laps + copies) * by_part
        else:
            return None
        starts = self._by_part(np.maximum, ends[done - cycle], parts) - env.skipped
        by_chip = np.full(len(parts.of_chips), NONE)
        by_chip[self.classes] = periods
        links = SleepingLinks(starts, by_part, wakes, parts.of_links)
        return Sleep(rounds.spans, range(done - cycle, done), range(done, at_round), copies, by_chip, links)

    def _by_part(self, pick: np.ufunc, values: Ints, parts: Parts) -> Ints:
        """The least or the greatest of a value for each of the loop's chips."""
        labels, found = parts.of_chips[self.classes], np.zeros(parts.of_chips.max() + 1, np.int64)
        found[labels] = values
        pick.at(found, labels, values)
        return found

    def _falls_quiet(self, before: int, parts: Parts) -> bool:
        """Whether each part's traffic of earlier rounds had ended when that of the round `before` began."""
        ended = self._by_part(np.maximum, self._traffic_times(before - 1)[1], parts)
        return bool((ended <= self._by_part(np.minimum, self._traffic_times(before)[0], parts)).all())

    def _traffic_times(self, index: int) -> tuple[Ints, Ints]:
        """When each chip first shared anything with others in one round, and when it last did."""
        ranks, ops = np.array(self.rounds.ranks), list(self.log.tallies)
        firsts, lasts = np.full(len(ranks), NEVER), np.zeros(len(ranks), np.int64)
        for span in (self.log.spans[number] for number in self.rounds.spans[index]):
            if is_shared(ops[span.record], self.log.binding):
                among = (
                    np.arange(len(ranks))
                    if span.chips is None
                    else np.flatnonzero(np.isin(ranks, span.chips))
                )
                starts, ends = span.times_on(ranks[among])
                firsts[among], lasts[among] = (
                    np.minimum(firsts[among], starts),
                    np.maximum(lasts[among], ends),
                )
        return firsts, lasts
