"""Writing a program as Chakra traces."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from podsim.inputs.errors import InputError
from podsim.network import Topology
from podsim.program import Exchange, Program, Transfer, walk
from podsim.service import ORDINARY
from podsim.support.writing import MARK, Output, is_marked, writing
from podsim.workloads.chakra import files
from podsim.workloads.chakra.schema import ATTRIBUTES, COLLECTIVES, FOR_ORDER, UNIT, NodeType, protobuf
from podsim.workloads.chakra.write import ordering
from podsim.workloads.chakra.write.nodes import Draft, Shared, drafts, uneven_matrix

MAX_NODES = 20_000_000
SCHEMA = "1.0.2-chakra.0.0.4"


def write(programs: Sequence[Program], topology: Topology, stem: Path) -> list[Path]:
    """Write each chip's program to a file, and the process groups to another. Returns their paths."""
    protobuf()  # Fails before any file is touched, if the extra is missing.
    with writing(stem):
        if stem.is_dir():
            raise InputError(f"{stem} is a folder; add the start of the files' names, as in {stem / 'step'}")
    stem = files.without_rank(stem)
    _check_size(programs, topology.chips)
    _check_service(programs)
    paths = [files.rank_file(stem, rank) for rank in range(topology.chips)] + [files.groups_file(stem)]
    stale = sorted(set(files.files_present(stem).values()) - set(paths))

    def is_ours(path: Path) -> bool:
        """ASTRA-sim's file of groups has no room for a mark, so rank 0's trace vouches for it."""
        return is_marked(paths[0] if path == paths[-1] else path)

    shared = Shared(topology)
    output = Output(stem.parent, [path.name for path in paths + stale], is_ours, "a trace that podsim wrote")
    with output.drafting() as folder:
        # Each rank's nodes are made twice, as those of all the ranks may not fit in memory.
        turns = ordering.turns(drafts(program, rank, shared) for rank, program in enumerate(programs))
        for rank, program in enumerate(programs):
            nodes = drafts(program, rank, shared)
            with (folder / paths[rank].name).open("wb") as file:
                file.write(_header())
                file.writelines(_encoded(nodes, ordering.waits(nodes, turns)))
        listed = {name: list(ranks) for ranks, name in shared.groups.items()}
        (folder / paths[-1].name).write_text(f"{json.dumps(listed)}\n", encoding="utf-8")
    return paths


def _header() -> bytes:
    header = protobuf().header(version="0.0.4")
    header.attr.add(name="schema", string_val=SCHEMA)
    header.attr.add(name="source", string_val=MARK)
    return files.delimited(header.SerializeToString())


def _check_service(programs: Sequence[Program]) -> None:
    for program in {id(program): program for program in programs}.values():
        for op, *_ in walk(program):
            if isinstance(op, Transfer) and op.service != ORDINARY:
                raise InputError(f"a trace cannot hold the `priority` or `weight` of {op.name!r}; remove it")


def _check_size(programs: Sequence[Program], chips: int) -> None:
    count = 0
    for program in {id(each): each for each in programs}.values():
        sharing = sum(each is program for each in programs)
        for op, runs, _ in walk(program):
            each = 2 * op.groups.size if isinstance(op, Exchange) and uneven_matrix(op) is not None else 1
            count += runs * each * min(sharing, chips if op.chips is None else len(op.chips))
    if count > MAX_NODES:
        raise InputError(
            f"the traces would hold about {count:,} nodes, past {MAX_NODES:,}; use fewer chips or rounds"
        )


def _encoded(nodes: Sequence[Draft], waits: Mapping[int, list[int]]) -> Iterator[bytes]:
    for id, (draft, micros) in enumerate(zip(nodes, _microseconds(nodes), strict=True)):
        added = waits.get(id, [])
        node = protobuf().node(
            id=id, name=draft.name, type=draft.type, data_deps=draft.after + added, duration_micros=micros
        )
        marks = {FOR_ORDER: len(added)} if added else {}
        for key, value in {"is_cpu_op": False, **draft.attributes, **marks}.items():
            node.attr.add(name=key, **{ATTRIBUTES[key]: value})
        yield files.delimited(node.SerializeToString())


def _microseconds(nodes: Sequence[Draft]) -> Iterator[int]:
    """What is rounded off one node goes to the next on its unit, so that the durations add up."""
    left: dict[str | None, float] = defaultdict(float)
    for node in nodes:
        # ASTRA-sim does not simulate a broadcast, but replays its duration.
        is_broadcast = node.attributes.get("comm_type") == COLLECTIVES.index("broadcast")
        if node.type != NodeType.COMPUTE and not is_broadcast:
            yield 0
            continue
        unit = node.attributes.get(UNIT)
        left[unit] += node.seconds * 1e6
        yield (micros := round(left[unit]))
        left[unit] -= micros
