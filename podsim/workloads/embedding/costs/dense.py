"""The dense layers of a ranking model, which every chip runs on its own samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from podsim.chip import Chip, Cost, elementwise, matmul, number_format
from podsim.program import Program, Work
from podsim.steps.context import Context
from podsim.workloads.embedding.tables import LookupJob

Layers = Sequence[tuple[int, int]]
"""The inputs and outputs of each weight matrix."""


class DensePrograms(NamedTuple):
    bottom: Program = ()
    """Needs no embeddings, so it runs beside the lookups."""
    top: Program = ()
    """Takes the embeddings, and gives their gradients."""
    rest: Program = ()
    """Runs beside the tables' backward pass."""


class Dot(NamedTuple):
    """Each sample has `vectors` of `width` numbers, and every pair of them is multiplied."""

    vectors: int
    width: int


@dataclass(frozen=True)
class DenseModel:
    """`bottom` starts with the number of dense features. Its result and the embeddings, joined or after a
    `dot`, are `width` numbers. Those go through low-rank cross layers (DCN v2) and then the `top` layers.
    """

    bottom: Sequence[int]
    dot: Dot | None
    width: int
    cross_layers: int
    cross_rank: int
    top: Sequence[int]
    dtype: str
    pipelined: bool

    def lower(self, context: Context, job: LookupJob, name: str) -> DensePrograms:
        chip, bottom = context.chip, list(pairwise(self.bottom))
        cross = [(self.width, self.cross_rank), (self.cross_rank, self.width)] * self.cross_layers
        top = [*cross, *pairwise([self.width, *self.top])]
        mixing = partial(self._mixing, chip)

        def forward(layers: Layers, m: int) -> Cost:
            return sum((matmul(chip, m, k, n, self.dtype) for k, n in layers), Cost())

        def backward(layers: Layers, m: int) -> Cost:
            shapes = [shape for k, n in layers for shape in ((m, n, k), (k, m, n))]
            return sum((matmul(chip, *shape, self.dtype) for shape in shapes), Cost())

        def work(phase: str, cost_of: Callable[[int], Cost]) -> Program:
            seconds, hbm_bytes = np.zeros((2, context.topology.chips))
            for samples in np.unique(job.samples[job.samples > 0]).tolist():
                ranks, cost = context.ranks[job.samples == samples], cost_of(samples)
                seconds[ranks], hbm_bytes[ranks] = cost.seconds, cost.hbm_bytes
            slowest = cost_of(int(job.samples.max()))
            node = Work(
                name=f"{name} {phase}",
                kind="dense",
                chips=context.chips,
                seconds=seconds,
                hbm_bytes=hbm_bytes,
                flops=slowest.flops,
                detail={"binds": slowest.binds},
            )
            return (node,) if seconds.any() else ()

        first = work("bottom forward", lambda m: forward(bottom, m))
        middle = work("top forward", lambda m: forward(top, m) + mixing(m))
        if not job.backward:
            return DensePrograms(first, middle)
        middle += work("top backward", lambda m: backward(top, m) + mixing(m) * 2)
        last = work("bottom backward", lambda m: backward(bottom, m))
        return DensePrograms(first, middle, last + self._update(context, job, name, [*bottom, *top]))

    def _mixing(self, chip: Chip, samples: int) -> Cost:
        """The work that has no weights: the products in the cross layers, and those of the `dot`."""
        cost = elementwise(chip, (samples, self.width), self.dtype, 2, 3) * self.cross_layers
        if self.dot:
            cost += matmul(chip, self.dot.vectors, self.dot.width, self.dot.vectors, self.dtype, samples)
        return cost

    def _update(self, context: Context, job: LookupJob, name: str, layers: Layers) -> Program:
        weights = sum((inputs + 1) * outputs for inputs, outputs in layers)
        size = number_format(self.dtype).size(weights)
        state, ops = job.optimizer
        # Weights, gradients and the result, and each word of state both read and written.
        cost = elementwise(context.chip, weights, "fp32", ops, 2 + state // 2)
        return (
            context.collective("all_reduce", size, context.group(), f"{name} dense all-reduce"),
            context.kernel(cost, f"{name} dense update", "dense"),
        )
