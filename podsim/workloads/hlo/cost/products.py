"""Dots and convolutions, as the matrix multiplies that a chip's arrays run."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from podsim.chip import Matmul
from podsim.workloads.hlo.analyse.values import Value
from podsim.workloads.hlo.parse.shapes import Array, numbers
from podsim.workloads.hlo.parse.syntax import Instruction

MAX_WINDOW_PLACES = 10**9


class Product(NamedTuple):
    flops: int
    matmuls: tuple[Matmul, ...]
    """Empty if it is left to the vector unit."""


def product(value: Value) -> Product:
    if not all(each.array.elements for each in (value, *value.operands[:2])):
        return Product(0, ())
    batch, m, k, n = _convolution(value) if value.opcode == "convolution" else dot_sizes(value)
    dtype, passes = multiplied_in([each.array for each in value.operands[:2]], value.instruction)
    flops = round(2 * batch * m * k * n)
    # XLA turns a dot with a vector, or one that sums over nothing, into elementwise work.
    if m == n == 1 or (value.opcode == "dot" and 1 in (m, k, n)):
        return Product(flops, ())
    return Product(flops, (Matmul(m, max(1, math.ceil(k)), n, dtype, batch),) * passes)


def multiplied_in(factors: Sequence[Array], instruction: Instruction) -> tuple[str, int]:
    """The format and the passes. A TPU multiplies f32 in one bf16 pass, unless it is asked for more."""
    widest = max(factors, key=lambda each: each.bytes / each.elements)
    if widest.bytes <= widest.elements:
        return "fp8" if widest.dtype.startswith("f") else "int8", 1
    precision = instruction.get("operand_precision") + instruction.get("algorithm")
    if widest.bytes > 2 * widest.elements and re.search("highest|_x6|dot_f32_f32", precision):
        return "fp32", 1
    return "bf16", 3 if widest.bytes > 2 * widest.elements and re.search("high|_x3", precision) else 1


def dot_sizes(value: Value) -> tuple[int, int, int, int]:
    """The batch, m, k and n."""
    left, right = (operand.array for operand in value.operands[:2])
    batch, k = (
        math.prod(left.dims[axis] for axis in value.instruction.numbers(f"lhs_{role}_dims"))
        for role in ("batch", "contracting")
    )
    # A ragged dot's rows are shared among its groups, so each meets just one group's weights.
    groups = math.prod(right.dims[axis] for axis in value.instruction.numbers("rhs_group_dims"))
    m, n = left.elements // (batch * k), right.elements // (batch * k * groups)
    return batch, m, k, n


def _convolution(value: Value) -> tuple[int, int, float, int]:
    """Products with padding do not count. The TPU compiler also writes a dot's further axes as windows."""
    instruction = value.instruction
    labels = re.split("_|->", instruction.get("dim_labels"))
    inputs, weights, outputs = (
        dict(zip(letters, each.array.dims, strict=True))
        for letters, each in zip(labels, (*value.operands, value), strict=True)
    )
    window = dict(field.split("=") for field in instruction.get("window").split())
    batch = int(instruction.get("feature_group_count") or 1) * int(instruction.get("batch_group_count") or 1)
    m, k, n = outputs["b"], float(weights["i"]), outputs["f"] // batch
    for axis in range(len(inputs) - 2):
        size, taps, places = (each[str(axis)] for each in (inputs, weights, outputs))
        settings = (
            numbers(window[key].split("x")[axis])[0] if key in window else default
            for key, default in (("stride", 1), ("pad", 0), ("lhs_dilate", 1), ("rhs_dilate", 1))
        )
        pairs = _overlaps(size, taps, places, *settings)
        if pairs == size == taps == places:
            batch *= pairs
        elif size == 1 and pairs:
            n *= pairs
        else:
            m, k = m * places, k * pairs / places
    return batch, m, k, n


@lru_cache(maxsize=1024)
def _overlaps(size: int, taps: int, places: int, stride: int, pad: int, spread: int, reach: int) -> int:
    """How often a tap of the window meets a real input, along one axis."""
    if taps * places > MAX_WINDOW_PLACES or spread < 1:
        raise ValueError(taps)
    few, many = sorted((np.arange(taps) * reach, np.arange(places) * stride), key=len)
    hits = (many + offset - pad for offset in few)
    return sum(int(np.count_nonzero((at >= 0) & (at < size * spread) & (at % spread == 0))) for at in hits)
