"""Scenarios on several networks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from podsim.api import Source, document_of, make_topology, run
from podsim.inputs.document import Document
from podsim.inputs.errors import InputError, at, brief, suggest
from podsim.inputs.schema import choose
from podsim.inputs.units import show_si
from podsim.network import Topology, Torus
from podsim.network.faults.cables import cable_faults, chip_faults, timed_faults
from podsim.network.metrics.hops import hop_metrics, variants
from podsim.network.topologies.slices import grid_shapes
from podsim.network.topologies.torus import show_shape
from podsim.plots.options import plot_method
from podsim.result import Result
from podsim.results.operations import operation_totals
from podsim.results.tables import Column, Row, Table, data_frame, prose, sideways, table, with_rows
from podsim.scenario.scenario import Scenario
from podsim.scenario.topology import TopologySpec
from podsim.studies.comparison.diff import Diff
from podsim.studies.comparison.runs import Runs, progress_of_run

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from podsim.export.page import Figures
    from podsim.players.explorer.view import Explorer

_MOST_SIDE_BY_SIDE = 4
_COLUMNS = [
    Column("diameter"),
    Column("mean_hops", write="{:.2f}".format),
    Column("cut", "bisection cables"),
    Column("busiest_link_bytes", "most on a link", partial(show_si, unit="B")),
    Column("time_s"),
    Column("bound_s", "bound for its algorithms"),
    Column("collectives_s", "time in collectives"),
    Column("collectives_best_possible_s", "their best possible on these links"),
]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Runs):
    """The `results` on each network, by its name."""

    results: dict[str, Result]
    baselines: dict[str, str] = field(default_factory=dict)
    """For each run, the name of the run that it is compared with."""

    def __repr__(self) -> str:
        return f"<Comparison: {', '.join(self.results)}>"

    @property
    def topologies(self) -> dict[str, Topology]:
        return {name: result.topology for name, result in self.results.items()}

    @cached_property
    def _rows(self) -> list[Row]:
        return [{"network": name} | _figures_of(result) for name, result in self.results.items()]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each run, by its name."""
        return data_frame(self._rows).set_index("network").rename_axis(None)

    def diff(self, a: str, b: str) -> Diff:
        """Why two of its runs differ."""
        for name in (a, b):
            if name not in self.results:
                raise InputError(f"no run is called {brief(name)}; {suggest(name, self.results)}")
        if a == b:
            raise InputError(f"both runs are {a!r}; name two of {', '.join(self.results)}")
        return Diff({a: self.results[a], b: self.results[b]})

    @cached_property
    def _diffs(self) -> list[Diff]:
        return [self.diff(baseline, name) for name, baseline in self.baselines.items()]

    @cached_property
    def explanation(self) -> list[str]:
        """For each run, how it differs in time from the one that it is set against."""
        rows = {row["network"]: row for row in self._rows}
        return [_verdict(rows[baseline], rows[name]) for name, baseline in self.baselines.items()]

    def summary(self) -> dict[str, Any]:
        """What `podsim compare --json` prints."""
        return {"explanation": self.explanation, "table": self._rows}

    def tables(self, full: bool = False) -> list[Table]:
        rows = [row | {"cut": _cut(row)} for row in self._rows]
        columns = [each for each in _COLUMNS if any(row[each.key] is not None for row in rows)]
        if len(rows) <= _MOST_SIDE_BY_SIDE:
            figures = sideways("The runs side by side", rows, columns, list(self.results))
        else:
            figures = table("The runs side by side", rows, [Column("network", ""), *columns])
        diffs = self._diffs if full else []
        reasons = [prose(each.explanation, " against ".join(reversed(each.results))) for each in diffs]
        return with_rows([prose(self.explanation), figures, *reasons])

    @plot_method
    def plot_hops(self, ax: Axes | None = None) -> Figure:
        """The share of pairs of chips at each distance."""
        from podsim.plots.hops import plot_histograms

        return plot_histograms(self.topologies, ax)

    @plot_method
    def plot_distances(self, axes: Sequence[Axes] | None = None, *, chip: int | Sequence[int] = 0) -> Figure:
        """The hops from `chip` to every other. `axes` holds one for each topology."""
        from podsim.plots.hops import plot_distances

        rank = next(iter(self.topologies.values())).rank(chip)
        for topology in self.topologies.values():
            topology.rank(rank)  # Each must have it.
        return plot_distances(self.topologies, rank, axes)

    @plot_method
    def plot_links(self, axes: Sequence[Axes] | None = None, *, show: str = "bytes") -> Figure:
        """Every link's "bytes" or "utilisation", on one colour scale. `axes` holds one for each topology."""
        from podsim.plots.side_by_side import plot_runs

        return plot_runs(self.results, axes, choose(show, ("bytes", "utilisation"), "figure"))

    def explore(self) -> Explorer:
        """The explorer of a diff, with a list to choose the pair of runs from."""
        from podsim.players.explorer.view import explore_pairs

        if not self._diffs:
            return next(iter(self.results.values())).explore()
        return explore_pairs(self.results, [each.pairing() for each in self._diffs])

    def _frames(self) -> dict[str, pd.DataFrame]:
        return {"table.csv": self.table.reset_index(names="network")}

    def _figures(self) -> Figures:
        yield "Hops between chips", self.plot_hops
        for each in self._diffs:
            for heading, draw in each._figures():
                yield f"{heading}: {' and '.join(each.results)}", draw


