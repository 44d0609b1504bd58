"""What all steps share, and the list of their kinds."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import BeforeValidator, Field

from podsim.arrays import Ints
from podsim.clock import check_span
from podsim.inputs.errors import InputError, at, brief
from podsim.inputs.registry import Registry, subclass_of
from podsim.inputs.schema import Integer, Model, Number, Whole
from podsim.network import Topology
from podsim.program import Node, Program, Transfer, Work, walk
from podsim.service import MOST_PRIORITY, MOST_WEIGHT, Service
from podsim.steps.context import Context


def listed(value: Any) -> Any:
    """Let one item stand for a list of one."""
    if isinstance(value, np.ndarray):
        return value.tolist()
    return value if isinstance(value, list | tuple | range) else [value]


def _text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


Name = Annotated[str, Field(min_length=1, max_length=200), BeforeValidator(_text)]
ChipRef = Whole | tuple[Whole, ...]
"""A rank, or coordinates."""
Chips = Annotated[
    tuple[ChipRef | str, ...], Field(min_length=1), BeforeValidator(listed, json_schema_input_type=Any)
]
"""Ranks, coordinates, and runs of ranks such as 4-7."""


def ranks_of(chips: Sequence[int | Sequence[int] | str], topology: Topology) -> Ints:
    ranks: list[int] = []
    for chip in chips:
        if not isinstance(chip, str):
            ranks.append(topology.rank(chip))
        elif (run := re.fullmatch(r"(\d{1,9})\s*-\s*(\d{1,9})", chip.strip())) and int(run[1]) <= int(run[2]):
            ranks += range(topology.rank(int(run[1])), topology.rank(int(run[2])) + 1)
        else:
            raise InputError(f"{brief(chip)} is not a chip; write a rank, a run such as 4-7, or coordinates")
        if len(ranks) > topology.chips:
            break  # Some chip is there twice, which the caller reports.
    return np.array(ranks)


class BaseStep(Model):
    """One kind of step. `lower` turns it into operations."""

    name: Name | None = None
    """What the report calls it."""
    chips: Chips | None = None
    """Limits the step to these chips: ranks, runs such as `4-7`, or lists of coordinates. So `[1, 2]` is two
    chips, and `[[1, 2]]` is one."""
    priority: Annotated[Integer, Field(ge=-MOST_PRIORITY, le=MOST_PRIORITY)] | None = None
    """Links serve the step's messages before any of a lower priority. The default is that of the enclosing
    step, or 0.
    """
    weight: Annotated[Number, Field(ge=1 / MOST_WEIGHT, le=MOST_WEIGHT)] | None = None
    """Each of the step's messages gets this many shares of a link, among messages of the same priority. The
    default is that of the enclosing step, or 1.
    """

    def lower(self, context: Context, name: str) -> Program:
        """The operations of this step. `context.chips` holds its chips, and `name` is its name or kind."""
        raise NotImplementedError

    def own_context(self, context: Context) -> Context:
        """The context that `lower` is given, which is limited to the step's `chips`."""
        with at("chips"):
            return context.limited_to(ranks_of(self.chips, context.topology)) if self.chips else context

    def lower_as(self, kind: str, context: Context) -> Program:
        context = self.own_context(context)
        service = {key: value for key in Service._fields if (value := getattr(self, key)) is not None}
        if service:
            context = replace(context, service=context.service._replace(**service))
        program = _checked_program(self.lower(context, self.name or kind))
        if service and not any(isinstance(op, Transfer) for op, *_ in walk(program)):
            key = next(iter(service))
            raise InputError(f"`{key}` is for messages on links, and this step sends none; remove it", key)
        for op, *_ in walk(program) if len(context.ranks) < context.topology.chips else ():
            if op.chips is None:
                raise InputError(f"{op.name!r} runs on the whole pod; have its step use `context.chips`")
        for node in program:
            if isinstance(node, Work):
                if not (least := np.min(node.seconds)) >= 0:
                    raise InputError(f"{node.name!r} takes {least} seconds; give a time of 0 or more")
                check_span(np.max(node.seconds))
        return program


S = TypeVar("S", bound=type[BaseStep])

STEPS = Registry[type[BaseStep]](
    "step",
    reserved=["parallel"],
    lazy={
        "compute": "podsim.steps.compute:Compute",
        "matmul": "podsim.steps.compute:MatmulStep",
        "elementwise": "podsim.steps.compute:ElementwiseStep",
        "hbm_copy": "podsim.steps.compute:HbmCopy",
        "chain": "podsim.steps.compute:Chain",
        "send": "podsim.steps.transfers:Send",
        "permute": "podsim.steps.transfers:Permute",
        "all_reduce": "podsim.steps.transfers:AllReduce",
        "reduce_scatter": "podsim.steps.transfers:ReduceScatter",
        "all_gather": "podsim.steps.transfers:AllGather",
        "broadcast": "podsim.steps.transfers:Broadcast",
        "reduce": "podsim.steps.transfers:Reduce",
        "all_to_all": "podsim.steps.transfers:AllToAll",
        "traffic": "podsim.steps.traffic:Synthetic",
        "transformer": "podsim.workloads.transformer.training.step:Transformer",
        "prefill": "podsim.workloads.transformer.serving.steps:Prefill",
        "decode": "podsim.workloads.transformer.serving.steps:Decode",
        "embedding": "podsim.workloads.embedding.step:Embedding",
        "hlo": "podsim.workloads.hlo.step:Hlo",
        "profile": "podsim.workloads.profile.step:Profile",
        "chakra": "podsim.workloads.chakra.step:Chakra",
        "repeat": "podsim.steps.control:RepeatStep",
    },
)


def register_step(kind: str) -> Callable[[S], S]:
    """Decorate a `BaseStep`, so that a program can have a step of this kind."""
    return STEPS.decorator(kind, subclass_of(BaseStep))


def _checked_program(given: Any) -> Program:
    """What a step's `lower` returned, which is checked as the step may be a user's own."""
    program = tuple(given) if np.iterable(given) else (None,)
    if not all(isinstance(node, Node) for node in program):
        raise InputError(f"the step's `lower` returned {brief(given)}; return one flat tuple of operations")
    return program
