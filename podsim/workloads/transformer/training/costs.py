"""The time and the HBM traffic of each part of a training step, on one device."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, Self

from podsim.chip import Chip, Cost, Matmul, number_format
from podsim.chip.cost import roofline
from podsim.chip.kernels import sustained_share
from podsim.chip.tiles import ceil_div
from podsim.workloads.transformer.kernels import (
    BF16,
    attention_kernel,
    elementwise_values,
    rounding_bytes,
    sorting,
    streaming,
    total,
)
from podsim.workloads.transformer.model_step import TransformerBlock
from podsim.workloads.transformer.models.architecture import Layer
from podsim.workloads.transformer.models.attention import Multiply
from podsim.workloads.transformer.training.activations import ACTIVATIONS
from podsim.workloads.transformer.training.job import TrainingJob

SOFTMAX_PASSES = 4  # The logits are read twice for the loss, then read and written for their gradient.

Rows = tuple[tuple[int, int], ...]
"""Numbers of rows, each with how many groups have that many."""
Shapes = tuple[tuple[int, int], ...]
"""The inputs and the outputs of each matrix of weights."""


class Pass(NamedTuple):
    """A pass through a layer, which makes the activations `made`, or else their gradients."""

    name: str
    made: frozenset[str]
    backward: bool = False
    again: bool = False

    @classmethod
    def recompute(cls, job: TrainingJob) -> Self:
        return cls("recompute", job.recomputed, again=True)

    def in_dense_parts(self, layer: Layer) -> Self:
        """No gradient needs a dense MLP's result unless a norm follows. A router's needs the experts'."""
        return self._replace(made=self.made - {"down"}) if self.again and not layer.has_output_norms else self


FORWARD, BACKWARD = Pass("forward", frozenset(ACTIVATIONS)), Pass("backward", frozenset(ACTIVATIONS), True)


@dataclass(frozen=True)
class TrainingCosts:
    """Each method gives the cost of its kernels, run one after another."""

    device: Chip
    job: TrainingJob

    def dense(self, multiplies: Iterable[Multiply], way: Pass) -> Cost:
        rows, dtype = ((self.job.tokens, 1),), self.job.settings.dtype
        return _multiplies(self.device, rows, _shapes(multiplies, way), dtype, way.backward)

    def attention(self, layer: Layer, way: Pass) -> Cost:
        job, length = self.job, self.job.settings.sequence_length
        if "attention" not in way.made:
            return Cost()
        return attention_kernel(
            self.device, layer.attention, job.sequences, job.queries, length, way.backward
        )

    def experts(self, block: TransformerBlock, way: Pass) -> list[Cost]:
        """For each place on the expert axis, or one for them all if they are alike."""
        job, dtype = self.job, self.job.settings.dtype
        shapes, routed = _shapes(job.local(block.layer).expert_multiplies, way), job.routed(block).by_expert
        # With a capacity, the groups are equal and as fast as one.
        efficiency = 1 if job.settings.capacity_factor else self.device.training.experts
        costs = {}
        for place in set(routed):
            rows = tuple(Counter(count * job.layout.expert for count in place if count).items())
            costs[place] = _multiplies(self.device, rows, shapes, dtype, way.backward, efficiency)
        return [costs[place] for place in (routed if len(costs) > 1 else costs)]

    def routing(self, block: TransformerBlock, way: Pass) -> Cost:
        """Bringing tokens into the order of their experts and back, and the experts' activation."""
        job, layer = self.job, self.job.local(block.layer)
        assert layer.experts
        rows, stream = sum(job.routed(block).by_place), job.split(layer.hidden)
        values, passes = len(layer.expert_multiplies) * layer.experts.each.width, 2 if way.backward else 1
        activation = streaming(self.device, BF16 * rows * values * passes)
        if not job.settings.capacity_factor:
            return sorting(self.device, rows + job.ring_tokens, stream) * passes + activation
        # As in GShard, a multiply by a one-hot matrix fills a sequence's slots, and another empties them.
        # The second matrix holds the router's weights, so it has a gradient too.
        times = 3 if way.backward else 1 if way.again else 2
        slots = ((ceil_div(rows, job.sequences), job.sequences),)
        one_hot = _multiplies(self.device, slots, ((job.queries, stream),), "bf16", backward=False)
        return one_hot * times + activation

    def elementwise(self, layer: Layer, way: Pass) -> Cost:
        """HBM bounds these. A gradient moves twice as much as its forward pass."""
        if not way.made:
            return Cost()
        job = self.job
        values = elementwise_values(layer, job.split(layer.hidden), has_rotary=not job.model.positions)
        return streaming(self.device, BF16 * job.tokens * values * (2 if way.backward else 1))

    def embedding(self) -> Cost:
        """Looking the tokens up, or adding their gradients to the tables."""
        model = self.job.model
        width = model.hidden + sum(layer.own_input * count for layer, count in model.kinds.items())
        return streaming(self.device, 2 * BF16 * self.job.tokens * self.job.split(width))

    def head(self) -> Cost:
        """The logits, the loss, and the gradients of both, always in bf16. Tiled logits are made twice."""
        job, tiles = self.job, min(self.job.settings.vocab_tiles, self.job.tokens)
        rows, vocab = ((ceil_div(job.tokens, tiles), tiles),), job.split(job.model.vocab)
        shapes = ((job.model.hidden, vocab),)
        logits = _multiplies(self.device, rows, shapes, "bf16", backward=False)
        gradients = _multiplies(self.device, rows, shapes, "bf16", backward=True)
        loss = streaming(self.device, SOFTMAX_PASSES * BF16 * job.tokens * vocab)
        return logits * (2 if tiles > 1 else 1) + gradients + loss

    def optimiser(self, parameters: int) -> Cost:
        """It reads a gradient, to which each microbatch has added, and reads and writes the state."""
        additions = 3 * BF16 * (self.job.schedule.microbatches - 1)
        return streaming(self.device, parameters * (BF16 + 2 * self.job.state_bytes + additions))


