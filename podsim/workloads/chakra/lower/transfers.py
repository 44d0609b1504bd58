"""From matched nodes to transfers. `comm_size` is the bytes that each rank brings, as in ASTRA-sim."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import cast

import numpy as np

from podsim.arrays import Ints
from podsim.collectives import AnyKind
from podsim.inputs.errors import InputError
from podsim.program import Groups, Program, Transfer, Work, together
from podsim.steps.context import Context
from podsim.workloads.chakra.read.matching import Meeting
from podsim.workloads.chakra.schema import ALGORITHM

BARRIER_BYTES = 4  # PyTorch makes a barrier from the all-reduce of one number.


def transfers(meetings: Sequence[Meeting], context: Context, chips: Ints) -> Program:
    """Meetings of different ranks, side by side. Those that are alike are one transfer, in several groups."""
    alike: dict[Hashable, list[Meeting]] = defaultdict(list)
    for meeting in meetings:
        if meeting.kind == "send":
            alike["send"].append(meeting)
        else:
            alike[meeting.kind, tuple(meeting.sizes), _root(meeting), _algorithm(meeting)].append(meeting)
    return together(*((_transfer(each, context, chips),) for each in alike.values()))


def _root(meeting: Meeting) -> int:
    """The place of the rank that a node names as the source or the target, or else of the first."""
    attribute = {"broadcast": "comm_src", "scatter": "comm_src", "reduce": "comm_dst", "gather": "comm_dst"}
    node, ranks = meeting.nodes[0], meeting.group.ranks
    if (rank := node.attributes.get(attribute.get(meeting.kind, ""), ranks[0])) not in ranks:
        raise InputError(f"{node} of rank {ranks[0]} has its root, {rank}, outside its group; correct it")
    return ranks.index(rank)


def _algorithm(meeting: Meeting) -> str:
    return str(meeting.nodes[0].attributes.get(ALGORITHM, "auto"))


def _transfer(alike: list[Meeting], context: Context, chips: Ints) -> Transfer | Work:
    first = alike[0]
    if first.kind == "send":
        return _messages([part for meeting in alike for part in meeting.parts or [meeting]], context, chips)
    kind, sizes, name, root = first.kind, first.sizes, first.nodes[0].name or first.kind, _root(first)
    members = chips[np.array([meeting.group.ranks for meeting in alike])]
    group = _group(members, first.group.label if len(alike) == 1 else f"groups of {len(sizes)}", context)
    if kind in ("all_to_all", "gather", "scatter"):
        if kind == "all_to_all" and len(set(sizes)) == 1:
            return context.all_to_all(sizes[0], group, name, _algorithm(first))
        return context.all_to_all(context.interned(_matrix(kind, sizes, root)), group, name)
    if kind == "barrier":
        return context.collective("all_reduce", BARRIER_BYTES, group, name)
    whole = sizes[0] * len(sizes) if kind == "all_gather" else sizes[0]
    return context.collective(cast(AnyKind, kind), whole, group, name, _algorithm(first), root)


def _messages(messages: list[Meeting], context: Context, chips: Ints) -> Transfer | Work:
    name, sizes = messages[0].nodes[0].name or "send", [message.sizes[0] for message in messages]
    ends = chips[np.transpose([message.group.ranks for message in messages])]
    if len(set(sizes)) == 1 and all(len(np.unique(side)) == len(side) for side in ends):
        return context.permute(ends[0], ends[1], sizes[0], name, "send")
    from scipy.sparse import csr_array

    members, places = np.unique(ends, return_inverse=True)
    matrix = csr_array((sizes, places.reshape(2, -1)), shape=(len(members), len(members)))
    return context.all_to_all(context.interned(matrix), _group(members[None], "messages", context), name)


def _group(members: Ints, label: str, context: Context) -> Groups:
    is_all = np.array_equal(members, [np.arange(context.topology.chips)]) and context.chips is None
    return context.group() if is_all else context.group_of(members, label)


def _matrix(kind: str, sizes: list[int], root: int) -> Ints:
    """Bytes by source and target."""
    places = len(sizes)
    # Each source's bytes in shares that differ by at most one, and add up exactly.
    matrix: Ints = (np.array(sizes)[:, None] + np.arange(places)) // places
    if kind == "scatter":
        matrix[np.arange(places) != root] = 0
    elif kind == "gather":
        matrix = np.zeros_like(matrix)
        matrix[:, root] = sizes
    return matrix
