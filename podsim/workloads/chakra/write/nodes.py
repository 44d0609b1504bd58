"""One rank's part of a program, as the nodes of a trace."""

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from podsim.arrays import Ints
from podsim.chip.tiles import ceil_div
from podsim.clock import TICKS
from podsim.cost.bounds import duration
from podsim.inputs.errors import InputError
from podsim.network import Topology
from podsim.program import (
    Collective,
    Exchange,
    Graph,
    Matrix,
    Node,
    Parallel,
    Permutation,
    Program,
    Repeat,
    Transfer,
    Work,
)
from podsim.workloads.chakra.schema import (
    ALGORITHM,
    COLLECTIVES,
    EXACT_TIME,
    IS_REDUCE,
    MAX_NUMBER,
    UNIT,
    NodeType,
)

NOMINAL_PEAK = 1e12  # Operations a second, where no chip is named.
_MOST_DEPENDENCIES = 8  # More than these are first joined in one node, or dense exchanges would need n^2.
# ASTRA-sim's roofline divides by both sizes, and stalls at a node that has none.
_NO_WORK = {"num_ops": 1, "tensor_size": 1, EXACT_TIME: 0}


class Draft(NamedTuple):
    """A node. Its id is its place in its rank's list."""

    name: str
    type: NodeType
    after: list[int]
    attributes: Mapping[str, Any]
    seconds: float = 0.0
    """For a transfer, a rough figure: its bytes on one link."""
    meeting: Hashable = None
    """The same for the nodes of one collective, and for the two ends of one message."""


def drafts(program: Program, rank: int, shared: "Shared") -> list[Draft]:
    """ASTRA-sim refuses an empty trace, so a rank with no work gets a node that does none."""
    drafter = _Drafter(rank, shared)
    drafter.run(program, [])
    return drafter.nodes or [Draft("idle", NodeType.COMPUTE, [], _NO_WORK)]


def uneven_matrix(exchange: Exchange) -> Matrix:
    """An exchange's matrix, or None if it is even, so that one all-to-all node can stand for it."""
    matrix = exchange.matrix
    return None if matrix is None or matrix.min() == matrix.max() else matrix


class Shared:
    """The names and tags that all ranks must agree on."""

    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self.groups: dict[tuple[int, ...], str] = {}
        self.tags: dict[Transfer, int] = {}

    def group(self, members: Ints) -> dict[str, str]:
        """The attribute that names it. All the chips need none, and ASTRA-sim takes names as numbers."""
        ranks = tuple(members.tolist())
        if sorted(ranks) == list(range(self.topology.chips)):
            return {}
        return {"pg_name": self.groups.setdefault(ranks, str(len(self.groups) + 1))}


