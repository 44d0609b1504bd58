"""A prefill or a decode step as one device sees it: its share of the sequences, the weights and the cache."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal, NamedTuple

from podsim.chip import Chip, Dtype, number_format
from podsim.chip.tiles import ceil_div
from podsim.inputs.schema import Seconds, Word
from podsim.workloads.transformer.kernels import BF16, widths
from podsim.workloads.transformer.layout import Layout
from podsim.workloads.transformer.model_step import ModelStep, TransformerBlock
from podsim.workloads.transformer.models.architecture import Architecture, Layer
from podsim.workloads.transformer.models.attention import LinearAttention

AXES = ("tensor", "expert", "fsdp", "data", "tensor_transpose")
"""In the order in which they are offered a chip's second device."""
STATE_BYTES = 4  # Linear attention keeps its state in fp32.


class ServingSettings(ModelStep):
    """The keys that `prefill` and `decode` share."""

    weight_dtype: Dtype = "bf16"
    """The format of the weights in HBM, such as `int8`, `fp8` or `int4`. Scales are not counted."""
    cache_dtype: Dtype = "bf16"
    """The format of the KV cache in HBM."""
    cache_sharding: Annotated[Literal["auto", "heads", "batch"], Word] = "auto"
    """The cache is split by heads first. Where devices outnumber its heads, they hold copies (`heads`) or
    split the sequences (`batch`). In decode that split costs two all-to-alls a layer, so `auto` takes it only
    if it saves more reading than their fixed cost."""
    dispatch: Annotated[Literal["auto", "all_to_all", "ring", "replicated"], Word] = "auto"
    """How tokens reach the experts. `all_to_all` and `ring` are as in training, and split the batch along the
    `expert` axis. With `replicated`, that axis splits the experts and otherwise adds to `tensor`, so the
    all-reduces run over both. Given `axes`, `auto` replicates only if there are too few sequences to share
    out."""
    server_time: Seconds | None = None
    """How long each step waits while a server schedules and samples. The report calls it `server`. The
    default is the chip's `serving.server`, and 0 gives a plain decoding loop."""

    @property
    def length(self) -> int:
        """The tokens of a sequence that are in the cache at the end."""
        raise NotImplementedError


class CacheWays(NamedTuple):
    """Among how many devices a layer's cache is split by heads, and then by sequences."""

    by_heads: int
    by_batch: int


