"""What an event stands for, from the line of HLO that names it."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from podsim.inputs.errors import InputError
from podsim.workloads.hlo.analyse.flatten import flatten
from podsim.workloads.hlo.analyse.supplied import SuppliedFigures
from podsim.workloads.hlo.analyse.values import PRODUCTS, Flat
from podsim.workloads.hlo.parse.shapes import HOST, Array, Shape, arrays_of, parse_shape
from podsim.workloads.hlo.parse.syntax import MALFORMED, Computation, Instruction, Module, parse_instruction
from podsim.workloads.profile.events import Label

# By XLA's words for them in an opcode, a name or a category. Where one holds another, the longer is first.
COLLECTIVE_KINDS = {
    "reduce-scatter": "reduce_scatter",
    "all-reduce": "all_reduce",
    "all-gather": "all_gather",
    "all-to-all": "all_to_all",
    "collective-permute": "permute",
    "collective-broadcast": "broadcast",
    "collective-reduce": "reduce",
    "async-collective": "collective",
}
HOST_KINDS = ("offload", "reload")
CONTAINERS = ("while", "conditional", "call")
"""Their events span those of the operations inside them."""
_WRAPPERS = ("async-start", "async-done", "call-start", "call-done", "fusion", "")


@dataclass(frozen=True, eq=False)
class ProfiledOp:
    """An operation in a profile. With no `instruction`, only its name is known."""

    label: Label
    name: str
    instruction: Instruction | None = None
    operands: tuple[Shape, ...] = ()

    @classmethod
    def of(cls, label: Label) -> Self:
        try:
            instruction = parse_instruction(label.text)
            has_types = instruction.opcode not in ("constant", "parameter")
            types = re.sub(r"%[\w.#-]+", "", instruction.arguments) if has_types else ""
            operands = parse_shape(f"({types})")
        except (InputError, *MALFORMED):
            return cls(label, label.text.partition(" = ")[0].strip("% "))
        assert isinstance(operands, tuple)
        return cls(label, instruction.name, instruction, operands)

    @property
    def opcode(self) -> str:
        return self.instruction.opcode if self.instruction else ""

    @cached_property
    def is_container(self) -> bool:
        return (self.opcode or self.name.partition(".")[0]) in CONTAINERS

    @cached_property
    def is_start(self) -> bool:
        return self.opcode.endswith("-start")

    @cached_property
    def is_done(self) -> bool:
        return self.opcode.endswith("-done")

    @cached_property
    def inputs(self) -> list[Array]:
        return list(arrays_of(self.operands))

    @cached_property
    def outputs(self) -> list[Array]:
        """The arrays that it makes. For an asynchronous start, they are those that its done will give."""
        shape = self.instruction.shape if self.instruction else ()
        if self.is_start and self.opcode != "all-reduce-start" and isinstance(shape, tuple):
            shape = shape[:1] if self.opcode == "copy-start" else shape[1:2]
        return list(arrays_of(shape))

    @cached_property
    def kind(self) -> str:
        """As the same work has in a run's operations, or else `custom` or `prefetch`."""
        opcode, category = self.opcode, self.label.category
        words = f"{self.name} {category}" if opcode in _WRAPPERS else opcode
        if kind := next((kind for word, kind in COLLECTIVE_KINDS.items() if word in words), None):
            return kind
        leaves, arrives = (any(each.space == HOST for each in side) for side in (self.outputs, self.inputs))
        if leaves or arrives:
            return "offload" if leaves else "reload"
        if opcode.startswith(("send", "recv")):
            return "send"
        if self.is_start or self.is_done:
            return "prefetch"
        if opcode in PRODUCTS or "convolution" in category or "kind=kOutput" in self.label.text:
            return "matmul"
        if opcode in ("custom-call", ""):
            return "attention" if re.search("splash|flash|attention|^RPA", self.name) else "custom"
        return "copy" if opcode in ("copy", "reshape", "transpose") else "fusion"

    @cached_property
    def is_transfer(self) -> bool:
        return self.kind in (*COLLECTIVE_KINDS.values(), *HOST_KINDS)

    def among_all(self, devices: int) -> Self:
        """A wrapped gather or scatter names no groups, but its shapes may show that it spans every device."""
        is_wrapped = self.opcode in _WRAPPERS and self.kind in ("all_gather", "reduce_scatter")
        if not (self.instruction and is_wrapped and self.inputs and self.outputs):
            return self
        before, after = self.inputs[0], self.outputs[0]
        part, whole = (before, after) if self.kind == "all_gather" else (after, before)
        if whole.elements != part.elements * devices:
            return self
        opcode, groups = self.kind.replace("_", "-"), f", replica_groups=[1,{devices}]<=[{devices}]"
        plain = replace(self.instruction, opcode=opcode, shape=after, attributes=groups)
        return replace(self, instruction=plain, operands=(before,))

    def alone(self) -> Flat:
        """Its values, in a program of nothing else."""
        assert self.instruction
        names = [f"operand.{index}" for index in range(len(self.operands))]
        parameters = [
            Instruction(name, shape, "parameter", str(index), "", line=1)
            for index, (name, shape) in enumerate(zip(names, self.operands, strict=True))
        ]
        own = replace(self.instruction, arguments=", ".join(names))
        entry = Computation("alone", [*parameters, own], own.name)
        return flatten(
            entry, Module("alone", {}, entry, "", scheduled=True, for_tpu=True), SuppliedFigures({})
        )
