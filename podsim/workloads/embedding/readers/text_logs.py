"""Ids in delimited text, with a row for each sample. Rows past the batch are never read."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from pathlib import Path

from podsim.inputs.errors import InputError, brief
from podsim.inputs.tables.delimited import MAX_BYTES, SAMPLE_ROWS, DelimitedFile, Row, open_table
from podsim.inputs.tables.grids import counts_up
from podsim.inputs.tables.numerals import is_number
from podsim.workloads.embedding.ids.counts import Ids
from podsim.workloads.embedding.readers.columns import HEXADECIMAL, CellError, IdColumn, heading_word, joined

_CHUNK_ROWS = 512  # Few enough that their cells stay in the processor's cache.
_STARTS_LIKE_IDS = re.compile(r"[\[\s'\"]*(-?\d|\]|[0-9a-fA-F]{6})")
_SERIES_HEADER = ["", "0"]  # What pandas writes for a Series without a name.


@dataclass(frozen=True)
class _LogFormat:
    first_line: int
    """Where the samples start."""
    width: int
    places: list[int] | None
    """The column of each table, or None if there is one table and each whole row is its sample."""
    has_bare_samples: bool
    """Whether a sample with no ids would leave nothing on its line, not even a separator."""


def read_text_log(
    path: Path, columns: Sequence[IdColumn], header: bool | None, batch: int | None
) -> list[Ids]:
    """The first `batch` samples of each column, or else all of them."""
    with open_table(path, None if batch else MAX_BYTES, "give `batch`, to read only that many rows") as table:
        top = _top(table)
        layout = _layout(table, top, columns, header)
        rows = chain((row for row in top if row.line >= layout.first_line), table.rows)
        samples = islice(_samples(table, rows, layout, batch is None), batch)
        chunks = []
        while chunk := list(islice(samples, _CHUNK_ROWS)):
            chunks.append(_ids(table, chunk, columns, layout))
    return [joined([chunk[index] for chunk in chunks]) for index in range(len(columns))]


def _top(table: DelimitedFile) -> list[Row]:
    rows, filled = [], 0
    for row in table.rows:
        rows.append(row)
        filled += any(row.cells) and not row.is_comment
        if filled == SAMPLE_ROWS:
            break
    if not any(any(row.cells) for row in rows):
        raise InputError(f"{table.path} is empty; it should hold a row of ids for each sample")
    return rows


def _filled(rows: list[Row]) -> list[Row]:
    return [row for row in rows if any(row.cells) and not row.is_comment]


def _layout(
    table: DelimitedFile, top: list[Row], columns: Sequence[IdColumn], has_header: bool | None
) -> _LogFormat:
    header = None if has_header is False else _header(table, top, columns, has_header)
    first_line = header.line + 1 if header else 1
    rows = _filled([row for row in top if row.line >= first_line])
    if len(rows) > 1 and _has_names_above_numbers(rows[0], rows[1], columns[0].base):
        raise table.error(
            rows[0],
            f"{brief(next(filter(None, rows[0].cells)))} starts a title or a header, not a sample; "
            "remove the line, or check `header`",
        )
    first = header or (rows or top)[0]
    headings = _headings(header) if header else [""] * len(first.cells)
    with table.at(first):
        places = _places(columns, headings, has_header)
        if places is None:
            _check_whole_rows(rows, has_header)
    if places is None:
        widths = {len(row.cells) for row in rows}
        return _LogFormat(first_line, 1, None, has_bare_samples=widths == {1} or len(widths) > 1)
    return _LogFormat(first_line, len(headings), places, has_bare_samples=len(headings) == 1)


def _places(columns: Sequence[IdColumn], headings: list[str], has_header: bool | None) -> list[int] | None:
    """The column of each table. One table alone may take whole rows instead, which None stands for."""
    if len(columns) == 1 and columns[0].given is None:
        if headings == _SERIES_HEADER:
            return [1]
        if not any(headings) or (len(headings) == 1 and (has_header or columns[0].is_headed(headings[0]))):
            return None
    if not any(headings) and (named := [each.table for each in columns if isinstance(each.source, str)]):
        raise InputError(
            f"with no header, nothing says which column has the ids of {named[0]!r}; "
            f"give its place from 0, as in `columns: {{{named[0]}: 0}}`"
        )
    return [column.place(headings) for column in columns]


def _header(
    table: DelimitedFile, top: list[Row], columns: Sequence[IdColumn], has_header: bool | None
) -> Row | None:
    """The row that names the most columns, or else the first row, if it is no sample."""
    named = max(top, key=lambda row: (_names_in(row, columns), not row.is_comment, -len(row.cells)))
    if _names_in(named, columns):
        if above := [row for row in _filled(top) if row.line < named.line and is_number(row.cells[0])]:
            raise table.error(above[0], f"this row is above the header on line {named.line}; move it below")
        return named
    if not (rows := _filled(top)):
        return None
    first = rows[0]
    has_ids = any(map(_STARTS_LIKE_IDS.match, first.cells))
    has_names = any(_is_name(cell, columns[0].base) for cell in first.cells)
    if has_header or first.cells == _SERIES_HEADER or (has_names and not has_ids):
        return first
    if not has_ids or _could_be_numbered_header(rows, table.separator):
        raise table.error(
            first,
            f"{brief(table.separator.join(first.cells))} could be a header or a sample; "
            "add `header: true` or `header: false` to `ids`",
        )
    return None


def _names_in(row: Row, columns: Sequence[IdColumn]) -> int:
    words = set(map(heading_word, row.cells))
    return sum(heading_word(column.source) in words for column in columns if isinstance(column.source, str))


def _headings(header: Row) -> list[str]:
    headings = list(header.cells)
    if header.is_comment and headings[0] == "#":
        del headings[0]
    while headings and not headings[-1]:
        headings.pop()
    return headings


def _is_name(cell: str, base: int) -> bool:
    return (
        bool(cell) and not _STARTS_LIKE_IDS.match(cell) and not (base == 16 and HEXADECIMAL.fullmatch(cell))
    )


def _could_be_numbered_header(rows: list[Row], separator: str) -> bool:
    """pandas heads nameless columns 0, 1, 2, ... But if the next row counts on, they are ids."""
    cells = rows[0].cells if rows[0].cells[0] else rows[0].cells[1:]
    if separator == " " or len(rows) == 1 or cells != [str(place) for place in range(len(cells))]:
        return False
    return not counts_up(cells + rows[1].cells)


def _has_names_above_numbers(first: Row, second: Row, base: int) -> bool:
    if any(map(_STARTS_LIKE_IDS.match, first.cells)):
        return False
    pairs = zip(first.cells, second.cells, strict=False)
    return any(_is_name(above, base) and is_number(below) for above, below in pairs)


def _check_whole_rows(rows: list[Row], has_header: bool | None) -> None:
    """Refuse to take whole rows as one table's ids if they seem to have columns of other things."""
    if any(not left and right for row in rows for left, right in pairwise(row.cells)):
        raise InputError(
            "rows have empty cells, so they are not lists of ids; choose a column with `columns`"
        )
    has_index = all(any(row.cells[1:]) for row in rows) and counts_up([row.cells[0] for row in rows])
    if has_index and len(rows) > 2 and has_header is None:
        raise InputError(
            "the first column counts up, so it could be an index or ids; "
            "choose a column with `columns`, or give `header` to take whole rows as ids"
        )


