"""Square matrices of byte counts, from nested lists, data frames, JSON, NumPy, Parquet and delimited text."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from podsim.inputs.document import Document
from podsim.inputs.errors import InputError, at, brief
from podsim.inputs.files import reading
from podsim.inputs.tables import pairs, parquet
from podsim.inputs.tables.captions import stated_unit
from podsim.inputs.tables.delimited import DelimitedFile, open_table
from podsim.inputs.tables.grids import order, order_like, read_grid
from podsim.inputs.tables.numerals import Numerals, size_of, sizes_in

Matrix = NDArray[np.int64]

_NOTHING = ("", "-", "\N{EN DASH}", "\N{EM DASH}")


def is_frame(value: Any) -> bool:
    """Whether it is a data frame or a series of pandas. That library is too slow to import just to ask."""
    return hasattr(value, "reset_index")


def from_frame(frame: Any) -> Any:
    """A frame as plain arrays, which a saved result can hold: its columns of pairs, or else its square."""
    flat = frame.reset_index(allow_duplicates=True)  # A `groupby` leaves the pairs in the index.
    for each in (frame, flat) if frame.ndim == 2 else (flat,):
        if pairs.are_headed(headings := list(map(str, each.columns))):
            return {headings[at]: each.iloc[:, at].to_numpy() for at in pairs.columns_of(headings)}
    if frame.ndim != 2 or frame.shape[0] != frame.shape[1]:
        raise InputError(f"this frame has the shape {frame.shape}; make it square, or {pairs.REMEDY}")
    rows, columns = (list(map(str, labels)) for labels in frame.axes)
    return frame.iloc[order(rows), order_like(columns, rows)].to_numpy()


def read_matrix(source: Any, size: int) -> Any:
    """The `size` x `size` matrix that `source` holds or names. One that is given as pairs is sparse."""
    if not isinstance(source, Path):
        return _from_data(source, size, "the matrix")
    if parquet.is_named(source):
        return _from_data(from_frame(parquet.read_frame(source, pairs.MAX_ROWS)), size, str(source))
    if source.suffix.lower() == ".json":
        document = Document.read(source)
        with document.placing_errors():
            return _from_data(document.as_list(), size, "the matrix")
    if source.suffix.lower() != ".npy":
        with open_table(source, remedy="save it with numpy.save") as table:
            rows = list(table.rows)
        header, table = pairs.header_among(rows), replace(table, rows=iter(rows))
        return pairs.from_table(table, header, size) if header else _from_table(table, size)
    with reading(source):
        try:
            array = np.lib.format.open_memmap(source, mode="r")
        except (ValueError, EOFError, SyntaxError, OverflowError, TokenError):
            raise InputError(f"{source} is not an array of numbers; write it with numpy.save") from None
    return _from_array(array, size, str(source))


def _from_data(data: Any, size: int, what: str) -> Any:
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        data = {key: [row.get(key, "") for row in data] for key in {key: None for row in data for key in row}}
    return pairs.from_columns(data, size) if isinstance(data, Mapping) else _from_array(data, size, what)


def _from_array(values: Any, size: int, what: str) -> Matrix:
    if not isinstance(values, np.ndarray):
        values = _from_lists(values, size)
    if values.shape != (size, size):
        raise _wrong_shape(what, "x".join(map(str, values.shape)) or "one number", size)
    if values.dtype.kind not in "iuf":
        raise InputError(f"{what} holds {values.dtype}; it should hold numbers of bytes")
    # The range is checked first, as it needs no second array of this size.
    if not (values.min() >= 0 and values.max() < 2**62) or (values.dtype.kind == "f" and (values % 1).any()):
        row, column = np.argwhere(~((values >= 0) & (values < 2**62) & (values == np.floor(values))))[0]
        raise InputError(
            f"{what} holds {values[row, column]} at [{row}][{column}]; give whole numbers of bytes, 0 or more"
        )
    return np.asarray(values, np.int64)


def _from_lists(rows: Any, size: int) -> Matrix:
    if len(rows) != size:
        raise _wrong_shape("the matrix", f"{len(rows)} rows", size)
    matrix = np.empty((size, size), np.int64)
    for index, row in enumerate(rows):
        with at(index):
            if not isinstance(row, list | tuple | np.ndarray) or len(row) != size:
                raise InputError(
                    f"the row {brief(row)} should list {size} sizes, one for each chip of the group"
                )
            matrix[index] = [size_of(value) for value in row]
    return matrix


def _from_table(table: DelimitedFile, size: int) -> Matrix:
    grid = read_grid(table, [(size, size)])
    if grid.shape != (size, size):
        raise _wrong_shape(str(table.path), grid.describe(), size)
    with table.at():
        unit = stated_unit(grid.titles, [grid.headings, *grid.text_columns])
        sources = order(grid.labels) if grid.labels else range(size)
        targets = order_like(grid.headings, grid.labels) if grid.headings else sources

    numerals = Numerals((row.cells for row in grid.rows), table.separator)
    matrix, columns = np.empty((size, size), np.int64), np.array(targets)
    for place, (source, diagonal) in enumerate(zip(sources, targets, strict=True)):
        row = grid.rows[source]
        if row.cells[diagonal] in _NOTHING:
            row.cells[diagonal] = "0"
        with table.at(row):
            matrix[place] = sizes_in(row.cells, unit, numerals)[columns]
    return matrix


def _wrong_shape(what: str, found: str, size: int) -> InputError:
    return InputError(
        f"{what} is {found}, but the group has {size} chips; make it {size}x{size}, or {pairs.REMEDY}"
    )
