"""From the ranks' traces to a program."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple, cast, get_args

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.chip import Cost
from podsim.chip.cost import roofline
from podsim.clock import TICKS, check_span
from podsim.inputs.errors import InputError
from podsim.program import Graph, Node, Parallel, Program, Section, Unit, Work
from podsim.steps.context import Context
from podsim.steps.host import host_seconds
from podsim.workloads.chakra.lower.transfers import transfers
from podsim.workloads.chakra.read.matching import Meeting
from podsim.workloads.chakra.read.traces import Trace, TraceNode, is_transfer
from podsim.workloads.chakra.schema import EXACT_TIME, UNIT, NodeType

_MEMORY = (NodeType.LOAD, NodeType.STORE)
_FREE = (NodeType.INVALID, NodeType.METADATA)
_COMPUTE = int(NodeType.COMPUTE)
MOST_ROWS = 20_000
"""With more nodes than this, work that simply follows on is merged into one operation."""


def lower(traces: Sequence[Trace], meetings: Sequence[Meeting], context: Context, chips: Ints) -> Program:
    """One program if the ranks are alike, which lets the pod fold. Otherwise one for each rank."""
    # Nodes are matched already. Equal transfers must stay apart, as they may run side by side.
    context = replace(context, match_equal=False)
    if _are_alike(traces, meetings):
        by_place = defaultdict(list)
        for meeting in meetings:
            by_place[meeting.places[0]].append(meeting)
        transfer_at = {place: transfers(each, context, chips) for place, each in by_place.items()}
        return _Ranks(traces, context, chips, transfer_at).program(merges=len(traces[0].nodes) > MOST_ROWS)

    own: list[dict[int, Program]] = [{} for _ in traces]
    for meeting in meetings:
        transfer = transfers([meeting], context, chips)
        for rank, place in zip(meeting.group.ranks, meeting.places, strict=True):
            own[rank][place] = transfer
    merges = sum(len(trace.nodes) for trace in traces) > MOST_ROWS
    branches = []
    for rank, trace in enumerate(traces):
        chip = chips[rank : rank + 1]
        body = _Ranks([trace], replace(context, chips=chip), chip, own[rank]).program(merges)
        branches.append((Section(name=f"rank {rank}", kind="rank", chips=chip, body=body, is_own=True),))
    return (Parallel(tuple(branches)),)


def _are_alike(traces: Sequence[Trace], meetings: Sequence[Meeting]) -> bool:
    """Whether all have one graph, differ only in their times and groups, and meet at the same places."""
    first = traces[0]
    if any(len(set(meeting.places)) > 1 for meeting in meetings):
        return False
    others = [trace for trace in traces if trace.nodes is not first.nodes]
    outline = _outline(first) if others else []
    return all(trace.after == first.after and _outline(trace) == outline for trace in others)


def _outline(trace: Trace) -> list[object]:
    return [(node.type, bool(node.attributes.get("is_cpu_op")), node.name) for node in trace.nodes]


@dataclass(frozen=True)
class _Ranks:
    """Traces with one graph, and their `chips`. `transfer_at` maps a place in it to its transfer."""

    traces: Sequence[Trace]
    context: Context
    chips: Ints
    transfer_at: Mapping[int, Program]

    def program(self, merges: bool) -> Program:
        """A task for each chain of nodes. If `merges`, work that follows on becomes one operation."""
        units, seconds, sizes = self._demands()
        chains, after = _chains(self.traces[0].after)
        # A host serves several chips in turn, so merging its work would change their order.
        mergeable = {*units} - {None, "host"} if merges else set()
        merged = {unit for unit in mergeable if _is_in_turn(unit, units, chains, after)}
        tasks = []
        for chain in chains:
            task: list[Node] = []
            for places in self._operations(chain, units, merged):
                unit = units[places[0]]
                task += [self._work(places, unit, seconds, sizes)] if unit else self.transfer_at[places[0]]
            tasks.append(tuple(task))
        return (Graph(tuple(tasks), tuple(after)),) if len(tasks) > 1 else sum(tasks, ())

    def _operations(
        self, chain: list[int], units: list[Unit | None], merged: set[Unit | None]
    ) -> Iterator[list[int]]:
        """The nodes of each operation. Between other operations, each `merged` unit's work is one."""
        busy = (place for place in chain if units[place] or place in self.transfer_at)
        for merges, run in groupby(busy, lambda place: units[place] in merged):
            operations = defaultdict(list)
            for place in run:
                operations[units[place] if merges else place].append(place)
            yield from operations.values()

    def _demands(self) -> tuple[list[Unit | None], Floats, Floats]:
        """Each node's unit, or None if it has no work; then seconds and HBM bytes, as [node, rank]."""
        first = self.traces[0]
        distinct = [first] if all(trace.nodes is first.nodes for trace in self.traces) else self.traces
        units: list[Unit | None] = [None] * len(first.nodes)
        seconds, sizes = np.zeros((2, len(units), len(distinct)))
        for column, trace in enumerate(distinct):
            for place, node in enumerate(trace.nodes):
                unit, time, size = _node_cost(trace, node, self.context)
                if time:
                    units[place], seconds[place, column], sizes[place, column] = unit, time, size
        check_span(seconds.max(initial=0))
        return units, seconds, sizes

    def _work(self, places: list[int], unit: Unit, seconds: Floats, sizes: Floats) -> Work:
        node = self.traces[0].nodes[places[0]]
        kind = "memory" if node.type in _MEMORY else "compute"
        name = node.name or kind
        return Work(
            name=name if len(places) == 1 else f"{name} and {len(places) - 1:,} more",
            kind=kind,
            chips=self.context.chips,
            unit=unit,
            seconds=self._by_chip(seconds, places),
            hbm_bytes=self._by_chip(sizes, places),
        )

    def _by_chip(self, amounts: Floats, places: list[int]) -> float | Floats:
        by_rank = (amounts[places].sum(axis=0) if len(places) > 1 else amounts[places[0]]).tolist()
        if len(set(by_rank)) == 1:
            return float(by_rank[0])
        by_chip = np.zeros(self.context.topology.chips)
        by_chip[self.chips] = by_rank
        return by_chip


