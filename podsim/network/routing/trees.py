"""Routing tables that even out the load of a uniform all-to-all.

A table holds a few trees for each source, which share its messages evenly. The trees start as shortest paths.
Then each node in turn hangs itself, with all that is below it, from another neighbour if that lowers a cost:
the sum over the links of their utilisation to a high power, which the busiest links dominate.
"""

from typing import NamedTuple

import numpy as np

from podsim.arrays import NONE, Floats, Ints
from podsim.compiled import helper, hot, kernel
from podsim.network.routing.detours import search

HOP_COST = 0.02
"""The cost of a message on an idle link, where one on a typical busy link costs 1. It keeps routes short."""
LEAST_GAIN = 0.01
"""A move must save each of its messages this much, so that routes which are good enough stay as they are."""


class Net(NamedTuple):
    """The working links of one slice. Links `first[n]` to `first[n + 1]` lead *into* node n, from `tail`."""

    first: Ints
    tail: Ints
    slowness: Floats
    """The time that a byte takes on each link, in any unit."""
    preference: Ints
    """Two rows, which trees take in turn. Of the links that end a shortest path, they take the highest."""
    first_out: Ints
    head_out: Ints
    """Node n has links to `head_out[first_out[n] : first_out[n + 1]]`."""
    first_fixed: Ints
    fixed: Ints
    """Chip n has routes of its own to `fixed[first_fixed[n] : first_fixed[n + 1]]`."""
    chips: int


class Tree(NamedTuple):
    """One tree, unpacked. Each array has an entry for each node."""

    link: Ints
    """The link into the node, or -1 for the root and for a switch that it cannot reach."""
    parent: Ints
    below: Ints
    """The messages that end at the node or pass through it."""
    order: Ints
    """The nodes, each before its parent."""
    price: Floats
    """What one more message from the root to the node would cost."""
    mark: Ints


class LinkPrices(NamedTuple):
    """Each link's `load` in messages, and the `price` of one more."""

    load: Floats
    price: Floats
    scale: float
    """The load times the slowness of a typical busy link."""
    doublings: int
    """The power of the cost is 2 to this."""


@kernel
def plant(net: Net, table: Ints, load: Floats) -> None:
    """Fill `table[source, tree, node]` with the place of the node's link among those into it, plus 1."""
    tree = _new_tree(len(net.first) - 1)
    # Neighbours on a grid break ties in opposite ways.
    colours, _ = search(net.first_out, net.head_out, 0)
    for source in range(net.chips):
        hops, nearest_first = search(net.first_out, net.head_out, source)
        for turn in range(table.shape[1]):
            preference, places = net.preference[(turn + colours[source]) % 2], table[source, turn]
            tree.price[source] = 0.0
            for node in nearest_first[1:]:
                best = _best_link(net, node, hops, preference, tree.price, load)
                places[node] = best - net.first[node] + 1
            _unpack(net, places, source, tree)
            for node in nearest_first[1:]:
                load[tree.link[node]] += tree.below[node]


@hot
def _best_link(net: Net, node: int, hops: Ints, preference: Ints, prices: Floats, load: Floats) -> int:
    """Of the links that end a shortest path to `node`, the preferred one, and then the least used."""
    best = NONE
    for link in range(net.first[node], net.first[node + 1]):
        if hops[net.tail[link]] == hops[node] - 1 and (best == NONE or preference[link] >= preference[best]):
            price = prices[net.tail[link]] + (load[link] + 1) * net.slowness[link]
            if best == NONE or preference[link] > preference[best] or price < prices[node]:
                best, prices[node] = link, price
    return best


@kernel
def improve(net: Net, table: Ints, costs: LinkPrices) -> int:
    """Offer every node of every tree another parent, and count the moves."""
    tree, moves = _new_tree(len(net.first) - 1), 0
    for link in range(len(net.tail)):
        _add_load(net, costs, link, 0)
    for source in range(net.chips):
        for turn in range(table.shape[1]):
            places = table[source, turn]
            nodes = tree.order[: _unpack(net, places, source, tree)]
            tree.price[source] = 0.0
            for node in nodes[::-1]:
                tree.price[node] = tree.price[tree.parent[node]] + costs.price[tree.link[node]]
            for node in nodes[::-1]:
                tree.price[node] = tree.price[tree.parent[node]] + costs.price[tree.link[node]]
                for link in range(net.first[node], net.first[node + 1]):
                    # The cost is convex, so no move gains more than the prices say.
                    price = tree.price[net.tail[link]] + costs.price[link]
                    if price < tree.price[node] - LEAST_GAIN and _move(net, costs, tree, node, link):
                        tree.price[node], places[node] = price, link - net.first[node] + 1
                        moves += tree.below[node] > 0
    return moves


@helper
def _new_tree(nodes: int) -> Tree:
    link, parent, below, order, mark = np.zeros((5, nodes), np.int32)
    return Tree(link, parent, below, order, np.zeros(nodes), mark)


