"""The chips and links that one chip's part in a transfer depends on."""

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.clock import TICKS
from podsim.network.traffic.message_set import MessageSet, joined
from podsim.results.explain.rows import RowRun
from podsim.results.explain.senders import Senders
from podsim.simulation.history import Record, Span

_EVERY_CHIP_NEEDS_ALL = ("all_reduce", "all_gather", "reduce_scatter")


class Peers:
    def __init__(self, senders: Senders) -> None:
        self.senders, self.history, self.topology = senders, senders.history, senders.topology
        self._chips: dict[tuple[int, int], Ints] = {}
        self._links: dict[tuple[int, int], Ints] = {}

    def starts(self, run: RowRun) -> tuple[Ints, Ints]:
        """The chips whose data a run needs, with its own, and when each started."""
        span = self.history.spans[run.span]
        chips = self._chips_of(span, run.chip) if len(span.starts) > 1 else np.array([run.chip])
        return chips, span.times_on(chips)[0] + run.shift

    def last_heard(self, run: RowRun) -> tuple[int, int]:
        """Among the peers that start before `run` ends, the last to be heard from, and its start."""
        chips, starts = self.starts(run)
        delays = self._delays(self.history.records[self.history.spans[run.span].record], run.chip, chips)
        heard = np.where(starts < run.end, starts - run.start + delays, -np.inf)
        last = np.flatnonzero(heard == heard.max())
        start = int(starts[last].max())
        return run.chip if start == run.start else int(chips[last[starts[last] == start]].min()), start

    def links(self, record: Record, chip: int) -> Ints:
        if (key := (id(record.loads), chip)) not in self._links:
            links, sent = record.links, self._sent(record)
            if sent and not self.senders.obstacle and sent.count > 1:
                if not _is_relayed(record, sent):
                    own = sent.of_chip(chip)
                else:
                    own = joined(
                        list(sent.batches(group=sent.locate(chip)[0])) if len(sent.members) > 1 else []
                    )
                if len(own.sizes):
                    routes = self.topology.routes(own.sources, own.targets).in_order()
                    links = links[np.isin(links, routes.links)]
            self._links[key] = links
        return self._links[key]

    def _chips_of(self, span: Span, chip: int) -> Ints:
        record = self.history.records[span.record]
        if not (sent := self._sent(record)):
            return np.arange(self.topology.chips) if span.chips is None else span.chips
        if (key := (id(sent), chip)) not in self._chips:
            group, index = sent.locate(chip)
            if record.kind in _EVERY_CHIP_NEEDS_ALL or sent.shifts is not None:
                self._chips[key] = sent.members[group]
            elif _is_relayed(record, sent):
                self._chips[key] = sent.members[group, _upstream(sent, index)]
            else:
                self._chips[key] = np.union1d(sent.of_chip(chip).sources, [chip])
        return self._chips[key]

    def _delays(self, record: Record, chip: int, peers: Ints) -> Floats | int:
        """The latency from each of `peers` to a chip, where they send straight to it."""
        sent, others = self._sent(record), peers != chip
        if not sent or _is_relayed(record, sent) or self.senders.obstacle or len(peers) < 3:
            return 0
        routes = self.topology.routes(peers[others], np.full(others.sum(), chip)).in_order()
        by_route = np.add.reduceat(self.topology.wiring.latency[routes.links], routes.starts[:-1])
        delays = np.zeros(len(peers))
        delays[others] = np.rint(np.maximum.reduceat(by_route, routes.first) * TICKS)
        return delays

    def _sent(self, record: Record) -> MessageSet | None:
        return None if record.sent is None else self.history.sent[record.sent]


def _is_relayed(record: Record, sent: MessageSet) -> bool:
    """Whether it is a collective whose chips pass on what they receive."""
    return sent.matrix is None and "group_size" in record.detail


def _upstream(sent: MessageSet, index: int) -> Ints:
    """The indices from which pieces can be passed on to `index`."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order

    assert sent.pairs is not None
    (sources, targets, _), chips = sent.pairs, sent.members.shape[1]
    backwards = csr_array((np.ones(len(sources)), (targets, sources)), (chips, chips))
    return np.asarray(breadth_first_order(backwards, index, return_predecessors=False))