def _shapes(multiplies: Iterable[Multiply], way: Pass) -> Shapes:
    return tuple((each.inputs, each.outputs) for each in multiplies if each.makes in way.made)


@lru_cache(maxsize=2**14)
def _multiplies(
    device: Chip, rows: Rows, shapes: Shapes, dtype: str, backward: bool, efficiency: float = 1
) -> Cost:
    """For each shape, a kernel that multiplies each group by its own weights, or two for the gradients."""
    cost, share = Cost(), sustained_share(device, dtype) * efficiency
    for k, n in shapes if rows else ():
        if backward:
            of_inputs = total(_demand(device, m, n, k, dtype) * count for m, count in rows)
            of_weights = total(_demand(device, k, m, n, dtype) * count for m, count in rows)
            demands = [of_inputs, of_weights]
        else:
            demands = [total(_demand(device, m, k, n, dtype) * count for m, count in rows)]
        for demand in demands:
            cost += roofline(device, replace(demand, mxu_seconds=demand.mxu_seconds / share))
    return cost + _rounding(device, rows, shapes, dtype, backward)


def _rounding(device: Chip, rows: Rows, shapes: Shapes, dtype: str, backward: bool) -> Cost:
    """Each multiply rounds both its operands first. Weights in a floating format arrive rounded."""
    tokens, groups = sum(m * count for m, count in rows), sum(count for _, count in rows)
    values = sum(tokens * (k + 2 * n if backward else k) for k, n in shapes)
    if number_format(dtype).is_integer:
        values += groups * sum(k * n for k, n in shapes)
    size = values * rounding_bytes(dtype)
    return streaming(device, size) if size else Cost()


@lru_cache(maxsize=2**14)
def _demand(device: Chip, m: int, k: int, n: int, dtype: str) -> Cost:
    return Matmul(m, k, n, dtype).demand(device)