@hot
def _unpack(net: Net, places: Ints, source: int, tree: Tree) -> int:
    """Returns how many nodes the tree has, beside its root."""
    children = tree.mark
    children[:] = 0
    for node in range(len(places)):
        tree.below[node], tree.price[node] = node < net.chips, np.inf
        tree.link[node] = tree.parent[node] = NONE
        if places[node]:
            tree.link[node] = net.first[node] + places[node] - 1
            tree.parent[node] = net.tail[tree.link[node]]
            children[tree.parent[node]] += 1
    for node in net.fixed[net.first_fixed[source] : net.first_fixed[source + 1]]:
        tree.below[node] = 0

    count = 0
    for leaf in range(len(places)):
        node = leaf
        while places[node] and children[node] == 0:
            tree.order[count], children[node] = node, NONE
            count += 1
            tree.below[tree.parent[node]] += tree.below[node]
            node = tree.parent[node]
            children[node] -= 1
    tree.mark[:] = NONE
    return count


@hot
def _move(net: Net, costs: LinkPrices, tree: Tree, node: int, link: int) -> bool:
    """Let `link` lead into `node`, if that makes no loop and lowers the cost."""
    fork = _fork(tree, node, net.tail[link])
    if fork == node:
        return False
    # A node that carries nothing moves too, as it may then offer others a better way.
    messages, trial = tree.below[node], max(tree.below[node], 0.01)
    change = _change(net, costs, link, trial) + _change_up(net, costs, tree, net.tail[link], fork, trial)
    if change + _change_up(net, costs, tree, node, fork, -trial) > -LEAST_GAIN * trial:
        return False
    _add_up(net, costs, tree, node, fork, -messages)
    tree.link[node], tree.parent[node] = link, net.tail[link]
    _add_up(net, costs, tree, node, fork, messages)
    return True


@hot
def _fork(tree: Tree, node: int, other: int) -> int:
    """The lowest node that is on the paths from the root to both."""
    _mark_up(tree, node, node)
    while tree.mark[other] != node:
        other = tree.parent[other]
    _mark_up(tree, node, NONE)
    return other


@hot
def _mark_up(tree: Tree, node: int, mark: int) -> None:
    while node != NONE:
        tree.mark[node], node = mark, tree.parent[node]


@hot
def _change_up(net: Net, costs: LinkPrices, tree: Tree, node: int, fork: int, messages: float) -> float:
    """What some more messages from `fork` down to `node` would add to the cost."""
    change = 0.0
    while node != fork:
        change += _change(net, costs, tree.link[node], messages)
        node = tree.parent[node]
    return change


@hot
def _add_up(net: Net, costs: LinkPrices, tree: Tree, node: int, fork: int, messages: int) -> None:
    while node != fork:
        _add_load(net, costs, tree.link[node], messages)
        tree.below[node] += messages
        node = tree.parent[node]


@hot
def _change(net: Net, costs: LinkPrices, link: int, messages: float) -> float:
    share = net.slowness[link] / costs.scale
    before, after = costs.load[link] * share, (costs.load[link] + messages) * share
    rise = _raised(after, costs.doublings) - _raised(before, costs.doublings)
    return float(HOP_COST * messages + rise * costs.scale / (1 << costs.doublings))


@hot
def _add_load(net: Net, costs: LinkPrices, link: int, messages: int) -> None:
    costs.load[link] += messages
    use = max(costs.load[link] * net.slowness[link] / costs.scale, 1e-3)
    costs.price[link] = HOP_COST + _raised(use, costs.doublings) / use * net.slowness[link]


@hot
def _raised(value: float, doublings: int) -> float:
    for _ in range(doublings):
        value *= value
    return value


@kernel
def follow(net: Net, table: Ints, sources: Ints, targets: Ints) -> tuple[Ints, Ints, Ints]:
    """Each pair's number of routes, their lengths and their links. Trees that all agree give one route."""
    trees = table.shape[1]
    counts, lengths = np.empty(len(sources), np.int64), np.empty(trees * len(sources), np.int64)
    links, routes, end = np.empty(8 * len(sources), np.int32), 0, 0
    for pair, source in enumerate(sources):
        if end + trees * len(net.first) > len(links):
            links = np.concatenate((links, np.empty(end + trees * len(net.first), np.int32)))
        start, agree = end, True
        for turn in range(trees):
            length = _trace(net, table[source, turn], targets[pair], links, end)
            lengths[routes + turn] = length
            agree = agree and length == lengths[routes] and _are_equal(links, start, end, length)
            end += length
        counts[pair] = 1 if agree else trees
        end = start + lengths[routes] if agree else end
        routes += counts[pair]
    return counts, lengths[:routes], links[:end]


@hot
def _trace(net: Net, places: Ints, node: int, links: Ints, start: int) -> int:
    """Write the route to `node` into `links` from `start` on, and return its length."""
    end = start
    while places[node]:
        links[end] = net.first[node] + places[node] - 1
        node = net.tail[links[end]]
        end += 1
    for hop in range((end - start) // 2):
        links[start + hop], links[end - 1 - hop] = links[end - 1 - hop], links[start + hop]
    return end - start


@hot
def _are_equal(links: Ints, one: int, other: int, length: int) -> bool:
    hop = 0
    while one != other and hop < length and links[one + hop] == links[other + hop]:
        hop += 1
    return one == other or hop == length
