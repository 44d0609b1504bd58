"""What happened in a run, as plain data. Times are in ticks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from podsim.arrays import Floats, Ints, is_sparse
from podsim.fabric.seam import Holds
from podsim.fabric.usage import Usage
from podsim.network import Loads
from podsim.network.traffic.message_set import MessageSet

LINKS = "links"
SECTION = "section"
T = TypeVar("T")


def no_loads() -> Loads:
    return Loads(np.empty(0, np.int64), np.empty(0, np.int64))


@dataclass(frozen=True, eq=False)
class Lazy(Generic[T]):
    """A value that is found when it is first read. On a large pod, that can take longer than a folded run."""

    find: Callable[[], T]

    @cached_property
    def found(self) -> T:
        return self.find()


class Arrays(Mapping[str, NDArray[Any]]):
    """NumPy arrays by name. One that is `stored` as a SciPy sparse array is built whenever it is read."""

    def __init__(self, stored: Mapping[str, Any]) -> None:
        self.stored = stored

    def __getitem__(self, name: str) -> NDArray[Any]:
        array = self.stored[name]
        return np.asarray(array.toarray() if is_sparse(array) else array)

    def __contains__(self, name: object) -> bool:
        return name in self.stored

    def __iter__(self) -> Iterator[str]:
        return iter(self.stored)

    def __len__(self) -> int:
        return len(self.stored)

    def __repr__(self) -> str:
        return repr(self.stored)


@dataclass(frozen=True, eq=False, kw_only=True)
class Sent(MessageSet):
    """One run of a transfer."""

    latency: int
    """How long it would take if its messages had no size."""
    hbm_passes: Sequence[int]
    """As in `Traffic`."""


@dataclass(frozen=True, eq=False)
class Record:
    """What is kept of an operation, however many times it ran."""

    name: str
    kind: str
    unit: str
    """The unit that did the work, or `LINKS`, or `SECTION`."""
    section: int | None
    """The record of the section that it is in."""
    note: str
    detail: Mapping[str, Any]
    arrays: Arrays
    per_second: Mapping[str, float] = field(default_factory=dict)
    tables: Mapping[str, list[dict[str, Any]]] = field(default_factory=dict)
    loads: Lazy[Loads] = Lazy(no_loads)
    best_possible: Lazy[float] | None = None
    """The seconds that no algorithm could beat, for a collective or an all-to-all."""
    sent: int | None = None
    """A transfer's place in the history's `sent`."""
    alone: int | Ints | None = None
    """The least time that it takes with nothing beside it: one for all chips, or one for each rank."""
    hbm_bytes: float | Floats = 0.0
    """What work moves to and from HBM, likewise."""
    flops: float = 0.0
    branch: Sequence[int] = ()
    """For each `Parallel` that it is in, outermost first: a number for that, and one for its branch."""
    is_rerouted: bool = False
    """Whether timed faults gave it other routes than the topology's."""
    time_scale: float = 1.0
    """That of a replayed transfer."""

    @property
    def links(self) -> Ints:
        return self.loads.found.links

    @property
    def link_bytes(self) -> Ints:
        """The bytes that one run puts on each of `links`."""
        return self.loads.found.bytes


@dataclass(eq=False, slots=True)
class Span:
    """One run of an operation: when each of `chips` (None for all) started and ended it.

    Where all the chips agree, `starts` or `ends` holds a single time. Otherwise it has one for each chip,
    or else `which` gives each chip's place in it.
    """

    record: int
    chips: Ints | None
    starts: Ints
    ends: Ints
    which: Ints | None = None

    def times(self, places: Ints | slice = slice(None)) -> tuple[Ints, Ints]:
        """The starts and ends of the chips at `places` in `chips`. A single time stays single."""
        chosen = places if self.which is None else self.which[places]
        starts, ends = (times[chosen] if len(times) > 1 else times for times in (self.starts, self.ends))
        return starts, ends

    def times_on(self, chips: Ints) -> tuple[Ints, Ints]:
        """The start and the end on each of some of its chips."""
        starts, ends = self.times(chips if self.chips is None else self.chips.searchsorted(chips))
        return np.broadcast_to(starts, len(chips)), np.broadcast_to(ends, len(chips))


class Hold(NamedTuple):
    """What held one chip in one span. See `Holds` for the fields, which here name ranks and links."""

    leader: int
    link: int
    on_links: float
    on_hbm: float
    on_chips: float
    full_since: int


class HoldTable(NamedTuple):
    """A `Hold` for each simulated chip in each transfer, and in each piece of work that HBM held."""

    keys: Ints
    """The span times the number of chips, plus the rank. They are in order."""
    holds: Holds
    representative: Ints
    """For each chip, the one that was simulated for it."""


class Copied(NamedTuple):
    """What the links did for `period` from `start` on, they did `copies` more times before going on."""

    start: int
    period: int
    copies: int


