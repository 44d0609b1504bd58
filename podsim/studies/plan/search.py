"""The search for the fastest layouts of one step."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from operator import attrgetter
from typing import Any

from podsim.api import run
from podsim.chip import Chip
from podsim.inputs.errors import InputError, at
from podsim.network import Topology, Torus
from podsim.network.placement.axes import Factors
from podsim.network.placement.placing import Placement
from podsim.network.topology import MAX_CHIPS
from podsim.scenario.topology import TopologySpec
from podsim.simulation.runner import rare_collections
from podsim.steps import Context
from podsim.steps.base import STEPS
from podsim.studies.plan.choice import PlanChoice
from podsim.studies.plan.slices import slices
from podsim.studies.stored import self_contained
from podsim.workloads.transformer.layout import Layout
from podsim.workloads.transformer.layouts.candidates import Candidates, PlacedOption
from podsim.workloads.transformer.layouts.serving import ServingOptions
from podsim.workloads.transformer.layouts.training import TrainingOptions
from podsim.workloads.transformer.serving.steps import ServingStep
from podsim.workloads.transformer.training.step import Transformer

# What a simulation takes from the budget, in the rough seconds of one core.
RUN_EFFORT = 0.04
CHIP_EFFORT = 1e-4  # For each chip, whose transfers are routed.
DISTINCT_CHIP_EFFORT = 0.008  # For each one that must be simulated, as no other stands for it.


class Hardware:
    """Some chips, and every way in which they can be sliced."""

    def __init__(self, chip: Any, chips: int) -> None:
        with at("chip"):
            self.chip = Chip.parse(chip)
        if not isinstance(chips, int) or not 1 <= chips <= MAX_CHIPS:
            raise InputError(f"cannot plan for {chips!r} chips; give 1 to {MAX_CHIPS:,}")
        if chips > 1 and not (self.chip.ici or self.chip.host.network):
            raise InputError(
                f"the {self.chip.name} chip has no links; give it `ici`, or plan for 1 chip", "chip"
            )
        self.specs = [{"chip": self_contained(chip, self.chip), **each} for each in slices(self.chip, chips)]
        self.topologies = [TopologySpec.parse(spec).build() for spec in self.specs]
        self.chips, self.devices = chips, chips * self.chip.devices


class StepPlanner:
    """For one step of the kind `kind`, whose keys are `given`."""

    def __init__(self, hardware: Hardware, kind: str, given: Mapping[str, Any]) -> None:
        self.hardware, self.kind = hardware, kind
        step, context = STEPS[kind].parse(given), Context(Placement.physical(hardware.topologies[0]))
        assert isinstance(step, Transformer | ServingStep)
        step.check(context)
        self.options = (
            TrainingOptions(step, context) if isinstance(step, Transformer) else ServingOptions(step, context)
        )
        # A scenario must run from any folder, so it holds what files held.
        self.settings = {**given, "model": self_contained(given["model"], step.model)}
        if step.routing and step.routing.counts is not None:
            shares = [list(block.shares) for block in self.options.blocks if block.shares]
            self.settings["routing"] = {"counts": shares}
        self.candidates = Candidates(self.options, hardware.topologies, self._simulate, self._effort)
        self.fates: Counter[str] = Counter()
        self._simulated: dict[Layout, list[PlanChoice]] = defaultdict(list)

    def best(self, top: int, budget: float, on_progress: Callable[[float], None]) -> list[PlanChoice]:
        """The `top` fastest, each with another layout."""
        search = replace(self.candidates.search(budget, top), on_progress=on_progress)
        with rare_collections():
            found = search.best(self.candidates.of(self.options.first()))
        self.fates.update(dict(search.fates.items()), too_large=self.options.too_large)
        by_time = attrgetter("time")
        fastest = (min(self._simulated[each.choice.option.layout], key=by_time) for each in found)
        return sorted(fastest, key=by_time)

    def scenario(self, placed: PlacedOption) -> dict[str, Any]:
        option, step = placed.option, self.settings | placed.option.changes
        if option.changes.get("microbatches") == 1 == option.layout.pipeline:
            del step["microbatches"]
        if not option.layout.splits_multiplies:
            step.pop("collective_matmul", None)
        topology = self.hardware.specs[placed.network]
        return {"topology": topology, "axes": placed.axes, "program": [{self.kind: step}]}

    def _simulate(self, placed: PlacedOption) -> float:
        scenario = self.scenario(placed)
        choice = PlanChoice.of(scenario, run(scenario))
        self._simulated[placed.option.layout].append(choice)
        return choice.time

    def _effort(self, placed: PlacedOption) -> float:
        option, topology = placed.option, self.hardware.topologies[placed.network]
        layout, blocks = option.layout, set(self.options.blocks)
        # Stages differ from each other, as do places with uneven experts.
        is_uneven = any(len(set(block.shares)) > 1 for block in blocks)
        distinct = layout.pipeline * (layout.expert if is_uneven else 1)
        distinct = min(topology.chips, distinct * distinct_chips(topology, placed.axes or {}))
        # Layers that differ do not repeat, and neither do a pipeline's ticks as it fills.
        rounds = max(1, len(blocks) / 2) * layout.pipeline * (2 if option.changes.get("schedule") else 1)
        if layout.pipeline == 1 and option.changes.get("microbatches", 1) > 1:
            rounds *= 2  # The last microbatch differs from the rest.
        return RUN_EFFORT + CHIP_EFFORT * topology.chips + DISTINCT_CHIP_EFFORT * distinct * rounds


def distinct_chips(topology: Topology, axes: Mapping[str, Factors]) -> int:
    """How many are left once a network has folded. A ring folds only along the outermost axis on it."""
    if not isinstance(topology, Torus):
        return topology.chips
    distinct = 1
    for (name, side), wraps in zip(topology.slice_axes.items(), topology.wrap, strict=True):
        outermost = next((factors[name] for factors in axes.values() if name in factors), side)
        distinct *= side // outermost if wraps else side
    return distinct
