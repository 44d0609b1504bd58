"""A fault that starts or ends in mid-run."""

from typing import NamedTuple

from podsim.clock import NEVER, ticks

Cable = tuple[int, int]
"""Its two nodes, the lower first."""


class TimedFault(NamedTuple):
    """Some cables, chips or hosts run at a share `speed` of their own, from `at` until `until` seconds."""

    speed: float
    at: float
    until: float | None
    cables: tuple[Cable, ...] = ()
    chips: tuple[int, ...] = ()
    hosts: tuple[int, ...] = ()
    switches: tuple[int, ...] = ()
    """The optical switches that `cables` lead through, if it was given as those."""

    @property
    def start(self) -> int:
        """In ticks, as is `end`."""
        return ticks(self.at)

    @property
    def end(self) -> int:
        return NEVER if self.until is None else ticks(self.until)
