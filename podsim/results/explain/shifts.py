"""Finding the messages of an even all-to-all that cross a link, without routing them all.

Where the pod folds, a few chips' routes are enough. Each hop of theirs that is like the link gives one pair:
its own, transformed so that the hop lands on the link.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from podsim.arrays import Ints
from podsim.collectives.patterns.exchange import ExchangePattern
from podsim.collectives.patterns.pattern import symmetry_of
from podsim.network import Messages, Topology
from podsim.network.symmetry import Symmetry
from podsim.network.topology import Transform
from podsim.network.traffic.message_set import BATCH, MessageSet
from podsim.program import Exchange, Groups
from podsim.results.routed import RoutedMessages


def crossing_by_symmetry(topology: Topology, sent: MessageSet, link: int) -> Iterator[Messages] | None:
    """The messages that cross `link`, or None if no symmetry helps."""
    members, wiring = sent.members, topology.wiring
    if not (sent.is_even and wiring.is_ici[link]):
        return None
    exchange = Exchange(name="", kind="", size=members.shape[1], groups=Groups(members))
    symmetry = symmetry_of(ExchangePattern(topology, exchange), topology)
    if len(symmetry.chips) * members.shape[1] * 100 > sent.count:  # It would save too little.
        return None
    found = [
        _shifted_pairs(sent, symmetry, chip, link) for chip in symmetry.representatives_in(members.ravel())
    ]
    sources, targets = np.divmod(np.unique(np.concatenate(found)), topology.chips)
    places = np.zeros(topology.chips, np.int64)
    places[members] = np.arange(members.shape[1])
    sizes = sent.matrix[0][places[targets]]
    cuts = (slice(start, start + BATCH) for start in range(0, len(sizes), BATCH))
    return (Messages(sources[cut], targets[cut], sizes[cut]) for cut in cuts)


def _shifted_pairs(sent: MessageSet, symmetry: Symmetry, chip: int, link: int) -> Ints:
    """The pairs that `chip`'s routes stand for, each as `source * chips + target`."""
    topology, wiring = symmetry.topology, symmetry.topology.wiring
    others = np.setdiff1d(sent.members[sent.locate(chip)[0]], [chip])
    routes, owner, _ = RoutedMessages.of(topology, Messages(np.full_like(others, chip), others, others))
    hops = np.flatnonzero(symmetry.link_classes[routes.links] == symmetry.link_classes[link])
    targets = others[owner[routes.starts.searchsorted(hops, "right") - 1]]
    ends, transforms = np.stack([np.full_like(targets, chip), targets]), symmetry.transforms
    for (unit, order, _), steps in zip(transforms, _steps(transforms, topology.chips), strict=True):
        times = (steps[wiring.source[link]] - steps[wiring.source[routes.links[hops]]]) % order
        while times.any():
            ends, unit, times = np.where(times % 2, unit[ends], ends), unit[unit], times // 2
    return np.asarray(ends[0] * topology.chips + ends[1])


def _steps(transforms: Sequence[Transform], chips: int) -> Ints:
    """How many of each transform lead to each chip, from its representative."""
    steps, is_reached = np.zeros((len(transforms), chips), np.int64), np.zeros(chips, bool)
    while not is_reached.all():
        orbit = np.array([is_reached.argmin()])
        is_reached[orbit] = True
        for index, (unit, *_) in enumerate(transforms):
            layers = [orbit]
            while not is_reached[(moved := unit[layers[-1]])[0]]:
                steps[:, moved], is_reached[moved] = steps[:, layers[-1]], True
                steps[index, moved] += 1
                layers.append(moved)
            orbit = np.concatenate(layers)
    return steps
