"""The flow model's settings."""

from collections.abc import Callable
from typing import Annotated

from pydantic import Field

from podsim.fabric.seam import Fabric, LinkModel
from podsim.inputs.schema import Number
from podsim.network.symmetry import Symmetry


class Flow(LinkModel):
    """`tolerance` is about how far out a chip's end may be in a dense all-to-all. With 0, all is exact."""

    allows_shortcuts = has_priorities = runs_tasks = True
    tolerance: Annotated[Number, Field(ge=0, le=0.25)] = 0.04
    """A smaller one takes more steps of time. `--exact` sets 0, which is practical up to a few hundred
    chips."""

    @property
    def dense_tolerance(self) -> float:
        return self.tolerance

    def start(self, symmetry: Symmetry, hbm_rate: float | None, on_pause: Callable[[int], None]) -> Fabric:
        # Numba is slow to import, and a run that only computes has no need of it.
        from podsim.fabric.flow.fabric import FlowFabric

        return FlowFabric(symmetry, hbm_rate, self.tolerance, on_pause)
