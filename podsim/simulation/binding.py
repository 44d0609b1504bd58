"""Binding a program to a network: each operation's routed traffic, found once and kept."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.clock import TICKS
from podsim.collectives.patterns.lookup import Patterns
from podsim.collectives.patterns.pattern import Pattern, routed
from podsim.cost.bounds import Demand, duration
from podsim.fabric import LinkModel
from podsim.inputs.errors import InputError, at
from podsim.network import Topology
from podsim.network.faults.states import FaultTimes
from podsim.network.symmetry import Symmetry
from podsim.network.traffic.demand import Traffic, hbm_traffic
from podsim.program import Operation, Transfer, Visit, Work
from podsim.program.transfers import Injection
from podsim.service import ORDINARY
from podsim.simulation.folding import find_folding
from podsim.simulation.hbm import HbmContention


@dataclass(frozen=True, eq=False)
class RoutedTransfer:
    """An operation's traffic, and the ranks of its members. Work is a transfer through HBM alone."""

    traffic: Traffic
    ranks: list[int]
    demand: Demand | None = None

    @cached_property
    def member_of(self) -> dict[int, int]:
        return {rank: member for member, rank in enumerate(self.ranks)}


class Binding:
    """`visits` lists all that the chips will run, or is None if that is not known beforehand."""

    def __init__(
        self, patterns: Patterns, model: LinkModel, visits: Sequence[Visit] | None, can_fold: bool, fold: bool
    ) -> None:
        self.patterns, self.model, self.topology = patterns, model, patterns.topology
        self.visits, self._knows_program = visits or (), visits is not None
        self._check_size((op, runs) for op, runs, _ in visits or ())
        self.faults: FaultTimes | None = None
        self.routed_on: Topology | None = None
        """See `Traffic`."""
        self.durations: dict[Work, Ints] = {}
        self._traffic: dict[object, RoutedTransfer | None] = {}
        self._routed: dict[Operation, RoutedTransfer | None] = {}
        self.hbm = HbmContention(self.topology, visits)
        self.folding = Symmetry.none(self.topology)
        if can_fold and visits:
            self.folding = find_folding(patterns, visits, self.duration)
        self.symmetry = self.folding if fold else Symmetry.none(self.topology)

    def on(self, pod: Topology) -> Self:
        """The same program on the pod as timed faults have left it."""
        other = copy(self)
        other.patterns, other.topology, other.routed_on = Patterns(pod), pod, pod
        other.symmetry = other.folding = Symmetry.none(pod)
        other._traffic, other._routed = {}, {}
        return other

    def take(self, faults: FaultTimes) -> None:
        """Before anything is routed. Timed faults set chips and links apart."""
        self.faults = faults
        self.symmetry = self.folding = Symmetry.none(self.topology)

    def of(self, op: Work | Transfer) -> RoutedTransfer | None:
        """None if it has no traffic, or only some through HBM that nothing else can slow."""
        if op not in self._routed:
            self._routed[op] = self._kernel(op) if isinstance(op, Work) else self._transfer(op)
        return self._routed[op]

    def demand(self, transfer: Transfer) -> Demand | None:
        found = self.of(transfer)
        return found.demand if found else None

    def duration(self, work: Work) -> Ints:
        if work not in self.durations:
            self.durations[work] = duration(work, self.topology)
        return self.durations[work]

    def _transfer(self, transfer: Transfer) -> RoutedTransfer | None:
        pattern = self.patterns.of(transfer)
        key = pattern, transfer.time_scale, transfer.service
        if pattern and key not in self._traffic:
            if isinstance(transfer, Injection) and not self.model.has_packets:
                raise InputError("synthetic traffic needs packets; add `link_model: packet`", *transfer.place)
            if not self._knows_program:
                self._check_size([(transfer, 1)])
            with at(*transfer.place):
                self._traffic[key] = self._route(pattern, transfer)
        return self._traffic[key] if pattern else None

    def _check_size(self, runs_of: Iterable[tuple[Operation, int]]) -> None:
        def link_bytes() -> Iterator[int]:
            totals: dict[Pattern, int] = {}
            for op, runs in runs_of:
                if isinstance(op, Transfer) and (pattern := self.patterns.of(op)):
                    if pattern not in totals:
                        loads = pattern.loads(Symmetry.none(self.topology))()
                        totals[pattern] = int(loads.bytes.sum(dtype=float))
                    yield runs * totals[pattern]

        # A model with no limit never asks, so nothing is counted for it.
        self.model.check_size(link_bytes())

    def _route(self, pattern: Pattern, transfer: Transfer) -> RoutedTransfer | None:
        from podsim.cost.survey import survey

        traffic = routed(pattern, self.symmetry, self.folding, bool(self.model.dense_tolerance))
        if not traffic:
            return None
        traffic = traffic if transfer.time_scale == 1 else traffic.scaled(transfer.time_scale)
        traffic = replace(traffic, service=transfer.service, routed_on=self.routed_on)
        if transfer.service != ORDINARY:
            self.model.check_service(traffic)
        return RoutedTransfer(
            traffic, self.symmetry.chips[traffic.chips].tolist(), survey(traffic, self.symmetry)
        )

    def _kernel(self, work: Work) -> RoutedTransfer | None:
        # Packets share no HBM, and give work its time at its start, before they know of any fault.
        if not self.hbm.involves(work) or (self.faults and self.model.has_packets):
            return None
        ranks = np.sort(self.symmetry.representatives_in(work.chips))
        sizes, ticks = (_on(ranks, each) for each in (work.hbm_bytes, self.duration(work)))
        busy = (sizes > 0) & (ticks > 0)
        key = ranks[busy].tobytes(), sizes[busy].tobytes(), ticks[busy].tobytes()
        if busy.any() and key not in self._traffic:
            chips = self.symmetry.chip_classes[ranks[busy]]
            self._traffic[key] = RoutedTransfer(
                hbm_traffic(chips, sizes[busy], ticks[busy] / TICKS), ranks[busy].tolist()
            )
        return self._traffic.get(key)


def _on(ranks: Ints, values: float | Floats | Ints) -> Floats:
    """The values for `ranks`, from one for all chips or one for each."""
    return np.take(values, ranks).astype(float) if np.ndim(values) else np.full(len(ranks), values, float)
