"""Kernels that XLA does not generate: attention, grouped multiplies, and those that state their totals."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from podsim.arrays import Ints
from podsim.chip import Chip, Cost, Matmul
from podsim.chip.cost import roofline
from podsim.chip.kernels import array_seconds, sustained_share
from podsim.chip.tiles import ceil_div
from podsim.workloads.hlo.analyse.values import VECTOR_OPS, Value
from podsim.workloads.hlo.cost.attention import AttentionCall, attention
from podsim.workloads.hlo.cost.products import dot_sizes, multiplied_in
from podsim.workloads.hlo.parse.shapes import Array
from podsim.workloads.hlo.parse.syntax import Instruction

_GROUPED = re.compile(r"(?:\b|_)t?gmm(?:\b|_)|ragged.dot")


@dataclass(frozen=True)
class Totals:
    """A kernel that is known only by its totals. It is taken to fill the arrays."""

    flops: float
    hbm_bytes: float
    transcendentals: float = 0
    dtype: str = "bf16"

    def cost(self, chip: Chip) -> Cost:
        busy = array_seconds(chip, self.flops, self.dtype if chip.mxu.speed(self.dtype) else "bf16")
        operations = self.transcendentals * VECTOR_OPS["exponential"]
        demand = Cost(flops=self.flops, vector_ops=operations, hbm_bytes=self.hbm_bytes, mxu_seconds=busy)
        return roofline(chip, demand)


@dataclass(frozen=True)
class Grouped:
    """`rows` rows, shared evenly among `groups` matrices of k x n. Only those that get a row are read."""

    rows: int
    k: int
    n: int
    groups: int
    dtype: str
    passes: int
    row_bytes: float
    """The bytes of one row, summed over the two arrays that have rows."""
    matrix_bytes: float
    sums_rows: bool
    """Whether it makes the matrices from the rows, as for the gradient of the weights."""

    def cost(self, chip: Chip) -> Cost:
        used = min(self.groups, self.rows)
        moved = self.rows * self.row_bytes + (self.groups if self.sums_rows else used) * self.matrix_bytes
        if not used:
            return roofline(chip, Cost(hbm_bytes=moved))
        each = ceil_div(self.rows, used)
        sides = (self.k, each, self.n) if self.sums_rows else (each, self.k, self.n)
        matmul = Matmul(*sides, self.dtype, used)
        share = sustained_share(chip, self.dtype) * chip.training.experts
        busy = matmul.on_arrays(chip).mxu_seconds * self.passes / share
        rereads, flops = matmul.traffic(chip).reread_bytes, 2 * self.rows * self.k * self.n
        demand = Cost(flops=flops, hbm_bytes=moved + rereads, reread_bytes=rereads, mxu_seconds=busy)
        return roofline(chip, demand)


Described = Totals | Grouped | AttentionCall


def describe(value: Value, filled: Mapping[int, int | Ints]) -> list[Described]:
    """The kernel on all devices, or on each. Empty if it is unknown. `filled` is as in `RaggedSizes`."""
    if value.opcode == "ragged-dot":
        return _in_use(_ragged_dot(value), filled)
    if value.instruction.get("custom_call_target") != "tpu_custom_call" or _communicates(value):
        return []
    if found := _grouped_kernel(value):
        return _in_use(found[0], filled, share=found[1])
    if value.instruction.name.startswith("ragged-dot-metadata"):  # It only lists the groups' tiles.
        return [Totals(0, sum(each.array.stored for each in (*value.operands, *value.results)))]
    known = attention(value) or _declared(value)
    return [known] if known else []


def totals(value: Value, flops: float, hbm_bytes: float, transcendentals: float = 0) -> Totals:
    dtype = likely_format([each.array for each in value.operands], value.instruction)
    return Totals(flops, hbm_bytes, transcendentals, dtype)


def likely_format(operands: list[Array], instruction: Instruction) -> str:
    """A kernel is taken to multiply in the format of its two largest operands."""
    factors = sorted((each for each in operands if each.elements), key=attrgetter("elements"))[-2:]
    return multiplied_in(factors, instruction)[0] if factors else "bf16"


def _communicates(call: Value) -> bool:
    pattern = r'"has_communication\\?":\s*true|"remote_bytes_transferred\W+[1-9]'
    return bool(re.search(pattern, call.instruction.attributes))


def _declared(call: Value) -> Totals | None:
    declared = re.search(r'"cost_estimate\\?":\s*\{([^}]*)\}', call.instruction.attributes)
    figures = dict(re.findall(r"(\w+)\W+(\d{1,20})", declared[1])) if declared else {}
    amounts = [int(figures.get(key, 0)) for key in ("flops", "bytes_accessed", "transcendentals")]
    return totals(call, *amounts) if any(amounts) else None


def _ragged_dot(dot: Value) -> Grouped:
    batch, m, k, n = dot_sizes(dot)
    left, right, sizes = (operand.array for operand in dot.operands)
    (ragged,) = dot.instruction.numbers("lhs_ragged_dims")
    if ragged in dot.instruction.numbers("lhs_contracting_dims"):
        return _grouped(dot, batch * k, m, n, batch * sizes.dims[-1], (left, right), dot.array)
    return _grouped(dot, batch * m, k, n, right.elements // (k * n), (left, dot.array), right)


def _grouped_kernel(call: Value) -> tuple[Grouped, float] | None:
    """Megablox's `gmm` or `tgmm`, and the share of its rows that belong to this device's groups."""
    if not _GROUPED.search(f"{call.instruction.name} {call.instruction.op_name}"):
        return None
    factors = [each.array for each in call.operands if len(each.array.dims) > 1][:2]
    result = call.results[0].array
    match [len(each.dims) for each in (*factors, result)]:
        case [2, 3, 2]:
            (rows, k), (groups, *_), n = factors[0].dims, factors[1].dims, result.dims[1]
            grouped = _grouped(call, rows, k, n, groups, (factors[0], result), factors[1])
        case [2, 2, 3]:
            groups, k, n = result.dims
            grouped = _grouped(call, factors[0].elements // k, k, n, groups, (factors[0], factors[1]), result)
        case _:
            return None
    # The first list holds where each group starts, and the end. A device may have only some of the groups.
    offsets = next((each.array.dims[0] for each in call.operands if len(each.array.dims) == 1), 0)
    return grouped, groups / max(groups, offsets - 1)


def _grouped(
    value: Value, rows: int, k: int, n: int, groups: int, with_rows: tuple[Array, Array], matrices: Array
) -> Grouped:
    sums_rows = matrices is value.results[0].array and matrices is not with_rows[1]
    dtype, passes = multiplied_in([with_rows[0], with_rows[1] if sums_rows else matrices], value.instruction)
    row_bytes = sum(each.bytes for each in with_rows) / rows
    return Grouped(rows, k, n, groups, dtype, passes, row_bytes, matrices.bytes / groups, sums_rows)


def _in_use(grouped: Grouped, filled: Mapping[int, int | Ints], share: float = 1) -> list[Described]:
    """A grouped multiply skips the rows of its buffer that belong to none of its groups."""
    counts = np.ravel(filled.get(grouped.rows, round(grouped.rows * share)))
    return [replace(grouped, rows=rows) for rows in counts.tolist()]
