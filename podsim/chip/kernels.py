"""The kernels of whole steps, as both a model's step and a compiled program time them."""

import math
from dataclasses import replace
from typing import NamedTuple

from podsim.chip.cost import Cost, roofline
from podsim.chip.formats import number_format
from podsim.chip.operations import Matmul
from podsim.chip.spec import Chip
from podsim.chip.tiles import round_up

SCORE_OPS = 6  # For each score: mask, running maximum, subtract, exponential, sum and convert.
ATTENTION_PASSES = {"fwd": (1, 1), "dq": (2, 1), "dkv": (2, 2), "fused": (3, 2)}
"""How many of a pass's multiplies are as deep as the keys, and how many as deep as the values."""


def sustained_share(chip: Chip, dtype: str) -> float:
    """The share of a lone multiply's rate that the arrays keep up through a step."""
    is_narrow = number_format(dtype).bits < 16
    return chip.training.efficiency * (chip.training.low_precision if is_narrow else 1)


def array_seconds(chip: Chip, flops: float, dtype: str) -> float:
    """How long a step's multiplies take if they fill the arrays."""
    return flops / (chip.peak(dtype) * chip.mxu.efficiency * sustained_share(chip, dtype)) if flops else 0.0


class ScoreBlock(NamedTuple):
    """The scores of `rows` queries against `columns` keys."""

    rows: int
    columns: int
    key_depth: int
    value_depth: int
    dtype: str = "bf16"

    def multiplies(self, chip: Chip, phase: str, count: int) -> Cost:
        """The arrays' work in one of `ATTENTION_PASSES`, over `count` such blocks."""
        keys, values = (
            Matmul(self.rows, depth, self.columns, self.dtype, count).on_arrays(chip) * times
            for depth, times in zip((self.key_depth, self.value_depth), ATTENTION_PASSES[phase], strict=True)
        )
        return keys + values


def attention(chip: Chip, demand: Cost, scores: float, blocks: float, parts: int | None = None) -> Cost:
    """A flash kernel whose multiplies and traffic are `demand`, and which visits `scores` in `blocks`.

    Its multiplies and its softmax wait for each other, so their times add. `parts` is how many independent
    parts it has for the cores to share, if they are few.
    """
    softmax = SCORE_OPS * scores / (chip.vector or math.inf)
    busy = (demand.mxu_seconds + softmax + blocks * chip.grid_step / chip.cores) / chip.training.attention
    if parts:
        busy *= round_up(parts, chip.cores) / parts
    return roofline(chip, replace(demand, mxu_seconds=busy, vector_ops=SCORE_OPS * scores))
