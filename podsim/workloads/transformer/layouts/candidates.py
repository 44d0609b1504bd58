"""The search among a step's options: first by their floors, then at each of their sites, then simulated."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.cost.search import GAIN, Candidate, Search
from podsim.network import Topology
from podsim.network.placement.axes import Factors
from podsim.workloads.transformer.layout import Layout
from podsim.workloads.transformer.layouts.options import StepOption, StepOptions
from podsim.workloads.transformer.layouts.sites import Sites
from podsim.workloads.transformer.layouts.timing import SiteTimes

# What the tiers take from the budget, in the rough seconds of one core. Placing counts for each network.
DECIDING_EFFORT, PLACING_EFFORT = 0.001, 0.003
# What each open decision is likely to add to a floor. It only makes the search finish what it begins.
DECISION_COST = 0.01
KEPT_LAYOUTS = 32  # The sites of one can take megabytes.


class PlacedOption(NamedTuple):
    """An option and, once it has a site, its network's number, its `axes` and its likely seconds there."""

    option: StepOption
    network: int = 0
    axes: dict[str, Factors] | None = None
    estimate: float = 0


class Candidates:
    """`simulate` gives the time of an option at a site, which takes its `effort` from the budget."""

    def __init__(
        self,
        options: StepOptions,
        topologies: Sequence[Topology],
        simulate: Callable[[PlacedOption], float],
        effort: Callable[[PlacedOption], float],
    ) -> None:
        self.options, self.topologies, self.simulate, self.effort = options, topologies, simulate, effort
        self._times = lru_cache(KEPT_LAYOUTS)(lambda layout: SiteTimes(Sites.of(topologies, layout)))
        self._estimates: dict[Layout, list[float]] = defaultdict(list)
        """The lowest of each option that has been placed, by its `_kin`."""
        self._errors: dict[Layout, list[float]] = defaultdict(list)
        """Each simulated time over its estimate."""

    def search(self, budget: float, top: int = 1) -> Search[PlacedOption]:
        """One for the best of each layout."""
        return Search(budget, top, family=_layout, revise=self._revised)

    def of(self, options: Iterable[StepOption]) -> Iterator[Candidate[PlacedOption]]:
        for option in options:
            effort = DECIDING_EFFORT if option.further else PLACING_EFFORT * (1 + len(self.topologies))
            refine = partial(self._refined, option)
            estimate = option.floor * (1 + DECISION_COST * option.undecided)
            yield Candidate(PlacedOption(option), option.floor, estimate, refine, effort, is_complete=False)

    def _revised(self, candidate: Candidate[PlacedOption]) -> float:
        """Floors and estimates are optimistic, so going by them alone the search would never get deep.

        It learns how far off they are from like candidates. Each try among those leaves less to be found.
        """
        estimate, layout = candidate.estimate, candidate.choice.option.layout
        if candidate.choice.axes is not None:
            tries = self._errors[layout]
            estimate *= min(tries, default=1)
        elif tries := self._estimates[_kin(layout)]:
            estimate = max(estimate, (estimate + len(tries) * min(tries)) / (1 + len(tries)))
        return estimate * (1 + GAIN * len(tries))

    def _refined(self, option: StepOption) -> Iterator[Candidate[PlacedOption]]:
        if option.further:
            yield from self.of(option.further())
        elif len((at_sites := self._times(option.layout)).sites):
            times = np.maximum(at_sites.of(self.options.sketch(option)), option.floor)
            self._estimates[_kin(option.layout)].append(float(times[1].min()))
            # Sites with the same estimate mostly have the same time, so one of each goes first.
            firsts = np.unique(times[1], return_index=True)[1]
            order = np.concatenate([firsts, np.delete(np.arange(times.shape[1]), firsts)])
            yield self._first_of(option, at_sites.sites, order, times)

    def _first_of(
        self, option: StepOption, sites: Sites, order: Ints, times: Floats
    ) -> Candidate[PlacedOption]:
        """The first site in `order`. It stands for the later ones too, as there may be thousands."""
        site, later = int(order[0]), order[1:]
        placed = PlacedOption(option, int(sites.network[site]), sites.axes(site), float(times[1, site]))

        def refine() -> Iterator[Candidate[PlacedOption]]:
            time = self.simulate(placed)
            self._errors[option.layout].append(time / placed.estimate)
            yield Candidate.simulated(placed, time)
            if len(later):
                yield self._first_of(option, sites, later, times)

        bound = float(times[0, order].min())
        return Candidate(placed, bound, placed.estimate, refine, self.effort(placed), is_complete=False)


def _layout(placed: PlacedOption) -> Layout | None:
    return placed.option.layout if placed.option.has_layout else None


def _kin(layout: Layout) -> Layout:
    """What the layouts that differ only in how far they shard the weights have in common."""
    return layout._replace(data=1, fsdp=1)
