"""An all-gather over every cable of any graph.

In each round, a chip fetches chunks that it lacks from the neighbours that have them, evenly over its links.
With no limit on a round, that is a breadth-first broadcast from every chip, and takes the fewest rounds.
With a limit, what would overload a link waits for a later round and another link.
"""

import math
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from podsim.arrays import Ints
from podsim.collectives.algorithms.rings import Level, ring_stage
from podsim.collectives.groups.cables import Cables, ring_cables
from podsim.collectives.groups.group import Axis, Group, over_cables
from podsim.collectives.schedule import Kind, Part, Schedule, Stage, even_cuts
from podsim.inputs.errors import InputError

MOST_CELLS = 2**24  # Chips times chunks.
CHUNKS, MOST_PARTS = 1024, 12  # Few chips cut their shards into parts, which links can share more evenly.
LIMIT_GROWTH = 1.3  # How fast the limit grows once the rounds have taken twice as long as planned.


class GossipRound(NamedTuple):
    """Link i carries the next `counts[i]` of `chunks`."""

    counts: Ints
    chunks: Ints


class GossipPlan(NamedTuple):
    sources: Ints
    targets: Ints
    rounds: list[GossipRound]
    seconds_per_byte: float
    """The rounds' busiest links take this long in all for each byte of a chunk."""


def can_gossip(group: Group) -> bool:
    return group.size * _chunk_count(group) <= MOST_CELLS


def gossip(kind: Kind, size: int, group: Group) -> Schedule:
    """Shards spread within each slice over all the cables, and between slices round a ring."""
    if not can_gossip(group):
        raise InputError(
            f"{group.size:,} chips are too many for `gossip`, which follows every chip's shard to every "
            "other; use `all_axes` or `bruck`, or limit it to some axes with `over`"
        )
    owners = [Part(0, size, group.geometry.rows.T.ravel())]
    if group.without_slow_cables is not group:
        group = min(group, group.without_slow_cables, key=partial(_time_with_detours, size))
    return over_cables(kind, group, partial(_gather, size), owners)


def _time_with_detours(size: int, group: Group) -> float:
    """Part of a message over a slow cable goes round it, so each round takes the latency of that."""
    chunk = size / _chunk_count(group)
    plan, nodes = _best_plan(group, chunk), group.geometry.rows
    latency = group.cost_of(nodes[:, plan.sources].ravel(), nodes[:, plan.targets].ravel()).latency
    return plan.seconds_per_byte * chunk + len(plan.rounds) * latency


def _gather(size: int, group: Group) -> list[Stage]:
    rows, count = group.geometry.rows, _chunk_count(group)
    shard_edges = even_cuts(0, size, group.size)
    stages = [_across_slices(group, shard_edges)] if len(rows) > 1 else []
    if rows.shape[1] > 1:
        blocks = shard_edges[:: len(rows), None]  # What each node holds once the slices have pooled theirs.
        edges = even_cuts(blocks[:-1], blocks[1:], count // rows.shape[1])[:, :-1]
        edges, plan = np.append(edges, size), _best_plan(group, size / count)
        stages += [_stage(plan, each, edges).on_rows(rows) for each in plan.rounds]
    return stages


def _chunk_count(group: Group) -> int:
    nodes = int(group.geometry.rows.shape[1])
    return nodes * min(MOST_PARTS, max(1, CHUNKS // nodes))


def _across_slices(group: Group, shard_edges: Ints) -> Stage:
    shard = np.argsort(group.geometry.rows.T.ravel())
    level = Level(Axis(group, group.geometry.rows.T), span=len(group.geometry.rows), shards=1)
    return ring_stage("copy", [(level, shard_edges[shard], shard_edges[shard + 1])])


def _stage(plan: GossipPlan, each: GossipRound, edges: Ints) -> Stage:
    path, first = np.stack([plan.sources, plan.targets], axis=1).ravel(), 2 * np.arange(len(plan.sources))
    steps = np.broadcast_to(1, len(each.chunks))
    start, stop = edges.take(each.chunks), edges[1:].take(each.chunks)
    return Stage("copy", path, first.repeat(each.counts), steps, start, stop, packed=True)


def _best_plan(group: Group, chunk: float) -> GossipPlan:
    """The fastest of a few plans. More rounds load the links more evenly, and each costs a latency."""
    chip = group.topology.chip
    latency = group.topology.mean_latency + (chip.ici.step if chip and chip.ici else 0)

    def time(plan: GossipPlan) -> float:
        return plan.seconds_per_byte * chunk + len(plan.rounds) * latency

    best = _plan(group, None)
    fewest = len(best.rounds)
    for rounds in (fewest + 1, 2 * fewest + 2):
        if (best.seconds_per_byte - _least_seconds_per_byte(group)) * chunk > latency:
            best = min(best, _plan(group, rounds), key=time)
    return best


def _cables(group: Group) -> Cables:
    return group.geometry.cables or ring_cables(group.geometry.ring, group.topology.fastest_chip_link)


def _least_seconds_per_byte(group: Group) -> float:
    """The time for each byte of a chunk on the chip with the least bandwidth, if its links never idled."""
    cables = _cables(group)
    return float(
        _chunk_count(group) * (1 - 1 / cables.nodes) / np.bincount(cables.targets, cables.rates).min()
    )


@lru_cache(maxsize=12)
def _plan(group: Group, rounds: int | None) -> GossipPlan:
    """A plan whose limit spreads the bytes over about `rounds` rounds. With None, it has no limit."""
    # Numba is slow to import, and a run that only computes has no need of it.
    from podsim.collectives.algorithms.spreading import Inlets, spread_once

    cables, count = _cables(group), _chunk_count(group)
    order = np.argsort(cables.targets, kind="stable")
    sources, targets, byte_times = cables.sources[order], cables.targets[order], 1 / cables.rates[order]
    inlets = Inlets(
        targets.searchsorted(np.arange(cables.nodes + 1)),
        sources,
        byte_times,
        np.random.default_rng(0).permutation(count),
    )
    since = np.full((cables.nodes, count), np.iinfo(np.int16).max, np.int16)
    since[inlets.order * cables.nodes // count, np.arange(count)] = 0

    limit, quickest = math.inf, byte_times.min()
    if rounds:  # Whole chunks on the quickest link, and a little for rounding.
        limit = (math.ceil(_least_seconds_per_byte(group) / rounds / quickest) + 0.01) * quickest
    found, room, turn = [], np.empty(since.size - count, np.int32), 0
    while len(room):
        counts = np.zeros(len(sources), np.int64)
        spread_once(inlets, since, turn, limit, room, counts)
        if moved := counts.sum():
            found.append(GossipRound(counts, room[:moved]))
        room, turn = room[moved:], turn + 1
        if rounds and turn > 2 * rounds:
            limit *= LIMIT_GROWTH
    return GossipPlan(sources, targets, found, float(sum((each.counts * byte_times).max() for each in found)))
