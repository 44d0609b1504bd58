"""Lower bounds on a transfer's time: with any algorithm at all, and with each of the named ones."""

import math
from itertools import pairwise

import numpy as np

from podsim.collectives.groups.group import Group
from podsim.collectives.schedule import AnyKind
from podsim.network import Torus
from podsim.network.symmetry import Symmetry
from podsim.program.transfers import Exchange, GroupTransfer


def best_possible_time(transfer: GroupTransfer, group: Group) -> float:
    """The seconds that no algorithm and no routes could beat on these links."""
    # Numba is slow to import, and a run that only computes has no need of it.
    from podsim.collectives.patterns.exchange import ExchangePattern
    from podsim.cost.best_possible import for_messages, from_distances

    if not isinstance(transfer, Exchange):
        return group.network_bound(transfer.kind).time(transfer.size)
    topology, exchange = group.topology, ExchangePattern(group.topology, transfer)
    if transfer.matrix is None:
        seconds = group.network_bound(transfer.kind).time(transfer.size)
    else:
        seconds = for_messages(topology, exchange.batches(Symmetry.none(topology)))
    # On a grid with no twist, the cuts across the axes say as much as the distances would.
    if topology.slices > 1 or (isinstance(topology, Torus) and not topology.twist):
        return seconds
    symmetry = Symmetry.find(topology.healthy, exchange.is_kept_by, with_hosts=False)
    return max(seconds, symmetry.copies * from_distances(topology, exchange.batches(symmetry)))


def algorithm_bounds(kind: AnyKind, size: int, group: Group, names: list[str]) -> dict[str, float]:
    """The seconds that each named algorithm cannot beat, so that one with no chance need not be built."""
    if kind == "all_to_all":
        return dict.fromkeys(names, 0.0)
    any_algorithm, own = group.network_bound(kind).time(size), _closed_forms(kind, size, group)
    return {name: max(any_algorithm, own.get(name, 0)) for name in names}


def _closed_forms(kind: AnyKind, size: int, group: Group) -> dict[str, float]:
    wiring, cables, chips = group.topology.wiring, group.geometry.cables, group.size
    farthest, hop = group.network_bound(kind).latency, float(wiring.latency[wiring.bandwidth > 0].min())
    # The seconds to send the buffer through all of a chip's links at once, and over one link.
    all_links = size / float(np.bincount(wiring.source, wiring.bandwidth)[group.members[0]].max())
    one_link = size / float(cables.rates.max()) if cables and len(group.geometry.rows) == 1 else all_links
    rounds = int(math.log2(chips))
    if kind in ("broadcast", "reduce"):
        return {
            "tree": farthest + one_link,
            "direct": (chips - 1) * all_links,
            "binomial": rounds * all_links,
            **dict.fromkeys(["ring", "snake"], (chips - 1) * hop + one_link),
        }
    passes, nodes = 2 if kind == "all_reduce" else 1, group.geometry.rows.shape[1]
    one_ring = passes * (nodes // 2) * hop
    ring_latency = hop * sum(axis.rings.shape[1] - 1 for axis in group.axes)
    return {
        **dict.fromkeys(
            ["gossip", "all_axes", "bidirectional", "swing", "halving_doubling", "bruck"], passes * farthest
        ),
        "snake": max(one_ring, passes * (one_link - one_link / nodes) / 2),
        "ring": passes * max(ring_latency, (one_link - one_link / chips) * _ring_has_a_healthy_cable(group)),
        "flood": all_links * sum(axis.rings.shape[1] - 1 for axis in group.direct_axes),
        "tree": farthest + 2 * one_link,
        "multi_tree": 2 * all_links,
        **dict.fromkeys(["binomial", "butterfly", "swing_latency"], rounds * all_links),
    }


def _ring_has_a_healthy_cable(group: Group) -> bool:
    """Whether it is one ring, with a step between neighbours. All but one shard then crosses their cable."""
    topology, ranks = group.topology, group.members[0]
    if len(group.axes) > 1 or topology.router_name not in ("balanced", "dimension_order"):
        return False
    return any(
        b in topology.wiring.neighbours(a) and (min(a, b), max(a, b)) not in topology.cable_speeds
        for a, b in pairwise(ranks[group.axes[0].rings[0]].tolist())
    )
