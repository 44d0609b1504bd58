"""The options of a training step. There are millions, so they are decided a little at a time.

In turn: the axes that split a sequence's work, how keys and values travel, how tokens reach their experts,
how far the weights are sharded, the microbatches, and what is kept.
"""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterator
from functools import cache, cached_property, partial
from typing import Any

from podsim.arrays import divisors
from podsim.program import Program
from podsim.steps.context import Context
from podsim.workloads.transformer.layout import Layout
from podsim.workloads.transformer.layouts.floors import SketchedPasses
from podsim.workloads.transformer.layouts.options import StepOption, StepOptions
from podsim.workloads.transformer.layouts.sketch import Sketch
from podsim.workloads.transformer.training.activations import ACTIVATIONS, QKV
from podsim.workloads.transformer.training.job import TrainingJob
from podsim.workloads.transformer.training.lowering import outline
from podsim.workloads.transformer.training.memory import host_bytes, memory
from podsim.workloads.transformer.training.schedule import PipelineSchedule
from podsim.workloads.transformer.training.settings import TrainingSettings

MOST_MICROBATCHES = 256  # A result has rows for each, and their number is limited.
EXPERT_CHUNKS = 2  # More measured slower in MaxText, as its grouped multiplies lose more than is modelled.
VOCAB_TILES = 8  # The logits then take little HBM, and any more tiles cost as much.
# What may be kept, from the most to the least. Attention saves the most time for each byte.
_OF_ATTENTION: list[list[str]] = [[*QKV, "attention", "out"], ["attention", "out"], ["attention"], []]
_KEPT = [list(ACTIVATIONS), [*_OF_ATTENTION[0], "gate", "up"], [*_OF_ATTENTION[0], "up"], *_OF_ATTENTION]

Changes = dict[str, Any]


