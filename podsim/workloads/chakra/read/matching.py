"""Finding the nodes of different ranks that are one collective, or the two ends of one message."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from podsim.workloads.chakra.read.groups import ProcessGroup, ProcessGroups
from podsim.workloads.chakra.read.traces import Trace, TraceNode, is_transfer
from podsim.workloads.chakra.schema import COLLECTIVES, IS_REDUCE, NodeType

Bundle = tuple[int, int]
"""Sends and receives with the same dependencies and dependents: their rank, and the first one's place."""
_UNEVEN = ("all_to_all", "scatter", "barrier")  # The kinds whose ranks may give different sizes.


@dataclass(frozen=True, eq=False)
class Meeting:
    """One transfer. A message's group is its source and then its target."""

    kind: str
    group: ProcessGroup
    nodes: tuple[TraceNode, ...]
    """One for each rank of the group."""
    places: tuple[int, ...]
    """Where those nodes are in their traces."""
    parts: tuple["Meeting", ...] = ()
    """If it is a bundle of messages, those. Each rank's first node then stands for its others."""

    @property
    def sizes(self) -> list[int]:
        return [int(node.attributes.get("comm_size", 0)) for node in self.nodes]


def meetings(traces: Sequence[Trace], groups: ProcessGroups) -> list[Meeting]:
    """A rank's k-th collective of a kind in a group meets the others' k-th. So do messages with one tag."""
    collectives: dict[tuple[str, int], dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    messages: dict[tuple[int, int, int], tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for rank, trace in enumerate(traces):
        for place, node in enumerate(trace.nodes):
            if not is_transfer(node):
                continue
            if node.type == NodeType.COLLECTIVE:
                collectives[_kind(trace, node), groups.number(rank, node)][rank].append(place)
            else:
                sends, receives = messages[_ends(traces, rank, node)]
                (sends if node.type == NodeType.SEND else receives).append(place)
    found = []
    for (kind, number), by_rank in collectives.items():
        group = groups.groups[number]
        found += _meetings_of(kind, group, traces, [by_rank[rank] for rank in group.ranks])
    for (source, target, tag), places in messages.items():
        found += _meetings_of("send", ProcessGroup(f"tag {tag}", (source, target)), traces, places)
    return found


def _needed(trace: Trace, node: TraceNode, attribute: str) -> int:
    if attribute not in node.attributes:
        raise trace.error(node, f"has no attribute {attribute}; add it")
    return int(node.attributes[attribute])


def _kind(trace: Trace, node: TraceNode) -> str:
    if (number := _needed(trace, node, "comm_type")) >= len(COLLECTIVES):
        raise trace.error(node, f"has the unknown comm_type {number}; give 0 to {len(COLLECTIVES) - 1}")
    if COLLECTIVES[number] != "barrier":
        _needed(trace, node, "comm_size")
    return "reduce" if node.attributes.get(IS_REDUCE) else COLLECTIVES[number]


def _ends(traces: Sequence[Trace], rank: int, node: TraceNode) -> tuple[int, int, int]:
    """A message's source, target and tag."""
    trace, is_send = traces[rank], node.type == NodeType.SEND
    own, other = ("comm_src", "comm_dst") if is_send else ("comm_dst", "comm_src")
    _needed(trace, node, "comm_size")
    if (stated := node.attributes.get(own, rank)) != rank:
        raise trace.error(node, f"has {own} = {stated}, but is in the file of rank {rank}; make them equal")
    if (partner := _needed(trace, node, other)) >= len(traces):
        raise trace.error(node, f"has {other} = {partner}; give a rank from 0 to {len(traces) - 1}")
    tag = int(node.attributes.get("comm_tag", 0))
    return (rank, partner, tag) if is_send else (partner, rank, tag)


def _meetings_of(
    kind: str, group: ProcessGroup, every_trace: Sequence[Trace], lists: Sequence[list[int]]
) -> list[Meeting]:
    """`lists` holds, for each rank of the group, the places of its nodes."""
    traces, counts = [every_trace[rank] for rank in group.ranks], list(map(len, lists))
    most, least = counts.index(max(counts)), counts.index(min(counts))
    if most != least:
        what = "receive" if kind == "send" and most == 1 else kind
        raise traces[most].error(
            traces[most].nodes[lists[most][counts[least]]],
            f"is an unmatched {what} ({group.label}): rank {group.ranks[most]} has "
            f"{counts[most]:,} of these, but rank {group.ranks[least]} has {counts[least]:,} to meet them; "
            "use the files of one run",
        )
    found = []
    for places in zip(*lists, strict=True):
        nodes = tuple(trace.nodes[place] for trace, place in zip(traces, places, strict=True))
        found.append(Meeting(kind, group, nodes, places))
        if kind not in _UNEVEN:
            _check_sizes(found[-1], traces)
    return found


def _check_sizes(meeting: Meeting, traces: Sequence[Trace]) -> None:
    sizes = meeting.sizes
    for trace, node, size in zip(traces, meeting.nodes, sizes, strict=True):
        if size != sizes[0]:
            raise trace.error(
                node,
                f"has {size:,} bytes, but the {meeting.kind} that it meets, {meeting.nodes[0]} of rank "
                f"{meeting.group.ranks[0]}, has {sizes[0]:,}; use the files of one run",
            )


def bundled(meetings: Sequence[Meeting], traces: Sequence[Trace]) -> list[Meeting]:
    """`meetings`, with messages joined where each rank starts and awaits its own together.

    Such messages amount to one exchange, which is far quicker to simulate.
    """
    messages = [meeting for meeting in meetings if meeting.kind == "send"]
    joined = [meeting for meeting in meetings if meeting.kind != "send"]
    if not messages:
        return joined
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    firsts = _firsts(messages, traces)
    numbers: dict[Bundle, int] = {}
    ends = [
        [numbers.setdefault((rank, firsts[rank][place]), len(numbers)) for rank, place in _sides(message)]
        for message in messages
    ]
    links = coo_array((np.ones(len(ends)), np.transpose(ends)), shape=(len(numbers), len(numbers)))
    labels = connected_components(links, directed=False)[1].tolist()
    bundles, members = defaultdict(list), defaultdict(list)
    for bundle, label in zip(numbers, labels, strict=True):
        bundles[label].append(bundle)
    for message, (source, _) in zip(messages, ends, strict=True):
        members[labels[source]].append(message)
    for label, parts in members.items():
        ranks, places = zip(*sorted(bundles[label]), strict=True)
        # Two bundles of one rank start at different times, so they cannot be one exchange.
        if len(parts) == 1 or len(set(ranks)) < len(ranks):
            joined += parts
        else:
            nodes = tuple(traces[rank].nodes[place] for rank, place in zip(ranks, places, strict=True))
            joined.append(Meeting("send", ProcessGroup("messages", ranks), nodes, places, tuple(parts)))
    return joined


def _sides(message: Meeting) -> list[tuple[int, int]]:
    return list(zip(message.group.ranks, message.places, strict=True))


def _firsts(messages: list[Meeting], traces: Sequence[Trace]) -> list[dict[int, int]]:
    """For each rank, the first of the bundle that each send or receive is in."""
    followers: list[dict[int, list[int]]] = [{} for _ in traces]
    for message in messages:
        for rank, place in _sides(message):
            followers[rank][place] = []
    firsts = []
    for trace, own in zip(traces, followers, strict=True):
        for place, earlier in enumerate(trace.after):
            for other in earlier:
                if other in own:
                    own[other].append(place)
        seen: dict[Hashable, int] = {}
        firsts.append(
            {place: seen.setdefault((trace.after[place], *own[place]), place) for place in sorted(own)}
        )
    return firsts
