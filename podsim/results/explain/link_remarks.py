"""Sentences on the link that matters most in a run: how busy it is, and with whose bytes."""

from collections.abc import Iterator

import numpy as np

from podsim.arrays import Bools
from podsim.inputs.units import counted, show_si
from podsim.results.explain.senders import FEW, Senders
from podsim.results.phrases import NOTABLE, percent, quoted

HEAVY = 0.2  # The least share of a link's bytes for which a pair is named.
LEVEL, MANY_LEVEL = 0.01, 16  # Links are level if they are within that share of each other.


class LinkRemarks:
    def __init__(self, senders: Senders) -> None:
        self.senders, self.use = senders, senders.use

    def sentences(self, limiting: int | None) -> list[str]:
        """`limiting` is the link that holds the run up longest, if any does."""
        return [*self._links(limiting), *self._stalls()] if self.use.bytes.any() else []

    def _links(self, link: int | None) -> Iterator[str]:
        """On the limiting link. If there is none, or many like it, on the busiest."""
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
