"""The explorer's timeline: the critical path, and what a few chips did. Times are in ticks."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from podsim.arrays import Ints
from podsim.players.explorer.packing import pack, pack_rows
from podsim.players.explorer.traffic import operation_numbers
from podsim.plots.lanes import assign_lanes
from podsim.results.explain.explanation import Explanation
from podsim.results.outcome import Outcome
from podsim.simulation.history import LINKS, SECTION

MOST_CHIPS, MOST_RUNS, MOST_LANES = 4, 300_000, 2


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
        "shares": pack_rows(Explanation(path, result.senders).shares()),
        "lanes": list(_lanes(result, _chips(result, chips), numbers)),
    }


def _chips(result: Outcome, most: int) -> Ints:
    """The two that the critical path spends longest on, and then those that differ most."""
    path, count = result.path, int(np.clip(MOST_RUNS // max(1, len(result.history.row_spans)), 1, most))
    on_path = np.bincount(path.chips, path.ends - path.starts)
    critical = np.argsort(-on_path, kind="stable")[: min(2, np.count_nonzero(on_path))].tolist()
    return np.sort(list(dict.fromkeys([*critical, *result.sample_chips(count)]))[:count])


def _lanes(result: Outcome, ranks: Ints, numbers: Ints) -> Iterator[dict[str, Any]]:
    """One for each unit of each chip, and a second for transfers that overlap."""
    ran, places, starts, ends = result.activity.intervals(lambda record: record.unit != SECTION, ranks)
    units = np.array([record.unit for record in result.history.records], str)
    order = np.lexsort([-ends, starts])
    order = order[ends[order] > starts[order]]
    for place, rank in enumerate(ranks.tolist()):
        for unit in sorted(set(units.tolist()), key=lambda unit: (unit == LINKS, unit != "tensorcore", unit)):
            runs = order[(places[order] == place) & (units == unit)[ran[order]]]
            lanes = np.zeros(len(runs), int)
            if (starts[runs][1:] < ends[runs][:-1]).any():
                lanes = np.minimum(
                    assign_lanes(zip(starts[runs].tolist(), ends[runs].tolist(), strict=True)), MOST_LANES - 1
                )
            for lane in np.unique(lanes):
                own = runs[lanes == lane]
                # In the last lane, what a run would cover of an earlier one is left out.
                last_ends = np.maximum.accumulate(ends[own])
                shown = np.maximum(starts[own], np.append(0, last_ends[:-1]))
                operations = pack(numbers[ran[own]], "int32")
                yield {"chip": rank, "unit": unit, "operations": operations, **_times(shown, last_ends)}


def _times(starts: Ints, ends: Ints) -> dict[str, Any]:
    return {"starts": pack(starts, "float64", steps=True), "ends": pack(ends, "float64", steps=True)}
