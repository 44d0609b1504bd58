"""The table of operations, as plain rows."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.clock import NEVER, TICKS
from podsim.results.tables import Row
from podsim.results.titles import titles
from podsim.simulation.history import LINKS, History, Record


def operation_rows(history: History, chips: int) -> Iterator[Row]:
    """One row for each run of each operation, from its first chip's start to its last chip's end."""
    times = history.edges.first_start, history.edges.last_end, _on_a_chip(history)

    @lru_cache(maxsize=len(history.spans))
    def fixed(index: int, whole: int, on_a_chip: int) -> Row:
        span = history.spans[index]
        row = _describe(history, history.records[span.record], whole, on_a_chip)
        row |= {"job": history.job_name(span.record)} if history.jobs else {}
        return row | {"chips": chips if span.chips is None else len(span.chips)}

    for span, start, end, own in zip(
        history.row_spans.tolist(), *(each.tolist() for each in times), strict=True
    ):
        yield fixed(span, end - start, own) | {"start_s": start / TICKS, "end_s": end / TICKS}


def operation_totals(history: History) -> list[Row]:
    """One row for each set of operations that differ only in when they ran, with their mean time."""
    records = np.array([span.record for span in history.spans], int)[history.row_spans]
    amounts = None, history.edges.last_end - history.edges.first_start, _on_a_chip(history)
    sums = np.array([np.bincount(records, each, len(history.records)) for each in amounts], float).T
    keys = [
        (title, record.kind, record.note, str(record.detail), str(record.is_rerouted))
        for title, record in zip(titles(history), history.records, strict=True)
    ]
    totals: dict[tuple[str, ...], tuple[Record, Floats]] = {}
    for key, record, own in zip(keys, history.records, sums, strict=True):
        total = totals.setdefault(key, (record, np.zeros(3)))[1]
        total += own
    rows = []
    for (title, *_), (record, total) in totals.items():
        runs, whole, own = total.tolist()
        row = _describe(history, record, whole / runs, own / runs)
        if record.best_possible and record.alone:
            row["algorithm_bound_s"] = int(record.alone) / TICKS
        rows.append(
            row | {"runs": int(runs), "note": record.note, "title": title, "rerouted": record.is_rerouted}
        )
    return rows


def _on_a_chip(history: History) -> Ints:
    """The longest that each row took on any chip. A transfer leaves out waiting for the last to start."""
    by_span = [
        (int((span.ends - span.starts).max()), _least(history.records[span.record])) for span in history.spans
    ]
    longest, least = np.array(by_span, np.int64).reshape(-1, 2)[history.row_spans].T
    # A chip that starts last may have little to do, so the transfer's own least time counts too.
    since_last_start = history.edges.last_end - history.edges.last_start
    return np.asarray(np.minimum(longest, np.maximum(since_last_start, least)))


def _least(record: Record) -> int:
    return int(record.alone or 0) if record.unit == LINKS else NEVER


def _describe(history: History, record: Record, whole: float, on_a_chip: float) -> Row:
    """The times are in ticks."""
    seconds = whole / TICKS
    section = None if record.section is None else history.records[record.section].name
    row = {"name": record.name, "kind": record.kind, "start_s": None, "end_s": None, "time_s": seconds}
    row |= {"chip_time_s": on_a_chip / TICKS, "skew_s": (whole - on_a_chip) / TICKS}
    unit = "host" if record.unit in ("offload", "reload") else record.unit  # Its kind gives the direction.
    row |= {"unit": unit, "section": section, **record.detail}
    row |= {key: amount / seconds if seconds else None for key, amount in record.per_second.items()}
    if record.best_possible:
        row["best_possible_s"] = record.best_possible.found
    if record.unit == LINKS:
        row["link_bytes"] = sum(record.link_bytes.tolist())
        row |= _bandwidths(record, on_a_chip / TICKS)
    return row


def _bandwidths(record: Record, seconds: float) -> Row:
    """As nccl-tests defines them: size over time, and that scaled to what each chip must really send."""
    if not (seconds and len(record.links)) or "accepted" in record.detail:  # Synthetic traffic has a load.
        return {"algorithm_bandwidth": None, "bus_bandwidth": None}
    chips = record.detail.get("group_size")
    factor = 1  # As for a broadcast or a reduce, where the whole buffer passes the root.
    if chips and record.kind not in ("broadcast", "reduce"):
        factor = (chips - 1) / chips * (2 if record.kind == "all_reduce" else 1)
    rate = record.detail["size_bytes"] / seconds
    return {"algorithm_bandwidth": rate, "bus_bandwidth": rate * factor}
