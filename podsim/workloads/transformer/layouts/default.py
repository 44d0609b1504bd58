"""The layout of a serving step whose scenario gives no `axes`."""

import math

from podsim.inputs.errors import InputError
from podsim.network.placement.placing import Placement
from podsim.steps.context import Context
from podsim.workloads.transformer.layouts.candidates import Candidates, PlacedOption
from podsim.workloads.transformer.layouts.options import StepOption
from podsim.workloads.transformer.layouts.serving import ServingOptions
from podsim.workloads.transformer.serving.job import ServingSettings


def default_layout(step: ServingSettings, context: Context) -> tuple[StepOption, Placement]:
    """The one with the lowest estimate. It is too large for HBM only if all are.

    It may be padded, as an odd batch could otherwise never be shared out.
    """
    options = ServingOptions(step, context, may_pad=True)
    if not (best := _likely_best(step, options)):
        options.capacity = math.inf
        best = _likely_best(step, options)
    if not best:
        raise InputError(options.fault or "no layout suits these settings; give `axes`")
    return best.option, Placement.of(context.topology, best.axes or {"data": 1})


def _likely_best(step: ServingSettings, options: ServingOptions) -> PlacedOption | None:
    """The search ends at its first simulation, for which the estimate stands in."""
    candidates = Candidates(options, [options.topology], lambda placed: placed.estimate, lambda placed: 1)
    first = [each for each in options.first() if each.layout.splits_multiplies or not step.collective_matmul]
    found = candidates.search(budget=0).best(candidates.of(first))
    return found[0].choice if found else None
