"""A collective's bandwidth against the size of its buffer."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from podsim.api import run
from podsim.collectives import AnyKind
from podsim.inputs.errors import InputError
from podsim.inputs.schema import choose
from podsim.plots.options import plot_method
from podsim.results.operations import operation_totals
from podsim.results.tables import Row, data_frame, table
from podsim.steps.base import listed

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SIZES = tuple(2**power for power in range(10, 31, 2))
_FIGURES = ("size_bytes", "time_s", "algorithm_bandwidth", "bus_bandwidth")


@dataclass(frozen=True, repr=False)
class Curves:
    """A row for each algorithm and size."""

    title: str
    rows: list[Row]

    def __repr__(self) -> str:
        return f"<Bus bandwidth against size: {self.title}>"

    def _repr_html_(self) -> str:
        from podsim.export.page import tables_html

        return tables_html([table(self.title, self.rows)])

    @property
    def table(self) -> pd.DataFrame:
        return data_frame(self.rows)

    @plot_method
    def plot(self, ax: Axes | None = None) -> Figure:
        from podsim.plots.rates import plot_bandwidth

        return plot_bandwidth(self.rows, self.title, ax)


def bandwidth(
    topology: str | Path | Mapping[str, Any],
    kind: str = "all_reduce",
    *,
    sizes: Iterable[int | str] = SIZES,
    algorithms: str | Sequence[str | Mapping[str, Any]] = "auto",
    over: str | Sequence[str] | None = None,
) -> Curves:
    """Run one collective at each of `sizes`, with each of `algorithms`."""
    kind, rows = choose(kind, get_args(AnyKind), "collective"), []
    for algorithm, size in product(listed(algorithms), [sizes] if isinstance(sizes, str) else sizes):
        step = {"size": size, "over": over} | ({} if algorithm == "auto" else {"algorithm": algorithm})
        result = run({"topology": topology, "program": [{kind: step}]})
        (row,) = operation_totals(result.history)
        if row["bus_bandwidth"] is None:
            raise InputError(f"a size of {size} on {result.topology} moves nothing; use more bytes or chips")
        name = algorithm if isinstance(algorithm, str) else row["algorithm"]
        rows.append({"algorithm": name} | {key: row[key] for key in _FIGURES})
    if not rows:
        raise InputError("there is nothing to run; give at least one size and one algorithm")
    rows.sort(key=lambda row: row["size_bytes"])
    return Curves(f"{result.topology}: {kind.replace('_', '-')}" + f" over {row['over']}" * bool(over), rows)
