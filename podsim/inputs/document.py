"""YAML and JSON documents that can point an error at its line."""

import copy
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeVar

from ruamel.yaml import YAML, events, nodes
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError

from podsim.inputs.errors import InputError, Key, brief
from podsim.inputs.files import find, read_text
from podsim.inputs.json_text import json_line, parse_json
from podsim.inputs.schema import Model, plain_word

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 100
MAX_VALUES = 2_000_000

M = TypeVar("M", bound=Model)


class _Constructor(SafeConstructor):
    """Leaves as text what YAML would misread: the shape 0x4 as 4, and a name as a date."""

    def construct_decimal(self, node: nodes.ScalarNode) -> Any:
        return node.value if "x" in node.value else self.construct_yaml_int(node)


_Constructor.add_constructor("tag:yaml.org,2002:int", _Constructor.construct_decimal)
_Constructor.add_constructor("tag:yaml.org,2002:timestamp", _Constructor.construct_scalar)


def _yaml() -> YAML:
    yaml = YAML(typ="safe")
    yaml.Constructor = _Constructor
    return yaml


def _check_extent(text: str) -> None:
    """Refuse deep or huge documents before building them. An alias counts as all that it stands for."""
    anchors: dict[str | None, tuple[int, int]] = {}
    # For each open collection: its anchor, the count of values before it, and its height so far.
    stack: list[list[Any]] = [[None, 0, 0]]
    values = 0
    for event in _yaml().parse(text):
        size, height = 0, 0
        if isinstance(event, events.CollectionStartEvent):
            stack.append([event.anchor, values, 0])
            anchors[event.anchor] = (1, MAX_DEPTH)  # An alias from inside would nest without end.
            size = 1
        elif isinstance(event, events.CollectionEndEvent):
            anchor, before, height = stack.pop()
            height += 1
            anchors[anchor] = (values - before, height)
        elif isinstance(event, events.AliasEvent):
            size, height = anchors.get(event.anchor, (1, 0))
        elif isinstance(event, events.ScalarEvent):
            size = 1
        values += size
        stack[-1][2] = max(stack[-1][2], height)
        if values > MAX_VALUES or len(stack) + height > MAX_DEPTH:
            raise InputError(
                f"line {event.start_mark.line + 1}: with aliases expanded, this passes the limit of "
                f"{MAX_VALUES:,} values or {MAX_DEPTH} levels; use `repeat`, or a file for a large matrix"
            )


def parse_yaml(text: str) -> Any:
    """The data that `text` spells."""
    _check_extent(text)
    return _yaml().load(text)


def _parse_yaml_file(text: str, path: Path) -> Any:
    try:
        return parse_yaml(text)
    except (YAMLError, ValueError, TypeError, KeyError) as cause:
        mark = getattr(cause, "problem_mark", None)
        problem = getattr(cause, "problem", None) or cause
        if mark:
            line = "".join(text.split("\n")[mark.line : mark.line + 1]).strip(" ")
            problem = f"{problem}, at {brief(line)}; {_yaml_remedy(text)}"
        raise InputError(str(problem), place=f"{path}:{mark.line + 1}" if mark else str(path)) from None


def _yaml_remedy(text: str) -> str:
    """Name the faults that an editor does not show."""
    if re.search(r"^ *\t", text, re.M):
        return "indent with spaces, not tabs"
    if hidden := re.search(r"(^ *|[:-])\xa0", text, re.M):
        line = text.count("\n", 0, hidden.end()) + 1
        return f"replace the no-break space on line {line} with a plain one"
    return "correct the YAML"


def _yaml_line(text: str, keys: tuple[Key, ...]) -> int:
    node = _yaml().compose(text)
    line: int = node.start_mark.line
    for key in keys:
        if isinstance(node, nodes.MappingNode):
            for name, value in node.value:
                if plain_word(name.value) == plain_word(key):
                    node, line = value, name.start_mark.line
        elif isinstance(node, nodes.SequenceNode) and isinstance(key, int) and key < len(node.value):
            node = node.value[key]
            line = node.start_mark.line
    return line + 1


def _is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"


