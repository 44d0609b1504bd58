"""Latency against load under synthetic traffic, and the load at which a network saturates."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from numbers import Real
from typing import TYPE_CHECKING, Any

from podsim.api import run
from podsim.collectives.patterns.injection import MAX_MESSAGES
from podsim.inputs.errors import InputError, brief
from podsim.inputs.schema import split_names
from podsim.plots.options import plot_method
from podsim.results.tables import Column, Table, data_frame, table
from podsim.scenario.scenario import Scenario
from podsim.steps.traffic import MAX_LOAD, Synthetic
from podsim.studies.load_bound import load_bound
from podsim.support import progress

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Point = dict[str, Any]

SHARES = (0.02, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 0.95, 1.0, 1.1)
"""The loads to try first, as shares of the bound, or of the highest load if that is less."""
LEAST_LOAD = 1e-6
PRECISION = 0.02  # Saturation is found to within this share.
IDLE_WITHIN = 0.05  # A network counts as idle if a quarter of the load lowers latency by less than this.
SATURATED = 3  # Times the latency of an idle network.
# In packet times. A far chip's packets must also have crossed the network a few times.
WARM_UP, MEASURED = 600, 2400
FEWEST_MESSAGES = 100_000  # Distances vary so much that fewer would leave the mean a packet time out.
MOST_MEASURED = 2**30  # In packet times. It bounds the run at a very low load.
_POINT_KEYS = ("load", "accepted", "mean_latency_s", "p50_latency_s", "p99_latency_s", "saturated")


@dataclass(frozen=True)
class LoadCurves:
    """Each of `curves` has a `name`, a `saturation`, a `bound`, and a point of its `curve` for each load."""

    pattern: str
    curves: list[dict[str, Any]] = field(repr=False)

    @property
    def table(self) -> pd.DataFrame:
        return data_frame(
            [{"name": each["name"], **point} for each in self.curves for point in each["curve"]]
        )

    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        only = self.curves[0] if len(self.curves) == 1 else {}
        return only | {"pattern": self.pattern, "curves": self.curves}

    def tables(self) -> list[Table]:
        rows = [
            each | {"saturation": f"{'' if each['saturates'] else 'over '}{each['saturation']:.3g}"}
            for each in self.curves
        ]
        columns: list[Column | str] = [
            Column("name", "network"),
            "saturation",
            "bound",
            Column("idle_latency_s", "latency when idle"),
        ]
        first = table(f"{self.pattern.capitalize()} traffic, with loads as shares of one link", rows, columns)
        return [first._replace(left=1), *(table(each["name"], each["curve"]) for each in self.curves)]

    def _repr_html_(self) -> str:
        from podsim.export.page import tables_html

        return tables_html(self.tables()[: 2 if len(self.curves) == 1 else 1])

    @plot_method
    def plot(self, ax: Axes | None = None) -> Figure:
        """Latency against load, with a line for each network and routing."""
        from podsim.plots.latency import plot_latency

        return plot_latency(self.curves, self.pattern, ax)


def traffic(
    topology: Any,
    pattern: str = "uniform",
    *,
    routing: str | Sequence[str] | None = None,
    loads: float | Iterable[float] | None = None,
    max_load: float | None = None,
    hotspots: Any = None,
    packet: Mapping[str, Any] | None = None,
    seed: int = 0,
    on_progress: Callable[[float], None] | None = None,
) -> LoadCurves:
    """Measure one topology, or a list of them, with each `routing`. `packet` has the link model's settings.

    By default the loads close in on saturation, up to `max_load` or 1. With `loads`, only those are run.
    """
    topologies = topology if isinstance(topology, list | tuple) else [topology]
    routings = [None] if routing is None else split_names(routing)
    chosen = None if loads is None else _checked(loads if isinstance(loads, Iterable) else [loads], "loads")
    if not topologies or not routings or chosen == []:
        raise InputError("there is nothing to run; give at least one topology, routing and load")
    if chosen and max_load is not None:
        raise InputError("only the loads that are listed are run; remove those, or this", "max_load")
    (highest,) = _checked([1.0 if max_load is None else max_load], "max_load")
    step = {"pattern": pattern, "hotspots": hotspots}
    settings = {"link_model": {"packet": packet or {}}, "seed": seed}
    cases = [
        _Case({"topology": {"base": each, "routing": router} if router else each, **settings}, step)
        for each, router in product(topologies, routings)
    ]
    names = _names(cases, [each for each in topologies for _ in routings])
    curves = []
    for index, (case, name) in enumerate(zip(cases, names, strict=True)):
        with progress.told_to(on_progress), progress.part(index / len(cases), (index + 1) / len(cases)):
            curves.append({"name": name, **case.measure(chosen, highest)})
    return LoadCurves(cases[0].step.pattern, curves)


def _checked(loads: Iterable[Any], key: str) -> list[float]:
    """The loads, in rising order and each once."""
    listed = [loads] if isinstance(loads, str) else list(loads)
    for load in listed:
        if isinstance(load, bool) or not isinstance(load, Real) or not LEAST_LOAD <= float(load) <= MAX_LOAD:
            remedy = f"give a share of one link from {LEAST_LOAD:g} to {MAX_LOAD}, such as 0.5"
            raise InputError(f"{brief(load)} is not a load; {remedy}", key)
    return sorted(set(map(float, listed)))


class _Case:
    """One network and routing."""

    def __init__(self, scenario: dict[str, Any], step: dict[str, Any]) -> None:
        self.scenario = Scenario.parse(scenario | {"program": [{"compute": {"time": 0}}]})
        self.context, self.size = self.scenario.context(), self.scenario.link_model["packet"].size
        self.step = Synthetic.parse(step | {"load": 1, "duration": 1, "size": self.size})
        self.bound = load_bound(self.context, self.step)
        self.packet_time = self.size / self.context.topology.fastest_chip_link
        self.longest = 0.0

    def measure(self, loads: Sequence[float] | None, max_load: float) -> dict[str, Any]:
        top = min(self.bound, max_load)
        self.idle = self._idle(SHARES[0] * top)
        # One load past the bound shows that the network saturates there.
        usual = [min(share * top, MAX_LOAD) for share in SHARES if share <= 1 or top == self.bound]
        self._check_size(max(loads or usual))
        if loads is None:
            points = self._search([load for load in usual if load > self.idle["load"]])
        else:
            points = [self._point(load, self.idle) for load in loads]
        first_saturated = min((point["load"] for point in points if point["saturated"]), default=None)
        carried = [
            point["load"] for point in points if not first_saturated or point["load"] < first_saturated
        ]
        return {
            "topology": str(self.context.topology),
            "routing": self.context.topology.router_name,
            "saturation": max(carried, default=0.0),
            "saturates": first_saturated is not None,
            "bound": self.bound,
            "link_bandwidth": self.context.topology.fastest_chip_link,
            "idle_latency_s": self.idle["mean_latency_s"],
            "curve": points,
        }

    def _idle(self, load: float) -> Point:
        """Small buffers can saturate far below the bound. The load then falls until latency stops falling."""
        point = self._point(load, idle=None)
        while self.scenario.link_model["packet"].buffer:
            lower = self._point(point["load"] / 4, idle=None)
            if lower["mean_latency_s"] > (1 - IDLE_WITHIN) * point["mean_latency_s"]:
                break
            point = lower
        return point

    def _search(self, loads: list[float]) -> list[Point]:
        points = [self.idle]
        for done, load in enumerate(loads):
            progress.done((done / len(SHARES)) ** 2)
            points.append(self._point(load, self.idle))
            if points[-1]["saturated"]:
                break
        low, high = points[-2]["load"], points[-1]["load"]
        lies_between = points[-1]["saturated"] and low < self.bound
        while lies_between and high - low > PRECISION * high:
            points.append(point := self._point((low + high) / 2, self.idle))
            low, high = (low, point["load"]) if point["saturated"] else (point["load"], high)
        return sorted(points, key=lambda point: point["load"])

    def _times(self, load: float, longest: float) -> tuple[float, float]:
        """The warm-up and the whole duration, where the slowest packet takes `longest`."""
        warm_up = max(WARM_UP * self.packet_time, 2 * longest)
        enough = min(max(MEASURED, FEWEST_MESSAGES / (load * self.context.topology.chips)), MOST_MEASURED)
        return warm_up, warm_up + max(enough * self.packet_time, 4 * longest)

    def _check_size(self, load: float) -> None:
        """Refuse a load that takes too many messages, before the lower loads are run in vain."""
        topology, (_, duration) = self.context.topology, self._times(load, self.longest)
        if (messages := load * topology.chips * duration / self.packet_time) > MAX_MESSAGES:
            raise InputError(
                f"a load of {load:.3g} on this {topology} takes about {messages:,.0f} messages, and the "
                f"limit is {MAX_MESSAGES:,}; use lower loads, fewer chips or a larger packet `size`"
            )

    def _point(self, load: float, idle: Point | None) -> Point:
        """Measure one load. With no `idle` point yet, this is it, and sets how long slow packets take."""
        warm_up, duration = self._times(load, self.longest if idle else 0.0)
        step = self.step.given() | {"load": load, "warm_up": warm_up, "duration": duration}
        (record,) = run(self.scenario, {"program": [{"traffic": step}]}).history.records
        point = {key: record.detail[key] for key in _POINT_KEYS}
        if idle is None:
            self.longest = record.detail["max_latency_s"]
            return point | {"saturated": False}
        is_slow = point["mean_latency_s"] > SATURATED * idle["mean_latency_s"]
        return point | {"saturated": point["saturated"] or is_slow or load > self.bound}


def _names(cases: list[_Case], given: list[Any]) -> list[str]:
    """Each one's network and router, or else how the user gave it, or else its number too."""
    topologies = [case.context.topology for case in cases]
    built = [
        f"{each}{' with faults' if each.cable_speeds else ''}, {each.router_name}" for each in topologies
    ]
    typed = [f"{name}, {each.router_name}" for name, each in zip(given, topologies, strict=True)]
    for names in (built, typed if all(isinstance(each, str) for each in given) else built):
        if len(set(names)) == len(cases):
            return names
    return [f"{name} ({number})" for number, name in enumerate(built, 1)]
