"""The most HBM that a program holds at once, from the lives of its buffers in program order."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from podsim.workloads.hlo.analyse.fusion import Kernel
from podsim.workloads.hlo.analyse.values import ALIASES, REDUCTIONS, UPDATES, VECTOR_OPS, Flat, Value
from podsim.workloads.hlo.parse.shapes import HBM


@dataclass(eq=False)
class _Buffer:
    """Memory that is held from one kernel to another, both included."""

    size: int
    first: int
    last: int


class Memory:
    """`ahead` holds, for a loop's body, the bytes that it fetches for the next round."""

    def __init__(self, kernels: Mapping[Flat, list[Kernel]], ahead: Mapping[Flat, int], final: bool) -> None:
        self.kernels, self.ahead = kernels, ahead
        # Until layouts are chosen, a transpose need not move anything.
        self.aliases = ALIASES if final else {*ALIASES, "transpose"}

    def of_entry(self, entry: Flat, header: str) -> dict[str, int]:
        """The bytes at the fullest moment, by what they hold. Results reuse donated arguments."""
        donated = _donated(header)
        spare = Counter(
            _size(each) for each in entry.parameters if each.instruction.arguments.strip() in donated
        )
        kept = {each for each in entry.parameters if each.instruction.arguments.strip() not in donated}
        return {
            "arguments": sum(map(_size, entry.parameters)),
            "results and temporaries": self._peak(entry, spare, kept),
        }

    def _peak(self, flat: Flat, spare: Counter[int], kept: set[Value]) -> int:
        """The most that it holds beside its parameters, of which it must not change those that are `kept`.

        `spare` counts the buffers, by size, that are there already for its outputs.
        """
        kernels = self.kernels[flat]
        last_use = self._last_uses(kernels)
        buffers: dict[Value, _Buffer] = {each: _Buffer(0, 0, len(kernels)) for each in flat.parameters}
        inside = np.zeros(len(kernels) + 2, np.int64)  # What the loop or branch at each time holds.
        for time, kernel in enumerate(kernels):
            inputs = [owner for owner in map(self._owner, kernel.inputs) if owner in buffers]
            dying = [each for each in dict.fromkeys(inputs) if last_use[each] == time and each not in kept]
            for value in self._made(kernel):
                if reused := self._reused(value, kernel, dying):
                    dying.remove(reused)
                buffers[value] = buffers[reused] if reused else _Buffer(_size(value), time, time)
                buffers[value].last = max(buffers[value].last, last_use.get(value, time))
            inside[time] = max(
                (self._of_call(kernel.root, call.flat) for call in kernel.root.calls), default=0
            )
        for output in dict.fromkeys(buffers.get(self._owner(each)) for each in flat.outputs):
            if output and spare[output.size] > 0:
                spare[output.size] -= 1
                output.size = 0
        changes = np.zeros_like(inside)
        for buffer in set(buffers.values()):
            changes[buffer.first] += buffer.size
            changes[buffer.last + 1] -= buffer.size
        return int((changes.cumsum() + inside).max())

    def _of_call(self, caller: Value, flat: Flat) -> int:
        """The caller holds the arguments and the results."""
        return self._peak(flat, Counter(map(_size, caller.results)), set()) + self.ahead.get(flat, 0)

    def _owner(self, value: Value) -> Value:
        """The value whose buffer this is a name for."""
        while True:
            if value.opcode == "part" and value.same_as:
                value = value.same_as
            elif value.opcode in self.aliases and value.opcode != "part" and value.operands:
                value = value.operands[0]
            else:
                return value

    def _last_uses(self, kernels: list[Kernel]) -> dict[Value, int]:
        return {self._owner(each): time for time, kernel in enumerate(kernels) for each in kernel.inputs}

    def _made(self, kernel: Kernel) -> list[Value]:
        """The arrays that it writes. The parts of a tuple count as their operation's."""
        if kernel.root.opcode in ("parameter", "part") and not kernel.root.fusion:
            return []
        written = {self._owner(part) for each in kernel.outputs for part in each.results}
        own = {part for each in kernel.values for part in each.results}
        return sorted(written & own, key=lambda each: each.position)

    def _reused(self, value: Value, kernel: Kernel, dying: list[Value]) -> Value | None:
        """The input that `value` is written over, as nothing needs it afterwards."""
        if kernel.root.opcode == "while":
            target = kernel.root.operands[kernel.root.results.index(value)]
        elif value.opcode in UPDATES:
            target = value.operands[0]
        elif value.opcode == "ragged-all-to-all":
            target = value.operands[1]
        elif value.opcode == "all-reduce" or _is_elementwise(kernel):
            return next((each for each in dying if _size(each) == _size(value)), None)
        else:
            return None
        return owner if (owner := self._owner(target)) in dying else None


def _size(value: Value) -> int:
    """An all-reduce that stands for a reduce-scatter needs only its shard."""
    cuts = [user for user in value.users if user.is_rewritten("dynamic-slice", "bitcast")]
    shard = cuts[0] if cuts else value
    return shard.array.stored if value.array.space == HBM else 0


def _is_elementwise(kernel: Kernel) -> bool:
    plain = all(each.opcode in VECTOR_OPS and each.opcode not in REDUCTIONS for each in kernel.values)
    return plain and not kernel.multiplies and kernel.root.opcode != "copy"


def _donated(header: str) -> set[str]:
    """The numbers of the parameters in `input_output_alias` and `buffer_donor`."""
    return set(re.findall(r"\((\d+), \{[\d, ]*\}(?:, \w+-alias)?\)", header))
