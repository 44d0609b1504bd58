"""What a plan will cost on the links, before its messages are known, and which chips it should use first."""

import math
from functools import cache

import numpy as np

from podsim.arrays import Floats, Ints, scattered
from podsim.clock import TICKS
from podsim.cost.bounds import launch
from podsim.cost.loads import link_loads, link_seconds
from podsim.network import Messages
from podsim.workloads.embedding.costs.model import StepModel

PROBE_BYTES = 2**30  # What one owner exchanges with all senders, so that even a small share is many bytes.
MOST_LOADS = 2**24  # Pairs of an owner and a link whose load is kept, at 8 bytes each.
EVEN_MESSAGES = 2**18  # Where that leaves owners out, so many stand for an exchange among all the chips.
SIZE_STEP = 16  # All-reduces are simulated at powers of this many bytes, and interpolated between them.


class LinkCosts:
    """An owner exchanges bytes with every sender, in proportion to that sender's samples.

    `order` lists the chips so that the first few, however many, share links as little as they can as owners.
    `inward[m]` is what owner m in that order adds to the busiest link, in seconds for each byte that it gets.
    `outward` is the same for the bytes that it sends. `delays` has, by chip, the launch and the latency of an
    exchange with its furthest sender.
    """

    def __init__(self, model: StepModel) -> None:
        self.model, chips = model, model.job.chips
        self._shares = np.rint(PROBE_BYTES * (model.job.samples / model.job.samples.sum())).astype(np.int64)
        self._all_reduce = cache(self._simulated_all_reduce)
        # On a large pod only some chips are put in order. The others follow, scattered.
        self.order, senders = scattered(chips), np.arange(chips)
        ordered = self.order[: max(1, MOST_LOADS // (2 * len(model.context.topology.wiring) + 1))]
        loads = np.array([self._seconds(senders, np.full(chips, owner)) for owner in ordered])
        best_first = _least_overlapping(loads.reshape(len(loads), -1))
        loads, ordered[:] = loads[best_first], ordered[best_first]
        self.delays = self._delays(ordered)
        counts = np.arange(len(ordered) + 1)
        busiest = np.vstack([np.zeros(2), np.cumsum(loads, axis=0, out=loads).max(axis=2, initial=0)])
        if len(ordered) < chips:
            counts = np.append(counts, chips)
            busiest = np.vstack([busiest, np.maximum(busiest[-1], self._even())])
        self.inward, self.outward = (
            np.diff(np.interp(np.arange(chips + 1), counts, each)) for each in busiest.T
        )

    def exchange(self, sizes: Floats) -> tuple[float, float]:
        """The seconds for owners to get so many bytes each, and to send them, if the busiest come first."""
        if self.model.job.padded:
            return (float(sizes.max() * self.outward.sum()),) * 2
        descending = np.sort(sizes)[::-1]
        return float(descending @ self.inward), float(descending @ self.outward)

    def all_reduce(self, size: float) -> float:
        if size < 1:
            return 0.0
        below = SIZE_STEP ** int(math.log(size, SIZE_STEP))
        low, high = self._all_reduce(below), self._all_reduce(below * SIZE_STEP)
        return float(low + (high - low) * (size / below - 1) / (SIZE_STEP - 1))

    def _simulated_all_reduce(self, size: int) -> float:
        model = self.model.scratch()
        return model.simulated(
            (model.context.collective("all_reduce", size, model.context.group(), "probe"),)
        )

    def _delays(self, owners: Ints) -> Floats:
        """In proportion to hops. Those of the other chips are taken to be as long as the first chip's."""
        topology, ranks = self.model.context.topology, self.model.context.ranks
        hops = np.array([topology.hops(int(ranks[owner]), ranks).max() for owner in (0, *owners)])
        fixed, delays = launch(topology) / TICKS, np.full(len(ranks), self.model.transfer_delay)
        delays[owners] = fixed + (delays[owners] - fixed) * hops[1:] / max(1, hops[0])
        return delays

    def _even(self) -> Floats:
        """The busiest link's seconds if every chip is an owner. Each sender stands in for many."""
        chips = self.model.job.chips
        senders, shifts = np.arange(chips), scattered(chips)[1 : 2 + EVEN_MESSAGES // chips]
        loads = self._seconds(np.tile(senders, len(shifts)), ((senders + shifts[:, None]) % chips).ravel())
        return np.asarray(loads.max(axis=1) * (chips - 1) / len(shifts))

    def _seconds(self, senders: Ints, owners: Ints) -> Floats:
        """By [inward or outward, link], the seconds that these pairs need for each byte of an owner."""
        topology, ranks = self.model.context.topology, self.model.context.ranks
        seconds, apart = np.zeros((2, len(topology.wiring))), np.flatnonzero(senders != owners)
        ends, sizes = (ranks[senders[apart]], ranks[owners[apart]]), self._shares[senders[apart]]
        for row, (sources, targets) in zip(seconds, (ends, ends[::-1]), strict=True):
            loads = link_loads(topology, [Messages(sources, targets, sizes)] if len(apart) else [])
            row[loads.links] = link_seconds(topology, loads) / PROBE_BYTES
        return seconds


def _least_overlapping(loads: Floats) -> list[int]:
    """The rows of `loads`, taking each time the one that adds least to the sum of squared link loads."""
    # Whole numbers add up exactly, so that ties fall the same way on every machine.
    rounded = np.rint(loads * (2**12 / loads.max(initial=1e-300)))
    overlaps = rounded @ rounded.T
    added, order = overlaps.diagonal().copy(), []
    for _ in loads:
        order.append(best := int(added.argmin()))
        added += 2 * overlaps[best]
        added[best] = np.inf
    return order
