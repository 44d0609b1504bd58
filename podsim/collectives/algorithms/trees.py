"""Broadcasts down trees, in pieces, so that a chip passes one on while the next arrives.

A tree is an array of each chip's parent, with NONE for the root.
"""

import math

import numpy as np

from podsim.arrays import NONE, Ints
from podsim.collectives.algorithms.forest import disjoint_trees
from podsim.collectives.groups.group import Group
from podsim.collectives.schedule import Stage

MOST_MESSAGES = 2**20  # In all the groups. Past that, pieces are larger than would be best.
MOST_CHAIN_STEPS = 2**23  # The limit along a chain, whose pieces are far cheaper to simulate.
PIPELINE_FILL = 0.02  # The share of its time that a pipeline may spend filling. Less would take more pieces.
FAN_OUTS = (2, 3, 4, 6, 8, 12, 16, 24, 36, 64, 128)  # The numbers of children tried. Near ones differ little.


def one_tree(group: Group, size: int) -> Ints:
    """A tree of shortest paths over the group's own cables. With none, one whose fan-out suits the size."""
    rows, link = from_root(group), group.topology.link
    if group.geometry.cables:
        inner = _on_rows(group.geometry.rows, group.geometry.cables.shortest_tree(_root_node(group))[None])
    else:
        inner = _on_rows(
            rows, _nested(_fan_out(rows.shape[1], size / link.bandwidth, link.latency), rows.shape[1])
        )
    network = group.topology.network or link
    outer = _nested(_fan_out(len(rows), size / network.bandwidth, network.latency), len(rows))
    return _joined(inner, rows[:, 0], outer)


def many_trees(group: Group) -> Ints:
    """Trees that share none of the group's cables. With no cables, two in which a chip sends for only one."""
    rows = from_root(group)
    if group.geometry.cables:
        inner = _on_rows(group.geometry.rows, disjoint_trees(group.geometry.cables, _root_node(group)))
    else:
        inner = _on_rows(rows, twin_trees(rows.shape[1]))
    return _joined(inner, rows[:, 0], twin_trees(len(rows)))


def twin_trees(count: int) -> Ints:
    """Two binary trees below index 0. The leaves of each are the inner nodes of the other."""
    trees = np.full((2, count), NONE)
    indices = np.arange(1, count)
    low = indices & -indices
    # In order: a parent differs from its child in the child's lowest bit, and so lies near it.
    parents = (indices - low) | (low << 1)
    trees[0, 1:] = np.where(parents < count, parents, indices - low)
    twin = np.append(0, np.roll(indices, -1) if count % 2 == 0 else indices[::-1])
    trees[1, twin[1:]] = twin[trees[0, 1:]]
    return trees


def from_root(group: Group) -> Ints:
    """The indices as [slice, node], near ones together, and turned so that the root comes first."""
    layout = group.geometry.layout
    (root,) = np.argwhere(layout == group.root)
    return np.roll(layout, tuple(-root), tuple(range(layout.ndim))).reshape(len(layout), -1)


def pipeline(group: Group, trees: Ints, indices: Ints, edges: Ints) -> list[Stage]:
    """Send pieces down the trees, one level a stage. Each column of `indices` runs the trees on its own.

    Node i of column c is `indices[i, c]`, and tree t carries its bytes `edges[c, t]` to `edges[c, t + 1]`.
    """
    depths = _depths(trees)
    tree, child = np.nonzero(depths)
    order = np.argsort(depths[tree, child], kind="stable")
    tree, child = tree[order], child[order]
    sources, targets, level = indices[trees[tree, child]], indices[child], depths[tree, child] - 1
    start, sizes = edges[:, :-1].T[tree], np.diff(edges).T[tree]
    count = piece_count(
        group, sources, targets, int(sizes.max()), int(level[-1]), len(trees) > 1, MOST_MESSAGES
    )

    stages = []
    for stage in range(level[-1] + count):
        busy = slice(*level.searchsorted([stage - count, stage], "right"))
        whole, rest = np.divmod(sizes[busy], count)
        piece = stage - level[busy, None]
        low, high = (start[busy] + cut * whole + cut * rest // count for cut in (piece, piece + 1))
        stages.append(Stage.between("copy", sources[busy], targets[busy], low, high))
    return stages


def piece_count(
    group: Group, sources: Ints, targets: Ints, size: int, relays: int, in_step: bool, most: int
) -> int:
    """Into how many pieces to cut `size` bytes that take each of these steps, with `relays` in a row.

    Chips that feed each other keep `in_step`, and so wait out the latency for every piece.
    All the groups' pieces together take at most about `most` steps.
    """
    if not relays:
        return 1
    cost = group.cost_of(sources, targets)
    sending = size * cost.seconds_per_byte
    count = relays * sending / (PIPELINE_FILL * (sending + relays * cost.latency))
    if in_step and cost.latency:
        count = min(count, math.sqrt(relays * sending / cost.latency))
    return max(1, min(round(count), size, most // (sources.size * len(group.grid))))


def _depths(trees: Ints) -> Ints:
    """Each node's depth, by pointer jumping, which takes few rounds even along a chain."""
    depths: Ints = (trees != NONE).astype(int)
    above = np.where(trees == NONE, np.arange(trees.shape[1]), trees)
    while (further := np.take_along_axis(depths, above, 1)).any():
        depths, above = depths + further, np.take_along_axis(above, above, 1)
    return depths


def _fan_out(count: int, sending: float, latency: float) -> int:
    """The children of each chip that bring one piece to `count` chips soonest."""

    def time(children: int) -> float:
        return int(_depths(_nested(children, count)).max()) * (latency + children * sending)

    return min([*(each for each in FAN_OUTS if each < count), max(1, count - 1)], key=time)


def _nested(children: int, count: int) -> Ints:
    """One tree, in which each chip shares the run of chips behind it among its children."""
    parents, heads, ends = np.full(count, NONE), np.array([0]), np.array([count])
    while len(heads):
        cuts = heads[:, None] + 1 + (ends - heads - 1)[:, None] * np.arange(children + 1) // children
        parent, child = np.nonzero(np.diff(cuts))
        parents[cuts[parent, child]] = heads[parent]
        heads, ends = cuts[parent, child], cuts[parent, child + 1]
        heads, ends = heads[ends - heads > 1], ends[ends - heads > 1]
    return parents[None]


def _root_node(group: Group) -> int:
    return int(np.argwhere(group.geometry.rows == group.root)[0, 1])


def _on_rows(rows: Ints, trees: Ints) -> Ints:
    """From trees of nodes to trees of indices, with a root in each row."""
    placed = np.empty((len(trees), rows.size), int)
    placed[:, rows] = np.where(trees[:, None] == NONE, NONE, rows[:, trees].swapaxes(0, 1))
    return placed


def _joined(trees: Ints, roots: Ints, outer: Ints) -> Ints:
    """Join the roots of the rows, by each of the `outer` trees in turn."""
    trees[:, roots[1:]] = roots[outer[np.arange(len(trees)) % len(outer), 1:]]
    return trees
