"""A systolic array, and the closed form of the cycles and reads that a multiply takes on it."""

from dataclasses import dataclass
from typing import NamedTuple

from podsim.chip.tiles import ceil_div, check_sizes
from podsim.inputs.errors import InputError, brief

DATAFLOWS = {"os": "output stationary", "ws": "weight stationary"}


class TileTiming(NamedTuple):
    """When the tiles of a multiply pass through an array. Tile `t` starts at cycle `t * period`."""

    tiles: int
    period: int
    span: int
    """The cycles from a tile's start to its last result: loading, streaming, fill and drain."""

    @property
    def cycles(self) -> int:
        return (self.tiles - 1) * self.period + self.span


@dataclass(frozen=True)
class Counts:
    """What a multiply takes. `macs` is also the number of busy cells, summed over the cycles."""

    cycles: int
    cells: int
    macs: int
    input_reads: int
    weight_reads: int

    @property
    def utilisation(self) -> float:
        return self.macs / (self.cycles * self.cells)

    @property
    def operand_reads(self) -> int:
        return self.input_reads + self.weight_reads


@dataclass(frozen=True)
class SystolicArray:
    """A grid of multiply-add cells that computes inputs (m x k) times weights (k x n).

    Inputs move right. Output stationary (`os`): weights move down, and a cell sums one element of
    the product. Weight stationary (`ws`): a cell holds one weight, and sums move down.

    >>> SystolicArray(4, 4, "os").count(4, 4, 4).cycles
    10
    """

    rows: int
    columns: int
    dataflow: str = "ws"
    double_buffer: bool = False
    """Whether each cell has a second register for what stays in it, so that tiles overlap."""

    def __post_init__(self) -> None:
        check_sizes(rows=self.rows, columns=self.columns)
        if self.dataflow not in DATAFLOWS:
            choices = " or ".join(f"{name} ({meaning})" for name, meaning in DATAFLOWS.items())
            raise InputError(f"unknown dataflow {brief(self.dataflow)}; use {choices}")

    def schedule(self, m: int, k: int, n: int) -> TileTiming:
        """Cut the stationary matrix into tiles, and stream the remaining dimension through each."""
        held, streamed, load = (k, m, self.rows) if self.dataflow == "ws" else (m, k, 0)
        span = load + streamed + self.rows + self.columns - 2
        # A column takes in one weight, or gives out one sum, a cycle: tiles are at least `rows` apart.
        period = max(streamed, self.rows) if self.double_buffer else span
        return TileTiming(ceil_div(held, self.rows) * ceil_div(n, self.columns), period, span)

    def count(self, m: int, k: int, n: int) -> Counts:
        """Exactly what stepping the multiply would count, in constant time."""
        check_sizes(m=m, k=k, n=n)
        m, k, n = int(m), int(k), int(n)  # NumPy's integers would overflow.
        weight_passes = 1 if self.dataflow == "ws" else ceil_div(m, self.rows)
        return Counts(
            cycles=self.schedule(m, k, n).cycles,
            cells=self.rows * self.columns,
            macs=m * k * n,
            input_reads=m * k * ceil_div(n, self.columns),
            weight_reads=k * n * weight_passes,
        )
