"""The ids in a collective's groups or pairs, in each of XLA's spellings."""

import math
import re
from collections import defaultdict

import numpy as np

from podsim.arrays import Ints
from podsim.inputs.errors import InputError, brief
from podsim.workloads.hlo.parse.shapes import numbers
from podsim.workloads.hlo.parse.syntax import Instruction

_LISTS = r"\{(?:\s*+\{[\d,\s]*\}\s*+,?)*+\s*\}"
_IOTA = r"\[([\d,\s]+)\](?:T\(([\d,\s]+)\))?"
_MESH = r"mesh\[([^\]]*)\](?:,\s*device_ids=\(([^{]*)\))?\s*\{([^}]*)\}"
_SPELLING = re.compile(
    rf'(?:replica_groups|source_target_pairs)="?({_LISTS}|\[[\d,\s]+\]<={_IOTA}|{_MESH}|\S*)'
)
_AXIS = r"""['"]?([^'",=:\s]+)['"]?"""


def spelling(instruction: Instruction) -> str:
    """The text of a collective's groups or pairs."""
    found = _SPELLING.search(instruction.attributes)
    return found[1] if found else "{}"


def groups(text: str, most: int) -> list[Ints]:
    """For each size of group, the ids as [group, place]. There are at most `most` ids.

    >>> groups("[2,2]<=[2,2]T(1,0)", 4)[0].tolist(), groups("mesh['a'=2,'b'=2] {'b'}", 4)[0].tolist()
    ([[0, 2], [1, 3]], [[0, 1], [2, 3]])
    """
    if mesh := re.fullmatch(_MESH, text):
        return [_along_axes(mesh[1], mesh[2], mesh[3], most)]
    if iota := re.fullmatch(r"\[([\d,\s]+)\]<=(.*)", text):
        count, size = numbers(iota[1])
        return [_order(iota[2], most).reshape(count, size)]
    if not re.fullmatch(_LISTS, text):
        raise ValueError(text)
    by_size = defaultdict(list)
    for row in map(numbers, re.findall(r"\{([^{}]*\d[^{}]*)\}", text)):
        by_size[len(row)].append(row)
    return [np.array(rows, np.int64) for rows in by_size.values()]


def mismatch(text: str, devices: int) -> InputError:
    return InputError(f"{brief(text)} does not fit {devices:,} chips; use as many chips as it has devices")


def _order(text: str, most: int) -> Ints:
    """A list of ids, or a count that is reshaped and transposed, as in `[4,2]T(1,0)`."""
    iota = re.fullmatch(_IOTA, text)
    if not iota:
        return np.array(numbers(text), np.int64)
    if (count := math.prod(numbers(iota[1]))) > most:
        raise mismatch(text, most)
    ids = np.arange(count).reshape(numbers(iota[1]))
    return (ids.transpose(numbers(iota[2])) if iota[2] else ids).ravel()


def _along_axes(mesh: str, order: str | None, over: str, most: int) -> Ints:
    """`'x':(2)4` is the part of size 4 of the axis x, after a first part of size 2."""
    sizes = {name: int(size) for name, size in re.findall(rf"{_AXIS}=(\d+)", mesh)}
    ids = _order(order or f"[{math.prod(sizes.values())}]", most)
    devices = len(ids)
    places = dict(zip(sizes, np.unravel_index(np.arange(devices), tuple(sizes.values())), strict=True))
    group, place, count = np.arange(devices), np.zeros(devices, np.int64), 1
    for name, before, part in re.findall(rf"{_AXIS}(?::\((\d+)\)(\d+))?", over):
        size = int(part or sizes[name])
        inner = sizes[name] // (int(before or 1) * size)
        digit = places[name] // max(inner, 1) % size
        group -= digit * inner * math.prod(list(sizes.values())[list(sizes).index(name) + 1 :])
        place, count = place * size + digit, count * size
    return ids[np.lexsort((place, group))].reshape(-1, count)
