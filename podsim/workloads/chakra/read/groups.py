"""Process groups: which ranks take part in a collective node."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from podsim.inputs.document import Document
from podsim.inputs.errors import InputError, brief
from podsim.network.placement.placing import groups_along
from podsim.workloads.chakra.read.traces import Trace, TraceNode

_EVERYONE = ("", "0")  # As in ASTRA-sim, unless a group of that name is defined.


class ProcessGroup(NamedTuple):
    label: str
    ranks: tuple[int, ...]


class ProcessGroups:
    """`shape` is that of the grid which the ranks fill, row by row. `listed` holds groups by name.

    If the file of the rank `model` stands for all, the other ranks form groups of the same pattern as its.
    """

    def __init__(
        self, traces: Sequence[Trace], shape: tuple[int, ...], listed: Mapping[str, Any], model: int | None
    ) -> None:
        self.traces, self.shape, self.model = traces, shape, model
        self._copies: dict[str, dict[int, ProcessGroup]] = {}
        self.listed = {name: ranks for trace in traces for name, ranks in trace.groups.items()} | dict(listed)
        self.groups: list[ProcessGroup] = []
        self._numbers: dict[ProcessGroup, int] = {}
        self._known: dict[tuple[int, str, Any], int] = {}

    def number(self, rank: int, node: TraceNode) -> int:
        """The place in `groups` of the group that this rank's node belongs to."""
        key = rank, str(node.attributes.get("pg_name", "")), node.attributes.get("involved_dim")
        if key not in self._known:
            try:
                group = self._find(*key)
            except InputError as error:
                raise self.traces[rank].error(node, error.message) from None
            self._known[key] = self._numbers.setdefault(group, len(self.groups))
            if self._known[key] == len(self.groups):
                self.groups.append(group)
        return self._known[key]

    def _find(self, rank: int, name: str, dimensions: Any) -> ProcessGroup:
        if name in self._copies:
            return self._copies[name][rank]
        count, member = len(self.traces), rank if self.model is None else self.model
        if name not in self.listed and name not in _EVERYONE:
            raise InputError(f"is in the process group {brief(name)}, which nothing defines; give `groups`")
        ranks = self.traces[rank].groups.get(name, self.listed.get(name, []))
        if not isinstance(ranks, list | tuple) or not all(
            type(each) is int and 0 <= each < count for each in ranks
        ):
            raise InputError(
                f"is in the process group {name!r} of {brief(ranks)}; list ranks from 0 to {count - 1}"
            )
        if len(set(ranks)) < len(ranks) or (ranks and member not in ranks):
            raise InputError(
                f"is in the process group {name!r} of {brief(ranks)}; list rank {member}, and each once"
            )
        if ranks and self.model is not None:
            self._copies[name] = _shifted_copies(name, ranks, count)
            return self._copies[name][rank]
        if ranks:
            return ProcessGroup(f"group {name}", tuple(ranks))
        if isinstance(dimensions, tuple) and not all(dimensions):
            return self._along(rank, dimensions)
        return ProcessGroup("all" if name in _EVERYONE else f"group {name}", tuple(range(count)))

    def _along(self, rank: int, dimensions: tuple[bool, ...]) -> ProcessGroup:
        """ASTRA-sim's first dimension is that of neighbouring ranks, which is the last axis here."""
        axes = len(self.shape)
        if len(dimensions) < axes or any(dimensions[axes:]):
            raise InputError(
                f"has involved_dim = {list(dimensions)}, but the ranks form a grid of {list(self.shape)}; "
                f"give {len(dimensions)} `axes`"
            )
        grid = np.arange(len(self.traces)).reshape(self.shape)
        rows = groups_along(grid, [axis for axis in range(axes) if dimensions[axes - 1 - axis]])
        rows = rows.reshape(len(rows), -1)
        label = f"dimensions {', '.join(str(index) for index, is_in in enumerate(dimensions) if is_in)}"
        return ProcessGroup(label, tuple(rows[(rows == rank).any(axis=1)][0].tolist()))


def _shifted_copies(name: str, ranks: Sequence[int], count: int) -> dict[int, ProcessGroup]:
    """Each rank's group, where copies of `ranks` cover them all, as the rows or the columns of a mesh do."""
    if name in _EVERYONE and len(ranks) < count:
        raise InputError(f"is in the default process group, of {len(ranks):,} ranks; use as many chips")
    groups: dict[int, ProcessGroup] = {}
    offsets = np.subtract(ranks, min(ranks))
    for first in range(count):
        if first not in groups:
            copy = tuple((first + offsets).tolist())
            if max(copy) >= count or not groups.keys().isdisjoint(copy):
                raise InputError(
                    f"is in the process group {name!r} of {brief(ranks)}, whose copies do not cover "
                    f"{count:,} ranks; change the topology, or give every rank's file"
                )
            groups |= dict.fromkeys(copy, ProcessGroup(f"group {name}", copy))
    return groups


def read_groups(path: Path) -> dict[str, Any]:
    """ASTRA-sim's file of communicator groups."""
    data = Document.read(path).data
    if not isinstance(data, Mapping):
        raise InputError(f'{path} does not map names to ranks; write it as in {{"1": [0, 1], "2": [2, 3]}}')
    return {str(name): ranks for name, ranks in data.items()}
