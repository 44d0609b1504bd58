"""How `auto` and `best` pick an algorithm. They differ in their candidates, and in their budgets."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, cast

from podsim.collectives.algorithms.balance import balanced_shares, rotations
from podsim.collectives.algorithms.rings import Share, flood_time, in_turn, least_ring_time, ring_time
from podsim.collectives.catalogue import ALGORITHMS
from podsim.collectives.groups.group import Group
from podsim.collectives.lower_bounds import algorithm_bounds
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
    """The share by which a candidate must be able to beat the leader, to be worth refining."""
    preference: float
    """The last candidate must beat the first by this share, as it has more messages."""


AUTO = Budget(2**20, 64, GAIN, preference=0.01)  # About a third of a second.
BEST = Budget(2**24, 512, gain=0, preference=0)  # About five seconds.
# With more chips than this in all the groups, `auto` goes by estimates and simulates nothing. The estimates
# are closest on a plain torus: up to three equal axes, with no faults, whose groups are whole grids.
MOST_TRIED_ON_A_PLAIN_TORUS, MOST_TRIED_ON_A_TORUS = 128, 1200
# Off a grid, the shares of `all_axes` meet on links and end at scattered times. If they pass through more
# nodes than this, simulating them takes minutes, so they are beyond any budget.
MOST_RELAYS = 2**15
OVERLAP = 1.35  # Stages that overlap make a ring up to this many times as fast as its closed form says.
USUAL_SLACK = 1.05  # How far above its lower bound an algorithm is taken to be, until it has been routed.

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
    build: Callable[[str], Pattern | None]
    """The pattern of a named algorithm, or None if there is nothing to send."""
    refusals: list[InputError] = field(default_factory=list)

    def best(self) -> Pattern | None:
        return self._among(filter(ALGORITHMS.is_built_in, ALGORITHMS), BEST)

    def auto(self) -> Pattern | None:
        group, topology = self.group, self.group.topology
        if self.kind == "broadcast" or self.kind == "reduce":
            return self._among(ROOTED)
        if not group.geometry.on_torus:
            return self._among(self._gossip + ON_GRAPHS)
        # A TPU's compiler has only rings for a healthy torus, and the chips' costs were fitted with those.
        keeps_to_rings = len(topology.slice_axes) <= 3 and not (topology.link_kinds or topology.cable_speeds)
        if not (keeps_to_rings and group.is_grid) and group.members.size <= MOST_TRIED_ON_A_TORUS:
            return self._among(RINGS if keeps_to_rings else RINGS + self._gossip)
        times = _ring_estimates(cast(Kind, self.kind), self.size, group)
        close = [name for name, time in times.items() if time <= OVERLAP * min(times.values())]
        if len(close) > 1 and group.members.size <= MOST_TRIED_ON_A_PLAIN_TORUS:
            return self._search({name: times[name] / OVERLAP for name in close}, AUTO)
        handicaps = _handicaps(close, AUTO.preference)
        return self.build(min(close, key=lambda name: times[name] * handicaps[name]))

    @property
    def _gossip(self) -> list[str]:
        """`gossip` is a candidate only if the group's own cables join all its chips."""
        return ["gossip"] if self.group.geometry.cables else []

    def _among(self, names: Iterable[str], budget: Budget = AUTO) -> Pattern | None:
        suitable = [name for name in names if self.kind in ALGORITHMS[name].kinds]
        return self._search(algorithm_bounds(self.kind, self.size, self.group, suitable), budget)

    def _search(self, bounds: Mapping[str, float], budget: Budget) -> Pattern | None:
        """The fastest of the algorithms in `bounds`, which holds the least seconds that each can take."""
        candidates = [
            Candidate[Pattern | None](
                None,
                bound=bounds[name] * handicap,
                estimate=bounds[name] * handicap * USUAL_SLACK,
                refine=partial(self._routed, name, handicap, budget),
                is_complete=False,
            )
            for name, handicap in _handicaps(list(bounds), budget.preference).items()
        ]
        if not (found := Search[Pattern | None](budget.hops, gain=budget.gain).best(candidates)):
            raise self.refusals[0]
        return found[0].choice

    def _routed(self, name: str, handicap: float, budget: Budget) -> list[Candidate[Pattern | None]]:
        """The algorithm as a routed candidate, or no candidate if it is past a limit on size."""
        from podsim.collectives.choosing.trial import Trial

        try:
            if not (pattern := self.build(name)):
                return [Candidate.simulated(None, 0.0)]
            trial = Trial(self.group.topology, pattern, handicap, budget.pauses)
        except InputError as refusal:
            self.refusals.append(refusal)
            return []
        is_too_slow = name == "all_axes" and not self.group.geometry.on_torus and trial.relays > MOST_RELAYS
        return [] if is_too_slow else [trial.routed()]


def _ring_estimates(kind: Kind, size: int, group: Group) -> dict[str, float]:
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
    """A factor on each algorithm's time, so that an earlier one wins a near tie."""
    return {name: 1 + preference * index / max(1, len(names) - 1) for index, name in enumerate(names)}
