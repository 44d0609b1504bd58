"""The work that a device does by itself: kernels, and moves to and from its host."""

from dataclasses import replace
from functools import cached_property
from itertools import chain

import numpy as np

from podsim.arrays import Bools, Floats
from podsim.chip import Cost
from podsim.chip.cost import roofline
from podsim.program import Program, Work
from podsim.steps.host import host_copy
from podsim.workloads.hlo.analyse.devices import ModuleDevices
from podsim.workloads.hlo.analyse.fusion import Kernel, is_computed
from podsim.workloads.hlo.analyse.offload import bytes_moved, leaves_device
from podsim.workloads.hlo.analyse.ragged import RaggedSizes
from podsim.workloads.hlo.analyse.supplied import KernelCost, SuppliedFigures
from podsim.workloads.hlo.analyse.values import ALIASES, COLLECTIVES, PRODUCTS, VIEWS, Value
from podsim.workloads.hlo.cost import library
from podsim.workloads.hlo.cost.attention import AttentionCall, inherited_mask
from podsim.workloads.hlo.cost.fused import Copies, FusedCosts, traffic
from podsim.workloads.hlo.parse.syntax import Module, display_name

_FREE = {*ALIASES, "parameter", "constant"}
_KINDS = {AttentionCall: "attention", library.Grouped: "matmul"}


class LocalWork:
    """Each method takes the devices that are `active`, and gives work for their chips."""

    def __init__(
        self, module: Module, devices: ModuleDevices, figures: SuppliedFigures, ragged: RaggedSizes
    ) -> None:
        self.module, self.devices, self.figures, self.ragged = module, devices, figures, ragged
        self.described: dict[Value, list[library.Described]] = {}

    @cached_property
    def costs(self) -> FusedCosts:
        # JAX names each operation of a backward pass so.
        trains = any("transpose(jvp(" in each.attributes for each in self.module.instructions())
        # What a training step loses to copies and waits is in a TPU's dump already.
        chip = self.devices.spec
        return FusedCosts(chip if trains and not self.module.for_tpu else chip.without_step_losses)

    def recognise(self, value: Value) -> None:
        """Look at an operation before any is timed, as a name for an unknown cost must change no other."""
        is_timed_elsewhere = value.calls or value.opcode in (*COLLECTIVES, "parameter", "result")
        if not (is_timed_elsewhere or is_computed(value)):
            with value.instruction.blamed():
                self.described[value] = library.describe(value, self.ragged.filled)
                if not self.described[value] and bytes_moved(value) is None:
                    self.figures.reserve(value.instruction)

    def of(self, kernel: Kernel, copies: Copies, active: Bools) -> Program:
        root = kernel.root
        if root.opcode == "result":
            left = copies.due + sum(copies.running.values())
            cost = roofline(self.devices.spec, Cost(hbm_bytes=left))
            return self._work("copies", "fusion", [cost], active) if left else ()
        if root in self.described:
            return self._special(root, active)
        if root.opcode == "done":
            copies.finish(root)
        if self._is_free(kernel):
            return ()
        if root.asynchronous and root.opcode in ("copy", "slice", "dynamic-slice"):
            copies.running[root] = traffic(kernel)
            return ()
        real = [value for value in kernel.values if value.opcode not in ALIASES] or kernel.values
        main = next((value for value in real if value.opcode in PRODUCTS), real[0])
        name = display_name(main.fusion.instruction if main.fusion else main.instruction, main.instruction)
        cost = copies.beside(self.costs.of_kernel(kernel), self.devices.spec)
        return self._work(name, "matmul" if kernel.multiplies else "fusion", [cost], active)

    def copying(self, size: int, active: Bools) -> Program:
        """The TensorCore's part in gathering `size` bytes of weights, or scattering as many of gradients."""
        if not (size and self.devices.context.topology.chip and self.costs.chip.training.copies):
            return ()
        cost = roofline(self.devices.spec, Cost(hbm_bytes=self.costs.chip.training.copies * size))
        return self._work("copying weights", "hbm_copy", [cost], active)

    def _is_free(self, kernel: Kernel) -> bool:
        """Whether it only renames data, or works on single numbers, which the scalar unit does."""
        free = _FREE if self.module.scheduled else {*_FREE, "transpose"}  # A choice of layout hides it.
        if self.module.for_tpu:  # Its free reshapes have become bitcasts. The rest move their data.
            free = free - {"reshape"}
        return all(
            value.opcode in free
            or (
                value.array.elements <= 1
                and (value.opcode in VIEWS or all(each.array.elements <= 1 for each in value.operands))
            )
            for value in kernel.values
        )

    def _special(self, value: Value, active: Bools) -> Program:
        """An operation that is not a kernel of XLA's own. The user may have given its cost."""
        name, moved, described = display_name(value.instruction), bytes_moved(value), self.described[value]
        figure = self.figures.find("costs", value.instruction, described or moved)
        if figure is None:
            self.figures.require("costs", value.instruction)
            return ()
        if isinstance(figure, KernelCost):
            if figure.time is not None:
                return self._work(name, "custom", [Cost(seconds=figure.time)], active)
            described = [library.totals(value, figure.flops or 0, figure.hbm_bytes or 0)]
        elif moved is not None:
            context = replace(self.devices.context, chips=self.devices.chips_of(active))
            size = moved * self.devices.per_chip
            return host_copy(context, size, name, "offload" if leaves_device(value) else "reload")
        elif isinstance(described[0], AttentionCall) and described[0].blocks is None:
            described = [self._masked(value, described[0])]
        costs = {each: each.cost(self.costs.chip) for each in set(described)}
        return self._work(
            name, _KINDS.get(type(described[0]), "custom"), [costs[each] for each in described], active
        )

    def _masked(self, value: Value, kernel: AttentionCall) -> AttentionCall:
        """An attention kernel whose own mask is not in the text."""
        others = chain.from_iterable(self.described.values())
        mask = self.figures.find("masks", value.instruction) or inherited_mask(kernel, others)
        if mask is None:
            self.figures.require("masks", value.instruction)
        return kernel.masked(mask) if mask else kernel

    def _work(self, name: str, kind: str, costs: list[Cost], active: Bools) -> Program:
        """`costs` has one entry for all the devices, or one for each. The row shows the slowest's figures."""
        cost = max(costs, key=lambda each: each.seconds)
        work = Work(
            name=name,
            kind=kind,
            chips=self.devices.chips_of(active),
            seconds=self._by_chip([each.seconds for each in costs]),
            hbm_bytes=self._by_chip([each.hbm_bytes for each in costs]) * self.devices.per_chip,
            flops=cost.flops * self.devices.per_chip,
            note=f"{cost.binds}-bound" if cost.hbm_bytes or cost.flops or cost.vector_ops else "",
            detail={"flops": cost.flops, "vector_ops": cost.vector_ops, "hbm_bytes": cost.hbm_bytes},
        )
        return (work,)

    def _by_chip(self, by_device: list[float]) -> float | Floats:
        """A chip's devices run in step, at the pace of the slower."""
        if len(set(by_device)) == 1:
            return by_device[0]
        by_chip = np.zeros(self.devices.context.topology.chips)
        for chips in self.devices.chips:
            np.maximum.at(by_chip, chips, by_device)
        return by_chip