class JobRun(NamedTuple):
    """When a job ran, and how long it takes with the pod to itself."""

    record: int
    chips: Ints | None
    start: int
    end: int
    alone: int

    @property
    def slowdown(self) -> float:
        return (self.end - self.start) / self.alone if self.alone else 1.0


class RowTimes(NamedTuple):
    """When the first and the last chip started some rows, and ended them."""

    first_start: Ints
    last_start: Ints
    first_end: Ints
    last_end: Ints


def _edges(starts: Ints, ends: Ints) -> tuple[int, ...]:
    if len(starts) == len(ends) == 1:  # The usual case, and many times as quick.
        return starts.item(), starts.item(), ends.item(), ends.item()
    return int(starts.min()), int(starts.max()), int(ends.min()), int(ends.max())


def _cohort_edges(starts: Ints, ends: Ints, cohorts: Ints, shifts: Ints) -> list[Ints]:
    """The fields of `RowTimes` for the rows of one span, from its chips' times and cohorts."""
    order = np.argsort(cohorts, kind="stable")
    used, firsts = np.unique(cohorts[order], return_index=True)
    return [
        pick.reduce(pick.reduceat(times[order], firsts)[:, None] + shifts[used])
        for times in (starts, ends)
        for pick in (np.minimum, np.maximum)
    ]


@dataclass(frozen=True, eq=False)
class History:
    """Row i of the run is span `row_spans[i]`, moved later by a shift. Rows are in order of start.

    The rounds of a loop that repeat exactly share their spans. A cohort is the chips that go through all
    loops with the same periods. There is just one, unless the pod falls into independent parts.
    """

    time: int
    bound: int
    records: list[Record]
    spans: list[Span]
    row_spans: Ints
    row_shifts: Ints
    """As [cohort, row]."""
    chip_cohorts: Ints | None
    """None if there is just one."""
    usage: Usage
    """What the links sent in the rounds that were simulated."""
    link_curves: Ints | None
    """Each link's curve in `usage`, or None if link i has curve i."""
    copied: list[list[Copied]]
    """The rounds that were left out. Each one's times are those of the run with the earlier ones put back."""
    curve_copies: Ints | None
    """Which of those lists each curve has. None if there is just one."""
    sent: list[Sent] = field(default_factory=list)
    holds: HoldTable | None = None
    """None if the link model keeps no record of them."""
    tolerance: float | None = 0.0
    """That to which its dense exchanges were simulated: 0 if it is exact, and None if that was not kept."""
    jobs: list[JobRun] = field(default_factory=list)
    time_without_jitter: int | None = None
    """None if the run has no jitter."""

    @cached_property
    def record_jobs(self) -> list[int | None]:
        """The place in `jobs` of each record's job."""
        numbers = {job.record: number for number, job in enumerate(self.jobs)}
        found: list[int | None] = []
        for index, record in enumerate(self.records):
            found.append(numbers.get(index) if record.section is None else found[record.section])
        return found

    def job_name(self, record: int) -> str | None:
        number = self.record_jobs[record]
        return None if number is None else self.records[self.jobs[number].record].name

    @cached_property
    def edges(self) -> RowTimes:
        """Those of every row."""
        found = np.empty((4, len(self.row_spans)), np.int64)
        if self.chip_cohorts is None:
            by_span = np.array([_edges(span.starts, span.ends) for span in self.spans], np.int64)
            return RowTimes(*by_span.reshape(-1, 4).T[:, self.row_spans] + self.row_shifts)
        for span, rows in zip(self.spans, self.rows_by_span, strict=True):
            cohorts = self.chip_cohorts if span.chips is None else self.chip_cohorts[span.chips]
            starts, ends, cohorts = np.broadcast_arrays(*span.times(), cohorts)
            found[:, rows] = _cohort_edges(starts, ends, cohorts, self.row_shifts[:, rows])
        return RowTimes(*found)

    @cached_property
    def rows_by_span(self) -> Sequence[Ints]:
        order = np.argsort(self.row_spans, kind="stable")
        return np.split(order, self.row_spans[order].searchsorted(np.arange(1, len(self.spans))))[
            : len(self.spans)
        ]

    def cohorts_of(self, chips: Ints) -> Ints:
        return np.zeros_like(chips) if self.chip_cohorts is None else self.chip_cohorts[chips]

    def in_order(self) -> Self:
        """With its rows in order of start."""
        order = np.lexsort([self.row_spans, self.edges.first_start])
        return replace(self, row_spans=self.row_spans[order], row_shifts=self.row_shifts[:, order])

    def hold(self, span: int, chip: int) -> Hold | None:
        if self.holds is None:
            return None
        keys, columns, representative = self.holds
        key = span * len(representative) + representative.item(chip)
        row = int(keys.searchsorted(key))
        return Hold._make(column.item(row) for column in columns) if key in keys[row : row + 1] else None
