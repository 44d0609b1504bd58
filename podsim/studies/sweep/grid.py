"""The grid of a sweep: its keys, its values and its points."""

import itertools
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from podsim.export.archive import plain
from podsim.inputs.document import parse_setting
from podsim.inputs.errors import InputError, suggest
from podsim.inputs.schema import Model, plain_word
from podsim.scenario.scenario import Scenario
from podsim.steps import STEPS

MAX_POINTS = 100_000


def parse_grid(texts: Iterable[str]) -> dict[str, list[Any]]:
    """Read a command line's `key=value,value,...` arguments.

    >>> parse_grid(["size=1 MB,2 MB", "over=[x],[x, y]", "seed=[1, 2]"])
    {'size': ['1 MB', '2 MB'], 'over': [['x'], ['x', 'y']], 'seed': [1, 2]}
    """
    grid = {}
    for text in texts:
        key, _, listed = text.partition("=")
        try:
            key, values = parse_setting(f"{key}=[{listed}]")
        except InputError:
            values = []
        if not values:
            raise InputError(f"cannot read {text!r}; write key=value,value,... as in size=1MB,2MB")
        if key in grid:
            raise InputError(f"{key} is swept twice; list all its values at once")
        grid[key] = values[0] if len(values) == 1 and isinstance(values[0], list) and values[0] else values
    return grid


def points(grid: Mapping[str, Iterable[Any]]) -> list[dict[str, Any]]:
    """Every combination, with the last key changing fastest."""
    if not grid:
        raise InputError("there is nothing to sweep; give a key and its values, as in size=1MB,2MB")
    columns = []
    for key, values in grid.items():
        listed = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
        column = list(itertools.islice(values, MAX_POINTS + 1)) if listed else []
        if not column:
            raise InputError(f"{key} has no list of values; give one, as in {{{key!r}: [1, 2]}}")
        columns.append([value.item() if isinstance(value, np.generic) else value for value in column])
    if math.prod(map(len, columns)) > MAX_POINTS:
        raise InputError(f"the grid passes the limit of {MAX_POINTS:,} points; give fewer values")
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*columns)]


def cell(value: Any) -> Any:
    """A swept value as one cell of a table."""
    if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return json.dumps(value, default=plain, ensure_ascii=False).replace('"', "")


def full_key(key: str, scenario: Any) -> str:
    """The dotted path that `key` is, or that it ends, if only one does.

    >>> full_key("size", {"program": [{"all_reduce": {"size": 4}}]})
    'program.0.all_reduce.size'
    """
    words = [plain_word(word) for word in key.replace("[", ".").replace("]", "").split(".")]
    if words[0] in Scenario.model_fields:
        return key
    known = list(dict.fromkeys(_paths(scenario)))
    for length in range(len(words), 0, -1):
        found = [
            ".".join([*path, *words[length:]]) for path in known if list(path[-length:]) == words[:length]
        ]
        if len(found) > 1:
            raise InputError(f"{key} could be {' or '.join(found[:4])}; write the one that you mean")
        if found:
            return found[0]
    names = dict.fromkeys([*Scenario.model_fields, *(path[-1] for path in known if not path[-1].isdigit())])
    raise InputError(f"the scenario has no field {key!r}; {suggest(key, names)}")


def _paths(data: Any, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """The paths of all the fields that are written, and of those that a step leaves at their defaults."""
    if isinstance(data, Model):
        data = data.given()
    if isinstance(data, Mapping):
        children = {str(plain_word(key)): value for key, value in data.items()}
        children = dict.fromkeys(_step_fields(above[-1]) if above else ()) | children
    elif isinstance(data, list | tuple):
        children = {str(index): value for index, value in enumerate(data)}
    else:
        return
    for key, value in children.items():
        yield (*above, key)
        yield from _paths(value, (*above, key))


def _step_fields(kind: str) -> list[str]:
    fields = STEPS[kind].model_fields if kind in STEPS else {}
    return [field.alias or name for name, field in fields.items()]
