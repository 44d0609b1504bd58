"""The time and the HBM traffic of each part of a prefill or a decode step, on one device."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from podsim.chip import Cost, Matmul, number_format
from podsim.chip.cost import roofline
from podsim.chip.kernels import array_seconds
from podsim.chip.tiles import ceil_div, round_up
from podsim.workloads.transformer.kernels import (
    BF16,
    attention_kernel,
    elementwise_values,
    sorting,
    streaming,
    total,
)
from podsim.workloads.transformer.model_step import TransformerBlock
from podsim.workloads.transformer.models.architecture import Layer
from podsim.workloads.transformer.models.attention import (
    LatentAttention,
    LinearAttention,
    Multiply,
    SoftmaxAttention,
)
from podsim.workloads.transformer.routing import Shares
from podsim.workloads.transformer.serving.job import ServingJob


class Busiest(NamedTuple):
    """What can be expected of the place on the expert axis that the others wait for."""

    experts: float
    """How many of its experts get a token."""
    rows: float


@lru_cache(maxsize=2**12)
def busiest(shares: Shares, per_token: int, tokens: int, places: int) -> Busiest:
    """Tokens pick experts independently, by their shares.

    >>> busiest((0.25,) * 4, per_token=1, tokens=2, places=1)
    Busiest(experts=1.75, rows=2.0)
    """
    by_place = np.reshape(shares, (places, -1))
    in_use = 1 - (1 - np.minimum(1, per_token * by_place)) ** tokens
    chances = np.zeros((places, by_place.shape[1] + 1))  # That so many of a place's experts are in use.
    chances[:, 0] = 1
    for used in in_use.T[:, :, None]:
        chances = chances * (1 - used) + np.roll(chances, 1, axis=1) * used
    most = float((1 - chances.cumsum(axis=1).prod(axis=0))[:-1].sum())
    experts = max(1.0, most)
    return Busiest(experts, max(experts, per_token * tokens * float(by_place.sum(axis=1).max())))


@dataclass(frozen=True)
class ServingCosts:
    """Each method gives the cost of its kernels, run one after another."""

    job: ServingJob

    def read_ahead(self, layer: Layer) -> float:
        """The share of a layer's dense weights that VMEM can take in while other things run."""
        return min(1.0, self.job.device.resident_bytes / self.job.weights(layer)[0])

    def dense(self, multiplies: Iterable[Multiply], layer: Layer) -> Cost:
        unread = 1 - self.read_ahead(layer)
        return total(self._multiply(self.job.tokens, each, unread) for each in multiplies)

    def experts(self, block: TransformerBlock) -> Cost:
        """Only the experts in use are read, and not before the router has chosen them."""
        job, layer, device = self.job, self.job.local(block.layer), self.job.device
        assert layer.experts
        tokens = job.tokens * (1 if job.is_replicated else job.layout.expert)
        used, rows = busiest(block.shares, layer.experts.per_token, tokens, job.layout.expert)
        each_expert = round(rows / used)
        return total(
            self._multiply(each_expert, each, 1 / device.serving.experts, used, device.training.experts)
            for each in layer.expert_multiplies
        )

    def routing(self, layer: Layer) -> Cost:
        """Choosing experts, bringing tokens into their order and back, and the experts' activation."""
        job, local = self.job, self.job.local(layer)
        assert local.experts
        rows = ceil_div(job.tokens * local.experts.per_token, job.layout.expert if job.is_replicated else 1)
        values = len(local.expert_multiplies) * local.experts.each.width
        moving = sorting(job.device, rows, layer.hidden) + streaming(job.device, BF16 * rows * values)
        choosing = local.experts.per_token * job.device.serving.routing
        return moving + Cost(seconds=choosing, launch_seconds=choosing)

    def attention(self, layer: Layer) -> Cost:
        job, device, settings = self.job, self.job.device, self.job.settings
        if settings.queries == 1:
            return self._attention_to_cache(layer)
        own = layer.attention.share(job.layout.size(*job.attention_axes))
        written = streaming(device, job.cache_share(layer) * job.cache_bytes(layer, settings.length))
        return attention_kernel(device, own, job.sequences, settings.queries, settings.length) + written

    def elementwise(self, layer: Layer) -> Cost:
        job = self.job
        stream = ceil_div(layer.hidden, job.layout.size(*job.attention_axes))
        values = elementwise_values(job.local(layer), stream, has_rotary=not job.model.positions)
        return streaming(job.device, BF16 * job.tokens * values)

    def head(self) -> Cost:
        """The logits of each sequence's last token."""
        job = self.job
        vocab = ceil_div(job.model.vocab, job.layout.size(*job.head_axes))
        return self._multiply(job.sequences, Multiply("logits", job.model.hidden, vocab), reads=1)

    def server(self) -> float:
        """The seconds for which the chips wait on the server in each step."""
        given = self.job.settings.server_time
        return self.job.device.serving.server if given is None else given

    def _attention_to_cache(self, layer: Layer) -> Cost:
        """Decode's attention, in which one token of each sequence reads the cache."""
        job, attention, length = self.job, layer.attention, self.job.settings.length
        if isinstance(attention, LinearAttention):
            # The state is read, and written back.
            demand = Cost(vector_ops=attention.products(length), hbm_bytes=job.cache_bytes(layer, length)) * 2
        else:
            demand = self._reading_cache(layer, attention)
        cost = roofline(job.device, demand * job.cache_share(layer))
        share = getattr(job.settings, "cache_efficiency", None) or job.device.serving.cache
        return replace(cost, seconds=cost.seconds + cost.hbm_seconds * (1 / share - 1))

    def _reading_cache(self, layer: Layer, attention: SoftmaxAttention | LatentAttention) -> Cost:
        """One sequence's demand. The heads that share a cached head are the rows of its multiplies."""
        job, length = self.job, self.job.settings.length
        seen = attention.mask.reach(length)
        if isinstance(attention, LatentAttention):
            # The weights that would expand the cache are applied to the query and the result instead.
            key, value = attention.rank + attention.rotary_dim, attention.rank
            read = key * seen + attention.indexer.dim * length
        else:
            key = value = attention.key_dim
            read = attention.kv_heads * (key + value) * seen
        copies = max(1, job.layout.size(*job.attention_axes) // math.prod(job.cache_ways(layer)))
        rows = ceil_div(attention.heads, attention.cache_heads * copies)
        seconds = self._on_arrays(rows, key, seen, "bf16") + self._on_arrays(rows, seen, value, "bf16")
        size = number_format(job.settings.cache_dtype).bytes * read
        return Cost(mxu_seconds=attention.cache_heads * seconds, hbm_bytes=size)

    def _multiply(
        self, rows: int, weights: Multiply, reads: float, groups: float = 1, efficiency: float = 1
    ) -> Cost:
        """A kernel in which each of `groups` has `rows`, and waits for `reads` times its weights' bytes."""
        job, device, dtype = self.job, self.job.device, self.job.settings.dtype
        k, n, ways = weights.inputs, weights.outputs, job.layout.tensor_transpose
        k, n = (k, ceil_div(n, ways)) if weights.makes in ("out", "down") else (ceil_div(k, ways), n)
        again = Matmul(rows, k, n).traffic(device).reread_bytes
        demand = Cost(
            mxu_seconds=self._on_arrays(rows, k, n, dtype) / efficiency,
            hbm_bytes=reads * job.weight_bytes * k * n + BF16 * rows * (k + n) + again,
        )
        return roofline(device, demand * groups)

    def _on_arrays(self, m: int, k: int, n: int, dtype: str) -> float:
        """The seconds for a multiply's padded operations. Weights enter the arrays as fast as they come."""
        device = self.job.device
        flops = 2 * round_up(m, device.tile[0]) * round_up(k, device.mxu.side) * round_up(n, device.mxu.side)
        return array_seconds(device, flops, dtype)