class TrainingOptions(StepOptions):
    def __init__(self, step: TrainingSettings, context: Context) -> None:
        super().__init__(step, context)
        self.step = step
        self._mesh = cache(partial(Sketch.of, context))
        self._known: dict[Hashable, Any] = {}
        self._fitted: dict[Hashable, list[Changes]] = {}

    def first(self) -> Iterator[StepOption]:
        """For now, `data` holds the devices of `fsdp` too."""
        wholes = {
            "pipeline": self.devices if "schedule" in self.given else len(self.blocks),
            "expert": self.experts,
            "context": self.step.sequence_length,
            "tensor": self.model.hidden,
        }
        for layout in self._layouts(wholes, lambda layout: self._job(layout, {}).fault()):
            if self._is_sound(layout, {}):
                yield self._open(layout, {}, self._attention, 5, free=("context", "expert"))

    def sketch(self, option: StepOption) -> Program:
        return outline(self._passes(option.layout, option.changes))

    def _attention(self, layout: Layout, changes: Changes) -> Iterator[StepOption]:
        for way in self._either(layout, [changes], "context_attention", "ring"):
            yield self._open(layout, way, self._dispatch, 4, free=("expert",))

    def _dispatch(self, layout: Layout, changes: Changes) -> Iterator[StepOption]:
        ways = self._either(layout, [changes], "dispatch", "ring")
        for way in self._either(layout, ways, "expert_chunks", EXPERT_CHUNKS):
            yield self._open(layout, way, self._sharding, 3)

    def _sharding(self, layout: Layout, changes: Changes) -> Iterator[StepOption]:
        for fsdp in divisors(layout.data)[::-1]:
            sharded = layout._replace(data=layout.data // fsdp, fsdp=fsdp)
            job = self._job(sharded, changes)
            if fsdp < layout.data and job.state_bytes * job.own_parameters(0) > self.capacity:
                self.too_large += 1
                return
            yield self._open(sharded, changes, self._microbatches, 2)

    def _microbatches(self, layout: Layout, changes: Changes) -> Iterator[StepOption]:
        """In a pipeline, more leave it less idle. Elsewhere they only let more be kept."""
        fewer = None
        for each in self._schedules(layout, changes):
            yield self._open(layout, each, partial(self._policies, fewer=fewer), 1)
            if layout.pipeline == 1:
                if self._fits(layout, each | self._in_hbm[0]):
                    return
                fewer = each

    def _schedules(self, layout: Layout, changes: Changes) -> list[Changes]:
        """GPipe takes as long as 1F1B and holds more, so it is never tried."""
        ways = [changes]
        if "microbatches" not in self.given:
            counts = divisors(self.step.batch // layout.size("data", "fsdp", "expert"))
            ways = [changes | {"microbatches": count} for count in counts if count <= MOST_MICROBATCHES]
        ways = [way for way in ways if self._is_sound(layout, way)]
        return (
            ways if "virtual_stages" in self.given else self._either(layout, ways, "schedule", "interleaved")
        )

    def _policies(self, layout: Layout, changes: Changes, fewer: Changes | None) -> Iterator[StepOption]:
        """Those that need these microbatches, and not `fewer`, or that need their logits tiled."""
        cheaper = self._fitting(layout, fewer) if fewer is not None else []
        ways = [changes]
        if "vocab_tiles" not in self.given and self._in_hbm[0] not in self._fitting(layout, changes):
            ways.append(changes | {"vocab_tiles": VOCAB_TILES})
        for way in ways:
            fitting = self._fitting(layout, way)
            self.too_large += not fitting
            for policy in fitting:
                if policy not in cheaper:
                    yield StepOption(layout, way | policy, self._floor(layout, way | policy))
            cheaper = cheaper + fitting

    def _fitting(self, layout: Layout, changes: Changes) -> list[Changes]:
        """The policy that keeps most in HBM and fits, and those that recompute less by using the host."""
        if (key := (layout, *changes.items())) not in self._fitted:
            self._fitted[key] = self._find_fitting(layout, changes)
        return self._fitted[key]

    def _find_fitting(self, layout: Layout, changes: Changes) -> list[Changes]:
        most = bisect_left(self._in_hbm, True, key=lambda policy: self._fits(layout, changes | policy))
        fitting = self._in_hbm[most : most + 1]
        if self._in_hbm[0] and self.chip.host.pcie:
            for kept in _OF_ATTENTION:
                policy = {"offload": ["input", *kept]}
                if _KEPT.index(kept) < most and self._fits(layout, changes | policy):
                    fitting.append(policy)
        return fitting

    @cached_property
    def _in_hbm(self) -> list[Changes]:
        """The policies that offload nothing, as a user would write them."""
        if {"remat", "offload"} & self.given:
            return [{}]
        return [{"remat": "none"}, *({"remat": kept or "full"} for kept in _KEPT[1:])]

    def _fits(self, layout: Layout, changes: Changes) -> bool:
        job = self._job(layout, changes)
        on_host = host_bytes(job, self.chip) if "offload" in changes else 0
        return self._hbm_holds(memory(job)) and on_host <= self.chip.host.dram.capacity

    def _either(self, layout: Layout, ways: list[Changes], key: str, value: Any) -> list[Changes]:
        """`ways` as they are, and with `key` set if the user left it open."""
        others = [] if key in self.given else [way | {key: value} for way in ways]
        return ways + [way for way in others if self._is_sound(layout, way)]

    def _is_sound(self, layout: Layout, changes: Changes) -> bool:
        """Stages of unequal length are only for those who ask for a pipeline."""
        job = self._job(layout, changes)
        is_even = len(self.blocks) % job.schedule.chunks == 0 or "schedule" in self.given
        return not job.fault() and job.divides and is_even

    def _open(
        self,
        layout: Layout,
        changes: Changes,
        decision: Callable[[Layout, Changes], Iterator[StepOption]],
        undecided: int,
        free: tuple[str, ...] = (),
    ) -> StepOption:
        """Its floor takes the best for all that is still to be decided. The axes `free` cost nothing yet."""
        floor = self._floor(layout, changes | self._in_hbm[0], free)
        return StepOption(
            layout, changes, floor, partial(decision, layout, changes), undecided, undecided < 3
        )

    def _floor(self, layout: Layout, changes: Changes, free: tuple[str, ...] = ()) -> float:
        """Until the microbatches are decided, the batch costs as one, and fills a pipeline as many."""
        if "microbatches" not in {*self.given, *changes}:
            passes, stages = self._passes(layout, changes | {"microbatches": 1}), layout.pipeline
            most = PipelineSchedule(stages, passes.job.sequences, self.step.virtual_stages or 2)
            return passes.floor(free) / stages * most.span / most.turns
        passes = self._passes(layout, changes)
        return passes.floor(free) * passes.job.schedule.span / passes.job.schedule.chunks

    def _passes(self, layout: Layout, changes: Changes) -> SketchedPasses:
        return SketchedPasses(self._mesh(layout), self._job(layout, changes), self._known)

    def _job(self, layout: Layout, changes: Changes) -> TrainingJob:
        kept = {"none": ACTIVATIONS, "full": ()}.get(str(changes.get("remat")))
        update = changes if kept is None else changes | {"remat": kept}
        return TrainingJob(self.step.model_copy(update=update), self.model, self.blocks, layout)
