"""The Python face of the flow engine. It owns the tables that the compiled loop works on."""

import math
import weakref
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from podsim.arrays import NONE, Bools, Floats, Ints
from podsim.fabric.calendar import Calendar
from podsim.fabric.flow import changing, engine, packing, tables
from podsim.fabric.recording import CHANGE
from podsim.fabric.seam import Holds
from podsim.fabric.stages.changing import ChangingFabric
from podsim.fabric.stages.fabric import CHANGES_A_BATCH
from podsim.fabric.stages.tables import GROWING, RowCounts
from podsim.fabric.tasks import Tasks
from podsim.network.symmetry import Symmetry
from podsim.network.traffic.demand import Hubs, Traffic

if TYPE_CHECKING:
    from podsim.fabric.flow.dense.stepping import DenseStepper

RATE_BITS = 44  # Sums of rates then fit a float exactly.


class FlowFabric(ChangingFabric):
    growing = GROWING | {
        # Each list of users has up to twice the room that it needs, and has left as much again behind.
        "users": (tables.USER, "uses", 4),
        "uses": (tables.USE, "uses", 1),
        "flows": (tables.FLOW, "flows", 1),
        "trails": (tables.TRAIL, "timers", 1),
        "starts": ("i8", "members", 1),
        "runs": (tables.RUN, "runs", 1),
        "switched": ("u4", "flows", 1),
        "rising": ("u4", "flows", 1),
    }

    def __init__(
        self, symmetry: Symmetry, hbm_rate: float | None, tolerance: float, on_pause: Callable[[int], None]
    ) -> None:
        super().__init__(len(symmetry.links), on_pause)
        self.symmetry, self.shares_hbm, self.tolerance = symmetry, bool(hbm_rate), tolerance
        capacities = symmetry.bandwidth
        if hbm_rate:
            capacities = np.append(capacities, np.full(len(symmetry.chips), hbm_rate))
        # The grain follows from the pod alone, so that rates do not depend on what else is modelled.
        chip = symmetry.topology.chip
        fastest = max(symmetry.bandwidth.max(), chip.hbm.rate if chip else 1.0)
        grain = 2.0 ** (math.frexp(fastest)[1] - RATE_BITS)
        self.tables = _empty_tables(capacities, len(symmetry.links), grain)
        self.nominal = self.tables.resources["capacity"].copy()
        self.closed_trails = bytearray()
        self.tasks = Tasks(weakref.proxy(self))  # A cycle would hold all the tables until a collection.
        self.new_timers(tables.STEP, 0, 1)

    @cached_property
    def stepper(self) -> "DenseStepper":
        # Most runs have no dense exchange, and need not load its kernels.
        from podsim.fabric.flow.dense.stepping import DenseStepper

        stepper = DenseStepper(self.nominal, self.symmetry.latency, self.tolerance)
        stepper.set_speeds(self.tables.speeds)
        return stepper

    def open(self, traffic: Traffic, least_time: int) -> int:
        run = super().open(traffic, least_time)
        if traffic.hubs:
            self.stepper.open(self.tables, traffic, self.rows[run], least_time)
            if more := len(self.stepper.tiers) - len(self.tables.tiers):
                added = np.zeros((more, len(self.tables.resources)), tables.TIER)
                self.tables = self.tables._replace(
                    tiers=np.concatenate([self.tables.tiers, added], dtype=tables.TIER)
                )
        return run

    def write(self, traffic: Traffic) -> RowCounts:
        packed = self._packed(traffic)
        at = self.reserve(packed.rows())
        packing.write(self.tables, packed, at)
        if traffic.hubs:
            self.new_timers(tables.EXCHANGED, at.members, len(traffic.chips))
        return at

    def run_until(self, until: int) -> int:
        state = self.tables.state[0]
        if state["is_step_due"] and not self.tables.switched[0]:
            state["is_step_due"] = False
            self.stepper.take_step(self.tables, self.now)
        return engine.advance(self.tables, self.tasks.tables, until)

    def set_speeds(self, speeds: Floats, avoided: Bools) -> None:
        if "stepper" in vars(self):
            self.stepper.interrupt(self.tables, self.now)
            self.stepper.set_speeds(speeds)
            self._record()
        state, links = self.tables.state[0], np.flatnonzero(speeds != self.tables.speeds)
        self.tables.speeds[:], state["effort"] = speeds, 0
        capacities = np.ceil(self.nominal[: self.links] * speeds / state["grain"]) * state["grain"]
        changing.set_capacities(self.tables, links, capacities)
        engine.advance(self.tables, self.tasks.tables, self.now)

    def reroute(self, run: int, traffic: Traffic) -> None:
        if traffic.hubs:
            self.stepper.run_at(self.rows[run]).go_on_with(traffic.hubs)
        else:
            super().reroute(run, traffic)

    def unsent(self, run: int) -> Hubs | None:
        return self.stepper.unsent(self.rows[run])

    def stop_flows(self, flows: Ints) -> Floats:
        return changing.stop(self.tables, flows)

    def write_flows(self, traffic: Traffic, connections: Ints) -> tuple[int, Ints]:
        packed = self._packed(traffic)
        rows, counts = packed.rows(), packed.staged.connections.routes.counts
        at = self.reserve(RowCounts(flows=rows.flows, uses=rows.uses, timers=rows.flows))
        packing.write_flows(self.tables, packed, at)
        self.tables.flows["connection"][at.flows :][: rows.flows] = connections.repeat(counts)
        return at.flows, counts

    def resume_flows(self, flows: Ints, sizes: Floats, earlier: Ints) -> None:
        changing.resume(self.tables, flows, sizes, earlier)

    def _packed(self, traffic: Traffic) -> packing.Packed:
        packed, connections = packing.Packed.of(traffic, self.shares_hbm), traffic.connections
        sprays = (traffic.routed_on or self.symmetry.topology).sprays
        return packed.sprayed() if sprays and len(connections.rates) > len(connections.sources) else packed

    def task_runner(self) -> Tasks:
        return self.tasks

    def close(self, run: int) -> None:
        super().close(run)
        at, count = self.rows[run], len(self.traffic[run].chips)
        self.closed_trails += self.tables.trails[at.timers : at.timers + count].tobytes()

    def holds(self) -> Holds:
        trails = np.frombuffer(self.closed_trails, tables.TRAIL)
        return Holds(*(trails[name] for name in Holds._fields))


def _empty_tables(capacities: Floats, links: int, grain: float) -> tables.FlowTables:
    state = np.zeros(1, tables.STATE)
    state["grain"], state["links"], state["step_start"] = grain, links, NONE
    state["top_priority"] = tables.NO_PRIORITY
    resources = np.zeros(len(capacities), tables.RESOURCE)
    resources["level"], resources["full_since"] = np.inf, NONE
    resources["capacity"] = resources["spare"] = resources["recorded_spare"] = (
        np.ceil(capacities / grain) * grain
    )
    return tables.FlowTables(
        state=state,
        calendar=Calendar.empty(),
        resources=resources,
        speeds=np.ones(links),
        backgrounds=np.zeros(len(resources), tables.BACKGROUND),
        tiers=np.zeros((0, len(resources)), tables.TIER),
        heap=np.empty(len(resources), tables.HEAP),
        changes=np.empty(2 * links + CHANGES_A_BATCH, CHANGE),
        touched=np.zeros(len(resources) + 1, np.uint32),
        tied=np.zeros(len(resources) + 1, np.uint32),
        **FlowFabric.empty_tables(),
    )
