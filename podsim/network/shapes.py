"""The shape of a grid, as users write it."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator

from podsim.inputs.errors import InputError, brief
from podsim.inputs.schema import Count
from podsim.network.topologies.torus import AXES

SHAPE_PATTERN = r"\d{1,9}(?:\s*[x×*]\s*\d{1,9})*"


def _sides(value: Any) -> Any:
    if not isinstance(value, str):
        sides = list(value) if isinstance(value, list | tuple) else [value]
    elif re.fullmatch(SHAPE_PATTERN, value.strip().lower()):
        sides = [int(side) for side in re.findall(r"\d+", value)]
    else:
        sides = []
    if not 1 <= len(sides) <= len(AXES) or 0 in sides:
        raise InputError(f"{brief(value)} is not a shape; write one to six sides of 1 or more, as in 4x4x8")
    return sides


Shape = Annotated[tuple[Count, ...], BeforeValidator(_sides, json_schema_input_type=str | int | list[int])]
