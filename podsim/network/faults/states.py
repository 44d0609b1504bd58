"""The state that timed faults put a pod in, at any time. Times are in ticks.

Where faults overlap, the worst holds. A speed here is a share of what the part has with no timed fault.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.clock import NEVER, TICKS, check_span, ticks
from podsim.network.faults.cables import split_slice
from podsim.network.faults.timed import Cable, TimedFault
from podsim.network.topology import Topology

Stretch = tuple[int, int, float]
"""A start, an end, and the speed between them."""
Slowdown = tuple[TimedFault, float]
"""A fault, and the speed that it leaves to one part."""

PCIE_UNITS = ("offload", "reload")


class FaultTimes:
    def __init__(self, topology: Topology) -> None:
        self.topology, self.faults = topology, topology.timed_faults
        self.delay = ticks(topology.reroute_time)
        self._units: dict[tuple[str, int], list[Stretch]] = {}
        self._routed: dict[int, Topology] = {}

    @cached_property
    def events(self) -> list[int]:
        """Every time after the start at which a speed or a route can change, in order."""
        reroutes = (time + self.delay for time in _edges(fault for fault in self.faults if fault.cables))
        return sorted({*_edges(self.faults), *reroutes})

    @property
    def first(self) -> int:
        """When the first fault starts."""
        return min(fault.start for fault in self.faults)

    @cached_property
    def last_on_units(self) -> int:
        """The last time at which the speed of a chip or a host changes."""
        return max(_edges(fault for fault in self.faults if not fault.cables), default=0)

    def around(self, time: int) -> tuple[int, int]:
        """The latest event up to `time`, or 0, and the next, or NEVER."""
        place, events = bisect_right(self.events, time), self.events
        return events[place - 1] if place else 0, events[place] if place < len(events) else NEVER

    def links_of(self, fault: TimedFault) -> Ints:
        """The links of the fault's cables, both ways, or its hosts' PCIe and network links."""
        return self._link_speeds[fault][0]

    def link_speeds(self, time: int) -> Floats:
        speeds = np.ones(len(self.topology.wiring))
        for fault in self._active(time):
            np.minimum.at(speeds, *self._link_speeds[fault])
        return speeds

    def on_link(self, link: int) -> list[Stretch]:
        """When a link is slowed or dead."""
        return self._on_links.get(link, [])

    def on_routes(self, link: int, start: int, end: int) -> Iterator[Stretch]:
        """When a link is slowed or dead between two times, unless the routes then go round it."""
        for first, last, speed in self.on_link(link):
            time, last = max(first, start), min(last, end)
            while time < last:
                event, until = self.around(time)
                if speed or not self._is_avoided(link, event):
                    yield time, min(until, last), speed
                time = until

    def on_unit(self, unit: str, rank: int) -> list[Stretch]:
        """When one of a chip's units is slowed or dead."""
        if (unit, rank) not in self._units:
            own = [] if unit == "host" else self._on_chips.get(rank, [])
            if unit == "host" or unit in PCIE_UNITS:
                host = self.topology.hosts[rank]
                own = own + [(fault, fault.speed) for fault in self.faults if host in fault.hosts]
            self._units[unit, rank] = _stretches(own)
        return self._units[unit, rank]

    def unit_speed(self, unit: str, rank: int, time: int) -> float:
        return next((speed for start, end, speed in self.on_unit(unit, rank) if start <= time < end), 1.0)

    def duration(self, unit: str, rank: int, start: int, usual: int) -> int:
        """How long work takes from `start` on, if it would take `usual` with no timed fault."""
        time, left = start, float(usual)
        for first, last, speed in self.on_unit(unit, rank):
            if last <= time:
                continue
            if max(0, first - time) >= left:
                break
            time, left = max(time, first), left - max(0, first - time)
            if speed * (last - time) >= left:
                left /= speed
                break
            time, left = last, left - speed * (last - time)
        check_span((time + left) / TICKS)
        return time + round(left) - start

    def known_cables(self, time: int) -> dict[Cable, float]:
        """The timed faults' cables and speeds, as the routes know them. They know those of the start."""
        speeds: dict[Cable, float] = {}
        # Those that stay faulty longest come first.
        for fault in sorted(self._active(max(0, time - self.delay)), key=lambda fault: -fault.end):
            speeds |= {cable: min(fault.speed, speeds.get(cable, 1)) for cable in fault.cables}
        return speeds

    def routed_round(self, speeds: dict[Cable, float]) -> Topology:
        """The pod that routes are chosen on. It keeps the dead cables that it needs to hold together."""
        if not split_slice(pod := self._with(speeds)):
            return pod
        kept = {cable: speed for cable, speed in speeds.items() if speed}
        for cable in (cable for cable, speed in speeds.items() if not speed):
            if not split_slice(self._with(kept | {cable: 0.0})):
                kept[cable] = 0.0
        return self._with(kept)

    def _is_avoided(self, link: int, event: int) -> bool:
        if event not in self._routed:
            self._routed[event] = self.routed_round(self.known_cables(event))
        a, b = sorted((self.topology.wiring.source.item(link), self.topology.wiring.target.item(link)))
        return self._routed[event].cable_speeds.get((a, b)) == 0

    def _with(self, speeds: dict[Cable, float]) -> Topology:
        lasting = self.topology.cable_speeds
        worse = {cable: speed for cable, speed in speeds.items() if speed < lasting.get(cable, 1)}
        return replace(self.topology, cable_speeds={**lasting, **worse}) if worse else self.topology

    def _active(self, time: int) -> Iterator[TimedFault]:
        return (fault for fault in self.faults if fault.start <= time < fault.end)

    @cached_property
    def _link_speeds(self) -> dict[TimedFault, tuple[Ints, Floats]]:
        return {fault: self._find_links(fault) for fault in self.faults}

    def _find_links(self, fault: TimedFault) -> tuple[Ints, Floats]:
        topology, wiring = self.topology, self.topology.wiring
        speeds = {
            link: _share(fault.speed, topology.cable_speeds.get((a, b), 1))
            for a, b in fault.cables
            for link in (*wiring.between(a, b), *wiring.between(b, a))
        }
        for node in (topology.node(f"host {host}") for host in fault.hosts if topology.network):
            own = np.flatnonzero((wiring.source == node) | (wiring.target == node))
            speeds |= dict.fromkeys(own, fault.speed)
        return np.array(list(speeds), np.int64), np.array(list(speeds.values()), float)

    @cached_property
    def _on_links(self) -> dict[int, list[Stretch]]:
        found = defaultdict(list)
        for fault, (links, speeds) in self._link_speeds.items():
            for link, speed in zip(links.tolist(), speeds.tolist(), strict=True):
                found[link].append((fault, speed))
        return {link: _stretches(own) for link, own in found.items()}

    @cached_property
    def _on_chips(self) -> dict[int, list[Slowdown]]:
        found = defaultdict(list)
        for fault in self.faults:
            for rank in fault.chips:
                found[rank].append((fault, _share(fault.speed, self.topology.chip_speeds.get(rank, 1))))
        return found


def lost(stretches: Iterable[Stretch], start: int, end: int) -> float:
    """The ticks of work that a part could not do between two times."""
    return math.fsum(
        (1 - speed) * max(0, min(last, end) - max(first, start)) for first, last, speed in stretches
    )


def _edges(faults: Iterable[TimedFault]) -> set[int]:
    return {time for fault in faults for time in (fault.start, fault.end)} - {0, NEVER}


def _share(speed: float, lasting: float) -> float:
    return speed / lasting if speed < lasting else 1.0


def _stretches(slowdowns: list[Slowdown]) -> list[Stretch]:
    found = []
    for start, end in pairwise(sorted({time for fault, _ in slowdowns for time in (fault.start, fault.end)})):
        speed = min((speed for fault, speed in slowdowns if fault.start <= start < fault.end), default=1)
        if speed < 1:
            found.append((start, end, speed))
    return found
