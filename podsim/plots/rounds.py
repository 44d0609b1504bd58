"""Cutting time into whole rounds, so that a loop's mean is level and does not flicker."""

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.clock import TICKS
from podsim.results.links import LinkUse
from podsim.simulation.history import LINKS, History

_STRETCHES = 40  # Across the plot: enough to show a trend, while each holds several rounds.
FEWEST_STARTS = 4  # With three rounds between them, which is what a close-up shows.
_SEVERAL = 12  # A whole number of rounds, with up to four runs of a transfer in each.


class TransferRounds:
    """A round runs from one start of a transfer to the next of the same name."""

    def __init__(self, history: History, names: list[str]) -> None:
        numbers = np.unique(names, return_inverse=True)[1]
        numbers[[record.unit != LINKS for record in history.records]] = -1
        by_row = numbers[[span.record for span in history.spans]][history.row_spans]
        self.names: Ints = by_row[by_row >= 0]
        self.starts: Floats = history.edges.first_start[by_row >= 0] / TICKS

    def of_commonest(self, start: float, stop: float) -> Floats:
        """When the transfer that runs most often between two times starts, or nothing if none repeats."""
        inside = slice(*self.starts.searchsorted([start, stop]))
        names = self.names[inside]
        starts = np.unique(self.starts[inside][names == np.bincount(names, minlength=1).argmax()])
        return starts if len(starts) >= FEWEST_STARTS else starts[:0]

    def means(self, use: LinkUse, start: float, stop: float) -> tuple[Floats, Floats]:
        """The edges of stretches of whole rounds, and the utilisation in each, as [stretch, link]."""
        edges = self.edges(start, stop)
        shares, lengths = use.between(edges), np.diff(edges)
        # The ends of a window cut rounds short, and so may a loop's last start. Those stretches are measured
        # over the length of a whole one near them.
        for index, whole in ((0, 1), (-2, -3), (-1, -3)) if len(lengths) > 4 else ():
            length = lengths[whole] * max(1, round(lengths[index] / lengths[whole]))
            first = start if index == 0 else edges[index] - length
            shares[index] = use.between(np.clip([first, first + length], start, stop))[0]
        return edges, shares

    def edges(self, start: float, stop: float, width: float | None = None) -> Floats:
        """Stretches of about `width` that hold whole rounds. Where nothing repeats, they are shorter."""
        width = width or (stop - start) / _STRETCHES
        if stop - start <= width:
            return np.array([start, stop])
        if not len(starts := self.of_commonest(start, stop)):
            return np.linspace(start, stop, int(4 * (stop - start) / width))
        # Over several starts, as a transfer that runs twice a round has short gaps and long ones.
        several = int(np.clip(len(starts) // 4, 1, _SEVERAL))
        period = float(np.median(starts[several:] - starts[:-several])) / several
        # A long wait for the next start is another phase of the run, with rounds of its own.
        longest = 2 * max(period, width)
        phases = np.split(starts, np.flatnonzero(np.diff(starts) > longest) + 1)
        cuts = np.unique([start, *(cut for phase in phases for cut in _evenly(phase, width / period)), stop])
        gaps = zip(
            [start, *(phase[-1] for phase in phases)], [*(phase[0] for phase in phases), stop], strict=True
        )
        parts = [self.edges(low, high, width) for low, high in gaps if high - low > longest]
        edges = np.unique(np.concatenate([cuts, *parts]))
        # A sliver at either end would hold a part of a round, and stand out.
        inner = edges[(edges > start + width / 4) & (edges < stop - width / 4)]
        return np.concatenate([[start], inner, [stop]])


def _evenly(starts: Floats, least: float) -> Floats:
    """Every few of `starts`, and the last. A transfer may run twice a round, so the most even step wins."""

    def unevenness(step: int) -> float:
        lengths = np.diff(starts[::step])
        return float(np.abs(np.diff(lengths)).sum() / lengths.sum()) if len(lengths) > 2 else np.inf

    first = max(1, round(least))
    return np.append(
        starts[:: min(range(first, first + 4), key=lambda step: round(unevenness(step), 1))], starts[-1]
    )
