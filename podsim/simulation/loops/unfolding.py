"""Putting the rounds of loops that were left out back into a run's history."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from podsim.arrays import NONE, Ints
from podsim.fabric.usage import Usage
from podsim.simulation.history import Copied, Span


@dataclass
class Cut:
    """The rounds of `pattern`, simulated from `start` to `stop`, stand for themselves and `copies` more."""

    rounds: list[list[int]]
    """The spans of each simulated round. All those before `first_span` that are in none came earlier."""
    pattern: range
    copies: int
    period: int
    """The pattern's length once the loops inside it are unfolded."""
    first_span: int
    sections: tuple[int, ...]
    """The spans that hold the whole loop, and so grow by the copies."""
    start: int
    stop: int = NONE


class SleepingLinks(NamedTuple):
    """For each part: when its pattern starts, how long that takes, and when it wakes."""

    starts: Ints
    periods: Ints
    wakes: Ints
    parts: Ints
    """That of each class of links, or NONE."""


class Sleep(NamedTuple):
    """The rounds of `pattern` stand for `copies` more, which the chips slept for after the `moved` rounds."""

    rounds: list[list[int]]
    pattern: range
    moved: range
    copies: int
    periods: Ints
    """The pattern's length on each simulated chip, or NONE for one that has no part in it."""
    links: SleepingLinks | None = None


Folds = Sequence[Cut | Sleep]


def unfold_rows(spans: list[Span], folds: Folds) -> tuple[Ints, Ints, Ints]:
    """Each row's span, its shift in each cohort, and each simulated chip's cohort. Some sections grow."""
    sleeps = [fold.periods for fold in folds if isinstance(fold, Sleep)]
    # Chips with no part in a loop can have any period, so they need no cohort of their own.
    periods = np.array([np.where(each == NONE, each.max(), each) for each in sleeps] or [np.zeros(1, int)])
    by_cohort, cohorts = np.unique(periods, axis=1, return_inverse=True)
    rows, shifts = np.arange(len(spans)), np.zeros((by_cohort.shape[1], len(spans)), np.int64)
    sleep_periods = iter(by_cohort)
    for fold in folds:
        period = np.array([fold.period]) if isinstance(fold, Cut) else next(sleep_periods)
        side = _sides(fold, len(spans))[rows]
        shifts[:, side > 0] += fold.copies * period[:, None]
        laps = np.arange(1, fold.copies + 1).repeat(np.count_nonzero(side == 0))
        shifts = np.hstack([shifts, np.tile(shifts[:, side == 0], fold.copies) + laps * period[:, None]])
        rows = np.append(rows, np.tile(rows[side == 0], fold.copies))
        for section in fold.sections if isinstance(fold, Cut) else ():
            spans[section].ends = spans[section].ends + fold.copies * period
    return rows, shifts, cohorts.ravel()


def _sides(fold: Cut | Sleep, count: int) -> Ints:
    """Whether each span stays where it is (-1), is in the pattern (0) or comes after the copies (1)."""
    sides = np.full(count, -1)
    if isinstance(fold, Cut):
        sides[fold.first_span :] = 1
    moved = range(fold.pattern.stop, len(fold.rounds)) if isinstance(fold, Cut) else fold.moved
    for index, members in enumerate(fold.rounds):
        sides[members] = 0 if index in fold.pattern else 1 if index in moved else -1
    return sides


class _Stretch(NamedTuple):
    """What some links did from `start` to `stop` on the clock, they did `copies` more times."""

    start: int
    stop: int
    period: int
    copies: int
    wake: int | None
    """When their sleep ended. None if the copies were cut from the clock."""


def unfold_links(usage: Usage, folds: Folds) -> tuple[Usage, list[list[Copied]], Ints | None]:
    """The curves without the sleeps, the lists of copied stretches, and which list each curve has."""
    sleeping = [fold.links for fold in folds if isinstance(fold, Sleep) and fold.links]
    if not (sleeping and len(usage.times)):
        return usage, [_copied(_stretches(folds, 0))], None
    parts = np.array(list({id(links.parts): links.parts for links in sleeping}.values()))
    _, examples, kinds = np.unique(parts, axis=1, return_index=True, return_inverse=True)
    numbers: dict[tuple[_Stretch, ...], int] = {}
    lists = np.array([numbers.setdefault(_stretches(folds, link), len(numbers)) for link in examples])[
        kinds.ravel()
    ]

    times, list_of_point = usage.times.copy(), lists.repeat(np.diff(usage.starts))
    for number, stretches in enumerate(numbers):
        sleeps = np.array(sorted((each.wake, each.copies * each.period) for each in stretches if each.wake))
        if len(sleeps):
            own = np.flatnonzero(list_of_point == number)
            times[own] -= np.append(0, sleeps[:, 1].cumsum())[sleeps[:, 0].searchsorted(times[own], "right")]
    return replace(usage, times=times), list(map(_copied, numbers)), lists


def _stretches(folds: Folds, link: int) -> tuple[_Stretch, ...]:
    found = []
    for fold in folds:
        if isinstance(fold, Cut):
            found.append(_Stretch(fold.start, fold.stop, fold.period, fold.copies, None))
        elif fold.links and (part := fold.links.parts[link]) != NONE:
            start, period, wake = (int(each[part]) for each in fold.links[:3])
            found.append(_Stretch(start, start + period, period, fold.copies, wake))
    return tuple(found)


def _copied(stretches: Sequence[_Stretch]) -> list[Copied]:
    """Inner loops come before the loops that hold them."""
    cuts = sorted((each.stop, each.copies * each.period) for each in stretches if each.wake is None)
    stops, added = np.array([(0, 0), *cuts]).T
    added = added.cumsum()
    return [
        Copied(start + int(added[stops.searchsorted(start, "right") - 1]), period, copies)
        for start, _, period, copies, _ in sorted(stretches, key=lambda each: (each.stop, -each.start))
    ]
