"""Any run against any other."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import is_zipfile

from podsim.api import Source, document_of, load, run
from podsim.clock import TICKS
from podsim.export.folder import RESULT
from podsim.inputs.errors import InputError, brief
from podsim.inputs.files import expanded
from podsim.inputs.schema import choose
from podsim.inputs.units import show_si, show_time
from podsim.plots.options import plot_method
from podsim.result import Result
from podsim.results.link_changes import LinkChanges
from podsim.results.tables import Column, Table, data_frame, first_rows, prose, sideways, table, with_rows
from podsim.scenario.scenario import Scenario
from podsim.studies.comparison.attribution import operation_changes
from podsim.studies.comparison.changes import Changes
from podsim.studies.comparison.derived import derived_differences
from podsim.studies.comparison.inputs import input_differences
from podsim.studies.comparison.runs import Runs, progress_of_run

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from podsim.export.page import Figures
    from podsim.players.explorer.view import Explorer, Pairing

MOST_ROWS, MOST_LINKS, MOST_LINKS_IN_FULL = 10, 5, 20
_OPERATION_KEYS = ["name", "time_a_s", "time_b_s", "change_s", "path_a_s", "path_b_s", "limit_a", "limit_b"]


@dataclass(frozen=True, eq=False, repr=False)
class Diff(Runs):
    """Two `results`, by their labels. Every change is from the first, `a`, to the second, `b`."""

    results: dict[str, Result]

    def __repr__(self) -> str:
        return f"<Diff: {self.changes.headline()}>"

    @property
    def a(self) -> Result:
        return next(iter(self.results.values()))

    @property
    def b(self) -> Result:
        return next(reversed(self.results.values()))

    @cached_property
    def changes(self) -> Changes:
        (one, a), (other, b) = self.results.items()
        links = LinkChanges(a.link_use, b.link_use)
        return Changes(
            (one, other), operation_changes(a, b), links, input_differences(a, b), derived_differences(a, b)
        )

    @cached_property
    def explanation(self) -> list[str]:
        """How much the time changed, in which operations, and what differs in the inputs."""
        return self.changes.sentences()

    @cached_property
    def ops(self) -> pd.DataFrame:
        """A row for each name of operation. The column `change_s` adds up to `b.time - a.time`."""
        return data_frame([each.row() for each in self.changes.operations], columns=_OPERATION_KEYS)

    @cached_property
    def links(self) -> pd.DataFrame:
        """A row for each link of either run. A run that lacks it has 0."""
        return data_frame(self.changes.links.columns())

    def summary(self) -> dict[str, Any]:
        """What `podsim diff --json` prints."""
        changes = self.changes
        return {
            "time_a_s": self.a.time,
            "time_b_s": self.b.time,
            "change_s": self.b.time - self.a.time,
            "explanation": self.explanation,
            "inputs": [each._asdict() for each in changes.inputs],
            "derived": [each._asdict() for each in changes.derived],
            "ops": [each.row() for each in changes.operations],
            "limits": [
                {"limit": limit, "path_a_s": a / TICKS, "path_b_s": b / TICKS, "change_s": (b - a) / TICKS}
                for limit, a, b in changes.by_limit()
            ],
            "links": changes.links.largest(MOST_LINKS_IN_FULL),
        }

    def tables(self, full: bool = False) -> list[Table]:
        opening = prose(self.explanation)
        if len(self.explanation) == 1:
            return [opening]
        labels, summary = self.changes.labels, self.summary()

        def both(key: str, heading: str = "", write: Callable[[Any], str] | None = None) -> list[Column]:
            return [
                Column(key.format(side), f"{heading}{label}", write)
                for side, label in zip("ab", labels, strict=True)
            ]

        change, size = Column("change_s", "change", partial(_signed, show_time)), partial(show_si, unit="B")
        operations = [each.row() for each in self.changes.operations if not each.is_section]
        links = summary["links"]
        link_columns = [
            Column("link"),
            *both("bytes_{}", write=size),
            Column("change_bytes", "change", partial(_signed, size)),
        ]
        limits = summary["limits"] if len(summary["limits"]) > 1 else []
        tables = [
            table("Inputs", summary["inputs"], [Column("what", ""), *both("{}")]),
            table("Derived from them", summary["derived"], [Column("what", ""), *both("{}")]),
            table(
                "Operations",
                operations,
                [
                    Column("name"),
                    *both("time_{}_s"),
                    change._replace(heading="change in the run"),
                    *both("limit_{}", "limit in "),
                ],
            ),
            table("Critical path", limits, [Column("limit"), *both("path_{}_s"), change]),
            table("Links that change most", links if full else links[:MOST_LINKS], link_columns),
        ]
        shown = [each if full else first_rows(each, MOST_ROWS) for each in with_rows(tables)]
        return [opening, self._overview(), *shown]

    def _overview(self) -> Table:
        columns = [Column("topology", "network"), Column("time_s"), Column("bound_s", "lower bound")]
        columns += [Column("compute_s"), Column("exposed_communication_s")]
        return sideways("The two runs", [self.a.totals(), self.b.totals()], columns, self.changes.labels)

    @plot_method
    def plot_links(self, ax: Axes | Sequence[Axes] | None = None, *, show: str = "bytes") -> Figure:
        """Both link maps on one scale, and the map of their difference, in "bytes" or "utilisation".

        One of your own axes gets the difference, two get the runs, and three get all.
        """
        from podsim.plots.side_by_side import plot_difference

        show = choose(show, ("bytes", "utilisation"), "figure")
        return plot_difference(self.results, self.changes.links, show, ax)

    def explore(self) -> Explorer:
        """Both link maps on one scale, their difference, and both timelines, in one interactive view."""
        from podsim.players.explorer.view import explore_pairs

        return explore_pairs(self.results, [self.pairing()])

    def pairing(self) -> Pairing:
        """What the explorer shows of the two together."""
        from podsim.players.explorer.view import Pairing

        changes = self.changes
        parts = {each.name: each.change for each in changes.operations if each.change}
        return Pairing(changes.labels, self.explanation, changes.links, parts)

    def _frames(self) -> dict[str, pd.DataFrame]:
        return {"ops.csv": self.ops, "links.csv": self.links}

    def _figures(self) -> Figures:
        if any(result.link_use.bytes.any() for result in self.results.values()):
            yield "Bytes on every link", self.plot_links


def _signed(write: Callable[[float], str], amount: float) -> str:
    return f"{'+' if amount > 0 else '-'}{write(abs(amount))}" if amount else "0"


def diff(
    a: Result | Source,
    b: Result | Source | None = None,
    set: Mapping[str, Any] | None = None,
    *,
    on_progress: Callable[[float], None] | None = None,
) -> Diff:
    """Why two runs differ. Each is a result, a saved result or a scenario.

    With one of them, `set` makes the second. With two scenarios, it applies to both.

    >>> shift = {"topology": "8", "program": [{"send": {"from": 0, "to": 7, "size": "1 MB"}}]}
    >>> diff(shift, set={"topology.wrap": False}).explanation[0]
    'The time rises by 6 us, from 11 us (a) to 17 us (b): 1.55 times as long.'
    """
    labels = (_label(a), _label(b))
    first = _opened(a)
    if b is not None:
        sides = [(first, set), (_opened(b), set)]
        if set and any(isinstance(source, Result) for source, _ in sides):
            raise InputError(
                "a result has run already, so a setting cannot change it; give it alone, or give scenarios"
            )
    elif set:
        sides = [(first, None), (first.scenario if isinstance(first, Result) else first, set)]
    else:
        raise InputError(
            "there is only one run; give a second, or a setting such as topology.wrap=false to make one"
        )
    for source, settings in sides:  # A fault in the second should not wait for the first to run.
        if not isinstance(source, Result):
            document_of(source).override(settings or {}).parse(Scenario)
    results = [
        source
        if isinstance(source, Result)
        else run(source, settings, on_progress=progress_of_run(2, index, on_progress))
        for index, (source, settings) in enumerate(sides)
    ]
    return Diff(dict(zip(labels if all(labels) and labels[0] != labels[1] else "ab", results, strict=True)))


def _opened(source: Any) -> Result | Source:
    """The result, if `source` is the path of a saved one, and otherwise `source` itself."""
    if isinstance(source, str | Path):
        path = expanded(source)
        return load(path) if (path / RESULT).exists() or path.suffix == ".zip" or is_zipfile(path) else source
    if not isinstance(source, Result | Mapping | Scenario):
        raise InputError(f"{brief(source)} is not a run; give a result, a scenario, or the path of either")
    return source


def _label(source: Any) -> str:
    if not isinstance(source, str | Path):
        return ""
    path = expanded(source).absolute()
    return path.parent.name if path.name == RESULT else path.name if path.is_dir() else path.stem
