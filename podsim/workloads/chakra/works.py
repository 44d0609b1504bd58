"""What a node that sends nothing asks of its rank."""

from typing import NamedTuple, cast, get_args

from podsim.chip import Cost
from podsim.chip.cost import roofline
from podsim.clock import TICKS
from podsim.inputs.errors import InputError
from podsim.program import Unit
from podsim.steps.context import Context
from podsim.steps.host import host_seconds
from podsim.workloads.chakra.schema import EXACT_TIME, UNIT, NodeType
from podsim.workloads.chakra.traces import Trace, TraceNode, is_transfer

_MEMORY = (NodeType.LOAD, NodeType.STORE)
_FREE = (NodeType.INVALID, NodeType.METADATA)
_COMPUTE = int(NodeType.COMPUTE)


class Demand(NamedTuple):
    unit: Unit
    seconds: float
    hbm_bytes: float = 0.0


def demand(trace: Trace, node: TraceNode, context: Context) -> Demand:
    """The time that was recorded or, if none was, that which follows from the node's sizes."""
    given = node.attributes
    unit: Unit = "tensorcore" if node.type == _COMPUTE and not given.get("is_cpu_op") else "cpu"
    if is_transfer(node):
        return Demand(unit, 0.0)
    if EXACT_TIME in given:
        unit = cast(Unit, given[UNIT]) if given.get(UNIT) in get_args(Unit) else unit
        return Demand(unit, given[EXACT_TIME] / TICKS, given.get("tensor_size", 0.0))
    if node.microseconds or not given:
        return Demand(unit, 0.0 if node.type in _FREE else node.microseconds / 1e6)
    flops, size = given.get("num_ops", 0), given.get("tensor_size", 0)
    try:
        if node.type in _MEMORY and size:
            return Demand("reload" if node.type == NodeType.LOAD else "offload", host_seconds(context, size))
        if unit == "tensorcore" and (flops or size):
            chip = context.chip
            cost = Cost(mxu_seconds=flops / (chip.peak() * chip.mxu.efficiency), hbm_bytes=size)
            return Demand(unit, roofline(chip, cost).seconds, size)
    except InputError as error:
        raise trace.error(node, f"has sizes but no duration, so {error.message}") from None
    return Demand(unit, 0.0)


def kind_of(node: TraceNode) -> str:
    return "memory" if node.type in _MEMORY else "compute"
