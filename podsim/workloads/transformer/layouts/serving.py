"""The options of a prefill or a decode step."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from podsim.arrays import divisors
from podsim.program import Program
from podsim.steps.context import Context
from podsim.workloads.transformer.layout import Layout
from podsim.workloads.transformer.layouts.options import StepOption, StepOptions
from podsim.workloads.transformer.layouts.sketch import Sketch
from podsim.workloads.transformer.layouts.timing import least_time
from podsim.workloads.transformer.serving.job import ServingJob, ServingSettings
from podsim.workloads.transformer.serving.lowering import ServingLowering, lower

DISPATCHES = ("all_to_all", "ring", "replicated")


class ServingOptions(StepOptions):
    def __init__(self, step: ServingSettings, context: Context, may_pad: bool = False) -> None:
        super().__init__(step, context)
        self.step, self.may_pad = step, may_pad

    def first(self) -> Iterator[StepOption]:
        """For now, `data` holds the devices of `fsdp` too. Both leave a layer as it is."""
        wholes = {"expert": self.experts, "tensor": self.devices, "tensor_transpose": self.devices}
        for layout in self._layouts(wholes, lambda layout: self._job(layout, {}).fault()):
            is_open = layout.expert > 1 and self.step.dispatch == "auto"
            for changes in [{"dispatch": way} for way in DISPATCHES] if is_open else [{}]:
                if (job := self._job(layout, changes)).divides or self.may_pad:
                    lowering = ServingLowering(Sketch.of(self.context, layout), job)
                    floor = sum(
                        count * least_time(lowering.layer(block).body, self.topology)
                        for block, count in Counter(self.blocks).items()
                    )
                    yield StepOption(
                        layout, changes, floor, partial(self._sharding, job, changes, floor), 1, False
                    )

    def _sharding(self, whole: ServingJob, changes: dict[str, Any], floor: float) -> Iterator[StepOption]:
        weights = sum(count * sum(whole.weights(layer)) for layer, count in self.model.kinds.items())
        for fsdp in divisors(whole.layout.data):
            layout = whole.layout._replace(data=whole.layout.data // fsdp, fsdp=fsdp)
            if self._hbm_holds(replace(whole, layout=layout).memory()):
                gathers = Sketch.of(self.context, layout).collective(
                    "all_gather", weights, ["fsdp"], "weights"
                )
                yield StepOption(layout, changes, max(floor, least_time(gathers, self.topology)))
            else:
                self.too_large += 1

    def sketch(self, option: StepOption) -> Program:
        return lower(Sketch.of(self.context, option.layout), self._job(option.layout, option.changes))

    def _job(self, layout: Layout, changes: dict[str, Any]) -> ServingJob:
        step = self.step.model_copy(update=changes)
        return ServingJob(step, self.model, self.blocks, layout, self.chip.device)
