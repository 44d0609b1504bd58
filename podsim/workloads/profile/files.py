"""Finding a profile's files, and reading them into the events of each device."""

import json
import math
import re
from pathlib import Path
from typing import Any

from podsim.inputs.errors import InputError
from podsim.inputs.files import read_bytes, reading
from podsim.workloads.profile.events import OPS, OWN_CLOCK, PLANE, DeviceEvents, Label, TimedEvent
from podsim.workloads.profile.xplane import read_xplane

MAX_BYTES = 2**30  # Of one file, once unpacked. Reading takes about ten times that in memory.
_PATTERNS = ("*.xplane.pb", "*trace.json.gz", "*trace.json")  # The first is whole. XProf cuts long traces.
# JAX's `device_kind`, less its "TPU" and its spaces.
_CHIPS = {"v4": "v4", "v5lite": "v5e", "v5": "v5p", "v6lite": "v6e", "v7": "v7x", "7": "v7x", "7x": "v7x"}


def read_profile(path: Path) -> list[DeviceEvents]:
    """The devices that ran something, by number. A folder may hold a file for each host."""
    devices: list[DeviceEvents] = []
    for file in _files(path):
        devices += [each for each in _read(file) if each.lines[OPS]]
    if not devices:
        raise InputError(
            f"{path} holds no operation on a TPU; profile a run on TPUs, as with `jax.profiler.trace`"
        )
    if len({each.number for each in devices}) < len(devices):
        raise InputError(f"the files in {path} do not say which devices are which; give one host's file")
    for device in devices:
        device.follow_own_clock()
    return sorted(devices, key=lambda each: each.number)


def is_profile(path: Path) -> bool:
    return path.is_dir() or path.name.endswith((".pb", ".json.gz", "trace.json"))


def chip_named(devices: list[DeviceEvents]) -> str | None:
    """The name of the chip that was measured, if the profile gives it."""
    kind = re.sub(r"tpu|\s", "", devices[0].kind.lower())
    return _CHIPS.get(kind, kind) or None


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    with reading(path):
        files = next((found for pattern in _PATTERNS if (found := sorted(path.rglob(pattern)))), [])
    if not files:
        raise InputError(f"{path} holds no *.xplane.pb or *.trace.json.gz; give the folder of a profile")
    if len(folders := sorted({file.parent for file in files})) > 1:
        raise InputError(f"{path} holds {len(folders)} profiles; give one, such as {folders[-1]}")
    return files


def _read(path: Path) -> list[DeviceEvents]:
    data = read_bytes(path, MAX_BYTES, "profile fewer steps")
    try:
        return _read_trace(data) if ".json" in path.name.lower() else read_xplane(data)
    except InputError as error:
        raise InputError(f"cannot read {path}: {error.message}") from None


def _read_trace(data: bytes) -> list[DeviceEvents]:
    """Chrome's format, in which a plane is a process, a line is a thread, and times are in microseconds."""
    try:
        trace = json.loads(data)
        return _devices_of(trace["traceEvents"] if isinstance(trace, dict) else trace)
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise InputError("it is cut short, or is no trace of XProf's; copy the whole file again") from None


def _devices_of(events: list[dict[str, Any]]) -> list[DeviceEvents]:
    def named(kind: str) -> list[tuple[Any, Any, str]]:
        return [
            (each["pid"], each.get("tid"), each["args"]["name"])
            for each in events
            if each.get("name") == kind
        ]

    planes = {pid: found for pid, _, name in named("process_name") if (found := PLANE.search(name))}
    devices = {int(found[1]): DeviceEvents(int(found[1])) for found in planes.values()}
    lines = {
        (pid, tid): devices[int(planes[pid][1])].line(name, is_sparsecore=bool(planes[pid][2]))
        for pid, tid, name in named("thread_name")
        if pid in planes
    }
    for event in events:
        if event.get("ph") == "X" and (line := lines.get((event["pid"], event["tid"]))) is not None:
            start, end = event["ts"] / 1e6, (event["ts"] + event.get("dur", 0)) / 1e6
            if not -math.inf < start <= end < math.inf:
                raise ValueError(event)
            device, stats = devices[int(planes[event["pid"]][1])], event.get("args", {})
            line.append(TimedEvent(start, end, Label.of(event["name"], stats)))
            if line is device.lines[OPS] and all(key in stats for key in OWN_CLOCK):
                device.own_clock.append((int(stats[OWN_CLOCK[0]]), int(stats[OWN_CLOCK[1]])))
    return list(devices.values())
