"""The step that runs a compiled XLA program."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, model_validator

from podsim.inputs.errors import InputError
from podsim.inputs.files import read_text
from podsim.inputs.schema import Count, RelativePath, Whole, Word
from podsim.program import Program
from podsim.steps.base import BaseStep, Name
from podsim.steps.context import Context
from podsim.workloads.hlo.analyse.supplied import KernelCost, Ragged, SuppliedFigures
from podsim.workloads.hlo.parse.syntax import MAX_TEXT_BYTES

Mask = Annotated[Literal["causal", "full"], Word] | Count
"""A number is a causal window of that many tokens."""


class Hlo(BaseStep):
    """One run of a partitioned XLA program. An operation whose cost, trip count, branch or mask is unknown is
    an error that names it, and the four tables below supply such figures by name."""

    file: RelativePath | None = None
    """A file of HLO or StableHLO text. Give this or `text`."""
    text: str | None = Field(default=None, repr=False)
    """The text itself, as `podsim.from_jax` gives it."""
    costs: dict[Name, KernelCost] = Field(default_factory=dict)
    """The costs of kernels and opcodes that podsim does not know, such as an FFT: `{my_kernel: 1.2 ms}`. A
    supplied cost occupies the TensorCore and puts nothing on the links."""
    trip_counts: dict[Name, Whole] = Field(default_factory=dict)
    """The rounds of each loop whose count depends on data, as in `{while.7: 10}`."""
    branches: dict[Name, Whole] = Field(default_factory=dict)
    """The branch that a conditional on data takes, as in `{conditional.2: 1}`. False is 0 and true is 1."""
    masks: dict[Name, Mask] = Field(default_factory=dict)
    """The mask of each attention kernel whose mask is not in the text: `causal`, `full`, or a causal window
    in tokens. The name `pallas_call` stands for all kernels."""
    ragged: Ragged | None = None
    """Makes ragged all-to-alls uneven. By default each device sends, in even shares, as many rows as the
    smaller of its two buffers holds. Grouped multiplies on the larger buffer then work on that many rows, and
    elementwise work on all of it."""
    collective_matmul: StrictBool = False
    """Whether a multiply runs beside the gather of its input and the reduction of its result."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.file is None) == (self.text is None):
            raise InputError("give one of `file` and `text`, as in `hlo: {file: step.hlo.txt}`")
        return self

    def lower(self, context: Context, name: str) -> Program:
        from podsim.workloads.hlo.lower.section import lower_text

        tables = {key: getattr(self, key) for key in ("costs", "trip_counts", "branches", "masks")}
        figures = SuppliedFigures(tables, self.ragged)
        text = read_text(self.file, MAX_TEXT_BYTES) if self.file else self.text or ""
        try:
            return (lower_text(text, context, name, figures, self.collective_matmul),)
        except InputError as error:
            if self.file and not error.keys:
                raise InputError(f"{self.file.name}: {error.message}") from None
            raise
