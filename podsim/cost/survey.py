"""Following every piece of some traffic once, to find what it asks of the links."""

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.clock import TICKS, check_span
from podsim.compiled import Table, kernel, vectorised
from podsim.cost.bounds import Demand
from podsim.network import Routes
from podsim.network.symmetry import Symmetry
from podsim.network.traffic.demand import Connections, Hubs, Pieces, Traffic

# These keep a lower bound below the truth in spite of the rounding of 64-bit and 32-bit floats.
SLACK, SINGLE_SLACK = 1 - 1e-14, 1 - 1e-6


def survey(traffic: Traffic, symmetry: Symmetry) -> Demand:
    floor, own_time = np.zeros((2, len(traffic.chips)))
    if traffic.stream or symmetry.topology.is_adaptive:
        return _without_routes(traffic)
    totals = np.zeros(len(symmetry.links))
    if traffic.hubs:
        _follow_hubs(traffic.hubs, symmetry.bandwidth, totals, floor, own_time)
    else:
        _follow(traffic.connections, traffic.pieces, totals, floor, own_time)
    links = np.flatnonzero(totals)
    link_time = _whole_ticks(totals[links] * (TICKS / symmetry.bandwidth[links]))
    least = int(max(_whole_ticks(floor).max(), (link_time + symmetry.latency[links]).max(initial=0)))
    return Demand(traffic.chips, links, link_time, _whole_ticks(floor), _whole_ticks(own_time), least)


def bytes_on_links(hubs: Hubs, members: int, links: int) -> Floats:
    totals = np.zeros(links)
    _follow_hubs(hubs, np.ones(links), totals, *np.zeros((2, members)))
    return totals / SINGLE_SLACK


def _without_routes(traffic: Traffic) -> Demand:
    """Where the links are chosen as it runs, all that is sure is how long each chip takes to send."""
    floor, own_time = np.zeros((2, len(traffic.chips)))
    if traffic.stream:
        own_time += traffic.stream.duration
    else:
        unused = np.zeros(traffic.connections.routes.links.max() + 1)
        _follow(traffic.connections, traffic.pieces, unused, floor, own_time)
    none, own = np.empty(0, np.int64), _whole_ticks(own_time)
    return Demand(traffic.chips, none, none, own, own, int(own.max()))


def _whole_ticks(times: Floats) -> Ints:
    check_span(times.max(initial=0) / TICKS)
    return np.rint(times * SLACK).astype(np.int64)


@kernel
def _follow(
    connections: Connections, pieces: Pieces, link_bytes: Floats, floor: Floats, own_time: Floats
) -> None:
    """Fill the last three arrays. Each piece waits only for its stage, and for its turn on a connection."""
    sources, targets, routes, rates, latencies = connections
    stages, first, steps, sizes, legs, _ = pieces
    sent, free = np.zeros(len(sources)), np.zeros(len(sources))
    byte_ticks, latency = _slowest(routes, rates, latencies)
    entered = floor.copy()
    for piece, size in enumerate(sizes):
        if piece and stages[piece] != stages[piece - 1]:
            entered = floor.copy()
        ready = 0.0
        for connection in legs[first[piece] : first[piece] + steps[piece]]:
            count = routes.counts[connection]
            part = size if count == 1 else np.ceil(size / count)
            sent[connection] += part
            start = entered[sources[connection]]
            free[connection] = max(free[connection], start) + part * byte_ticks[connection]
            ready = max(ready, start) + part * byte_ticks[connection] + latency[connection]
            target = targets[connection]
            floor[target] = max(floor[target], ready, free[connection] + latency[connection])

    for connection, source in enumerate(sources):
        own_time[source] = max(own_time[source], sent[connection] * byte_ticks[connection])
        route = routes.first[connection]
        for link in routes.links[routes.starts[route] : routes.starts[route + routes.counts[connection]]]:
            link_bytes[link] += sent[connection]


@kernel
def _follow_hubs(
    routes: Hubs, bandwidth: Floats, link_bytes: Floats, floor: Floats, own_time: Floats
) -> None:
    """The same for messages that all leave at the start."""
    for hub in routes.hubs:
        nodes, legs = routes.nodes[hub.node :][: hub.nodes], routes.columns[hub.column :][: hub.columns]
        # For each node of the hub's trees, the ticks a byte on the slowest link between it and the hub.
        slowest, totals = np.zeros(hub.nodes), np.zeros(hub.nodes)
        for node in range(1, hub.nodes):
            slowest[node] = max(slowest[nodes[node].parent], hub.share * TICKS / bandwidth[nodes[node].link])
        way_out, leg_totals, arrivals = slowest[legs["node"]], np.zeros(hub.columns), np.zeros(hub.columns)
        for index, row in enumerate(routes.rows[hub.row :][: hub.rows]):
            sizes = routes.sizes[hub.cell + index * hub.columns :][: hub.columns]
            total, longest = _follow_row(sizes, slowest[row.node], row.latency, way_out, leg_totals, arrivals)
            totals[row.node] += total
            own_time[row.member] = max(own_time[row.member], SINGLE_SLACK * longest)
        for column, leg in enumerate(legs):
            totals[leg.node] += leg_totals[column]
            floor[leg.member] = max(floor[leg.member], SINGLE_SLACK * (arrivals[column] + leg.latency))
        for node in range(hub.nodes - 1, 0, -1):
            totals[nodes[node].parent] += totals[node]
            link_bytes[nodes[node].link] += SINGLE_SLACK * hub.share * totals[node]


@vectorised
def _follow_row(
    sizes: Table, way_in: float, latency: float, way_out: Floats, totals: Floats, arrivals: Floats
) -> tuple[float, float]:
    """Add a row to its columns. Returns its bytes, and the ticks that its slowest message takes to leave."""
    total = longest = 0.0
    for column in range(len(sizes)):
        leaves = sizes[column] * max(way_in, way_out[column])
        totals[column] += sizes[column]
        arrivals[column] = max(arrivals[column], leaves + latency if sizes[column] else 0.0)
        total, longest = total + sizes[column], max(longest, leaves)
    return total, longest


@kernel
def _slowest(routes: Routes, rates: Floats, latencies: Ints) -> tuple[Floats, Floats]:
    """For each connection: the ticks a byte on its slowest route, and the latency of its shortest."""
    byte_ticks, latency = np.zeros(len(routes.first)), np.full(len(routes.first), np.inf)
    for connection, first in enumerate(routes.first):
        for route in range(first, first + routes.counts[connection]):
            byte_ticks[connection] = max(byte_ticks[connection], TICKS / rates[route])
            latency[connection] = min(latency[connection], latencies[route])
    return byte_ticks, latency
