"""Collectives down many spanning trees, which together fill every link.

The buffer is cut into chunks. Each is summed up one tree to its root, and copied down another. Every tree
takes the links that are least loaded so far, so a chip with few links ends up a leaf. A chunk moves on as
soon as it can, so adding overlaps with copying, and both directions of a cable stay busy.
"""

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from podsim.arrays import NONE, Ints, runs_of
from podsim.collectives.groups.cables import ring_cables
from podsim.collectives.groups.geometry import GroupGeometry
from podsim.collectives.groups.group import Group
from podsim.collectives.schedule import AnyKind, Schedule, Stage, adds, copies, even_cuts

MOST_PIECES = 2**21  # In all the groups. Simulating them takes a second or two.
MOST_CHUNKS = 4096  # More would hardly shorten the time in which the pipeline fills.
BATCH = 8  # The chunks that set off in each stage. With fewer, links run out of work that is ready.
CHUNKS_A_HOP = 16  # Chunks are no smaller than lets so many be in flight on one link.


class ChunkTrees(NamedTuple):
    """Each chunk's tree, as [chunk, chip]. A root has no parent, and a depth of 0."""

    parents: Ints
    depths: Ints


def spanning_trees(kind: AnyKind, size: int, group: Group) -> Schedule:
    in_flight = group.topology.fastest_chip_link * group.topology.mean_latency
    useful = int(size / max(1, in_flight / CHUNKS_A_HOP))
    chunks = max(
        1, min(useful, MOST_CHUNKS, MOST_PIECES // (group.members.size * (adds(kind) + copies(kind))))
    )
    roots, start, stop = _chunks(kind, size, group, chunks)
    inward, outward = _trees(group, kind, roots.tobytes())
    return _pipelined(inward, outward, start, stop)


def _chunks(kind: AnyKind, size: int, group: Group, count: int) -> tuple[Ints, Ints, Ints]:
    """Each chunk's root, and the bytes that it holds. A shard is rooted at its owner."""
    order = np.random.default_rng(0).permutation(group.size)  # Neighbours in turn would load the same links.
    if kind in ("all_gather", "reduce_scatter"):
        shards, parts = even_cuts(0, size, group.size), max(1, count // group.size)
        cuts = shards[order] + np.diff(shards)[order] * np.arange(parts + 1)[:, None] // parts
        return np.tile(order, parts), cuts[:-1].ravel(), cuts[1:].ravel()
    edges = even_cuts(0, size, count)
    return np.resize(order if kind == "all_reduce" else group.root, count), edges[:-1], edges[1:]


@lru_cache(maxsize=2)
def _trees(group: Group, kind: AnyKind, roots: bytes) -> tuple[ChunkTrees | None, ChunkTrees | None]:
    """The trees that the sums go up, and the trees that the copies go down."""
    # Numba is slow to import, and a run that only computes has no need of it.
    from podsim.collectives.algorithms.tree_packing import EdgeCosts, Growth, pack

    sources, targets = _edges(group)
    ends = np.array([(targets, sources)] * adds(kind) + [(sources, targets)] * copies(kind))
    least = group.network_bound(kind).seconds_per_byte
    costs = EdgeCosts.of(group.topology, group.members.T[sources], group.members.T[targets], least)
    growth = Growth.of(ends[:, 0], ends[:, 1], group.size)
    parents, depths = pack(growth, costs, np.frombuffer(roots, np.int64).copy())
    inward, outward = ChunkTrees(parents[0], depths[0]), ChunkTrees(parents[-1], depths[-1])
    return inward if adds(kind) else None, outward if copies(kind) else None


def _edges(group: Group) -> Ints:
    """The sources and targets that a tree may join: neighbours in a slice, and a ring across the slices."""
    healthy = GroupGeometry(group.topology.healthy, group.members)
    edges = []
    for rows, cables, order in (
        (healthy.rows, healthy.cables, healthy.ring),
        (healthy.rows.T, None, np.arange(len(healthy.rows))),
    ):
        if len(order) > 1:
            cables = cables or ring_cables(order, rate=1)
            edges.append([rows[:, cables.sources].ravel(), rows[:, cables.targets].ravel()])
    return np.hstack(edges)


def _pipelined(inward: ChunkTrees | None, outward: ChunkTrees | None, start: Ints, stop: Ints) -> Schedule:
    """A piece for each edge of each tree. Stages only give the order in which waiting pieces take a link."""
    trees = [each for each in (inward, outward) if each]
    parents, depths = (np.stack(column) for column in zip(*trees, strict=True))
    is_copy = np.array([False] * bool(inward) + [True] * bool(outward))
    batch = np.arange(len(start))[:, None] // BATCH
    # Sums and copies are in stages of their own, which alternate.
    stage = 2 * (batch + np.where(is_copy[:, None, None], depths, -depths)) + is_copy[:, None, None]
    edges = np.flatnonzero(parents != NONE)
    edges = edges[np.argsort(stage.ravel()[edges].astype(np.int16), kind="stable")]
    number = np.full(parents.shape, NONE)
    number.ravel()[edges] = np.arange(len(edges))

    stages = []
    for low, high in pairwise([0, *np.flatnonzero(np.diff(stage.ravel()[edges])) + 1, len(edges)]):
        tree, chunk, child = np.unravel_index(edges[low:high], parents.shape)
        is_down, parent = is_copy[tree[0]], parents[tree, chunk, child]
        source, target = (parent, child) if is_down else (child, parent)
        stages.append(Stage.between("copy" if is_down else "add", source, target, start[chunk], stop[chunk]))
    return Schedule(stages, in_order=True, waits=_waits(parents, number, is_copy.tolist()))


def _waits(parents: Ints, number: Ints, is_copy: list[bool]) -> Ints:
    """A sum waits for its children's, and a copy for its parent's. A root's copies wait for its sums."""
    waits, at_root = [], []
    for own, above, is_down in zip(number, parents, is_copy, strict=True):
        parents_own = np.take_along_axis(own, above, axis=1)
        is_deep = (above != NONE) & (parents_own != NONE)
        pair = [own[is_deep], parents_own[is_deep]]
        waits.append(pair[::-1] if is_down else pair)
        is_top = (above != NONE) & ~is_deep
        at_root.append((np.nonzero(is_top)[0], own[is_top]))
    if len(at_root) == 2:
        (summed, sums), (copied, first_copies) = at_root
        low, high = (summed.searchsorted(copied, side) for side in ("left", "right"))
        waits.append([sums[runs_of(low, high - low)], first_copies.repeat(high - low)])
    return np.hstack(waits)
