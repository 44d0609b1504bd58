"""The time that podsim gives each operation of a profile, alone on a slice."""

from collections.abc import Hashable
from functools import cache

import numpy as np

from podsim.arrays import Ints
from podsim.chip import Cost
from podsim.chip.cost import roofline
from podsim.clock import TICKS
from podsim.fabric import LINK_MODELS
from podsim.inputs.errors import InputError
from podsim.network import Torus
from podsim.network.placement.placing import Placement
from podsim.program import Program, Transfer, walk
from podsim.simulation.history import History
from podsim.simulation.runner import Scripts, simulate
from podsim.steps.context import Context
from podsim.steps.host import host_copy
from podsim.workloads.hlo.analyse.devices import ModuleDevices
from podsim.workloads.hlo.analyse.fusion import fuse, is_computed
from podsim.workloads.hlo.analyse.ragged import RaggedSizes
from podsim.workloads.hlo.analyse.values import COLLECTIVES
from podsim.workloads.hlo.cost import library
from podsim.workloads.hlo.cost.attention import AttentionCall
from podsim.workloads.hlo.cost.fused import FusedCosts
from podsim.workloads.hlo.lower.exchanges import Exchanges
from podsim.workloads.hlo.parse.groups import spelling
from podsim.workloads.hlo.parse.shapes import HBM
from podsim.workloads.hlo.parse.syntax import MALFORMED
from podsim.workloads.profile.operations import HOST_KINDS, ProfiledOp


def chips_by_id(context: Context) -> Ints:
    """The chip of each device as JAX numbers them: a chip's own devices first, and then along x, y and z."""
    topology, ranks = context.placement.own_topology, context.ranks
    chips = ranks.reshape(topology.shape).T.ravel() if isinstance(topology, Torus) else ranks
    return chips.repeat(context.chip.devices)


def has_mesh(placement: Placement) -> bool:
    """Whether the user gave logical axes, even under the names of the physical ones."""
    is_reordered = bool(placement.factors) or bool((np.diff(placement.grid.ravel()) != 1).any())
    return is_reordered or placement.names != tuple(placement.topology.physical_axes)


