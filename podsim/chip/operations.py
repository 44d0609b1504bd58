"""Matrix multiplies and elementwise work, and what each asks of a chip."""

import math
from dataclasses import dataclass
from functools import cache

from podsim.arrays import divisors
from podsim.chip.cost import Cost
from podsim.chip.formats import number_format
from podsim.chip.spec import Chip
from podsim.chip.systolic import SystolicArray
from podsim.chip.tiles import ceil_div, check_sizes, round_up
from podsim.inputs.errors import InputError, brief


def stored_bytes(chip: Chip, shape: tuple[int, ...], dtype: str) -> int:
    """The bytes of an array in HBM, padding included. One of a single dimension is packed densely."""
    if len(shape) > 1:
        shape = (*shape[:-2], *map(round_up, shape[-2:], chip.tile))
    return number_format(dtype).size(math.prod(shape))


@dataclass(frozen=True)
class Matmul:
    """`batch` separate multiplies of inputs (m x k) by weights (k x n). The product is in `dtype` too."""

    m: int
    k: int
    n: int
    dtype: str = "bf16"
    batch: int = 1

    def __post_init__(self) -> None:
        sizes = {"m": self.m, "k": self.k, "n": self.n, "batch": self.batch}
        check_sizes(**sizes)
        vars(self).update({name: int(size) for name, size in sizes.items()})  # NumPy's would overflow.

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (self.batch, self.m, self.k)

    @property
    def weight_shape(self) -> tuple[int, ...]:
        return (self.batch, self.k, self.n)

    @property
    def output_shape(self) -> tuple[int, ...]:
        return (self.batch, self.m, self.n)

    def demand(self, chip: Chip) -> Cost:
        return self.on_arrays(chip) + self.traffic(chip)

    def on_arrays(self, chip: Chip) -> Cost:
        """The work of the arrays, with the rows and the weight tiles shared among them in the best way."""
        mxu, side = chip.mxu, chip.mxu.side
        array, splits = _arrays(mxu.count, side)
        rows = round_up(self.m, chip.tile[0])
        tiles = self.batch * ceil_div(self.k, side) * ceil_div(self.n, side)
        cycles = min(
            array.schedule(ceil_div(rows, row_parts), side, side * ceil_div(tiles, tile_parts)).cycles
            for row_parts, tile_parts in splits
        )
        flops = 2 * self.batch * self.m * self.k * self.n
        return Cost(
            flops=flops,
            padding_flops=2 * rows * tiles * side**2 - flops,
            mxu_seconds=cycles * 2 * mxu.count * side**2 / (chip.peak(self.dtype) * mxu.efficiency),
        )

    def traffic(self, chip: Chip) -> Cost:
        """The least HBM traffic that the on-chip memory allows."""
        m, k, n = self.m, self.k, self.n
        inputs, weights, output = (stored_bytes(chip, size, self.dtype) for size in [(m, k), (k, n), (m, n)])
        room = chip.resident_bytes
        sums = ceil_div(room, 4)
        height = min(m, max(math.isqrt(sums), sums // n))
        # How often inputs and weights are read if what stays on the chip is part of each matrix in turn.
        input_reads, weight_reads = min(
            (ceil_div(weights, room), 1),
            (1, ceil_div(inputs, room)),
            (ceil_div(n, sums // height), ceil_div(m, height)),
            key=lambda reads: reads[0] * inputs + reads[1] * weights,
        )
        moved = input_reads * inputs + weight_reads * weights + output
        useful = number_format(self.dtype).size(input_reads * m * k + weight_reads * k * n + m * n)
        return Cost(
            hbm_bytes=self.batch * moved,
            padding_bytes=self.batch * (moved - useful),
            reread_bytes=self.batch * (moved - inputs - weights - output),
        )


@cache
def _arrays(count: int, side: int) -> tuple[SystolicArray, list[tuple[int, int]]]:
    """One of a chip's arrays, and the ways to arrange `count` of them as a grid."""
    splits = [(parts, count // parts) for parts in divisors(count)]
    return SystolicArray(side, side, "ws", double_buffer=True), splits


@dataclass(frozen=True)
class Elementwise:
    """`ops` operations for each element, which read `inputs` arrays of one shape and write one."""

    shape: tuple[int, ...]
    dtype: str = "bf16"
    ops: float = 1
    inputs: int = 1

    def __post_init__(self) -> None:
        for size in self.shape:
            check_sizes(dimension=size)
        check_sizes(inputs=self.inputs)
        if not 0 <= self.ops < math.inf:
            raise InputError(f"ops is {brief(self.ops)}; give a number of 0 or more")
        vars(self).update(shape=tuple(map(int, self.shape)))

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.shape

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self.shape

    def demand(self, chip: Chip) -> Cost:
        each = transfer(chip, self.shape, self.dtype)
        return each * (self.inputs + 1) + Cost(vector_ops=self.ops * math.prod(self.shape))


def transfer(chip: Chip, shape: tuple[int, ...], dtype: str) -> Cost:
    """The traffic of reading or writing an array once."""
    stored = stored_bytes(chip, shape, dtype)
    return Cost(hbm_bytes=stored, padding_bytes=stored - number_format(dtype).size(math.prod(shape)))


Operation = Matmul | Elementwise
