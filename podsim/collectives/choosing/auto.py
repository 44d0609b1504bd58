"""How `auto` and `best` pick an algorithm. They differ in their candidates, and in their budgets."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from podsim.collectives.algorithms.balance import balanced_shares, rotations
from podsim.collectives.algorithms.rings import Share, in_turn
from podsim.collectives.catalogue import ALGORITHMS
from podsim.collectives.choosing.estimates import flood_time, least_ring_time, ring_time
from podsim.collectives.groups.group import Group
from podsim.collectives.patterns.pattern import Pattern
from podsim.collectives.schedule import AnyKind, Kind
from podsim.cost.search import GAIN, Candidate, Search
from podsim.inputs.errors import InputError


class Budget(NamedTuple):
    hops: int
    """The links that the messages of all the trials may cross."""
    pauses: int
    """How often the engine may pause in one trial, which it does after a set amount of work."""
    gain: float
    """See `Search`."""
    preference: float
    """The last candidate must beat the first by this share, as it has more messages."""


AUTO = Budget(2**20, 64, GAIN, preference=0.01)  # About a third of a second,
BEST = Budget(2**24, 512, gain=0, preference=0)  # and about five seconds.
# In all the groups. A grid with more chips is left to the closed forms.
MOST_TRIED_ON_A_SOUND_GRID, MOST_TRIED_ON_A_GRID = 128, 1200
# Off a grid, the shares of `all_axes` meet on links and end at scattered times. If they pass through more
# nodes than this, simulating them takes minutes, so they are beyond any budget.
MOST_RELAYS = 2**15
OVERLAP = 1.35  # Stages that overlap make a ring up to this many times as fast as its closed form says.
USUAL_SLACK = 1.05  # How far above its floor an algorithm is taken to be, until it has been routed.

# In order of preference.
RINGS = ["bidirectional", "snake", "flood", "all_axes", "ring"]
ROOTED = ["tree", "multi_tree", "scatter_gather", "direct", "binomial", "snake"]
ON_GRAPHS = [
    "direct",
    "all_axes",
    "all_pairs",
    "halving_doubling",
    "bruck",
    "bidirectional",
    "swing",
    "ring",
    "snake",
]
ON_GRAPHS += ["flood", "tree", "butterfly", "multi_tree"]


@dataclass(frozen=True)
class Chooser:
    kind: AnyKind
    size: int
    group: Group
    build: Callable[[str, Group], Pattern | None]
    """The pattern of a named algorithm, or None if there is nothing to send."""
    refusals: list[InputError] = field(default_factory=list)

    def best(self) -> Pattern | None:
        return self._search(self._floors(filter(ALGORITHMS.is_built_in, ALGORITHMS)), BEST)

    def auto(self) -> Pattern | None:
        if self.kind == "all_to_all":  # A message costs nothing but its bytes, so relays have little to save.
            return self.build("direct", self.group)
        if self.kind == "broadcast" or self.kind == "reduce":
            return self._search(self._floors(ROOTED))
        gossip = ["gossip"] if self.group.geometry.cables else []
        if not self.group.geometry.on_torus:
            return self._search(self._floors(gossip + ON_GRAPHS))
        chips = self.group.members.size
        is_sound = self._is_like_a_tpu and self.group.is_grid and not self.group.topology.cable_speeds
        if not is_sound and chips <= MOST_TRIED_ON_A_GRID:
            # A TPU's compiler has only rings for a sound grid, and the chips' costs were fitted with those.
            keeps_to_rings = self._is_like_a_tpu and not self.group.topology.cable_speeds
            return self._search(self._floors(RINGS if keeps_to_rings else RINGS + gossip))
        times = _closed_forms(self.kind, self.size, self.group)
        close = [name for name, time in times.items() if time <= OVERLAP * min(times.values())]
        if len(close) > 1 and chips <= MOST_TRIED_ON_A_SOUND_GRID:
            return self._search({name: times[name] / OVERLAP for name in close})
        handicaps = _handicaps(close, AUTO.preference)
        return self.build(min(close, key=lambda name: times[name] * handicaps[name]), self.group)

    @property
    def _is_like_a_tpu(self) -> bool:
        return len(self.group.topology.slice_axes) <= 3 and not self.group.topology.link_kinds

    def _floors(self, names: Iterable[str]) -> dict[str, float]:
        """The least seconds of those of `names` that can run this kind."""
        # Numba is slow to import, and a run that only computes has no need of it.
        from podsim.collectives.choosing.floors import floors
        from podsim.cost.best_possible import for_collective

        names = [name for name in names if self.kind in ALGORITHMS[name].kinds]
        if self.kind == "all_to_all":
            return dict.fromkeys(names, 0.0)
        limit = for_collective(self.group.topology, self.kind, self.group.members, self.group.root)
        own = floors(self.kind, self.size, self.group, limit)
        return {name: max(limit.time(self.size), own.get(name, 0)) for name in names}

    def _search(self, floors: Mapping[str, float], budget: Budget = AUTO) -> Pattern | None:
        candidates = [
            Candidate[Pattern | None](
                None,
                bound=floors[name] * handicap,
                estimate=floors[name] * handicap * USUAL_SLACK,
                refine=partial(self._routed, name, handicap, budget),
                is_complete=False,
            )
            for name, handicap in _handicaps(list(floors), budget.preference).items()
        ]
        if not (found := Search[Pattern | None](budget.hops, gain=budget.gain).best(candidates)):
            raise self.refusals[0]
        return found[0].choice

    def _routed(self, name: str, handicap: float, budget: Budget) -> list[Candidate[Pattern | None]]:
        """Nothing, if it is past a limit on size."""
        from podsim.collectives.choosing.trial import Trial

        try:
            if not (pattern := self.build(name, self.group)):
                return [Candidate.simulated(None, 0.0)]
            trial = Trial(self.group.topology, pattern, handicap, budget.pauses)
        except InputError as refusal:
            self.refusals.append(refusal)
            return []
        is_too_slow = name == "all_axes" and not self.group.geometry.on_torus and trial.relays > MOST_RELAYS
        return [] if is_too_slow else [trial.routed()]


def _closed_forms(kind: Kind, size: int, group: Group) -> dict[str, float]:
    """The estimated seconds of the rings that have a chance."""
    axes = group.physical_axes
    times = {"bidirectional": ring_time(kind, [Share(in_turn(axes), 0, size)])}
    if any(not axis.closed and not axis.crosses_slices for axis in axes):
        times["snake"] = ring_time(kind, [Share(in_turn(group.closed_ring), 0, size)])
    if kind == "all_reduce":
        times["flood"] = flood_time(in_turn(axes), size)
    # Balancing unequal axes takes a solver, which is slow to import.
    to_beat = min(times.values()) / (1 + AUTO.preference)
    if len(axes) > 1 and least_ring_time(kind, rotations(axes), size) < to_beat:
        times["all_axes"] = ring_time(kind, balanced_shares(rotations(axes), size))
    return times


def _handicaps(names: list[str], preference: float) -> dict[str, float]:
    return {name: 1 + preference * index / max(1, len(names) - 1) for index, name in enumerate(names)}
