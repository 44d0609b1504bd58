"""The types of podsim's arrays, and a few things that NumPy has no single call for."""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]

NONE = -1
"""Stands where an array of indices has no index."""


def starts_of(lengths: Ints) -> Ints:
    """Where each of some runs starts when they lie end to end, and then where the last one ends.

    >>> starts_of(np.array([2, 0, 3])).tolist()
    [0, 2, 2, 5]
    """
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def runs_of(starts: Ints, lengths: Ints) -> Ints:
    """The indices of some runs, end to end.

    >>> runs_of(np.array([7, 0]), np.array([2, 3])).tolist()
    [7, 8, 0, 1, 2]
    """
    edges = starts_of(lengths)
    return np.repeat(starts - edges[:-1], lengths) + np.arange(edges[-1])


def at_least(table: NDArray[Any], rows: int) -> NDArray[Any]:
    """`table`, or if that has too few rows, a copy that is at least twice as long and ends in zeros."""
    if rows <= len(table):
        return table
    larger = np.zeros(max(rows, 2 * len(table)), table.dtype)
    # NumPy copies records field by field, and bytes at once.
    larger.view(np.uint8)[: table.nbytes] = table.view(np.uint8)
    return larger


def scattered(count: int) -> Ints:
    """The numbers below `count`, in an order of which any few in a row are spread over them all."""
    stride = round(count * (math.sqrt(5) - 1) / 2)
    while math.gcd(stride, count) != 1:
        stride += 1
    return np.arange(count) * stride % count


@cache
def divisors(number: int) -> list[int]:
    """Every divisor of `number`, from the least.

    >>> divisors(12)
    [1, 2, 3, 4, 6, 12]
    """
    small = [divisor for divisor in range(1, math.isqrt(number) + 1) if number % divisor == 0]
    return sorted({*small, *(number // divisor for divisor in small)})


def is_sparse(array: object) -> bool:
    """Whether it is one of SciPy's sparse arrays. SciPy itself is slow to import."""
    return hasattr(array, "toarray")
