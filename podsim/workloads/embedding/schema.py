"""The `embedding` step, as users write it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, model_validator

from podsim.chip import Dtype
from podsim.inputs.errors import InputError, brief
from podsim.inputs.schema import Count, Model, Number, RelativePath, Whole, Word, plain_word
from podsim.steps.base import BaseStep, Chips, Name, listed

MAX_ROWS = 10**12  # Far past any real table, and floats still count its rows exactly.
MAX_BATCH = 2**31 - 1  # Samples are numbered in 32 bits.
MAX_TABLES = 10_000  # Five times a large production model's. It stops a mistyped `count` early.

Width = Annotated[Count, Field(le=2**16)]
Length = Annotated[Whole, Field(le=10**6)]
Layers = Annotated[tuple[Width, ...], Field(max_length=100), BeforeValidator(listed)]
PoolAt = Annotated[Literal["owner", "sender"], Word]
Sharding = Annotated[Literal["auto", "row", "row_block", "column", "table", "replicated"], Word]


def _whole_bytes(dtype: str) -> str:
    if dtype in ("fp4", "int4"):
        raise InputError(f"a table cannot be kept in {dtype}; use fp8 or a wider format")
    return dtype


class IdSource(Model):
    """`uniform`, `{zipf: exponent}`, a file, or the ids themselves: a list for each sample.

    `hashed` scatters the hot rows of `zipf` through the table. `columns` maps a table to a column of the
    file, by name or by position from 0. `modulo` folds ids into rows.
    """

    zipf: Annotated[Number, Field(ge=0, le=100)] | None = None
    hashed: StrictBool | None = None
    file: RelativePath | None = None
    values: Any = None
    header: StrictBool | None = None
    columns: Annotated[dict[Name, Whole | str], Field(min_length=1)] | None = None
    base: Literal[10, 16] | None = None
    modulo: StrictBool | None = None

    @classmethod
    def expand(cls, data: Any) -> Any:
        if isinstance(data, list | tuple | np.ndarray):
            return {"values": data}
        if plain_word(data) == "uniform":
            return {"zipf": 0}
        if isinstance(data, str | Path) and Path(data).suffix:
            return {"file": data}
        if not isinstance(data, Mapping | IdSource):
            raise InputError(f"unknown ids {brief(data)}; write uniform, {{zipf: 1.05}} or {{file: ids.npz}}")
        return data

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if sum(form is not None for form in (self.zipf, self.file, self.values)) != 1:
            raise InputError("give one of `zipf`, `file` and `values`")
        if not isinstance(self.values, list | tuple | np.ndarray | None):
            raise InputError(
                f"{brief(self.values)} is not a list; give a list of ids for each sample", "values"
            )
        for key in ("header", "columns", "base"):
            if self.file is None and getattr(self, key) is not None:
                raise InputError(f"`{key}` has no effect without a `file`; remove it", key)
        if self.hashed is not None and self.zipf is None:
            raise InputError(
                "`hashed` has no effect on given ids, which are used as they are; remove it", "hashed"
            )
        if self.zipf is not None and self.modulo is not None:
            raise InputError("`modulo` has no effect on drawn ids; remove it", "modulo")
        return self


class IdsPerSample(Model):
    """How many ids a sample has: a number, any from `min` to `max`, or a Poisson count with this `mean`."""

    min: Length | None = None
    max: Length | None = None
    mean: Annotated[Number, Field(ge=0, le=10**6)] | None = None

    @classmethod
    def expand(cls, data: Any) -> Any:
        if isinstance(data, Mapping | IdsPerSample):
            return data
        ends = listed(data)
        if len(ends) not in (1, 2) or any(isinstance(end, float) and end % 1 for end in ends):
            raise InputError(
                f"{brief(data)} is not a number of ids; write 4, {{min: 1, max: 8}} or {{mean: 2.5}}"
            )
        return {"min": ends[0], "max": ends[-1]}

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if {self.min is None, self.max is None} != {self.mean is not None}:
            raise InputError("give both `min` and `max`, or else `mean`")
        if self.ends[0] > self.ends[1]:
            raise InputError(f"`min` is {self.min}, which is above `max`; swap them")
        return self

    @property
    def ends(self) -> tuple[int, int]:
        return self.min or 0, self.max or 0


class TableSpec(Model):
    """A table, or `count` alike. `ids` and `sharding` default to the step's.

    `chips` has a chip for each shard, and `shard_sizes` each shard's columns or, under `row_block`, its rows.
    """

    name: Name | None = None
    count: Annotated[Count, Field(le=MAX_TABLES)] = 1
    rows: Annotated[Count, Field(le=MAX_ROWS)]
    dim: Width
    dtype: Annotated[Dtype, AfterValidator(_whole_bytes)] = "fp32"
    ids_per_sample: IdsPerSample | None = None
    ids: IdSource | None = None
    pooled: StrictBool = True
    pool_at: PoolAt | None = None
    sharding: Sharding | None = None
    chips: Chips | None = None
    shard_sizes: Annotated[tuple[Whole, ...], Field(min_length=1), BeforeValidator(listed)] | None = None


class CrossSpec(Model):
    layers: Annotated[Count, Field(le=100)]
    rank: Width


class DenseSpec(Model):
    """The layers around the tables, each given by its outputs. `bottom` takes `features` dense inputs.

    Its result and the embeddings are joined end to end, or with `interaction: dot` multiplied in pairs.
    """

    features: Width | None = None
    bottom: Layers = ()
    interaction: Annotated[Literal["concat", "dot"], Word] = "concat"
    cross: CrossSpec | None = None
    top: Annotated[Layers, Field(min_length=1)]
    dtype: Dtype = "bf16"
    pipelined: StrictBool = False

    @model_validator(mode="after")
    def _has_inputs(self) -> Self:
        if self.bottom and self.features is None:
            raise InputError("`bottom` needs inputs; give the number of dense `features`", "bottom")
        return self


class EmbeddingSpec(BaseStep):
    """One step of lookups in sharded tables. `batch` counts samples over all chips, or lists each chip's."""

    batch: Count | tuple[Whole, ...] | None = None
    tables: Annotated[tuple[TableSpec, ...], Field(min_length=1), BeforeValidator(listed)]
    ids: IdSource | None = None
    sharding: Sharding | None = None
    dedup: StrictBool = True
    padded: StrictBool = False
    placement: Annotated[Literal["sparsecore", "tensorcore", "host"], Word] = "sparsecore"
    backward: StrictBool = True
    optimizer: Annotated[Literal["sgd", "adagrad", "adam"], Word] | None = None
    dense: DenseSpec | None = None
