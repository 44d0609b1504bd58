"""Collectives: what a TPU would move for each, and between which chips."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable
from typing import cast

import numpy as np

from podsim.arrays import Bools, Ints
from podsim.collectives import AnyKind, Kind
from podsim.inputs.errors import InputError
from podsim.program import Groups, Program, together
from podsim.workloads.hlo.analyse.devices import ModuleDevices, by_slice, group_size
from podsim.workloads.hlo.analyse.ragged import RAGGED, RaggedSizes
from podsim.workloads.hlo.analyse.values import ROOTED, Value
from podsim.workloads.hlo.parse import sends
from podsim.workloads.hlo.parse.shapes import numbers

_BETWEEN_SLICES = {
    "ALL_REDUCE": "all-reduce",
    "ALL_GATHER": "all-gather",
    "REDUCE_SCATTER": "reduce-scatter",
    "ALL_TO_ALL": "all-to-all",
    "BROADCAST": "collective-broadcast",
    "ONE_TO_ONE": "send",
}


class Exchanges:
    def __init__(self, devices: ModuleDevices, ragged: RaggedSizes) -> None:
        self.devices, self.context, self.ragged = devices, devices.context, ragged
        self.known: dict[Hashable, Groups] = {}
        self.scattered: dict[Value, int] = {}
        """For an all-reduce, the bytes of it that need only a reduce-scatter."""

    def transfers(self, value: Value, name: str, active: Bools) -> Program:
        """A collective's transfers, for those of its groups or pairs that start on the `active` devices."""
        if value.opcode == "send" and sends.between_slices(value.instruction):
            return self._across_slices(value, name)
        if value.opcode in ("collective-permute", "send"):
            return self._permute(value, name, active)
        every_size = self.devices.groups(value.opcode, value.instruction)
        if (shown := group_size(value)) and (listed := every_size[0].shape[1]) != shown:
            raise InputError(
                f"its shapes are for groups of {shown:,}, but its groups hold {listed:,}; "
                "use the text just as XLA wrote it"
            )
        running = [ids[active[ids].any(axis=1)] for ids in every_size]
        ranks = [self.devices.chips[:, ids].reshape(-1, ids.shape[1]) for ids in running if len(ids)]
        return together(*(self._among(value, value.opcode, each, name) for each in ranks))

    def sharded_bytes(self, value: Value) -> int:
        """The whole of what an all-gather gathers, or a reduce-scatter scatters. 0 for anything else."""
        whole = {"all-gather": value.results, "reduce-scatter": value.operands}.get(value.opcode, [])
        return _bytes(whole) + self.scattered.get(value, 0)

    def _among(self, value: Value, opcode: str, ranks: Ints, name: str) -> Program:
        has_roots = value.instruction.get("has_dynamic_root") == "true"  # Its last operand is then no data.
        context, size = self.context, _bytes(value.operands[: -1 if has_roots else None])
        group = self._group(ranks, in_order=opcode in (RAGGED, *ROOTED))
        if opcode in ("all-to-all", RAGGED):
            return (context.all_to_all(self.ragged.sent.get(value, size), group, name),)
        if opcode in ROOTED:
            return (context.collective(cast(AnyKind, ROOTED[opcode]), size, group, name),)
        scattered = self.scattered.get(value, 0)
        whole = size * group.size if opcode == "all-gather" else size
        kind = cast(Kind, opcode.replace("-", "_"))
        rest = (context.collective(kind, whole - scattered, group, name),) if whole > scattered else ()
        if not scattered:
            return rest
        return (context.collective("reduce_scatter", scattered, group, f"{name} as reduce-scatter"), *rest)

    def _permute(self, value: Value, name: str, active: Bools) -> Program:
        slices = _slice_bytes(value)
        sources, targets = self.devices.pairs(value.opcode, value.instruction, repeats=len(slices))
        pairs_of = defaultdict(list)
        for pair in np.flatnonzero(active[sources]).tolist():
            pairs_of[sources[pair]].append(pair)
        by_size = defaultdict(list)
        for pairs in pairs_of.values():  # A source deals its slices to its targets in turn.
            for turn, pair in enumerate(pairs):
                by_size[sum(slices[turn :: len(pairs)])].append(pair)
        chips, kind = self.devices.chips, "send" if value.opcode == "send" else "permute"
        ends = {size: (chips[:, sources[each]], chips[:, targets[each]]) for size, each in by_size.items()}
        return together(
            *(
                (self.context.permute(a.ravel(), b.ravel(), size, name, kind),)
                for size, (a, b) in ends.items()
            )
        )

    def _across_slices(self, send: Value, name: str) -> Program:
        """Each device's partners are those at the same place in the other slices."""
        kind, ranks = sends.between_slices(send.instruction), by_slice(self.devices.chips, self.context).T
        if kind not in _BETWEEN_SLICES:
            raise InputError(f"{kind} is not a known transfer; the kinds are {', '.join(_BETWEEN_SLICES)}")
        if ranks.shape[1] == 1:
            raise InputError("it sends between slices, and there is one; give the topology `slices`")
        if _BETWEEN_SLICES[kind] != "send":
            return self._among(send, _BETWEEN_SLICES[kind], ranks, name)
        following, size = np.roll(ranks, -1, axis=1), send.operands[0].array.bytes
        return (self.context.permute(ranks.ravel(), following.ravel(), size, name, "send"),)

    def _group(self, ranks: Ints, in_order: bool) -> Groups:
        """Named by the scenario's axes if possible. With `in_order`, each member keeps its place."""
        key = ranks.shape, ranks.tobytes(), in_order
        if key not in self.known:
            named = self._along_axes(ranks)
            if named is None:
                named = self.context.group_of(ranks, _label(ranks))
            elif in_order and sorted(named.members.tolist()) != sorted(ranks.tolist()):
                named = self.context.group_along(ranks, named.axes)
            self.known[key] = named
        return self.known[key]

    def _along_axes(self, ranks: Ints) -> Groups | None:
        """The same groups as the scenario's axes form them, if they do."""
        placement = self.context.placement
        if not self.context.has_all_chips or ranks.shape[1] == 1 or ranks.size != placement.grid.size:
            return None
        for axes in _products(placement.sizes, ranks.shape[1]):
            if _as_sets(placement.groups(axes)) == _as_sets(ranks):
                return self.context.group(axes)
        return None


