"""What the links carried, and when."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from podsim.arrays import Bools, Floats, Ints
from podsim.clock import TICKS
from podsim.inputs.errors import InputError, brief, suggest
from podsim.inputs.units import TIME, counted, show_time
from podsim.network import Topology, Torus
from podsim.results.operations import titles
from podsim.simulation.history import History

Window = tuple[float | str, float | str]
"""A start and an end, in seconds or with units."""
LinkRef = int | str | Sequence[int | str | Sequence[int]] | Ints
"""A link's number, its name, or its source and target."""


class Load(NamedTuple):
    """Each link's utilisation over some period, which `period` puts in words."""

    topology: Topology
    shares: Floats
    period: str
    busiest: Ints
    """The links that are level with the highest."""
    remark: str
    span: tuple[float, float] = (0.0, np.inf)
    """The seconds in which timed faults concern it."""


def window_seconds(window: Window | None, end: float) -> tuple[float, float]:
    """The seconds that `window` covers of a run that lasts until `end`."""
    if window is None:
        return 0.0, end
    if not isinstance(window, tuple | list) or len(window) != 2:
        raise InputError(f"{brief(window)} is not a window; give a start and an end, as in (0, '2 ms')")
    start, stop = (float(TIME.parse(time)) for time in window)
    if start >= min(stop, end):
        raise InputError(
            f"the window {brief(window)} holds none of the run; choose a stretch of 0 to {show_time(end)}"
        )
    return start, min(stop, end)


def _ends(link: Any) -> list[Any] | None:
    """The source and the target that a link is given by, as plain Python values.

    >>> _ends("12 -> host 3 (+pcie)"), _ends(np.array([1.0, 2.0]))
    ([12, 'host 3'], [1, 2])
    """
    if isinstance(link, str):
        named = re.fullmatch(r"\s*(.+?)\s*(?:->|→)\s*(.+?)(?: \([^()]*\))?\s*", link)
        return [int(end) if end.isdecimal() else end for end in named.groups()] if named else None
    if hasattr(link, "keys") and {"source", "target"} <= set(link.keys()):  # A row of `links`.
        link = link["source"], link["target"]
    ends = link.tolist() if hasattr(link, "tolist") else link
    if not isinstance(ends, tuple | list) or len(ends) != 2:
        return None
    ends = [end.tolist() if hasattr(end, "tolist") else end for end in ends]
    # A row of a data frame turns its whole numbers into floats.
    return [int(end) if isinstance(end, float) and end.is_integer() else end for end in ends]


