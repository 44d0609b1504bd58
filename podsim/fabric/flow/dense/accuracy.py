"""How long a step may be, and how near its levels must come. All of it shrinks with the one `tolerance`.

The factors are the loosest that hold the errors in docs/background/links.md, which are tested against the
exact solver. An exchange's "time" here is its lower bound.
"""

import math
from typing import NamedTuple

# Steps, in units of the tolerance times an exchange's time.
FIRST_STEP, FINE_STEP, COARSE_STEP = 0.1, 0.25, 2.5
# Likewise, the error that a step may leave on a link: from its levels, and from traffic that comes or goes.
LEVEL_ERROR, SLACK = 0.03, 0.025
# A step, and the error in its levels, in units of the tolerance times the exchange's age.
YOUNG_STEP, YOUNG_ERROR = 6.0, 0.3
# When traffic arrives it slows the messages under way, which magnifies any error in what they have left.
IN_COMPANY = 0.4
FEW_MEMBERS = 72  # The most for which the factors are checked against the exact solver.


def patience(tolerance: float, time: int, members: int) -> float:
    """The ticks for which a member that joins may wait for the next step.

    Among many members, each is a smaller share of the traffic that the others meet, so it may wait longer.
    """
    crowd = math.sqrt(max(1, members / FEW_MEMBERS))
    return min(SLACK * IN_COMPANY * crowd, FIRST_STEP) * tolerance * time


class Accuracy(NamedTuple):
    """That of one step. Times are in ticks."""

    tolerance: float
    time: int
    """That of the shortest exchange under way,"""
    age: int
    """and the age of the youngest."""

    @property
    def unit(self) -> float:
        return self.tolerance * self.time

    def level_error(self, ticks: int) -> float:
        """The share of its capacity by which any link may be out in a step. A short one moves few bytes."""
        usual = max(self.tolerance, LEVEL_ERROR * self.unit / ticks)
        return min(usual, YOUNG_ERROR * self.tolerance * (self.age + ticks) / ticks)

    def longest_step(self, ticks: int, change: float, first_end: float) -> float:
        """How long a step should have been, given what happened in one of `ticks`.

        A link's use or a flow's rate moved by the share `change`. The first chip to end took `first_end`.
        """
        fine = FINE_STEP * self.unit
        # Rates are means over the step, so they are out by the change times the step. Both grow together.
        smooth = max(fine, math.sqrt(ticks * fine / change)) if change else math.inf
        young = max(FIRST_STEP * self.unit, YOUNG_STEP * self.tolerance * (self.age + ticks))
        return min(COARSE_STEP * self.unit, smooth, young, self.tolerance * first_end)
