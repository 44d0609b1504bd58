"""A few plain sentences on what limits a run."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from podsim.clock import TICKS
from podsim.inputs.units import counted, show_time
from podsim.network import Topology
from podsim.results.activity import computes
from podsim.results.explain import limits
from podsim.results.explain.link_remarks import LinkRemarks
from podsim.results.explain.path import CriticalPath
from podsim.results.explain.senders import Senders
from podsim.results.phrases import NOTABLE, listed, percent, quoted

IDLE = 0.15  # The least share of their time for which limiting links are said to be idle.
MOST_FAULTS = 5  # With more, the sentence counts them and names only two.
_WORDS = {
    limits.ARRAYS: "the systolic arrays",
    limits.VECTOR: "the vector unit",
    limits.HBM: "HBM bandwidth",
    limits.LINK: "link bandwidth",
    limits.OVERHEADS: "the chips' overheads",
    limits.BUFFERS: "full buffers",
    limits.OFFERED: "the offered load",
    limits.LATE: "late chips",
    limits.FAULT: "timed faults",
    limits.WAIT: "chips that sit idle",
    "SparseCore": "the SparseCores",
    "host": "the hosts",
    "CPU": "the CPU",
    "PCIe": "PCIe",
}


class Explanation:
    def __init__(self, path: CriticalPath, senders: Senders) -> None:
        self.path, self.senders, self.use = path, senders, senders.use

    def sentences(self, most_compute: float) -> list[str]:
        """`most_compute` is the longest that any one chip computes."""
        if not self.use.time:
            return ["Nothing in this run takes any time.", *_faults(self.use.topology)]
        return [
            *self._limits(),
            *self._turns(most_compute),
            *self._lost_link_time(),
            *(self._late_chips() or self._slow_chips()),
            *LinkRemarks(self.senders).sentences(self._limiting_link()),
            *_faults(self.use.topology),
        ]

    def _limits(self) -> Iterator[str]:
        (limit, seconds), *others = self.path.by(lambda cause: cause.limit)
        (name, own), *rest = self.path.by(self.path.title, limit)
        where = f"longest in {quoted(name)} ({show_time(own)})" if rest else f"in {quoted(name)}"
        how_long = f"{self._part(seconds) if others else 'all'} of its {show_time(self.use.time)}"
        yield f"This run is limited by {limit_words(limit)} for {how_long}, {where}."
        notable = [
            f"{limit_words(each)} ({self._part(time)})" for each, time in others if self._is_notable(time)
        ]
        if notable:
            yield f"It also waits on {listed(notable[:3])}."

    def _turns(self, most_compute: float) -> list[str]:
        """A sentence if the path holds more work than any one chip does, as in a pipeline."""
        records = self.use.history.records
        work = sum(
            time
            for cause, time in self.path.seconds.items()
            if cause.record is not None and computes(records[cause.record])
        )
        if not self._is_notable(work - most_compute):
            return []
        amounts = f"{show_time(work)} of work, but no chip has more than {show_time(most_compute)}"
        return [f"Chips take turns: its critical path holds {amounts}."]

    def _lost_link_time(self) -> Iterator[str]:
        """What the links that limit the run do, when they are not carrying its critical transfers."""
        parts = [(cause.bottleneck, time) for cause, time in self.path.seconds.items() if cause.bottleneck]
        lent = sum(link.lent * time for link, time in parts)
        idle = sum(link.idle * time for link, time in parts)
        if self._is_notable(lent):
            yield f"For {self._part(lent)} of the run, the limiting link carries other operations' bytes."
        if self._is_notable(idle) and idle > IDLE * sum(time for _, time in parts):
            by_reason: Counter[str] = Counter()
            for link, time in parts:
                by_reason[link.waits_on] += round(link.idle * time * TICKS)
            reasons = [limit_words(reason) for reason, ticks in by_reason.most_common(2) if ticks]
            waits = f"its transfer waits on {listed(reasons)}"
            yield f"For {self._part(idle)} of the run, the limiting link is idle while {waits}."

    def _slow_chips(self) -> list[str]:
        path, records = self.path, self.use.history.records
        units = [None if cause.record is None else records[cause.record].unit for cause in path.causes]
        on_chip = np.isin(np.array(units, str), ("tensorcore", "sparsecore"))[path.cause]
        total = sum(
            (1 - speed) * (path.ends - path.starts)[on_chip & (path.chips == chip)].sum() / TICKS
            for chip, speed in self.use.topology.chip_speeds.items()
        )
        if not self._is_notable(total):
            return []
        return [f"Slow chips add {show_time(total)} to the work on its critical path."]

    def _late_chips(self) -> list[str]:
        path, names = self.path, self.path.by(self.path.title, limits.LATE)
        if not self._is_notable(total := sum(time for _, time in names)):
            return []
        late = np.array([cause.limit == limits.LATE for cause in path.causes])[path.cause]
        by_chip = np.bincount(path.chips[late], (path.ends - path.starts)[late])
        chip, others = int(by_chip.argmax()), np.count_nonzero(by_chip) - 1
        who = f"chip {chip}" if not others else f"{others + 1:,} late chips, and longest for chip {chip}"
        why = "starts late" if names[0][0] == limits.WAIT else f"is still in {quoted(names[0][0])}"
        return [f"Other chips wait {show_time(total)} for {who}, which {why}."]

    def _limiting_link(self) -> int | None:
        """The link that holds the run up longest, if links do so for a notable time."""
        links = self.path.by(lambda cause: cause.link, limits.LINK)
        return links[0][0] if self._is_notable(sum(seconds for _, seconds in links)) else None

    def _is_notable(self, seconds: float) -> bool:
        return seconds > NOTABLE * self.use.time

    def _part(self, seconds: float) -> str:
        return percent(seconds / self.use.time)


def _faults(topology: Topology) -> Iterator[str]:
    node = topology.wiring.node
    faults = [
        f"the cable {node(a)}-{node(b)} " + (f"runs at {percent(speed)} speed" if speed else "is dead")
        for (a, b), speed in sorted(topology.cable_speeds.items(), key=lambda item: item[::-1])
    ]
    chips = sorted(topology.chip_speeds.items(), key=lambda item: item[::-1])
    faults = [f"chip {rank} runs at {percent(speed)} speed" for rank, speed in chips] + faults
    if len(faults) > MOST_FAULTS:
        dead = sum(not speed for speed in topology.cable_speeds.values())
        slow = len(topology.cable_speeds) - dead
        counts = {"dead cable": dead, "slow cable": slow, "slow chip": len(chips)}
        kinds = [counted(count, kind) for kind, count in counts.items() if count]
        yield f"Faults: {listed(kinds)}. Among them, {listed(faults[:2])}."
    elif faults:
        yield f"Faults: {listed(faults)}."


def limit_words(limit: str) -> str:
    return _WORDS.get(limit, limit)
