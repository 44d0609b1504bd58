"""What a link model with packets adds to the records after a run."""

from dataclasses import replace
from functools import partial
from typing import Any

from podsim.fabric.seam import Measuring
from podsim.inputs.units import show_time
from podsim.network import Loads
from podsim.program import Transfer
from podsim.program.transfers import Injection
from podsim.simulation.history import Lazy, Record
from podsim.simulation.pod import Pod


def with_findings(pod: Pod) -> list[Record]:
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
