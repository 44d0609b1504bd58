"""The Python face of the packet engine. It owns the tables that the compiled loop works on."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np

from podsim.arrays import NONE, Bools, Floats, Ints, at_least, starts_of
from podsim.clock import TICKS
from podsim.compiled import Table
from podsim.fabric.calendar import Calendar
from podsim.fabric.packet import changing, engine, packing, tables, wires
from podsim.fabric.packet.channels import check_enough, policy_for
from podsim.fabric.packet.settings import Settings
from podsim.fabric.recording import CHANGE
from podsim.fabric.seam import Findings
from podsim.fabric.stages.changing import ChangingFabric
from podsim.fabric.stages.fabric import CHANGES_A_BATCH
from podsim.fabric.stages.tables import GROWING, RowCounts
from podsim.fabric.usage import Usage
from podsim.inputs.errors import InputError
from podsim.network import Loads, Topology
from podsim.network.routing.routes import Adapting
from podsim.network.traffic.demand import Traffic

# Use is recorded over spans of a few packets. A large pod's are longer, as its curves are thinned anyway.
FEWEST_IN_SPAN, LINKS_A_PACKET = 16, 256
FIRST_ROOM = 64  # On each wire.
MOST_CHANNELS = 2**15 - 1  # A packet keeps its channel in 16 bits.


class PacketFabric(ChangingFabric):
    growing = GROWING | {
        "senders": (tables.SENDER, "flows", 1),
        "ports": ("i4", "uses", 1),
        "messages": (tables.MESSAGE, "messages", 1),
        "deliveries": (tables.DELIVERY, "pieces", 1),
        "runs": (tables.RUN, "runs", 1),
    }

    def __init__(self, topology: Topology, settings: Settings, on_pause: Callable[[int], None]) -> None:
        super().__init__(len(topology.wiring), on_pause)
        self.topology, self.settings, router = topology, settings, topology.router
        distances = router.distances() if isinstance(router, Adapting) else np.zeros((1, 1), np.uint16)
        self.policy = policy_for(topology, settings.virtual_channels, int(distances.max()))
        self.any_routes = self.policy._replace(legs=0)
        """The policy for routes that were chosen round a timed fault."""
        self.avoided = np.zeros(len(topology.wiring), bool)
        self.open_runs: set[int] = set()
        self.tallies: dict[Traffic, int] = {}
        self.messages: dict[Traffic, int] = {}
        self.runs_of: Counter[Traffic] = Counter()
        self.weights: Counter[float] = Counter()
        """Those of the runs that are open."""
        self.blocks: dict[Hashable, range] = {}
        """Each class of service has virtual channels of its own, so that no other fills its buffers."""
        links = self._links()
        self.tables = tables.PacketTables(
            state=self._state(),
            calendar=Calendar.empty(),
            links=links,
            first_link=topology.wiring.first,
            distances=distances,
            sending=np.zeros(topology.chips, np.int64),
            turns=self._turns(links),
            channels=np.empty(0, tables.CHANNEL),
            packets=np.zeros(1024, tables.PACKET),
            packet_wires=np.zeros(count := links["wire"].max() + 1, tables.WIRE),
            flying_packets=np.zeros(FIRST_ROOM * count, tables.PACKET),
            credit_wires=np.zeros(count, tables.WIRE),
            flying_credits=np.zeros(FIRST_ROOM * count, tables.CREDIT),
            carried=np.zeros((0, len(links)), np.int64),
            detours=np.zeros((0, topology.chips), np.int64),
            strayed=np.zeros((0, len(links)), np.int64),
            changes=np.empty(2 * len(links) + CHANGES_A_BATCH, CHANGE),
            **self.empty_tables(),
        )
        self.new_timers(tables.LINK_FREE, 0, len(links))
        self.new_timers(tables.PACKET_IN, 0, len(links))
        for own, kind in (
            (self.tables.packet_wires, tables.PACKET_DUE),
            (self.tables.credit_wires, tables.CREDIT_DUE),
        ):
            own["start"], own["room"] = FIRST_ROOM * np.arange(count), FIRST_ROOM
            own["timer"] = self.new_timers(kind, 0, count)

    def open(self, traffic: Traffic, least_time: int) -> int:
        self.runs_of[traffic] += 1
        self._count_weight(traffic, 1)
        self.open_runs.add(run := super().open(traffic, least_time))
        return run

    def close(self, run: int) -> None:
        self._count_weight(self.traffic[run], -1)
        self.open_runs.remove(run)
        super().close(run)

    def _count_weight(self, traffic: Traffic, change: int) -> None:
        self.weights += {traffic.service.weight: change}
        self.tables.state["lightest"] = np.float32(min(self.weights, default=1))

    def write(self, traffic: Traffic) -> RowCounts:
        routes, own = packing.routes_of(traffic), self._channels(traffic)
        if (traffic.stream or self.policy.escapes) and len(routes.links) and traffic not in self.tallies:
            self.tallies[traffic] = len(self.tallies)
            if len(self.tallies) > len(carried := self.tables.carried):
                self.tables = self.tables._replace(carried=np.pad(carried, ((0, len(self.tallies)), (0, 0))))
        at = self.reserve(packing.rows(traffic))
        self.messages[traffic] = at.messages
        tally = self.tallies.get(traffic, NONE)
        packing.write(self.tables, self.topology, traffic, at, own, tally)
        return at

    def run_until(self, until: int) -> int:
        old, state = self.tables, self.tables.state[0]
        if state["is_short"]:
            state["is_short"] = False
            self.tables = old._replace(
                packets=at_least(old.packets, state["packets_used"] + 1),
                flying_packets=wires.widened(old.packet_wires, old.flying_packets),
                flying_credits=wires.widened(old.credit_wires, old.flying_credits),
            )
        return engine.advance(self.tables, until)

    def set_speeds(self, speeds: Floats, avoided: Bools) -> None:
        links, bandwidth = self.tables.links, self.topology.wiring.bandwidth
        ticks_per_byte = TICKS / np.where(bandwidth > 0, bandwidth, np.inf)
        changing.set_speeds(self.tables, np.flatnonzero(speeds != links["speed"]), speeds, ticks_per_byte)
        if (avoided != self.avoided).any():
            self.avoided, links["detours"] = avoided, NONE
            if self._watch_strays():
                self._write_detours(dead := np.flatnonzero(avoided))
                changing.offer_again(self.tables, changing.take_waiting(self.tables, dead))

    def stop_flows(self, flows: Ints) -> Floats:
        return changing.stop(self.tables, flows)

    def write_flows(self, traffic: Traffic, connections: Ints) -> tuple[int, Ints]:
        routes, own = traffic.connections.routes, self._channels(traffic)
        at = self.reserve(
            RowCounts(flows=len(own.lanes), timers=len(own.lanes), uses=packing.ports_for(routes))
        )
        packing.write_senders(self.tables, self.topology, traffic, at, own, NONE)
        self.tables.senders["owner"][at.flows :][: len(own.lanes)] = connections.repeat(routes.counts)
        return at.flows, routes.counts

    def resume_flows(self, flows: Ints, sizes: Floats, earlier: Ints) -> None:
        changing.resume(self.tables, flows, np.ceil(sizes).astype(np.int64))

    def moved(self, run: int) -> Floats | None:
        gains, row = super().moved(run), self.tables.runs["strays"][run]
        if row == NONE or not self.tables.strayed[row].any():
            return gains
        return np.asarray(self.tables.strayed[row] + (0.0 if gains is None else gains))

    def _watch_strays(self) -> bool:
        """Give a row of `strayed` to each run whose packets may meet an avoided link. Says if any has one."""
        rows, count = self.tables.runs["strays"], len(self.tables.strayed)
        for run in sorted(self.open_runs):
            traffic = self.traffic[run]
            if rows[run] == NONE and (
                run in self.changed or self.avoided[traffic.connections.routes.links].any()
            ):
                self.changed.setdefault(run, traffic)
                rows[run], count = count, count + 1
        more = count - len(self.tables.strayed)
        self.tables = self.tables._replace(strayed=np.pad(self.tables.strayed, ((0, more), (0, 0))))
        return bool(self.avoided.any()) and any(rows[run] != NONE for run in self.open_runs)

    def _write_detours(self, dead: Ints) -> None:
        wiring, needed = self.topology.wiring, 1
        nodes, self.tables.links["detours"][dead] = np.unique(wiring.source[dead], return_inverse=True)
        detours = np.full((len(nodes), self.topology.chips), NONE)
        for row, node in zip(detours, nodes.tolist(), strict=True):
            chips, routes = changing.detours_from(wiring, node, self.avoided)
            needed = max(needed, self.any_routes.needed(routes, are_shifted=False))
            at = self.reserve(RowCounts(uses=packing.ports_for(routes)))
            row[chips] = packing.write_routes(self.tables, self.topology, routes, at, routes.counts)
        self.tables = self.tables._replace(detours=detours)
        self.tables.state["detour_lane"] = self._block(object(), needed)

    def _channels(self, traffic: Traffic) -> packing.Channels:
        routes, are_shifted = packing.routes_of(traffic), bool(traffic.stream and traffic.stream.is_shared)
        policy = self.any_routes if traffic.routed_on else self.policy
        needed = policy.needed(routes, are_shifted)
        check_enough(traffic.routed_on or self.topology, self.settings.virtual_channels, needed)
        policy = policy._replace(channels=max(policy.channels, needed))
        if not traffic.routed_on:
            self.policy, self.tables.state["channels"] = policy, policy.channels
        first = self._block((traffic.service, not traffic.routed_on), policy.channels)
        return packing.Channels(first, policy.lanes(routes, are_shifted))

    def usage(self) -> Usage:
        engine.close_spans(self.tables)
        links, usage = self.tables.links, super().usage()
        return replace(
            usage,
            tolerance=usage.tolerance
            + int(self.tables.state[0]["span_bytes"]) * float(links["ticks_per_byte"].max()),
            figures={"stalled_s": links["stalled"] / TICKS, "peak_buffer_bytes": links["peak"].copy()},
        )

    def findings(self, traffic: Traffic) -> Findings | None:
        if traffic not in self.tallies:
            return None
        carried = np.rint(self.tables.carried[self.tallies[traffic]] / self.runs_of[traffic]).astype(np.int64)
        count = len(traffic.stream.slots) if traffic.stream else 0
        latencies = self.tables.messages["latency"][self.messages[traffic] :][:count]
        return Findings(Loads(np.flatnonzero(carried), carried[carried > 0]), latencies)

    def _state(self) -> Table:
        state = np.zeros(1, tables.STATE)
        state["packet_bytes"] = self.settings.size
        state["oldest_first"] = self.settings.arbitration == "oldest_first"
        state["stride"], state["escapes"] = self.policy.stride, self.policy.escapes
        state["slice_chips"], state["free_packet"] = self.topology.slice_chips, NONE
        packets_in_span = max(FEWEST_IN_SPAN, len(self.topology.wiring) // LINKS_A_PACKET)
        state["span_bytes"] = self.settings.size * packets_in_span
        return state

    def _links(self) -> Table:
        wiring = self.topology.wiring
        links, working = np.zeros(len(wiring), tables.LINK), wiring.bandwidth > 0
        links["ticks_per_byte"][working] = TICKS / wiring.bandwidth[working]
        links["latency"], links["target"] = np.rint(wiring.latency * TICKS), wiring.target
        links["is_inside"] = wiring.reach >= 0
        links["wire"] = np.unique(links["latency"], return_inverse=True)[1]
        links["level"], links["rank"] = self.policy.levels, self.policy.ranks
        links["first_wanted"] = links["stalled_since"] = links["detours"] = NONE
        links["speed"] = 1
        return links

    def _block(self, key: Hashable, count: int) -> int:
        """The first of `count` virtual channels in a row, which only traffic with this `key` uses."""
        end = len(self.tables.channels) // len(self.topology.wiring)
        block = self.blocks.get(key, range(end, end))
        if len(block) < count:
            start = block.start if block.stop == end else end
            block = self.blocks[key] = range(start, start + count)
            self._add_channels(block.stop - end)
        return block.start

    def _add_channels(self, more: int) -> None:
        """Give each link so many more. Those that it has keep their numbers."""
        wiring, settings = self.topology.wiring, self.settings
        if len(self.tables.channels) // len(wiring) + more > MOST_CHANNELS:
            raise InputError(
                f"this needs over {MOST_CHANNELS:,} virtual channels on a link; "
                "use fewer priorities, weights and timed faults, or the flow model",
                "link_model",
            )
        added = np.zeros((more, len(wiring)), tables.CHANNEL)
        added["waiting"] = NONE
        round_trip_bytes = np.ceil(2 * wiring.latency * wiring.bandwidth)
        added["credit"] = settings.buffer or round_trip_bytes + 2 * settings.size
        channels = np.concatenate([self.tables.channels, added.ravel()], dtype=tables.CHANNEL)
        self.tables = self.tables._replace(channels=channels)

    def _turns(self, links: Table) -> Ints:
        """Under round robin, each link has an entry for its own chip, and one for each link into that."""
        if self.settings.arbitration != "round_robin":
            return np.empty(0, np.int64)
        wiring = self.topology.wiring
        order = np.argsort(wiring.target, kind="stable")
        links["input"] = order.argsort() - wiring.target[order].searchsorted(wiring.target)
        inputs = np.bincount(wiring.target[wiring.present], minlength=wiring.nodes)
        starts = starts_of(1 + inputs[wiring.source])
        links["first_turn"] = starts[:-1]
        return np.zeros(starts[-1], np.int64)