def _samples(table: DelimitedFile, rows: Iterator[Row], layout: _LogFormat, reads_all: bool) -> Iterator[Row]:
    """The rows that are samples. A row of only separators is one, with no ids."""
    unfilled: list[Row] = []
    empty_line = None
    for row in rows:
        if row.is_comment:
            _check_comment(table, row, layout)
        elif not row.cells:
            empty_line = empty_line or row
        elif reads_all and len(row.cells) > 1 and not any(row.cells):
            unfilled.append(row)
        elif empty_line and layout.has_bare_samples:
            raise table.error(
                empty_line, "this empty line could be a sample; write [] for no ids, or remove it"
            )
        else:
            yield from unfilled
            unfilled.clear()
            yield row
    # Several such rows at the very end are a spreadsheet's padding.
    if len(unfilled) == 1:
        yield unfilled[0]


def _check_comment(table: DelimitedFile, row: Row, layout: _LogFormat) -> None:
    has_ids = any(map(_STARTS_LIKE_IDS.match, row.cells))
    if has_ids and len(row.cells) == layout.width and table.separator != " ":
        message = f"{brief(row.cells[0])} could be a comment or a sample; remove the line or the #"
        raise table.error(row, message)


def _ids(table: DelimitedFile, rows: list[Row], columns: Sequence[IdColumn], layout: _LogFormat) -> list[Ids]:
    if rows[-1].cells[0].lower() == "total":
        raise table.error(rows[-1], f"{rows[-1].cells[0]!r} starts a row of sums, not a sample; remove it")
    if layout.places is None:
        cells: list[Sequence[str]] = [[" ".join(row.cells).strip() for row in rows]]
    else:
        for row in rows:
            if len(row.cells) < layout.width or any(row.cells[layout.width :]):
                raise table.error(
                    row,
                    f"this row has {len(row.cells)} cells, starting with {brief(row.cells[0])}; "
                    f"give it {layout.width}, and quote any that holds the separator",
                )
        by_column = list(zip(*(row.cells for row in rows), strict=False))
        cells = [by_column[place] for place in layout.places]
    try:
        return [column.from_text(each) for column, each in zip(columns, cells, strict=True)]
    except CellError as error:
        raise table.error(rows[error.sample], error.message) from None
