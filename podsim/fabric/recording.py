"""Turning the changes in each link's rate into curves, in bounded memory.

A point is left out while the straight line past it stays within a tolerance of it. That starts at half a
tick, so that curves are exact, and grows only if they would pass the limit on points.
"""

import numpy as np

from podsim.arrays import Floats, Ints, at_least, starts_of
from podsim.compiled import Row, Table, hot, kernel, record
from podsim.fabric.usage import Usage

MOST_POINTS = 2**22
POINTS_A_LINK = 16  # The least that each link in use is allowed on average, however many there are.
EXACT = 0.5

CHANGE = record(time="i8", share="f8", link="i4")
"""From `time` on, a link sends at `share` of its bandwidth."""
POINT = record(time="i8", busy="f8", link="i4")
PEN = record(share="f8", time="i8", busy="f8", kept_time="i8", kept_busy="f8", lowest="f8", highest="f8")
"""A link's latest point, the last one kept, and the slopes from that which pass near all in between."""


class Recorder:
    def __init__(self, links: int) -> None:
        self.pens = np.zeros(links, PEN)
        self.points = np.empty(0, POINT)
        self.count = 0
        self.tolerance = EXACT

    def add(self, changes: Table) -> None:
        """Note some changes, which are in order of time."""
        self.points = at_least(self.points, self.count + len(changes))
        self.count = _draw_changes(self.pens, changes, self.points, self.count, self.tolerance)
        if self.count > MOST_POINTS:
            self._coarsen(int(changes["time"][-1]))

    def finish(self) -> Usage:
        self._lift_pens()
        links = self.points["link"][: self.count]
        starts = starts_of(np.bincount(links, minlength=len(self.pens)))
        times, busy = _by_link(self.points[: self.count], starts[:-1].copy())
        # Each coarsening adds its own error, and they at least double each time.
        return Usage(starts, times, busy, 0.0 if self.tolerance == EXACT else 2 * self.tolerance)

    def _coarsen(self, now: int) -> None:
        in_use = int(np.count_nonzero(self.pens["time"]))
        target = max(MOST_POINTS, POINTS_A_LINK * in_use) // 2
        if self.count <= 2 * target:
            return
        while self.count > target:
            self.tolerance = max(2 * self.tolerance, now * in_use / target / 256)
            self._lift_pens()
            shares, self.pens = self.pens["share"], np.zeros_like(self.pens)
            self.pens["share"] = shares
            self.count = _redraw(self.pens, self.points[: self.count], self.tolerance)

    def _lift_pens(self) -> None:
        """Keep every link's latest point."""
        self.points = at_least(self.points, self.count + len(self.pens))
        self.count = _keep_latest(self.pens, self.points, self.count)


@kernel
def _draw_changes(pens: Table, changes: Table, points: Table, count: int, tolerance: float) -> int:
    for change in changes:
        pen = pens[change.link]
        busy = pen.busy + pen.share * (change.time - pen.time)
        count = _draw(pen, change.link, change.time, busy, points, count, tolerance)
        pen.share = change.share
    return count


@kernel
def _redraw(pens: Table, points: Table, tolerance: float) -> int:
    """Thin `points` in place, which is safe as fewer are written than have been read."""
    count = 0
    for point in points:
        count = _draw(pens[point.link], point.link, point.time, point.busy, points, count, tolerance)
    return count


@kernel
def _keep_latest(pens: Table, points: Table, count: int) -> int:
    for link in range(len(pens)):
        if pens[link].time > pens[link].kept_time:
            count = _keep(pens[link], link, points, count)
    return count


@kernel
def _by_link(points: Table, places: Ints) -> tuple[Ints, Floats]:
    times, busy = np.empty(len(points), np.int64), np.empty(len(points))
    for point in points:
        times[places[point.link]], busy[places[point.link]] = point.time, point.busy
        places[point.link] += 1
    return times, busy


@hot
def _draw(pen: Row, link: int, time: int, busy: float, points: Table, count: int, tolerance: float) -> int:
    """Move a pen to a new point. The one before is kept if a line to here would stray from the curve."""
    if time == pen.time:
        return count
    if pen.time > pen.kept_time:
        slope = (busy - pen.kept_busy) / (time - pen.kept_time)
        if not pen.lowest <= slope <= pen.highest:
            count = _keep(pen, link, points, count)
    if pen.time == pen.kept_time:
        pen.lowest, pen.highest = -np.inf, np.inf
    rise, run = busy - pen.kept_busy, time - pen.kept_time
    pen.lowest = max(pen.lowest, (rise - tolerance) / run)
    pen.highest = min(pen.highest, (rise + tolerance) / run)
    pen.time, pen.busy = time, busy
    return count


@hot
def _keep(pen: Row, link: int, points: Table, count: int) -> int:
    point = points[count]
    point.time, point.busy, point.link = pen.time, pen.busy, link
    pen.kept_time, pen.kept_busy = pen.time, pen.busy
    return count + 1
