"""A class of service: how a transfer's messages fare against others on a link."""

from typing import NamedTuple

MOST_PRIORITY, MOST_WEIGHT = 100, 1000  # Either way from the default. Link models keep them in few bits.


class Service(NamedTuple):
    """A higher `priority` is served first. Messages of one priority share in proportion to `weight`."""

    priority: int = 0
    weight: float = 1.0

    def describe(self) -> dict[str, float]:
        """What differs from the default."""
        return {key: value for key, value in self._asdict().items() if value != self._field_defaults[key]}


ORDINARY = Service()
