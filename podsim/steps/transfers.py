"""Steps that move bytes between chips."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import BeforeValidator, Field, PlainValidator, ValidationInfo, model_validator

from podsim.collectives import AnyKind
from podsim.collectives.catalogue import AlgorithmChoice
from podsim.inputs.errors import InputError, at, brief
from podsim.inputs.schema import Bytes, beside_document, split_names
from podsim.inputs.tables.matrices import from_frame, is_frame, read_matrix
from podsim.network.ranks import show_ranks
from podsim.program import Groups, Program
from podsim.steps.base import BaseStep, ChipRef, Name, listed, ranks_of
from podsim.steps.context import Context


def _axes(value: Any) -> Any:
    if isinstance(value, str):
        return None if value.lower() == "all" else split_names(value)
    return value if value is None else listed(value)


def _matrix(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, str | Path):
        return beside_document(Path(value), info)
    if is_frame(value):
        return from_frame(value)
    if not isinstance(value, list | tuple | dict | np.ndarray | None):
        raise InputError(f"{brief(value)} is not a matrix; give a file, nested lists or a data frame")
    return value


Over = Annotated[
    Annotated[tuple[Name, ...], Field(min_length=1)] | None,
    BeforeValidator(_axes, json_schema_input_type=str | list[str] | None),
]
MatrixSource = Annotated[
    Any,
    PlainValidator(
        _matrix, json_schema_input_type=str | list[list[float | str]] | list[dict[str, float | str]]
    ),
]


class GroupStep(BaseStep):
    over: Over = None
    """Physical or logical axes. Every group of chips along them runs the step. By default the step's chips
    are one group."""

    def group(self, context: Context) -> Groups:
        with at("over"):
            group = context.group(self.over)
        if group.size == 1 and replace(context, chips=None).group(self.over).size > 1:
            along = f" along {', '.join(self.over)}" if self.over else ""
            raise InputError(
                f"`chips` ({show_ranks(context.ranks)}) leaves every group{along} with one chip, so nothing "
                "would be sent; list two or more chips of each group, or remove the step"
            )
        return group


class CollectiveStep(GroupStep):
    """`size` is the whole buffer on one chip."""

    kind: ClassVar[AnyKind]
    size: Bytes
    """The whole buffer on one chip, with all its shards."""
    algorithm: AlgorithmChoice = "auto"
    """`auto`, `best`, an algorithm's name, or an MSCCL file."""

    def lower(self, context: Context, name: str) -> Program:
        return (context.collective(self.kind, self.size, self.group(context), name, self.algorithm),)


class AllReduce(CollectiveStep):
    """Every chip ends with the sum of all the buffers of `size` bytes."""

    kind = "all_reduce"


class ReduceScatter(CollectiveStep):
    """Every chip ends with one shard of the sum of all the buffers of `size` bytes."""

    kind = "reduce_scatter"


class AllGather(CollectiveStep):
    """Every chip starts with one shard, and ends with all `size` bytes."""

    kind = "all_gather"


class Rooted(CollectiveStep):
    """One chip of each group differs from the rest. The step names one, and the others have its place."""

    def rooted(self, context: Context, name: str, key: str, chip: ChipRef | None) -> Program:
        group, root = self.group(context), 0
        if chip is not None:
            with at(key):
                rank = context.topology.rank(chip)
                if rank not in group.members:
                    raise InputError(f"chip {rank} takes no part; name one of {show_ranks(context.ranks)}")
            root = int(np.argwhere(group.members == rank)[0, 1])
        return (context.collective(self.kind, self.size, group, name, self.algorithm, root),)


class Broadcast(Rooted):
    """Every chip ends with the `size` bytes of the chip `from`, by default the first of its group."""

    kind = "broadcast"
    source: ChipRef | None = Field(None, alias="from")
    """A rank or coordinates. With several groups, each root has the place that this chip has in its own."""

    def lower(self, context: Context, name: str) -> Program:
        return self.rooted(context, name, "from", self.source)


class Reduce(Rooted):
    """The chip `to`, by default its group's first, ends with the sum of all the buffers of `size` bytes."""

    kind = "reduce"
    to: ChipRef | None = None
    """A rank or coordinates. With several groups, each root has the place that this chip has in its own."""

    def lower(self, context: Context, name: str) -> Program:
        return self.rooted(context, name, "to", self.to)


class AllToAll(GroupStep):
    """Every chip sends `size` bytes in even shares, its own included, or `matrix[source][target]` bytes."""

    size: Bytes | None = None
    """All of one chip's shares together."""
    matrix: MatrixSource = None
    """Bytes by source (row) and target (column), by place in the group: nested lists, a list of `from`, `to`
    and `size`, an array, a data frame, or a table, `.npy`, `.json` or Parquet file."""
    algorithm: AlgorithmChoice = "auto"
    """`auto`, which is `direct`; `best`; an algorithm's name; or an MSCCL file."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.size is None) == (self.matrix is None):
            raise InputError("give one of `size` and `matrix`")
        return self

    def lower(self, context: Context, name: str) -> Program:
        group = self.group(context)
        if self.size is not None:
            return (context.all_to_all(self.size, group, name, self.algorithm),)
        with at("matrix"):
            matrix = context.kept(read_matrix(self.matrix, group.size))
        return (context.all_to_all(matrix, group, name, self.algorithm),)


class Send(BaseStep):
    """One message. The sender goes on once it has left, and the receiver once it has arrived."""

    source: ChipRef = Field(alias="from")
    """The sender, as a rank or coordinates."""
    to: ChipRef
    """The receiver."""
    size: Bytes
    """The message's bytes."""

    def lower(self, context: Context, name: str) -> Program:
        if self.chips is not None:
            raise InputError("`chips` has no effect on a send, which has `from` and `to`; remove it", "chips")
        ends = []
        for key, chip in (("from", self.source), ("to", self.to)):
            with at(key):
                ends.append(context.limited_to(ranks_of([chip], context.topology)).ranks)
        return (context.permute(ends[0], ends[1], self.size, name, kind="send"),)


class Permute(GroupStep):
    """Every chip sends to the one `shift` places on in its group, round the ring. Or list the `pairs`."""

    size: Bytes
    """Of each message."""
    shift: Annotated[int, Field(strict=True)] | None = None
    """How many places on each chip's target is. By default 1."""
    pairs: Annotated[tuple[tuple[ChipRef, ChipRef], ...], Field(min_length=1)] | None = None
    """Pairs of source and target, in place of `over` and `shift`."""

    def lower(self, context: Context, name: str) -> Program:
        if self.pairs is None:
            members = self.group(context).members
            shift = 1 if self.shift is None else self.shift % members.shape[1]
            return (
                context.permute(members.ravel(), np.roll(members, -shift, axis=1).ravel(), self.size, name),
            )
        if (self.shift, self.over, self.chips) != (None, None, None):
            raise InputError("`pairs` says who sends to whom; remove `shift`, `over` and `chips`", "pairs")
        with at("pairs"):
            sources, targets = (
                context.limited_to(ranks_of(side, context.topology)).ranks
                for side in zip(*self.pairs, strict=True)
            )
        return (context.permute(sources, targets, self.size, name),)
