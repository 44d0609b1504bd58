"""A few plain sentences on what limits a run."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from podsim.arrays import Bools
from podsim.clock import TICKS
from podsim.inputs.units import counted, show_si, show_time
from podsim.network import Topology
from podsim.results.activity import computes
from podsim.results.explain import limits
from podsim.results.explain.baselines import straggler_figures
from podsim.results.explain.path import CriticalPath
from podsim.results.explain.senders import FEW, Senders
from podsim.results.phrases import NOTABLE, listed, percent, quoted

IDLE = 0.15  # The least share of their time for which limiting links are said to be idle.
HEAVY = 0.2  # The least share of a link's bytes for which a pair is named.
LEVEL, MANY_LEVEL = 0.01, 16  # Links are level if they are within that share of each other.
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
        # With jitter the path follows a new straggler in each round, although all chips work at once.
        stragglers = max(0, straggler_figures(self.use.history).get("straggler_cost_s", 0))
        if not self._is_notable(work - stragglers - most_compute):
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
        units = [
            None if cause.record is None or cause.limit == limits.FAULT else records[cause.record].unit
            for cause in path.causes
        ]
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


class LinkRemarks:
    """Sentences on the link that matters most in a run: how busy it is, and with whose bytes."""

    def __init__(self, senders: Senders) -> None:
        self.senders, self.use = senders, senders.use

    def sentences(self, limiting: int | None) -> list[str]:
        """`limiting` is the link that holds the run up longest, if any does."""
        return [*self._links(limiting), *self._stalls()] if self.use.bytes.any() else []

    def _links(self, link: int | None) -> Iterator[str]:
        """Sentences on the limiting link or, if there is none or many like it, on the busiest."""
        if link is None:
            yield from self._link(self.use.busiest, "The busiest link")
        elif self.use.shares[link] > 0.999 * self.use.shares.max():
            yield from self._link(link, "The busiest link")
        elif not self._are_level(link)[self.use.busiest] and self._are_level(link).sum() >= MANY_LEVEL:
            if self._are_level(self.use.busiest).sum() < MANY_LEVEL:  # Or the next sentence says as much.
                yield f"No one link holds it up: {self._level_words(link)}."
            yield from self._link(self.use.busiest, "The busiest link")
        else:
            yield from self._link(link, "The link that holds it up most")

    def _link(self, link: int, role: str) -> Iterator[str]:
        use, others = self.use, int(self._are_level(link).sum()) - 1
        if others + 1 >= MANY_LEVEL:
            yield f"No one link stands out: {self._level_words(link)}. One is {use.label(link)}."
        else:
            peers = f", level with {counted(others, 'other')}" if others else ""
            yield f"{role}, {use.label(link)}, is {self._busy_words(link)}{peers}.{self._heaviest_pair(link)}"
        if (extra := self.senders.detoured(link)) > NOTABLE * use.bytes[link]:
            share = percent(extra / use.bytes[link])
            yield f"{share} of that link's bytes are there because of a detour round a faulty cable."

    def _stalls(self) -> Iterator[str]:
        stalled = self.use.stalled / self.use.time
        if count := int(np.count_nonzero(stalled > NOTABLE)):
            worst = f"{self.use.label(int(stalled.argmax()))} for {percent(stalled.max())} of the run"
            others = f", and {counted(count - 1, 'other link')} for over {NOTABLE:.0%}" if count > 1 else ""
            yield f"Full buffers stall {worst}{others}."

    def _are_level(self, link: int) -> Bools:
        """Which links are as busy as this one."""
        return np.asarray(np.isclose(self.use.shares, self.use.shares[link], rtol=LEVEL, atol=0))

    def _level_words(self, link: int) -> str:
        return f"{self._are_level(link).sum():,} are level, each {self._busy_words(link)}"

    def _busy_words(self, link: int) -> str:
        return f"busy for {percent(self.use.shares[link])} of the run"

    def _heaviest_pair(self, link: int) -> str:
        total = int(self.use.bytes[link])
        if self.senders.obstacle:
            return ""
        # Among very many messages, only large ones are routed.
        least = 0 if self.senders.is_quick(link, FEW) else HEAVY * total / 2
        for source, target, names, size in self.senders.on(np.array([link]), least).heaviest(1):
            if size >= HEAVY * total:
                amount = f"{'All' if size == total else show_si(size, 'B')} of its {show_si(total, 'B')}"
                where = f"{'most of all in' if names[1:] else 'in'} {quoted(names[0])}"
                return f" {amount} go from chip {source} to chip {target}, {where}."
        return ""
