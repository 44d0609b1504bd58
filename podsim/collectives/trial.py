"""Running one algorithm alone on idle links, to find its time."""

from functools import cached_property

from podsim.clock import NEVER, TICKS
from podsim.collectives.algorithms import ALGORITHMS
from podsim.collectives.forecast import forecast
from podsim.collectives.group import Group
from podsim.collectives.schedule import AnyKind
from podsim.collectives.scheduled import Scheduled
from podsim.cost.survey import survey
from podsim.fabric.flow.model import Flow
from podsim.network.symmetry import Symmetry


class Trial:
    """Times are the seconds until the last chip ends, when all start together."""

    def __init__(self, algorithm: str, kind: AnyKind, size: int, group: Group) -> None:
        self.symmetry = Symmetry.none(group.topology)
        schedule = ALGORITHMS[algorithm].build(kind, size, group)
        pattern = Scheduled(group.topology, group.members, schedule, algorithm)
        self.traffic = pattern.traffic(self.symmetry)

    @cached_property
    def estimate(self) -> float:
        return forecast(self.traffic, self.symmetry)

    @property
    def relays(self) -> int:
        """How often its routes pass through a chip or a switch."""
        connections = self.traffic.connections
        return len(connections.routes.links) - len(connections.rates)

    def exact_time(self) -> float:
        chip = self.symmetry.topology.chip
        fabric = Flow().start(self.symmetry, chip.hbm.rate if chip else None, lambda time: None)
        least_time = survey(self.traffic, self.symmetry).least_time
        unfinished, time = len(self.traffic.chips), 0
        fabric.join(fabric.open(self.traffic, least_time), list(range(unfinished)), time)
        while unfinished:
            time, finished = fabric.advance(NEVER)
            unfinished -= len(finished)
        return time / TICKS
