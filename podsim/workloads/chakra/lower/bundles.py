"""Sends and receives that amount to one exchange, which is far quicker to simulate."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from podsim.workloads.chakra.read.groups import ProcessGroup
from podsim.workloads.chakra.read.matching import Meeting
from podsim.workloads.chakra.read.traces import Trace

Bundle = tuple[int, int]
"""Sends and receives with the same dependencies and dependents: their rank, and the first one's place."""


def bundled(meetings: Sequence[Meeting], traces: Sequence[Trace]) -> list[Meeting]:
    """The same meetings, with messages joined where each rank starts and awaits its own together."""
    messages = [meeting for meeting in meetings if meeting.kind == "send"]
    joined = [meeting for meeting in meetings if meeting.kind != "send"]
    if not messages:
        return joined
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    firsts = _firsts(messages, traces)
    numbers: dict[Bundle, int] = {}
    ends = [
        [numbers.setdefault((rank, firsts[rank][place]), len(numbers)) for rank, place in _ends(message)]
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


def _ends(message: Meeting) -> list[tuple[int, int]]:
    return list(zip(message.group.ranks, message.places, strict=True))


def _firsts(messages: list[Meeting], traces: Sequence[Trace]) -> list[dict[int, int]]:
    """For each rank, the first of the bundle that each send or receive is in."""
    followers: list[dict[int, list[int]]] = [{} for _ in traces]
    for message in messages:
        for rank, place in _ends(message):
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
