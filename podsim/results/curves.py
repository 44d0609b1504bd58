"""Reading the links' curves at any time of a run, with the rounds that were copied put back."""

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.compiled import helper, kernel
from podsim.fabric.usage import Usage
from podsim.simulation.history import Copied, History


def busy_by(history: History, times: Floats) -> Floats:
    """The ticks that each curve's link had spent sending by each of `times`, as [time, curve]."""
    busy = _busy_by(history.usage, history.copied[0], times)
    for number, copied in enumerate(history.copied[1:], 1):
        own = history.curve_copies == number
        busy[:, own] = _busy_by(history.usage, copied, times)[:, own]
    return busy


def _busy_by(usage: Usage, copied: list[Copied], times: Floats) -> Floats:
    rounds: list[Floats] = []
    for start, period, _ in copied:
        before, after = _with_copies(usage, copied, rounds, np.array([start, start + period], float))
        rounds.append(after - before)
    return _with_copies(usage, copied, rounds, times)


def as_simulated(usage: Usage, times: Floats) -> Floats:
    """Each curve's busy ticks by `times` of the run without its copied rounds, as [curve, time]."""
    order = np.argsort(times)
    return _read(usage.starts, usage.times, usage.busy, times[order], order)


def busy_between(history: History, links: Ints, start: int, end: int) -> Floats:
    """The ticks that each of `links` spent sending between two times in one round of any loop."""
    usage, curves = history.usage, links if history.link_curves is None else history.link_curves[links]
    lists = np.zeros_like(curves) if history.curve_copies is None else history.curve_copies[curves]
    busy = np.zeros(len(links))
    for number in set(lists.tolist()):
        moved, own = start, lists == number
        for first, period, most in reversed(history.copied[number]):
            moved -= min(max(0, (moved - first) // period), most) * period
        busy[own] = _rise(
            usage.starts, usage.times, usage.busy, curves[own].astype(np.int64), moved, moved + end - start
        )
    return busy


def _with_copies(usage: Usage, copied: list[Copied], rounds: list[Floats], times: Floats) -> Floats:
    """`rounds` holds what the links send in one round, for the first few of the copied stretches."""
    copies = np.zeros((len(times), len(rounds)))
    for index, (start, period, most) in reversed(list(enumerate(copied[: len(rounds)]))):
        copies[:, index] = ((times - start) // period).clip(0, most)
        times = times - copies[:, index] * period
    busy = as_simulated(usage, times).T
    return busy + copies @ np.array(rounds) if rounds else busy


@kernel
def _read(starts: Ints, times: Ints, busy: Floats, wanted: Floats, places: Ints) -> Floats:
    """Each curve at the rising times `wanted`, as [curve, place]."""
    found = np.empty((len(starts) - 1, len(wanted)))
    for curve in range(len(starts) - 1):
        point, end, last_time, last_busy = starts[curve], starts[curve + 1], 0, 0.0
        for index, time in enumerate(wanted):
            while point < end and times[point] <= time:
                last_time, last_busy = times[point], busy[point]
                point += 1
            slope = (busy[point] - last_busy) / (times[point] - last_time) if point < end else 0.0
            found[curve, places[index]] = last_busy + slope * (time - last_time)
    return found


@kernel
def _rise(starts: Ints, times: Ints, busy: Floats, curves: Ints, start: int, end: int) -> Floats:
    rises = np.full(len(starts), -1.0)  # Folded links share a curve, which is read once.
    found = np.zeros(len(curves))
    for place, curve in enumerate(curves):
        if curve < len(starts) - 1:
            if rises[curve] < 0:
                own = slice(starts[curve], starts[curve + 1])
                rises[curve] = _at(times[own], busy[own], end) - _at(times[own], busy[own], start)
            found[place] = rises[curve]
    return found


@helper
def _at(times: Ints, busy: Floats, time: int) -> float:
    after = np.searchsorted(times, time, "right")
    last_time, last_busy = (times[after - 1], busy[after - 1]) if after else (0, 0.0)
    if after == len(times):
        return float(last_busy)
    return float(last_busy + (busy[after] - last_busy) * (time - last_time) / (times[after] - last_time))
