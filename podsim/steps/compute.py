"""Steps that keep a chip's TensorCore busy."""

import math
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, StrictBool, model_validator

from podsim import chip as timing
from podsim.chip import Cost, Dtype
from podsim.chip.operations import Operation
from podsim.inputs.errors import InputError, at
from podsim.inputs.schema import Bytes, Count, Model, Number, Seconds
from podsim.inputs.units import show_si, show_time
from podsim.program import Program, Work
from podsim.steps.base import BaseStep, listed
from podsim.steps.context import Context

Shape = Annotated[
    tuple[Count, ...],
    Field(min_length=1, max_length=8),
    BeforeValidator(listed, json_schema_input_type=int | list[int]),
]
Ops = Annotated[Number, Field(ge=0, le=1e9)]
_NOTABLE_WASTE = 0.005


class Compute(BaseStep):
    """Work that takes a given time."""

    time: Seconds
    """How long it takes on a healthy chip."""

    def lower(self, context: Context, name: str) -> Program:
        return (Work(name=name, kind="compute", chips=context.chips, seconds=self.time),)


class MatmulStep(BaseStep):
    """`batch` separate multiplies of inputs (m x k) by weights (k x n)."""

    m: Count
    """The rows of the inputs."""
    k: Count
    """The dimension that is summed over."""
    n: Count
    """The columns of the weights."""
    batch: Count = 1
    """How many multiplies, each with its own weights."""
    dtype: Dtype = "bf16"
    """The number format of the operands and the result."""

    def lower(self, context: Context, name: str) -> Program:
        cost = timing.matmul(context.chip, self.m, self.k, self.n, self.dtype, self.batch)
        rows = timing.critical_batch(context.chip, self.k, self.n, self.dtype, self.batch)
        remark = f"critical batch {rows:,}" if rows else "no critical batch"
        return _work(context, name, "matmul", cost, remark, critical_batch=rows)


class ElementwiseStep(BaseStep):
    """`ops` operations for each element on the vector unit, from `inputs` arrays to one."""

    shape: Shape
    """A list of dimensions, or a number of elements."""
    ops: Ops = 1
    """Operations for each element."""
    inputs: Count = 1
    """How many arrays it reads."""
    dtype: Dtype = "bf16"
    """The number format of the operands and the result."""

    def lower(self, context: Context, name: str) -> Program:
        cost = timing.elementwise(context.chip, self.shape, self.dtype, self.ops, self.inputs)
        return _work(context, name, "elementwise", cost)


class HbmCopy(BaseStep):
    """Reads `size` bytes from HBM and writes them again."""

    size: Bytes
    """The bytes to copy."""

    def lower(self, context: Context, name: str) -> Program:
        return _work(context, name, "hbm_copy", timing.hbm_copy(context.chip, self.size))


class ChainedMatmul(Model):
    """A multiply in a chain. What it leaves out follows from the result before."""

    m: Count | None = None
    """The rows of the inputs."""
    k: Count | None = None
    """The dimension that is summed over."""
    n: Count
    """The columns of the weights."""
    batch: Count | None = None
    """How many multiplies, each with its own weights."""
    dtype: Dtype | None = None
    """The number format of the operands and the result."""

    def after(self, earlier: list[Operation]) -> Operation:
        if not earlier:
            if self.m is None or self.k is None:
                raise InputError("a chain's first operation has nothing to follow; give `m` and `k`")
            return timing.Matmul(self.m, self.k, self.n, self.dtype or "bf16", self.batch or 1)
        batches = [1, *(each.batch for each in earlier if isinstance(each, timing.Matmul))]
        shape, batch = earlier[-1].output_shape, self.batch or batches[-1]
        k = self.k or (max(1, math.prod(shape) // (batch * self.m)) if self.m else shape[-1])
        m = self.m or max(1, math.prod(shape) // (batch * k))
        return timing.Matmul(m, k, self.n, self.dtype or earlier[-1].dtype, batch)


class ChainedElementwise(Model):
    """Elementwise work in a chain. What it leaves out follows from the result before."""

    shape: Shape | None = None
    """A list of dimensions, or a number of elements."""
    ops: Ops = 1
    """Operations for each element."""
    inputs: Count = 1
    """How many arrays it reads."""
    dtype: Dtype | None = None
    """The number format of the operands and the result."""

    def after(self, earlier: list[Operation]) -> Operation:
        if not earlier and self.shape is None:
            raise InputError("a chain's first operation has nothing to follow; give `shape`")
        dtype = self.dtype or (earlier[-1].dtype if earlier else "bf16")
        return timing.Elementwise(self.shape or earlier[-1].output_shape, dtype, self.ops, self.inputs)


class Chained(Model):
    """A mapping with one key, which is the operation's kind."""

    matmul: ChainedMatmul | None = None
    """A multiply."""
    elementwise: ChainedElementwise | None = None
    """Work on the vector unit."""

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if (self.matmul is None) == (self.elementwise is None):
            raise InputError("give one of `matmul` and `elementwise`, as in `- elementwise: {ops: 1}`")
        return self


class Chain(BaseStep):
    """Operations that each take the result of the one before: as one kernel if `fused`, or one each."""

    operations: Annotated[tuple[Chained, ...], Field(min_length=1)]
    """The operations, in order."""
    fused: StrictBool = True
    """Whether it launches once, and keeps its intermediates on the chip."""

    def lower(self, context: Context, name: str) -> Program:
        chip = context.chip
        operations: list[Operation] = []
        for index, entry in enumerate(self.operations):
            with at("operations", index):
                operations += [each.after(operations) for each in (entry.matmul, entry.elementwise) if each]
        with at("operations"):
            fused, unfused = (timing.chain(chip, operations, fused=way) for way in (True, False))
        cost, other, way = (fused, unfused, "unfused") if self.fused else (unfused, fused, "fused")
        return _work(
            context,
            name,
            "chain",
            cost,
            f"if {way}, {show_si(other.hbm_bytes, 'B')} in {show_time(other.seconds)}",
            stored=fused,
            fused_hbm_bytes=fused.hbm_bytes,
            unfused_hbm_bytes=unfused.hbm_bytes,
            fused_s=fused.seconds,
            unfused_s=unfused.seconds,
        )


def _work(
    context: Context,
    name: str,
    kind: str,
    cost: Cost,
    remark: str = "",
    stored: Cost | None = None,
    **detail: Any,
) -> Program:
    """The work that `cost` describes. HBM must hold the arrays that `stored`, or else `cost`, moves."""
    stored = stored or cost
    needed = stored.hbm_bytes - stored.reread_bytes
    fits = needed <= context.chip.hbm.capacity
    wastes = {"ops": cost.flop_waste, "bytes": cost.byte_waste}
    padding = ", ".join(f"{share:.0%} of {what}" for what, share in wastes.items() if share > _NOTABLE_WASTE)
    parts = [
        f"{cost.binds}-bound",
        f"{show_si(cost.hbm_bytes, 'B')} moved"
        + (f" at {cost.intensity:,.4g} op/B" if cost.intensity else ""),
        remark,
        padding and f"padding is {padding}",
        "" if fits else f"its {show_si(needed, 'B')} do not fit in HBM",
    ]
    detail = cost.summary() | {"fits_hbm": fits} | detail
    note = "; ".join(filter(None, parts))
    return (context.kernel(cost, name, kind, note=note, detail=detail),)