@dataclass(frozen=True)
class ServingJob:
    settings: ServingSettings
    model: Architecture
    blocks: tuple[TransformerBlock, ...]
    layout: Layout
    device: Chip

    def fault(self) -> str:
        """Why the step cannot be laid out so, or nothing if it can."""
        if self.settings.dispatch != "auto" and self.layout.expert == 1:
            return "`dispatch` has no effect without an `expert` axis; add one, or remove the key"
        return self.layout.expert_fault(self.model)

    @property
    def divides(self) -> bool:
        """Whether no sequence, head or width is padded."""
        layout, ways = self.layout, self.layout.size(*self.head_axes)
        return (
            self.settings.batch % self.batch_shards == 0
            and self.model.hidden % layout.tensor_transpose == 0
            and all(layer.splits(ways, layout.tensor) for layer in self.model.kinds)
        )

    @cached_property
    def is_replicated(self) -> bool:
        """Whether every place on the expert axis has all the tokens, so that none need be sent."""
        if self.settings.dispatch == "auto":
            return self.settings.batch < self.layout.size("data", "fsdp", "expert")
        return self.settings.dispatch == "replicated"

    @property
    def head_axes(self) -> tuple[str, ...]:
        """The axes that split the heads and the dense MLPs."""
        return ("expert", "tensor") if self.is_replicated else ("tensor",)

    @property
    def attention_axes(self) -> tuple[str, ...]:
        """The axes along which devices have the same sequences."""
        return (*self.head_axes[:-1], "tensor_transpose", "tensor")

    @cached_property
    def batch_shards(self) -> int:
        return math.prod(self.layout) // self.layout.size(*self.attention_axes)

    @cached_property
    def sequences(self) -> int:
        """The sequences on one device. A batch that does not divide evenly is padded."""
        return ceil_div(self.settings.batch, self.batch_shards)

    @property
    def tokens(self) -> int:
        return self.sequences * self.settings.queries

    @property
    def weight_bytes(self) -> float:
        return number_format(self.settings.weight_dtype).bytes

    def local(self, layer: Layer) -> Layer:
        """What a device multiplies by, before `tensor_transpose` cuts each matrix the other way."""
        return layer.share(self.layout.size(*self.head_axes), self.layout.tensor)

    def weights(self, layer: Layer) -> tuple[float, float]:
        """The bytes of one layer's shared and expert weights that a device multiplies by, once gathered."""
        local, size = self.local(layer), self.weight_bytes / self.layout.tensor_transpose
        return size * local.shared_parameters, size * local.expert_parameters / self.layout.expert

    def table_bytes(self, parameters: int) -> float:
        return self.weight_bytes * parameters / self.layout.size(*self.attention_axes)

    def cache_bytes(self, layer: Layer, length: int) -> float:
        """The bytes that one layer caches for one whole sequence."""
        attention = layer.attention
        if isinstance(attention, LinearAttention):
            return STATE_BYTES * attention.state
        values = attention.cache_width * attention.cached_tokens(length)
        return number_format(self.settings.cache_dtype).bytes * values

    def cache_ways(self, layer: Layer) -> CacheWays:
        """Devices that outnumber a cache's heads split its sequences too, or else hold copies."""
        devices, choice = self.layout.size(*self.attention_axes), self.settings.cache_sharding
        by_heads = min(layer.attention.cache_heads, devices)
        by_batch = devices // by_heads if devices % (2 * by_heads) == 0 else 1  # Odd ones would split chips.
        split = CacheWays(by_heads, by_batch)
        if choice == "heads" or (choice == "auto" and not self._is_worth_splitting(layer, split)):
            return CacheWays(by_heads, 1)
        return split

    def _is_worth_splitting(self, layer: Layer, ways: CacheWays) -> bool:
        """In decode, the reading that is saved must outweigh the fixed cost of two all-to-alls."""
        if self.settings.queries > 1:
            return True
        sequences_saved = self.sequences - ceil_div(self.sequences, ways.by_batch)
        bytes_saved = sequences_saved * self.cache_bytes(layer, self.settings.length) / ways.by_heads
        ici = self.device.ici
        exchanges = 2 * (ici.launch + ici.barrier + ici.latency * math.sqrt(ways.by_batch)) if ici else 0
        return bytes_saved / self.device.hbm.rate > exchanges

    def cache_share(self, layer: Layer) -> float:
        """How many whole sequences' worth of a layer's cache the fullest device has."""
        (by_heads, by_batch), heads = self.cache_ways(layer), layer.attention.cache_heads
        return ceil_div(self.sequences, by_batch) * ceil_div(heads, by_heads) / heads

    def memory(self) -> dict[str, int]:
        """What one device's HBM holds at the fullest moment, in bytes."""
        model, kinds, fsdp = self.model, self.model.kinds, self.layout.fsdp
        tables = self.table_bytes(model.embedding_parameters + (0 if model.tied else model.head_parameters))
        layers = {layer: sum(self.weights(layer)) for layer in kinds}
        caches = {
            layer: self.cache_share(layer) * self.cache_bytes(layer, self.settings.length) for layer in kinds
        }
        sizes = {
            "weights": (tables + sum(layers[layer] * count for layer, count in kinds.items())) / fsdp,
            # Each matrix makes room for one of the next layer's as soon as it has been used.
            "gathered weights": max(layers.values()) if fsdp > 1 else 0,
            "KV cache": sum(caches[layer] * count for layer, count in kinds.items()),
            "working activations": BF16 * self.tokens * max(map(self._working_width, kinds)),
        }
        return {what: round(size) for what, size in sizes.items() if size}

    def _working_width(self, layer: Layer) -> float:
        """The values for each token of the stream, and of the widest part of a layer."""
        local = self.local(layer)
        parts = [sum(widths(local.attention).values()), local.mlp.width if local.mlp else 0]
        if local.experts:
            routed = local.experts.per_token / (self.layout.expert if self.is_replicated else 1)
            gathered = self.layout.expert * layer.hidden if self.settings.dispatch == "ring" else 0
            parts.append(math.ceil(routed * (local.experts.each.width + layer.hidden)) + gathered)
        return 2 * layer.hidden / self.layout.size(*self.attention_axes) + max(parts)
