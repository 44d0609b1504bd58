"""The opcodes whose cost is known, and the vector operations that each takes for an element."""

from podsim.workloads.hlo.products import PRODUCTS
from podsim.workloads.hlo.shapes import Array
from podsim.workloads.hlo.values import ALIASES, Value

SLICES = ("slice", "dynamic-slice", "gather")
UPDATES = ("dynamic-update-slice", "scatter")
REDUCTIONS = ("reduce", "reduce-window", "select-and-scatter", "sort", "topk")
VIEWS = {
    *ALIASES,
    "constant",
    "iota",
    "broadcast",
    "transpose",
    "slice",
    "dynamic-slice",
    "partition-id",
    "replica-id",
}
"""A kernel does these as it reads, so each kernel that needs one repeats it."""

_MOVES = "copy pad concatenate reverse shuffle gather dynamic-update-slice bitcast-convert real imag complex"
_SIMPLE = """abs add and ceil clamp compare convert count-leading-zeros floor is-finite maximum minimum
    mulhi multiply negate not or popcnt reduce-precision round-nearest-afz round-nearest-even select
    shift-left shift-right-arithmetic shift-right-logical sign stochastic-convert subtract xor scatter"""
_TRANSCENDENTAL = """acos acosh asin asinh atan2 atanh cbrt cosh cosine divide erf exp2 exponential
    exponential-minus-one log log2 log-plus-one logistic power remainder rsqrt sine sinh sqrt tan tanh"""

VECTOR_OPS: dict[str, float] = {
    **dict.fromkeys([*VIEWS, *PRODUCTS, *_MOVES.split()], 0),
    **dict.fromkeys([*REDUCTIONS, *_SIMPLE.split()], 1),
    "fma": 2,
    **dict.fromkeys(_TRANSCENDENTAL.split(), 4),  # Estimate: one special-function unit beside four ALUs.
    **dict.fromkeys(["rng", "rng-bit-generator"], 50),  # Estimate: Threefry's 20 rounds of 5, for two words.
}


def update_of(value: Value) -> Array:
    """What one of `UPDATES` puts into its first operand."""
    return value.operands[-1 if value.opcode == "scatter" else 1].array
