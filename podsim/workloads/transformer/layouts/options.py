"""What there is to choose for a step, beside its site: its layout, and the keys that the user left open."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from podsim.arrays import divisors
from podsim.program import Program
from podsim.steps.context import Context
from podsim.workloads.transformer.layout import Layout
from podsim.workloads.transformer.model_step import ModelStep
from podsim.workloads.transformer.models.building import build


class StepOption(NamedTuple):
    """Some `changes` to a step's keys, on a layout. Neither it nor any of its `further` beats `floor`."""

    layout: Layout
    changes: dict[str, Any]
    floor: float
    further: Callable[[], Iterable[StepOption]] | None = None
    """The ways to make the next decision, if one is left."""
    undecided: int = 0
    """How many are left."""
    has_layout: bool = True
    """Whether those all keep its layout."""

    def __str__(self) -> str:
        sizes = {axis: size for axis, size in self.layout._asdict().items() if size > 1}
        return " ".join(f"{key}={value}" for key, value in (sizes | self.changes).items())


class StepOptions(ABC):
    """Those of one step on the chips of `context`. Only splits that divide, and that fit in HBM, come out."""

    def __init__(self, step: ModelStep, context: Context) -> None:
        self.context, self.topology, self.chip = context, context.topology, context.chip
        self.model, self.given = build(step.model), step.model_fields_set
        self.blocks = step.blocks(self.model, context.seed)
        self.devices = self.topology.chips * self.chip.devices
        self.experts = self.model.experts.count if self.model.experts else 1
        self.capacity: float = self.chip.device.hbm.capacity
        self.too_large = 0
        self.least_memory = math.inf
        """The bytes of HBM that the smallest option so far needs on a device."""
        self.fault = ""
        """Why the step's keys rule out every layout so far, if they do."""

    @abstractmethod
    def first(self) -> Iterator[StepOption]: ...

    @abstractmethod
    def sketch(self, option: StepOption) -> Program:
        """A program that is no slower than the step."""

    def _hbm_holds(self, memory: Mapping[str, int]) -> bool:
        needed = sum(memory.values())
        self.least_memory = min(self.least_memory, needed)
        return needed <= self.capacity

    def _layouts(self, wholes: Mapping[str, int], fault: Callable[[Layout], str]) -> list[Layout]:
        """Those without a `fault`, whose axes divide their `wholes`. The other devices are on `data`."""
        found: list[dict[str, int]] = [{"data": self.devices}]
        for axis, whole in wholes.items():
            found = [
                sizes | {axis: size, "data": sizes["data"] // size}
                for sizes in found
                for size in divisors(math.gcd(sizes["data"], whole))
            ]
        faults = {layout: fault(layout) for layout in (Layout(**sizes) for sizes in found)}
        self.fault = next(iter(faults.values())) if all(faults.values()) else ""
        return [layout for layout, why in faults.items() if not why]
