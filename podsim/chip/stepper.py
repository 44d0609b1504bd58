"""A real multiply on a systolic array, whose every cycle can be looked at."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from podsim.chip import cells
from podsim.chip.formats import Format, number_format
from podsim.chip.systolic import Counts, SystolicArray
from podsim.inputs.errors import InputError, brief

MAX_ELEMENTS = 2**27
MAX_CELL_CYCLES = 2 * 10**11
"""About two minutes of stepping."""
_CYCLE_OVERHEAD = 400
"""What a cycle costs to step besides its cells, in cells."""
_STRETCH = 2**18
"""Cycles stepped at a time, times the width of the array."""


@dataclass(frozen=True)
class Frame:
    """The array at the end of one cycle. Each grid is rows x columns, with NaN in an empty register."""

    cycle: int
    """From 1. Frame 0 is the empty array."""
    inputs: NDArray[Any]
    weights: NDArray[Any]
    sums: NDArray[Any]
    next_weights: NDArray[Any] | None
    """The second buffer, in a double-buffered weight-stationary array."""
    reads: int
    """The operands that were read from memory in this cycle."""

    @property
    def busy(self) -> NDArray[np.bool_]:
        """The cells that did a multiply-add in this cycle."""
        return np.asarray(~np.isnan(self.inputs) & ~np.isnan(self.weights))


@dataclass(frozen=True)
class SteppedMultiply:
    """The product, in the accumulator's format, and what the array was seen to do."""

    product: NDArray[Any]
    counts: Counts


