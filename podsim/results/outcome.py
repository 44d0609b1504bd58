"""A finished run as data: its times, tables and totals."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from podsim.clock import TICKS
from podsim.inputs.errors import InputError, suggest
from podsim.inputs.schema import Model
from podsim.inputs.units import show_time
from podsim.network import Topology
from podsim.network.placement.placing import Placement
from podsim.results.activity import Activity, communicates
from podsim.results.explain.baselines import COLUMNS as JOB_COLUMNS
from podsim.results.explain.baselines import job_rows, job_sentences, straggler_figures, straggler_sentences
from podsim.results.explain.explanation import Explanation
from podsim.results.explain.path import CriticalPath
from podsim.results.explain.senders import Senders
from podsim.results.explain.trust import trust
from podsim.results.faults import COLUMNS as FAULT_COLUMNS
from podsim.results.faults import fault_rows, fault_sentences
from podsim.results.links import LinkRef, LinkUse
from podsim.results.operations import operation_rows
from podsim.results.report import Report
from podsim.results.tables import Table, data_frame
from podsim.simulation.history import SECTION, History, Record
from podsim.steps.memory import all_fit

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Outcome:
    """Times are in seconds, sizes in bytes, and bandwidths in bytes a second."""

    source: Model | dict[str, Any]
    """The scenario or, in a result that was loaded, its plain data."""
    placement: Placement
    history: History

    def __repr__(self) -> str:
        return f"<Result: {show_time(self.time)} on {self.topology}>"

    @property
    def description(self) -> str:
        given = self.source.given() if isinstance(self.source, Model) else self.source
        return str(given.get("description", ""))

    @property
    def topology(self) -> Topology:
        return self.placement.topology

    @property
    def time(self) -> float:
        """When the last chip finished."""
        return self.history.time / TICKS

    @property
    def bound(self) -> float:
        """A lower bound on `time`: no order or sharing of the same work and transfers could be faster."""
        return self.history.bound / TICKS

    @cached_property
    def activity(self) -> Activity:
        return Activity(self.history, self.topology.chips)

    @cached_property
    def link_use(self) -> LinkUse:
        return LinkUse(self.history, self.topology)

    @cached_property
    def senders(self) -> Senders:
        return Senders(self.link_use)

    @cached_property
    def path(self) -> CriticalPath:
        return CriticalPath(self.senders)

    @cached_property
    def explanation(self) -> list[str]:
        """The sentences that open the report: what limits this run, and by how much."""
        limits = Explanation(self.path, self.senders).sentences(float(self.activity.compute.max()))
        limits += fault_sentences(self.topology, self.history)
        return limits + job_sentences(self.senders) + straggler_sentences(self.history)

    @cached_property
    def critical_path(self) -> pd.DataFrame:
        """The work, transfers and waits that set the run's time, end to end, with what limited each."""
        return data_frame(self.path.columns())

    def pairs(self, link: LinkRef | None = None) -> pd.DataFrame:
        """Whose traffic crossed `link` (by default the busiest): bytes by pair and operation, most first."""
        found = self.senders.on(self.link_use.find_all(link))
        return data_frame(dict(zip(("source", "target", "name", "bytes"), found, strict=True)))

    @cached_property
    def ops(self) -> pd.DataFrame:
        """One row for each run of each operation, in order of start."""
        rows = list(operation_rows(self.history, self.topology.chips))
        return data_frame(rows, columns=None if rows else ["name", "kind", "start_s", "end_s", "time_s"])

    @cached_property
    def jobs(self) -> pd.DataFrame:
        """One row for each job: when it ran, how long it takes alone, and how many times that it took."""
        return data_frame(job_rows(self.history, self.topology.chips), columns=JOB_COLUMNS)

    @cached_property
    def faults(self) -> pd.DataFrame:
        """One row for each timed fault: its start and end, when routes follow, and whether the run met it."""
        return data_frame(fault_rows(self.topology, self.history.time), columns=FAULT_COLUMNS)

    @cached_property
    def links(self) -> pd.DataFrame:
        """One row for each directed link, indexed by its number."""
        wiring, use = self.topology.wiring, self.link_use
        columns = {
            "source": wiring.source,
            "target": wiring.target,
            "axis": wiring.axis,
            "direction": wiring.direction,
            "wrap": wiring.wraps,
            "bandwidth": use.bandwidth,
            "bytes": use.bytes,
            "utilisation": use.shares,
            **self.history.usage.figures,
        }
        return data_frame(columns).rename_axis("link").iloc[wiring.present]

    @cached_property
    def chips(self) -> pd.DataFrame:
        """One row for each chip: where it is, and how it spent its time."""
        topology, activity = self.topology, self.activity
        columns: dict[str, Any] = dict(zip(topology.slice_axes, topology.coordinates.T, strict=True))
        columns |= {
            "slice": np.arange(topology.chips) // topology.slice_chips,
            "host": topology.hosts,
            "compute_s": activity.compute,
            "communication_s": activity.busy(communicates),
            "exposed_communication_s": activity.exposed(),
            "end_s": activity.finish,
        }
        return data_frame(columns).rename_axis("chip")

    def bytes_over_time(self, bins: int = 100) -> pd.DataFrame:
        """The bytes that each link (column) sent in each of `bins` equal stretches (row, by its start)."""
        if not 1 <= bins * len(self.topology.wiring) <= 2**28:
            raise InputError(f"cannot make {bins} bins; ask for 1 to {2**28 // len(self.topology.wiring):,}")
        edges, present = np.linspace(0, self.time, bins + 1), self.topology.wiring.present
        frame = data_frame(self.link_use.carried(edges)[:, present], index=edges[:-1], columns=present)
        return frame.rename_axis(index="start_s", columns="link")

    def utilisation(self, bins: int = 100) -> pd.DataFrame:
        """`bytes_over_time` as a share of each link's capacity."""
        return (self.bytes_over_time(bins) / (self.links["bandwidth"] * self.time / bins)).fillna(0.0)

    def record(self, name: str) -> Record:
        """The first operation called `name`. Its `arrays` hold such data as a traffic `matrix`."""
        for record in self.history.records:
            if record.name == name:
                return record
        names = dict.fromkeys(record.name for record in self.history.records[:40])
        raise InputError(f"no operation is called {name!r}; {suggest(name, names)}")

    def holding(self, suffix: str) -> list[Record]:
        """The operations that keep an array whose key ends in `suffix`."""
        return [each for each in self.history.records if any(key.endswith(suffix) for key in each.arrays)]

    def sample_chips(self, count: int) -> list[int]:
        """Up to `count` ranks: each job's first, the extremes of each kind of time, and an even spread."""
        activity, chips = self.activity, self.topology.chips
        times = [activity.compute, activity.exposed(), activity.finish]
        extremes = [int(pick(each)) for each in times for pick in (np.argmax, np.argmin)]
        spread = np.linspace(0, chips - 1, min(count, chips)).round().astype(int).tolist()
        firsts = [int(job.chips[0]) for job in self.history.jobs if job.chips is not None]
        return sorted(list(dict.fromkeys([*(firsts or [0]), *extremes, *spread]))[:count])

    def job_of(self, rank: int) -> str | None:
        """The name of the job that has a chip."""
        jobs = (job for job in self.history.jobs if job.chips is None or rank in job.chips)
        return next((self.history.job_name(job.record) for job in jobs), None)

    def tables(self, full: bool = False) -> list[Table]:
        """What `podsim run` prints, with or without `--full`."""
        report = Report(self.totals(), self.history, self.explanation + trust(self.path), self.path.shares())
        return report.full() if full else report.short()

    def summary(self) -> dict[str, Any]:
        """What `podsim run --json` prints."""
        return self.totals() | {
            "fits_hbm": all_fit(record.detail for record in self.history.records),
            "explanation": self.explanation,
            "trust": next(iter(trust(self.path)), None),
            "critical_path": list(self.path.rows()),
            "ops": list(operation_rows(self.history, self.topology.chips)),
        }

    def totals(self) -> dict[str, Any]:
        """The summary's figures. Times by chip are those of the chip with the most."""
        use, activity = self.link_use, self.activity
        shares = use.shares
        busiest = [link for link in np.argsort(-shares, kind="stable")[:5].tolist() if use.bytes[link]]
        return {
            "topology": str(self.topology),
            "chips": self.topology.chips,
            "time_s": self.time,
            "bound_s": self.bound,
            **straggler_figures(self.history),
            "tolerance": self.history.tolerance,
            "compute_s": float(activity.compute.max()),
            "exposed_communication_s": float(activity.exposed().max()),
            "exposed_by_axis_s": self._exposed_by_axis(),
            "link_bytes": sum(use.bytes.tolist()),
            "busiest_link_bytes": int(use.bytes.max()),
            "busiest_links": [
                {"link": use.label(link), "bytes": int(use.bytes[link]), "utilisation": float(shares[link])}
                for link in busiest
            ],
            "axes": self.placement.describe() if self.placement.has_axes else [],
            **({"jobs": job_rows(self.history, self.topology.chips)} if self.history.jobs else {}),
            **(
                {"faults": fault_rows(self.topology, self.history.time)} if self.topology.timed_faults else {}
            ),
            "sections": [
                {"name": record.name, "tables": dict(record.tables)}
                for record in self.history.records
                if record.unit == SECTION and record.tables
            ],
        }

    def _exposed_by_axis(self) -> dict[str, float]:
        """Where collectives on two axes are exposed at once, the time counts for both."""
        labels = [record.detail["over"] for record in self.history.records if "group_size" in record.detail]

        def exposed(label: str) -> float:
            return float(self.activity.exposed(lambda record: record.detail.get("over") == label).max())

        return {label: exposed(label) for label in list(dict.fromkeys(labels))[:8]}
