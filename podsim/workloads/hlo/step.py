"""The step that runs a compiled XLA program."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, StrictBool, model_validator

from podsim.inputs.errors import InputError
from podsim.inputs.files import read_text
from podsim.inputs.schema import Bytes, Count, Model, Number, RelativePath, Seconds, Whole, Word
from podsim.program import Program
from podsim.steps.base import BaseStep, Name
from podsim.steps.context import Context
from podsim.steps.transfers import MatrixSource

Mask = Annotated[Literal["causal", "full"], Word] | Count
"""A number is a causal window of that many tokens."""


class KernelCost(Model):
    """One run of a kernel on one chip: its `time`, or else its `flops` and `hbm_bytes`."""

    time: Seconds | None = None
    flops: Annotated[Number, Field(ge=0, le=1e24)] | None = None
    hbm_bytes: Bytes | None = None

    @classmethod
    def expand(cls, data: Any) -> Any:
        return {"time": data} if isinstance(data, str | int | float) else data

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.time is None) == (self.flops is None and self.hbm_bytes is None):
            raise InputError("give either `time`, or `flops` and `hbm_bytes`")
        return self

    @property
    def figure(self) -> float | tuple[float, float]:
        return (self.flops or 0, self.hbm_bytes or 0) if self.time is None else self.time


class Ragged(Model):
    """How ragged all-to-alls share out their rows: by Zipf's law with exponent `skew`, or as a `matrix`."""

    skew: Annotated[Number, Field(ge=0, le=100)] | None = None
    matrix: MatrixSource = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.skew is None) == (self.matrix is None):
            raise InputError("give one of `skew` and `matrix`")
        return self


class Hlo(BaseStep):
    """One run of a partitioned HLO module, from a `file` or as `text`. The tables supply what it omits."""

    file: RelativePath | None = None
    text: str | None = Field(default=None, repr=False)
    costs: dict[Name, KernelCost] = Field(default_factory=dict)
    trip_counts: dict[Name, Whole] = Field(default_factory=dict)
    branches: dict[Name, Whole] = Field(default_factory=dict)
    masks: dict[Name, Mask] = Field(default_factory=dict)
    ragged: Ragged | None = None
    collective_matmul: StrictBool = False

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.file is None) == (self.text is None):
            raise InputError("give one of `file` and `text`, as in `hlo: {file: step.hlo.txt}`")
        return self

    def lower(self, context: Context, name: str) -> Program:
        from podsim.workloads.hlo.analyse.ragged import Spread
        from podsim.workloads.hlo.analyse.supplied import SuppliedFigures
        from podsim.workloads.hlo.lower.section import lower_text
        from podsim.workloads.hlo.parse.syntax import MAX_TEXT_BYTES

        costs = {key: cost.figure for key, cost in self.costs.items()}
        figures = SuppliedFigures(
            {"costs": costs, "trip_counts": self.trip_counts, "branches": self.branches, "masks": self.masks}
        )
        spread = Spread(self.ragged.skew, self.ragged.matrix, context.seed) if self.ragged else None
        text = read_text(self.file, MAX_TEXT_BYTES) if self.file else self.text or ""
        try:
            return (lower_text(text, context, name, figures, spread, self.collective_matmul),)
        except InputError as error:
            if self.file and not error.keys:
                raise InputError(f"{self.file.name}: {error.message}") from None
            raise
