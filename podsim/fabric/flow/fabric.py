"""The Python face of the flow engine. It owns the tables that the compiled loop works on."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from podsim.arrays import NONE, Floats
from podsim.fabric.calendar import Calendar
from podsim.fabric.flow import engine, packing, tables
from podsim.fabric.recording import CHANGE
from podsim.fabric.seam import Holds
from podsim.fabric.stages.fabric import CHANGES_A_BATCH, StagedFabric
from podsim.fabric.stages.tables import GROWING, Rows
from podsim.network.symmetry import Symmetry
from podsim.network.traffic import Traffic

if TYPE_CHECKING:
    from podsim.fabric.flow.dense.stepping import Stepper

RATE_BITS = 44  # Sums of rates then fit a float exactly.


class FlowFabric(StagedFabric):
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
        self.closed_trails = bytearray()
        self.new_timers(tables.STEP, 0, 1)

    @cached_property
    def stepper(self) -> "Stepper":
        # Most runs have no dense exchange, and need not load its kernels.
        from podsim.fabric.flow.dense.stepping import Stepper

        return Stepper(self.tables.resources["capacity"], self.symmetry.latency, self.tolerance)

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

    def write(self, traffic: Traffic) -> Rows:
        packed = packing.Packed.of(traffic, self.shares_hbm)
        if self.symmetry.topology.sprays and len(traffic.connections.rates) > len(
            traffic.connections.sources
        ):
            packed = packed.sprayed()
        at = self.reserve(packed.rows())
        packing.write(self.tables, packed, at)
        if traffic.hubs:
            self.new_timers(tables.EXCHANGED, at.members, len(traffic.chips))
        return at

    def run_until(self, until: int) -> int:
        state = self.tables.state[0]
        if state["is_step_due"]:
            state["is_step_due"] = False
            self.stepper.take_step(self.tables, self.now)
        return engine.advance(self.tables, until)

    def close(self, run: int) -> None:
        super().close(run)
        at, count = self.rows[run], len(self.traffic[run].chips)
        self.closed_trails += self.tables.trails[at.timers : at.timers + count].tobytes()

    def holds(self) -> Holds:
        trails = np.frombuffer(self.closed_trails, tables.TRAIL)
        return Holds(*(trails[name].copy() for name in Holds._fields))


def _empty_tables(capacities: Floats, links: int, grain: float) -> tables.Tables:
    state = np.zeros(1, tables.STATE)
    state["grain"], state["links"], state["step_start"] = grain, links, NONE
    state["top_priority"] = tables.NO_PRIORITY
    resources = np.zeros(len(capacities), tables.RESOURCE)
    resources["level"], resources["full_since"] = np.inf, NONE
    resources["capacity"] = resources["spare"] = resources["recorded_spare"] = (
        np.ceil(capacities / grain) * grain
    )
    return tables.Tables(
        state=state,
        calendar=Calendar.empty(),
        resources=resources,
        backgrounds=np.zeros(len(resources), tables.BACKGROUND),
        tiers=np.zeros((0, len(resources)), tables.TIER),
        heap=np.empty(len(resources), tables.HEAP),
        changes=np.empty(2 * links + CHANGES_A_BATCH, CHANGE),
        touched=np.zeros(len(resources) + 1, np.uint32),
        tied=np.zeros(len(resources) + 1, np.uint32),
        **FlowFabric.empty_tables(),
    )
