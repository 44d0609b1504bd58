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
    """`uniform`, `{zipf: exponent}`, a file, or the ids themselves: a list for each sample."""

    zipf: Annotated[Number, Field(ge=0, le=100)] | None = None
    """The k-th hottest row is looked up in proportion to k to the power of minus this, from 0 to 100. Draws
    follow the scenario's `seed`."""
    hashed: StrictBool | None = None
    """Scatter the hot rows of `zipf` through the table, as hashing does. Otherwise rows are in order of heat,
    from row 0 in the first table and from a random row in each other."""
    file: RelativePath | None = None
    """An [array file or a click log](id-files.md)."""
    values: Any = None
    """A list of ids for each sample, or a NumPy array."""
    header: StrictBool | None = None
    """Whether a text file has a header. By default the tables' names show it, or else an error asks."""
    columns: Annotated[dict[Name, Whole | str], Field(min_length=1)] | None = None
    """For each table, a column's name, or its place from 0. By default it is the table's name."""
    base: Literal[10, 16] | None = None
    """10, which is the default, or 16 for hexadecimal text."""
    modulo: StrictBool | None = None
    """Fold given ids of any size or sign into the table's rows. -1 is still refused as padding."""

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
    """The fewest. Every number from `min` to `max` is equally likely."""
    max: Length | None = None
    """The most."""
    mean: Annotated[Number, Field(ge=0, le=10**6)] | None = None
    """The mean of a Poisson count, which may be 0."""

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
    """A table, or `count` alike."""

    name: Name | None = None
    """By default `table_0`, `table_1` and so on."""
    count: Annotated[Count, Field(le=MAX_TABLES)] = 1
    """Makes so many tables alike, called `NAME_0`, `NAME_1` and so on."""
    rows: Annotated[Count, Field(le=MAX_ROWS)]
    """How many rows it has, up to 10^12."""
    dim: Width
    """How many numbers a row has."""
    dtype: Annotated[Dtype, AfterValidator(_whole_bytes)] = "fp32"
    """The format of its weights, in which vectors and gradients also travel. It takes a byte or more."""
    ids_per_sample: IdsPerSample | None = None
    """Generated ids have 1 by default. Given ids are checked against it."""
    ids: IdSource | None = None
    """Overrides the step's `ids`, and has the same fields."""
    pooled: StrictBool = True
    """Whether a sample's rows are summed into one vector."""
    pool_at: PoolAt | None = None
    """Where that sum is made. The `owner` of a shard gets every id, and returns a vector for each sample. The
    `sender` gets a vector back for each id that it sends. By default row shards pool at the sender, and the
    others at the owner."""
    sharding: Sharding | None = None
    """Overrides the step's `sharding`."""
    chips: Chips | None = None
    """The chip of each shard, in order, which also sets the number of shards. A chip may come more than once.
    By default row shards are on every chip, and whole tables and column shards go to the least busy chips
    that have room, and among equals to those whose routes share the fewest links."""
    shard_sizes: Annotated[tuple[Whole, ...], Field(min_length=1), BeforeValidator(listed)] | None = None
    """Each shard's columns under `column`, or rows under `row_block`. It needs `chips`. By default the shards
    are even."""


class CrossSpec(Model):
    """Low-rank cross layers, as in DCN v2."""

    layers: Annotated[Count, Field(le=100)]
    """How many there are."""
    rank: Width
    """The inner width of each."""


class DenseSpec(Model):
    """The layers around the tables. Every chip runs them on its own samples, and all-reduces their gradients.

    For any other model, put its steps beside the embedding step in `parallel`.
    """

    features: Width | None = None
    """How many dense inputs a sample has."""
    bottom: Layers = ()
    """The outputs of each layer that takes those inputs. They run beside the lookups."""
    interaction: Annotated[Literal["concat", "dot"], Word] = "concat"
    """`concat` joins the result of `bottom` and the embeddings end to end. `dot` multiplies them in pairs, as
    in the first DLRM."""
    cross: CrossSpec | None = None
    """Layers between the interaction and `top`."""
    top: Annotated[Layers, Field(min_length=1)]
    """The outputs of each of the last layers."""
    dtype: Dtype = "bf16"
    """The format of the multiplies, and of the gradients that are all-reduced."""
    pipelined: StrictBool = False
    """Run all the dense work beside all the embedding work, as in the steady state of a job that accepts
    stale gradients."""

    @model_validator(mode="after")
    def _has_inputs(self) -> Self:
        if self.bottom and self.features is None:
            raise InputError("`bottom` needs inputs; give the number of dense `features`", "bottom")
        return self


class EmbeddingSpec(BaseStep):
    """One step of lookups in sharded tables. With no chip named, only the links take time."""

    batch: Count | tuple[Whole, ...] | None = None
    """Samples over all chips, shared evenly in rank order, or a list with each chip's. By default, as many as
    the given ids have."""
    tables: Annotated[tuple[TableSpec, ...], Field(min_length=1), BeforeValidator(listed)]
    """Up to 10,000 tables."""
    ids: IdSource | None = None
    """The ids of every table that has none of its own. By default they are uniform."""
    sharding: Sharding | None = None
    """How tables are [cut into shards](../guides/embedding-plans.md), unless they say otherwise. The default
    is `auto`."""
    dedup: StrictBool = True
    """Whether repeated ids are merged before they are sent, and before rows are read."""
    padded: StrictBool = False
    """Make every message of an exchange as long as its longest, as a program with static shapes must."""
    placement: Annotated[Literal["sparsecore", "tensorcore", "host"], Word] = "sparsecore"
    """Where lookups run: on the `sparsecore` beside dense work, on the `tensorcore` in turns with it, or from
    the memory of the `host`."""
    backward: StrictBool = True
    """Whether gradients go back and the tables are updated."""
    optimizer: Annotated[Literal["sgd", "adagrad", "adam"], Word] | None = None
    """`sgd`, which is the default, `adagrad` or `adam`. They keep 0, 4 and 8 bytes of state for each
    weight."""
    dense: DenseSpec | None = None
    """The ranking model's dense layers, if they are to run too."""