class _Drafter:
    """Each method takes the ids that its nodes must wait for, and gives those that the next must."""

    def __init__(self, rank: int, shared: Shared) -> None:
        self.rank, self.shared, self.topology = rank, shared, shared.topology
        self.nodes: list[Draft] = []
        self.runs: Counter[Hashable] = Counter()

    def run(self, program: Program, after: list[int]) -> list[int]:
        for node in program:
            if node.chips is None or self.rank in node.chips:
                after = self._node(node, after)
                if len(after) > _MOST_DEPENDENCIES:
                    after = [self._add(Draft("join", NodeType.COMPUTE, after, _NO_WORK))]
        return after

    def _node(self, node: Node, after: list[int]) -> list[int]:
        match node:
            case Work():
                return [self._work(node, after)]
            case Transfer():
                return after if node.is_empty else self._transfer(node, after) or after
            case Parallel():
                return _union([self.run(branch, after) for branch in node.branches])
            case Graph():
                ends: list[list[int]] = []
                for task, earlier in zip(node.tasks, node.after, strict=True):
                    ends.append(self.run(task, _union([ends[other] for other in earlier] or [after])))
                return _union(
                    [end for end, later in zip(ends, node.followers, strict=True) if not later] or [after]
                )
        for _ in range(node.times if isinstance(node, Repeat) else 1):
            for part in node.parts:
                after = self.run(part, after)
        return after

    def _work(self, work: Work, after: list[int]) -> int:
        ticks, seconds, size = (
            each.item(self.rank if each.ndim else 0)
            for each in map(np.asarray, (duration(work, self.topology), work.seconds, work.hbm_bytes))
        )
        # `flops` are those of the chip that takes longest.
        flops = work.flops and work.flops * seconds / np.max(work.seconds)
        if not (flops or size):  # Only its time is known, so it gets the operations that take as long.
            flops = seconds * (self.topology.chip.peak() if self.topology.chip else NOMINAL_PEAK)
        attributes = {
            "is_cpu_op": work.unit not in ("tensorcore", "sparsecore"),
            "num_ops": min(max(1, round(flops)), MAX_NUMBER - 1),
            "tensor_size": max(1, round(size)),
            EXACT_TIME: round(ticks),
            UNIT: work.unit,
        }
        return self._add(Draft(work.name, NodeType.COMPUTE, after, attributes, ticks / TICKS))

    def _transfer(self, transfer: Transfer, after: list[int]) -> list[int]:
        if isinstance(transfer, Permutation):
            sent = [
                (int(target), transfer.size) for target in transfer.targets[transfer.sources == self.rank]
            ]
            due = [(int(source), transfer.size) for source in transfer.sources[transfer.targets == self.rank]]
            return self._messages(transfer, sent, due, after)
        if not isinstance(transfer, Collective | Exchange):
            raise InputError(f"Chakra has no node for a {transfer.kind} step; remove it", *transfer.place)
        ((row, place),) = np.argwhere(transfer.groups.members == self.rank).tolist()
        members = transfer.groups.members[row]
        if isinstance(transfer, Exchange) and (matrix := uneven_matrix(transfer)) is not None:
            matrix, own = matrix[row] if matrix.ndim == 3 else matrix, np.arange(len(members)) == place
            sent, due = (
                list(zip(members.tolist(), map(round, each), strict=True))
                for each in (own @ matrix, matrix @ own)
            )
            return self._messages(transfer, sent, due, after)
        return [self._collective(transfer, members, after)]

    def _collective(self, transfer: Collective | Exchange, members: Ints, after: list[int]) -> int:
        size = ceil_div(transfer.size, len(members)) if transfer.kind == "all_gather" else transfer.size
        attributes: dict[str, Any] = {"comm_type": COLLECTIVES.index(transfer.kind), "comm_size": size}
        if transfer.kind == "reduce":  # ASTRA-sim has none. A broadcast moves the same bytes the other way.
            attributes |= {"comm_type": COLLECTIVES.index("broadcast"), IS_REDUCE: True}
        attributes |= self.shared.group(members)
        if isinstance(transfer.algorithm, str) and transfer.algorithm != "auto":
            attributes[ALGORITHM] = transfer.algorithm
        if transfer.kind in ("broadcast", "reduce"):
            root = "comm_src" if transfer.kind == "broadcast" else "comm_dst"
            attributes[root] = int(members[transfer.root])
        seconds, meeting = transfer.size / self.topology.link.bandwidth, self._meeting(transfer, members[0])
        return self._add(Draft(transfer.name, NodeType.COLLECTIVE, after, attributes, seconds, meeting))

    def _messages(
        self, transfer: Transfer, sent: list[tuple[int, int]], due: list[tuple[int, int]], after: list[int]
    ) -> list[int]:
        """`sent` and `due` hold other ranks, and the bytes for each or from each."""
        tag, ends = self.shared.tags.setdefault(transfer, len(self.shared.tags)), []
        for kind, listed in ((NodeType.SEND, sent), (NodeType.RECEIVE, due)):
            for other, size in listed:
                source, target = (self.rank, other) if kind == NodeType.SEND else (other, self.rank)
                attributes = {"comm_src": source, "comm_dst": target, "comm_tag": tag, "comm_size": size}
                if size and other != self.rank:
                    seconds, meeting = size / self.topology.link.bandwidth, self._meeting(tag, source, target)
                    ends.append(self._add(Draft(transfer.name, kind, after, attributes, seconds, meeting)))
        return ends

    def _meeting(self, *key: Hashable) -> Hashable:
        """A rank's k-th run of a transfer meets the others' k-th."""
        self.runs[key] += 1
        return *key, self.runs[key]

    def _add(self, node: Draft) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1


def _union(lists: list[list[int]]) -> list[int]:
    return lists[0] if len(lists) == 1 else sorted(set().union(*lists))
