"""The types of HLO values, such as `bf16[128,4096]{1,0:T(8,128)(2,1)S(1)}`."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from podsim.chip.tiles import ceil_div, round_up

HBM, HOST = 0, 5  # Memory spaces. The others are on the chip.
MAX_NESTING = 32
MAX_ELEMENTS = 2**50

ARRAY = r"\b([a-z]\w*)\[([\d,<=\s]*)\](?:\{([^{}]*)\})?"
_PIECES = re.compile(rf"{ARRAY}|/\*[^*]*\*/|[^,\s]")


@dataclass(frozen=True, slots=True)
class Array:
    dtype: str
    dims: tuple[int, ...]
    elements: int
    bytes: int
    stored: int
    """The bytes in memory, with the padding of its tiles."""
    space: int
    tile: tuple[int, ...] = ()
    """The side of its tiles along each dimension, if it has a TPU's layout."""

    @property
    def is_integer(self) -> bool:
        return self.dtype.startswith(("s", "u", "pred"))


Shape = Array | tuple["Shape", ...]
NOTHING = Array("token", (), 0, 0, 0, HBM)


def numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"-?\d+", text)]


@lru_cache(maxsize=4096)
def parse_shape(text: str) -> Shape:
    """An array's type, or a tuple of types. A dynamic size counts as its bound.

    >>> [(array.bytes, array.stored) for array in parse_shape("(s4[10], bf16[3,100]{1,0:T(8,128)(2,1)})")]
    [(5, 5), (600, 2048)]
    """
    stack: list[list[Shape]] = [[]]
    for piece in _PIECES.finditer(text):
        if piece[1]:
            stack[-1].append(_array(piece[1], piece[2], piece[3] or ""))
        elif piece[0] == "(" and len(stack) < MAX_NESTING:
            stack.append([])
        elif piece[0] == ")":
            stack[-2].append(tuple(stack.pop()))
        elif not piece[0].startswith("/*"):
            raise ValueError(text)
    ((shape,),) = stack
    return shape


def arrays_of(shape: Shape) -> Iterator[Array]:
    if isinstance(shape, Array):
        yield shape
    else:
        for part in shape:
            yield from arrays_of(part)


@lru_cache(maxsize=4096)
def _array(dtype: str, sizes: str, layout: str) -> Array:
    if dtype in ("token", "opaque"):
        return NOTHING
    width = re.fullmatch(r"pred|(?:[sufc]|bf)(\d\d?\d?)(?:e\d\w*)?", dtype)
    dims = numbers(sizes)
    if not width or math.prod(dims) > MAX_ELEMENTS:
        raise ValueError(dtype)
    bits, sides = int(width[1] or 8), [1] * len(dims)
    if tile := re.search(r":T\(([\d,]+)\)", layout):
        for minor, side in zip(numbers(layout.partition(":")[0]), numbers(tile[1])[::-1], strict=False):
            sides[minor] = side
    padded = list(map(round_up, dims, sides))
    space = re.search(r"S\((\d+)\)", layout)
    size, stored = (ceil_div(math.prod(each) * bits, 8) for each in (dims, padded))
    where = int(space[1]) if space else HBM
    return Array(dtype, tuple(dims), math.prod(dims), size, stored, where, tuple(sides) if tile else ())
