"""What podsim made of a scenario, where its author gave no value: wiring, places, routes and algorithms."""

from collections import defaultdict
from collections.abc import Iterator

from podsim.inputs.units import counted, show_si, show_size, show_time
from podsim.network import Topology, Torus
from podsim.network.placement.placing import Placement
from podsim.network.topology import SLICE
from podsim.results.outcome import Outcome
from podsim.results.phrases import quoted
from podsim.results.tables import show
from podsim.studies.comparison.inputs import Difference

RING = "a ring"
_MOST_LISTED = 4
_DETAILS = {
    "algorithm": "the algorithm of {}",
    "group_size": "the chips in each group of {}",
    "size_bytes": "the size of {}",
    "fits_hbm": "whether {} fits in HBM",
}

Facts = Iterator[tuple[str, str]]
"""What each is about, and its value in words."""


def derived_differences(a: Outcome, b: Outcome) -> list[Difference]:
    """The derived values that differ, among those that both runs have."""
    one, other = (
        dict([*_network(each.topology), *_axes(each.placement), *_operations(each)]) for each in (a, b)
    )
    return [Difference(what, old, other[what]) for what, old in one.items() if other.get(what, old) != old]


def _network(topology: Topology) -> Facts:
    yield "the routing", topology.router_name
    yield "the links' bandwidth", _few([show_si(rate, "B/s") for rate in topology.kind_speeds[0]])
    yield "the links' latency", _few([show_time(latency) for latency in topology.kind_speeds[1]])
    node = topology.wiring.node
    yield (
        "the faulty cables",
        _few([f"{node(one)}-{node(other)}" for one, other in sorted(topology.cable_speeds)]),
    )
    yield "the slow chips", _few([str(rank) for rank in sorted(topology.chip_speeds)])


def _axes(placement: Placement) -> Facts:
    """An axis closes a ring if every chip on it has a link to the next, and the last to the first."""
    if not isinstance(placement.topology, Torus) and not placement.factors:
        return
    for axis in placement.describe():
        if axis["size"] > 2 and axis["axis"] != SLICE:
            steps = f"steps of up to {counted(axis['max_hops'], 'hop')}"
            yield f"axis {axis['axis']}", RING if axis["max_hops"] == 1 else steps
        if placement.factors:
            yield f"the place of axis {axis['axis']}", axis["on"] or "one chip"


def _operations(result: Outcome) -> Facts:
    values: dict[str, list[str]] = defaultdict(list)
    records = result.history.records
    for key, what in _DETAILS.items():
        for record in records:
            if (value := record.detail.get(key)) is not None:
                values[what.format(quoted(record.name))].append(
                    show_size(value) if key == "size_bytes" else show(key, value)
                )
    yield from ((what, _few(sorted(own))) for what, own in values.items())
    runs: dict[str, int] = defaultdict(int)
    for record, count in zip(records, result.link_use.runs.tolist(), strict=True):
        runs[record.name] += count
    yield from ((f"the runs of {quoted(name)}", f"{count:,}") for name, count in runs.items())


def _few(words: list[str]) -> str:
    different = list(dict.fromkeys(words)) or ["none"]
    more = len(different) - _MOST_LISTED
    return ", ".join(different[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")
