"""Turns a collective on a group of chips into a schedule, checks schedules, and hands them to the fabric."""

from podsim.collectives.catalogue import ALGORITHMS, register
from podsim.collectives.groups.group import Axis, Group
from podsim.collectives.proof import ScheduleError, check, replay
from podsim.collectives.schedule import AnyKind, Kind, Part, Schedule, Stage

__all__ = [
    "ALGORITHMS",
    "AnyKind",
    "Axis",
    "Group",
    "Kind",
    "Part",
    "Schedule",
    "ScheduleError",
    "Stage",
    "check",
    "register",
    "replay",
]
