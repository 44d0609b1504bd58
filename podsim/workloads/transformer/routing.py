"""How tokens are shared among a layer's experts."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from podsim.inputs.document import Document
from podsim.inputs.errors import InputError, at, brief
from podsim.inputs.tables.delimited import DelimitedFile, open_table
from podsim.inputs.tables.grids import Grid, counts_up, order, read_grid
from podsim.inputs.tables.numerals import Numerals

Shares = tuple[float, ...]

_EXPERT = re.compile(r"experts?[\W_]*(\d+|id|index|idx)?", re.I)
_THREE_DECIMALS = re.compile(r"0|\d{1,3}\.\d{3}")


def skewed(experts: int, skew: float, seed: int) -> Shares:
    """Zipf's law: the k-th busiest expert's share goes as k to the power -`skew`. `seed` says which it is."""
    weights = np.random.default_rng(seed).permutation(np.arange(1.0, experts + 1) ** -skew)
    return tuple((weights / weights.sum()).tolist())


def measured(source: Path | Sequence[Any], experts: int, layers: int) -> tuple[Shares, ...]:
    """Each layer's shares, from token counts: one row for each layer, or one for them all."""
    if not isinstance(source, Path):
        rows = _from_lists(source, experts)
    elif source.suffix.lower() == ".json":
        document = Document.read(source)
        with document.placing_errors():
            rows = _from_lists(document.as_list(), experts)
    else:
        with open_table(source) as table:
            rows = _from_table(table, experts, layers)
    if len(rows) not in (1, layers):
        raise InputError(
            f"there are {len(rows)} rows of counts; give one, or one for each of {layers} layers"
        )
    return tuple(rows) * (layers // len(rows))


def _from_lists(source: Sequence[Any], experts: int) -> list[Shares]:
    nested = all(isinstance(row, list | tuple) for row in source)
    rows = []
    for index, row in enumerate(source if nested else [source]):
        with at(index):
            rows.append(_shares([_count(value) for value in row], experts))
    return rows


def _from_table(table: DelimitedFile, experts: int, layers: int) -> list[Shares]:
    grid = read_grid(table, [(1, experts), (layers, experts), (experts, 1), (experts, layers)])
    counts = np.array(_table_counts(table, grid))
    with table.at():
        if grid.labels:
            counts = counts[order(grid.labels)]
        if grid.headings:
            counts = counts[:, order(grid.headings)]
        if _has_experts_down(grid):
            counts = counts.T
        if counts.shape[1] != experts:
            raise InputError(
                f"{grid.describe()} give a layer {counts.shape[1]} counts; "
                f"give it {experts}, one for each expert"
            )
        return [_shares(row, experts) for row in counts.tolist()]


def _table_counts(table: DelimitedFile, grid: Grid) -> list[list[float]]:
    height, width = grid.shape
    first = grid.rows[0]
    if height > 1 and width > 3 and first.cells[0] == "0" and counts_up(first.cells) and not grid.headings:
        raise table.error(
            first, "0, 1, 2, ... looks like a header; put one row below it, or one for each layer"
        )
    numerals = Numerals((row.cells for row in grid.rows), table.separator)
    if all(_THREE_DECIMALS.fullmatch(cell) for row in grid.rows for cell in row.cells):
        numerals = Numerals()  # Whatever the point in 4.250 means, the shares are the same.
    counts = []
    for row in grid.rows:
        with table.at(row):
            counts.append([_count(float(numerals.read(cell))) for cell in row.cells])
    return counts


def _has_experts_down(grid: Grid) -> bool:
    """Whether each row is an expert's, rather than a layer's."""
    height, width = grid.shape
    if width == 1 or height == 1:
        return width == 1
    if not any(_EXPERT.fullmatch(label) for label in (grid.corner, *grid.labels)):
        return False
    if odd := [heading for heading in grid.headings if not re.search(r"\d", heading)]:
        raise InputError(
            f"{', '.join(odd[:5])} do not name layers; keep one column of counts, or one for each layer"
        )
    return True


def _shares(counts: Sequence[float], experts: int) -> Shares:
    if len(counts) != experts:
        raise InputError(f"a layer has {len(counts)} counts; give one for each of the {experts} experts")
    if not (total := sum(counts)):
        raise InputError("a layer's counts are all 0; give some expert a token")
    return tuple(count / total for count in counts)


def _count(value: Any) -> float:
    try:
        count = float(value)
    except (TypeError, ValueError, OverflowError):
        count = math.nan
    if isinstance(value, bool) or not 0 <= count < 1e18:
        raise InputError(f"{brief(value)} is not a count of tokens; give a number of 0 or more")
    return count
