"""What the commands share: their common options, and how they print JSON, tables and progress."""

import json
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as Grid

from podsim.results.tables import Table

LONGEST_WORD = 40  # A longer word, such as a path, may be broken across lines.

Flag = Annotated[bool, Parameter(negative=())]
JsonFlag = Annotated[bool, Parameter(name="--json", negative=(), help="Print one JSON object, for scripts.")]
Settings = Annotated[
    tuple[str, ...],
    Parameter(name="--set", negative=(), json_list=False, help="Override a field: key.path=value."),
]


def overrides(settings: Sequence[str]) -> dict[str, Any]:
    """The values of `--set`, by dotted key."""
    from podsim.inputs.document import parse_setting

    return dict(map(parse_setting, settings))


def plot_saver(path: Path | None) -> Callable[[Any], None]:
    """Check the path of `--plot` before any long work. Returns a function that saves a study's plot there."""
    if not path:
        return lambda study: None
    from podsim.plots import rendering

    rendering.output(path).check()
    return lambda study: rendering.save(study.plot(), path)


def _console(stderr: bool = False) -> Console:
    """Users' names stay text, and output to a file or a pipe is not squeezed to 80 columns."""
    console = Console(markup=False, emoji=False, highlight=False, stderr=stderr)
    if not console.is_terminal:
        console.width = 200
    return console


def print_json(data: dict[str, Any]) -> None:
    print(json.dumps(data, indent=2, allow_nan=False))


def print_tables(*tables: Table) -> None:
    for table in tables:
        _print_table(*table)


def _print_table(title: str, columns: list[str], cells: list[list[str]], left: int) -> None:
    console = _console()
    for gap in (2, 1):
        widths = _widths(columns, cells, left, console.width - gap * (len(columns) - 1))
        if (needed := sum(widths) + gap * (len(columns) - 1)) <= console.width:
            break
    table = Grid(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, gap - 1), pad_edge=False)
    table.show_header = any(columns)
    for index, (column, width) in enumerate(zip(columns, widths, strict=True)):
        table.add_column(column, justify="left" if index < left else "right", width=width, overflow="fold")
    for row in cells:
        table.add_row(*row)
    if title:
        console.print(title, style="bold")
    console.width = max(console.width, needed)
    if columns:
        console.print(table)
    console.print()


def _widths(columns: Sequence[str], rows: list[list[str]], left: int, room: int) -> list[int]:
    """To fit `room`, wrap the headings and then the widest text, but never a word or a figure."""
    widths, least = [], []
    for index, column in enumerate(columns):
        cells = [row[index] for row in rows]
        unbroken = " ".join([column, *cells]).split() if index < left else [*column.split(), *cells]
        least.append(min(max(map(cell_len, unbroken), default=0), LONGEST_WORD))
        widths.append(max(map(cell_len, [*column.split("\n"), *cells])))
    if sum(widths) > room:
        widths[left:] = least[left:]
    while sum(widths) > room and widths != least:
        widths[max(range(left), key=lambda index: widths[index] - least[index])] -= 1
    return widths


def progress(label: str) -> AbstractContextManager[Callable[[float], None]]:
    """Gives a function that takes the fraction done. A bar shows it, on a terminal only."""
    console = _console(stderr=True)
    if not console.is_terminal:
        return nullcontext(lambda fraction: None)
    from podsim.support.bars import on_terminal

    return on_terminal(label, console)
