"""The figures that a user supplies where the text has none."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from podsim.inputs.errors import InputError
from podsim.inputs.schema import Bytes, Model, Number, Seconds
from podsim.steps.transfers import MatrixSource
from podsim.workloads.hlo.parse.syntax import Instruction

MOST_LISTED = 5
_GENERAL = ("pallas_call", "custom-call", "shard_map", "wrapped")

_REMEDIES = {
    "costs": ("has an unknown cost", "1 ms", ", or {flops: 1e12, hbm_bytes: 1 GB} in place of the time"),
    "trip_counts": ("is a loop with an unknown count", "10", ""),
    "masks": ("has a mask that the text does not show", "causal", ", or `full`, or a window in tokens"),
    "branches": ("takes a branch that depends on the data", "0", ", where false is 0 and true is 1"),
}


class KernelCost(Model):
    """The cost of one run of a kernel on one device. A time alone, such as `1.2 ms`, stands for `time`."""

    time: Seconds | None = None
    """How long the kernel takes. Give this, or else `flops` and `hbm_bytes`."""
    flops: Annotated[Number, Field(ge=0, le=1e24)] | None = None
    """Its floating-point operations, which are timed by the chip's roofline."""
    hbm_bytes: Bytes | None = None
    """The bytes that it reads from HBM and writes to it."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        return {"time": data} if isinstance(data, str | int | float) else data

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.time is None) == (self.flops is None and self.hbm_bytes is None):
            raise InputError("give either `time`, or `flops` and `hbm_bytes`")
        return self


class Ragged(Model):
    """How a ragged all-to-all shares out its rows. They come back from the experts the same ways. Each device
    multiplies the rows that it got, and rows that overflow a buffer are an error."""

    skew: Annotated[Number, Field(ge=0, le=100)] | None = None
    """A Zipf exponent s. The k-th busiest device of a group gets a share proportional to k to the power
    -s."""
    matrix: MatrixSource = None
    """The rows that each device of a group sends to each other, as lists or as a file."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.skew is None) == (self.matrix is None):
            raise InputError("give one of `skew` and `matrix`")
        return self


@dataclass(frozen=True)
class SuppliedFigures:
    """What is missing is collected, so that one message can name it all."""

    given: Mapping[str, Mapping[str, Any]]
    ragged: Ragged | None = None
    used: set[tuple[str, str]] = field(default_factory=set)
    missing: dict[tuple[str, str], str] = field(default_factory=dict)
    reserved: set[str] = field(default_factory=set)
    """The names of operations whose cost is unknown."""
    passed_over: dict[str, Instruction] = field(default_factory=dict)
    """For each name of a kernel whose cost is known, one such kernel."""

    def find(self, table: str, instruction: Instruction, known: Any = None) -> Any:
        """The user's figure for `instruction`, or else `known`. A general name never replaces that."""
        if known is None:
            names = _all_names(instruction)
        elif table == "costs":
            names = [name for name in _own_names(instruction) if name not in self.reserved]
            self.passed_over.update(dict.fromkeys(_all_names(instruction), instruction))
        else:
            names = [instruction.name]  # A loose name must not change the count of every scan too.
        for name in names:
            if name in self.given[table]:
                self.used.add((table, name))
                return self.given[table][name]
        return known

    def reserve(self, unknown: Instruction) -> None:
        """Keep the names of an operation whose cost is unknown from changing a known cost too."""
        self.reserved.update(_all_names(unknown))

    def require(self, table: str, instruction: Instruction) -> None:
        """Note that the user must supply this figure."""
        problem, example, alternative = _REMEDIES[table]
        key = _own_names(instruction)[-1] if table in ("costs", "masks") else instruction.name
        what = instruction.get("custom_call_target") or instruction.opcode
        what = ", ".join(filter(None, [what, instruction.op_name]))
        remedy = f"give `{table}: {{{key}: {example}}}`{alternative}"
        self.missing.setdefault((table, key), instruction.error(f"({what}) {problem}; {remedy}").message)

    def check(self) -> None:
        problems = list(self.missing.values())
        if len(problems) > MOST_LISTED:
            problems[MOST_LISTED:] = [f"and {len(problems) - MOST_LISTED} more"]
        unused = [
            (table, key) for table in self.given for key in self.given[table] if (table, key) not in self.used
        ]
        if unused:
            table, key = unused[0]
            problems.insert(0, self._unused(table, key))
            raise InputError("\n".join(problems), table, key)
        if problems:
            raise InputError("\n".join(problems))

    def _unused(self, table: str, key: str) -> str:
        if table == "costs" and key in self.passed_over:
            own = _own_names(self.passed_over[key])[-1]
            return (
                f"{key!r} is too general to replace a known cost; remove it, or name one kernel, as {own!r}"
            )
        return f"{key!r} names nothing that takes this figure; correct it or remove it"


def _stem(instruction: Instruction) -> str:
    return re.sub(r"(\.(\d+|clone))+$", "", instruction.name)


def _scopes(instruction: Instruction) -> list[str]:
    """The words of its `op_name`, innermost first. The names of JAX's transformations are left out."""
    path = re.sub(r"\w+\(", "", instruction.op_name)
    return re.findall(r"[\w.-]+", " ".join(path.split("/")[::-1]))


def _own_names(instruction: Instruction) -> list[str]:
    """Its name in the text, and then that of its kernel, if it has one."""
    scopes = _scopes(instruction)
    kernel = [_stem(instruction), *(scopes[1:2] if scopes[:1] == ["pallas_call"] else [])]
    return [instruction.name, *(name for name in kernel if name not in _GENERAL)]


def _all_names(instruction: Instruction) -> list[str]:
    return [
        instruction.name,
        _stem(instruction),
        *_scopes(instruction),
        instruction.get("custom_call_target"),
    ]
