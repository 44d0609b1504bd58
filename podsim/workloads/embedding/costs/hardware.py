"""Where lookups run, and how long a phase takes there."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.chip import Chip
from podsim.inputs.errors import InputError
from podsim.program import Unit

Placement = Literal["sparsecore", "tensorcore", "host"]

TENSORCORE_ACCESS = 4.3e-9
"""Seconds for one core to gather a row. From v7x, where 2**22 rows took 18.1 ms
(jax-ml/jax, docs/pallas/tpu/sparsecore)."""
HOST_LAUNCH = 10e-6  # An estimate: a round trip over PCIe, and waking a thread.
SPMEM_BYTES_PER_ID = 12  # An id, its sample and its weight.


class PhaseDemand(NamedTuple):
    """What one phase asks for: scattered rows and lane operations by [core, chip], and bytes by chip."""

    accesses: Floats
    ops: Floats
    memory_bytes: Floats
    pcie_bytes: Floats
    """What must cross to or from the host, if the tables are there."""

    @classmethod
    def none(cls, cores: int, chips: int) -> Self:
        return cls(*np.zeros((2, cores, chips)), *np.zeros((2, chips)))


class PhaseTiming(NamedTuple):
    """Seconds by chip: all of a phase, and how long each resource is needed. They work at once."""

    seconds: Floats
    limits: dict[str, Floats]
    fixed: float


@dataclass(frozen=True)
class LookupUnit:
    """The unit that runs a phase. `access` (seconds a row) and `ops_rate` are those of one core.

    The defaults are an ideal chip, on which work takes no time.
    """

    name: Unit = "sparsecore"
    cores: int = 1
    lanes: int = 1
    access: float = 0.0
    ops_rate: float = math.inf
    memory_rate: float = math.inf
    pcie_rate: float = math.inf
    launch: float = 0.0
    scratch_ids: float = math.inf
    """How many ids a core can sort at once."""
    capacity: float = math.inf
    """The bytes of a chip's HBM, or of a host's DRAM."""

    def needs(self, demand: PhaseDemand) -> tuple[Floats, Floats, Floats]:
        """By chip, the seconds of memory, and of the busiest core's accesses and its operations.

        A host has PCIe in place of the last two.
        """
        memory = demand.memory_bytes / self.memory_rate
        if self.name == "host":
            return memory, demand.pcie_bytes / self.pcie_rate, np.zeros_like(memory)
        return memory, demand.accesses.max(axis=0) * self.access, demand.ops.max(axis=0) / self.ops_rate

    def limits(self, demand: PhaseDemand) -> dict[str, Floats]:
        """How long each chip needs each resource."""
        memory, *others = self.needs(demand)
        return {"pcie" if self.name == "host" else "cores": np.maximum(*others), "memory": memory}

    def time(self, demand: PhaseDemand, hosts: Ints, passes: int) -> PhaseTiming:
        """Each of `passes` pays the fixed cost."""
        limits, fixed = self.limits(demand), passes * self.launch
        if self.name != "host":
            return PhaseTiming(fixed + np.maximum(*limits.values()), limits, fixed)
        # A host's chips take turns on it, but each has its own PCIe link, and those run together.
        memory, pcie = np.bincount(hosts, limits["memory"]), np.zeros(hosts.max() + 1)
        np.maximum.at(pcie, hosts, limits["pcie"])
        share = limits["memory"] / memory[hosts].clip(1e-300)
        seconds = fixed / np.bincount(hosts)[hosts] + np.maximum(memory, pcie)[hosts] * share
        return PhaseTiming(seconds, {"memory": memory[hosts], "pcie": pcie[hosts]}, fixed)


class LookupUnits(NamedTuple):
    """What works on a chip's samples, and what works on its shards."""

    sender: LookupUnit
    owner: LookupUnit


def units_of(chip: Chip, placement: Placement) -> LookupUnits:
    in_hbm = LookupUnit(memory_rate=chip.hbm.rate, capacity=chip.hbm.size)
    if placement == "sparsecore":
        sparsecores = _sparsecores(chip, in_hbm)
        return LookupUnits(sparsecores, sparsecores)
    tensorcore = replace(
        in_hbm,
        name="tensorcore",
        lanes=chip.tile[1],
        access=TENSORCORE_ACCESS / chip.cores,
        ops_rate=chip.vector or math.inf,
        launch=chip.launch,
    )
    if placement == "tensorcore":
        return LookupUnits(tensorcore, tensorcore)
    if chip.host.pcie is None:
        raise InputError(f"no PCIe rate is published for the {chip.name} chip; give the chip's `host.pcie`")
    dram = chip.host.dram
    host = LookupUnit(
        "host", memory_rate=dram.rate, pcie_rate=chip.host.pcie, launch=HOST_LAUNCH, capacity=dram.size
    )
    return LookupUnits(tensorcore, host)


def _sparsecores(chip: Chip, in_hbm: LookupUnit) -> LookupUnit:
    core, elsewhere = chip.sparsecore, "or use `placement: tensorcore` or `host`"
    if core is None:
        raise InputError(
            f"no SparseCore is listed for the {chip.name} chip; describe one under the chip's `sparsecore`, "
            + elsewhere
        )
    if not (core.tiles and core.lanes and core.spmem):
        unknown = ", ".join(name for name in ("tiles", "lanes", "spmem") if getattr(core, name) is None)
        raise InputError(
            f"the {chip.name} chip's SparseCore has no published {unknown}; give these under the chip's "
            f"`sparsecore`, {elsewhere}"
        )
    return replace(
        in_hbm,
        cores=core.count,
        lanes=core.lanes,
        access=core.access / core.tiles,
        ops_rate=core.tiles * core.lanes * (core.clock or chip.mxu.frequency),
        launch=core.launch,
        scratch_ids=core.spmem / SPMEM_BYTES_PER_ID,
    )
