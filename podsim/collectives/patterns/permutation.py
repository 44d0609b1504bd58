"""The pattern of a send or a permute."""

from collections.abc import Iterable

import numpy as np

from podsim.collectives.patterns.real_chips import Crossing, Losses
from podsim.collectives.patterns.scheduled import Scheduled
from podsim.collectives.schedule import Schedule, Stage
from podsim.cost.loads import link_loads
from podsim.network import Messages, Topology
from podsim.network.symmetry import Symmetry
from podsim.program import Permutation


class Permuted(Scheduled):
    """A schedule of one stage. `crossing` is that of the exchange between slices that it is part of."""

    def __init__(self, topology: Topology, permutation: Permutation, crossing: Crossing | None) -> None:
        sources, targets, sizes = _messages(permutation)
        chips = np.union1d(sources, targets)
        stage = Stage.between("copy", chips.searchsorted(sources), chips.searchsorted(targets), 0, sizes)
        super().__init__(topology, chips[None], Schedule([stage]))
        self.crossing = crossing

    def losses(self, symmetry: Symmetry) -> Losses:
        return Losses(crossing=self.crossing)


def crossing_of(topology: Topology, permutations: Iterable[Permutation]) -> Crossing | None:
    return Crossing.of(topology, lambda: link_loads(topology, map(_messages, permutations)))


def _messages(permutation: Permutation) -> Messages:
    moving = permutation.sources != permutation.targets
    sources, targets = permutation.sources[moving], permutation.targets[moving]
    return Messages(sources, targets, np.full(len(sources), permutation.size))
