"""A training step as one device sees it: its share of the tokens, the weights and the activations."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from podsim.chip import number_format
from podsim.chip.tiles import ceil_div
from podsim.workloads.transformer.kernels import BF16, widths
from podsim.workloads.transformer.layout import Layout
from podsim.workloads.transformer.model_step import TransformerBlock
from podsim.workloads.transformer.models.architecture import Architecture, Layer
from podsim.workloads.transformer.training.activations import ACTIVATIONS
from podsim.workloads.transformer.training.schedule import PipelineSchedule
from podsim.workloads.transformer.training.settings import TrainingSettings

AXES = ("fsdp", "data", "expert", "tensor", "context", "pipeline")
"""In the order in which they are offered a chip's second device."""
SHARED_OVER = ("fsdp", "expert", "context")
EXPERTS_OVER = ("fsdp", "context")
"""The axes that the weights of each kind are gathered over."""
MICROBATCHES_A_STAGE = 4  # By default. The pipeline is then idle for under a fifth of the step.
_AXIS_NEEDED = {
    "schedule": "pipeline",
    "virtual_stages": "pipeline",
    "context_attention": "context",
    "dispatch": "expert",
}


class Routed(NamedTuple):
    """The tokens that one device sends."""

    by_expert: tuple[tuple[int, ...], ...]
    """As [place on the expert axis][expert there]."""
    by_place: tuple[int, ...]


@dataclass(frozen=True)
class TrainingJob:
    settings: TrainingSettings
    model: Architecture
    blocks: tuple[TransformerBlock, ...]
    layout: Layout

    def fault(self) -> str:
        """Why the step cannot be laid out so, or nothing if it can."""
        settings, layout, schedule = self.settings, self.layout, self.schedule
        for layer in self.model.kinds:
            if (heads := layer.attention.heads) % layout.tensor:
                return f"`tensor` is {layout.tensor}, but there are {heads} attention heads; take a divisor"
        for key, axis in _AXIS_NEEDED.items():
            if getattr(settings, key) and layout.size(axis) == 1:
                return f"`{key}` has no effect without the `{axis}` axis; add it, or remove the key"
        if settings.expert_chunks > 1 and layout.expert == 1:
            return "`expert_chunks` has no effect without the `expert` axis; add it, or remove the key"
        if settings.capacity_factor and (settings.dispatch == "ring" or settings.expert_chunks > 1):
            return "a ring and `expert_chunks` need sorted tokens; remove them, or `capacity_factor`"
        if settings.virtual_stages and schedule.order != "interleaved":
            return f"`virtual_stages` has no effect on a {schedule.order} schedule; make it interleaved"
        if settings.capacity_factor and not self.model.experts:
            return "`capacity_factor` has no effect, as the model has no experts; remove it"
        if schedule.chunks > len(self.blocks):
            return f"{len(self.blocks)} layers cannot make {schedule.chunks} stages of a pipeline; use fewer"
        if schedule.virtual_stages > 1 and schedule.microbatches % schedule.stages:
            return f"to interleave, make `microbatches` a multiple of the {schedule.stages} stages"
        return layout.expert_fault(self.model)

    @property
    def divides(self) -> bool:
        """Whether no sequence, token, head or width is padded."""
        settings, layout = self.settings, self.layout
        return (
            self.padded_batch == settings.batch
            and settings.sequence_length % layout.context == 0
            and self.tokens % settings.expert_chunks == 0
            and self.model.hidden % layout.tensor == 0
            and all(layer.splits(layout.tensor) for layer in self.model.kinds)
        )

    @cached_property
    def schedule(self) -> PipelineSchedule:
        settings, stages = self.settings, self.layout.pipeline
        order = settings.schedule or ("interleaved" if settings.virtual_stages else "1f1b")
        virtual = settings.virtual_stages or (2 if order == "interleaved" else 1)
        return PipelineSchedule(stages, settings.microbatches or self._usual_microbatches, virtual, order)

    @property
    def _usual_microbatches(self) -> int:
        sequences, stages = ceil_div(self.settings.batch, self.batch_shards), self.layout.pipeline
        most = MICROBATCHES_A_STAGE * stages if stages > 1 else 1
        return max(count for count in range(1, most + 1) if sequences % count == 0)

    @property
    def batch_shards(self) -> int:
        return self.layout.size("data", "fsdp", "expert")

    @cached_property
    def sequences(self) -> int:
        """The sequences of one microbatch on one device. A batch that does not divide evenly is padded."""
        return ceil_div(self.settings.batch, self.batch_shards * self.schedule.microbatches)

    @property
    def padded_batch(self) -> int:
        return self.sequences * self.batch_shards * self.schedule.microbatches

    @property
    def queries(self) -> int:
        """The tokens of one sequence on one device."""
        return ceil_div(self.settings.sequence_length, self.layout.context)

    @cached_property
    def tokens(self) -> int:
        return self.sequences * self.queries

    @property
    def stream_bytes(self) -> int:
        """The bytes of a microbatch's activations between two layers."""
        return BF16 * self.tokens * self.split(self.model.hidden)

    @property
    def chunk_tokens(self) -> int:
        """The tokens that go to their experts at one time."""
        return ceil_div(self.tokens, self.settings.expert_chunks)

    @property
    def ring_tokens(self) -> int:
        """The tokens of one chunk from the whole expert axis, if a ring gathers them to be sorted."""
        return self.layout.expert * self.chunk_tokens if self.settings.dispatch == "ring" else 0

    @cached_property
    def offloaded(self) -> frozenset[str]:
        """The activations that wait for the backward pass on the host."""
        return frozenset(self.settings.offload)

    @cached_property
    def kept(self) -> frozenset[str]:
        """The activations that wait for the backward pass in HBM."""
        return frozenset(["input", *self.settings.remat]) - self.offloaded

    @cached_property
    def recomputed(self) -> frozenset[str]:
        """The activations that the backward pass recomputes, if it needs them."""
        return frozenset(ACTIVATIONS) - self.kept - self.offloaded

    def split(self, size: int) -> int:
        """One device's part of a dimension that the tensor axis splits."""
        return ceil_div(size, self.layout.tensor)

    def local(self, layer: Layer) -> Layer:
        return layer.share(self.layout.tensor)

    def routed(self, block: TransformerBlock) -> Routed:
        """The tokens of one chunk that a device sends to each expert."""
        assert block.layer.experts
        rows = self.chunk_tokens * block.layer.experts.per_token
        return _routed(block, rows, self.layout.expert, self.settings.capacity_factor)

    def activation_bytes(self, names: frozenset[str], block: TransformerBlock) -> int:
        """The size of some activations of one layer, on the device with the busiest experts."""
        each_token, each_row = _activation_widths(
            self.local(block.layer), self.split(self.model.hidden), names
        )
        rows = max(self.routed(block).by_place) if each_row else 0
        return BF16 * (
            self.tokens * each_token + self.settings.expert_chunks * self.layout.expert * rows * each_row
        )

    def key_bytes(self, local: Layer) -> int:
        """The size of the keys and values that a device makes with its share of a layer."""
        sizes = widths(local.attention)
        return BF16 * self.tokens * (sizes["k"] + sizes["v"])

    def weights(self, layer: Layer) -> tuple[int, int]:
        """The shared and the expert parameters of one layer that a device multiplies by, once gathered."""
        local = self.local(layer)
        return local.shared_parameters, local.expert_parameters // self.layout.expert

    def gathered_weights(self, layer: Layer) -> int:
        """How many of a layer's `weights` a device must gather first."""
        kinds = zip(self.weights(layer), (SHARED_OVER, EXPERTS_OVER), strict=True)
        return sum(count for count, over in kinds if self.layout.size(*over) > 1)

    @property
    def gathered_bytes(self) -> float:
        """The bytes of one weight as it is gathered. Integers are rounded only after the gather."""
        rounded = number_format(self.settings.dtype)
        return BF16 if rounded.is_integer else rounded.bytes

    @property
    def state_bytes(self) -> int:
        """The bytes that are stored for each parameter: itself, and Adam's two moments."""
        arrays = 3 if self.settings.optimizer == "adam" else 1
        return number_format(self.settings.weight_dtype).size(arrays)

    def own_parameters(self, stage: int) -> int:
        """The parameters that one device of a stage stores and updates."""
        whole = stage_parameters(self.model, self.schedule.stages, self.schedule.virtual_stages)[stage]
        return ceil_div(whole, self.layout.size(*SHARED_OVER, "tensor"))


