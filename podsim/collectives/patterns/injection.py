"""The pattern of synthetic traffic: messages at random times, for a link model with packets."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from podsim.arrays import Floats, Ints, starts_of
from podsim.clock import TICKS, ticks
from podsim.collectives.patterns.limits import check_traffic
from podsim.collectives.patterns.real_chips import Losses
from podsim.inputs.errors import InputError
from podsim.network import Loads, Routes, Topology
from podsim.network.symmetry import Symmetry
from podsim.network.topology import Transform
from podsim.network.traffic.demand import Stream, Traffic
from podsim.program.transfers import Injection

MAX_MESSAGES = 32_000_000
BATCH = 2**16  # Messages whose offsets are found at a time, which bounds the temporary arrays.
GROWTH = 0.05  # A chip is saturated if its latency grows by this share of the time that passes.


class Injected:
    """See `Pattern` for the methods. In each slot of time, each chip makes a message with one probability."""

    algorithm, messages = "", None

    def __init__(self, topology: Topology, injection: Injection) -> None:
        self.topology, self.injection, self.chips = topology, injection, injection.ranks
        self.is_shared = topology.router.is_uniform and topology.slices == 1
        # A slot is one message's time on a link, or a part of it if a chip injects more than a link can take.
        parts = max(1, int(np.ceil(injection.load)))
        self.slot_time = injection.size / topology.fastest_chip_link * TICKS / parts
        self.slot_count, self.chance = int(ticks(injection.duration) / self.slot_time), injection.load / parts
        expected = self.slot_count * self.chance * len(self.chips)
        if self.slot_count >= 2**32:
            raise InputError(
                "that is over 4 billion times a message's time on a link; shorten it", "duration"
            )
        if not 1 <= expected <= MAX_MESSAGES:
            remedy = "lengthen" if expected < 1 else f"the limit is {MAX_MESSAGES:,}, so shorten"
            raise InputError(f"this would make about {expected:,.0f} messages; {remedy} it", "duration")

    def is_kept_by(self, transform: Transform) -> bool:
        return False

    def loads(self, symmetry: Symmetry) -> Callable[[], Loads]:
        """The loads are right only in total, as chips share routes. The link model counts each link's."""
        routes, choices = self._routes
        uses = np.bincount(choices, minlength=len(routes.starts) - 1).repeat(np.diff(routes.starts))
        return lambda: Loads(routes.links, uses * self.injection.size)

    def losses(self, symmetry: Symmetry) -> Losses:
        return Losses()

    def traffic(self, symmetry: Symmetry) -> Traffic:
        starts, slots, targets, _ = self._messages
        routes, choices = self._routes
        duration = ticks(self.injection.duration)
        size, ports = self.injection.size, self._ports()
        stream = Stream(
            starts, slots, targets, choices, routes, size, self.slot_time, duration, ports, self.is_shared
        )
        return Traffic.without_pieces(self.chips, stream=stream)

    def figures(self, latencies: Floats) -> dict[str, Any]:
        """The throughput and the latency after the warm-up, from each message's latency in ticks."""
        starts, slots, _, to_self = self._messages
        start, stop = ticks(self.injection.warm_up) / self.slot_time, self.slot_count
        # Counting arrivals by their wait, not their latency, spares a short run the time to fill the links.
        waits = (latencies - self._least_latencies) / np.float32(self.slot_time)
        arrivals = slots + waits
        arrived = np.count_nonzero((start <= arrivals) & (arrivals < stop)) + to_self * (stop - start) / stop
        accepted = arrived / len(self.chips) / (stop - start) * self.injection.load / self.chance
        figures: dict[str, Any] = {"load": self.injection.load, "accepted": float(accepted)}
        if len(seconds := latencies[slots >= start] / np.float32(TICKS)):
            p50, p99, most = np.quantile(seconds, [0.5, 0.99, 1]).tolist()
            figures |= {"mean_latency_s": float(seconds.mean(dtype=float)), "p50_latency_s": p50}
            figures |= {"p99_latency_s": p99, "max_latency_s": most}
        growth = _growth(starts, slots, waits, start, stop)
        return figures | {"saturated": bool(growth > GROWTH)}

    def _ports(self) -> Floats:
        """As in BookSim, a chip takes messages in no faster than it can make them. A hot spot is faster."""
        targets = self.injection.targets
        chosen = np.bincount(self.chips.searchsorted(targets.ravel()), minlength=len(self.chips))
        return np.asarray((chosen * len(self.chips) / targets.size).clip(1))

    @cached_property
    def _messages(self) -> tuple[Ints, Ints, Ints, int]:
        """Each chip's first message, each message's slot and target, and the count that stay on a chip."""
        random, own = np.random.default_rng(self.injection.seed), []
        choices = np.broadcast_to(self.injection.targets, (len(self.chips), self.injection.targets.shape[1]))
        made = random.binomial(self.slot_count, self.chance, len(self.chips))
        for chip, count, targets in zip(self.chips, made, choices, strict=True):
            slots = np.sort(random.choice(self.slot_count, count, replace=False, shuffle=False))
            drawn = targets[random.integers(len(targets), size=count)]
            own.append(np.stack([slots, drawn]).astype(np.uint32)[:, drawn != chip])
        slots, targets = np.concatenate(own, axis=1)
        starts = starts_of(np.array([each.shape[1] for each in own]))
        return starts, slots, targets.view(np.int32), int(made.sum() - len(slots))

    @property
    def _least_latencies(self) -> Floats:
        routes, choices = self._routes
        so_far = np.append(0, np.cumsum(self.topology.wiring.latency[routes.links] * TICKS))
        return np.asarray(np.diff(so_far[routes.starts]).astype(np.float32)[choices])

    @cached_property
    def _routes(self) -> tuple[Routes, Ints]:
        """Some routes, and the one that each message takes. Pairs that see the network alike share theirs."""
        starts, _, targets, _ = self._messages
        sources = self.chips.astype(np.int32).repeat(np.diff(starts))
        topology, keys = self.topology, np.empty(len(sources), np.int64)
        for start in range(0, len(keys), BATCH):
            ends = sources[start : start + BATCH].astype(np.int64), targets[start : start + BATCH]
            keys[start : start + BATCH] = (
                topology.offsets(*ends) if self.is_shared else ends[0] * topology.chips + ends[1]
            )
        examples, pairs = _distinct(keys)
        sources, targets = sources[examples].astype(np.int64), targets[examples].astype(np.int64)
        few = slice(None, None, 1 + len(examples) // 300)
        check_traffic(hops=len(topology.routes(sources[few], targets[few]).links) * few.step)
        routes = topology.routes(sources, targets).in_order()
        random = np.random.default_rng(self.injection.seed)
        turns = random.integers(2**31 - 1, size=len(pairs), dtype=np.int32)
        return routes, routes.first.astype(np.int32)[pairs] + turns % routes.counts.astype(np.int32)[pairs]


def _distinct(keys: Ints) -> tuple[Ints, Ints]:
    """The place of one of each distinct key, and each key's number among those."""
    if keys.max(initial=0) > 4 * len(keys) + 2**20:
        _, examples, numbers = np.unique(keys, return_index=True, return_inverse=True)
        return examples, numbers
    places = np.full(keys.max(initial=0) + 1, -1, np.int32)  # Sorting would take longer than the simulation.
    places[keys] = np.arange(len(keys), dtype=np.int32)
    return places[places >= 0], (np.cumsum(places >= 0, dtype=np.int32) - 1)[keys]


def _growth(starts: Ints, slots: Ints, waits: Floats, start: float, stop: float) -> float:
    """The fastest that any chip's waits rise, from the first third of the time to the last."""
    third, most = (stop - start) / 3, 0.0
    for low, high in pairwise(starts):
        edges = slots[low:high].searchsorted(np.ceil([start, start + third, stop - third]).astype(np.uint32))
        early, late = waits[low + edges[0] : low + edges[1]], waits[low + edges[2] : high]
        if min(len(early), len(late)) >= 20:
            most = max(most, float(late.mean(dtype=float) - early.mean(dtype=float)) / (2 * third))
    return most
