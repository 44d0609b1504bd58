"""One order of transfers for all ranks.

In ASTRA-sim a rank runs one collective or send at a time, and takes whichever is ready first. A collective
then holds its rank until the others join it, so ranks that choose differently wait for ever.
"""

import heapq
from array import array
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from podsim.inputs.errors import InputError
from podsim.workloads.chakra.schema import NodeType
from podsim.workloads.chakra.write.nodes import Draft


def turns(ranks: Iterable[Sequence[Draft]]) -> dict[Hashable, int]:
    """Each meeting's place in an order that keeps every dependency: that in which they could start.

    It comes from one graph of all the ranks' nodes, in which each collective is one vertex.
    """
    meetings: dict[Hashable, int] = {}
    seconds, edges = array("d"), array("i")

    def vertex(node: Draft, key: Hashable) -> int:
        number = len(seconds) if key is None else meetings.setdefault(key, len(seconds))
        if number == len(seconds):
            seconds.append(node.seconds)
        return number

    for nodes in ranks:
        own: list[int] = []
        for node in nodes:
            earlier = [own[other] for other in node.after]
            if node.type == NodeType.RECEIVE:  # It takes no time of its own, but waits for its send.
                earlier.append(vertex(node, node.meeting))
                node = node._replace(seconds=0.0, meeting=None)
            own.append(vertex(node, node.meeting))
            for other in earlier:
                edges.extend((other, own[-1]))
    places = _places_by_start(seconds, edges)
    return {meeting: places[number] for meeting, number in meetings.items()}


def waits(nodes: Sequence[Draft], turn: dict[Hashable, int]) -> dict[int, list[int]]:
    """What each of a rank's collectives must also wait for: the last before it, and the sends since."""
    queue = [id for id, node in enumerate(nodes) if node.type in (NodeType.COLLECTIVE, NodeType.SEND)]
    found: dict[int, list[int]] = {}
    before: list[int] = []
    for id in sorted(queue, key=lambda id: turn[nodes[id].meeting]):
        if nodes[id].type == NodeType.COLLECTIVE:
            found[id], before = [other for other in before if other not in nodes[id].after], []
        before.append(id)
    return found


def _places_by_start(seconds: Sequence[float], edges: Sequence[int]) -> Sequence[int]:
    """A topological sort that takes the earliest vertex first. `edges` holds sources and targets in turn."""
    from scipy.sparse import csr_array

    count = len(seconds)
    graph = csr_array((np.ones(len(edges) // 2, bool), np.reshape(edges, (-1, 2)).T), shape=(count, count))
    waiting = np.bincount(graph.indices, minlength=count).tolist()
    starts, places = array("d", [0]) * count, array("i", [-1]) * count
    ready = [(0.0, vertex) for vertex, left in enumerate(waiting) if not left]
    for place in range(count):
        if not ready:
            raise InputError("the chips' transfers wait for each other in a circle; `podsim run` shows where")
        start, vertex = heapq.heappop(ready)
        places[vertex] = place
        for follower in graph.indices[graph.indptr[vertex] : graph.indptr[vertex + 1]].tolist():
            starts[follower] = max(starts[follower], start + seconds[vertex])
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(ready, (starts[follower], follower))
    return places
