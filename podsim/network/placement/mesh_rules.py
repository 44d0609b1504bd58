"""How JAX's `create_device_mesh` shares the sides of a grid among logical axes."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence

from podsim.arrays import divisors

Parts = tuple[int, ...]
"""A number of places on each side of the grid. The last side runs across a chip's devices."""

Rule = Callable[[int, Parts, Parts], Parts | None]
"""What an axis takes, given its size, the places left and the whole sides. None if nothing suits it."""


def share_sides(sides: Parts, sizes: Sequence[int]) -> list[Parts]:
    """What each axis of `sizes` takes. Sides are split only if giving out whole ones leaves an axis unplaced.

    >>> share_sides((4, 8, 2), [8, 8]), share_sides((4, 8, 1), [16, 2])
    ([(1, 8, 1), (4, 1, 2)], [(2, 8, 1), (2, 1, 1)])
    """
    return _last_first(_whole_sides, sides, sizes) or _last_first(_split_sides, sides, sizes)


def _last_first(rule: Rule, sides: Parts, sizes: Sequence[int]) -> list[Parts]:
    """The later axes choose first. The list is empty if `rule` finds nothing for one of them."""
    left = sides
    shares: list[Parts] = []
    for size in reversed(sizes):
        parts = rule(size, left, sides)
        if parts is None:
            return []
        shares.insert(0, parts)
        left = tuple(places // part for places, part in zip(left, parts, strict=True))
    return shares


def _whole_sides(size: int, left: Parts, sides: Parts) -> Parts | None:
    """As many sides as possible. Then the side within a chip, which is the fastest, and then the earliest."""
    ways = _ways(size, [(1, places) for places in left])
    return max(ways, key=lambda parts: (len(_whole(parts, sides)), parts[-1:], parts), default=None)


def _split_sides(size: int, left: Parts, sides: Parts) -> Parts:
    """JAX's choice with `allow_split_physical_axes`."""

    def merit(parts: Parts) -> tuple[int, int, int, Parts]:
        whole = _whole(parts, sides)
        on_split_sides = [part for part, free, side in zip(parts, left, sides, strict=True) if free < side]
        return math.prod(whole), len(whole), math.prod(on_split_sides), parts

    return max(_ways(size, map(divisors, left)), key=merit)


def _ways(size: int, choices: Iterable[Sequence[int]]) -> list[Parts]:
    """The ways to make `size` as a product of one choice for each side."""
    return [parts for parts in itertools.product(*choices) if math.prod(parts) == size]


def _whole(parts: Parts, sides: Parts) -> list[int]:
    return [side for part, side in zip(parts, sides, strict=True) if part == side > 1]
