"""Each device's runs of each module, with every transfer's own time told apart from its waits."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cache
from statistics import median
from typing import NamedTuple

from podsim.steps.context import Context
from podsim.workloads.hlo.parse.groups import spelling
from podsim.workloads.profile.events import MODULES, OPS, SPARSECORE_OPS, DeviceEvents, Label, TimedEvent
from podsim.workloads.profile.operations import HOST_KINDS, ProfiledOp
from podsim.workloads.profile.prediction import Predictor

ROUNDING = 2e-9  # How far an event may stick out of the one that holds it.


@dataclass(eq=False, slots=True)
class Flight:
    """One run of a transfer that podsim can predict. From `ready` to `start` it waits for other devices."""

    name: str
    op: ProfiledOp
    ready: float
    """When it had been issued, and the one that it went `after` had ended."""
    start: float
    end: float
    is_hidden: bool = False
    """Whether it ended, unseen, at some time before `end`."""
    after: "Flight | None" = None


@dataclass(slots=True)
class OpCall:
    """An operation on the TensorCore. A synchronous transfer both `issues` and `awaits` itself."""

    op: ProfiledOp
    start: float
    end: float
    issues: Flight | None = None
    awaits: Flight | None = None


class ModuleRun(NamedTuple):
    module: str
    """Its name, and its id in brackets."""
    start: float
    end: float
    calls: list[OpCall]

    @property
    def name(self) -> str:
        return re.sub(r"\(\d+\)$", "", self.module)


class Timelines:
    """`runs` holds the runs of each traced device, and `predictor` is for the slice that was measured."""

    def __init__(self, devices: list[DeviceEvents], context: Context) -> None:
        self.op_of = cache(ProfiledOp.of)
        self.predictor = Predictor(context, _cores_counted(devices[0], context, self.op_of))
        self.unwrapped = cache(lambda op: op.among_all(len(self.predictor.chips)))
        places = [self.predictor.place_of(each.number) for each in devices]
        self.runs = [list(self._runs(each)) for each in devices]
        self._take_out_waits(dict(zip(places, self.runs, strict=True)))

    def unseen_end(self, flight: Flight) -> float:
        """When a transfer ended. If other work hid that, it is podsim's estimate."""
        predicted = flight.start + (self.predictor.seconds(flight.op) or 0)
        return min(flight.end, predicted) if flight.is_hidden else flight.end

    def _runs(self, device: DeviceEvents) -> Iterator[ModuleRun]:
        ops, offloaded = (
            sorted(device.lines[line], key=lambda each: each.start) for line in (OPS, SPARSECORE_OPS)
        )
        whole = TimedEvent(ops[0].start, max(each.end for each in ops), Label("all"))
        for module in sorted(device.lines[MODULES], key=lambda each: each.start) or [whole]:
            calls = [OpCall(self.op_of(each.label), each.start, each.end) for each in _within(ops, module)]
            if calls := [call for call in calls if not call.op.is_container]:
                self._pair(calls, _within(offloaded, module))
                self._queue([call.issues for call in calls if call.issues])
                yield ModuleRun(module.label.text, module.start, max(module.end, calls[-1].end), calls)

    def _pair(self, calls: list[OpCall], offloaded: list[TimedEvent]) -> None:
        """Give each transfer its flight. A start that is never done, as at a profile's end, has none."""
        started: dict[str, OpCall] = {}
        on_sparsecores = [each for each in offloaded if self.op_of(each.label).is_transfer]
        for call in calls:
            if call.op.is_start:
                started[call.op.name] = call
            elif call.op.is_done and (start := _start_of(call.op, started)) and start.op.is_transfer:
                start.issues = call.awaits = self._flight(start, call, on_sparsecores)
            elif call.op.is_transfer and self.predictor.seconds(op := self.unwrapped(call.op)):
                call.issues = call.awaits = Flight(call.op.name, op, call.start, call.start, call.end)

    def _flight(self, start: OpCall, done: OpCall, on_sparsecores: list[TimedEvent]) -> Flight | None:
        # A done that is as short as the launch of a kernel found its transfer over.
        is_hidden = done.end - done.start < self.predictor.device.launch
        flight = Flight(start.op.name, self.unwrapped(start.op), start.end, start.end, done.end, is_hidden)
        if own := self._claim(start.op, on_sparsecores, TimedEvent(start.start, done.end, start.op.label)):
            flight.start = max(start.end, own[0].start)
            flight.end = max(flight.start, min(done.end, max(each.end for each in own)))
            flight.is_hidden = False
            if self.predictor.seconds(inner := self.op_of(own[0].label)):
                flight.op = inner
        return flight if self.predictor.seconds(flight.op) else None

    def _claim(self, op: ProfiledOp, on_sparsecores: list[TimedEvent], span: TimedEvent) -> list[TimedEvent]:
        """Take from `on_sparsecores` the events of one start: the first that fits, on each of its cores."""
        inside = [(each, self.op_of(each.label)) for each in _within(on_sparsecores, span)]
        size = sum(each.bytes for each in op.outputs)
        fitting = [each for each, inner in inside if inner.name == op.name] or [
            each
            for each, inner in inside
            if inner.kind == op.kind and sum(array.bytes for array in inner.outputs) == size
        ]
        own = [each for each in fitting if each.label == fitting[0].label and each.start < fitting[0].end]
        for each in own:
            on_sparsecores.remove(each)
        return own

    def _queue(self, flights: list[Flight]) -> None:
        """Transfers among the same devices, or one way over PCIe, take their turns."""
        latest: dict[Hashable, Flight] = {}
        for flight in flights:
            op = flight.op
            queue = op.kind if op.kind in HOST_KINDS else op.instruction and spelling(op.instruction)
            if (ahead := latest.get(queue)) and (free := self.unseen_end(ahead)) <= flight.end:
                flight.after, flight.ready = ahead, max(flight.ready, free)
                flight.start = max(flight.start, flight.ready)
            latest[queue] = flight

    def _take_out_waits(self, runs: dict[int, list[ModuleRun]]) -> None:
        """The last device of a group to reach a collective waits for none, so its time is the transfer's own.

        That needs no common clock.
        """
        by_op: dict[tuple[str, ProfiledOp], dict[int, list[Flight]]] = defaultdict(lambda: defaultdict(list))
        for place, own in runs.items():
            for run in own:
                for flight in (call.issues for call in run.calls if call.issues):
                    by_op[run.module, flight.op][place].append(flight)
        for (_, op), by_place in by_op.items():
            for group in self.predictor.groups(op):
                traced = [by_place[place] for place in group if place in by_place]
                if len(set(map(len, traced))) == 1:  # Or else the profile cut one device's runs short.
                    for flights in zip(*traced, strict=True):
                        seen = [each for each in flights if not each.is_hidden]
                        shortest = min((each.end - each.start for each in seen), default=0.0)
                        for flight in seen:
                            flight.start += flight.end - flight.start - shortest  # Exactly 0 for the last.