def _bytes(values: list[Value]) -> int:
    return sum(each.array.bytes for each in values)


def _label(ranks: Ints) -> str:
    count, size = ranks.shape
    stride = ranks[0, 1] - ranks[0, 0] if size > 1 and count > 1 else 0
    return f"{size} devices, {stride} apart" if stride else f"{size} devices"


def _products(sizes: dict[str, int], wanted: int) -> list[list[str]]:
    """The sets of axes that have `wanted` places in all."""
    found: list[tuple[list[str], int]] = [([], 1)]
    for name, size in sizes.items():
        found += [([*axes, name], places * size) for axes, places in found if size > 1 and places < wanted]
    return [axes for axes, places in found if places == wanted]


def _as_sets(grid: Ints) -> list[list[int]]:
    return sorted(np.sort(grid.reshape(len(grid), -1)).tolist())


def _slice_bytes(permute: Value) -> list[int]:
    """What each device sends: its operands or, in the form that works in place, each of some slices."""
    listed = re.search(r"slice_sizes=\{(.*?\})\s*\}", permute.instruction.attributes)
    if not listed:
        return [_bytes(permute.operands)]
    buffers = [each.array for each in permute.operands[: len(permute.results)]]
    elements = [math.prod(numbers(sides)) for sides in re.findall(r"\{[^{}]*\}", listed[1])]
    counts = np.reshape(elements, (len(buffers), -1))
    return [int(size) for size in np.array([each.bytes / each.elements for each in buffers]) @ counts]
