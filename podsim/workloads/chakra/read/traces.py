"""One rank's trace: its nodes, in an order that can run."""

import heapq
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from podsim.inputs.errors import InputError, brief
from podsim.inputs.files import read_bytes
from podsim.workloads.chakra import files
from podsim.workloads.chakra.schema import ATTRIBUTES, FOR_ORDER, MAX_NUMBER, NodeType, protobuf

_NUMBERS = {name for name, field in ATTRIBUTES.items() if field.startswith(("int", "uint"))}
_TRANSFERS = {NodeType.SEND, NodeType.RECEIVE, NodeType.COLLECTIVE}
_NO_ATTRIBUTES: Mapping[str, Any] = {}


class TraceNode(NamedTuple):
    id: int
    name: str
    type: int
    microseconds: int
    attributes: Mapping[str, Any]

    def __str__(self) -> str:
        return f"node {self.id} ({brief(self.name)})" if self.name else f"node {self.id}"


def is_transfer(node: TraceNode) -> bool:
    """PyTorch's traces may give the same types to the calls on the CPU that start one."""
    return node.type in _TRANSFERS and not node.attributes.get("is_cpu_op")


@dataclass(frozen=True, eq=False)
class Trace:
    path: Path
    nodes: list[TraceNode]
    after: list[tuple[int, ...]]
    """For each node, the places of the earlier ones that it waits for."""
    dangling: int
    """The control dependencies on nodes that are not in the file."""
    groups: dict[str, Any]
    """The ranks of the process groups that the file itself defines, by name."""
    cyclic: int = 0
    """The control dependencies that lay on a cycle."""

    def error(self, node: TraceNode, problem: str) -> InputError:
        return InputError(f"{self.path.name}: {node} {problem}")


def read_traces(paths: Sequence[Path]) -> list[Trace]:
    """Ranks often have equal files, one after another. Those are read once."""
    traces: list[Trace] = []
    last = None
    for path in paths:
        data = read_bytes(path, files.MAX_BYTES, "trace fewer steps")
        traces.append(replace(traces[-1], path=path) if data == last else _trace(path, data))
        last = data
    return traces


def _trace(path: Path, data: bytes) -> Trace:
    header, message, damaged = protobuf()
    nodes, needs, controls = [], [], []
    groups: dict[str, Any] = {}
    parts = files.split(data)
    try:
        header.FromString(next(parts))
        for each in map(message.FromString, parts):
            nodes.append(
                TraceNode(each.id, each.name, each.type, each.duration_micros, _attributes(each.attr))
            )
            needs.append(each.data_deps[:])
            controls.append(each.ctrl_deps[:])
            if each.type == NodeType.METADATA and "pg_name" in each.inputs.values:
                groups |= _process_groups(each.inputs.values, f"{path.name}: {nodes[-1]}")
    except (StopIteration, EOFError, damaged) as cause:
        raise InputError(f"{path.name} {_diagnosis(data, nodes, isinstance(cause, damaged))}") from None
    trace = Trace(path, nodes, [], 0, groups)
    _check_nodes(trace)
    for node, needed in zip(nodes, needs, strict=True):
        del needed[len(needed) - int(node.attributes.get(FOR_ORDER, 0)) :]
    return _in_order(trace, needs, controls)


def _diagnosis(data: bytes, nodes: list[TraceNode], is_damaged: bool) -> str:
    if not nodes and data.lstrip(b"\xef\xbb\xbf \r\n\t")[:1] in (b"{", b"["):
        return "is JSON; turn it into a protobuf trace with Chakra's converter"
    where = f"after {nodes[-1]}" if nodes else "before its first node"
    if is_damaged:
        return f"is damaged, or no Chakra trace, {where}; write it again"
    return f"is cut short {where}; copy the whole file again"


def _attributes(listed: Any) -> Mapping[str, Any]:
    if not listed:
        return _NO_ATTRIBUTES
    found = {}
    for each in listed:
        if (name := each.name) in ATTRIBUTES and (field := each.WhichOneof("value")):
            found[name] = tuple(each.bool_list.values) if field == "bool_list" else getattr(each, field)
    return found


