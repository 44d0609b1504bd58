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
    """One run of the files `trace`.0.et, `trace`.1.et, ... `groups` gives the ranks of process groups.

    With `all_as_rank`, every rank runs the file of that one.
    """

    trace: Annotated[RelativePath, AfterValidator(files.without_rank)]
    groups: GroupsSource = None
    all_as_rank: Whole | None = None

    def lower(self, context: Context, name: str) -> Program:
        from podsim.workloads.chakra.lower.section import lower_trace

        return (lower_trace(self.trace, self.groups, self.all_as_rank, context, name),)
