"""What a plan chooses for each kind of step, beside where it runs."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from podsim.chip import Chip
from podsim.chip.tiles import ceil_div
from podsim.inputs.errors import InputError
from podsim.network import Topology
from podsim.program import Program
from podsim.studies.plan import space
from podsim.workloads.transformer.building import build
from podsim.workloads.transformer.layout import Layout
from podsim.workloads.transformer.mesh import Mesh
from podsim.workloads.transformer.serving.job import ServingJob
from podsim.workloads.transformer.serving.lowering import lower
from podsim.workloads.transformer.serving.steps import Serving
from podsim.workloads.transformer.training.activations import ACTIVATIONS, QKV
from podsim.workloads.transformer.training.floor import Floors
from podsim.workloads.transformer.training.job import TrainingJob
from podsim.workloads.transformer.training.lowering import outline
from podsim.workloads.transformer.training.memory import host_bytes, logit_bytes, memory
from podsim.workloads.transformer.training.step import Transformer

MOST_STAGES = 16
MOST_MICROBATCHES_A_STAGE = 16
VOCAB_TILES = 8  # Tried where the logits would take over a quarter of HBM.
# What may be kept, from the least to the most. Attention saves the most time for each byte.
_OF_ATTENTION: list[list[str]] = [[], ["attention"], ["attention", "out"], [*QKV, "attention", "out"]]
_KEPT = [*_OF_ATTENTION, [*_OF_ATTENTION[-1], "up"], [*_OF_ATTENTION[-1], "gate", "up"], list(ACTIVATIONS)]


class Option(NamedTuple):
    """Some `changes` to a step's keys, on one layout. No placement of it takes less than `floor`."""

    floor: float
    changes: dict[str, Any]
    needed: int
    """The bytes of HBM on the fullest device."""
    lower: Callable[[Mesh], Program]
    """Makes a program that is no slower than the step."""


