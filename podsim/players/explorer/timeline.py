"""The explorer's timeline: the critical path, what a few chips did, and timed faults. Times are in ticks."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from podsim.arrays import Ints
from podsim.network.faults.states import FaultTimes
from podsim.players.explorer.packing import pack, pack_rows
from podsim.players.explorer.traffic import operation_numbers
from podsim.results.faults import fault_spans
from podsim.results.lanes import unit_lanes
from podsim.results.outcome import Outcome

MOST_CHIPS, MOST_RUNS, MOST_LANES = 4, 300_000, 2  # What the page has the height and the bytes for.


def timeline_data(result: Outcome, chips: int) -> dict[str, Any]:
    path, numbers = result.path, operation_numbers(result.link_use)
    causes = [
        {
            "operation": None if cause.record is None else int(numbers[cause.record]),
            "limit": cause.limit,
            "link": cause.link,
        }
        for cause in path.causes
    ]
    return {
        "path": {
            "causes": pack_rows(causes),
            "cause": pack(path.cause, "int32"),
            "chips": pack(path.chips, "int32"),
            **_times(path.starts, path.ends),
        },
        "shares": pack_rows(path.shares()),
        "lanes": list(_lanes(result, _chips(result, chips), numbers)),
    }


def fault_data(result: Outcome) -> list[dict[str, Any]]:
    """The timed faults that the run met, in order of start. `links` has one of each cable's two."""
    links_of, direction = FaultTimes(result.topology).links_of, result.topology.wiring.direction
    return [
        {
            "label": span.label,
            "start": span.start,
            "end": span.end,
            "lane": span.lane,
            "speed": span.fault.speed,
            "links": [link for link in links_of(span.fault).tolist() if direction[link] > 0],
            "chips": span.fault.chips,
        }
        for span in fault_spans(result.topology, result.history.time)
    ]


def _chips(result: Outcome, most: int) -> Ints:
    """The two that the critical path spends longest on, and then those that differ most."""
    path, count = result.path, int(np.clip(MOST_RUNS // max(1, len(result.history.row_spans)), 1, most))
    on_path = np.bincount(path.chips, path.ends - path.starts)
    critical = np.argsort(-on_path, kind="stable")[: min(2, np.count_nonzero(on_path))].tolist()
    return np.sort(list(dict.fromkeys([*critical, *result.sample_chips(count)]))[:count])


def _lanes(result: Outcome, ranks: Ints, numbers: Ints) -> Iterator[dict[str, Any]]:
    """One for each unit of each chip, and a second for transfers that overlap."""
    for whole in unit_lanes(result.activity, ranks):
        for chip, unit, records, times in whole.split(MOST_LANES) if len(whole.records) else ():
            # In the last lane, what a run would cover of an earlier one is left out.
            ends = np.maximum.accumulate(times[:, 1])
            starts = np.maximum(times[:, 0], np.append(0, ends[:-1]))
            operations = pack(numbers[records], "int32")
            yield {"chip": chip, "unit": unit, "operations": operations, **_times(starts, ends)}


def _times(starts: Ints, ends: Ints) -> dict[str, Any]:
    return {"starts": pack(starts, "float64", steps=True), "ends": pack(ends, "float64", steps=True)}
