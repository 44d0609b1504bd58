"""The table of operations as plain rows, and the titles that tell unnamed operations apart."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.clock import NEVER, TICKS
from podsim.inputs.units import show_size, show_time
from podsim.results.tables import Row
from podsim.simulation.history import LINKS, History, Record

_MOST_APART = 200  # Past this many of a kind, such as a matrix written as sends, they are better together.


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


def titles(history: History) -> list[str]:
    """Each record's name. Unnamed ones also get what sets them apart, as in `send (0 to 1)`."""
    examples = {span.record: span for span in history.spans}
    names = [record.name for record in history.records]
    unnamed: dict[str, dict[int, tuple[str, ...]]] = defaultdict(dict)
    for index, record in enumerate(history.records):
        if record.name == record.kind:
            starts, ends = examples[index].starts, examples[index].ends
            unnamed[record.kind][index] = _traits(record, int((ends - starts).min()))
    for kind, traits in unnamed.items():
        differing = [len(set(column)) > 1 for column in zip(*traits.values(), strict=True)]
        if any(differing) and len(set(traits.values())) <= _MOST_APART:
            for index, own in traits.items():
                words = [word for word, differs in zip(own, differing, strict=True) if differs]
                names[index] = f"{kind} ({' '.join(words)})"
    return _with_jobs(names, history) if len(history.jobs) > 1 else names


def _with_jobs(names: list[str], history: History) -> list[str]:
    """A name that several jobs use gets that of its job before it."""
    jobs = [history.job_name(index) for index in range(len(names))]
    users = Counter(name for name, _ in set(zip(names, jobs, strict=True)))
    return [f"{job}: {name}" if users[name] > 1 else name for name, job in zip(names, jobs, strict=True)]


def _traits(record: Record, ticks: int) -> tuple[str, str]:
    if record.unit != LINKS:
        return show_time(ticks / TICKS), ""
    over = str(record.detail.get("over", ""))
    return show_size(record.detail["size_bytes"]), f"over {over}" if "group_size" in record.detail else over
