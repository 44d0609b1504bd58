"""The explorer's traffic: each operation's bytes on the links, and the routes of the heaviest pairs."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from podsim.arrays import Ints
from podsim.network import Loads, Messages, Topology
from podsim.network.traffic.message_set import MessageSet
from podsim.players.explorer.packing import pack, pack_joined, pack_rows, size_of
from podsim.players.explorer.sending import sending_data
from podsim.results.links import LinkUse
from podsim.results.outcome import Outcome
from podsim.results.routed import RoutedMessages

MOST_LOAD_BYTES, MOST_HOPS = 4_000_000, 1_000_000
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
        "sending": sending_data(result.history, result.topology.chips, operation_numbers(use), by_record),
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
