"""Broadcasts. Each runs backwards as a reduce, and some run backwards and then forwards as an all-reduce."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from podsim.arrays import Ints
from podsim.collectives.algorithms.trees import (
    MOST_CHAIN_STEPS,
    from_root,
    many_trees,
    one_tree,
    piece_count,
    pipeline,
    twin_trees,
)
from podsim.collectives.groups.geometry import GroupGeometry
from podsim.collectives.groups.group import Group, over_cables
from podsim.collectives.proof import shards
from podsim.collectives.schedule import AnyKind, Kind, RootedKind, Schedule, Stage, even_cuts, from_spreading


def direct(kind: RootedKind, size: int, group: Group) -> Schedule:
    others = np.delete(np.arange(group.size), group.root)
    return from_spreading(kind, [Stage.between("copy", group.root, others, 0, size)])


def binomial(kind: AnyKind, size: int, group: Group) -> Schedule:
    """In each round, every chip that has the buffer sends it whole to one more, the farthest first.

    A chip does not wait for its own sends, so the root's would all share its links. As in MPI, a large
    message is therefore acknowledged, and its sender waits for that.
    """
    order, stages = from_root(group).ravel(), []
    for gap in (2**step for step in reversed(range((group.size - 1).bit_length()))):
        targets = np.arange(gap, group.size, 2 * gap)
        stages.append(Stage.between("copy", order[targets - gap], order[targets], 0, size))
    schedule = from_spreading(kind, stages)
    cost = group.cost_of(*stages[0].path.reshape(-1, 2).T)
    if kind == "reduce" or size * cost.seconds_per_byte * len(stages) < 2 * cost.latency:
        return schedule
    answers = [replace(stage.backwards("copy"), stop=stage.start) for stage in stages]
    acknowledged = [stage for pair in zip(stages, answers, strict=True) for stage in pair][:-1]
    return replace(schedule, stages=[*schedule.stages[: -len(stages)], *acknowledged])


def ring(kind: RootedKind, size: int, group: Group) -> Schedule:
    """A chain along the chips as listed, or along the one axis named. Several axes take a snake."""
    return (
        _chain(kind, size, group, np.arange(group.size)) if group.grid.ndim == 2 else snake(kind, size, group)
    )


def snake(kind: RootedKind, size: int, group: Group) -> Schedule:
    return _chain(kind, size, group, group.geometry.rows[:, group.geometry.ring].ravel())


def _chain(kind: RootedKind, size: int, group: Group, order: Ints) -> Schedule:
    """Pieces follow each other from the root, one way round the ring `order`."""
    path = np.roll(order, -int(np.argmax(order == group.root)))
    count = piece_count(
        group, path[:-1], path[1:], size, relays=group.size - 2, in_step=False, most=MOST_CHAIN_STEPS
    )
    edges, first = even_cuts(0, size, count), np.zeros(count, int)
    return from_spreading(kind, [Stage("copy", path, first, first + group.size - 1, edges[:-1], edges[1:])])


def tree(kind: AnyKind, size: int, group: Group) -> Schedule:
    return over_cables(kind, group, lambda each: _down(each, one_tree(each, size), np.array([0, size])))


def multi_tree(kind: AnyKind, size: int, group: Group) -> Schedule:
    def spread(each: Group) -> list[Stage]:
        trees = many_trees(each)[:size]
        return _down(each, trees, even_cuts(0, size, len(trees)))

    return over_cables(kind, group, spread)


def scatter_gather(
    kind: RootedKind, size: int, group: Group, sharded: Callable[[Kind, int, Group], Schedule]
) -> Schedule:
    """The root deals out shards within its island, and an all-gather by `sharded` then joins them.

    An island is a slice, or else one of a network's clusters. In between, each shard goes to the other
    islands from its own chip, so that all of an island's ways out are in use.
    """
    islands = _islands(group, size)
    node, nodes = int(np.argmax(islands[0] == group.root)), islands.shape[1]
    if nodes == 1:
        return multi_tree(kind, size, group)
    within = _smaller_groups(group.geometry, islands.astype(np.int64).tobytes(), nodes)
    inner = sharded("all_gather" if kind == "broadcast" else "reduce_scatter", size, within)
    ends, owners = shards(inner, size, nodes)
    starts, others = np.append(0, ends[:-1]), owners != node
    dealing = Stage.between("copy", group.root, islands[0, owners[others]], starts[others], ends[others])
    crossing = _between_islands(group, islands[:, owners], starts, ends) if len(islands) > 1 else []
    joining = [stage.on_rows(islands) for stage in inner.stages]
    if kind == "broadcast":
        return Schedule([dealing, *crossing, *joining], in_order=True)
    summing = [stage.backwards("reduce") for stage in reversed(crossing)]
    return Schedule([*joining, *summing, dealing.backwards("copy")], in_order=True)


def _islands(group: Group, size: int) -> Ints:
    """The indices as [island, node], with the root's first. Clusters count only if leaving one is slow."""
    geometry = group.geometry
    sides = [side for side in geometry.layout.shape if side > 1]
    has_clusters = len(geometry.rows) == 1 and len(sides) > 1 and not (geometry.on_torus or geometry.cables)
    islands = geometry.layout.reshape(sides[0], -1) if has_clusters else geometry.rows
    islands = np.roll(islands, -int(np.argwhere(islands == group.root)[0, 0]), axis=0)
    if not has_clusters:
        return islands
    others = (indices[indices != group.root] for indices in (islands[0], islands.ravel()))
    near, far = (group.cost_of(np.full_like(indices, group.root), indices) for indices in others)
    saved = size * (far.seconds_per_byte / islands.size - near.seconds_per_byte / islands.shape[1])
    return islands if saved > math.log2(len(islands)) * far.latency else geometry.rows


@lru_cache(maxsize=8)
def _smaller_groups(geometry: GroupGeometry, indices: bytes, nodes: int) -> Group:
    """The islands as groups. They are cached, as their plans are slow to make and suit any size."""
    return Group(geometry.topology, geometry.members[:, np.frombuffer(indices, np.int64)].reshape(-1, nodes))


def _down(group: Group, trees: Ints, edges: Ints) -> list[Stage]:
    return pipeline(group, trees, np.arange(group.size)[:, None], np.array([edges]))


def _between_islands(group: Group, holders: Ints, starts: Ints, ends: Ints) -> list[Stage]:
    """Shard i goes from `holders[0, i]` to the rest of its column, half down each of two trees."""
    trees = twin_trees(len(holders))
    return pipeline(group, trees, holders, np.stack([starts, (starts + ends) // 2, ends], axis=1))
