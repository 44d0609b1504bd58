"""A user's table of measurements, from its text to cells by column."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from podsim.inputs.errors import InputError, brief
from podsim.inputs.schema import plain_word
from podsim.inputs.tables.captions import refuse_scale
from podsim.inputs.tables.delimited import DelimitedFile, Row, cell_at
from podsim.inputs.tables.numerals import Numerals, decimal_marks
from podsim.inputs.units import SIZE, TIME

MAX_ROWS = 2000

_NEEDED = ("slice", "step", "measured_s")
_SPELLINGS = {
    **dict.fromkeys(["topology", "shape"], "slice"),
    **dict.fromkeys(["op", "operation"], "step"),
    **dict.fromkeys(["time", "measured", "seconds"], "measured_s"),
    **dict.fromkeys(["notes", "comment", "comments", "remark", "remarks"], "note"),
    "timing": "timed_on",
}
_KINDS = {"measured_s": TIME, "size": SIZE}
_FREE_TEXT = ("id", "note", "source", "family")
# A multiply's three sides, as in 256 128 128, are not a number with its thousands apart.
_NOT_NUMBERS = (*_FREE_TEXT, "m_k_n", "")
_HEADING_WITH_UNIT = re.compile(r"([a-zA-Z]+)[ _(\[]+(\w+)[)\]]?")
_STATED_UNIT = re.compile(r"(?:\bin |[(\[]|\bunits?: ?)(\w+)")
_UNIT_AT_END = re.compile(r"(.*[\d.])\s*([^\W\d_]+)")


class _Column(NamedTuple):
    key: str
    unit: str = ""
    """The unit of the column's bare numbers, if its heading states one."""


def read_runs(table: DelimitedFile) -> Iterator[tuple[Row, dict[str, str]]]:
    """Each row by column, with numbers in one spelling and a model's file found from the table's folder."""
    rows = table.filled_rows()
    head = max(rows, key=lambda row: len({_column(cell).key for cell in row.cells}.intersection(_NEEDED)))
    with table.at(head):
        columns = _columns(head)
    lines = []
    for row in rows:
        if row.line > head.line and not row.is_comment:
            lines.append(row)
        elif row is not head:
            with table.at(row):
                _check_caption(row, columns)
    if not 0 < len(lines) <= MAX_ROWS:
        raise table.error(head, f"there are {len(lines):,} rows below the header; give 1 to {MAX_ROWS:,}")
    numeric = [at for at, column in enumerate(columns) if column.key not in _NOT_NUMBERS]
    numerals = Numerals(
        [[_amount(cell_at(line, at))[0] for at in numeric] for line in lines], table.separator
    )
    for line in lines:
        with table.at(line):
            cells = _cells(line, columns, numerals)
        if cells.get("model") and (file := table.path.parent / cells["model"]).exists():
            cells["model"] = str(file)
        yield line, cells


def _column(heading: str) -> _Column:
    """
    >>> [tuple(_column(heading)) for heading in ("Time (ms)", "size_MiB", "Sequence length")]
    [('measured_s', 'ms'), ('size', 'MiB'), ('sequence_length', '')]
    """
    heading = heading.lstrip("# ")  # NumPy writes its header as a comment.
    if match := _HEADING_WITH_UNIT.fullmatch(heading):
        key = _column(match[1]).key
        for unit in (match[2], match[2].lower()):
            if key in _KINDS and unit in _KINDS[key].units:
                return _Column(key, unit)
    return _Column(_SPELLINGS.get(word := plain_word(heading), word))


def _columns(head: Row) -> list[_Column]:
    columns = list(map(_column, head.cells))
    keys = [column.key for column in columns]
    if missing := [key for key in _NEEDED if key not in keys]:
        raise InputError(f"the header must name `{missing[0]}`; add that column")
    # A first column with no name is the index that pandas writes.
    if "" in keys[1:]:
        raise InputError(f"column {keys.index('', 1) + 1} has values but no heading; name it, or remove it")
    if twice := [key for key in keys if keys.count(key) > 1 and key != "note"]:
        raise InputError(f"two columns give `{twice[0]}`; keep one")
    return columns


def _check_caption(row: Row, columns: list[_Column]) -> None:
    """A title or a comment is passed over, so it may hold neither a measurement nor the columns' unit."""
    cells = {column.key: cell for column, cell in zip(columns, row.cells, strict=False)}
    if all(map(cells.get, _NEEDED)) and decimal_marks(_amount(cells["measured_s"].lstrip("# "))[0]):
        raise InputError(
            "this measurement is commented out or above the header; "
            "remove it, or make it a row with `fitted` set to no"
        )
    refuse_scale(row.cells)
    for unit in _STATED_UNIT.findall(text := " ".join(row.cells).strip()):
        for column in columns:
            units = _KINDS[column.key].units if column.key in _KINDS else {}
            if unit in units and units[unit] != units.get(column.unit, 1):
                raise InputError(
                    f"{brief(text)} states the unit {unit}; put it in a heading, as in time (ms) or size (MB)"
                )


def _amount(cell: str) -> tuple[str, str]:
    """A cell's number, and the unit after it, if any."""
    match = _UNIT_AT_END.fullmatch(cell)
    return (match[1], match[2]) if match else (cell, "")


def _cells(line: Row, columns: list[_Column], numerals: Numerals) -> dict[str, str]:
    if len(line.cells) > len(columns):
        raise InputError(f"this row has {len(line.cells)} cells, and the header {len(columns)}; quote commas")
    cells = {}
    for column, cell in zip(columns, line.cells, strict=False):
        if column.key and cell:
            cells[column.key] = _value(cell, column, numerals)
    chip, shape = cells.pop("chip", ""), cells.get("slice", "")
    if not shape.lower().startswith(chip.lower()):
        if shape[:1].isalpha():
            raise InputError(f"the chip {brief(chip)} is not that of the slice {brief(shape)}; correct one")
        cells["slice"] = shape and f"{chip}-{shape}"
    return cells


def _value(cell: str, column: _Column, numerals: Numerals) -> str:
    if cell.startswith("#") and column.key not in _FREE_TEXT:  # YAML would take it for a comment.
        raise InputError(f"{brief(cell)} is not a value; correct it, or leave the cell empty", column.key)
    number, unit = _amount(cell) if column.key in _KINDS else (cell, "")
    if column.key in _NOT_NUMBERS or not decimal_marks(number):
        return cell
    return f"{numerals.read(number):f} {unit or column.unit}".strip()
