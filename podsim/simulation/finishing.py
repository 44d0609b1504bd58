"""From a pod that has run to its history: copies put back, the lower bound, and what packets measured."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from podsim.arrays import Ints
from podsim.clock import TICKS, check_span
from podsim.cost.bounds import Bounds
from podsim.fabric.seam import Measuring
from podsim.inputs.units import show_time
from podsim.network import Loads
from podsim.program import Operation, Program, Transfer
from podsim.program.transfers import Injection
from podsim.simulation.history import History, Lazy, Record, Span
from podsim.simulation.jitter import Draws
from podsim.simulation.loops.unfolding import unfold_links, unfold_rows
from podsim.simulation.pod import Pod


def history_of(pod: Pod, shared: Program | None, bounds: Bounds, chain: int, draws: Draws | None) -> History:
    """`bounds` and the longest `chain` of the `shared` program are as they were foreseen before the run."""
    if draws:  # Lucky draws may beat the plain durations.
        bounds = Bounds(pod.symmetry, pod.binding.demand, draws.least)
    if pod.binding.faults:
        return _history_with_faults(pod, bounds, shared)
    if draws:
        busiest = max((int(ticks.max()) for ticks in draws.unit_ticks.values()), default=0)
        chain = max(bounds.longest_chain(shared), busiest) if shared else 0
    return _history(pod, bounds, chain)


def _history(pod: Pod, bounds: Bounds, chain: int) -> History:
    symmetry, spans, end = pod.symmetry, pod.log.finish(), pod.env.now + pod.env.skipped
    check_span(end / TICKS)
    rows, shifts, cohorts = unfold_rows(spans, pod.loops.folds)
    usage, copied, curve_copies = unfold_links(pod.links.usage(), pod.loops.folds)
    return History(
        time=end,
        bound=max(chain, bounds.busiest_resource(_runs(pod, spans, rows))),
        records=_with_findings(pod),
        spans=spans,
        row_spans=rows,
        row_shifts=shifts,
        chip_cohorts=cohorts[symmetry.chip_classes] if len(shifts) > 1 else None,
        usage=usage,
        link_curves=symmetry.link_classes if symmetry.copies > 1 and len(usage.times) else None,
        copied=copied,
        curve_copies=curve_copies,
        sent=pod.log.sent,
        holds=pod.links.holds(),
        tolerance=pod.links.tolerance,
    ).in_order()


def _history_with_faults(pod: Pod, bounds: Bounds, shared: Program | None) -> History:
    """A transfer that was moved may beat its first routes, so the lower bound leaves it out."""
    from podsim.simulation.faults.links import ChangingLinks
    from podsim.simulation.faults.records import add_records, has_moved

    assert isinstance(pod.links, ChangingLinks)
    courses, bounds = pod.links.courses, copy(bounds)
    moved = {entry.op for entry, course in courses.items() if has_moved(course, pod.log)}
    bounds.demand = lambda transfer: None if transfer in moved else pod.binding.demand(transfer)
    history = _history(pod, bounds, bounds.longest_chain(shared) if shared else 0)
    add_records(history.records, history.spans, courses, pod.log)
    return history


def _runs(pod: Pod, spans: list[Span], rows: Ints) -> Iterator[tuple[Operation, Ints | None, int]]:
    """Each operation, the chips that ran it, and how many times they did."""
    ops = list(pod.log.tallies)
    counts = [0] * len(ops)
    for span, count in zip(spans, np.bincount(rows, minlength=len(spans)).tolist(), strict=True):
        op = ops[span.record]
        # Chips with programs of their own may each run a piece of work a different number of times.
        if span.chips is not None and (op.chips is None or len(span.chips) < len(op.chips)):
            yield op, span.chips, count
        else:
            counts[span.record] += count
    yield from ((op, op.chips, count) for op, count in zip(ops, counts, strict=True))


def _with_findings(pod: Pod) -> list[Record]:
    """The run's records, with the bytes and latencies that were measured in place of those foreseen."""
    records, binding = list(pod.log.records), pod.binding
    if not (binding.model.has_packets and isinstance(fabric := pod.links.fabric, Measuring)):
        return records
    for op, tally in pod.log.tallies.items():
        routed = binding.of(op) if isinstance(op, Transfer) else None
        if routed and (found := fabric.findings(pod.departures.as_run(routed).traffic)):
            record = replace(records[tally.record], loads=Lazy(partial(Loads, *found.loads)), sent=None)
            if isinstance(op, Injection):
                figures = binding.patterns.of(op).figures(found.latencies)  # type: ignore[union-attr]
                record = replace(record, detail={**record.detail, **figures}, note=_note(figures))
            records[tally.record] = record
    return records


def _note(figures: dict[str, Any]) -> str:
    words = f"a load of {figures['load']:.3g}, and {figures['accepted']:.3g} accepted"
    if "mean_latency_s" in figures:
        mean, p50, p99 = (show_time(figures[f"{key}_latency_s"]) for key in ("mean", "p50", "p99"))
        words += f"; latency {mean} on average, {p50} at the median and {p99} at 99%"
    return words + ("; saturated, so latency grows with the duration" if figures["saturated"] else "")
