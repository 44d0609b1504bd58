"""The load of some synthetic traffic that fills the busiest link."""

from collections.abc import Iterator

import numpy as np

from podsim.arrays import Ints
from podsim.collectives.patterns.pattern import symmetry_of
from podsim.cost.loads import link_loads, link_seconds
from podsim.network import Loads, Messages, Topology
from podsim.network.metrics.cuts import Cuts
from podsim.network.metrics.hops import hops_from_chip
from podsim.program import Transfer
from podsim.steps import Context
from podsim.steps.traffic import Synthetic

PROBE_BYTES = 720_720 * 4  # For each pair. Any usual number of routes shares it evenly.


def load_bound(context: Context, step: Synthetic) -> float:
    """The most that each chip can inject before a link is full, as a share of one link's rate."""
    topology, targets = context.topology, step.targets(context)
    if topology.is_adaptive and topology.slices == 1:
        seconds = _least_seconds(topology, targets)
    elif step.pattern == "uniform":
        seconds = link_seconds(topology, _uniform_loads(context)).max() / PROBE_BYTES
    else:
        loads = link_loads(topology, _messages(topology, targets))
        seconds = link_seconds(topology, loads).max() / PROBE_BYTES
    return round(float(targets.shape[1] / seconds / topology.fastest_chip_link), 9)


def _uniform_loads(context: Context) -> Loads:
    """Uniform traffic loads links as an all-to-all does, and a symmetric pod routes that from one chip."""
    topology = context.topology
    exchange = context.all_to_all(PROBE_BYTES * topology.chips, context.group(), "uniform")
    assert isinstance(exchange, Transfer)
    pattern = context.patterns.of(exchange)
    assert pattern
    return pattern.loads(symmetry_of(pattern, topology))()


def _messages(topology: Topology, targets: Ints) -> Iterator[Messages]:
    ranks = np.arange(topology.chips)
    for column in np.broadcast_to(targets, (topology.chips, targets.shape[1])).T:
        moving = np.flatnonzero(column != ranks)
        yield Messages(moving, column[moving], np.full(len(moving), PROBE_BYTES))


def _least_seconds(topology: Topology, targets: Ints) -> float:
    """The time for a byte to each target on any routes, bounded by all links, by cuts and by inflow."""
    cuts, chips = Cuts(topology), topology.chips
    targets = np.broadcast_to(targets, (chips, targets.shape[1]))
    hops = sum(hops_from_chip(topology, chip)[own].sum() for chip, own in enumerate(targets))
    sides = [each for side in cuts.flat() for each in (side, ~side)]
    across = [np.count_nonzero(~side[targets[side]]) / cuts.crossing(side).sum() for side in sides]
    received = np.bincount(targets[targets != np.arange(chips)[:, None]], minlength=chips)
    into = received / np.bincount(cuts.head, cuts.bandwidth)[:chips]
    return float(max(hops / cuts.bandwidth.sum(), into.max(), *across))
