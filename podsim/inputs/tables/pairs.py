"""Traffic as logs and data frames hold it: a row for each source and target, with its bytes."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from podsim.inputs.errors import InputError, at, brief
from podsim.inputs.tables.captions import stated_unit
from podsim.inputs.tables.delimited import SAMPLE_ROWS, DelimitedFile, Row, cell_at
from podsim.inputs.tables.numerals import LARGEST, Numerals, decimal_marks, sizes_in

MAX_ROWS = 2**24
REMEDY = "give it the columns source, target and bytes"

_CHIP = r"([ _]?(chip|rank|device|node))?([ _]?id)?"
_HEADINGS = {
    "source": re.compile(rf"^(from|source|src|sender){_CHIP}$", re.I),
    "target": re.compile(rf"^(to|target|destination|dest|dst|receiver){_CHIP}$", re.I),
    "bytes": re.compile(r"byte|size|volume|traffic|(?<![a-z])[kmgt]i?b(?![a-z])|^rows$", re.I),
}
_PREFIX = re.compile(r"^[^\W\d]+ ?")  # As in chip3.

AtRow = Callable[[int], AbstractContextManager[Any]]
"""Places the errors that are raised inside it at a row."""


def are_headed(headings: Sequence[str]) -> bool:
    return all(any(map(_HEADINGS[role].search, headings)) for role in ("source", "target"))


def columns_of(headings: Sequence[str]) -> list[int]:
    """Where the source, the target and the bytes are. Other columns, such as a time, are passed over."""
    columns = []
    for role, pattern in _HEADINGS.items():
        found = [column for column, heading in enumerate(headings) if pattern.search(heading)]
        if not found:
            raise InputError(f"none of the columns {brief(headings)} holds the {role}; call one {role!r}")
        if len(found) > 1:
            first, second = (brief(headings[column]) for column in found[:2])
            raise InputError(f"{first} and {second} could each hold the {role}; remove or rename one")
        columns += found
    return columns


def header_among(rows: list[Row]) -> Row | None:
    """The header of a table of pairs, if it is one. A title may hold such words too, but not in columns."""
    filled = [row for row in rows[:SAMPLE_ROWS] if any(row.cells)]
    for index, row in enumerate(filled):
        names = [name for cell in row.cells if (name := cell.lstrip("# ")) or not row.is_comment]
        if are_headed(names) and any(len(below.cells) == len(names) for below in filled[index + 1 :]):
            return row._replace(cells=names)
    return None


def from_table(table: DelimitedFile, header: Row, size: int) -> Any:
    filled = [row for row in table.rows if any(row.cells) and row.line != header.line]
    rows = [row for row in filled if row.line > header.line and not row.is_comment]
    titles = [" ".join(row.cells) for row in filled if row.line < header.line or row.is_comment]
    if long := next((row for row in rows if any(row.cells[len(header.cells) :])), None):
        raise table.error(long, f"this row has {len(long.cells)} cells; give it one for each heading")
    with table.at(header):
        columns = columns_of(header.cells)
        unit = stated_unit([*titles, header.cells[columns[-1]]], [])
    cells = [[cell_at(row, column) for row in rows] for column in columns]
    return _summed(cells, unit, table.separator, size, lambda index: table.at(rows[index]))


def from_columns(columns: Mapping[Any, Any], size: int) -> Any:
    headings, values = list(map(str, columns)), list(columns.values())
    chosen = columns_of(headings)
    lengths = {len(values[each]) if isinstance(values[each], list | np.ndarray) else None for each in chosen}
    if None in lengths or len(lengths) > 1:
        raise InputError(f"the columns {brief(headings)} are not lists of one length; make them so")
    cells = [values[each] for each in chosen]
    return _summed(cells, stated_unit([headings[chosen[-1]]], []), ",", size, at)


def _summed(columns: list[Any], unit: str, separator: str, size: int, at_row: AtRow) -> Any:
    """A sparse matrix, in which the rows for one pair add up."""
    from scipy.sparse import csr_array

    sources, targets = (_read(each, partial(_places, size=size), at_row) for each in columns[:2])
    numerals = Numerals([map(_text, columns[2])], separator)
    sizes = _read(columns[2], partial(sizes_in, unit=unit, numerals=numerals), at_row)
    if sizes.sum(dtype=float) >= LARGEST:
        raise InputError(f"the rows add up to {sizes.sum(dtype=float):.3g} bytes; check the unit")
    matrix = csr_array((sizes, (sources, targets)), shape=(size, size))
    matrix.eliminate_zeros()
    return matrix


def _read(column: Any, read: Callable[[list[str]], Any], at_row: AtRow) -> NDArray[np.int64]:
    """The distinct cells are read together, which is quick, and one by one only to find a fault's row."""
    if not (isinstance(column, np.ndarray) and column.dtype.kind in "iuf"):
        column = np.array(list(map(_text, column)), object)
    distinct, rows, inverse = np.unique(column, return_index=True, return_inverse=True)
    cells = list(map(_text, distinct.tolist()))
    try:
        return np.asarray(read(cells) if cells else [], np.int64)[inverse]
    except InputError:
        for row, cell in sorted(zip(rows.tolist(), cells, strict=True)):
            with at_row(row):
                read([cell])
        raise


def _text(cell: Any) -> str:
    """With many digits, a number such as 1.234 cannot be taken for one with a thousands mark."""
    return f"{cell:.12f}" if isinstance(cell, float) else str(cell)


def _places(cells: list[str], size: int) -> list[int]:
    places = []
    for cell in cells:
        number = _PREFIX.sub("", cell)
        if not decimal_marks(number) or not 0 <= (place := Numerals().whole(number)) < size:
            raise InputError(f"{brief(cell)} is no chip of the group; number them from 0 to {size - 1}")
        places.append(place)
    return places