@dataclass(frozen=True)
class Document:
    """Data from a file, or from Python (then `path` is None)."""

    data: Any
    path: Path | None = None
    text: str = ""
    overridden: tuple[tuple[Key, ...], ...] = ()
    typed: tuple[Path, ...] = ()
    """The text in overrides. A path there was not written in the file, so it is not relative to it."""

    @classmethod
    def read(cls, path: Path) -> Self:
        """Load a YAML or JSON file."""
        text = read_text(path, MAX_BYTES)
        data = parse_json(text, path, MAX_DEPTH) if _is_json(path) else _parse_yaml_file(text, path)
        if data is None:
            raise InputError(f"{path} is empty; `podsim list` shows examples to start from")
        return cls(data, path, text)

    @classmethod
    def of(cls, source: str | Path | Mapping[str, Any], bundle: str) -> Self:
        """The document for a mapping, a path, or the name of a file bundled in the folder `bundle`."""
        return cls.read(find(source, bundle)) if isinstance(source, str | Path) else cls(source)

    def parse(self, model: type[M]) -> M:
        """Validate the data as `model`."""
        with self.placing_errors():
            return model.parse(self.data, self.path.parent if self.path else Path(), self.typed)

    def as_list(self) -> list[Any]:
        if not isinstance(self.data, list):
            raise InputError(
                f"{brief(self.data)} is not a list; the file should hold only the list of values"
            )
        return self.data

    def override(self, settings: Mapping[str, Any]) -> Self:
        """A copy with fields set by dotted key, as in `program.0.all_reduce.size`."""
        data, overridden = copy.copy(self.data), list(self.overridden)
        for dotted, value in settings.items():
            keys = _split(dotted)
            data = _with_value(data, keys, value, dotted)
            overridden.append(keys)
        typed = (*self.typed, *map(Path, _texts(settings)))
        return replace(self, data=data, overridden=tuple(overridden), typed=typed)

    @contextmanager
    def placing_errors(self) -> Iterator[None]:
        """Add this document's name and line to an input error raised inside the block."""
        try:
            yield
        except InputError as error:
            if not error.place and any(error.keys[: len(keys)] == keys for keys in self.overridden):
                error.place = "override"
            if not error.place and self.path:
                line_of = json_line if _is_json(self.path) else _yaml_line
                error.place = f"{self.path}:{line_of(self.text, error.keys)}"
            raise


def parse_setting(text: str) -> tuple[str, Any]:
    """Split a command line's `key=value`, and read the value as YAML.

    >>> parse_setting("topology.wrap=[x, z]")
    ('topology.wrap', ['x', 'z'])
    """
    key, _, value = text.partition("=")
    try:
        if key.strip() and value.strip():
            return key.strip(), parse_yaml(value)
    except (YAMLError, ValueError, TypeError, KeyError):
        pass
    raise InputError(f"cannot read the setting {text!r}; write key=value, with the value in YAML")


def is_graph(value: Any) -> bool:
    """Whether it is a NetworkX graph. That library is too slow to import just to ask."""
    return hasattr(value, "is_multigraph")


def is_node_link(data: Any) -> bool:
    """Whether it is a graph as `networkx.node_link_data` writes one."""
    return isinstance(data, Mapping) and "nodes" in data


def _texts(value: Any) -> Iterator[str | Path]:
    if isinstance(value, str | Path):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)


def _split(dotted: str) -> tuple[Key, ...]:
    words = dotted.replace("[", ".").replace("]", "").split(".")
    return tuple(int(word) if word.isdecimal() else word for word in words)


def _with_value(data: Any, keys: tuple[Key, ...], value: Any, dotted: str) -> Any:
    """`data` with one value replaced. Only the path to it is copied, so aliases keep their own values."""
    if not keys:
        return value
    key, rest = keys[0], keys[1:]
    if isinstance(data, list | tuple):
        if not isinstance(key, int) or key >= len(data):
            raise InputError(f"cannot set {dotted}: {key!r} should be an index from 0 to {len(data) - 1}")
        return [*data[:key], _with_value(data[key], rest, value, dotted), *data[key + 1 :]]
    if isinstance(data, Model):
        data = data.given()
    elif isinstance(data, str | int | Path) or is_graph(data) or hasattr(data, "to_networkx"):
        data = {"base": data}  # A name or a whole network becomes the base that the setting overrides.
    if not isinstance(data, Mapping):
        raise InputError(f"cannot set {dotted}: {brief(data)} has no field {key!r}; set it whole")
    key = next((name for name in data if plain_word(name) == plain_word(key)), key)
    return {**data, key: _with_value(data.get(key, {}), rest, value, dotted)}
