"""Writing a program as Chakra traces."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from podsim.arrays import Ints
from podsim.chip.tiles import ceil_div
from podsim.clock import TICKS
from podsim.cost.bounds import duration
from podsim.inputs.errors import InputError
from podsim.inputs.writing import MARK, Output, is_marked, writing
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
    walk,
)
from podsim.workloads.chakra import files
from podsim.workloads.chakra.schema import ALGORITHM, COLLECTIVES, EXACT_TIME, UNIT, NodeType, protobuf

MAX_NODES = 20_000_000
SCHEMA = "1.0.2-chakra.0.0.4"
_MOST_DEPENDENCIES = 8  # More than these are first joined in one node, or dense exchanges would need n^2.
_FIELDS = {
    **dict.fromkeys(["comm_type", "comm_size", "num_ops"], "int64_val"),
    **dict.fromkeys(["comm_src", "comm_dst", "comm_tag"], "int32_val"),
    **dict.fromkeys(["tensor_size", EXACT_TIME], "uint64_val"),
    **dict.fromkeys(["pg_name", UNIT, ALGORITHM], "string_val"),
    "is_cpu_op": "bool_val",
}


def write(programs: Sequence[Program], topology: Topology, stem: Path) -> list[Path]:
    """Write each chip's program to a file, and the process groups to another. Returns their paths."""
    protobuf()  # Fails before any file is touched, if the extra is missing.
    with writing(stem):
        if stem.is_dir():
            raise InputError(f"{stem} is a folder; add the start of the files' names, as in {stem / 'step'}")
    stem = files.without_rank(stem)
    _check_size(programs, topology.chips)
    paths = [files.rank_file(stem, rank) for rank in range(topology.chips)] + [files.groups_file(stem)]
    stale = sorted(set(files.files_present(stem).values()) - set(paths))

    def is_ours(path: Path) -> bool:
        """ASTRA-sim's file of groups has no room for a mark, so rank 0's trace vouches for it."""
        return is_marked(paths[0] if path == paths[-1] else path)

    shared = _Shared(topology)
    output = Output(stem.parent, [path.name for path in paths + stale], is_ours, "a trace that podsim wrote")
    with output.drafting() as folder:
        for rank, program in enumerate(programs):
            with (folder / paths[rank].name).open("wb") as file:
                file.write(_header())
                _RankWriter(rank, shared, file).run(program, [])
        listed = {name: list(ranks) for ranks, name in shared.groups.items()}
        (folder / paths[-1].name).write_text(f"{json.dumps(listed)}\n", encoding="utf-8")
    return paths


def _header() -> bytes:
    header = protobuf().header(version="0.0.4")
    header.attr.add(name="schema", string_val=SCHEMA)
    header.attr.add(name="source", string_val=MARK)
    return files.delimited(header.SerializeToString())


def _uneven_matrix(exchange: Exchange) -> Matrix:
    """Its matrix, unless an all-to-all node says the same."""
    matrix = exchange.matrix
    return None if matrix is None or matrix.min() == matrix.max() else matrix


def _check_size(programs: Sequence[Program], chips: int) -> None:
    count = 0
    for program in {id(each): each for each in programs}.values():
        sharing = sum(each is program for each in programs)
        for op, runs, _ in walk(program):
            each = 2 * op.groups.size if isinstance(op, Exchange) and _uneven_matrix(op) is not None else 1
            count += runs * each * min(sharing, chips if op.chips is None else len(op.chips))
    if count > MAX_NODES:
        raise InputError(
            f"the traces would hold about {count:,} nodes, past {MAX_NODES:,}; use fewer chips or rounds"
        )


class _Shared:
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


class _RankWriter:
    """Each method takes the ids that its nodes must wait for, and gives those that the next must."""

    def __init__(self, rank: int, shared: _Shared, file: BinaryIO) -> None:
        self.rank, self.shared, self.file, self.count = rank, shared, file, 0

    def run(self, program: Program, after: list[int]) -> list[int]:
        for node in program:
            if node.chips is None or self.rank in node.chips:
                after = self._node(node, after)
                if len(after) > _MOST_DEPENDENCIES:
                    after = [self._add("join", NodeType.COMPUTE, after, {"num_ops": 0, "tensor_size": 0})]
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
        ticks, size = (
            round(each.item(self.rank if each.ndim else 0))
            for each in (duration(work, self.shared.topology), np.asarray(work.hbm_bytes))
        )
        attributes = {
            "is_cpu_op": work.unit in ("host", "cpu"),
            "num_ops": round(work.flops),
            "tensor_size": size,
            EXACT_TIME: ticks,
            UNIT: work.unit,
        }
        return self._add(work.name, NodeType.COMPUTE, after, attributes, round(ticks / TICKS * 1e6))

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
        if isinstance(transfer, Exchange) and (matrix := _uneven_matrix(transfer)) is not None:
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
        attributes |= self.shared.group(members)
        if isinstance(transfer.algorithm, str) and transfer.algorithm != "auto":
            attributes[ALGORITHM] = transfer.algorithm
        if transfer.kind in ("broadcast", "reduce"):
            root = "comm_src" if transfer.kind == "broadcast" else "comm_dst"
            attributes[root] = int(members[transfer.root])
        return self._add(transfer.name, NodeType.COLLECTIVE, after, attributes)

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
                    ends.append(self._add(transfer.name, kind, after, attributes))
        return ends

    def _add(
        self, name: str, kind: NodeType, after: list[int], attributes: Mapping[str, Any], micros: int = 0
    ) -> int:
        node = protobuf().node(id=self.count, name=name, type=kind, data_deps=after, duration_micros=micros)
        for key, value in {"is_cpu_op": False, **attributes}.items():
            node.attr.add(name=key, **{_FIELDS[key]: value})
        self.file.write(files.delimited(node.SerializeToString()))
        self.count += 1
        return self.count - 1


def _union(lists: list[list[int]]) -> list[int]:
    return lists[0] if len(lists) == 1 else sorted(set().union(*lists))
