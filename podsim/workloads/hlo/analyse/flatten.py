"""Flattening a computation into a list of values."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from podsim.workloads.hlo.analyse.supplied import SuppliedFigures
from podsim.workloads.hlo.analyse.values import COLLECTIVES, Call, Flat, Fusion, Value
from podsim.workloads.hlo.parse import sends
from podsim.workloads.hlo.parse.shapes import NOTHING, Array, Shape
from podsim.workloads.hlo.parse.syntax import MALFORMED, Computation, Instruction, Module

SHARDING_CALLS = r"Sharding$|SPMD|xla\.sdy\."
# Hints to the compiler, calls that only name or reserve memory, and the marks round a SparseCore's work.
_FREE_CALLS = re.compile(
    rf"{SHARDING_CALLS}|X64(Combine|Split)"
    "|(AssumeGatherIndicesInBound|LayoutConstraint|AllocateBuffer|ConcatBitcast)$"
    "|(Noop|PrepareAsyncCallStart|PrepareAsyncCallDone)$"
)
_CALLS_AS_OPCODES = {"MoveToHost": "to-host", "MoveToDevice": "to-device", "TopK": "topk"}
_DOTS = ("dot-general", "scaled-dot")  # Their further operands are the scales of blocks.

Tree = Any
"""A value, or tuples of them."""


def flatten(computation: Computation, module: Module, figures: SuppliedFigures) -> Flat:
    return _Flattener(module, figures).flatten(computation)


def _leaves(tree: Tree) -> Iterator[Value]:
    if isinstance(tree, Value):
        yield tree
    else:
        for branch in tree:
            yield from _leaves(branch)


class _Flattener:
    def __init__(self, module: Module, figures: SuppliedFigures, caller: str = "") -> None:
        self.module, self.figures, self.caller = module, figures, caller
        self.values: list[Value] = []
        self.started: dict[Value, Tree] = {}
        """For each handle of a TPU's asynchronous collective, its results."""
        self.sent: dict[Instruction, Value] = {}
        """The sends that no receive has yet been matched with."""

    def flatten(self, computation: Computation) -> Flat:
        numbered = {
            each.arguments.strip(): each for each in computation.instructions if each.opcode == "parameter"
        }
        arguments = {key: self._each("parameter", each, each.shape, []) for key, each in numbered.items()}
        outputs = list(_leaves(self._run(computation, arguments, None)))
        self._add("result", computation.instructions[-1], outputs)
        return Flat(self.values, list(_leaves(arguments.values())), outputs)

    def _run(self, computation: Computation, arguments: dict[str, Tree], fusion: Fusion | None) -> Tree:
        known: dict[str, Tree] = {}
        for each in sends.sends_first(computation.instructions):
            each, names = replace(each, caller=self.caller) if self.caller else each, each.operands
            if absent := [name for name in names if name not in known]:
                raise each.error(f"uses {absent[0]}, which is not defined before it; save the dump again")
            try:
                known[each.name] = (
                    arguments[each.arguments.strip()]
                    if each.opcode == "parameter"
                    else self._evaluate(each, [known[name] for name in names], fusion)
                )
            except MALFORMED as cause:
                raise each.blame(cause) from None
        return known[computation.root]

    def _evaluate(self, each: Instruction, operands: list[Tree], fusion: Fusion | None) -> Tree:
        opcode = "dot" if each.opcode in _DOTS else each.opcode
        target = each.get("custom_call_target") if opcode == "custom-call" else ""
        if opcode == "tuple":
            return tuple(operands)
        if opcode == "get-tuple-element":
            return operands[0][int(each.get("index"))]
        if opcode in ("opt-barrier", "add-dependency", "domain") or opcode.endswith("-update"):
            return operands[0]
        if opcode == "copy" and not self.module.scheduled:
            # Until buffers are assigned, a copy only marks where a sharding was asked for.
            return operands[0]
        if opcode == "call":
            outer, self.caller = self.caller, each.op_name or self.caller
            result, self.caller = self._call(each.get("to_apply"), operands, fusion), outer
            return result
        if opcode == "fusion":
            return self._call(each.get("calls"), operands, fusion or Fusion(each))
        if opcode == "conditional":
            return self._branch(each, operands)
        if opcode.endswith("-start"):
            return self._start(each, operands)
        inputs = list(_leaves(operands))
        if opcode == "while":
            return self._loop(each, inputs)
        if opcode in ("send", "recv", "send-done", "recv-done"):
            return self._message(each, inputs)
        if opcode.endswith("-done"):
            return self._each("done", each, each.shape, list(_leaves(operands[0][1])), paired=True)
        if opcode in COLLECTIVES and inputs[0] in self.started:
            return self.started[inputs[0]]
        if _FREE_CALLS.match(target) or opcode == "after-all":
            return self._each("bitcast", each, each.shape, inputs, fusion)
        if target == "AsyncCollectiveStart":
            return self._hand_over(each, operands[0])
        if target == "AsyncCollectiveDone":
            return self._each("done", each, each.shape, inputs)
        return self._operation(_CALLS_AS_OPCODES.get(target, opcode), each, each.shape, inputs, fusion)

    def _computation(self, name: str) -> Computation:
        return self.module.computations[name.strip("% ")]

    def _call(self, name: str, operands: Sequence[Tree], fusion: Fusion | None) -> Tree:
        arguments = {str(number): operand for number, operand in enumerate(operands)}
        return self._run(self._computation(name), arguments, fusion)

    def _apart(self, name: str, arguments: Tree) -> Call:
        """A call that is not inlined."""
        flat = _Flattener(self.module, self.figures, self.caller).flatten(self._computation(name))
        call = Call(flat, list(_leaves(arguments)))
        if len(call.arguments) != len(call.flat.parameters):
            raise ValueError(name)
        return call

    def _loop(self, each: Instruction, state: list[Value]) -> Tree:
        loop = self._add("while", each, state)
        condition, body = loop.calls = tuple(
            self._apart(each.get(key), state) for key in ("condition", "body")
        )
        results = self._each("part", each, each.shape, [loop])
        stages = state, condition.flat.parameters, body.flat.parameters, body.flat.outputs, _leaves(results)
        for start, tested, before, after, result in zip(*stages, strict=True):
            if after.original is before:
                tested.same_as = before.same_as = result.same_as = start
        return results

    def _branch(self, each: Instruction, operands: list[Tree]) -> Tree:
        """A constant or supplied branch is inlined. Others are chosen once the devices are known."""
        names = [each.get("false_computation"), each.get("true_computation")]
        choices = operands[:0:-1]
        if listed := each.get("branch_computations"):
            names, choices = listed.split(","), operands[1:]
        fixed = operands[0].source
        literal = fixed.instruction.arguments if fixed.opcode == "constant" else ""
        indices = {"false": 0, "true": 1} | {str(index): index for index in range(len(names))}
        index = self.figures.find("branches", each, indices.get(literal))
        if index is None:
            conditional = self._add("conditional", each, list(_leaves(operands)))
            conditional.calls = tuple(self._apart(*branch) for branch in zip(names, choices, strict=True))
            for flat, arguments in conditional.calls:
                for parameter, argument in zip(flat.parameters, arguments, strict=True):
                    parameter.same_as = argument
            return self._each("part", each, each.shape, [conditional])
        if index >= len(names):
            raise each.error(f"has no branch {index}; give 0 to {len(names) - 1}")
        return self._call(names[index], [choices[index]], None)

    def _start(self, each: Instruction, operands: list[Tree]) -> Tree:
        """The operands and the result, which is what the matching `done` takes."""
        opcode, first = each.opcode.removesuffix("-start"), len(self.values)
        if name := each.get("calls") or (opcode == "call" and each.get("to_apply")):
            result = self._call(name, operands, Fusion(each) if opcode == "fusion" else None)
        else:
            parts: Any = each.shape
            shape = parts if opcode == "all-reduce" else parts[0 if opcode == "copy" else 1]
            result = self._operation(opcode, each, shape, list(_leaves(operands)), None)
        for value in self.values[first:]:
            value.asynchronous = True
        return (tuple(operands), result)

    def _message(self, each: Instruction, inputs: list[Value]) -> Tree:
        """The send carries the bytes, and the end of a receive waits for its send."""
        if each.opcode == "recv-done" and (send := sends.partner(inputs[0].instruction, self.sent)):
            inputs = [*inputs, self.sent.pop(send)]
        if each.opcode.endswith("-done"):
            return self._each("done", each, each.shape, inputs)
        operation = self._add(sends.opcode(each), each, inputs)
        operation.asynchronous = True
        parts = self._each("part", each, each.shape, [operation])
        if operation.opcode == "send":
            self.sent[each] = parts[-1]
        return parts

    def _hand_over(self, each: Instruction, started: Tree) -> Tree:
        """A TPU repeats a collective in each fusion that runs beside it, on these handles. It counts once."""
        for value in _leaves(started):
            for part in (value, *value.operands) if value.opcode == "part" else (value,):
                part.asynchronous = True
        handles = self._each("bitcast", each, each.shape, [])
        self.started |= dict.fromkeys(_leaves(handles), started)
        return handles

    def _operation(
        self, opcode: str, each: Instruction, shape: Shape, inputs: list[Value], fusion: Fusion | None
    ) -> Tree:
        if isinstance(shape, Array):
            return self._add(opcode, each, inputs, shape, fusion)
        return self._each("part", each, shape, [self._add(opcode, each, inputs, NOTHING, fusion)], fusion)

    def _each(
        self,
        opcode: str,
        each: Instruction,
        shape: Shape,
        inputs: list[Value],
        fusion: Fusion | None = None,
        paired: bool = False,
    ) -> Tree:
        """A value for each array of `shape`. Each uses all of `inputs` or, if `paired`, takes the next."""
        if isinstance(shape, Array):
            return self._add(opcode, each, [inputs.pop(0)] if paired else inputs, shape, fusion)
        return tuple(self._each(opcode, each, part, inputs, fusion, paired) for part in shape)

    def _add(
        self,
        opcode: str,
        each: Instruction,
        inputs: list[Value],
        array: Array = NOTHING,
        fusion: Fusion | None = None,
    ) -> Value:
        value = Value(opcode, each, list(inputs), array, len(self.values), fusion)
        for operand in inputs:
            operand.users.append(value)
        self.values.append(value)
        return value
