"""JSON text: its data, and the line that a value is on."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from podsim.inputs.errors import InputError, Key, brief
from podsim.inputs.schema import plain_word

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]')
_PUNCTUATION = re.compile(r"[\s,:]*")


def parse_json(text: str, path: Path, max_depth: int) -> Any:
    """The data that the file at `path` spells, or None if it is blank."""
    try:
        _check_depth(text, max_depth)
        return json.loads(text, object_pairs_hook=_without_repeats) if text.strip() else None
    except json.JSONDecodeError as cause:
        found = brief(text[cause.pos :].partition("\n")[0])
        problem = f"{cause.msg}, at {found}; correct the JSON, which has no comments or final commas"
        raise InputError(problem, place=f"{path}:{cause.lineno}") from None
    except ValueError as cause:
        raise InputError(str(cause), place=str(path)) from None


def _check_depth(text: str, max_depth: int) -> None:
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        depth += (token[0] in "[{") - (token[0] in "]}")
        if depth > max_depth:
            raise InputError(f"this passes the limit of {max_depth} levels; flatten it")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        repeated, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise InputError(f"duplicate key {brief(repeated)}; keep one")
    return fields


def json_line(text: str, keys: tuple[Key, ...]) -> int:
    """The line of the value that `keys` lead to, or of the nearest one around it.

    >>> json_line('{"a": 1,\\n "b": [2,\\n 3]}', ("b", 1))
    3
    """
    start = _next_token(text, 0)
    for key in keys:
        start = next((at for name, at in _members(text, start) if plain_word(name) == plain_word(key)), start)
    return text.count("\n", 0, start) + 1


def _members(text: str, start: int) -> Iterator[tuple[Key, int]]:
    """The key or index of each member of the value at `start`, and where the member starts."""
    if text[start] not in "[{":
        return
    decoder, at, index = json.JSONDecoder(), _next_token(text, start + 1), 0
    while text[at] not in "]}":
        name: Key = index
        if text[start] == "{":
            name, end = decoder.raw_decode(text, at)
            at = _next_token(text, end)
        yield name, at
        at, index = _next_token(text, decoder.raw_decode(text, at)[1]), index + 1


def _next_token(text: str, at: int) -> int:
    gap = _PUNCTUATION.match(text, at)
    return gap.end() if gap else at
