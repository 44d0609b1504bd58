"""Working out the integers that steer a program: loop counts, branches, and offsets by device."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator

import numpy as np

from podsim.arrays import Ints
from podsim.workloads.hlo.analyse.arithmetic import compute
from podsim.workloads.hlo.analyse.devices import ModuleDevices
from podsim.workloads.hlo.analyse.values import Value

MOST_ROUNDS = 20_000
"""The most rounds of a loop that are followed one by one, times those of the loops around it."""
MOST_INTEGERS = 2**22
"""The largest array that is worked out, over all devices."""


class Integers:
    """What a program's integers are, outside any loop or in one round of each loop around.

    They may follow from constants, the device's id and counters. Those that depend on data are None.
    """

    def __init__(self, devices: ModuleDevices, most_rounds: int = MOST_ROUNDS) -> None:
        self.devices, self.most_rounds = devices, most_rounds
        self.known: dict[Value, Ints | None] = {}

    def of(self, wanted: Value) -> Ints | None:
        """An array whose first axis is the device, as in `arithmetic`."""
        stack = [wanted]
        while stack:
            value = stack.pop()
            if value in self.known:
                continue
            if not self._is_small_integer(value):
                self.known[value] = None
            elif missing := [each for each in _needs(value) if each not in self.known]:
                stack += [value, *missing]
            else:
                self.known[value] = self._work_out(value)
        return self.known[wanted]

    def branch(self, conditional: Value) -> Ints | None:
        """The branch that each device takes. XLA takes the last for an index that is out of range."""
        index, last = self.of(conditional.operands[0]), len(conditional.calls) - 1
        return None if index is None else np.where((index >= 0) & (index <= last), index, last)

    def rounds(self, loop: Value, times: int) -> Iterator[Integers]:
        """The integers in each round of a loop."""
        body, state = loop.calls[1].flat, list(map(self.of, loop.operands))
        for _ in range(times):
            inside = Integers(self.devices, self.most_rounds // times)
            inside.known.update(zip(body.parameters, state, strict=True))
            yield inside
            state = list(map(inside.of, body.outputs))

    def trip_count(self, loop: Value) -> int | None:
        """As stated, or that of a loop which adds a fixed step to a counter, up to a fixed limit."""
        if stated := re.search(r"known_trip_count\W+n\W+(\d+)", loop.instruction.attributes):
            return int(stated[1])
        condition, body = (call.flat for call in loop.calls)
        test = condition.outputs[0].source
        if test.opcode != "compare":
            return None
        written = test.instruction.get("direction")
        mirrored = written.translate(str.maketrans("LG", "GL"))
        for direction, (counter, limit) in ((written, test.operands), (mirrored, test.operands[::-1])):
            if counter.original in condition.parameters:
                index = condition.parameters.index(counter.original)
                start, stop = self._single(loop.operands[index]), self._single(limit)
                step = self._stride(body.outputs[index].original, body.parameters[index])
                if step and start is not None and stop is not None:
                    return _rounds(stop - start, step, direction)
        return None

    def _is_small_integer(self, value: Value) -> bool:
        most = max(1, MOST_INTEGERS // self.devices.count)
        return value.array.is_integer and 0 < value.array.elements <= most

    def _work_out(self, value: Value) -> Ints | None:
        if value.same_as:
            return self.known[value.same_as]
        if caller := _caller(value):
            after = self._after_loop if caller.opcode == "while" else self._after_branch
            return after(caller, value)
        operands = [found for each in value.operands if (found := self.known[each]) is not None]
        return compute(value, operands, self.devices) if len(operands) == len(value.operands) else None

    def _after_loop(self, loop: Value, result: Value) -> Ints | None:
        """A gradient's loop reads the branches that the forward loop has taken from such a result."""
        times = self.trip_count(loop)
        if not times or times > self.most_rounds:
            return None
        (last,) = deque(self.rounds(loop, times), maxlen=1)
        self.known.update(zip(loop.results, map(last.of, loop.calls[1].flat.outputs), strict=True))
        return self.known[result]

    def _after_branch(self, conditional: Value, result: Value) -> Ints | None:
        taken, place = self.branch(conditional), conditional.results.index(result)
        if taken is None:
            return None
        merged = np.zeros((self.devices.count, *result.array.dims), np.int64)
        for branch in np.unique(taken):
            given = self.of(conditional.calls[branch].flat.outputs[place])
            if given is None:
                return None
            merged = np.where((taken == branch).reshape(-1, *(1,) * len(result.array.dims)), given, merged)
        return merged

    def _single(self, value: Value) -> int | None:
        """The integer, if it is known and all devices have the same."""
        found = self.of(value)
        return None if found is None or np.ptp(found) else int(np.max(found))

    def _stride(self, after: Value, before: Value) -> int | None:
        sides = [operand.original for operand in after.operands]
        if after.opcode == "add" and before in sides:
            sides.remove(before)
            return self._single(sides[0])
        if after.opcode == "subtract" and sides[0] is before and (step := self._single(sides[1])):
            return -step
        return None


def _caller(value: Value) -> Value | None:
    """The loop or conditional that `value` is a result of."""
    return value.operands[0] if value.opcode == "part" and value.operands[0].calls else None


def _needs(value: Value) -> list[Value]:
    return [value.same_as] if value.same_as else (_caller(value) or value).operands


def _rounds(gap: int, step: int, direction: str) -> int | None:
    """How often `0 <direction> gap` holds as the left side goes up by `step`. None if it always does."""
    if direction in ("GT", "GE") or (direction == "NE" and step < 0):
        gap, step = -gap, -step
    gap += direction in ("LE", "GE")
    if step < 0 or direction == "EQ" or (direction == "NE" and (gap < 0 or gap % step)):
        return None
    return max(0, -(-gap // step))
