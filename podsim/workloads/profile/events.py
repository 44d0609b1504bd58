"""What a profile holds, whichever file it came from. Times are in seconds."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

MODULES, OPS, SPARSECORE_OPS = LINES = "XLA Modules", "XLA Ops", "Sparse Core Ops"
"""The lines of a device's timeline that are read. `Async XLA Ops` only repeats each start and its done."""
OWN_CLOCK = "device_offset_ps", "device_duration_ps"
PLANE = re.compile(r"/device:TPU:(\d{1,9})( SparseCore \d+)?\s*$")


class Label(NamedTuple):
    """What all the events of one operation share. `text` is its line of HLO, or else just its name."""

    text: str
    category: str = ""
    flops: float | None = None
    bytes: float | None = None

    @classmethod
    def of(cls, name: str, stats: Mapping[str, Any]) -> Self:
        flops, size = stats.get("model_flops", stats.get("flops")), stats.get("bytes_accessed")
        amounts = [None if each is None else float(each) for each in (flops, size)]
        if not all(0 <= (each or 0) < 1e30 for each in amounts):
            raise ValueError(amounts)
        return cls(str(stats.get("long_name", name)), str(stats.get("hlo_category", "")), *amounts)


class TimedEvent(NamedTuple):
    start: float
    end: float
    label: Label


@dataclass
class DeviceEvents:
    number: int
    """Its id in JAX if the file gives that, or else its number on its host."""
    lines: dict[str, list[TimedEvent]] = field(default_factory=lambda: {line: [] for line in LINES})
    kind: str = ""
    """Such as "TPU v6 Lite", if the file says."""
    own_clock: list[tuple[int, int]] = field(default_factory=list)
    """The offset and the duration of each of its operations by its own counter, in picoseconds."""

    def line(self, name: str, is_sparsecore: bool) -> list[TimedEvent] | None:
        """Where the events of one of a plane's lines belong, or None if that line is not read."""
        if is_sparsecore:
            return self.lines[SPARSECORE_OPS] if name in (OPS, SPARSECORE_OPS) else None
        return self.lines.get(name)

    def follow_own_clock(self) -> None:
        """XProf moves events onto the host's clock, which can stretch one by 100 ms. Move them all back."""
        ops = self.lines[OPS]
        if len(self.own_clock) != len(ops):
            return
        own = np.cumsum(np.array(self.own_clock, float) / 1e12, axis=1)
        hosts, first = np.unique([each[:2] for each in ops], return_index=True)
        drift = own.ravel()[first] - hosts
        for line, events in self.lines.items():
            times = np.reshape([each[:2] for each in events], (-1, 2))
            times = own if line == OPS else times + np.interp(times, hosts, drift)
            moved = zip(times.tolist(), events, strict=True)
            events[:] = [TimedEvent(start, end, each.label) for (start, end), each in moved]
