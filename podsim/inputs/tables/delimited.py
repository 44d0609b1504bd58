"""The one reader of delimited text. It splits a file into rows of cells, and drops none of them."""

import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from podsim.inputs.errors import InputError
from podsim.inputs.files import reading
from podsim.inputs.units import show_size

MAX_BYTES = 256 * 2**20
MAX_LINE = 16 * 2**20
SAMPLE_ROWS = 50
"""How many rows at the top of a file decide its layout."""

_SEPARATORS = "\t;|,"  # A comma loses a tie, as files with other separators put it in numbers.
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_QUOTED_OR_PADDING = re.compile(r'"[^"]*"|(?<=[,;])\t+')
_NUMBER_OR_SPREADSHEET_ERROR = re.compile(r"#(\d|N/A|[A-Z/0]+[!?])")


class Row(NamedTuple):
    """A line's cells, without the spaces around them. An empty line has no cells."""

    line: int
    cells: list[str]
    is_comment: bool = False


@dataclass(frozen=True)
class DelimitedFile:
    """An open file, whose `rows` are read as they are asked for."""

    path: Path
    separator: str
    rows: Iterator[Row]

    def error(self, row: Row, message: str) -> InputError:
        return InputError(message, place=f"{self.path}:{row.line}")

    @contextmanager
    def at(self, row: Row | None = None) -> Iterator[None]:
        """Place any input error raised inside the block in this file, and on the line of `row`."""
        try:
            yield
        except InputError as error:
            error.place = f"{self.path}:{row.line}" if row else str(self.path)
            raise

    def filled_rows(self) -> list[Row]:
        """All the rows that hold something, without the columns that hold nothing."""
        rows = [row for row in self.rows if any(row.cells)]
        if not rows:
            raise InputError(f"{self.path} is empty; it should hold rows of values")
        columns = range(max(len(row.cells) for row in rows))
        filled = [column for column in columns if any(cell_at(row, column) for row in rows)]
        if len(filled) == len(columns):
            return rows
        return [row._replace(cells=[row.cells[at] for at in filled if at < len(row.cells)]) for row in rows]


def cell_at(row: Row, column: int) -> str:
    return row.cells[column] if column < len(row.cells) else ""


@contextmanager
def open_table(
    path: Path, limit: int | None = MAX_BYTES, remedy: str = "make it smaller"
) -> Iterator[DelimitedFile]:
    """Open a UTF-8 file, which may be gzipped. `remedy` is what to do if it has more than `limit` bytes."""
    too_large = InputError(f"{path} is past the limit of {show_size(limit or 0)} of text; {remedy}")

    def read_lines() -> Iterator[str]:
        size, number = 0, 0
        while line := file.readline(MAX_LINE):
            size, number = size + len(line), number + 1
            if limit and size > limit:
                raise too_large
            if len(line) == MAX_LINE:
                problem = f"a line may hold {show_size(MAX_LINE)}; check the line ends"
                raise InputError(problem, place=f"{path}:{number}")
            yield line.strip(" \n") + "\n"

    if path.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{path} is a workbook, and podsim reads tables as text; save the sheet as CSV")
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with reading(path), opener(path, "rt", encoding="utf-8-sig") as file:
        if limit and path.stat().st_size > limit:
            raise too_large
        try:
            yield _split(read_lines(), path)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{path} is not a whole gzip file ({error}); fetch or pack it again") from None


def _split(lines: Iterator[str], path: Path) -> DelimitedFile:
    top, sample = [], []
    for line in lines:
        top.append(line)
        if line.strip() and not line.startswith("# "):
            sample.append(line)
        if len(sample) == SAMPLE_ROWS:
            break
    if top and (hint := re.fullmatch(f"sep=([{_SEPARATORS}])\n", top[0])):  # Excel's line.
        separator, top[0] = hint[1], "\n"
    else:
        separator = _separator(sample or top)
    return DelimitedFile(path, separator, _rows(chain(top, lines), separator, path))


def _separator(lines: list[str]) -> str:
    """The mark that splits the most lines alike, or else spaces. A single column counts as having commas."""
    lines = [_QUOTED_OR_PADDING.sub("", line) for line in lines]
    counts = {mark: [line.count(mark) for line in lines if mark in line] for mark in _SEPARATORS + " "}
    common = [mark for mark, found in counts.items() if found and 2 * len(found) >= len(lines)]
    if marks := [mark for mark in common if mark != " "]:
        return max(marks, key=lambda mark: max(Counter(counts[mark]).values()))
    return " " if common else ","


def _rows(lines: Iterator[str], separator: str, path: Path) -> Iterator[Row]:
    # Without `strict`, a stray quote would swallow the rows below it.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for padded in reader:
            cells = list(map(str.strip, padded))
            yield Row(line, cells, bool(cells) and cells[0].startswith("#") and _is_comment(cells, separator))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{error}; check the quotes", place=f"{path}:{line}") from None


def _is_comment(cells: list[str], separator: str) -> bool:
    """Whether a row that starts with # is a comment. `#1,2,3` and `#,name` start with a name instead."""
    if len(cells) > 1 and separator != " ":
        return bool(re.match(r"#+\s", cells[0]))
    return not _NUMBER_OR_SPREADSHEET_ERROR.match(cells[0])
