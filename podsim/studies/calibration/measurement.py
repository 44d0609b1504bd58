"""A time measured on real TPUs, with the scenario that should give it."""

import re
from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any, NamedTuple

from podsim.api import run
from podsim.chip import Chip
from podsim.inputs.document import Document

GRADE_ERRORS = {"A": 0.03, "B": 0.06, "C": 0.12}  # How far a row of each grade may be from any simple model.
LONE_CALL = "ici.lone_call"


class Measurement(NamedTuple):
    """Grade A is first-party and well defined, B has a caveat, and C is weak."""

    name: str
    chip: Chip
    scenario: dict[str, Any]
    measured_s: float
    parameters: tuple[str, ...]
    """The chip's fitted parameters that its time depends on."""
    work: str
    """The kind of work, as `podsim.results.explain.trust` names those that it states an error for."""
    source: str
    note: str
    grade: str = "A"
    dispatch_s: float = 0.0
    is_fitted: bool = True
    """Whether the parameters are fitted to it. If not, its error still counts."""
    lower_bound_s: float | None = None
    """If there is one, `measured_s` is only an upper bound."""
    family: str = ""
    """The family of the model that it runs, if any."""
    doubt: float = 1.0
    """How many times less than others of its grade a fit trusts it."""
    simulate: Callable[[Chip], float] | None = None
    """Its time on a chip, if no `scenario` describes it."""

    @property
    def origin(self) -> str:
        """What it is left out of a fit with: its family, or else the repository that `source` starts with.

        A fork has the same origin.
        """
        return self.family or re.split("[@ ]", self.source)[0].rpartition("/")[2]

    def error(self, seconds: float) -> float:
        """A prediction's error, as a share of the measurement, or of the bound that it is outside."""
        nearest = min(max(seconds, self.lower_bound_s or self.measured_s), self.measured_s)
        return seconds / nearest - 1

    def predict(self, values: Mapping[str, float]) -> float:
        """Its simulated time, with some of its chip's parameters changed."""
        row = self.changed(values)
        if self.simulate:
            return self.simulate(row.chip)
        alone: float = attrgetter(LONE_CALL)(row.chip) if LONE_CALL in self.parameters else 0.0
        return run(row.scenario).time + alone + self.dispatch_s

    def changed(self, values: Mapping[str, float]) -> "Measurement":
        """The same row on a chip with other values of some parameters, such as `hbm.efficiency`."""
        if not values:
            return self
        chip = Chip.parse(Document({"base": self.chip}).override(values).data)
        topology = self.scenario.get("topology", {}) | {"chip": chip}
        return self._replace(chip=chip, scenario=self.scenario | {"topology": topology})
