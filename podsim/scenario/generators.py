"""Chip programs written in Python, as SimPy generators."""

import inspect
import json
from collections.abc import Callable, Generator, Mapping, Sequence
from functools import partial
from hashlib import sha256
from typing import Any

import numpy as np
import simpy

from podsim.clock import TICKS, ticks
from podsim.inputs.errors import InputError, at, brief, suggest
from podsim.inputs.units import TIME
from podsim.program import Program
from podsim.simulation.chips import RunningChip
from podsim.simulation.events import Process
from podsim.simulation.log import Scope
from podsim.steps import STEPS
from podsim.steps.context import Context
from podsim.steps.control import lower, parse_steps


class _UnknownStep(InputError, AttributeError):
    """Bad input, which `hasattr` must still understand."""


class ChipHandle:
    """What a generator is given. Every kind of step is a method that starts it and returns a SimPy event.

    `yield chip.all_reduce(size="1 MB")` waits for the step. To overlap steps, start several and then yield
    `first & second`. Chips that start an operation with equal arguments take part in the same one.
    """

    def __init__(self, chip: RunningChip, context: Context, programs: dict[str, Program]) -> None:
        self._chip, self._context, self._programs = chip, context, programs
        self.rank = chip.rank
        self.topology = context.topology

    @property
    def coordinates(self) -> tuple[int, ...]:
        return tuple(self.topology.coordinates[self.rank].tolist())

    @property
    def now(self) -> float:
        """The simulated time, in seconds."""
        return self._chip.pod.env.now / TICKS

    @property
    def env(self) -> simpy.Environment:
        """The SimPy environment, for events and processes of your own. Its time is in picoseconds."""
        return self._chip.pod.env

    def start(self, steps: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> simpy.Event:
        """Start a step, or a list of steps to run in order, written as in a scenario."""
        key = json.dumps(steps, default=_fingerprint)
        with at(f"program of chip {self.rank}"):
            if key not in self._programs:
                self._programs[key] = lower(parse_steps(steps, {}), self._context)
        return self._chip.start(self._programs[key], Scope())

    def send(self, to: int | Sequence[int], size: int | str, name: str | None = None) -> simpy.Event:
        """Start a message to a chip, which must `receive` it."""
        return self.start({"send": {"from": self.rank, "to": to, "size": size, "name": name}})

    def receive(self, source: int | Sequence[int], size: int | str, name: str | None = None) -> simpy.Event:
        return self.start({"send": {"from": source, "to": self.rank, "size": size, "name": name}})

    def wait(self, time: float | str) -> simpy.Event:
        """An event after `time`, with the chip idle."""
        return self._chip.pod.env.alarm(self._chip.pod.env.now + ticks(float(TIME.parse(time))))

    def __getattr__(self, kind: str) -> Callable[..., simpy.Event]:
        if kind not in STEPS:
            raise _UnknownStep(f"a chip has no step {kind!r}; {suggest(kind, STEPS)}")

        def step(*unnamed: Any, **settings: Any) -> simpy.Event:
            if unnamed:
                raise InputError(f"{brief(unnamed[0])} has no name; give the fields of {kind} as keywords")
            return self.start({kind: settings})

        return step


def _fingerprint(value: Any) -> str:
    """A large array's `repr` leaves out its middle."""
    return (
        f"{value.shape}{sha256(value.tobytes()).hexdigest()}"
        if isinstance(value, np.ndarray)
        else repr(value)
    )


def scripted(function: Callable[[ChipHandle], Process], context: Context) -> Callable[[RunningChip], Process]:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        raise InputError("a chip's program is given just the chip; write `def program(chip):`") from None
    return partial(_run, function, context, {})


def _run(
    function: Callable[[ChipHandle], Process],
    context: Context,
    programs: dict[str, Program],
    chip: RunningChip,
) -> Process:
    process = function(ChipHandle(chip, context, programs))
    if not isinstance(process, Generator):
        raise InputError(
            "a chip's program must be a generator; write `yield chip.compute(time=...)`", "program"
        )
    return process
