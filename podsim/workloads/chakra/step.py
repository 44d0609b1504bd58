"""The step that runs a Chakra execution trace."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, PlainValidator, ValidationInfo

from podsim.inputs.errors import InputError, brief
from podsim.inputs.schema import RelativePath, Whole, beside_document
from podsim.program import Program
from podsim.steps.base import BaseStep
from podsim.steps.context import Context
from podsim.workloads.chakra import files


def _groups(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, str | Path):
        return beside_document(Path(value), info)
    if not isinstance(value, dict | None):
        raise InputError(
            f"{brief(value)} is not a set of groups; give a file, or a mapping such as {{1: [0, 1]}}"
        )
    return value and {str(name): ranks for name, ranks in value.items()}


GroupsSource = Annotated[Any, PlainValidator(_groups, json_schema_input_type=str | dict[str, list[int]])]


class Chakra(BaseStep):
    """Runs an MLCommons Chakra execution trace, with one file for each chip. It needs the extra `chakra`."""

    trace: Annotated[RelativePath, AfterValidator(files.without_rank)]
    """The start of the files' names, such as `step` for `step.0.et`, or one rank's file, or a folder that
    holds one trace. Files may be packed with gzip, and may then end in `.et.gz`."""
    groups: GroupsSource = None
    """The ranks of each process group, as in `{1: [0, 1], 2: [2, 3]}`, or ASTRA-sim's JSON file of the same.
    By default this is `step.json` beside the trace."""
    all_as_rank: Whole | None = None
    """A rank whose file every rank runs, for a trace that was taken on only one. The other ranks form process
    groups of the same pattern as its own. Such a trace cannot have sends."""

    def lower(self, context: Context, name: str) -> Program:
        from podsim.workloads.chakra.lower.section import lower_trace

        return (lower_trace(self.trace, self.groups, self.all_as_rank, context, name),)
