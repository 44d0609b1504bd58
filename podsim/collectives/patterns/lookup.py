"""From a transfer to its pattern."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

from podsim.collectives.catalogue import ALGORITHMS, CHOOSERS
from podsim.collectives.choosing.auto import Chooser
from podsim.collectives.groups.group import Group
from podsim.collectives.patterns.pattern import Pattern
from podsim.collectives.patterns.real_chips import Crossing
from podsim.collectives.proof import ScheduleError, check, check_form, is_quick_to_check
from podsim.collectives.schedule import AnyKind, Schedule
from podsim.inputs.errors import InputError, at
from podsim.network import Topology
from podsim.program import Exchange, Groups, Permutation, Transfer
from podsim.program.transfers import GroupTransfer, Injection

if TYPE_CHECKING:
    from podsim.collectives.msccl.scheduling import MscclSchedule


class Patterns:
    """Equal transfers share a pattern, so a layer costs the same however often it appears."""

    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self._groups: dict[tuple[Groups, int], Group] = {}
        self._files: dict[Hashable, MscclSchedule] = {}
        # Each transfer is kept beside its pattern, as its key may hold the id of its matrix.
        self._known: dict[Hashable, tuple[Transfer, Pattern | None]] = {}
        self._crossings: dict[int, tuple[object, Crossing | None]] = {}

    def of(self, transfer: Transfer) -> Pattern | None:
        """The transfer's pattern, or None if it has nothing to send."""
        if transfer.key not in self._known:
            if transfer.is_empty:
                return None
            with at(*transfer.place):
                self._known[transfer.key] = transfer, self._make(transfer)
        return self._known[transfer.key][1]

    def group(self, groups: Groups, root: int = 0) -> Group:
        if (groups, root) not in self._groups:
            made = self.group(groups).rooted_at(root) if root else Group(self.topology, groups.grid)
            self._groups[groups, root] = made
        return self._groups[groups, root]

    def schedule(self, transfer: GroupTransfer) -> tuple[Schedule, str]:
        """A transfer's schedule, to be replayed, and the name of the algorithm that made it."""
        if isinstance(transfer.algorithm, Path):
            self._file(transfer.algorithm, transfer).check_playable()
        elif transfer.algorithm in CHOOSERS and (pattern := self.of(transfer)):
            transfer = replace(transfer, algorithm=pattern.algorithm)
        return self._schedule(transfer)

    def _schedule(self, transfer: GroupTransfer) -> tuple[Schedule, str]:
        kind = cast(AnyKind, transfer.kind)
        size = transfer.even_size if isinstance(transfer, Exchange) else transfer.size
        if isinstance(transfer.algorithm, Path):
            return self._file(transfer.algorithm, transfer).of_size(size), transfer.algorithm.name
        name, group = transfer.algorithm, self.group(transfer.groups, transfer.root)
        schedule = ALGORITHMS[name].build(kind, size, group)
        if not ALGORITHMS.is_built_in(name):
            _prove(name, schedule, kind, size, group)
        return schedule, name

    def _file(self, path: Path, transfer: GroupTransfer) -> MscclSchedule:
        from podsim.collectives.msccl.scheduling import MscclSchedule

        key = path, cast(AnyKind, transfer.kind), transfer.groups.size, transfer.root
        if key not in self._files:
            with at("algorithm"):
                self._files[key] = MscclSchedule(*key)
        return self._files[key]

    def _make(self, transfer: Transfer) -> Pattern | None:
        # Numba is slow to import, and a run that only computes has no need of it.
        from podsim.collectives.patterns.injection import Injected
        from podsim.collectives.patterns.permutation import Permuted, crossing_of

        match transfer:
            case GroupTransfer():
                return self._by_algorithm(transfer)
            case Injection():
                return Injected(self.topology, transfer)
            case Permutation():
                concurrent = transfer.concurrent or (transfer,)
                if id(concurrent) not in self._crossings:
                    self._crossings[id(concurrent)] = concurrent, crossing_of(self.topology, concurrent)
                return Permuted(self.topology, transfer, self._crossings[id(concurrent)][1])
        raise TypeError(f"no pattern is known for a {type(transfer).__name__}")

    def _by_algorithm(self, transfer: GroupTransfer) -> Pattern | None:
        from podsim.collectives.patterns.exchange import ExchangePattern
        from podsim.collectives.patterns.relayed import Relayed, relayed
        from podsim.collectives.patterns.scheduled import Scheduled

        match transfer:
            # A message costs nothing but its bytes, so `auto` has little to gain from relays.
            case Exchange(algorithm="auto" | "direct"):
                return ExchangePattern(self.topology, transfer)
            case GroupTransfer() if transfer.algorithm in CHOOSERS:
                return self._choose(transfer)
            case Exchange(algorithm=Path()):
                return Relayed(self.topology, transfer.groups.members, *self._schedule(transfer))
            case Exchange():
                return relayed(self.topology, transfer, *self._schedule(transfer))
        return Scheduled(self.topology, transfer.groups.members, *self._schedule(transfer))

    def _choose(self, transfer: GroupTransfer) -> Pattern | None:
        def build(name: str) -> Pattern | None:
            return self._by_algorithm(replace(transfer, algorithm=name))

        group = self.group(transfer.groups, transfer.root)
        chooser = Chooser(cast(AnyKind, transfer.kind), transfer.size, group, build)
        return chooser.best() if transfer.algorithm == "best" else chooser.auto()


def _prove(name: str, schedule: Schedule, kind: AnyKind, size: int, group: Group) -> None:
    """Refuse a user's schedule that is not the collective that it stands for."""
    remedy = ""
    try:
        check_form(kind, schedule, size, group.size)
        remedy = "; correct it or, to time any messages at all, register it with `prove=False`"
        if ALGORITHMS[name].prove and is_quick_to_check(schedule, group.size):
            check(kind, schedule, size, group.size, group.root)
    except ScheduleError as error:
        raise InputError(f"the algorithm {name!r} is faulty: {error}{remedy}") from None
