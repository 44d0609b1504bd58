"""From HLO text to a section of a program, with its totals and its memory."""

import math
import re

import numpy as np

from podsim.inputs.errors import InputError
from podsim.network.placement.axes import device_axes
from podsim.program import Program, Section, Work, walk
from podsim.steps.context import Context
from podsim.steps.memory import hbm_check
from podsim.workloads.hlo.analyse import offload
from podsim.workloads.hlo.analyse.checks import check_calls, check_not_widened, check_partitioned
from podsim.workloads.hlo.analyse.devices import ModuleDevices
from podsim.workloads.hlo.analyse.flatten import flatten
from podsim.workloads.hlo.analyse.memory import Memory
from podsim.workloads.hlo.analyse.ragged import RaggedSizes
from podsim.workloads.hlo.analyse.supplied import SuppliedFigures
from podsim.workloads.hlo.analyse.values import Flat
from podsim.workloads.hlo.capture import from_stablehlo
from podsim.workloads.hlo.lower.lowering import ModuleLowering
from podsim.workloads.hlo.parse.shapes import ARRAY, HOST, numbers
from podsim.workloads.hlo.parse.syntax import Module, parse_module


def lower_text(
    text: str, context: Context, name: str, figures: SuppliedFigures, collective_matmul: bool
) -> Section:
    """One run of the program that `text` holds."""
    if "HloModule" not in text and "func.func" in text:
        text = from_stablehlo(text, math.prod(device_axes(context.placement.own_topology).values()))
    module = parse_module(text)
    check_calls(module)
    check_partitioned(module)
    check_not_widened(module)
    if collective_matmul and module.for_tpu:
        raise InputError("a TPU's dump shows its own overlap; remove this", "collective_matmul")
    entry = flatten(module.entry, module, figures)
    devices = ModuleDevices.of(module, entry, context)
    if not module.for_tpu and re.search(rf"MoveTo|S\({HOST}\)", text):
        _place_arguments(entry, module)
        offload.place(entry)
    ragged = RaggedSizes(devices, figures.ragged)
    for flat in entry.with_inner():
        ragged.add(flat)
    ragged.check()
    lowering = ModuleLowering(module, devices, figures, ragged, collective_matmul)
    body = lowering.entry(entry)
    figures.check()

    totals = _totals(body, devices)
    memory = Memory(lowering.kernels, lowering.ahead, module.scheduled).of_entry(entry, module.header)
    check = context.topology.chip and hbm_check(sum(memory.values()), devices.spec)
    holder = "device" if devices.per_chip > 1 else "chip"
    notes = [
        f"{module.name}, on each {holder}",
        f"each of the {len(devices.chips)} slices runs a copy" if len(devices.chips) > 1 else "",
        check.note if check else "",
    ]
    return Section(
        name=name,
        kind="hlo",
        chips=context.chips,
        note="; ".join(filter(None, notes)),
        detail=totals | (check.detail if check else {}),
        per_second={"flop_utilisation": totals["flops"] / devices.spec.peak()} if totals["flops"] else {},
        tables={
            f"HBM on one {holder}": [{"holds": what, "size_bytes": size} for what, size in memory.items()]
        },
        body=body,
    )


def _place_arguments(entry: Flat, module: Module) -> None:
    """Mark the arguments that are on the host, which only the module's header shows."""
    layout = re.search(r"entry_computation_layout=\{\((.*?)\)->", module.header)
    spaces = [f"S({HOST})" in found[0] for found in re.finditer(ARRAY, layout[1])] if layout else []
    numbered = sorted(entry.parameters, key=lambda each: numbers(each.instruction.arguments))
    for parameter, is_on_host in zip(numbered, spaces, strict=False):
        if is_on_host:
            offload.put_on_host(parameter)


def _totals(body: Program, devices: ModuleDevices) -> dict[str, int]:
    """The FLOPs and the HBM bytes, each for the device that has most."""
    totals = {}
    for key in ("flops", "hbm_bytes"):
        common, by_chip = 0.0, np.zeros(devices.context.topology.chips)
        for op, runs, _ in walk(body):
            if isinstance(op, Work) and op.chips is None:
                common += op.detail.get(key, 0) * runs
            elif isinstance(op, Work):
                by_chip[op.chips] += op.detail.get(key, 0) * runs
        totals[key] = round(common + by_chip.max())
    return totals
