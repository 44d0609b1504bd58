"""Whose bytes crossed a link, over a whole run."""

from collections import Counter, defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np

from podsim.arrays import Ints
from podsim.inputs.errors import InputError
from podsim.network import Messages
from podsim.network.traffic.message_set import MessageSet, joined
from podsim.results.links import LinkUse
from podsim.results.routed import messages_over

MOST_ROUTED = 200_000_000  # A hundred times `QUICK`. More would take minutes.
QUICK = 2_000_000  # Routing this many takes under a second.
FEW = 100_000  # Routing this many messages is quicker than looking for a symmetry.


class Crossings(NamedTuple):
    """The bytes that each pair put on some links, in operations of each name, most first."""

    sources: Ints
    targets: Ints
    names: list[str]
    sizes: Ints

    def heaviest(self, count: int) -> list[tuple[int, int, list[str], int]]:
        """The few pairs with most bytes in all operations together. Each has their names, heaviest first."""
        _, which = np.unique(
            self.sources * (self.targets.max(initial=0) + 1) + self.targets, return_inverse=True
        )
        chosen = np.argsort(-np.bincount(which, self.sizes), kind="stable")[:count]
        return [
            (
                int(self.sources[rows[0]]),
                int(self.targets[rows[0]]),
                [self.names[row] for row in rows],
                int(self.sizes[rows].sum()),
            )
            for rows in (np.flatnonzero(which == pair) for pair in chosen)
        ]


class Senders:
    def __init__(self, use: LinkUse) -> None:
        self.use, self.history, self.topology = use, use.history, use.topology

    @cached_property
    def obstacle(self) -> str:
        """Why the routes cannot be found again, or nothing."""
        if self.history.usage.figures and any(
            each.sent is None and len(each.links) for each in self.history.records
        ):
            return "synthetic or adaptive packets are counted on each link, but not by pair"
        if any(each.is_rerouted for each in self.history.records):
            return "routes changed in mid-run, so bytes are counted on each link, but not by pair"
        if not self.history.sent and self.use.bytes.any():
            return "this result was saved by podsim 0.1, which kept no pairs; run its scenario again"
        try:
            _ = self.history.sent and self.topology.router
        except InputError:
            return (
                f"the router {self.topology.routing!r} is not registered; import the code that registers it"
            )
        return ""

    def on(self, links: Ints, least: float = 0) -> Crossings:
        """The pairs whose messages crossed `links`. Only messages of `least` bytes in all are looked at."""
        if self.obstacle:
            raise InputError(self.obstacle)
        parts: dict[str, list[Messages]] = defaultdict(list)
        for number, runs in self._users(links).items():
            sources, targets, sizes = self._crossing(
                self.history.sent[number], links, max(1, least / runs.total())
            )
            for name, count in runs.items():
                parts[name].append(Messages(sources, targets, count * sizes))
        totals = {name: self._by_pair(joined(own)) for name, own in parts.items()}
        sources, targets, sizes = joined(list(totals.values()))
        names = np.array(list(totals), object).repeat([len(each.sizes) for each in totals.values()])
        order = np.lexsort([targets, sources, -sizes])
        return Crossings(sources[order], targets[order], names[order].tolist(), sizes[order])

    def routes_over(self, links: Ints, source: int, target: int) -> Ints:
        """The links of those of a pair's routes that cross `links`."""
        routes = self.topology.routes(np.array([source]), np.array([target])).in_order()
        each = np.split(routes.links, routes.starts[1:-1])
        return np.concatenate([route for route in each if np.isin(route, links).any()])

    def is_quick(self, link: int, most: int = QUICK) -> bool:
        """Whether all the pairs on a link can be found by routing at most so many messages."""
        messages = sum(self.history.sent[number].count for number in self._users(np.array([link])))
        return not self.obstacle and messages <= most

    def detoured(self, link: int) -> int:
        """How many more bytes a link carried than the same messages would give it with no faulty cable."""
        if self.obstacle or not self.topology.cable_speeds:
            return 0
        from podsim.cost.loads import link_loads

        healthy, usual = self.topology.healthy, 0
        for number, runs in self._users(np.array([link])).items():
            sent = self.history.sent[number]
            links, sizes = link_loads(healthy, sent.batches(), are_many=sent.count > 100 * healthy.chips)
            usual += runs.total() * int(sizes[links == link].sum())
        return max(0, int(self.use.bytes[link]) - usual)

    def _users(self, links: Ints) -> dict[int, Counter[str]]:
        """For each transfer that crosses `links`, how many times it ran under each name."""
        users: dict[int, Counter[str]] = defaultdict(Counter)
        crosses: dict[int, bool] = {}
        for record, runs in zip(self.history.records, self.use.runs.tolist(), strict=True):
            if record.sent is not None:
                if record.sent not in crosses:
                    crosses[record.sent] = any(link in record.links for link in links)
                if crosses[record.sent]:
                    users[record.sent][record.name] += runs
        return users

    def _crossing(self, sent: MessageSet, links: Ints, least: float) -> Messages:
        if sent.count > FEW and len(links) == 1 and least <= sent.largest:
            from podsim.results.explain.shifts import crossing_by_symmetry

            if (batches := crossing_by_symmetry(self.topology, sent, int(links[0]))) is not None:
                return messages_over(self.topology, links, batches)
            if sent.count > MOST_ROUTED:
                raise InputError(f"{sent.count:,} pairs are too many to route; choose a link within a slice")
        return messages_over(self.topology, links, sent.batches(least))

    def _by_pair(self, messages: Messages) -> Messages:
        keys, which = np.unique(
            messages.sources * self.topology.chips + messages.targets, return_inverse=True
        )
        sizes = np.zeros(len(keys), np.int64)
        np.add.at(sizes, which, messages.sizes)
        return Messages(*np.divmod(keys, self.topology.chips), sizes)
