"""Fitting traffic that is under way to links whose speeds or routes have changed. Nothing here is folded."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from podsim.arrays import Floats, Ints, runs_of
from podsim.network.routing.routes import Messages, Routes
from podsim.network.symmetry import Symmetry
from podsim.network.topology import Topology
from podsim.network.traffic.demand import Hubs, Traffic
from podsim.network.traffic.hubs.building import HubBuilder, ring_batches

BATCH = 2**16  # Messages routed at a time.


def refitted(traffic: Traffic, planned: Symmetry, routes: Routes, bandwidth: Floats) -> Traffic:
    """The same pieces over `routes`, on links of this `bandwidth`. It was routed on the pod of `planned`.

    A connection keeps what real chips lose: its share of its slowest link, and its delay beyond the links'.
    """
    own, old = traffic.connections, traffic.connections.routes
    shares = own.rates / _along(np.minimum, old, planned.bandwidth)
    delays = own.latencies - _along(np.add, old, planned.latency)
    old_counts, counts = old.counts.repeat(routes.counts), routes.counts.repeat(routes.counts)
    like = old.first.repeat(routes.counts) + runs_of(0 * routes.counts, routes.counts) % old_counts
    # A chip that could not fill its links sends no faster for having more routes.
    shares = shares[like] * np.where(shares[like] < 1, np.minimum(1, old_counts / counts), 1)
    connections = own._replace(
        routes=routes,
        rates=shares * _along(np.minimum, routes, bandwidth),
        latencies=delays[like] + _along(np.add, routes, planned.latency),
    )
    return replace(traffic, connections=connections)


def _along(combine: np.ufunc, routes: Routes, by_link: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(combine.reduceat(by_link[routes.links], routes.starts[:-1]))


def messages_in(hubs: Hubs, chips: Ints) -> tuple[Messages, Ints, Ints]:
    """A message for each pair with bytes in `hubs`. Also the cells that have any, and the message of each."""
    cells = np.flatnonzero(hubs.sizes)
    hub = hubs.hubs["cell"].searchsorted(cells, "right") - 1
    row, column = np.divmod(cells - hubs.hubs["cell"][hub], hubs.hubs["columns"][hub])
    sources = hubs.rows["member"][hubs.hubs["row"][hub] + row].astype(np.int64)
    targets = hubs.columns["member"][hubs.hubs["column"][hub] + column]
    pairs, owners = np.unique(sources * len(chips) + targets, return_inverse=True)
    sizes = np.ceil(np.bincount(owners, hubs.sizes[cells])).astype(np.int64)
    return Messages(chips[pairs // len(chips)], chips[pairs % len(chips)], sizes), cells, owners


def rerouted_hubs(hubs: Hubs, chips: Ints, old: Topology, new: Symmetry) -> tuple[Hubs, Hubs, Floats]:
    """Move the messages whose routes differ on the `new` pod to further hubs.

    Returns all the hubs, the old ones with just the bytes that left them, and the bytes that each link gains.
    """
    (messages, cells, owners), builder = messages_in(hubs, chips), HubBuilder(new, chips)
    has_moved = np.zeros(len(messages.sizes), bool)
    for batch in ring_batches(old, messages.sources, BATCH):
        ends = messages.sources[batch], messages.targets[batch]
        moving = batch[old.routes(*ends).in_order().differ_from(new.topology.routes(*ends).in_order())]
        if len(moving):
            has_moved[moving] = True
            builder.add(Messages(*(column[moving] for column in messages)))
    kept = hubs.sizes.copy()
    kept[cells[has_moved[owners]]] = 0
    builder.batches.insert(0, hubs._replace(sizes=kept))
    return builder.finish(), hubs._replace(sizes=hubs.sizes - kept), builder.links.bytes.astype(float)
