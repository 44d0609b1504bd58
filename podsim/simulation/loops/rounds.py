"""When each chip ended each round of a loop, and whether those times repeat."""

from collections import defaultdict

import numpy as np

from podsim.arrays import Ints
from podsim.simulation.events import Clock

SKEWED_ROUNDS = 3  # Where chips end a round apart, this many must repeat. Where they do not, one proves it.


class LoopRounds:
    """Times are those of the run with its copies put back. Round 0 "ends" when a chip enters the loop."""

    def __init__(self, ranks: list[int]) -> None:
        self.ranks = ranks
        self.ends: list[Ints] = []
        """For each round that all the chips have ended."""
        self.ahead: dict[int, dict[int, int]] = defaultdict(dict)
        """For each round that only some have."""
        self.spans: list[list[int]] = []
        """Those of each round that any chip has begun."""
        self.first_alone = self.first_uncut = 0
        """The first round since which no chip has had anything else running, and the clock has had no cut."""
        self.first_steady = 0
        """The first since which no timed fault has started or ended, and this loop has not folded."""
        self._skipped = 0

    def note(self, rank: int, done: int, env: Clock, is_alone: bool) -> bool:
        """Returns whether this chip is the last to have done so many rounds."""
        if not is_alone:
            self.first_alone = max(self.first_alone, done + 1)
        ends = self.ahead[done]
        ends[rank] = env.now + env.skipped
        if len(ends) < len(self.ranks):
            return False
        self.ends.append(np.array([ends[rank] for rank in self.ranks]))
        del self.ahead[done]
        if env.skipped != self._skipped:
            self.first_uncut, self._skipped = done, env.skipped
        return True

    def periods(self, cycle: int, rounds: int, now: int) -> Ints | None:
        """Each chip's time for `cycle` rounds, if it took that for all of the last few `rounds` and since."""
        periods = self.ends[-1] - self.ends[-1 - cycle]
        if any(
            (self.ends[-back] - self.ends[-back - cycle] != periods).any() for back in range(2, rounds + 1)
        ):
            return None
        # The chips that are ahead must have kept to it too, as what they send now decides the next rounds.
        for done in range(len(self.ends), len(self.ends) + len(self.ahead) + 1):
            laps = (done - len(self.ends)) // cycle + 1
            expected, found = self.ends[done - laps * cycle] + laps * periods, self.ahead.get(done, {})
            for rank, time in zip(self.ranks, expected.tolist(), strict=True):
                if found.get(rank, max(time, now)) != time:
                    return None
        return periods


class Cycles:
    """Finds how many rounds ago the chips of each part last ended a round just as far apart."""

    def __init__(self, parts: Ints) -> None:
        _, self.firsts, self.parts = np.unique(parts, return_index=True, return_inverse=True)
        self.last_seen: dict[int, int] = {}

    def find(self, rounds: LoopRounds, first: int, env: Clock) -> tuple[int, Ints] | None:
        """The rounds in a cycle, and each chip's time for them. Those before the `first` prove nothing."""
        done, ends = len(rounds.ends) - 1, rounds.ends[-1]
        skew = ends - ends[self.firsts][self.parts]
        cycle = done - self.last_seen.get(key := hash(skew.tobytes()), done)
        self.last_seen[key] = done
        needed = SKEWED_ROUNDS if skew.any() else 1
        if not cycle or done - cycle - needed + 1 < first:
            return None
        periods = rounds.periods(cycle, needed, env.now + env.skipped)
        return (cycle, periods) if periods is not None and periods.all() else None
