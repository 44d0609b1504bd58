"""The Python side of a link model whose engine is compiled. It keeps the engine's tables large enough."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable
from operator import add
from typing import Any, ClassVar

import numpy as np

from podsim.arrays import Floats, Ints, at_least
from podsim.fabric.calendar import entries_for
from podsim.fabric.recording import Recorder
from podsim.fabric.stages.moving import set_joins
from podsim.fabric.stages.tables import PAUSED, RowCounts, Tables
from podsim.fabric.stages.writing import write_timers
from podsim.fabric.usage import Usage
from podsim.network.traffic.demand import Traffic

CHANGES_A_BATCH = 2**15
LOOKAHEAD = 128  # Events. Their rows fit the second-level cache with room to spare.


class StagedFabric(ABC):
    """See `Fabric` for the methods. A run that has closed is used again for the same traffic."""

    growing: ClassVar[dict[str, tuple[Any, str, int]]]
    """As `GROWING`, with the engine's own tables."""
    tables: Tables

    def __init__(self, links: int, on_pause: Callable[[int], None]) -> None:
        self.on_pause, self.recorder = on_pause, Recorder(links)
        self.filled = RowCounts()
        self.traffic: list[Traffic] = []
        self.rows: list[RowCounts] = []
        """The first of each run."""
        self.run_of_member: list[int] = []
        self.closed: dict[Traffic, list[int]] = defaultdict(list)
        self.repeats: Counter[int] = Counter()
        """How often each run has closed."""

    @abstractmethod
    def write(self, traffic: Traffic) -> RowCounts:
        """Write a new run into the rows that `reserve` gives, and return those."""

    @abstractmethod
    def run_until(self, until: int) -> int:
        """Run the engine. Returns a time as `advance` does, or PAUSED."""

    @property
    def now(self) -> int:
        return int(self.tables.calendar.clock["now"][0])

    def open(self, traffic: Traffic, least_time: int) -> int:
        if closed := self.closed[traffic]:
            return closed.pop()
        at = self.write(traffic)
        self.traffic.append(traffic)
        self.rows.append(at)
        if traffic.waits is not None:
            self._write_waits(traffic.waits + at.pieces)
            self.tables.pieces["rank"][at.pieces : self.filled.pieces] = np.arange(len(traffic.pieces.sizes))
        self.run_of_member += [at.runs] * len(traffic.chips)
        return at.runs

    def scale(self, run: int, factors: Floats) -> None:
        sizes = self.traffic[run].pieces.sizes * factors
        self.tables.pieces["bytes"][self.rows[run].pieces :][: len(sizes)] = sizes

    def join(self, run: int, members: list[int], time: int) -> None:
        timers = self.tables.members["timer"][np.add(members, self.rows[run].members)]
        set_joins(self.tables.calendar, timers, time)

    def advance(self, until: int) -> tuple[int, list[tuple[int, int]]]:
        while (time := self.run_until(until)) == PAUSED:
            self._record()
            self.on_pause(self.now)
        finished = self.tables.finished
        members, finished[0] = finished[1 : finished[0] + 1].tolist(), 0
        runs = [self.run_of_member[member] for member in members]
        return int(time), [(run, at - self.rows[run].members) for run, at in zip(runs, members, strict=True)]

    def close(self, run: int) -> None:
        self.closed[self.traffic[run]].append(run)
        self.repeats[run] += 1

    def usage(self) -> Usage:
        self._record()
        return self.recorder.finish()

    def reserve(self, rows: RowCounts) -> RowCounts:
        """Make room for so many more rows, and return the first of them."""
        at, old = self.filled, self.tables
        self.filled = RowCounts(*map(add, at, rows))
        grown = {
            name: at_least(getattr(old, name), each * getattr(self.filled, count) + 1)
            for name, (_, count, each) in self.growing.items()
        }
        calendar = old.calendar._replace(
            timers=at_least(old.calendar.timers, self.filled.timers),
            entries=at_least(old.calendar.entries, entries_for(self.filled.timers)),
        )
        self.tables = old._replace(calendar=calendar, **grown)
        return at

    def new_timers(self, kind: int, first_owner: int, count: int) -> Ints:
        """Add some timers of one kind, and return their numbers."""
        first = self.reserve(RowCounts(timers=count)).timers
        write_timers(self.tables.calendar.timers[first : first + count], kind, first_owner)
        return first + np.arange(count)

    @classmethod
    def empty_tables(cls) -> dict[str, Any]:
        grown = {name: np.zeros(1, dtype) for name, (dtype, _, _) in cls.growing.items()}
        return grown | {"coming": np.zeros(LOOKAHEAD, np.int32)}

    def _write_waits(self, waits: Ints) -> None:
        earlier, later = waits[:, np.lexsort(waits[::-1])]
        first = self.reserve(RowCounts(followers=len(later))).followers
        self.tables.followers[first : first + len(later)] = later
        np.add.at(self.tables.pieces["awaited"], later, 1)
        self.tables.pieces["first_follower"][earlier] = first + earlier.searchsorted(earlier)
        self.tables.pieces["end_follower"][earlier] = first + earlier.searchsorted(earlier, "right")

    def _record(self) -> None:
        count = self.tables.state["changes"]
        self.recorder.add(self.tables.changes[: count[0]])
        count[0] = 0
