"""Quick estimates for any schedule. Each stage shares the links among its own messages only."""

from typing import NamedTuple, Self

import numpy as np

from podsim.arrays import Bools, Floats, Ints
from podsim.clock import TICKS
from podsim.compiled import helper, kernel
from podsim.network.symmetry import Symmetry
from podsim.network.traffic.demand import Connections, Pieces, Traffic


class _State(NamedTuple):
    """Arrays with an entry for each connection. The first three are of the current stage."""

    sent: Floats
    seconds_per_byte: Floats
    only_forwards: Bools
    free: Floats
    """When it will have sent all that it has been given."""
    most_sent: Floats
    usual_seconds_per_byte: Floats
    """Its `seconds_per_byte` in the stage in which it sends most."""

    @classmethod
    def of(cls, count: int) -> Self:
        sent, seconds_per_byte, free, most_sent, usual_seconds_per_byte = np.zeros((5, count))
        return cls(sent, seconds_per_byte, np.zeros(count, bool), free, most_sent, usual_seconds_per_byte)


def forecast(traffic: Traffic, symmetry: Symmetry) -> float:
    """The seconds until the last chip ends, when all start together."""
    return float(_followed(traffic, symmetry)[0].max())


def expected_rates(traffic: Traffic, symmetry: Symmetry) -> Floats:
    """The bytes a second that each route can expect."""
    counts = traffic.connections.routes.counts
    seconds_per_byte = _followed(traffic, symmetry)[1].usual_seconds_per_byte * counts
    with np.errstate(divide="ignore"):  # Nothing limits a connection that sends nothing.
        return np.repeat(1 / seconds_per_byte, counts)


def _followed(traffic: Traffic, symmetry: Symmetry) -> tuple[Floats, _State]:
    ends, state = np.zeros(len(traffic.chips)), _State.of(len(traffic.connections.sources))
    starts = traffic.pieces.stages.searchsorted(np.arange(traffic.pieces.stage_count + 1))
    connections = traffic.connections
    latencies = np.maximum.reduceat(connections.latencies, connections.routes.first) / TICKS
    _follow(connections, latencies, traffic.pieces, starts, symmetry.bandwidth, state, ends)
    return ends, state


@kernel
def _follow(
    connections: Connections,
    latencies: Floats,
    pieces: Pieces,
    starts: Ints,
    bandwidth: Floats,
    state: _State,
    ends: Floats,
) -> None:
    _, first, steps, sizes, legs, _ = pieces
    for stage in range(len(starts) - 1):
        entered, state.sent[:], state.only_forwards[:] = ends.copy(), 0, True
        for piece in range(starts[stage], starts[stage + 1]):
            state.only_forwards[legs[first[piece]]] = False
            for connection in legs[first[piece] : first[piece] + steps[piece]]:
                state.sent[connection] += sizes[piece]
        _share_links(connections, bandwidth, state)
        for piece in range(starts[stage], starts[stage + 1]):
            ready = 0.0
            for connection in legs[first[piece] : first[piece] + steps[piece]]:
                start = entered[connections.sources[connection]]
                sending = sizes[piece] * state.seconds_per_byte[connection]
                if state.only_forwards[connection]:  # Otherwise it has pieces of its own to send meanwhile.
                    start = max(start, ready)
                state.free[connection] = max(state.free[connection], start) + sending
                ready = max(ready, start) + sending + latencies[connection]
                target = connections.targets[connection]
                ends[target] = max(ends[target], ready, state.free[connection] + latencies[connection])


@helper
def _share_links(connections: Connections, bandwidth: Floats, state: _State) -> None:
    """A connection is taken to be sending until the busiest of its links is done."""
    routes, busy, used = connections.routes, np.zeros(len(bandwidth)), np.flatnonzero(state.sent)
    for connection in used:
        first, count = routes.first[connection], routes.counts[connection]
        for link in routes.links[routes.starts[first] : routes.starts[first + count]]:
            busy[link] += state.sent[connection] / count / bandwidth[link]
    for connection in used:
        first, count, sent = routes.first[connection], routes.counts[connection], state.sent[connection]
        longest = sent / count / connections.rates[first : first + count].min()
        for link in routes.links[routes.starts[first] : routes.starts[first + count]]:
            longest = max(longest, busy[link])
        state.seconds_per_byte[connection] = longest / sent
        if sent > state.most_sent[connection]:
            state.most_sent[connection], state.usual_seconds_per_byte[connection] = sent, longest / sent
