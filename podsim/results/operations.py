"""The table of operations, as plain rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from podsim.clock import TICKS
from podsim.results.titles import titles
from podsim.simulation.history import LINKS, History, Record, Span

Row = dict[str, Any]


def operation_rows(history: History, chips: int) -> Iterator[Row]:
    """One row for each run of each operation, from its first chip's start to its last chip's end."""
    edges = [(int(span.starts.min()), int(span.ends.max())) for span in history.spans]
    fixed = [
        _describe(history, history.records[span.record], end - start, _on_a_chip(history, span))
        | {"chips": chips if span.chips is None else len(span.chips)}
        for span, (start, end) in zip(history.spans, edges, strict=True)
    ]
    for span, shift in zip(history.row_spans.tolist(), history.row_shifts.tolist(), strict=True):
        yield fixed[span] | {
            "start_s": (edges[span][0] + shift) / TICKS,
            "end_s": (edges[span][1] + shift) / TICKS,
        }


def operation_totals(history: History) -> list[Row]:
    """One row for each set of operations that differ only in when they ran, with their mean time."""
    runs = np.bincount(history.row_spans, minlength=len(history.spans)).tolist()
    keys = [
        (title, record.kind, record.note, str(record.detail))
        for title, record in zip(titles(history), history.records, strict=True)
    ]
    totals: dict[tuple[str, ...], list[Any]] = {}
    for span, count in zip(history.spans, runs, strict=True):
        total = totals.setdefault(keys[span.record], [history.records[span.record], 0, 0, 0])
        total[1] += count
        total[2] += count * int(span.ends.max() - span.starts.min())
        total[3] += count * _on_a_chip(history, span)
    return [
        _describe(history, record, whole / count, own / count)
        | {"runs": count, "note": record.note, "title": title}
        for (title, *_), (record, count, whole, own) in totals.items()
    ]


def _on_a_chip(history: History, span: Span) -> int:
    """The longest that it took on any chip. For a transfer, that leaves out waiting for the last to start."""
    record, longest = history.records[span.record], int((span.ends - span.starts).max())
    if record.unit != LINKS or len(span.starts) == 1:
        return longest
    # A chip that starts last may have little to do, so the transfer's own least time counts too.
    return min(longest, max(int(span.ends.max() - span.starts.max()), int(record.alone or 0)))


def _describe(history: History, record: Record, whole: float, on_a_chip: float) -> Row:
    """The times are in ticks."""
    seconds = whole / TICKS
    section = None if record.section is None else history.records[record.section].name
    row = {"name": record.name, "kind": record.kind, "start_s": None, "end_s": None, "time_s": seconds}
    row |= {"chip_time_s": on_a_chip / TICKS, "skew_s": (whole - on_a_chip) / TICKS}
    row |= {"unit": record.unit, "section": section, **record.detail}
    row |= {key: amount / seconds if seconds else None for key, amount in record.per_second.items()}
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
