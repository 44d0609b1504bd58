"""The layout of a serving step whose scenario gives no `axes`."""

import math

from podsim.inputs.errors import InputError
from podsim.network.placement import Placement
from podsim.steps.context import Context
from podsim.workloads.transformer.layouts.candidates import Candidates, PlacedOption
from podsim.workloads.transformer.layouts.options import StepOption
from podsim.workloads.transformer.layouts.serving import ServingOptions
from podsim.workloads.transformer.serving.job import ServingSettings


def default_layout(step: ServingSettings, context: Context) -> tuple[StepOption, Placement]:
    """The one with the lowest estimate. It is padded only if no other fits, and too large only if all are."""
    padded = ServingOptions(step, context, may_pad=True)
    best = _likely_best(step, ServingOptions(step, context)) or _likely_best(step, padded)
    if not best:
        padded.capacity = math.inf
        best = _likely_best(step, padded)
    if not best:
        raise InputError(padded.fault or "no layout suits these settings; give `axes`")
    return best.option, Placement.of(context.topology, best.axes or {"data": 1})


def _likely_best(step: ServingSettings, options: ServingOptions) -> PlacedOption | None:
    """The search ends at its first simulation, for which the estimate stands in."""
    candidates = Candidates(options, [options.topology], lambda placed: placed.estimate, lambda placed: 1)
    first = [each for each in options.first() if each.layout.splits_multiplies or not step.collective_matmul]
    found = candidates.search(budget=0).best(candidates.of(first))
    return found[0].choice if found else None