class Predictor:
    """`cores` is how many times over an event's FLOPs and bytes are a whole device's."""

    def __init__(self, context: Context, cores: int = 1) -> None:
        if context.placement.own_topology.slices > 1:
            raise InputError("a profile is held against one slice; remove `slices`")
        self.context, self.cores = context, cores
        self.device = context.chip.device.without_step_losses
        self.chips = _chips_by_place(context)
        self.fused = FusedCosts(self.device)
        self._simulated: dict[Hashable, float] = {}
        self._exchanges = cache(self._make_exchanges)
        self.seconds, self.program, self.cost = cache(self._seconds), cache(self._program), cache(self._cost)

    def place_of(self, number: int) -> int:
        """The place in the program's mesh of the device with that id in JAX."""
        chips = chips_by_id(self.context)
        if number >= len(chips):
            raise InputError(
                f"the profile has a device {number}, and {self.context.topology} has only {len(chips)}; "
                "give the slice that it ran on"
            )
        return int(np.flatnonzero(self.chips == chips[number])[number % self.context.chip.devices])

    def groups(self, op: ProfiledOp) -> list[list[int]]:
        """The places that run a predicted collective together. Empty for anything else."""
        if op.kind in (*HOST_KINDS, "permute") or not op.instruction:
            return []
        opcode, devices = op.opcode.removesuffix("-start"), self._exchanges_for(op).devices
        return [group for ids in devices.groups(opcode, op.instruction) for group in ids.tolist()]

    def simulate(self, program: Program) -> History:
        return simulate(self.context.patterns, Scripts(program, {}), LINK_MODELS["flow"].parse({}))

    def _seconds(self, op: ProfiledOp) -> float | None:
        """An operation's predicted time, or None if the profile says too little of it."""
        if not op.is_transfer:
            return cost.seconds if (cost := self.cost(op)) else None
        if not (program := self.program(op)):
            return None
        key = tuple(each.key if isinstance(each, Transfer) else each for each, *_ in walk(program))
        if key not in self._simulated:
            self._simulated[key] = self.simulate(program).time / TICKS
        return self._simulated[key] or None

    def _program(self, op: ProfiledOp) -> Program:
        """What a transfer puts on the links or on PCIe. Empty if its groups or its size are not known."""
        if op.kind in HOST_KINDS:
            # A slice or an update moves only its own part of the array on the host.
            size = max((each.bytes for each in op.inputs + op.outputs if each.space == HBM), default=0)
            if op.is_done or not self.context.chip.host.pcie:
                return ()
            size *= self.context.chip.devices
            return host_copy(self.context, size, op.name, "offload" if op.kind == "offload" else "reload")
        if not (op.instruction and op.opcode.removesuffix("-start") in COLLECTIVES):
            return ()
        if spelling(op.instruction) == "{}" and op.instruction.get("use_global_device_ids") == "true":
            return ()
        exchanges = self._exchanges_for(op)
        try:
            flat = op.alone()
            exchanges.ragged.add(flat)
            value = next(each for each in flat.values if each.opcode in COLLECTIVES)
            return exchanges.transfers(value, op.name, exchanges.devices.all)
        except InputError as error:
            raise InputError(f"{op.name} cannot run on {self.context.topology}: {error.message}") from None
        except MALFORMED:
            return ()

    def _exchanges_for(self, op: ProfiledOp) -> Exchanges:
        return self._exchanges(has_partitions=bool(op.instruction and op.instruction.get("channel_id")))

    def _make_exchanges(self, has_partitions: bool) -> Exchanges:
        """A profile does not say how the devices divide into replicas and partitions, but few use both."""
        count, per_chip = len(self.chips), self.context.chip.devices
        counts = (1, count) if has_partitions else (count, 1)
        devices = ModuleDevices(self.context, *counts, self.chips[None], per_chip)
        return Exchanges(devices, RaggedSizes(devices, None))

    def _cost(self, op: ProfiledOp) -> Cost | None:
        if not op.instruction or op.kind in ("prefetch", "send") or "megacore" in op.label.category:
            return None
        if op.opcode == "fusion":
            return self._by_totals(op)
        try:
            kernel = next(
                each for each in fuse(op.alone().values, final=True) if each.root.opcode == op.opcode
            )
            if is_computed(kernel.root):
                return self.fused.of_kernel(kernel)
            described = library.describe(kernel.root, {})
            # An event's name leaves out an attention kernel's mask.
            if described and not isinstance(described[0], AttentionCall):
                return described[0].cost(self.device)
        except (StopIteration, *MALFORMED):
            pass
        return self._by_totals(op) if op.label.flops else None

    def _by_totals(self, op: ProfiledOp) -> Cost | None:
        """A profile omits the body of a fusion, but has XLA's count of its FLOPs and of all its bytes."""
        flops, arrays = (op.label.flops or 0) * self.cores, op.inputs + op.outputs
        moved = float(sum(each.stored for each in arrays if each.space == HBM))
        if op.label.bytes:  # It may read only a slice of an operand.
            on_chip = sum(each.stored for each in arrays if each.space != HBM)
            moved = min(moved, max(0.0, op.label.bytes * self.cores - on_chip))
        if op.kind == "fusion":
            return roofline(self.device, Cost(vector_ops=flops, hbm_bytes=moved))
        if not (flops and op.instruction and any(each.elements for each in op.inputs)):
            return None
        dtype = library.likely_format(op.inputs, op.instruction)
        return library.Totals(flops, moved, dtype=dtype).cost(self.device)


def _chips_by_place(context: Context) -> Ints:
    """The chip at each place of the program's mesh: by the logical axes or, with none, in order of id."""
    placement = context.placement
    if not has_mesh(placement.alone()):
        return chips_by_id(context)
    return placement.grid.ravel().repeat(context.chip.devices // placement.per_chip)
