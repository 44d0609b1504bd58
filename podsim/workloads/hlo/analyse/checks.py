"""Refusing dumps that read well but would give wrong figures."""

import re

from podsim.inputs.errors import InputError
from podsim.workloads.hlo.analyse.flatten import SHARDING_CALLS
from podsim.workloads.hlo.analyse.values import COLLECTIVES
from podsim.workloads.hlo.parse.shapes import arrays_of
from podsim.workloads.hlo.parse.syntax import Instruction, Module

MAX_DEPTH = 64
MAX_INSTRUCTIONS = 2_000_000

_CALLEES = (
    "calls",
    "to_apply",
    "body",
    "condition",
    "true_computation",
    "false_computation",
    "branch_computations",
)
_REMEDY = (
    "use `podsim.from_jax`, a TPU's dump, or the file `*after_spmd-partitioning*` "
    "that XLA_FLAGS='--xla_dump_to=DIR --xla_dump_hlo_pass_re=spmd' writes"
)
_NARROW = re.compile(r"bf16|f16|f[468]e")
_ARITHMETIC = {"add", "multiply", "dot", "convolution", "all-reduce", "reduce-scatter"}


def check_calls(module: Module) -> None:
    """Each computation calls only earlier ones, and the whole is not too large once they are inlined."""
    extents: dict[str, tuple[int, int]] = {}
    for computation in module.computations.values():
        size, depth = len(computation.instructions), 0
        for each in computation.instructions:
            if each.opcode not in ("fusion", "call", "while", "conditional") and "-start" not in each.opcode:
                continue
            for name in re.findall(r"[\w.-]+", " ".join(map(each.get, _CALLEES))):
                if name not in extents:
                    raise each.error(f"calls {name}, which is not defined before it; save the dump again")
                size, depth = size + extents[name][0], max(depth, extents[name][1] + 1)
            if size > MAX_INSTRUCTIONS or depth > MAX_DEPTH:
                raise each.error(
                    f"passes the limit of {MAX_DEPTH} nested calls or {MAX_INSTRUCTIONS:,} instructions; "
                    "write repeated parts as a loop"
                )
        extents[computation.name] = size, depth


def check_partitioned(module: Module) -> None:
    """Before partitioning, arrays have their global sizes and the collectives are missing."""
    marked = max(module.counts or [1]) > 1 and any(
        each.opcode == "custom-call" and re.match(SHARDING_CALLS, each.get("custom_call_target"))
        for each in module.instructions()
    )
    sharded = any(re.search(r"sharding=\{devices", each.attributes) for each in module.entry.instructions)
    partitioned = (
        module.scheduled
        or "_spmd" in module.entry.name
        or any(each.opcode.removesuffix("-start") in COLLECTIVES for each in module.instructions())
    )
    if marked or (sharded and not partitioned):
        raise InputError(f"this is not yet partitioned among its devices; {_REMEDY}")


def check_not_widened(module: Module) -> None:
    """The CPU compiler leaves no narrow arithmetic, and its conversions, unlike a user's, have no name."""
    if module.for_tpu:
        return
    narrow, victims = None, []
    for computation in module.computations.values():
        dtypes = {each.name: _dtypes(each) for each in computation.instructions}
        for each in computation.instructions:
            if each.opcode in _ARITHMETIC and _NARROW.search(dtypes[each.name]):
                return
            if "f32" not in dtypes[each.name]:
                continue
            if each.opcode == "convert" and not each.get("op_name"):
                narrow = narrow or _NARROW.search(" ".join(dtypes.get(name, "") for name in each.operands))
            elif each.opcode.removesuffix("-start") in (*COLLECTIVES, "dot", "convolution"):
                victims.append(each)
    if narrow and victims:
        victim = next((each for each in victims if each.opcode in COLLECTIVES), victims[0])
        raise victim.error(
            f"is in f32 because the CPU compiler has widened {narrow.string}, so it would move "
            f"more bytes than on a TPU; {_REMEDY}"
        )


def _dtypes(instruction: Instruction) -> str:
    return " ".join(array.dtype for array in arrays_of(instruction.shape))
