"""A run's timed faults, as rows and in words."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from podsim.clock import TICKS, ticks
from podsim.inputs.units import counted, show_time
from podsim.network import Topology
from podsim.network.faults.states import PCIE_UNITS
from podsim.network.faults.timed import TimedFault
from podsim.network.ranks import show_ranks
from podsim.results.lanes import assign_lanes
from podsim.results.phrases import listed, percent
from podsim.simulation.history import History

COLUMNS = ("part", "speed", "start_s", "end_s", "rerouted_s", "in_run")
MOST_NAMED = 3  # Faults in a sentence, and parts in a fault.


class FaultSpan(NamedTuple):
    """A fault, cut to the run. Times are in ticks."""

    fault: TimedFault
    label: str
    start: int
    end: int
    rerouted: int
    """When routes have followed its start."""
    lane: int


def fault_spans(topology: Topology, end: int, start: int = 0) -> list[FaultSpan]:
    """The faults that are in force between two ticks, in order of start."""
    faults = [fault for fault in _in_order(topology) if fault.start < end and fault.end > start]
    spans = []
    lanes = assign_lanes((each.start, each.end + 1) for each in faults)  # Bars that touch look like one.
    for fault, lane in zip(faults, lanes, strict=True):
        label, stop = f"{_part(fault, topology)} {_state(fault)}", min(fault.end, end)
        spans.append(FaultSpan(fault, label, fault.start, stop, min(_rerouted(fault, topology), stop), lane))
    return spans


def fault_rows(topology: Topology, end: int) -> list[dict[str, Any]]:
    rows = []
    for fault in _in_order(topology):
        rerouted = _rerouted(fault, topology) / TICKS if fault.cables else None
        values = _part(fault, topology), fault.speed, fault.at, fault.until, rerouted, fault.start < end
        rows.append(dict(zip(COLUMNS, values, strict=True)))
    return rows


def fault_sentences(topology: Topology, history: History) -> Iterator[str]:
    faults = _in_order(topology)
    late = [fault for fault in faults if fault.start >= history.time]
    uses_hosts = topology.network or any(each.unit in ("host", *PCIE_UNITS) for each in history.records)
    unused = [fault for fault in faults if fault.hosts and not uses_hosts and fault not in late]
    if met := [fault for fault in faults if fault not in late and fault not in unused]:
        yield f"Timed faults: {_told(met, topology)}."
        if topology.reroute_time and any(fault.cables for fault in met):
            yield f"Routes follow each change of a cable {show_time(topology.reroute_time)} later."
    if unused:
        yield f"This run uses no host, so it makes no difference that {_told(unused, topology)}."
    if late:
        count = "One fault" if len(late) == 1 else counted(len(late), "fault")
        yield f"{count} came too late to matter, after the run had ended: {_told(late, topology)}."


def _in_order(topology: Topology) -> list[TimedFault]:
    return sorted(topology.timed_faults, key=lambda fault: fault.at)


def _rerouted(fault: TimedFault, topology: Topology) -> int:
    return fault.start + (ticks(topology.reroute_time) if fault.cables and fault.start else 0)


def _told(faults: list[TimedFault], topology: Topology) -> str:
    told = [f"{_part(fault, topology)} {_verb(fault)} {_state(fault)} {_when(fault)}" for fault in faults]
    more = [f"there are {len(told) - MOST_NAMED:,} more"] * (len(told) > MOST_NAMED + 1)
    return "; ".join(told[:MOST_NAMED] + (more or told[MOST_NAMED:]))


def _part(fault: TimedFault, topology: Topology) -> str:
    node = topology.wiring.node
    if fault.chips:
        return show_ranks(sorted(fault.chips), most=MOST_NAMED)
    if fault.hosts:
        return f"host {fault.hosts[0]}"
    names = list(map(str, fault.switches)) or [f"{node(a)}-{node(b)}" for a, b in fault.cables]
    one, many = ("switch", "switches") if fault.switches else ("cable", "cables")
    if len(names) > MOST_NAMED:
        return f"{len(names):,} {many}"
    return f"{one if len(names) == 1 else many} {listed(names)}"


def _verb(fault: TimedFault) -> str:
    return "is" if len(fault.switches or fault.cables or fault.chips or fault.hosts) == 1 else "are"


def _state(fault: TimedFault) -> str:
    return f"at {percent(fault.speed)} speed" if fault.speed else "dead"


def _when(fault: TimedFault) -> str:
    start = f"from {show_time(fault.at)}" if fault.at else "from the start"
    if fault.until is not None:
        return f"{start} until {show_time(fault.until)}"
    return f"{start} on" if fault.at else start
