"""What held up one run of an operation on one chip."""

from typing import NamedTuple

import numpy as np

from podsim.arrays import NONE, Floats, Ints
from podsim.clock import TICKS
from podsim.cost.bounds import launch
from podsim.network.faults.states import FaultTimes, lost
from podsim.results.explain.peers import Peers
from podsim.results.explain.rows import RowRun
from podsim.results.explain.senders import Senders
from podsim.simulation.history import LINKS, Hold, Record

ARRAYS, VECTOR, COMPUTE, HBM = "arrays", "vector unit", "compute", "HBM"
LINK, LATENCY, OVERHEADS, LATE, WAIT = "link", "latency", "overheads", "late chip", "wait"
BUFFERS, OFFERED = "buffers", "offered load"
OTHER_LINKS, FAULT = "other links", "fault"

_BINDS = {"mxu": ARRAYS, "vector": VECTOR, "hbm": HBM, "vmem": HBM, "launch": LATENCY}
_UNITS = {"sparsecore": "SparseCore", "host": "host", "cpu": "CPU", "offload": "PCIe", "reload": "PCIe"}
_MEMORY_BOUND = 0.8  # Work that does not say what bounds it is bound by HBM if its bytes take this share.
_ROUNDING = 1e-3  # Shards are timed a little padded, and the ends of a stretch are a few hops apart.
_NOTABLE_WAIT = 0.05  # As a share of the transfer that is waited for.


class Bottleneck(NamedTuple):
    """The link that limited a transfer, and the shares of that time in which it did something else."""

    link: int
    lent: float
    """The share in which the link carried other operations' bytes."""
    idle: float
    waits_on: str
    """What most of the idle time went to."""


class Verdict(NamedTuple):
    """The operation held the run up for `ticks` before it ended, from when the chip `leader` started it."""

    ticks: int
    leader: int
    limit: str
    bottleneck: Bottleneck | None = None
    waited: int = 0
    """How long most of its group had then waited for the leader."""
    link: int = NONE
    """The link that held it longest, whatever its limit."""


