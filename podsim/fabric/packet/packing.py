"""Writing one run of some traffic into the packet engine's tables."""

from typing import NamedTuple

import numpy as np

from podsim.arrays import NONE, Ints
from podsim.clock import TICKS
from podsim.compiled import Table, kernel
from podsim.fabric.packet.tables import FLOW_DUE, STREAM_DUE, PacketTables
from podsim.fabric.stages.tables import RowCounts
from podsim.fabric.stages.writing import Staged, rows_for, write_run, write_timers
from podsim.network import Routes, Topology
from podsim.network.traffic.demand import Stream, Traffic


def routes_of(traffic: Traffic) -> Routes:
    return traffic.stream.routes if traffic.stream else traffic.connections.routes


def rows(traffic: Traffic) -> RowCounts:
    shared, routes = rows_for(Staged.of(traffic)), routes_of(traffic)
    streams = len(traffic.chips) if traffic.stream else 0
    return shared._replace(
        flows=shared.flows + streams,
        timers=shared.timers + streams,
        uses=ports_for(routes),
        messages=len(traffic.stream.slots) if traffic.stream else 0,
    )


class Channels(NamedTuple):
    """Those of some traffic: the first of its class of service, and on how many each route can start."""

    first: int
    lanes: Ints


def write(
    tables: PacketTables, topology: Topology, traffic: Traffic, at: RowCounts, own: Channels, tally: int
) -> None:
    """`tally` is the row of `carried` for this traffic."""
    first_timer = _write_run(tables, Staged.of(traffic), at)
    tables.runs["first_stream"][at.runs] = at.flows if traffic.stream else NONE
    tables.runs["strays"][at.runs] = NONE
    write_senders(tables, topology, traffic, at._replace(timers=first_timer), own, tally)


def write_senders(
    tables: PacketTables, topology: Topology, traffic: Traffic, at: RowCounts, own: Channels, tally: int
) -> None:
    starts = write_routes(tables, topology, routes_of(traffic), at, own.lanes)
    senders = tables.senders[at.flows : at.flows + len(traffic.chips if traffic.stream else own.lanes)]
    senders["tally"], senders["timer"] = tally, at.timers + np.arange(len(senders))
    senders["first_virtual"], (senders["priority"], senders["weight"]) = own.first, traffic.service
    senders["is_rerouted"] = traffic.routed_on is not None
    kind = STREAM_DUE if traffic.stream else FLOW_DUE
    write_timers(tables.calendar.timers[at.timers :][: len(senders)], kind, at.flows)
    if traffic.stream:
        _write_streams(tables, senders, traffic.chips, traffic.stream, at, starts)
    else:
        _write_flows(tables, senders, traffic, at, own.lanes)
        senders["route"] = starts


def ports_for(routes: Routes) -> int:
    return len(routes.links) + 2 * (len(routes.starts) - 1)


def write_routes(
    tables: PacketTables, topology: Topology, routes: Routes, at: RowCounts, lanes: Ints
) -> Ints:
    """Returns each one's place in `ports`."""
    starts: Ints = at.uses + routes.starts[:-1] + 2 * np.arange(len(lanes))
    _write_ports(tables.ports, routes, starts, lanes, topology.wiring.first, topology.wiring.source)
    return starts


def _write_flows(tables: PacketTables, flows: Table, traffic: Traffic, at: RowCounts, lanes: Ints) -> None:
    sources, targets, routes, rates, latencies = traffic.connections
    sources, targets = (traffic.chips[ends].repeat(routes.counts) for ends in (sources, targets))
    flows["owner"] = at.connections + np.arange(len(routes.counts)).repeat(routes.counts)
    flows["chip"], flows["target"] = sources, targets
    flows["lane"] = flows["first_virtual"] + np.random.default_rng(at.flows).integers(lanes)
    flows["ticks_per_byte"] = of_flows = TICKS / rates
    if len(routes.links):
        of_links, starts = tables.links["ticks_per_byte"], routes.starts[:-1]
        if tables.state[0]["escapes"]:  # Adaptive flows outlast the links' changes, so they go by full speed.
            of_links = of_links * np.where(tables.links["is_dead"], 1, tables.links["speed"])
        # A slow link further on must hold a flow back by its credits. Only a lower limit is the sender's own.
        is_limited = of_flows > 1.000001 * np.maximum.reduceat(of_links[routes.links], starts)
        flows["ticks_per_byte"] = np.where(is_limited, of_flows, of_links[routes.links[starts]])
        flows["delay"] = latencies - np.add.reduceat(tables.links["latency"][routes.links], starts)


def _write_streams(
    tables: PacketTables, streams: Table, chips: Ints, stream: Stream, at: RowCounts, starts: Ints
) -> None:
    """`starts` has each route's place in `ports`."""
    run = tables.runs[at.runs]
    run["first_member"] = at.members
    run["message_bytes"], run["slot_time"], run["duration"] = stream.size, stream.slot_time, stream.duration
    streams["is_stream"], streams["chip"], streams["owner"] = True, chips, at.members + np.arange(len(chips))
    streams["first_message"] = at.messages + stream.starts[:-1]
    streams["end_message"] = at.messages + stream.starts[1:]
    streams["taking_pace"] = stream.slot_time / stream.size / stream.ports
    tables.members["expected"][streams["owner"]] += 1
    stream_of = np.zeros(chips[-1] + 1, np.uint32)
    stream_of[chips] = at.flows + np.arange(len(chips))
    messages = tables.messages[at.messages : at.messages + len(stream.slots)]
    messages["slot"], messages["receiver"] = stream.slots, stream_of[stream.targets]
    messages["route"] = starts.astype(np.uint32)[stream.choices]


@kernel
def _write_run(tables: PacketTables, traffic: Staged, at: RowCounts) -> int:
    return write_run(tables, traffic, at)


@kernel
def _write_ports(
    ports: Ints, routes: Routes, starts: Ints, lanes: Ints, first_link: Ints, source: Ints
) -> None:
    """Unlike links, ports serve for any chip that sees the network alike."""
    for route, start in enumerate(starts):
        links = routes.links[routes.starts[route] : routes.starts[route + 1]]
        ports[start], ports[start + 1 + len(links)] = lanes[route], NONE
        for hop, link in enumerate(links):
            ports[start + 1 + hop] = link - first_link[source[link]]
