"""The bytes that messages put on each of their routes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from podsim.arrays import Ints
from podsim.network import Messages, Routes, Topology
from podsim.network.traffic.message_set import joined


class RoutedMessages(NamedTuple):
    """Some messages, cut among their routes. Route i takes `sizes[i]` bytes of message `messages[i]`."""

    routes: Routes
    messages: Ints
    sizes: Ints

    @classmethod
    def of(cls, topology: Topology, messages: Messages) -> "RoutedMessages":
        routes = topology.routes(messages.sources, messages.targets).in_order()
        owner = np.arange(len(routes.counts)).repeat(routes.counts)
        turns = np.arange(len(owner)) - routes.first[owner]
        return cls(routes, owner, (messages.sizes[owner] + turns) // routes.counts[owner])


def messages_over(topology: Topology, links: Ints, batches: Iterable[Messages]) -> Messages:
    """The messages that cross `links`, with the bytes that each puts on them."""
    found = []
    for batch in batches:
        routes, owner, sizes = RoutedMessages.of(topology, batch)
        hops = np.flatnonzero(np.isin(routes.links, links))
        crossing = routes.starts.searchsorted(hops, "right") - 1
        chosen, which = np.unique(owner[crossing], return_inverse=True)
        totals = np.zeros(len(chosen), np.int64)
        np.add.at(totals, which, sizes[crossing])
        chosen, totals = chosen[totals > 0], totals[totals > 0]
        found.append(Messages(batch.sources[chosen], batch.targets[chosen], totals))
    return joined(found)
