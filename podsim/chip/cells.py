"""The compiled clock of a systolic array: what every register does in every cycle.

An empty operand register holds NaN, and a cell is busy when it has both operands. These loops know
nothing of the closed form but when each tile starts; they count what they see happen.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from podsim.chip.systolic import TileTiming
from podsim.compiled import helper, kernel

Values = NDArray[Any]

EMPTY = np.nan
BUSY, INPUT_READS, WEIGHT_READS = range(3)
"""The entries of `Machine.tally`."""


class Machine(NamedTuple):
    """An array's registers (`inputs` to `sums`), and the memory around it."""

    a: Values
    b: Values
    product: Values
    inputs: Values
    weights: Values
    spare: Values
    """Where weight-stationary weights are loaded: `weights` itself, unless they are double-buffered."""
    sums: Values
    tally: NDArray[np.int64]
    double_buffer: bool
    bf16_sums: bool


@kernel
def weight_stationary(machine: Machine, schedule: TileTiming, start: int, stop: int) -> None:
    """Run the cycles from `start` up to `stop`, counted from 0."""
    a, b, product, inputs, weights, spare, sums, tally, double_buffer, bf16_sums = machine
    (m, k), n, (rows, columns) = a.shape, b.shape[1], sums.shape
    across = -(-n // columns)
    input_belt, sum_belt = _belt(inputs, stop - start), _belt(sums, (stop - start) * columns)
    for cycle in range(start, stop):
        inputs = _move_right(input_belt, stop - 1 - cycle, rows, columns)
        sums = _move_down(sum_belt, stop - 1 - cycle, rows, columns, 0.0)
        for tile in _in_flight(schedule, cycle):
            top, left = tile // across * rows, tile % across * columns
            age = cycle - tile * schedule.period
            if age < rows + double_buffer * columns:
                tally[WEIGHT_READS] += _load(spare, b, top, left, age, double_buffer)
            age -= rows
            if double_buffer:  # Each cell changes weight as the tile's first input reaches it.
                for i in _lanes(age, columns, rows):
                    weights[i, age - i] = spare[i, age - i]
            for i in _lanes(age, m, min(rows, k - top)):
                inputs[i, 0] = a[age - i, top + i]
                tally[INPUT_READS] += 1

        tally[BUSY] += _multiply_add(inputs.reshape(-1), weights.reshape(-1), sums.reshape(-1))
        if bf16_sums:
            _round_to_bf16(sums.reshape(-1))

        for tile in _in_flight(schedule, cycle):  # Sums leave the last row for the accumulators.
            left, age = tile % across * columns, cycle - tile * schedule.period - (2 * rows - 1)
            for j in _lanes(age, m, min(columns, n - left)):
                product[age - j, left + j] += sums[rows - 1, j]
                if bf16_sums:
                    _round_to_bf16(product[age - j, left + j : left + j + 1])
    _keep(input_belt, machine.inputs)
    _keep(sum_belt, machine.sums)


@kernel
def output_stationary(machine: Machine, schedule: TileTiming, start: int, stop: int) -> None:
    """Run the cycles from `start` up to `stop`, counted from 0."""
    a, b, product, inputs, weights, _, sums, tally, _, bf16_sums = machine
    (m, k), n, (rows, columns) = a.shape, b.shape[1], sums.shape
    across = -(-n // columns)
    input_belt, weight_belt = _belt(inputs, stop - start), _belt(weights, (stop - start) * columns)
    for cycle in range(start, stop):
        inputs = _move_right(input_belt, stop - 1 - cycle, rows, columns)
        weights = _move_down(weight_belt, stop - 1 - cycle, rows, columns, EMPTY)
        for tile in _in_flight(schedule, cycle):
            top, left = tile // across * rows, tile % across * columns
            age = cycle - tile * schedule.period
            for i in _lanes(age, k, min(rows, m - top)):
                inputs[i, 0] = a[top + i, age - i]
                tally[INPUT_READS] += 1
            for j in _lanes(age, k, min(columns, n - left)):
                weights[0, j] = b[age - j, left + j]
                tally[WEIGHT_READS] += 1
            for i in _lanes(age, columns, rows):  # The cells that the tile's first operands reach.
                sums[i, age - i] = 0

        tally[BUSY] += _multiply_add(inputs.reshape(-1), weights.reshape(-1), sums.reshape(-1))
        if bf16_sums:
            _round_to_bf16(sums.reshape(-1))

        for tile in _in_flight(schedule, cycle):  # The cells that its last operands reach are done.
            top, left = tile // across * rows, tile % across * columns
            age = cycle - tile * schedule.period - (k - 1)
            for i in _lanes(age, min(columns, n - left), min(rows, m - top)):
                product[top + i, left + age - i] = sums[i, age - i]
    _keep(input_belt, machine.inputs)
    _keep(weight_belt, machine.weights)


@helper
def _in_flight(schedule: TileTiming, cycle: int) -> range:
    """The tiles that have started and not finished, oldest first."""
    oldest = max(0, (cycle - schedule.span) // schedule.period + 1)
    return range(oldest, min(schedule.tiles, cycle // schedule.period + 1))


@helper
def _lanes(age: int, length: int, width: int) -> range:
    """The skew: which of `width` lanes carry something, if lane i carries `length` items from age i."""
    return range(max(0, age - length + 1), min(width, age + 1))


@helper
def _belt(registers: Values, room: int) -> Values:
    """Registers laid out after some room. A window that slides back over them moves them without copying."""
    belt = np.empty(room + registers.size, registers.dtype)
    _copy(registers.reshape(-1), belt[room:], 0, registers.size)
    return belt


@helper
def _keep(belt: Values, registers: Values) -> None:
    """Take the registers off a belt whose window has reached the start."""
    _copy(belt, registers.reshape(-1), 0, registers.size)


@helper
def _move_right(belt: Values, cycles_left: int, rows: int, columns: int) -> Values:
    registers = belt[cycles_left : cycles_left + rows * columns].reshape(rows, columns)
    for i in range(rows):
        registers[i, 0] = EMPTY
    return registers


@helper
def _move_down(belt: Values, cycles_left: int, rows: int, columns: int, top: float) -> Values:
    registers = belt[cycles_left * columns : (cycles_left + rows) * columns].reshape(rows, columns)
    for j in range(columns):
        registers[0, j] = top
    return registers


@helper
def _load(cells: Values, b: Values, top: int, left: int, age: int, skewed: bool) -> int:
    """Shift a tile's weights down by one row, last row first, and return how many were read.

    When `skewed`, each column starts a cycle after the one before, just behind the previous tile's
    first inputs, so that no weight is overwritten before its cell has taken it.
    """
    rows, columns = cells.shape
    first, reads = max(0, age - rows + 1) if skewed else 0, 0
    for i in range(min(age, rows - 1), 0, -1):
        _copy(cells[i - 1], cells[i], first, min(columns, age - i + 1) if skewed else columns)
    for j in range(first, min(columns, age + 1) if skewed else columns):
        row = top + rows - 1 - (age - skewed * j)
        inside = row < b.shape[0] and left + j < b.shape[1]
        cells[0, j] = b[row, left + j] if inside else EMPTY
        reads += inside
    return reads


@helper
def _multiply_add(inputs: Values, weights: Values, sums: Values) -> np.int32:
    busy = np.int32(0)  # As narrow as the values, so that the loop vectorises well.
    for j in range(len(sums)):
        ready = (inputs[j] == inputs[j]) & (weights[j] == weights[j])  # False for NaN.
        before, term = sums[j], inputs[j] * weights[j]
        sums[j] = before + term if ready else before
        busy = np.int32(busy + ready)
    return busy


@helper
def _copy(source: Values, target: Values, start: int, stop: int) -> None:
    """Numba's slice assignment is slower, both to compile and to run."""
    for j in range(np.uint64(start), np.uint64(max(start, stop))):
        target[j] = source[j]


@helper
def _round_to_bf16(values: Values) -> None:
    """Keep the upper half of each fp32, rounded to the nearest, with ties to even."""
    bits = values.view(np.uint32)
    for j in range(len(bits)):
        bits[j] = (bits[j] + 0x7FFF + (bits[j] >> 16 & 1)) & 0xFFFF0000
