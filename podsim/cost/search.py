"""One branch-and-bound search, for algorithms, sharding plans and layouts.

A candidate passes through tiers that are each closer and dearer than the last: a closed form, the load on
each link of its routes, and a simulation. The search always refines the most promising one. It drops one
only when a true lower bound shows that it cannot win, or when the budget cannot pay for it.
"""

from __future__ import annotations

import heapq
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import Generic, Literal, TypeVar

T = TypeVar("T")
GAIN = 0.005  # A later candidate must be able to win by this share, or the difference is not worth finding.


@dataclass(frozen=True)
class Candidate(Generic[T]):
    choice: T
    bound: float
    """Seconds that neither it nor anything that it refines to can beat."""
    estimate: float
    """Its likely seconds, which set the order of the search."""
    refine: Callable[[], Iterable[Candidate[T]]] | None = None
    """Gives this candidate at the next tier, or the choices that it stands for. None once simulated."""
    effort: float = 0
    """What `refine` takes from the budget."""
    is_complete: bool = True
    """Whether `choice` can be used as it is."""

    @staticmethod
    def simulated(choice: T, time: float) -> Candidate[T]:
        return Candidate(choice, time, time)


@dataclass
class Search(Generic[T]):
    """Finds the `top` fastest candidates. Of those with the same `family`, only the fastest counts."""

    budget: float
    top: int = 1
    gain: float = GAIN
    family: Callable[[T], Hashable] = lambda choice: None
    on_progress: Callable[[float], None] = lambda share: None
    revise: Callable[[Candidate[T]], float] = lambda candidate: candidate.estimate
    """An estimate in the light of the simulations so far. A candidate whose own has risen waits again."""
    fates: Counter[Literal["pruned", "untried", "simulated"]] = field(default_factory=Counter)
    _leaders: dict[Hashable, Candidate[T]] = field(default_factory=dict)

    def best(self, candidates: Iterable[Candidate[T]]) -> list[Candidate[T]]:
        """Fastest first. If the budget pays for no simulation, the one with the lowest estimate.

        Candidates that are not complete are refined past the budget, until there are `top` to return.
        """
        order, spent = count(), 0.0
        queue = [(each.estimate, next(order), each) for each in candidates]
        heapq.heapify(queue)
        while queue:
            place, _, candidate = heapq.heappop(queue)
            if not self._can_win(candidate):
                self.fates["pruned"] += 1
            elif candidate.refine is None:
                self._offer(candidate)
            elif (revised := self.revise(candidate)) > place:
                heapq.heappush(queue, (revised, next(order), candidate))
            elif spent + candidate.effort <= self.budget or self._is_needed(candidate):
                spent += candidate.effort
                for each in candidate.refine():
                    self.fates["simulated"] += each.refine is None
                    if each.refine:
                        heapq.heappush(queue, (each.estimate, next(order), each))
                    elif self._can_win(each):
                        self._offer(each)
                self.on_progress(min(1.0, spent / self.budget) if self.budget else 1.0)
            else:
                self.fates["untried"] += 1
                if not self._leaders:
                    return [candidate]
        return list(self._leaders.values())

    def _can_win(self, candidate: Candidate[T]) -> bool:
        return candidate.bound * (1 + self.gain) < self._time_to_beat(candidate)

    def _is_needed(self, candidate: Candidate[T]) -> bool:
        return not candidate.is_complete and math.isinf(self._time_to_beat(candidate))

    def _time_to_beat(self, candidate: Candidate[T]) -> float:
        if rival := self._leaders.get(self.family(candidate.choice)):
            return rival.bound
        times = [each.bound for each in self._leaders.values()]
        return max(times) if len(times) == self.top else math.inf

    def _offer(self, candidate: Candidate[T]) -> None:
        leaders = self._leaders | {self.family(candidate.choice): candidate}
        self._leaders = dict(sorted(leaders.items(), key=lambda item: item[1].bound)[: self.top])
