"""What the `transformer`, `prefill` and `decode` steps share: a model, and how its tokens are routed."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field, PlainValidator, StrictBool, ValidationInfo, model_validator

from podsim.chip import Dtype
from podsim.inputs.errors import InputError, at, brief
from podsim.inputs.schema import Count, Model, Number, beside_document
from podsim.program import Program, Section
from podsim.steps.axes import AxesSpec, with_own_axes
from podsim.steps.base import BaseStep
from podsim.steps.context import Context
from podsim.steps.memory import hbm_check
from podsim.workloads.transformer import routing
from podsim.workloads.transformer.layout import Layout
from podsim.workloads.transformer.models.architecture import Architecture, Layer
from podsim.workloads.transformer.models.building import ModelSpec

MAX_TOKENS = 2**32  # Over all chips. Real steps have tens of millions at most.
Length = Annotated[Count, Field(le=2**24)]


@dataclass(frozen=True, eq=False)
class TransformerBlock:
    """A layer, and each of its experts' share of the routed tokens. Equal ones in a step are one object."""

    layer: Layer
    shares: routing.Shares = ()


def _counts(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, str | Path):
        return beside_document(Path(value), info)
    if not isinstance(value, list | tuple | np.ndarray | None):
        raise InputError(f"{brief(value)} is not a table of counts; give a file, or lists of numbers")
    return value.tolist() if isinstance(value, np.ndarray) else value


Counts = Annotated[Any, PlainValidator(_counts, json_schema_input_type=str | list[float] | list[list[float]])]


class Routing(Model):
    """How tokens are shared among the experts. Give one of the two keys."""

    skew: Annotated[Number, Field(ge=0, le=100)] | None = None
    """A Zipf exponent s. The k-th busiest expert gets a share proportional to k to the power -s, and the
    scenario's `seed` decides which expert that is."""
    counts: Counts = None
    """The tokens that each expert gets, in all expert layers or in each, as lists or as a file. Only the
    proportions matter. Layers with different counts are each simulated, which takes longer."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.skew is None) == (self.counts is None):
            raise InputError("give one of `skew` and `counts`")
        return self


class ModelStep(BaseStep):
    """A step that runs a batch of sequences through a model."""

    axes: AxesSpec = Field(default_factory=dict)
    """Logical axes over this step's own chips, in place of the scenario's or the job's."""
    model: ModelSpec
    """A name such as `llama-3.1-70b`, a Hugging Face `config.json` or its folder, or a mapping of that file's
    keys. A mapping may list only its changes to a `base`, which is a name or a file."""
    batch: Length
    """The number of sequences over all chips. It is padded until it divides among the axes that split it, and
    among any microbatches."""
    routing: Routing | None = None
    """How tokens are shared among the experts. By default they are shared evenly."""
    collective_matmul: StrictBool = False
    """Whether the `tensor` axis's collectives run beside the multiplies that they serve. It needs that
    axis."""
    dtype: Dtype = "bf16"
    """The format of the layers' multiplies by weights, such as `fp8` or `int8`. Attention and the output head
    stay in bf16."""

    @property
    def queries(self) -> int:
        """The tokens of a sequence that go through the model."""
        raise NotImplementedError

    def check(self, context: Context) -> None:
        """Refuse what no layout could mend."""
        if (tokens := self.batch * self.queries) > MAX_TOKENS:
            raise InputError(
                f"the step has {tokens:,} tokens, past the limit of {MAX_TOKENS:,}; "
                "count the batch in sequences, not tokens",
                "batch",
            )
        chip = context.chip
        with at("dtype"):
            chip.peak(self.dtype)

    def blocks(self, model: Architecture, seed: int) -> tuple[TransformerBlock, ...]:
        block = cache(TransformerBlock)
        if not model.experts:
            if self.routing:
                raise InputError("the model has no experts to route tokens to; remove this", "routing")
            return tuple(map(block, model.layers))
        experts, layers = model.experts.count, sum(1 for layer in model.layers if layer.experts)
        if self.routing and self.routing.counts is not None:
            with at("routing", "counts"):
                shares = iter(routing.measured(self.routing.counts, experts, layers))
        else:
            shares = iter([routing.skewed(experts, (self.routing and self.routing.skew) or 0, seed)] * layers)
        return tuple(block(layer, next(shares) if layer.experts else ()) for layer in model.layers)

    def own_context(self, context: Context) -> Context:
        context = super().own_context(context)
        if context.has_all_chips and not self.axes:
            return context
        if context.placement.has_axes and not self.axes:
            raise InputError(
                "the step has only some of the chips that `axes` cover; give it `axes` of its own"
            )
        return with_own_axes(context, self.axes)

    def check_overlap(self, layout: Layout) -> None:
        if self.collective_matmul and not layout.splits_multiplies:
            raise InputError(
                "this needs a `tensor` axis to overlap; add one, or remove the key", "collective_matmul"
            )


class StepFigures(NamedTuple):
    """What a step reports beside its time. `memory` is what the fullest device holds, in bytes."""

    tokens: int
    flops: float
    memory: Mapping[str, int]
    detail: Mapping[str, Any]
    notes: list[str]

    def section(self, context: Context, name: str, kind: str, body: Program) -> Section:
        chip, chips = context.chip, len(context.ranks)
        check = hbm_check(sum(self.memory.values()), chip.device)
        holdings = [{"holds": what, "size_bytes": size} for what, size in self.memory.items()]
        return Section(
            name=name,
            kind=kind,
            chips=context.chips,
            body=body,
            note="; ".join(filter(None, [check.note, *self.notes])),
            per_second={
                "tokens_per_s": self.tokens,
                "chip_tokens_per_s": self.tokens / chips,
                "model_flop_utilisation": self.flops / (chips * chip.peak()),
            },
            detail={**self.detail, "model_flops": self.flops, **check.detail},
            tables={f"HBM on one {'device' if chip.devices > 1 else 'chip'}": holdings},
        )
