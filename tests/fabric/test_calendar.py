"""The event queue, against a sorted list."""

import numpy as np
import pytest

from podsim.arrays import NONE
from podsim.clock import NEVER
from podsim.compiled import kernel
from podsim.fabric import calendar
from podsim.fabric.stages.writing import write_timers

SET, CANCEL, POP = range(3)


@kernel
def play(events, actions, timers, delays, coming):
    """For each pop: the timer and its time. `coming` is given the timers that were foreseen before it."""
    popped = np.full((len(actions), 2), NONE)
    for index, action in enumerate(actions):
        if action == SET:
            calendar.schedule(events, timers[index], calendar.now(events) + delays[index])
        elif action == CANCEL:
            calendar.cancel(events, timers[index])
        else:
            calendar.list_coming(events, coming[index])
            timer = calendar.pop_due(events)
            while timer == NONE and calendar.move_on(events, NEVER) != NEVER:
                timer = calendar.pop_due(events)
            popped[index, 0], popped[index, 1] = timer, calendar.now(events)
    return popped


@pytest.mark.parametrize("count", [1, 7, 300])
@pytest.mark.parametrize("delays", [[0, 2**20], [5, 300, 70_000, 2**40], range(0, 2**17, 97)], ids=len)
@pytest.mark.parametrize("mix", [(0.5, 0.1, 0.4), (0.9, 0.09, 0.01)], ids=["popping", "moving"])
def test_timers_fall_due_in_order_of_time_and_then_of_setting(count, delays, mix):
    random, length = np.random.default_rng(count), 4000
    script = (
        random.choice(3, length, p=mix),
        random.integers(count, size=length),
        random.choice(delays, length),
    )
    entries, timers = np.zeros(calendar.entries_for(count) + 10**5, np.int32), np.zeros(count, calendar.TIMER)
    write_timers(timers, 0, 0)
    events = calendar.Calendar.empty()._replace(entries=entries, timers=timers)
    coming = np.full((length, 40), NONE, np.int32)
    popped = play(events, *script, coming)

    due, now = {}, 0
    for index, (action, timer, delay) in enumerate(zip(*script, strict=True)):
        if action == SET:
            due[timer] = now + delay, index
        elif action == CANCEL:
            due.pop(timer, None)
        elif order := sorted(due, key=due.get):
            foreseen = coming[index][coming[index] != NONE]
            assert set(foreseen) == set(order[: len(foreseen)])
            now = due.pop(order[0])[0]
            assert tuple(popped[index]) == (order[0], now)
        else:
            assert popped[index, 0] == NONE
    assert (coming != NONE).any()
    assert events.clock["unused"][0] < calendar.entries_for(count)
