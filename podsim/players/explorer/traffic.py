"""The explorer's traffic: each operation's bytes on the links, and the routes of the heaviest pairs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from podsim.arrays import Ints
from podsim.network import Loads, Messages, Topology
from podsim.network.traffic.message_set import MessageSet
from podsim.players.explorer.packing import pack, pack_joined, pack_rows, size_of
from podsim.results.links import LinkUse
from podsim.results.outcome import Outcome
from podsim.results.routed import RoutedMessages
from podsim.simulation.history import History, Span

MOST_LOAD_BYTES, MOST_HOPS = 4_000_000, 1_000_000  # Each keeps its part of the page to a few megabytes.
# Past so many chips' own times, a transfer is under way on all its chips from first start to last end.
MOST_CHIP_TIMES = 200_000
_COLUMNS = ("span", "cohort", "start", "end", "shift", "period", "count")
_TRIAL = 32  # Messages that are routed to see how many hops each takes.


def traffic_data(result: Outcome) -> dict[str, Any]:
    """Operations may share a transfer. Each lists `[transfer, runs]` for those that it ran."""
    use, records = result.link_use, result.history.records
    # A record whose pairs were not kept stands for a transfer of its own.
    keys = [-1 - index if record.sent is None else record.sent for index, record in enumerate(records)]
    loads = {key: record.loads.found for key, record in zip(keys, records, strict=True) if len(record.links)}
    weights: Counter[int] = Counter()
    for key, runs in zip(keys, use.runs.tolist(), strict=True):
        weights[key] += runs
    order = _affordable(sorted(loads, key=lambda key: -weights[key] * float(loads[key].bytes.sum())), loads)
    numbers = {key: number for number, key in enumerate(order)}
    transfers = [] if result.senders.obstacle else [result.history.sent[key] for key in order]
    by_record = [numbers.get(key) for key in keys]
    operations = _operations(use, by_record, [key in loads for key in keys])
    return {
        "operations": pack_rows(operations),
        "loads": {
            "counts": pack([len(loads[key].links) for key in order], "int32"),
            "links": pack_joined([loads[key].links for key in order], "int32", steps=True),
            "bytes": pack_joined([loads[key].bytes for key in order], "float32"),
        },
        "routes": _routes(result.topology, transfers),
        "sending": _sending(result.history, result.topology.chips, operation_numbers(use), by_record),
        "whyNoPairs": result.senders.obstacle,
    }


def operation_numbers(use: LinkUse) -> Ints:
    """Each record's place among the explorer's operations, of which there is one for each title."""
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(title, len(numbers)) for title in use.titles], int)


def _operations(use: LinkUse, transfers: list[int | None], sends: list[bool]) -> list[dict[str, Any]]:
    records, numbers = use.history.records, operation_numbers(use).tolist()
    own: dict[int, list[int]] = defaultdict(list)
    inside: dict[int, set[int]] = defaultdict(set)
    for index, number in enumerate(numbers):
        own[number].append(index)
        section = records[index].section
        while section is not None:
            inside[numbers[section]].add(number)
            section = records[section].section
    operations = []
    for number, indices in own.items():
        runs: Counter[int | None] = Counter()
        for index in indices:
            runs[transfers[index]] += int(use.runs[index]) * sends[index]
        operations.append(
            {
                "title": use.titles[indices[0]],
                "seconds": use.duration(indices),
                "isPartial": bool(runs.pop(None, 0)),
                "transfers": list(runs.items()),
                "holds": sorted(inside[number] - {number}),
            }
        )
    return operations


def _affordable(keys: list[int], loads: dict[int, Loads]) -> list[int]:
    """As many of the first transfers as the page has room for."""
    room = MOST_LOAD_BYTES
    for count, key in enumerate(keys):
        links, sizes = loads[key]
        room -= (
            8 * len(links)
            if len(links) < 100
            else size_of(pack(links, "int32", True)) + size_of(pack(sizes, "float32"))
        )
        if room < 0:
            return keys[:count]
    return keys


def _routes(topology: Topology, transfers: Sequence[MessageSet]) -> dict[str, Any]:
    """Small transfers come first, and each takes up to an even share of the hops that are left."""
    room, found = MOST_HOPS, {}
    for done, number in enumerate(sorted(range(len(transfers)), key=lambda number: transfers[number].count)):
        sent, most = transfers[number], _TRIAL
        if sent.count > _TRIAL:
            trial = RoutedMessages.of(topology, _some(sent))
            most = max(
                1, int(room / (len(transfers) - done) * len(trial.routes.first) / len(trial.routes.links))
            )
        found[number] = RoutedMessages.of(topology, sent.heaviest(most))
        room -= len(found[number].routes.links)
    parts = [found[number] for number in range(len(transfers))]
    return {
        "counts": pack([len(each.sizes) for each in parts], "int32"),
        "bytes": pack_joined([each.sizes for each in parts], "float32"),
        "lengths": pack_joined([np.diff(each.routes.starts) for each in parts], "int32"),
        "links": pack_joined([each.routes.links for each in parts], "int32", steps=True),
    }


def _some(sent: MessageSet) -> Messages:
    """Messages from all over the first batch, as neighbours in it may all be short."""
    first = next(sent.batches())
    return Messages(*(each[:: 1 + len(first.sizes) // _TRIAL] for each in first))


def _sending(history: History, chips: int, operations: Ints, transfers: list[int | None]) -> dict[str, Any]:
    """When each transfer was under way, so that the page can tell whose bytes cross a link at one moment.

    `operations` and `transfers` have each record's numbers on the page.
    A series is `count` runs of a span on the chips of one cohort. They lie `period` apart, from `shift` on.
    """
    spans: list[tuple[int, int, int]] = []
    series: list[tuple[int, ...]] = []
    by_chip: list[list[Ints]] = []
    room, everyone = MOST_CHIP_TIMES, np.arange(chips)
    for span, rows in zip(history.spans, history.rows_by_span, strict=True):
        if (transfer := transfers[span.record]) is None or not len(rows):
            continue
        ranks = everyone if span.chips is None else span.chips
        is_uneven = len(span.starts) > 1 or len(span.ends) > 1
        if is_kept := is_uneven and len(ranks) <= room:
            by_chip.append([ranks, *span.times_on(ranks)])
            room -= len(ranks)
        for cohort, starts, ends in _by_cohort(history, span, ranks):
            for repeats in _progressions(np.sort(history.row_shifts[cohort, rows])):
                series.append((len(spans), cohort, int(starts.min()), int(ends.max()), *repeats))
        spans.append((operations[span.record], transfer, len(ranks) * is_kept))
    return {
        "hasBuffers": bool(history.usage.figures),
        "cohorts": pack(history.cohorts_of(everyone), "int32"),
        "spans": _columns(("operation", "transfer", "chips"), spans),
        "series": _columns(_COLUMNS, series),
        "byChip": {
            key: pack_joined([each[place] for each in by_chip], "float64", steps=True)
            for place, key in enumerate(("chip", "start", "end"))
        },
    }


def _by_cohort(history: History, span: Span, ranks: Ints) -> Iterator[tuple[int, Ints, Ints]]:
    if history.chip_cohorts is None:
        yield 0, span.starts, span.ends
        return
    cohorts = history.chip_cohorts[ranks]
    for cohort in np.unique(cohorts).tolist():
        yield cohort, *span.times_on(ranks[cohorts == cohort])


def _progressions(values: Ints) -> list[tuple[int, int, int]]:
    """Rising values as (first, step, count). Neighbours share an end.

    >>> _progressions(np.array([0, 5, 10, 11]))
    [(0, 5, 3), (10, 1, 2)]
    """
    if len(values) == 1:
        return [(values.item(), 0, 1)]
    steps = np.diff(values)
    firsts = np.flatnonzero(np.diff(steps, prepend=-1))
    counts = np.diff(firsts, append=len(steps)) + 1
    return list(zip(values[firsts].tolist(), steps[firsts].tolist(), counts.tolist(), strict=True))


def _columns(keys: tuple[str, ...], rows: Sequence[tuple[int, ...]]) -> dict[str, Any]:
    columns = np.array(rows, np.int64).reshape(-1, len(keys)).T
    return {key: pack(column, "float64", steps=True) for key, column in zip(keys, columns, strict=True)}
