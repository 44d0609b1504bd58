"""A run in Chrome's trace event format, which Perfetto opens.

Each chip is a process, and each of its units a thread. Events on a thread must not overlap, so a unit
takes further threads where they would.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from podsim.export.archive import plain
from podsim.results.faults import fault_spans
from podsim.results.lanes import UNIT_NAMES, assign_lanes
from podsim.results.outcome import Outcome
from podsim.simulation.history import SECTION

Event = dict[str, Any]

MAX_EVENTS = 100_000  # Keeps the file to some tens of megabytes.
_BINS = 500  # The samples in each counter of link use.
_THREADS = {SECTION: "sections", **UNIT_NAMES}
_ARGUMENTS = ("size_bytes", "over", "algorithm", "binds", "priority", "weight")
_LANES = 10_000  # Thread numbers set aside for each unit.
_POD = 1  # The process of the whole pod. Those of the chips follow it.


def trace(result: Outcome) -> str:
    """The trace as JSON. A large run gives a sample of its chips, and the first process's name says so."""
    chips, rows = result.topology.chips, len(result.history.row_spans)
    ranks = result.sample_chips(max(1, MAX_EVENTS // (rows + 4)))
    runs = np.column_stack(result.activity.intervals(lambda _: True, np.array(ranks)))
    runs = runs[np.lexsort([-runs[:, 3], runs[:, 2]])]
    scope = f"{len(ranks):,} of {chips:,} chips"
    if len(runs) > MAX_EVENTS:
        scope += f", first {MAX_EVENTS:,} of {len(runs):,} operations"
    # Perfetto sorts processes by name.
    events = [_name("process", f"all links of {result.topology} (traced: {scope})", _POD), *_counters(result)]
    events += _faults(result)
    for rank in ranks:
        job = f" ({name})" if (name := result.job_of(rank)) else ""
        events.append(_name("process", f"chip {rank:0{len(str(chips - 1))}}{job}", _POD + 1 + rank))
    events += _operations(result, ranks, runs[:MAX_EVENTS].tolist())
    whole = {"traceEvents": events, "displayTimeUnit": "ns", "otherData": {"scope": scope}}
    return json.dumps(whole, separators=(",", ":"), default=plain)


def _name(what: str, name: str, process: int, thread: int = 0) -> Event:
    return {"ph": "M", "name": f"{what}_name", "pid": process, "tid": thread, "args": {"name": name}}


def _counters(result: Outcome) -> Iterator[Event]:
    use = result.link_use
    if not use.bytes.any():
        return
    edges, shares = use.over_time(None, _BINS)
    series = {f"mean of {axis} links": mean for axis, mean in use.by_axis(shares).items()}
    series[f"busiest link, {use.label(use.busiest)}"] = shares[:, use.busiest]
    for name, values in series.items():
        for time, value in zip(edges.tolist(), [*values.tolist(), 0], strict=True):
            sample = {"utilisation (%)": round(100 * value, 2)}
            yield {"ph": "C", "name": name, "pid": _POD, "ts": round(time * 1e6, 3), "args": sample}


def _faults(result: Outcome) -> Iterator[Event]:
    spans = fault_spans(result.topology, result.history.time)
    for lane in sorted({span.lane for span in spans}):
        yield _name("thread", f"faults {lane + 1}" if lane else "faults", _POD, 1 + lane)
    for span in spans:
        where = {
            "ph": "X",
            "cat": "fault",
            "pid": _POD,
            "tid": 1 + span.lane,
            "ts": span.start // 1000 / 1000,
        }
        for name, end in ((span.label, span.end), ("routes have yet to follow", span.rerouted)):
            if end > span.start:
                yield where | {"name": name, "dur": (end // 1000 - span.start // 1000) / 1000}


def _operations(result: Outcome, ranks: list[int], runs: list[list[int]]) -> Iterator[Event]:
    records = result.history.records
    fixed = [
        {"ph": "X", "name": record.name, "cat": record.kind}
        | {"args": {key: record.detail[key] for key in _ARGUMENTS if key in record.detail}}
        for record in records
    ]
    groups: dict[tuple[int, str], list[tuple[int, int, int]]] = defaultdict(list)
    for record, place, start, end in runs:
        # Perfetto keeps nanoseconds. Rounding both ends first keeps neighbours from overlapping there.
        groups[ranks[place], records[record].unit].append(
            (record, (start + 500) // 1000, (end + 500) // 1000)
        )
    for (rank, unit), own in groups.items():
        process, first = _POD + 1 + rank, 1 + list(_THREADS).index(unit) * _LANES
        lanes = assign_lanes(run[1:] for run in own)
        for lane in range(max(lanes) + 1):
            name = f"{_THREADS[unit]} {lane + 1}" if lane else _THREADS[unit]
            yield _name("thread", name, process, first + lane)
        for (record, start, end), lane in zip(own, lanes, strict=True):
            times = {"ts": start / 1000, "dur": (end - start) / 1000}
            yield fixed[record] | {"pid": process, "tid": first + lane} | times
