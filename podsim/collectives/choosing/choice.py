"""An algorithm as a step gives it: a name, or a file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from podsim.collectives.catalogue import ALGORITHMS, CHOOSERS
from podsim.collectives.schedule import AnyKind
from podsim.inputs.errors import InputError, brief
from podsim.inputs.schema import Model, RelativePath


class MscclFile(Model):
    """A schedule in MSCCL's XML format."""

    msccl: RelativePath
    """The file. GPU i is the chip at place i of each group, and `size` is cut into `nchunksperloop`
    chunks."""


def _name_or_file(value: Any) -> Any:
    if not isinstance(value, str | Mapping | MscclFile) or str(value).lower().endswith(".xml"):
        raise InputError(f"{brief(value)} is not an algorithm; give a name, or a file as {{msccl: file.xml}}")
    return value


def _list_names(schema: dict[str, Any]) -> None:
    schema["examples"] = [*CHOOSERS, *ALGORITHMS]


AlgorithmChoice = Annotated[
    str | MscclFile, BeforeValidator(_name_or_file), Field(json_schema_extra=_list_names)
]


def chosen(algorithm: AlgorithmChoice, kind: AnyKind) -> str | Path:
    if isinstance(algorithm, MscclFile):
        return algorithm.msccl
    return ALGORITHMS.choose(algorithm, lambda entry: kind in entry.kinds, f"{kind} algorithm")
