"""A profile's operations, as measurements to fit a chip to."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from podsim.chip import Chip
from podsim.inputs.errors import InputError
from podsim.results.explain.trust import transfer_kind
from podsim.studies.calibration.measurement import Measurement
from podsim.studies.calibration.profile import context_of, timelines_of, totals_of
from podsim.studies.calibration.rows import KERNEL, operation_parameters
from podsim.workloads.profile.operations import HOST_KINDS, ProfiledOp
from podsim.workloads.profile.prediction import Predictor

MOST_ROWS = 40  # The longest in all. Each costs a simulation for every parameter.
LEAST_SHARE = 1e-3  # Of the longest row with the same parameters. Below that, a row has next to no weight.


def profile_rows(
    path: str | Path, topology: Any, axes: Mapping[str, Any] | None, order: Sequence[Any] | None
) -> list[Measurement]:
    """Operations that podsim cannot tell apart, such as those of each layer, make one row."""
    timelines = timelines_of(path, topology, axes, order)
    measured = timelines.predictor

    @cache
    def predictor(chip: Chip) -> Predictor:
        return Predictor(context_of({"base": topology, "chip": chip}, axes, order), measured.cores)

    alike: dict[tuple[str, float], tuple[ProfiledOp, float, int]] = {}
    for each in totals_of(timelines):
        if each.measured and not each.hidden and (predicted := measured.seconds(each.op)):
            op, seconds, calls = alike.get((each.op.kind, predicted), (each.op, 0.0, 0))
            alike[op.kind, predicted] = op, seconds + each.measured, calls + each.calls
    if not (longest := sorted(alike.values(), key=lambda each: -each[1])[:MOST_ROWS]):
        raise InputError(f"podsim can predict no operation of {path}, so there is nothing to fit")

    def row(op: ProfiledOp, seconds: float) -> Measurement:
        parameters: tuple[str, ...]
        if op.kind in HOST_KINDS:
            work, parameters = "host copy", ("host.pcie",)
        elif op.is_transfer:
            work, parameters = (
                transfer_kind(seconds),
                operation_parameters(op.kind, measured.context.topology),
            )
        else:
            work, parameters = "kernel", KERNEL
        return Measurement(
            name=f"{op.name} ({op.kind})",
            chip=measured.context.chip,
            scenario={},
            simulate=lambda chip: predictor(chip).seconds(op) or 0.0,
            measured_s=seconds,
            parameters=parameters,
            work=work,
            source="",
            note="",
        )

    # A profile's many tiny operations must not outvote the few that take its time, so rows weigh as that.
    most: dict[tuple[str, ...], float] = {}
    rows = []
    for op, seconds, calls in longest:
        own = row(op, seconds / calls)
        if (share := seconds / most.setdefault(own.parameters, seconds)) > LEAST_SHARE:
            rows.append(own._replace(doubt=1 / math.sqrt(share)))
    return rows
