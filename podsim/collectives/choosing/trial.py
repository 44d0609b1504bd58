"""One algorithm alone on idle links, as a candidate of the search: first routed, and then simulated."""

from functools import cached_property

from podsim.clock import NEVER, TICKS
from podsim.collectives.choosing.forecast import forecast
from podsim.collectives.patterns.pattern import Pattern, routed, symmetry_of
from podsim.cost.search import Candidate
from podsim.cost.survey import survey
from podsim.fabric.flow.model import Flow
from podsim.network import Topology


class _TooSlowError(Exception):
    pass


class Trial:
    """Times are the seconds until the last chip ends, when all start together, times `handicap`."""

    def __init__(self, topology: Topology, pattern: Pattern, handicap: float, most_pauses: int) -> None:
        self.pattern, self.handicap, self.pauses_left = pattern, handicap, most_pauses
        self.symmetry = symmetry_of(pattern, topology)
        traffic = routed(pattern, self.symmetry, self.symmetry, allows_dense=True)
        assert traffic
        self.traffic, self.least_time = traffic, survey(traffic, self.symmetry).least_time

    def routed(self) -> Candidate[Pattern | None]:
        bound = self.handicap * self.least_time / TICKS
        return Candidate(self.pattern, bound, self.estimate, self.simulated, self.effort)

    @cached_property
    def estimate(self) -> float:
        seconds = 0.0 if self.traffic.hubs else forecast(self.traffic, self.symmetry)
        return self.handicap * max(seconds, self.least_time / TICKS)

    @property
    def effort(self) -> int:
        """The links that its messages cross, in all."""
        if self.traffic.hubs:
            return self.traffic.hubs.sizes.size
        connections, steps = self.traffic.connections, self.traffic.pieces.steps
        return int(steps.sum()) * len(connections.routes.links) // len(connections.sources)

    @property
    def relays(self) -> int:
        """How often its routes pass through a chip or a switch."""
        return len(self.traffic.connections.routes.links) - len(self.traffic.connections.rates)

    def simulated(self) -> list[Candidate[Pattern | None]]:
        """The candidate with its simulated time, or with its estimate if it is too slow to simulate."""
        try:
            seconds = self.handicap * self._run() / TICKS
        except _TooSlowError:
            seconds = self.estimate
        return [Candidate.simulated(self.pattern, seconds)]

    def _run(self) -> int:
        chip = self.symmetry.topology.chip
        fabric = Flow().start(self.symmetry, chip.hbm.rate if chip else None, self._pause)
        unfinished, time = len(self.traffic.chips), 0
        fabric.join(fabric.open(self.traffic, self.least_time), list(range(unfinished)), time)
        while unfinished:
            time, finished = fabric.advance(NEVER)
            unfinished -= len(finished)
        return time

    def _pause(self, time: int) -> None:
        self.pauses_left -= 1
        if self.pauses_left < 0:
            raise _TooSlowError
