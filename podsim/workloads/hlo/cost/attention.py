"""JAX's splash and flash attention kernels, described from their operands."""

import base64
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Self

import numpy as np

from podsim.chip import Chip, Cost, kernels
from podsim.chip.kernels import ScoreBlock
from podsim.workloads.hlo.analyse.arithmetic import literal
from podsim.workloads.hlo.analyse.values import Value
from podsim.workloads.hlo.cost.products import multiplied_in
from podsim.workloads.hlo.parse.shapes import HBM, Array

USUAL_BLOCK = 512  # For a kernel that does not state its own. MaxText's default.

_SEQUENCE_MINOR = 2  # In splash attention's `QKVLayout`.
_SPLASH = re.compile(r"splash_m[hq]a_(fwd|dq|dkv)")
_FLASH = re.compile(r"^flash_attention|flash_attention[\w.=)-]*/pallas_call")
_FLASH_BACKWARD = re.compile(r"flash_mha_bwd_(dq|dkv)")


@dataclass(frozen=True)
class AttentionCall:
    """One pass over the scores of `heads` heads, each cut into a `grid` of blocks."""

    phase: str
    heads: int
    grid: tuple[int, int]
    block: ScoreBlock
    hbm_bytes: int
    parts: int
    """How many independent parts it has, for a device's cores to share."""
    blocks: float | None = None
    """The blocks of each head that the mask leaves. None if the text does not show them."""

    def masked(self, mask: str | int) -> Self:
        """The same with a mask that is "full", "causal", or a causal window of that many tokens."""
        if mask == "full":
            return replace(self, blocks=math.prod(self.grid))
        rows, columns, *_ = self.block
        queries, keys = self.grid[0] * rows, self.grid[1] * columns
        # Queries that are fewer than the keys are taken as the last ones.
        firsts = np.arange(0, queries, rows) + max(0, keys - queries)
        ends = np.minimum(np.ceil((firsts + rows) / columns), self.grid[1])
        starts = np.clip((firsts - mask + 1) // columns, 0, ends) if isinstance(mask, int) else 0
        return replace(self, blocks=float(np.sum(ends - starts)))

    def cost(self, chip: Chip) -> Cost:
        block, count = self.block, max(1, round(self.heads * (self.blocks or 0)))
        demand = block.multiplies(chip, self.phase, count) + Cost(hbm_bytes=self.hbm_bytes)
        return kernels.attention(chip, demand, count * block.rows * block.columns, count, self.parts)


def attention(call: Value) -> AttentionCall | None:
    """The attention kernel that a custom call runs, or None if it is another kernel."""
    name = f"{call.instruction.name} {call.instruction.op_name}"
    splash = _SPLASH.search(name)
    named = splash or _FLASH_BACKWARD.search(name)
    floats = [each.array for each in call.operands if not each.array.is_integer and each.array.elements > 1]
    has_qkv = len(floats) >= 3 and all(len(each.dims) >= 2 for each in floats[:3])
    if not (has_qkv and (named or _FLASH.search(name))):
        return None
    phase = named[1] if named else "fwd"
    (queries, depth), (keys, _), (_, value_depth) = (
        _length_and_depth(call, letter, array) for letter, array in zip("qkv", floats, strict=False)
    )
    rows, columns = _block(call, "q", phase, queries), _block(call, "kv?", phase, keys)
    grid = math.ceil(queries / rows), math.ceil(keys / columns)
    heads = floats[0].elements // (queries * depth)
    # Splash's backward kernels run heads and blocks in turn. Only the axes that `vmap` adds are parallel.
    sequences = math.prod(floats[0].dims[:-3])
    kernel = AttentionCall(
        "fused" if splash and phase == "dkv" and _gives_dq(call, floats[0]) else phase,
        heads,
        grid,
        ScoreBlock(rows, columns, depth, value_depth, multiplied_in(floats[:3], call.instruction)[0]),
        sum(each.array.stored for each in (*call.operands, *call.results) if each.array.space == HBM),
        parts=sequences if splash and phase != "fwd" else heads * grid[0],
    )
    if splash:
        return replace(kernel, blocks=_splash_blocks(call, math.prod(grid)))
    return kernel.masked(mask) if (mask := _flash_mask(call)) else kernel


def inherited_mask(kernel: AttentionCall, others: Iterable[object]) -> str | None:
    """A backward kernel has its forward kernel's mask. That is known if all forward kernels show the same."""
    forward = [each for each in others if isinstance(each, AttentionCall) and each.phase == "fwd"]
    fitting = [mask for mask in ("full", "causal") if all(each.masked(mask) == each for each in forward)]
    return fitting[0] if kernel.phase != "fwd" and len(fitting) == 1 else None


def _setting(call: Value, pattern: str) -> int | None:
    """A setting that the kernel states in its name or its metadata."""
    text = f"{call.instruction.name} {call.instruction.attributes}"
    found = re.search(rf'(?<![a-z]){pattern}(?:[=_]|\\?":\s*)([1-9]\d{{0,8}})', text)
    return int(found[1]) if found else None


def _length_and_depth(call: Value, letter: str, array: Array) -> tuple[int, int]:
    length, depth = array.dims[-2:]
    return (depth, length) if _setting(call, f"{letter}_layout") == _SEQUENCE_MINOR else (length, depth)


def _block(call: Value, letters: str, phase: str, length: int) -> int:
    """The side of a block, from a setting such as `block_q_dkv` or `block_k_major`."""
    suffix = "" if phase == "fwd" else f"_(?:{phase}|major)"
    return min(_setting(call, f"block_{letters}{suffix}") or USUAL_BLOCK, length)


def _splash_blocks(call: Value, grid_blocks: int) -> float | None:
    """The blocks for each head, from the table of those that the mask leaves. It comes before the queries."""
    tables = list(takewhile(lambda each: each.array.is_integer, call.operands))
    if by_head := [each for each in tables if len(each.array.dims) == 3]:
        table = by_head[:2][-1]  # The first only says what to fetch next.
        return (count := _unmasked(table)) and count / table.array.dims[0]
    # Tokamax's kernel lists the blocks in one dimension: all of them, or only those that it visits.
    if lists := [each for each in tables if len(each.array.dims) == 1]:
        length = lists[-1].array.elements
        return length if length < grid_blocks else _unmasked(lists[-1])
    return grid_blocks


def _unmasked(table: Value) -> float | None:
    """The table's marks, on the device that has most. None if the text omits them."""
    whole = table.original
    while whole.same_as or whole.opcode in ("dynamic-slice", "convert", "broadcast"):
        whole = (whole.same_as or whole.operands[0]).original
    marks, dims = literal(whole) if whole.opcode == "constant" else None, table.array.dims
    if marks is not None and marks.size == 1:  # A table whose marks are all alike is written as one.
        return table.array.elements if marks.item() > 0 else 0
    if marks is None or marks.ndim != len(dims) or np.any(np.remainder(marks.shape, dims)):
        return None
    parts = [count for size, own in zip(marks.shape, dims, strict=True) for count in (size // own, own)]
    return float((marks > 0).reshape(parts).sum(axis=tuple(range(1, len(parts), 2))).max())


def _gives_dq(call: Value, query: Array) -> bool:
    """Whether the gradient of the queries comes before those of the keys and values."""
    third_last = [each.array for each in call.results[-3:-2]]
    return any(
        each.elements % query.elements == 0 and each.dims[-2:] == query.dims[-2:] for each in third_last
    )


def _flash_mask(call: Value) -> str | None:
    """The flash kernel numbers its rows only to mask them, and its body lists its operations by name."""
    if stated := re.search(r"causal[=_](True|False)", call.instruction.attributes):
        return "causal" if stated[1] == "True" else "full"
    body = re.search(r'"body\\?":\s*\\?"((?:[\w+/]{4})+)', call.instruction.attributes, re.ASCII)
    return body and ("causal" if b"tpu.iota" in base64.urlsafe_b64decode(body[1]) else "full")
