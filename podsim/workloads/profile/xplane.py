"""Reading `.xplane.pb`. Fields are numbered as in xplane.proto and op_stats.proto of openxla/xprof."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from podsim.inputs.errors import InputError
from podsim.inputs.protobuf import message_classes
from podsim.workloads.profile.events import OPS, OWN_CLOCK, PLANE, DeviceEvents, Label, TimedEvent

_VALUES = ["double", "uint64", "int64", "string", "bytes"]
_MESSAGES = {
    "Stat": {
        "key": (1, "int64"),
        **{f"{kind}_value": (number, f"oneof {kind}") for number, kind in enumerate(_VALUES, start=2)},
        "reference": (7, "oneof uint64"),
    },
    "Metadata": {"name": (2, "string"), "stats": (5, "repeated Stat")},
    "Entry": {"key": (1, "int64"), "value": (2, "Metadata")},
    "Event": {
        "key": (1, "int64"),
        "offset_ps": (2, "int64"),
        "duration_ps": (3, "int64"),
        "stats": (4, "repeated Stat"),
    },
    "Line": {"name": (2, "string"), "timestamp_ns": (3, "int64"), "events": (4, "repeated Event")},
    "Plane": {
        "name": (2, "string"),
        "lines": (3, "repeated Line"),
        "event_metadata": (4, "repeated Entry"),
        "stat_metadata": (5, "repeated Entry"),
        "stats": (6, "repeated Stat"),
    },
    "Space": {"planes": (1, "repeated Plane")},
    "CoreDetails": {"global_core_id": (6, "uint32")},
}


@cache
def messages() -> dict[str, Any]:
    return message_classes(_MESSAGES, "A profile in .xplane.pb needs", "profile")


def read_xplane(data: bytes) -> list[DeviceEvents]:
    space = messages()["Space"]
    from google.protobuf.message import DecodeError

    try:
        planes = [(PLANE.match(plane.name), plane) for plane in space.FromString(data).planes]
        # A float of seconds since 1970 would lose the nanoseconds.
        origin = min(
            (line.timestamp_ns for found, plane in planes if found for line in plane.lines), default=0
        )
        devices: dict[int, DeviceEvents] = {}
        for found, plane in planes:
            if found:
                device = devices.setdefault(int(found[1]), DeviceEvents(int(found[1])))
                _add_plane(device, plane, origin, is_sparsecore=bool(found[2]))
    except (DecodeError, LookupError, TypeError, ValueError):
        raise InputError("it is cut short, or is no profile of XProf's; copy the whole file again") from None
    return list(devices.values())


def _add_plane(device: DeviceEvents, plane: Any, origin: int, is_sparsecore: bool) -> None:
    names = {entry.key: entry.value.name for entry in plane.stat_metadata}
    metadata = {entry.key: entry.value for entry in plane.event_metadata}
    if not is_sparsecore:
        stats = _stats(plane.stats, names)
        device.kind = str(stats.get("device_type_string", ""))
        if isinstance(details := stats.get("core_details"), bytes):
            device.number = messages()["CoreDetails"].FromString(details).global_core_id or device.number
    offset, duration = (next((key for key in names if names[key] == name), None) for name in OWN_CLOCK)
    labels: dict[int, Label] = {}
    for line in plane.lines:
        if (events := device.line(line.name, is_sparsecore)) is None:
            continue
        first = line.timestamp_ns - origin
        for event in line.events:
            if event.key not in labels:
                shared = metadata[event.key]
                labels[event.key] = Label.of(shared.name, _stats([*event.stats, *shared.stats], names))
            start = 1000 * first + event.offset_ps
            events.append(TimedEvent(start / 1e12, (start + event.duration_ps) / 1e12, labels[event.key]))
            if events is device.lines[OPS]:
                own = {stat.key: stat.int64_value or stat.uint64_value for stat in event.stats}
                if offset in own and duration in own:
                    device.own_clock.append((own[offset], own[duration]))


def _stats(stats: Iterable[Any], names: Mapping[int, str]) -> dict[str, Any]:
    """A string that repeats is stored once, as the name of another stat."""
    return {
        names.get(stat.key, ""): names.get(stat.reference) if kind == "reference" else getattr(stat, kind)
        for stat in stats
        if (kind := stat.WhichOneof("value"))
    }
