"""Moves between a chip's HBM and its host's memory."""

from typing import Literal

from podsim.inputs.errors import InputError
from podsim.program import Program, Work
from podsim.steps.context import Context


def host_seconds(context: Context, size: float) -> float:
    """How long `size` bytes take over a chip's own PCIe link, either way."""
    chip = context.chip
    if chip.host.pcie is None:
        raise InputError(f"the {chip.name} chip's PCIe rate is not published; give the chip a `host.pcie`")
    return size / chip.host.pcie


def host_copy(context: Context, size: int, name: str, kind: Literal["offload", "reload"]) -> Program:
    """Each of the step's chips moves `size` bytes to its host, or from it. The two directions overlap."""
    if not size:
        return ()
    seconds, detail = host_seconds(context, size), {"size_bytes": size}
    return (Work(name=name, kind=kind, chips=context.chips, seconds=seconds, unit=kind, detail=detail),)