def _figures_of(result: Result) -> Row:
    hops = hop_metrics(result.topology)
    collectives = [row for row in operation_totals(result.history) if row.get("best_possible_s") is not None]

    def total(key: str) -> float | None:
        return sum(row["runs"] * row[key] for row in collectives) if collectives else None

    return {
        "diameter": hops.diameter,
        "mean_hops": hops.mean_hops,
        "bisection_links": hops.bisection.links,
        "bisection_is_exact": hops.bisection.is_exact,
        "busiest_link_bytes": int(result.link_use.bytes.max()),
        "time_s": result.time,
        "bound_s": result.bound,
        "collectives_s": total("chip_time_s"),
        "collectives_best_possible_s": total("best_possible_s"),
    }


def _cut(row: Row) -> str:
    return f"{'' if row['bisection_is_exact'] else 'up to '}{row['bisection_links']:,}"


def _verdict(baseline: Row, row: Row) -> str:
    name, other = row["network"], baseline["network"]
    if row["time_s"] == baseline["time_s"]:
        words = f"'{name}' takes just as long as '{other}'."
    elif not baseline["time_s"]:
        return f"'{name}' takes some time, and '{other}' none."
    else:
        words = f"'{name}' takes {_ratio(row['time_s'] / baseline['time_s'])} times as long as '{other}'."
    best, others = (each["collectives_best_possible_s"] for each in (row, baseline))
    if best and others:
        words += f" The best possible time of its collectives is {_ratio(best / others)} times as long."
    return words


def _ratio(ratio: float) -> str:
    return f"{ratio:,.2f}" if ratio > 0.1 else f"{ratio:.2g}"


class _ComparedRun(NamedTuple):
    """One run. Its name has a word for its scenario, its shape and its wiring, where there are several."""

    name: tuple[str, str, str]
    scenario: Scenario
    topology: Any

    @property
    def label(self) -> str:
        scenario, *network = self.name
        return ": ".join(filter(None, [scenario, " ".join(filter(None, network))]))