def _chains(after: list[tuple[int, ...]]) -> tuple[list[list[int]], list[tuple[int, ...]]]:
    """Runs of nodes that each wait only for the one before, and the runs that each run waits for."""
    needs, followers, run_start = [], [0] * len(after), 0
    for place, earlier in enumerate(after):
        if not earlier or earlier[-1] != place - 1:
            run_start = place
        elif len(earlier) > 1:  # Waiting for the node before implies waiting for the whole run up to it.
            earlier = (*(other for other in earlier if other < run_start), place - 1)
        needs.append(earlier)
        for other in earlier:
            followers[other] += 1
    chains: list[list[int]] = []
    waits, chain_of = [], [0] * len(after)
    for place, earlier in enumerate(needs):
        if len(earlier) == 1 and followers[earlier[0]] == 1:
            chain_of[place] = chain_of[earlier[0]]
            chains[chain_of[place]].append(place)
        else:
            chain_of[place] = len(chains)
            chains.append([place])
            waits.append(tuple(sorted({chain_of[other] for other in earlier})))
    return chains, waits


def _is_in_turn(
    unit: Unit | None, units: list[Unit | None], chains: list[list[int]], after: list[tuple[int, ...]]
) -> bool:
    """Whether each chain with work on `unit` follows the last such. Merging it then changes no time."""
    last = -1
    latest: list[int] = []  # For each chain, the last with such work among itself and all that it follows.
    for index, (chain, earlier) in enumerate(zip(chains, after, strict=True)):
        latest.append(max((latest[other] for other in earlier), default=-1))
        if any(units[place] == unit for place in chain):
            if latest[index] != last:
                return False
            last = latest[index] = index
    return True


class NodeCost(NamedTuple):
    unit: Unit
    seconds: float
    hbm_bytes: float = 0.0


def _node_cost(trace: Trace, node: TraceNode, context: Context) -> NodeCost:
    """A node's work: the time that was recorded or, if none was, the time that its sizes give."""
    given = node.attributes
    unit: Unit = "tensorcore" if node.type == _COMPUTE and not given.get("is_cpu_op") else "cpu"
    if is_transfer(node):
        return NodeCost(unit, 0.0)
    if EXACT_TIME in given:
        unit = cast(Unit, given[UNIT]) if given.get(UNIT) in get_args(Unit) else unit
        return NodeCost(unit, given[EXACT_TIME] / TICKS, given.get("tensor_size", 0.0))
    if node.microseconds or not given:
        return NodeCost(unit, 0.0 if node.type in _FREE else node.microseconds / 1e6)
    flops, size = given.get("num_ops", 0), given.get("tensor_size", 0)
    try:
        if node.type in _MEMORY and size:
            return NodeCost(
                "reload" if node.type == NodeType.LOAD else "offload", host_seconds(context, size)
            )
        if unit == "tensorcore" and (flops or size):
            chip = context.chip
            cost = Cost(mxu_seconds=flops / (chip.peak() * chip.mxu.efficiency), hbm_bytes=size)
            return NodeCost(unit, roofline(chip, cost).seconds, size)
    except InputError as error:
        raise trace.error(node, f"has sizes but no duration, so {error.message}") from None
    return NodeCost(unit, 0.0)
