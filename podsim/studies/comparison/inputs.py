"""What differs between two scenarios."""

from collections.abc import Callable, Iterator, Mapping
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from podsim.arrays import is_sparse
from podsim.export.archive import plain
from podsim.export.paths import by_name
from podsim.inputs.document import is_node_link
from podsim.inputs.errors import Key
from podsim.inputs.units import show_si, show_size, show_time
from podsim.results.outcome import Outcome

_LONGEST = 60
_UNSET = "not set"
# A validated scenario holds seconds and bytes, so a key is all that tells a number's unit.
_WRITERS: dict[str, Callable[[float], str]] = {
    **dict.fromkeys(("time", "latency", "launch", "duration", "at", "until", "reroute_time"), show_time),
    **dict.fromkeys(("size", "buffer", "bytes", "hbm_bytes", "vmem"), show_size),
    **dict.fromkeys(("bandwidth", "pcie"), lambda rate: show_si(rate, "B/s")),
}

Keys = tuple[Key, ...]


class Difference(NamedTuple):
    """Something that differs, with its value in each run, in words."""

    what: str
    a: str
    b: str


def input_differences(a: Outcome, b: Outcome) -> list[Difference]:
    """The fields that differ, named by the dotted keys that `--set` takes."""
    one, other = (by_name(result.source) | {"description": ""} for result in (a, b))
    return list(differences(one, other))


def differences(a: Any, b: Any, keys: Keys = ()) -> Iterator[Difference]:
    """
    >>> list(differences({"link": {"latency": 1e-6}}, {}))
    [Difference(what='link.latency', a='1 us', b='not set')]
    """
    a, b = _plain(a), _plain(b)
    if _are_alike_mappings(a, b, keys):
        a, b = a or {}, b or {}
        for key in {**a, **b}:
            yield from differences(a.get(key), b.get(key), (*keys, key))
    elif (
        isinstance(a, list)
        and isinstance(b, list)
        and any(isinstance(each, Mapping | list) for each in a + b)
    ):
        for index, old, new in _aligned(a, b):
            yield from differences(old, new, (*keys, index))
    elif not _equal(a, b):
        old, new = _short(a, keys), _short(b, keys)
        yield Difference(".".join(map(str, keys)), old, "other values" if new == old else new)


def _plain(value: Any) -> Any:
    """As a saved scenario holds it. A choice with no settings, such as {packet: {}}, is just its name."""
    if isinstance(value, Mapping) and len(value) == 1:
        ((name, settings),) = value.items()
        return name if isinstance(settings, Mapping) and not settings else value
    if isinstance(value, tuple):
        return list(value)
    return plain(value) if callable(value) or isinstance(value, np.generic | range) else value


def _are_alike_mappings(a: Any, b: Any, keys: Keys) -> bool:
    """Whether to go into them. Another chip, graph or kind of step is one difference, not dozens."""
    if not all(isinstance(each, Mapping | None) and not is_node_link(each) for each in (a, b)):
        return False
    if keys and (keys[-1] == "chip" or isinstance(keys[-1], int)):
        return bool(
            a and b and a.keys() & b.keys() and (keys[-1] != "chip" or a.get("name") == b.get("name"))
        )
    return not any("$function" in each for each in (a, b) if each)


def _aligned(a: list[Any], b: list[Any]) -> Iterator[tuple[int, Any, Any]]:
    """The items that stand for each other, so that a new step does not make all the later ones differ."""
    if len(a) == len(b):
        yield from zip(range(len(a)), a, b, strict=True)
        return
    matcher = SequenceMatcher(a=[_words(item, ()) for item in a], b=[_words(item, ()) for item in b])
    for _, start_a, stop_a, start_b, stop_b in matcher.get_opcodes():
        for step, (old, new) in enumerate(zip_longest(a[start_a:stop_a], b[start_b:stop_b])):
            yield step + (start_a if new is None else start_b), old, new


def _equal(a: Any, b: Any) -> bool:
    if is_sparse(a) and is_sparse(b):
        return bool(a.shape == b.shape and not (a != b).nnz)
    if any(hasattr(each, "shape") for each in (a, b)):
        return np.array_equal(*(each.toarray() if is_sparse(each) else each for each in (a, b)))
    if is_node_link(a) and is_node_link(b):
        return not any(differences(list(a.values()), list(b.values())))
    return bool(a == b or not (a or b or 0 in (a, b)))  # An empty list is as good as none.


def _short(value: Any, keys: Keys) -> str:
    words = " ".join(_words(value, keys).split())
    return words if len(words) <= _LONGEST else f"{words[: _LONGEST - 1]}…"


def _words(value: Any, keys: Keys) -> str:
    """Much as it would be written in YAML."""
    value = _plain(value)
    if value is None or isinstance(value, bool):
        return _UNSET if value is None else str(value).lower()
    if isinstance(value, int | float):
        write = next((_WRITERS[key] for key in keys[:-3:-1] if key in _WRITERS), None)
        return write(value) if write else f"{value:.12g}"
    if hasattr(value, "shape"):
        return f"an array of {'x'.join(map(str, value.shape))}"
    if is_node_link(value):
        return f"a graph of {len(value['nodes']):,} nodes"
    if isinstance(value, Mapping):
        if "$function" in value or (keys[-1:] == ("chip",) and "name" in value):
            return str(value.get("$function") or value["name"])
        return "{" + ", ".join(f"{key}: {_words(each, (key,))}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        items = [_words(each, ()) for each in value]
        return "x".join(items) if keys[-1:] == ("shape",) else f"[{', '.join(items)}]"
    return str(value)