class Stepper:
    """The multiply `a @ b` on `array`, with the operands rounded to `dtype`.

    Sums are in fp32, or int32 for int8. `accumulate="bf16"` shows what narrower sums would lose.

    >>> stepper = Stepper(SystolicArray(2, 2, "os"), [[1, 2], [3, 4]], [[5, 6], [7, 8]], "int8")
    >>> stepper.run().product.tolist()
    [[19, 22], [43, 50]]
    >>> stepper.frame(2).sums.tolist()
    [[19.0, 6.0], [15.0, 0.0]]
    """

    def __init__(
        self,
        array: SystolicArray,
        a: ArrayLike,
        b: ArrayLike,
        dtype: str = "fp32",
        accumulate: str | None = None,
    ) -> None:
        self.array = array
        self.format = number_format(dtype)
        self.accumulator = _accumulator(self.format, accumulate)
        self.a, self.b = _operand("a", a, self.format), _operand("b", b, self.format)
        (m, k), (depth, n) = self.a.shape, self.b.shape
        if k != depth:
            raise InputError(f"a is {m}x{k} but b is {depth}x{n}; b needs a row for each column of a")
        check_steppable(array, m, k, n)
        self.schedule = array.schedule(m, k, n)

    @property
    def cycles(self) -> int:
        return self.schedule.cycles

    def run(self, progress: Callable[[float], None] = lambda fraction: None) -> SteppedMultiply:
        """Step through every cycle."""
        machine = self._machine()
        self._advance(machine, 0, self.cycles, progress)
        product = machine.product.astype(np.int64) if self.format.is_integer else machine.product
        counts = Counts(self.cycles, machine.sums.size, *machine.tally.tolist())
        return SteppedMultiply(product.astype(self.accumulator.dtype), counts)

    def frame(self, cycle: int) -> Frame:
        """The array after `cycle`, in any order of asking."""
        return next(self.frames(cycle, cycle))

    def frames(self, first: int = 0, last: int | None = None) -> Iterator[Frame]:
        """The frames from `first` to `last`, both included. Default: all."""
        last = self.cycles if last is None else last
        if not 0 <= first <= last <= self.cycles:
            asked = f"cycle {first}" if first == last else f"cycles {first} to {last}"
            raise InputError(f"this multiply has no {asked}; choose from 0 to {self.cycles:,}, in order")
        return self._frames(first, last)

    def _frames(self, first: int, last: int) -> Iterator[Frame]:
        # A tile overwrites every register, so nothing before the last finished one can still be seen.
        _, period, span = self.schedule
        machine = self._machine()
        self._advance(machine, max(0, (first - 1 - span) // period) * period, first - 1)
        buffered = self.array.double_buffer and self.array.dataflow == "ws"
        for cycle in range(first, last + 1):
            machine.tally[:] = 0
            self._advance(machine, max(0, cycle - 1), cycle)
            yield Frame(
                cycle,
                inputs=machine.inputs.copy(),
                weights=machine.weights.copy(),
                sums=machine.sums.copy(),
                next_weights=machine.spare.copy() if buffered else None,
                reads=int(machine.tally[cells.INPUT_READS] + machine.tally[cells.WEIGHT_READS]),
            )

    def finishing_cycles(self) -> NDArray[np.int64]:
        """For each element of the product, the cycle in which it gets its last term."""
        rows, columns = self.array.rows, self.array.columns
        (m, k), n = self.a.shape, self.b.shape[1]
        i, j = np.ogrid[:m, :n]
        if self.array.dataflow == "ws":
            band, age = (k - 1) // rows, 2 * rows + i
        else:
            band, age = i // rows, k + i % rows
        tile = band * math.ceil(n / columns) + j // columns
        return np.asarray(tile * self.schedule.period + age + j % columns)

    def _machine(self) -> cells.Machine:
        grid, dtype = (self.array.rows, self.array.columns), self.a.dtype
        weights = np.full(grid, cells.EMPTY, dtype)
        return cells.Machine(
            self.a,
            self.b,
            product=np.zeros((len(self.a), self.b.shape[1]), dtype),
            inputs=weights.copy(),
            weights=weights,
            spare=weights.copy() if self.array.double_buffer else weights,
            sums=np.zeros(grid, dtype),
            tally=np.zeros(3, np.int64),
            double_buffer=bool(self.array.double_buffer),
            bf16_sums=self.accumulator.name == "bf16",
        )

    def _advance(
        self,
        machine: cells.Machine,
        start: int,
        stop: int,
        progress: Callable[[float], None] = lambda fraction: None,
    ) -> None:
        """Step in short stretches, which keep the belts in cache and let Ctrl-C through."""
        clock = cells.weight_stationary if self.array.dataflow == "ws" else cells.output_stationary
        stretch = math.ceil(_STRETCH / self.array.columns)
        for cycle in range(start, stop, stretch):
            clock(machine, self.schedule, cycle, min(stop, cycle + stretch))
            progress(min(stop, cycle + stretch) / stop)


def check_steppable(array: SystolicArray, m: int, k: int, n: int) -> None:
    """Refuse a multiply that would take too long, or too much memory, to step."""
    counts = array.count(m, k, n)
    if max(m * k, k * n, m * n, counts.cells) > MAX_ELEMENTS:
        problem = f"a matrix or array of more than {MAX_ELEMENTS:,} elements"
    elif counts.cycles * (counts.cells + _CYCLE_OVERHEAD) > MAX_CELL_CYCLES:
        problem = f"{counts.cycles:,} cycles of {counts.cells:,} cells"
    else:
        return
    raise InputError(f"{problem} is too much to step; use a smaller multiply, or only count its cycles")


def _accumulator(operands: Format, name: str | None) -> Format:
    if operands.name == "int32":
        raise InputError("int32 is a format for sums, which arrays do not multiply; use int8")
    choices = ["int32"] if operands.is_integer else ["fp32", "bf16"]
    accumulator = number_format(name or operands.accumulator)
    if accumulator.name not in choices:
        raise InputError(f"cannot sum {operands.name} products in {name}; use {' or '.join(choices)}")
    return accumulator


def _operand(name: str, values: ArrayLike, stored: Format) -> NDArray[Any]:
    """A matrix as the registers hold it: fp32 holds every float format, and fp64 every integer sum."""
    try:
        exact = np.asarray(values).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise InputError(f"{name} is {brief(values)}; give a matrix of real numbers") from None
    if exact.ndim != 2:
        raise InputError(f"{name} has the shape {exact.shape}; give a matrix")
    rounded = stored.round(exact)
    # A value that saturated or became NaN would make the product wrong with nothing to show for it.
    lost = ~(abs(rounded - exact) <= 0.5) if stored.is_integer else np.isnan(rounded)
    if lost.any():
        raise InputError(
            f"{name} holds {exact[lost][0]:g}, which {stored.name} cannot; scale it, or use a wider format"
        )
    return rounded.astype(np.float64 if stored.is_integer else np.float32, order="C")
