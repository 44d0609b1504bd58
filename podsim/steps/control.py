"""Lists of steps, and the steps that hold them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Annotated, Any

from pydantic import PlainValidator, ValidationInfo

from podsim import program
from podsim.inputs.errors import InputError, at, brief
from podsim.inputs.schema import Model, Whole
from podsim.program import Program
from podsim.steps.base import STEPS, BaseStep, listed
from podsim.steps.context import Context

PARALLEL = "parallel"


class Step(Model):
    """A mapping with one key, which is the step's kind."""

    # This stands for a step in the JSON Schema, where the kinds are filled in from the registry.


def parse_steps(data: Any, reading: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
    """Each step as {kind: settings}. `reading` holds the arguments of `Model.parse` that say where from."""
    if not len(items := listed(data)):
        raise InputError("the list of steps is empty; give at least 1")
    steps = []
    for index, item in enumerate(items):
        with at(index):
            steps.append(_parse_step(item, reading))
    return tuple(steps)


def _parse_step(data: Any, reading: Mapping[str, Any]) -> dict[str, Any]:
    given = [item for item in data.items() if item[1] is not None] if isinstance(data, Mapping) else []
    if len(given) > 1:
        raise InputError(
            f"a step has one key, but this has {', '.join(str(key) for key, _ in given)}; "
            "indent its settings under the first, or start each step with a dash"
        )
    if not given:
        raise InputError(f"{brief(data)} is not a step; write one as in `- all_reduce: {{size: 1 GiB}}`")
    ((key, settings),) = given
    with at(str(key)):
        kind = STEPS.choose(key)
    with at(kind):
        return {
            kind: _parse_branches(settings, reading)
            if kind == PARALLEL
            else STEPS[kind].parse(settings, **reading)
        }


def _parse_branches(data: Any, reading: Mapping[str, Any]) -> tuple[Any, ...]:
    if not isinstance(data, list | tuple) or not data:
        raise InputError(f"{brief(data)} is not a list of branches; give at least 1, each a step or a list")
    branches = []
    for index, branch in enumerate(data):
        with at(index):
            branches.append(parse_steps(branch, reading))
    return tuple(branches)


def _validate(data: Any, info: ValidationInfo) -> Any:
    return parse_steps(data, info.context or {})


Steps = Annotated[Any, PlainValidator(_validate, json_schema_input_type=Step | list[Step])]


def lower(steps: Iterable[Mapping[str, Any]], context: Context) -> Program:
    nodes: list[program.Node] = []
    for index, step in enumerate(steps):
        ((kind, settings),) = step.items()
        with at(index, kind):
            inner = context.at(index, kind)
            nodes += _lower_branches(settings, inner) if kind == PARALLEL else settings.lower_as(kind, inner)
    return tuple(nodes)


def _lower_branches(branches: Iterable[Any], context: Context) -> Program:
    lowered = []
    for index, branch in enumerate(branches):
        with at(index):
            lowered.append(lower(branch, context.at(index)))
    # Chips with programs of their own may each start one send beside different others.
    if context.topology.slices > 1 and not context.match_equal:
        lowered = _marked_concurrent(lowered)
    return (program.Parallel(tuple(lowered)),)


def _marked_concurrent(branches: list[Program]) -> list[Program]:
    """The same branches, with the sends and permutes that open them told of each other."""
    openers = {
        index: branch[0]
        for index, branch in enumerate(branches)
        if branch and isinstance(branch[0], program.Permutation) and not branch[0].is_empty
    }
    concurrent = tuple(openers.values())
    return [
        (replace(openers[index], concurrent=concurrent), *branch[1:]) if index in openers else branch
        for index, branch in enumerate(branches)
    ]


class RepeatStep(BaseStep):
    """Runs `program` `times` times. With a `name`, it is also reported as a whole."""

    times: Whole
    """How many rounds."""
    program: Steps
    """The steps of one round."""

    def lower(self, context: Context, name: str) -> Program:
        with at("program"):
            body = lower(self.program, context.at("program"))
        loop = (program.Repeat(self.times, body),) if self.times and body else ()
        if self.name is None:
            return loop
        return (program.Section(name=name, kind="repeat", chips=program.chips_of(loop), body=loop),)
