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
    """The cost of one run of a kernel on one device. A time alone, such as `1.2 ms`, stands for `time`."""

    time: Seconds | None = None
    """How long the kernel takes. Give this, or else `flops` and `hbm_bytes`."""
    flops: Annotated[Number, Field(ge=0, le=1e24)] | None = None
    """Its floating-point operations, which are timed by the chip's roofline."""
    hbm_bytes: Bytes | None = None
    """The bytes that it reads from HBM and writes to it."""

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
    """How a ragged all-to-all shares out its rows. They come back from the experts the same ways. Each device
    multiplies the rows that it got, and rows that overflow a buffer are an error."""

    skew: Annotated[Number, Field(ge=0, le=100)] | None = None
    """A Zipf exponent s. The k-th busiest device of a group gets a share proportional to k to the power
    -s."""
    matrix: MatrixSource = None
    """The rows that each device of a group sends to each other, as lists or as a file."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.skew is None) == (self.matrix is None):
            raise InputError("give one of `skew` and `matrix`")
        return self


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
