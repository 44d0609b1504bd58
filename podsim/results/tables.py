"""Turns keyed rows into data frames, and into tables of text for any display. A key ends with its unit."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from podsim.inputs.units import show_si, show_size, show_time

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]
Rows = Sequence[Mapping[str, Any]]
_CAPITALS = {"hbm": "HBM", "dram": "DRAM", "pcie": "PCIe", "ici": "ICI", "flops": "FLOPs", "flop": "FLOP"}


class Table(NamedTuple):
    """The first `left` columns hold words, and the others figures. Empty headings are not shown."""

    title: str
    columns: list[str]
    rows: list[list[str]]
    left: int = 1


class Column(NamedTuple):
    """A key of the rows. Its heading, and how its values are written, follow from it unless given."""

    key: str
    heading: str | None = None
    write: Callable[[Any], str] | None = None

    def cell(self, row: Mapping[str, Any]) -> str:
        value = row.get(self.key)
        return self.write(value) if self.write and value is not None else show(self.key, value)


def data_frame(data: Any, **options: Any) -> pd.DataFrame:
    """A `pandas.DataFrame`. pandas is slow to import, and most commands never need it."""
    import pandas as pd

    return pd.DataFrame(data, **options)


def table(title: str, rows: Rows, columns: Iterable[str | Column] | None = None) -> Table:
    """A line for each row, with the given columns or else every key. What a row lacks is left blank.

    >>> table("Steps", [{"name": "a", "time_s": 0.002, "size_bytes": 2**20}])
    Table(title='Steps', columns=['name', 'time', 'size'], rows=[['a', '2 ms', '1 MiB']], left=1)
    """
    given = dict.fromkeys(key for row in rows for key in row) if columns is None else columns
    chosen = [Column(each) if isinstance(each, str) else each for each in given]
    sizes = [each.key for each in chosen if each.key.endswith("bytes") and not each.write]
    write = size_writer(row.get(key) for row in rows for key in sizes)
    chosen = [each._replace(write=each.write or write) if each.key in sizes else each for each in chosen]
    is_text = [all(isinstance(row.get(column.key), str | None) for row in rows) for column in chosen]
    return Table(
        title,
        [heading(column.key) if column.heading is None else column.heading for column in chosen],
        [[column.cell(row) for column in chosen] for row in rows],
        left=[*is_text, False].index(False),
    )


def sideways(
    title: str, rows: Rows, columns: Iterable[str | Column] | None = None, names: Sequence[str] = ()
) -> Table:
    """A table with a line for each key. Several rows stand side by side, under their `names`."""
    upright = table(title, rows, columns)
    lines = [list(line) for line in zip(upright.columns, *upright.rows, strict=True)]
    return Table(title, ["", *names], lines) if names else Table(title, ["", ""], lines, left=2)


def prose(sentences: Iterable[str], title: str = "") -> Table:
    """A table with a sentence on each line."""
    return Table(title, [""], [[sentence] for sentence in sentences])


def with_rows(tables: Iterable[Table]) -> list[Table]:
    return [each for each in tables if each.rows]


def first_rows(whole: Table, most: int) -> Table:
    """The table cut to `most` rows, with a title that says so."""
    if len(whole.rows) <= most:
        return whole
    title = f"{whole.title} (the first {most} rows of {len(whole.rows):,})"
    return whole._replace(title=title, rows=whole.rows[:most])


def size_writer(sizes: Iterable[Any]) -> Callable[[Any], str]:
    """Writes sizes that stand side by side in one kind of unit: binary only if that suits them all.

    >>> size_writer([2**30, 2**20])(2**30), size_writer([2**30, 10**9])(2**30)
    ('1 GiB', '1.074 GB')
    """
    large = (size for size in sizes if isinstance(size, int | float) and size >= 1000)
    write = show_size if all("i" in show_size(size) for size in large) else partial(show_si, unit="B")
    return lambda size: size if isinstance(size, str) else write(size)


def heading(key: str) -> str:
    words = key.replace("_per_s", " a second").removesuffix("_s").removesuffix("_bytes").replace("_", " ")
    return " ".join(_CAPITALS.get(word, word) for word in words.split())


def show(key: str, value: Any) -> str:
    """A value in words, in the unit that its key ends with."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if key.endswith("_s") and not key.endswith("_per_s"):
        return show_time(value)
    if key.endswith("bytes"):
        return show_size(value)
    if key.endswith("flops"):
        return show_si(value, "FLOP")
    if key.endswith("bandwidth"):
        return show_si(value, "B/s")
    if key.endswith(("utilisation", "share")):
        return f"{value:.1%}"
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 1000 else f"{value:.3g}"