@lru_cache(maxsize=256)
def stage_parameters(model: Architecture, stages: int, virtual_stages: int) -> list[int]:
    """The last stage has the head, which is a copy if it is tied to the embedding on another stage."""
    counts = [0] * stages
    for chunk, layers in enumerate(
        PipelineSchedule(stages, 1, virtual_stages).layer_ranges(len(model.layers))
    ):
        own = model.layers[layers.start : layers.stop]
        counts[chunk % stages] += sum(layer.shared_parameters + layer.expert_parameters for layer in own)
    head = 0 if model.tied else model.head_parameters
    counts[0] += model.parameters - sum(counts) - head
    counts[-1] += model.head_parameters if stages > 1 else head
    return counts


@lru_cache(maxsize=2**12)
def _activation_widths(local: Layer, stream: int, names: frozenset[str]) -> tuple[int, int]:
    """The values of some activations for each token, and for each row that is routed to an expert."""
    sizes = widths(local.attention) | dict.fromkeys(["input", "out", "down"], stream)
    dense, routed = (
        sum(each.outputs for each in multiplies[:-1] if each.makes in names)
        for multiplies in (local.dense_multiplies, local.expert_multiplies)
    )
    routed += stream if local.experts and "down" in names else 0
    return sum(sizes.get(name, 0) for name in names) + dense, routed


@lru_cache(maxsize=2**12)
def _routed(block: TransformerBlock, rows: int, places: int, capacity_factor: float | None) -> Routed:
    shares = block.shares  # The block is far quicker to hash.
    if capacity_factor:
        counts = np.full(len(shares), math.ceil(capacity_factor * rows / len(shares)))
    elif len(set(shares)) == 1 and rows >= len(shares):
        counts = np.full(len(shares), ceil_div(rows, len(shares)))
    else:
        counts = np.diff(np.rint(np.cumsum([0, *shares]) * rows)).astype(np.int64)
    by_expert = tuple(map(tuple, counts.reshape(places, -1).tolist()))
    return Routed(by_expert, tuple(map(sum, by_expert)))
