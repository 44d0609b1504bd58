"""Reading HLO text into computations and instructions.

XLA's own parser comes only with JAX, which a saved dump must not need.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from podsim.inputs.errors import InputError, brief
from podsim.workloads.hlo.parse.shapes import ARRAY, MAX_NESTING, Shape, numbers, parse_shape

MAX_TEXT_BYTES = 2**30
MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
"""What an instruction raises if its operands, attributes and type do not fit its opcode."""

_START = re.compile(r"\s*(ROOT\s+)?%?([\w.-]+)\s+=\s+")
_OPENING = re.compile(r"\s*(ENTRY\s+)?%?([\w.-]+)\s*(?:\(.*)?\{\s*(?://.*)?$")
_CLOSING = re.compile(r"\s*\}\s*(?:,\s*execution_thread=.*|//.*)?$")
_TYPE_AND_OPCODE = re.compile(r"(.*?[\]})])\s+([a-z][\w-]*)\(", re.DOTALL)
# Up to the closing bracket. Operands may have their types beside them, and those nest.
_OPERANDS = re.compile("(" + r"(?:[^()]++|\(" * MAX_NESTING + r"\))*+" * MAX_NESTING + r")\)")
_NOT_NAMES = re.compile(rf"{ARRAY}|/\*[^*]*\*/")
_NAME = re.compile(rf"[\w.-]+(?:#\d+){{0,{MAX_NESTING}}}")
_PLUMBING = re.compile(r"|while|body|cond|closed_call|checkpoint|shard_map|dynamic_(update_)?index_in_dim")
_LONGEST = 70  # The characters of a scope that fit a report's column.


@dataclass(frozen=True, slots=True, eq=False)
class Instruction:
    name: str
    shape: Shape
    opcode: str
    arguments: str
    """What stands in the brackets: operands, a literal or a parameter's number."""
    attributes: str
    line: int
    caller: str = ""
    """The `op_name` of the call that it was inlined at."""

    @property
    def op_name(self) -> str:
        """Where JAX says that it comes from. In a called function, the text may give only the last part."""
        own = self.get("op_name")
        is_whole = not (own and self.caller) or own.partition("/")[0] == self.caller.partition("/")[0]
        return own if is_whole else f"{self.caller}/{own}"

    @property
    def operands(self) -> list[str]:
        if self.opcode in ("constant", "parameter"):
            return []
        return _NAME.findall(_NOT_NAMES.sub("", self.arguments))

    def get(self, key: str) -> str:
        """An attribute that is a word, a string or a list in braces, without its marks. Empty if absent."""
        found = _attribute(key).search(self.attributes)
        return found[found.lastindex or 0] if found else ""

    def numbers(self, key: str) -> list[int]:
        return numbers(self.get(key))

    def error(self, problem: str) -> InputError:
        return InputError(f"line {self.line}: {self.name} {problem}")

    def blame(self, cause: Exception) -> InputError:
        if not isinstance(cause, InputError):
            return self.error(f"is not a valid {self.opcode}; use the text just as XLA wrote it")
        is_placed = cause.keys or cause.message.startswith("line ")
        return cause if is_placed else self.error(f"cannot run: {cause.message}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Report any failure inside the block as a fault of this instruction."""
        try:
            yield
        except MALFORMED as cause:
            raise self.blame(cause) from None


@cache
def _attribute(key: str) -> re.Pattern[str]:
    return re.compile(rf'\b{key}=(?:"([^"]*)"|\{{([^{{}}]*)\}}|%?([^\s,]+))')


def display_name(instruction: Instruction, named: Instruction | None = None) -> str:
    """Where JAX says that it, or else `named`, comes from; then its name in the text."""
    scope = _scope(instruction.op_name or (named.op_name if named else ""))
    return f"{scope} ({instruction.name})" if scope else instruction.name


@lru_cache(maxsize=4096)
def _scope(op_name: str) -> str:
    """The user's own scopes and the primitive, without JAX's transformations.

    >>> _scope("jit(step)/transpose(jvp(mlp))/while/body/checkpoint/rematted_computation/jit(silu)/mul")
    'backward/mlp/remat/silu/mul'
    """
    if re.fullmatch(r"[\w-]+\.\d+", op_name):
        return ""  # Only an earlier name of the instruction.
    path = re.sub(r"^p?jit\([^/]*/(jit\(main\)/)?", "", op_name.partition(";")[0].partition("[")[0])
    backward = ["backward"] if "transpose(" in path else []
    words = re.sub(r"\b\w+\(|\)", "", path).replace("rematted_computation", "remat").split("/")
    scope = "/".join(backward + [word for word in words if not _PLUMBING.fullmatch(word)])
    return scope if len(scope) <= _LONGEST else f"{scope[:20]}...{scope[23 - _LONGEST :]}"


@dataclass(frozen=True)
class Computation:
    name: str
    instructions: list[Instruction]
    root: str


@dataclass(frozen=True)
class Module:
    name: str
    computations: dict[str, Computation]
    entry: Computation
    header: str
    scheduled: bool
    """Whether a compiler has finished with it, so that its kernels are final."""
    for_tpu: bool
    """Whether that was the TPU's compiler, so that its order is the one that a chip follows."""

    @property
    def counts(self) -> tuple[int, int] | None:
        """Its replicas and partitions. None if the header gives neither, as for one device or an old dump."""
        keys = ("replica_count", "num_partitions")
        found = [re.search(rf"\b{key}=([1-9]\d{{0,8}})", self.header) for key in keys]
        replicas, partitions = (int(count[1]) if count else 1 for count in found)
        return (replicas, partitions) if any(found) else None

    def instructions(self) -> Iterator[Instruction]:
        for computation in self.computations.values():
            yield from computation.instructions


def parse_module(text: str) -> Module:
    header = re.search(r"^[ \t]*HloModule\s+%?([^\s,]+).*", text, re.MULTILINE)
    if not header:
        raise InputError("this holds no `HloModule` line; save XLA's HLO text, or use `podsim.from_jax`")
    if len(re.findall(r"^HloModule\s", text, re.MULTILINE)) > 1:
        raise InputError("this holds several modules; give each a file and a step of its own")
    computations, entry = {}, None
    for computation, is_entry in parse_computations(text):
        computations[computation.name] = computation
        entry = computation if is_entry else entry
    if entry is None:
        raise InputError("this is cut short: it ends with no ENTRY computation; save the whole dump again")
    scheduled = "is_scheduled=true" in header[0]
    return Module(header[1], computations, entry, header[0], scheduled, scheduled and ":T(" in text)


def parse_computations(text: str) -> Iterator[tuple[Computation, bool]]:
    """Each computation, and whether it is the entry."""
    lines = enumerate(text.split("\n"), start=1)
    for _, line in lines:
        if opening := _OPENING.match(line):
            yield _computation(opening[2], lines), bool(opening[1])


def _computation(name: str, lines: Iterator[tuple[int, str]]) -> Computation:
    found: list[tuple[int, str, list[str]]] = []
    root = None
    for number, line in lines:
        if start := _START.match(line):
            found.append((number, start[2], [line[start.end() :]]))
            root = start[2] if start[1] else root
        elif found and _CLOSING.match(line):
            instructions = [_instruction(first, own, "\n".join(text)) for first, own, text in found]
            return Computation(name, _with_tuple_elements(instructions), root or found[-1][1])
        elif found and not line.lstrip().startswith("//"):
            found[-1][2].append(line)  # A kernel's metadata runs over several lines.
    raise InputError(f"this is cut short: it ends inside the computation {name}; save the whole dump again")


def _with_tuple_elements(instructions: list[Instruction]) -> list[Instruction]:
    """Newer XLA writes element 0 of the tuple `a` as the operand `a#0`. Give each such its instruction."""
    named: dict[str, Instruction] = {}
    listed = []

    def define(name: str, line: int) -> None:
        whole, _, index = name.rpartition("#")
        if whole and name not in named:
            define(whole, line)
            parts: Any = named[whole].shape
            named[name] = Instruction(
                name, parts[int(index)], "get-tuple-element", whole, f"index={index}", line
            )
            listed.append(named[name])

    for each in instructions:
        if "#" in each.arguments:
            with each.blamed():
                for name in each.operands:
                    define(name, each.line)
        named[each.name] = each
        listed.append(each)
    return listed


def parse_instruction(text: str) -> Instruction:
    """One line, on its own."""
    if not (start := _START.match(text)):
        raise InputError(f"{brief(text)} is no instruction")
    return _instruction(1, start[2], text[start.end() :])


def _instruction(line: int, name: str, text: str) -> Instruction:
    try:
        if (head := _TYPE_AND_OPCODE.match(text)) and (inside := _OPERANDS.match(text, head.end())):
            return Instruction(name, parse_shape(head[1]), head[2], inside[1], text[inside.end() :], line)
    except MALFORMED:
        pass
    raise InputError(f"line {line}: cannot read {name} = {brief(text)}; use the text just as XLA wrote it")