class TrainingOptions:
    def __init__(self, step: Transformer, chip: Chip, topology: Topology) -> None:
        self.step, self.chip, self.model = step, chip, build(step.model)
        self.blocks, self.given = step.blocks(self.model, 0), step.model_fields_set
        self.capacity = chip.device.hbm.capacity
        self.floors = Floors(chip, topology, self.blocks)

    def layouts(self, devices: int) -> list[Layout]:
        """`fsdp` does what `context` does, and sends less, for as long as the sequences go round."""
        experts, heads = self.model.experts, min(layer.attention.heads for layer in self.model.kinds)
        limits = {"pipeline": MOST_STAGES, "expert": experts.count if experts else 1, "tensor": heads}

        def is_useful(layout: Layout) -> bool:
            shards, batch = layout.size("data", "fsdp", "expert"), self.step.batch
            could_be_fsdp = batch % shards == 0 and math.gcd(batch // shards, layout.context) > 1
            is_needed = bool(self.step.context_attention) or not could_be_fsdp
            return layout.context == 1 or (is_needed and shards <= batch)

        found = space.layouts(devices, limits | dict.fromkeys(["context", "fsdp", "data"], devices))
        return _sound({each: self._job(each, {}).fault() for each in found if is_useful(each)})

    def floor(self, layout: Layout) -> float:
        """With all kept, and with no pipeline to fill, as if the batch were one microbatch."""
        job = self._job(layout, {"remat": "none", "offload": (), "microbatches": 1})
        return self.floors.of_microbatch(job) / layout.pipeline

    def options(self, layout: Layout) -> Iterator[Option]:
        """Once a choice of microbatches lets all be kept, more of them could only send more."""
        for changes in self._schedules(layout):
            if self._job(layout, changes).fault():
                continue
            found = [
                each
                for more in self._variants(layout, changes)
                for each in self._policies(layout, changes | more)
            ]
            yield from found
            kept = [each.changes.get("remat") for each in found if each.needed <= self.capacity]
            if layout.pipeline == 1 and "none" in kept:
                return

    def _schedules(self, layout: Layout) -> Iterator[dict[str, Any]]:
        """GPipe takes as long as 1F1B and holds more, so it is never tried."""
        stages, sequences = layout.pipeline, ceil_div(self.step.batch, layout.size("data", "fsdp", "expert"))
        largest = min(sequences, MOST_MICROBATCHES_A_STAGE * stages)
        divisors = [count for count in range(1, largest + 1) if sequences % count == 0]
        wanted = (1, 2, 4, sequences) if stages == 1 else (4 * stages, sequences)
        counts = sorted({max(count for count in divisors if count <= most) for most in wanted})
        for count in [None] if "microbatches" in self.given else counts:
            changes = {"microbatches": count} if count and (count > 1 or stages > 1) else {}
            yield changes
            if stages > 1 and not {"schedule", "virtual_stages"} & self.given:
                yield changes | {"schedule": "interleaved"}

    def _variants(self, layout: Layout, changes: dict[str, Any]) -> Iterator[dict[str, Any]]:
        is_open = layout.context > 1 and "context_attention" not in self.given
        ring = {"context_attention": "ring"} if is_open else {}
        yield ring
        has_large_logits = 4 * logit_bytes(self._job(layout, changes)) > self.capacity
        if has_large_logits and "vocab_tiles" not in self.given:
            yield ring | {"vocab_tiles": VOCAB_TILES}

    def _policies(self, layout: Layout, changes: dict[str, Any]) -> Iterator[Option]:
        """The one that keeps most in HBM and fits, and those that recompute less by using the host."""
        if {"remat", "offload"} & self.given:
            yield self._option(layout, changes)
            return
        in_hbm = [changes | {"remat": _remat(kept)} for kept in _KEPT]
        fitting = bisect_right(in_hbm, self.capacity, key=lambda each: self._needed(self._job(layout, each)))
        yield self._option(layout, in_hbm[max(0, fitting - 1)])  # If none fits, the least shows by how much.
        for kept in _OF_ATTENTION[fitting:] if self.chip.host.pcie else ():
            offloading = changes | {"offload": ["input", *kept]}
            if host_bytes(self._job(layout, offloading), self.chip) <= self.chip.host.dram.capacity:
                yield self._option(layout, offloading)

    def _option(self, layout: Layout, changes: dict[str, Any]) -> Option:
        job = self._job(layout, changes)
        needed = self._needed(job)
        least = self.floors.of_step(job) if needed <= self.capacity else 0.0
        return Option(least, changes, needed, partial(outline, job=job))

    def _needed(self, job: TrainingJob) -> int:
        return sum(memory(job).values())

    def _job(self, layout: Layout, changes: Mapping[str, Any]) -> TrainingJob:
        kept = {"none": ACTIVATIONS, "full": ()}.get(str(changes.get("remat")))
        update = {**changes} if kept is None else {**changes, "remat": kept}
        return TrainingJob(self.step.model_copy(update=update), self.model, self.blocks, layout)


class ServingOptions:
    def __init__(self, step: Serving, chip: Chip) -> None:
        self.step, self.chip, self.model = step, chip, build(step.model)
        self.blocks = step.blocks(self.model, 0)

    def layouts(self, devices: int) -> list[Layout]:
        """Gathering weights pays only over many tokens, and cutting them both ways only if they are large."""
        experts, heads = self.model.experts, max(layer.attention.heads for layer in self.model.kinds)
        limits = {
            "expert": experts.count if experts else 1,
            "tensor_transpose": 1 if experts else 4,
            "tensor": 2 * heads,
            "fsdp": devices if self.step.queries > 1 else 1,
            "data": devices,
        }
        return _sound({each: self._job(each, {}).fault() for each in space.layouts(devices, limits)})

    def floor(self, layout: Layout) -> float:
        return 0.0

    def options(self, layout: Layout) -> Iterator[Option]:
        is_open = layout.expert > 1 and self.step.dispatch == "auto"
        for changes in [{"dispatch": way} for way in ("all_to_all", "replicated")] if is_open else [{}]:
            job = self._job(layout, changes)
            yield Option(0.0, changes, sum(job.memory().values()), partial(lower, job=job))

    def _job(self, layout: Layout, changes: dict[str, Any]) -> ServingJob:
        step = self.step.model_copy(update=changes)
        return ServingJob(step, self.model, self.blocks, layout, self.chip.device)


def _remat(kept: list[str]) -> str | list[str]:
    """As a user would write it."""
    return "none" if len(kept) == len(ACTIVATIONS) else kept or "full"


def _sound(faults: Mapping[Layout, str]) -> list[Layout]:
    if all(faults.values()):
        raise InputError(f"no layout suits these settings: {next(iter(faults.values()))}")
    return [layout for layout, fault in faults.items() if not fault]
