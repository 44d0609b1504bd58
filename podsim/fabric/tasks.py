"""Tasks that start each other inside the engine, so that Python need not wake each chip for each of them.

A task is one member's part in a run, or else a plain delay. It starts once all that it follows have ended.
A delay needs no timer: its end is known as soon as its start is.
"""

from typing import NamedTuple

import numpy as np

from podsim.arrays import NONE, Ints, at_least
from podsim.compiled import Table, hot, kernel, record
from podsim.fabric import calendar
from podsim.fabric.stages.fabric import StagedFabric
from podsim.fabric.stages.tables import Tables, push

TASK = record(
    start="i8",  # The latest end so far of the tasks that it follows.
    end="i8",
    delay="i8",  # Its length or, if it has a member, the time before that joins.
    timer="i4",  # That of its member, or NONE.
    expected="i4",  # How many tasks it follows,
    counted="i4",  # and how many of those have ended.
    first_follower="u4",
    end_follower="u4",
)


class TaskTables(NamedTuple):
    tasks: Table
    followers: Ints
    # Lists, as `push` keeps them.
    ended: Ints
    """Tasks whose followers have yet to be told."""
    exits: Ints
    """Ended tasks that have no followers."""


class Tasks:
    """See `TaskRunner` for the methods."""

    def __init__(self, fabric: StagedFabric) -> None:
        self.fabric, self.count, self.edges = fabric, 0, 0
        self.tables = TaskTables(np.zeros(0, TASK), *np.zeros((3, 1), np.uint32))

    def add(self, count: int, earlier: Ints, later: Ints) -> int:
        first, first_edge, old = self.count, self.edges, self.tables
        self.count, self.edges = first + count, first_edge + len(later)
        self.tables = old._replace(
            tasks=at_least(old.tasks, self.count),
            followers=at_least(old.followers, self.edges),
            ended=at_least(old.ended, self.count + 1),
            exits=at_least(old.exits, self.count + 1),
        )
        tasks, counts = self.tables.tasks[first : self.count], np.bincount(earlier, minlength=count)
        tasks["timer"], tasks["expected"] = NONE, np.bincount(later, minlength=count)
        tasks["end_follower"] = first_edge + counts.cumsum()
        tasks["first_follower"] = tasks["end_follower"] - counts
        self.tables.followers[first_edge : self.edges] = first + later[np.argsort(earlier, kind="stable")]
        return first

    def reset(self, first: int, delays: Ints) -> None:
        tasks = self.tables.tasks[first : first + len(delays)]
        tasks["start"], tasks["delay"] = 0, delays

    def attach(self, tasks: Ints, run: int) -> None:
        members = self.fabric.tables.members[self.fabric.rows[run].members :][: len(tasks)]
        members["task"], self.tables.tasks["timer"][tasks] = tasks + 1, members["timer"]

    def begin(self, tasks: list[int], time: int) -> None:
        _begin(self.fabric.tables.calendar, self.tables, np.array(tasks), time)

    def take_exits(self) -> list[tuple[int, int]]:
        exits = self.tables.exits
        if not exits[0]:
            return []
        tasks, exits[0] = exits[1 : exits[0] + 1], 0
        return list(zip(tasks.tolist(), self.tables.tasks["end"][tasks].tolist(), strict=True))

    def times(self, first: int, count: int) -> tuple[Ints, Ints]:
        tasks = self.tables.tasks[first : first + count]
        return tasks["start"], tasks["end"]


@kernel
def _begin(events: calendar.Calendar, graph: TaskTables, tasks: Ints, time: int) -> None:
    for task in tasks:
        _end(events, graph, task, time)


@hot
def end_finished(tables: Tables, graph: TaskTables) -> None:
    """End the tasks of the members that have finished. Only members without one stay in that list."""
    count, tables.finished[0] = tables.finished[0], 0
    for member in tables.finished[1 : count + 1]:
        task = tables.members[member].task
        if task:
            tables.members[member].task = 0
            _end(tables.calendar, graph, task - 1, calendar.now(tables.calendar))
        else:
            push(tables.finished, member)


@hot
def _end(events: calendar.Calendar, graph: TaskTables, index: int, time: int) -> None:
    graph.tasks[index].end = time
    push(graph.ended, index)
    while graph.ended[0]:
        ended = graph.ended[graph.ended[0]]
        graph.ended[0] -= 1
        task = graph.tasks[ended]
        if task.first_follower == task.end_follower:
            push(graph.exits, ended)
        for follower in graph.followers[task.first_follower : task.end_follower]:
            _count(events, graph, follower, task.end)


@hot
def _count(events: calendar.Calendar, graph: TaskTables, index: int, time: int) -> None:
    """One of those that a task follows ends at `time`."""
    task = graph.tasks[index]
    task.start = max(task.start, time)
    task.counted += 1
    if task.counted < task.expected:
        return
    task.counted = 0
    if task.timer == NONE:
        task.end = task.start + task.delay
        push(graph.ended, index)
    else:
        calendar.schedule(events, task.timer, task.start + task.delay)
