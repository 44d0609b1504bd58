"""Lower bounds in closed form, so that an algorithm with no chance need not be built."""

import math
from itertools import pairwise

import numpy as np

from podsim.collectives.groups.group import Group
from podsim.collectives.schedule import AnyKind
from podsim.cost.best_possible import Limit


def floors(kind: AnyKind, size: int, group: Group, limit: Limit) -> dict[str, float]:
    """The seconds that each algorithm cannot beat. `limit` is the network's own."""
    wiring, cables, chips = group.topology.wiring, group.geometry.cables, group.size
    reach, hop = limit.latency, float(wiring.latency[wiring.bandwidth > 0].min())
    # The buffer through all of a chip's links, and from one chip to a neighbour.
    spread = size / float(np.bincount(wiring.source, wiring.bandwidth)[group.members[0]].max())
    whole = size / float(cables.rates.max()) if cables and len(group.geometry.rows) == 1 else spread
    rounds = int(math.log2(chips))
    if kind in ("broadcast", "reduce"):
        return {
            "tree": reach + whole,
            "direct": (chips - 1) * spread,
            "binomial": rounds * spread,
            **dict.fromkeys(["ring", "snake"], (chips - 1) * hop + whole),
        }
    passes, nodes = 2 if kind == "all_reduce" else 1, group.geometry.rows.shape[1]
    one_ring = passes * (nodes // 2) * hop
    ring_latency = hop * sum(axis.rings.shape[1] - 1 for axis in group.axes)
    return {
        **dict.fromkeys(
            ["gossip", "all_axes", "bidirectional", "swing", "halving_doubling", "bruck"], passes * reach
        ),
        "snake": max(one_ring, passes * (whole - whole / nodes) / 2),
        "ring": passes * max(ring_latency, (whole - whole / chips) * _ring_has_a_sound_cable(group)),
        "flood": spread * sum(axis.rings.shape[1] - 1 for axis in group.direct_axes),
        "tree": reach + 2 * whole,
        "multi_tree": 2 * spread,
        **dict.fromkeys(["binomial", "butterfly", "swing_latency"], rounds * spread),
    }


def _ring_has_a_sound_cable(group: Group) -> bool:
    """Whether it is one ring, with a step between neighbours. All but one shard then crosses their cable."""
    topology, ranks = group.topology, group.members[0]
    if len(group.axes) > 1 or topology.router_name not in ("balanced", "dimension_order"):
        return False
    return any(
        b in topology.wiring.neighbours(a) and (min(a, b), max(a, b)) not in topology.cable_speeds
        for a, b in pairwise(ranks[group.axes[0].rings[0]].tolist())
    )
