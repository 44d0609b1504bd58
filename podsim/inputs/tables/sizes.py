"""Numbers of bytes, as the cells of a matrix hold them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from podsim.inputs.schema import byte_count
from podsim.inputs.tables.numerals import Numerals, split_unit
from podsim.inputs.units import SIZE

LARGEST = 2**62
_EXACT_FLOATS = 2**53
_ROUNDED_FROM = 100  # Below this, `byte_count` takes a fraction for a forgotten unit.


def sizes_in(cells: list[str], unit: str, numerals: Numerals) -> NDArray[np.int64]:
    """`unit` is that of bare numbers."""
    if (plain := numerals.plain_row(cells)) is not None and plain.max() < _EXACT_FLOATS:
        sizes = plain * float(SIZE.units[unit])
        rounded = sizes.round()
        if sizes.max() < _EXACT_FLOATS and (sizes == rounded)[sizes < _ROUNDED_FROM].all():
            return rounded.astype(np.int64)
    return np.array([size_of(_quantity(cell, unit, numerals)) for cell in cells])


def _quantity(cell: str, usual_unit: str, numerals: Numerals) -> str:
    number, unit = split_unit(cell)
    unit = unit or usual_unit
    value = numerals.read(number, whole=unit == "B")
    return str(value) if unit == "B" else f"{value} {unit}"


def size_of(value: Any) -> int:
    return min(byte_count(value), LARGEST)
