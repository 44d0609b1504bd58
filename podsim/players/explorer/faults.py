"""The explorer's timed faults. Times are in ticks."""

from typing import Any

from podsim.network.faults.states import FaultTimes
from podsim.plots.lanes import assign_lanes
from podsim.results.faults import fault_spans
from podsim.results.outcome import Outcome


def fault_data(result: Outcome) -> list[dict[str, Any]]:
    """Those that the run met, in order of start. `links` has one of each cable's two."""
    spans, times = fault_spans(result.topology, result.history.time), FaultTimes(result.topology)
    lanes, direction = (
        assign_lanes((span.start, span.end) for span in spans),
        result.topology.wiring.direction,
    )
    return [
        {
            "label": span.label,
            "start": span.start,
            "end": span.end,
            "lane": int(lane),
            "speed": span.fault.speed,
            "links": [link for link in times.links_of(span.fault).tolist() if direction[link] > 0],
            "chips": span.fault.chips,
        }
        for span, lane in zip(spans, lanes, strict=True)
    ]
