"""Binding programs to a network: how far the pod folds, and each operation's traffic."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.clock import TICKS
from podsim.collectives.pattern import Pattern, routed
from podsim.collectives.patterns import Patterns
from podsim.cost.bounds import Demand, duration
from podsim.fabric import LinkModel
from podsim.inputs.errors import InputError, at
from podsim.network import Topology
from podsim.network.symmetry import Symmetry
from podsim.network.traffic import MOST_HBM_PASSES, Traffic, hbm_traffic
from podsim.program import Operation, Transfer, Visit, Work
from podsim.program.transfers import Injection


@dataclass(frozen=True, eq=False)
class Bound:
    """An operation's traffic, and the representatives that are its members."""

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
        self.durations: dict[Work, Ints] = {}
        self._traffic: dict[object, Bound | None] = {}
        self._bound: dict[Operation, Bound | None] = {}
        self._contenders, self.shares_hbm = self._hbm_contenders(visits)
        self.folding = self._find_symmetry(visits) if can_fold and visits else Symmetry.none(self.topology)
        self.symmetry = self.folding if fold else Symmetry.none(self.topology)

    def of(self, op: Work | Transfer) -> Bound | None:
        """None if it has no traffic, or only some through HBM that nothing else can slow."""
        if op not in self._bound:
            self._bound[op] = self._kernel(op) if isinstance(op, Work) else self._transfer(op)
        return self._bound[op]

    def demand(self, transfer: Transfer) -> Demand | None:
        bound = self.of(transfer)
        return bound.demand if bound else None

    def duration(self, work: Work) -> Ints:
        if work not in self.durations:
            self.durations[work] = duration(work, self.topology)
        return self.durations[work]

    def _transfer(self, transfer: Transfer) -> Bound | None:
        pattern = self.patterns.of(transfer)
        if pattern and pattern not in self._traffic:
            if isinstance(transfer, Injection) and not self.model.has_packets:
                raise InputError("synthetic traffic needs packets; add `link_model: packet`", *transfer.place)
            if not self._knows_program:
                self._check_size([(transfer, 1)])
            with at(*transfer.place):
                self._traffic[pattern] = self._route(pattern)
        return self._traffic[pattern] if pattern else None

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

    def _route(self, pattern: Pattern) -> Bound | None:
        from podsim.cost.survey import survey

        traffic = routed(pattern, self.symmetry, self.folding, bool(self.model.dense_tolerance))
        if not traffic:
            return None
        return Bound(traffic, self.symmetry.chips[traffic.chips].tolist(), survey(traffic, self.symmetry))

    def _kernel(self, work: Work) -> Bound | None:
        if not self.shares_hbm or not (self._contenders is None or work in self._contenders):
            return None
        ranks = np.sort(self.symmetry.representatives_in(work.chips))
        sizes, ticks = (_on(ranks, each) for each in (work.hbm_bytes, self.duration(work)))
        busy = (sizes > 0) & (ticks > 0)
        key = ranks[busy].tobytes(), sizes[busy].tobytes(), ticks[busy].tobytes()
        if busy.any() and key not in self._traffic:
            chips = self.symmetry.chip_classes[ranks[busy]]
            self._traffic[key] = Bound(
                hbm_traffic(chips, sizes[busy], ticks[busy] / TICKS), ranks[busy].tolist()
            )
        return self._traffic.get(key)

    def _hbm_contenders(self, visits: Sequence[Visit] | None) -> tuple[set[Work] | None, bool]:
        """The work that may find HBM short, and whether anything may. The rest need not be tracked."""
        chip = self.topology.chip
        if chip is None or visits is None:
            return None, chip is not None
        rates = {op: _hbm_rate(op) for op, _, overlaps in visits if overlaps and isinstance(op, Work)}
        highest: dict[str, float] = defaultdict(float)
        for work, rate in rates.items():
            highest[work.unit] = max(highest[work.unit], rate)
        links = _most_link_rate(self.topology) if any(isinstance(op, Transfer) for op, *_ in visits) else 0.0
        spare = chip.hbm.rate - sum(MOST_HBM_PASSES) * links
        others = {unit: sum(highest.values()) - own for unit, own in highest.items()}
        contenders = {work for work, rate in rates.items() if rate and rate + others[work.unit] > spare}
        return contenders, bool(contenders) or spare < 0

    def _find_symmetry(self, visits: Sequence[Visit]) -> Symmetry:
        topology, ops = self.topology, list(dict.fromkeys(op for op, *_ in visits))
        transfers = [op for op in ops if isinstance(op, Transfer) and not op.is_empty]
        if transfers and not topology.is_uniform:
            return Symmetry.none(topology)
        # Anything that sets chips apart, as values by rank. Sets of chips come last, as there may be many.
        works = [op for op in ops if isinstance(op, Work)]
        values = [each for op in works for each in (self.duration(op), op.hbm_bytes) if np.ndim(each)]
        subsets = [op.chips for op in ops if op.chips is not None]
        by_key = {transfer.key: transfer for transfer in transfers}.values()

        def keeps_program(shift: Ints) -> bool:
            patterns = map(self.patterns.of, by_key)
            return (
                all(np.array_equal(np.take(each, shift), each) for each in values)
                and all(np.array_equal(np.sort(shift[ranks]), np.sort(ranks)) for ranks in subsets)
                and all(pattern.is_kept_by(shift) for pattern in patterns if pattern)
            )

        with_hosts = topology.slices > 1 or any(work.unit == "host" for work in works)
        return Symmetry.find(topology, keeps_program, with_hosts)


def _on(ranks: Ints, values: float | Floats | Ints) -> Floats:
    """The values for `ranks`, from one for all chips or one for each."""
    return np.take(values, ranks).astype(float) if np.ndim(values) else np.full(len(ranks), values, float)


def _hbm_rate(work: Work) -> float:
    """The most bytes a second that it moves on any chip, a little rounded up."""
    if isinstance(work.seconds, float) and not isinstance(work.hbm_bytes, np.ndarray):
        return 1.001 * work.hbm_bytes / work.seconds if work.seconds else 0.0
    return 1.001 * float(np.max(work.hbm_bytes / np.where(np.greater(work.seconds, 0), work.seconds, np.inf)))


def _most_link_rate(topology: Topology) -> float:
    """The most bytes a second that any chip can send, and receive."""
    wiring = topology.wiring
    return float(np.add.reduceat(wiring.bandwidth, wiring.first[:-1])[: topology.chips].max())