def compare(
    scenario: Source | Sequence[Source],
    topologies: Sequence[Any] | Mapping[str, Any] | None = None,
    *,
    shapes: Sequence[Any] | None = None,
    set: Mapping[str, Any] | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> Comparison:
    """Run a scenario, or each of a list of them, on each of `topologies`, which a mapping may give names.

    By default those are its grid, or each of `shapes`, as a torus, a mesh and a twisted torus. Faults carry
    over to those that have the cable. A network that is no grid is set against a torus and a mesh of as many
    chips. `set` overrides fields by dotted key.

    >>> shift = {"topology": "8", "program": [{"send": {"from": 0, "to": 7, "size": 0}}]}
    >>> compare(shift).table["diameter"].to_dict()
    {'torus': 4, 'mesh': 7}
    >>> compare(shift, ["2x4", "switch-8"]).table["diameter"].to_dict()
    {'2x4': 3, 'switch-8': 2}
    """
    if topologies is not None:
        if shapes is not None or any(key.startswith("topology") for key in set or ()):
            raise InputError(
                "these are used as they are; remove them, or the shapes and any setting of the topology"
            )
        topologies = topologies if isinstance(topologies, Mapping) and topologies else _named(topologies)
    if shapes is not None and (isinstance(shapes, str) or not shapes):
        raise InputError(f'{brief(shapes)} is not a list of shapes; give some, as in ["8x8", "4x4x4"]')
    cases = [
        case
        for name, source in _scenarios(scenario).items()
        for case in _cases(name, document_of(source).override(set or {}), topologies, shapes)
    ]
    if len({case.label for case in cases}) < len(cases):
        raise InputError("a shape is listed twice; give each once")
    results = {
        case.label: _run(case, progress_of_run(len(cases), index, on_progress))
        for index, case in enumerate(cases)
    }
    return Comparison(results, _baselines(cases))


def _scenarios(given: Source | Sequence[Source]) -> dict[str, Source]:
    """The scenarios by name. A lone scenario has the empty name."""
    sources = list(given) if isinstance(given, list | tuple) else [given]
    if not sources:
        raise InputError("there is nothing to compare; give a scenario, such as twisted-all-to-all")
    names = [Path(each).stem if isinstance(each, str | Path) else "" for each in sources]
    unique = [
        name if name and names.count(name) == 1 else f"scenario {number}"
        for number, name in enumerate(names, 1)
    ]
    return dict(zip(unique if sources[1:] else [""], sources, strict=True))  # type: ignore[arg-type]


def _cases(
    name: str, document: Document, topologies: Mapping[str, Any] | None, shapes: Sequence[Any] | None
) -> Iterator[_ComparedRun]:
    scenario = document.parse(Scenario)
    if topologies is not None:
        for network, each in topologies.items():
            yield _ComparedRun((name, "", str(network)), scenario, each)
        return
    for shape in shapes or [None]:
        spec = scenario.topology
        if shape is not None:
            with at("shapes"):
                spec = TopologySpec.parse(spec.changed({"shape": shape, "wrap": True, "twist": False}))
        with document.placing_errors():
            with at("topology"):
                topology = spec.build(scenario.seed)
            wirings = _rewirings(spec, topology)
        words = show_shape(spec.shape) if shapes and spec.shape else ""
        yield from (_ComparedRun((name, words, wiring), scenario, each) for wiring, each in wirings.items())


def _run(case: _ComparedRun, on_progress: Callable[[float], None] | None) -> Result:
    try:
        return run(case.scenario, {"topology": case.topology}, on_progress=on_progress)
    except InputError as error:
        error.place = case.label if error.place in ("", "override") else error.place
        raise


def _baselines(cases: list[_ComparedRun]) -> dict[str, str]:
    """Each run's baseline: the first run on its shape or, for that run, the first of its scenario.

    Scenarios are set against each other only if each has just one run.
    """
    depths = (2, 1) if len({case.name[0] for case in cases}) < len(cases) else (0,)
    baselines: dict[str, str] = {}
    for case in cases:
        firsts = (next(each for each in cases if each.name[:depth] == case.name[:depth]) for depth in depths)
        if first := next((each for each in firsts if each is not case), None):
            baselines[case.label] = first.label
    return baselines


def _named(topologies: Sequence[Any] | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(topologies, str) or not topologies:
        raise InputError(
            f'{brief(topologies)} is not a list of topologies; give some, as in ["8x8", "switch-64"]'
        )
    named = {
        Path(each).name if isinstance(each, str | Path) else str(make_topology(each)): each
        for each in topologies
    }
    if len(named) < len(topologies):
        raise InputError("two of the topologies would have one name; give a mapping of names to topologies")
    return named


def _rewirings(spec: TopologySpec, topology: Topology) -> dict[str, Any]:
    if topology.slices > 1:
        raise InputError("wirings are compared on one slice; remove `slices`", "topology", "slices")
    slow_chips, timed = chip_faults(topology), timed_faults(topology)
    if isinstance(topology, Torus):
        return {
            name: spec.given()
            | {"wrap": name != "mesh", "twist": grid.twist, "faults": cable_faults(grid) + slow_chips + timed}
            for name, grid in variants(topology).items()
        }
    wiring = topology.wiring
    if len(speeds := np.unique([wiring.bandwidth, wiring.latency], axis=1).T) > 1:
        raise InputError(
            "its links differ, so no one grid matches it; pass the `topologies` to compare", "topology"
        )
    grid: dict[str, Any] = {
        "shape": grid_shapes(topology.chips, axes=3)[0],
        "chip": topology.chip,
        "faults": slow_chips + [fault for fault in timed if "link" not in fault],
    }
    if not topology.link.has_overheads:
        grid["link"] = dict(zip(("bandwidth", "latency"), speeds[0].tolist(), strict=True))
    return {"as_wired": spec, "torus": grid | {"wrap": True}, "mesh": grid | {"wrap": False}}
