"""A profile of real TPUs against podsim's predictions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from podsim.chip import PRESETS
from podsim.inputs.errors import InputError
from podsim.inputs.files import expanded
from podsim.inputs.units import counted, show_time
from podsim.plots.options import plot_method
from podsim.results.phrases import listed, percent
from podsim.results.tables import Column, Row, Table, data_frame, first_rows, prose, table, with_rows
from podsim.scenario.scenario import Scenario
from podsim.steps.context import Context
from podsim.workloads.profile.files import chip_named, read_profile
from podsim.workloads.profile.operations import ProfiledOp
from podsim.workloads.profile.timeline import OpCall, Timelines

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

PREDICTED, KEPT, HIDDEN = "predicted", "kept", "hidden"
MOST_ROWS, MOST_NAMED = 15, 3


@dataclass
class OpTotals:
    """An operation's seconds, summed over its calls and over the `devices` that ran it."""

    module: str
    name: str
    op: ProfiledOp
    calls: int = 0
    measured: float = 0.0
    waited: float = 0.0
    hidden: float = 0.0
    devices: set[int] = field(default_factory=set)

    @property
    def is_hidden(self) -> bool:
        return self.hidden > self.measured / 2


@dataclass(frozen=True, repr=False)
class ProfileComparison:
    """Times are totals over an operation's calls, averaged over the devices that ran it.

    A row's `basis` is "predicted"; "kept" if podsim cannot predict it, so that it keeps its measured time; or
    "hidden" for a transfer that ended unseen beside other work, so that its measured time is an upper bound.
    """

    topology: str
    devices: int
    rows: list[Row]
    """Longest first."""

    def __repr__(self) -> str:
        return "\n".join(self.explanation)

    @cached_property
    def ops(self) -> pd.DataFrame:
        return data_frame(self.rows)

    @cached_property
    def kinds(self) -> pd.DataFrame:
        return data_frame(self.by_kind())

    def by_kind(self) -> list[Row]:
        """The rows summed for each kind and basis."""
        groups = defaultdict(list)
        for row in self.rows:
            groups[row["kind"], row["basis"]].append(row)
        sums = [
            {"kind": kind, "basis": basis, "ops": len(rows)}
            | {key: _total(rows, key) for key in ("measured_s", "predicted_s", "wait_s")}
            for (kind, basis), rows in groups.items()
        ]
        return sorted((_with_error(row) for row in sums), key=lambda row: -row["measured_s"])

    def furthest(self) -> list[Row]:
        """The operations that took longer than the hardware allows, by how much time that lost.

        Those that podsim cannot tell apart, such as one of each layer, are one row under the longest's name.
        """
        alike = defaultdict(list)
        for row in self._with(PREDICTED):
            alike[row["module"], row["kind"], f"{row['predicted_s'] / row['calls']:.6g}"].append(row)
        sums = [
            {key: rows[0][key] for key in ("name", "module", "kind")}
            | {"ops": len(rows), **{key: _total(rows, key) for key in ("measured_s", "predicted_s")}}
            for rows in alike.values()
        ]
        slow = [row | {"lost_s": row["measured_s"] - row["predicted_s"]} for row in sums]
        return sorted((row for row in slow if row["lost_s"] > 0), key=lambda row: -row["lost_s"])

    @property
    def explanation(self) -> list[str]:
        return list(self._sentences())

    def summary(self) -> dict[str, Any]:
        """What `podsim profile --json` prints."""
        about = {"topology": self.topology, "devices": self.devices, "explanation": self.explanation}
        return about | {"kinds": self.by_kind(), "furthest": self.furthest()[:MOST_ROWS], "ops": self.rows}

    def tables(self, full: bool = False) -> list[Table]:
        times: list[str | Column] = ["measured_s", "predicted_s", Column("error", write="{:+.0%}".format)]
        times += [Column("wait_s", "waiting for others")] if _total(self.rows, "wait_s") else []
        calls, most = Column("calls", write="{:,.6g}".format), len(self.rows) if full else MOST_ROWS
        ops = table("Operations", self.rows, ["name", "module", "kind", "basis", calls, *times])
        slow = self.furthest()[: MOST_ROWS // 3]
        columns = ["name", "module", "kind", "ops", "measured_s", "predicted_s", "lost_s"]
        tables = [
            prose(self.explanation),
            table("Kinds", self.by_kind(), ["kind", "basis", "ops", *times]),
            first_rows(ops, most),
            table("Furthest from what the hardware allows", slow, columns),
        ]
        return with_rows(tables)

    @plot_method
    def plot(self) -> Figure:
        """Measured and predicted time for each kind, and for each operation."""
        from podsim.plots.profile import plot_profile

        return plot_profile(self.by_kind(), self._with(PREDICTED), self.furthest()[:MOST_NAMED])

    def _with(self, basis: str) -> list[Row]:
        return [row for row in self.rows if row["basis"] == basis]

    def _sentences(self) -> Iterator[str]:
        known, kept, hidden = map(self._with, (PREDICTED, KEPT, HIDDEN))
        measured, predicted = _total(known, "measured_s"), _total(known, "predicted_s")
        where = f"{counted(self.devices, 'traced device')} of {self.topology}"
        if measured:
            ops = f"{counted(len(known), 'operation')} that took {show_time(measured)}"
            error = round(predicted / measured - 1, 3) + 0.0  # No minus sign on a zero.
            yield f"On {where}, podsim predicts {show_time(predicted)} for {ops} ({error:+.1%})."
        if seconds := _total(kept, "measured_s"):
            share = f"{show_time(seconds)} ({percent(seconds / (seconds + measured))})"
            yield f"It cannot predict {counted(len(kept), 'operation')}, whose measured {share} is kept."
        if hidden:
            transfers = counted(len(hidden), "transfer")
            yield f"Other work hides the end of {transfers}, so the profile gives only an upper bound."
        if seconds := _total(self.rows, "wait_s"):
            yield f"Beside their own time, transfers wait {show_time(seconds)} for late devices."
        if slow := [
            f"{_with_likes(row)} (by {show_time(row['lost_s'])})" for row in self.furthest()[:MOST_NAMED]
        ]:
            yield f"Furthest from what the hardware allows: {listed(slow)}."


def profile(
    path: str | Path,
    topology: Any,
    *,
    axes: Mapping[str, Any] | None = None,
    order: Sequence[Any] | None = None,
) -> ProfileComparison:
    """Hold a profile against podsim: a `.xplane.pb`, a `.trace.json.gz`, or the folder that holds them.

    `topology` is the slice that it ran on. Its devices are in the order of JAX's ids, unless `axes` gives the
    program's mesh, placed as in a scenario, or `order` lists the chips.
    """
    timelines = timelines_of(path, topology, axes, order)
    rows = []
    for each in totals_of(timelines):
        devices, predicted = len(each.devices), timelines.predictor.seconds(each.op)
        row = {
            "name": each.name,
            "module": each.module,
            "kind": each.op.kind,
            "basis": KEPT if predicted is None else HIDDEN if each.is_hidden else PREDICTED,
            "calls": each.calls // devices if each.calls % devices == 0 else each.calls / devices,
            "measured_s": each.measured / devices,
            "predicted_s": (each.measured if predicted is None else predicted * each.calls) / devices,
            "wait_s": each.waited / devices,
        }
        rows.append(_with_error(row))
    rows.sort(key=lambda row: -row["measured_s"])
    return ProfileComparison(str(timelines.predictor.context.topology), len(timelines.runs), rows)


def context_of(topology: Any, axes: Mapping[str, Any] | None, order: Sequence[Any] | None) -> Context:
    given = {"axes": axes or ({"devices": len(order)} if order else None), "order": order}
    nothing = [{"compute": {"time": 0}}]
    fields = {"topology": topology, "program": nothing} | {
        key: value for key, value in given.items() if value
    }
    context = Scenario.parse(fields).context()
    if context.topology.chip is None:
        raise InputError(f"{context.topology} names no chip; write the slice as in v6e-2x4", "topology")
    return context


def timelines_of(
    path: str | Path, topology: Any, axes: Mapping[str, Any] | None, order: Sequence[Any] | None
) -> Timelines:
    context, devices = context_of(topology, axes, order), read_profile(expanded(path))
    named = chip_named(devices)
    if named in PRESETS and context.chip.name in PRESETS and named != context.chip.name:
        raise InputError(
            f"the profile is of {named}, not {context.chip.name}; give the slice that it ran on, "
            "or replay it on another with the `profile` step"
        )
    return Timelines(devices, context)


def totals_of(timelines: Timelines) -> list[OpTotals]:
    """A transfer is one operation, under the name of its start."""
    totals: dict[tuple[str, ProfiledOp], OpTotals] = {}
    for device, runs in enumerate(timelines.runs):
        for run in runs:
            module = run.name
            for call in filter(_is_own_row, run.calls):
                flight = call.issues
                timed = flight or call
                if (key := (run.module, call.op)) not in totals:
                    totals[key] = OpTotals(module, call.op.name, timed.op)
                own, seconds = totals[key], timed.end - timed.start
                own.devices.add(device)
                own.calls += 1
                own.measured += seconds
                if flight:
                    own.waited += flight.start - flight.ready
                    own.hidden += seconds if flight.is_hidden else 0
    if not totals:
        raise InputError("no module of the profile holds an operation; profile a whole step")
    return list(totals.values())


def _is_own_row(call: OpCall) -> bool:
    return bool(call.issues or not call.awaits)


def _with_likes(row: Row) -> str:
    return f"{row['name']} with {row['ops'] - 1:,} like it" if row["ops"] > 1 else str(row["name"])


def _total(rows: list[Row], key: str) -> float:
    return float(sum(row[key] for row in rows))


def _with_error(row: Row) -> Row:
    is_known = row["basis"] == PREDICTED and row["measured_s"]
    return row | {"error": row["predicted_s"] / row["measured_s"] - 1 if is_known else None}