class LinkUse:
    """Arrays here have one entry for every link number of the topology's wiring."""

    def __init__(self, history: History, topology: Topology) -> None:
        self.history, self.topology, self.wiring = history, topology, topology.wiring
        self.time = history.time / TICKS

    @cached_property
    def titles(self) -> list[str]:
        return titles(self.history)

    @cached_property
    def runs(self) -> Ints:
        """How many times each record ran."""
        return np.bincount(self._records, minlength=len(self.history.records))

    @cached_property
    def _records(self) -> Ints:
        """The record of each row."""
        return np.array([span.record for span in self.history.spans], int)[self.history.row_spans]

    @cached_property
    def bytes(self) -> Ints:
        return self._bytes_of(range(len(self.history.records)))

    @cached_property
    def bandwidth(self) -> Floats:
        """The wiring's, raised where a replayed transfer was measured to be faster than podsim's links."""
        saved = np.zeros(len(self.wiring))
        for record, runs in zip(self.history.records, self.runs.tolist(), strict=True):
            if record.time_scale < 1:
                saved[record.links] += runs * record.link_bytes * (1 - record.time_scale)
        if not saved.any():
            return self.wiring.bandwidth
        return np.asarray(self.wiring.bandwidth / (1 - saved / self.bytes.clip(1)))

    @cached_property
    def shares(self) -> Floats:
        """Utilisation over the whole run."""
        return self.utilisation(self.bytes, self.time)

    @cached_property
    def stalled(self) -> Floats:
        """The seconds in which packets waited for room in the next buffer. Flows never do."""
        return np.asarray(self.history.usage.figures.get("stalled_s", np.zeros(len(self.wiring))), float)

    @cached_property
    def signed(self) -> Bools:
        """Whether a link's name has a + or a -. The cables of a network that is no grid have no direction."""
        return isinstance(self.topology, Torus) | ~self.wiring.is_ici

    @cached_property
    def busiest(self) -> int:
        return int(self.shares.argmax())

    def _bytes_of(self, records: Iterable[int]) -> Ints:
        total = np.zeros(len(self.wiring), np.int64)
        for index in records:
            record = self.history.records[index]
            total[record.links] += self.runs[index] * record.link_bytes
        return total

    def load(self, window: Window | None = None, op: str | None = None) -> Load:
        """Utilisation over the run, in a `window`, or by the operations called `op` while they ran."""
        if op is not None and window is not None:
            raise InputError("link use over time is not kept by operation; give `window` or `op`, not both")
        carried: Floats | Ints
        start, stop = window_seconds(window, self.time)
        if op is not None:
            named, within = self._family(op)
            carried, seconds = self._bytes_of(within), self.duration(named)
            period = f"{op}, {show_time(seconds)}"
        elif window is not None:
            carried, seconds = self.carried(np.array([start, stop]))[0], stop - start
            period = f"{show_time(start)} to {show_time(stop)}"
        else:
            carried, seconds, period = self.bytes, self.time, f"whole run, {show_time(self.time)}"
        shares = self.utilisation(carried, seconds)
        busiest = np.flatnonzero(shares > 0.9995 * shares.max())  # Equal in the figures that are shown.
        remark = self._name_busiest(shares, len(busiest) - 1)
        return Load(self.topology, shares, period, busiest, remark, (start, stop))

    def _family(self, name: str) -> tuple[list[int], list[int]]:
        """The records called `name`, and those together with all that is inside them."""
        records = self.history.records
        named = [index for index, record in enumerate(records) if name in (record.name, self.titles[index])]
        if not named:
            names = list(dict.fromkeys(record.name for record in records))[:40]
            raise InputError(f"no operation is called {brief(name)}; {suggest(name, names)}")
        within = set(named)
        for index, record in enumerate(records):
            if record.section in within:
                within.add(index)
        return named, sorted(within)

    def duration(self, records: list[int]) -> float:
        """The seconds in which any chip was in one of `records`."""
        starts, ends = np.sort(np.concatenate([self._stretches[record] for record in records]), axis=0).T
        return float((ends - np.maximum(starts, np.append(0, ends[:-1]))).sum() / TICKS)

    @cached_property
    def _stretches(self) -> list[Ints]:
        """For each record, the first start and the last end of each of its runs."""
        edges = self.history.edges
        times = np.stack([edges.first_start, edges.last_end], axis=1)[
            np.argsort(self._records, kind="stable")
        ]
        return np.split(times, self.runs.cumsum()[:-1])

    def _name_busiest(self, shares: Floats, ties: int) -> str:
        if not (most := shares.max()):
            return "no link carried anything"
        words = f"busiest link: {self.label(int(shares.argmax()))} at {100 * most:.3g}%"
        if ties:
            words += f", level with {counted(ties, 'other')}"
        return words

    def find(self, link: LinkRef | None) -> int:
        """The number of `link`, or of the busiest. Of parallel cables, it is the one that carried most."""
        found = self.find_all(link)
        return int(found[self.bytes[found].argmax()])

    def find_all(self, link: LinkRef | None) -> Ints:
        """The numbers of all the parallel cables that `link` names, or the number of the busiest link."""
        wiring = self.wiring
        if link is None:
            return np.array([self.busiest])
        if isinstance(link, int | np.integer) and link in wiring.present:
            return np.array([link])
        if not (ends := _ends(link)):
            remedy = "give an index of `links`, (source, target), or a name such as '0 -> 4 (+x)'"
            raise InputError(f"there is no link {brief(link)}; {remedy}")
        source, target = map(self._node, ends)
        if not len(found := np.flatnonzero((wiring.source == source) & (wiring.target == target))):
            near = wiring.neighbours(source)
            raise InputError(f"no link leads from chip {source} to {target}; its neighbours are {near}")
        named = [each for each in found.tolist() if isinstance(link, str) and self.label(each) == link]
        return np.array(named) if named else found

    def _node(self, node: Any) -> int:
        """A chip, or a switch or host by its name or by its number in `links`."""
        is_numbered = isinstance(node, int | np.integer) and self.topology.chips <= node < self.wiring.nodes
        return int(node) if is_numbered else self.topology.node(node)

    def by_operation(self, link: int) -> dict[str, int]:
        """The bytes that the operations of each name put on `link`, most first."""
        totals: Counter[str] = Counter()
        for record, title, runs in zip(self.history.records, self.titles, self.runs.tolist(), strict=True):
            totals[title] += runs * int(record.link_bytes[record.links == link].sum())
        return dict((+totals).most_common())

    def over_time(self, window: Window | None, bins: int) -> tuple[Floats, Floats]:
        """The edges of at most `bins` equal stretches, and the utilisation in each, as [bin, link]."""
        start, stop = window_seconds(window, self.time)
        edges = np.linspace(start, stop, max(1, min(bins, 2**22 // len(self.wiring))) + 1)
        return edges, self.between(edges)

    def between(self, edges: Floats) -> Floats:
        """The utilisation between consecutive `edges` (seconds), as [bin, link]."""
        return self.utilisation(self.carried(edges), np.diff(edges)[:, None])

    def by_axis(self, shares: Floats) -> dict[str, Floats]:
        """The mean of `shares[..., link]` over the working links of each axis."""
        wiring = self.wiring
        kinds = [(wiring.kind == kind) & (wiring.bandwidth > 0) for kind in np.unique(wiring.kind)]
        return {str(wiring.axis[own][0]): shares[..., own].mean(axis=-1) for own in kinds if own.any()}

    def utilisation(self, carried: Floats | Ints, seconds: float | Floats) -> Floats:
        """The share of each link's capacity that `carried` bytes take over `seconds`."""
        capacity = self.bandwidth * seconds
        share: Floats = np.divide(carried, capacity, out=np.zeros(np.shape(carried)), where=capacity > 0)
        return share

    def carried(self, edges: Floats) -> Floats:
        """The bytes that each link sent between consecutive `edges` (seconds), as [bin, link]."""
        if not len(self.history.usage.times):
            return np.zeros((len(edges) - 1, len(self.wiring)))
        from podsim.results.curves import busy_by

        # Shards are timed a little padded, so each curve is scaled to end at its link's exact bytes.
        busy = busy_by(self.history, np.append(edges * TICKS, self.history.time))
        shares = np.diff(busy[:-1], axis=0).clip(0) / busy[-1].clip(1e-9)
        curves = self.history.link_curves
        if curves is None:  # The last links may have none.
            return np.asarray(np.pad(shares, [(0, 0), (0, len(self.wiring) - shares.shape[1])]) * self.bytes)
        return np.asarray(shares[:, curves] * self.bytes)

    def sign(self, link: int) -> str:
        if not self.signed[link]:
            return ""
        return "+" if self.wiring.direction[link] > 0 else "-"

    def label(self, link: int) -> str:
        """A link in words, such as "0 -> 4 (+x)"."""
        wiring = self.wiring
        way = self.sign(link) + str(wiring.axis[link]) + (", wrap" if wiring.wraps[link] else "")
        return f"{wiring.node(wiring.source[link])} -> {wiring.node(wiring.target[link])} ({way})"