class Limits:
    """Finds what limited each operation, from the link model's record of holds or else by inference."""

    def __init__(self, senders: Senders) -> None:
        self.peers, self.use = Peers(senders), senders.use
        self.history, self.topology = senders.history, senders.topology
        self.faults = FaultTimes(self.topology)
        self._verdicts: dict[tuple[int, int], Verdict] = {}

    def _launch(self, run: RowRun) -> int:
        record = self.history.records[self.history.spans[run.span].record]
        return launch(self.topology, is_collective="group_size" in record.detail)

    def of(self, run: RowRun) -> Verdict:
        if (key := (run.span, run.chip)) not in self._verdicts:
            record = self.history.records[self.history.spans[run.span].record]
            judge = self._transfer if record.unit == LINKS else self._work
            self._verdicts[key] = judge(record, run, self.history.hold(run.span, run.chip))
        return self._verdicts[key]

    def faulty(self, run: RowRun, verdict: Verdict) -> list[tuple[int, int]]:
        """The times that timed faults took from the unit of some work, or from the link that held a transfer.

        A slow part loses only a share of a stretch. That is put at its end, where others wait for it.
        """
        if not self.topology.timed_faults:
            return []
        unit, start = self.history.records[self.history.spans[run.span].record].unit, run.end - verdict.ticks
        if unit == LINKS:
            stretches = list(self.faults.on_routes(verdict.link, start, run.end))
        else:
            stretches = self.faults.on_unit(unit, run.chip)
        taken = ((min(each[1], run.end), round(lost([each], start, run.end))) for each in stretches)
        return [(end - ticks, end) for end, ticks in taken if ticks]

    def _work(self, record: Record, run: RowRun, hold: Hold | None) -> Verdict:
        ticks, chip = run.end - run.start, self.topology.chip
        if hold and hold.on_hbm > hold.on_chips:
            limit = HBM
        elif record.detail.get("binds") in _BINDS:
            limit = _BINDS[record.detail["binds"]]
        elif chip and _on(record.hbm_bytes, run.chip) > _MEMORY_BOUND * chip.hbm.rate * ticks / TICKS:
            limit = HBM
        else:
            limit = _UNITS.get(record.unit, ARRAYS if record.flops else COMPUTE)
        return Verdict(ticks, run.chip, limit)

    def _transfer(self, record: Record, run: RowRun, hold: Hold | None) -> Verdict:
        hold = hold or self._inferred(record, run)
        (peers, starts), start, waited = self.peers.starts(run), self._start(run, hold.leader), 0
        parts = {LINK: hold.on_links, HBM: hold.on_hbm, OVERHEADS: hold.on_chips}
        parts[LATENCY] = run.end - start - sum(parts.values())
        if self._was_full_before(record, run, hold, start):
            filled = hold.full_since + run.shift - self._launch(run)
            earlier = int(starts.max(where=starts <= filled, initial=starts.min()))
            parts[LINK], start = parts[LINK] + start - earlier, earlier
        elif "group_size" in record.detail:
            waited = start - int(np.sort(starts)[(len(starts) - 1) // 2])
        # Of chips that started together, any may have set off the chain. Name the same one every time.
        leader = run.chip if start == run.start else int(min(peers[starts == start], default=hold.leader))
        ticks = run.end - start
        limit, bottleneck = self._limit(record, run._replace(start=start), hold.link, parts)
        waited = waited if waited > _NOTABLE_WAIT * ticks else 0
        return Verdict(ticks, leader, limit, bottleneck, waited, hold.link if limit == LINK else NONE)

    def _was_full_before(self, record: Record, run: RowRun, hold: Hold, last: int) -> bool:
        """Whether the `last` start made no difference, as this transfer had filled the link by then."""
        was_full = hold.link != NONE and hold.full_since < last - run.shift + self._launch(run)
        return was_full and self._own_ticks(record, hold.link) > run.end - last

    def _limit(
        self, record: Record, run: RowRun, link: int, parts: dict[str, float]
    ) -> tuple[str, Bottleneck | None]:
        """The largest of the `parts` of a transfer's time."""
        if record.detail.get("saturated") is False:  # Only synthetic traffic says.
            return OFFERED, None
        limit, ticks = max(parts, key=parts.__getitem__), run.end - run.start
        if limit != LINK:
            return limit, None
        # A link is not idle for what a timed fault takes from it.
        ticks = max(1, ticks - round(self._lost(link, run.start, run.end)))
        link, busy = self._first_alike(record, run, link)
        own = self._own_ticks(record, link)
        # Stalls are known only for the whole run, so they are shared out among the operation's runs.
        stalled = self.use.stalled[link] * TICKS / self.use.runs[self.history.spans[run.span].record]
        if (stalled := min(stalled, ticks - busy)) > busy:
            return BUFFERS, None
        waits = parts | {LINK: 0, BUFFERS: stalled, OTHER_LINKS: parts[LINK] - busy - stalled}
        # Rounded, so that like parts of a long path have one cause.
        lent, idle = np.clip([(busy - own) / ticks, 1 - busy / ticks], 0, 1).round(2).tolist()
        return LINK, Bottleneck(link, lent, idle, max(waits, key=waits.__getitem__))

    def _first_alike(self, record: Record, run: RowRun, link: int) -> tuple[int, float]:
        """Among links as busy as `link`, the busiest over the whole run, and those busy ticks."""
        links = np.append(self.peers.links(record, run.chip), link)
        busy = self._busy(record, links, run)
        alike = links[np.isclose(busy, busy[-1], rtol=_ROUNDING)]
        return int(alike[self.use.shares[alike].argmax()]), float(busy[-1])

    def _inferred(self, record: Record, run: RowRun) -> Hold:
        """A hold for a link model that keeps none: the last sender, then latency and the busiest link."""
        leader, start = self.peers.last_heard(run)
        links = self.peers.links(record, run.chip)
        if not len(links):
            return Hold(leader, NONE, 0, 0, 0, 0)
        busy = self._busy(record, links, run._replace(start=start))
        if self.topology.timed_faults:
            busy = busy + [self._lost(link, start, run.end) for link in links.tolist()]
        link = int(links[busy.argmax()])
        if record.sent is None:  # Its latency was not kept.
            on_links = busy.max() + self.use.stalled[link] * TICKS
        else:
            on_links = run.end - start - self._launch(run) - self.history.sent[record.sent].latency
        full_since = run.end - run.shift - int(self._own_ticks(record, link))
        return Hold(leader, link, min(on_links, run.end - start), 0, 0, full_since)

    def _lost(self, link: int, start: int, end: int) -> float:
        return lost(self.faults.on_routes(link, start, end), start, end)

    def _start(self, run: RowRun, chip: int) -> int:
        return int(self.history.spans[run.span].times_on(np.array([chip]))[0][0]) + run.shift

    def _own_ticks(self, record: Record, link: int) -> float:
        """How long a link sends for one run of a transfer."""
        return float(record.link_bytes[record.links == link].sum() / self.use.bandwidth[link] * TICKS)

    def _busy(self, record: Record, links: Ints, run: RowRun) -> Floats:
        """How long each link sent during a run. Without use over time, only the transfer's own is known."""
        if not len(self.history.usage.times):
            sizes = np.bincount(record.links, record.link_bytes, len(self.use.wiring))
            return np.asarray(sizes[links] * TICKS / self.use.bandwidth[links])
        from podsim.results.curves import busy_between

        return busy_between(self.history, links, run.start, run.end)


def _on(values: float | Floats | Ints, chip: int) -> float:
    """A chip's value, where `values` holds one for all chips or one for each."""
    return float(values.item(chip if values.ndim else 0) if isinstance(values, np.ndarray) else values)
