"""A computation as a list of values, in which calls, fusions and tuples are already resolved.

The opcodes whose cost is known are listed here, with their vector operations for each element.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from podsim.workloads.hlo.parse.shapes import Array
from podsim.workloads.hlo.parse.syntax import Instruction

COLLECTIVES = (
    "all-gather",
    "all-reduce",
    "reduce-scatter",
    "all-to-all",
    "ragged-all-to-all",
    "collective-permute",
    "collective-broadcast",
    "collective-reduce",
    "send",
)
ROOTED = {"collective-broadcast": "broadcast", "collective-reduce": "reduce"}
"""These start or end at the first device of each group, and their groups may leave devices out."""
ALIASES = {"part", "done", "bitcast", "reshape"}
"""The same data as their first operand. A `part` is one of a tuple's arrays, and `done` ends a start."""
PRODUCTS = ("dot", "convolution")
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


@dataclass(slots=True, eq=False)
class Value:
    """One array, or an operation whose arrays are its `part` users."""

    opcode: str
    instruction: Instruction
    operands: list[Value]
    array: Array
    position: int
    fusion: Fusion | None = None
    asynchronous: bool = False
    users: list[Value] = field(default_factory=list)
    calls: tuple[Call, ...] = ()
    """A loop's condition and body, or a conditional's branches."""
    same_as: Value | None = None
    """For what enters a loop or branch, or leaves a loop, unchanged: the value from before it."""

    @property
    def source(self) -> Value:
        """The value that this is another name for."""
        value = self
        while value.opcode in ("bitcast", "reshape", "done") and value.operands:
            value = value.operands[0]
        return value

    @property
    def original(self) -> Value:
        """The value that this is another name for, or a copy of."""
        value = self.source
        while value.opcode == "copy":
            value = value.operands[0].source
        return value

    def is_rewritten(self, written: str, now: str) -> bool:
        """Whether the text has the opcode `written` here, and a rewrite has made it `now`."""
        return (self.instruction.opcode, self.opcode) == (written, now)

    @property
    def results(self) -> list[Value]:
        """Its arrays: its parts, or else itself."""
        return [user for user in self.users if user.opcode == "part"] or [self]


@dataclass(frozen=True, eq=False)
class Fusion:
    """One use of a fused computation."""

    instruction: Instruction


@dataclass(frozen=True, eq=False)
class Flat:
    """Values in program order. The last is a `result` that uses all the outputs."""

    values: list[Value]
    parameters: list[Value]
    outputs: list[Value]

    def with_inner(self) -> Iterator[Flat]:
        """Itself, and all the loops and branches inside it."""
        yield self
        for value in self.values:
            for call in value.calls:
                yield from call.flat.with_inner()


class Call(NamedTuple):
    flat: Flat
    arguments: list[Value]
    """One for each of its parameters."""


def update_of(value: Value) -> Array:
    """What one of `UPDATES` puts into its first operand."""
    return value.operands[-1 if value.opcode == "scatter" else 1].array