def _within(events: list[TimedEvent], span: TimedEvent) -> list[TimedEvent]:
    """The `events`, which are sorted, that start in `span`."""
    first, last = (
        bisect_left(events, time, key=lambda each: each.start) for time in (span.start - ROUNDING, span.end)
    )
    return events[first:last]


def _start_of(done: ProfiledOp, started: dict[str, OpCall]) -> OpCall | None:
    """A done names its start, unless that came round a loop. It is then the oldest with the same results."""
    assert done.instruction
    name = next((name for name in done.instruction.operands if name in started), None)
    alike = (name for name, start in started.items() if start.op.outputs == done.outputs)
    return started.pop(name or next(alike, ""), None)


def _cores_counted(device: DeviceEvents, context: Context, op_of: Callable[[Label], ProfiledOp]) -> int:
    """Where two cores act as one device, XProf may give one core's FLOPs and bytes. The shapes show if so."""
    cores = context.chip.device.cores
    ops = map(op_of, {each.label for each in device.lines[OPS]} if cores > 1 else ())
    shares = [
        op.label.bytes / size
        for op in ops
        if op.opcode == "fusion"
        and op.label.bytes
        and (size := sum(each.stored for each in op.inputs + op.outputs))
    ]
    return cores if shares and median(shares) < (1 + 1 / cores) / 2 else 1
