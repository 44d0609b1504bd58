"""A step's program before it has a place on the chips. One sketch serves for every placement of a layout."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from podsim.arrays import Floats
from podsim.collectives import Kind
from podsim.program import Program, Transfer
from podsim.steps.context import Context
from podsim.workloads.transformer.layout import Layout
from podsim.workloads.transformer.mesh import Mesh


@dataclass(frozen=True, eq=False, kw_only=True)
class AxisTransfer(Transfer):
    """A transfer in groups of `devices` along the logical axes `over`. `size` is one device's."""

    over: tuple[str, ...]
    devices: int
    skew: float = 1
    """In an all-to-all, what the busiest device receives over the mean."""

    @property
    def key(self) -> Hashable:
        return self.kind, self.size, self.over, self.devices, self.skew


class Sketch(Mesh):
    """A mesh whose transfers name axes and no chips, so its programs take as long to make on any pod."""

    @classmethod
    def of(cls, context: Context, layout: Layout) -> Self:
        return cls(context, np.broadcast_to(0, layout))

    def collective(self, kind: Kind, size: float, over: Sequence[str], name: str) -> Program:
        return self._transfer(kind, size, over)

    def all_to_all(self, size: int, over: Sequence[str], name: str, among: int | None = None) -> Program:
        return self._transfer("all_to_all", size, over, among)

    def to_experts_and_back(self, sent: Sequence[int], name: str) -> tuple[Program, Program]:
        skew = len(sent) * max(sent) / max(1, sum(sent))
        trip = self._transfer("all_to_all", sum(sent), ["expert"], skew=skew)
        return trip, trip

    def round_the_ring(self, size: int, axis: str, name: str) -> Program:
        return self._transfer("permute", size, [axis])

    @property
    def per_chip(self) -> int:
        return self.context.chip.devices

    @property
    def _chips(self) -> None:
        return None

    def _by_chip(self, combine: np.ufunc, by_expert_place: list[float]) -> float | Floats:
        """The others wait for the busiest."""
        return float(max(by_expert_place))

    def _transfer(
        self, kind: str, size: float, over: Sequence[str], among: int | None = None, skew: float = 1
    ) -> Program:
        if not size or (devices := among or self.layout.size(*over)) == 1:
            return ()
        axes = tuple(axis for axis in over if self.layout.size(axis) > 1)
        return (AxisTransfer(name=kind, kind=kind, size=round(size), over=axes, devices=devices, skew=skew),)