def _process_groups(text: str, place: str) -> dict[str, Any]:
    """PyTorch lists them as JSON, which the converter has quoted inside a Python list."""
    try:
        listed = json.loads(text[2:-2] if text.startswith(("['", '["')) else text)
        return {str(each["pg_name"]): each["ranks"] for each in listed}
    except (ValueError, TypeError, KeyError, RecursionError):
        raise InputError(
            f"{place} lists process groups that cannot be read; convert the trace again"
        ) from None


def _check_nodes(trace: Trace) -> None:
    for node in trace.nodes:
        if not 0 <= node.type <= NodeType.DATA:
            raise trace.error(node, f"has the unknown type {node.type}; write the trace in schema 1")
        for name, value in node.attributes.items():
            if name in _NUMBERS and not (isinstance(value, int | float) and 0 <= value < MAX_NUMBER):
                raise trace.error(node, f"has {name} = {brief(value)}; give a number from 0 to 2^60")


def _in_order(trace: Trace, needs: list[list[int]], controls: list[list[int]]) -> Trace:
    """Of the nodes that are ready, the one with the lowest id goes first, as in ASTRA-sim."""
    by_id = sorted(range(len(trace.nodes)), key=[node.id for node in trace.nodes].__getitem__)
    nodes = [trace.nodes[index] for index in by_id]
    places = {node.id: place for place, node in enumerate(nodes)}
    if len(places) < len(nodes):
        twice = next(node for place, node in enumerate(nodes) if places[node.id] != place)
        raise trace.error(twice, "shares its id with another; give each node its own")
    after, dangling, is_sorted = [], 0, True
    for place, index in enumerate(by_id):
        try:
            earlier = [places[other] for other in needs[index]]
        except KeyError as absent:
            problem = f"needs the data of node {absent}, which is not in the file; copy the whole file again"
            raise trace.error(nodes[place], problem) from None
        if controls[index]:
            present = [places[other] for other in controls[index] if other in places]
            dangling += len(controls[index]) - len(present)
            earlier += present
        after.append(tuple(sorted(set(earlier)) if len(earlier) > 1 else earlier))
        is_sorted = is_sorted and (not earlier or after[-1][-1] < place)
    trace = replace(trace, nodes=nodes, after=after, dangling=dangling)
    if is_sorted:
        return trace
    return _sorted(_without_control_cycles(trace, [needs[index] for index in by_id]))


def _without_control_cycles(trace: Trace, needs: list[list[int]]) -> Trace:
    """In PyTorch's traces a call controls those inside it, and yet needs their data. Data must win."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    starts = np.cumsum([0, *map(len, trace.after)])
    others = np.fromiter(chain.from_iterable(trace.after), int)
    graph = csr_array((np.ones(len(others)), others, starts), shape=(len(needs), len(needs)))
    cycle_of = connected_components(graph, connection="strong")[1].tolist()
    after = [
        tuple(other for other in earlier if cycle_of[other] != cycle or trace.nodes[other].id in data)
        for earlier, cycle, data in zip(trace.after, cycle_of, map(set, needs), strict=True)
    ]
    return replace(trace, after=after, cyclic=len(others) - sum(map(len, after)))


def _sorted(trace: Trace) -> Trace:
    waiting = [len(earlier) for earlier in trace.after]
    followers: list[list[int]] = [[] for _ in waiting]
    for place, earlier in enumerate(trace.after):
        for other in earlier:
            followers[other].append(place)
    ready, order = [place for place, count in enumerate(waiting) if not count], []
    while ready:
        order.append(heapq.heappop(ready))
        for follower in followers[order[-1]]:
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(ready, follower)
    if len(order) < len(waiting):
        raise _cycle(trace, waiting)
    moved = {old: new for new, old in enumerate(order)}
    after = [tuple(sorted([moved[other] for other in trace.after[old]])) for old in order]
    return replace(trace, nodes=[trace.nodes[old] for old in order], after=after)


def _cycle(trace: Trace, waiting: list[int]) -> InputError:
    """Every node that still waits does so for another that waits, so following them comes round."""
    place = next(place for place, count in enumerate(waiting) if count)
    seen: dict[int, int] = {}
    while place not in seen:
        seen[place] = len(seen)
        place = next(other for other in trace.after[place] if waiting[other])
    ids = [str(trace.nodes[each].id) for each in [*list(seen)[seen[place] :], place]]
    shown = " -> ".join(ids if len(ids) <= 10 else [*ids[:8], "...", ids[-1]])
    return trace.error(trace.nodes[place], f"waits for itself, in the cycle {shown}; remove a dependency")
