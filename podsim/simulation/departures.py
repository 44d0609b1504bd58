"""Sends and permutes that leave a chip by the same link go one after another, in the order of issue.

Each class of service has a queue of its own.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from podsim.program import Permutation, Transfer
from podsim.service import Service
from podsim.simulation.binding import RoutedTransfer
from podsim.simulation.events import Signal
from podsim.simulation.links import LinkDriver, Twins
from podsim.simulation.log import Entry


class _Parts(NamedTuple):
    """A member ends once it has both sent and received, so a chip that does both is made two members."""

    routed: RoutedTransfer
    twins: Twins
    ports: dict[int, list[int]]
    """For each member that sends, the ICI links by which its messages leave."""


class Departures:
    """A message waits only until those before it have left, which never depends on another chip's start."""

    def __init__(self, links: LinkDriver) -> None:
        self.links, self.env, binding = links, links.env, links.binding
        chip = binding.topology.chip
        self.in_order = bool(chip and chip.ici and chip.ici.in_order)
        self.overlapping = {op for op, _, overlaps in binding.visits if overlaps} if binding.visits else None
        self.parts: dict[RoutedTransfer, _Parts] = {}
        self.latest: dict[tuple[int, Service], Signal] = {}
        """For each queue, the event that marks when the last message issued to it has left."""

    def queues(self, transfer: Transfer) -> bool:
        """Whether it may stand behind another. A collective has an order of its own."""
        may_overlap = self.overlapping is None or transfer in self.overlapping
        return self.in_order and may_overlap and isinstance(transfer, Permutation)

    def join(self, entry: Entry, routed: RoutedTransfer, rank: int, time: int) -> Signal:
        """Start a chip's part: receiving at `time`, and sending once its links are free too."""
        if routed not in self.parts:
            self.parts[routed] = self._parts(routed)
        apart, twins, ports = self.parts[routed]
        start = partial(self.links.join, entry, apart, time=time, twins=twins)
        member = routed.member_of[rank]
        sender = twins.get(member, member)
        own = [(link, routed.traffic.service) for link in ports.get(sender, [])]
        ahead = [self.latest[queue] for queue in own if queue in self.latest]
        left = self._after(ahead, partial(start, sender))
        self.latest |= dict.fromkeys(own, left)
        return left if sender == member else self._after([left, start(member)])

    def _after(self, events: list[Signal], then: Callable[[], Signal] | None = None) -> Signal:
        """The event that marks the end of all `events`, and of what `then` starts after them."""
        ended = Signal(self.env)

        def go_on(_: object = None) -> None:
            if waiting := next((each for each in events if not each.processed), None):
                waiting.callbacks.append(go_on)
            elif then:
                then().callbacks.append(ended.fire)
            else:
                ended.fire()

        go_on()
        return ended

    def as_run(self, routed: RoutedTransfer) -> RoutedTransfer:
        """The form in which the link model was given it."""
        return self.parts[routed].routed if routed in self.parts else routed

    def _parts(self, routed: RoutedTransfer) -> _Parts:
        traffic, symmetry = routed.traffic, self.links.binding.symmetry
        connections, routes = traffic.connections, traffic.connections.routes
        both = np.intersect1d(connections.sources, connections.targets).tolist()
        twins = dict(enumerate(both, start=len(routed.ranks)))
        twins |= {member: twin for twin, member in twins.items()}
        sources = np.array([twins.get(member, member) for member in connections.sources.tolist()])
        if both:
            chips = np.append(traffic.chips, traffic.chips[both])
            traffic = replace(traffic, chips=chips, connections=connections._replace(sources=sources))
            routed = replace(
                routed, traffic=traffic, ranks=routed.ranks + [routed.ranks[each] for each in both]
            )
        firsts = routes.links[routes.starts[:-1]]
        on_ici = symmetry.topology.wiring.is_ici[symmetry.links[firsts]]
        ports = defaultdict(list)
        for member, link in np.column_stack([sources.repeat(routes.counts), firsts])[on_ici].tolist():
            ports[member].append(link)
        return _Parts(routed, twins, ports)
