"""A module's devices: the chips that they lie on, and how replicas and partitions form groups."""

import math
import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from podsim.arrays import Bools, Ints
from podsim.chip import Chip
from podsim.inputs.errors import InputError
from podsim.inputs.units import counted
from podsim.steps.context import Context
from podsim.workloads.hlo.analyse.values import COLLECTIVES, ROOTED, Flat, Value
from podsim.workloads.hlo.parse import groups, sends
from podsim.workloads.hlo.parse.shapes import numbers
from podsim.workloads.hlo.parse.syntax import Instruction, Module

_MAY_SPAN_BOTH = ("all-gather", "all-reduce", "reduce-scatter", "collective-reduce")


@dataclass(frozen=True, eq=False)
class ModuleDevices:
    """Device `replica * partitions + partition` lies on the chip `chips[copy, device]`.

    There is one copy of the program, or else one on each slice.
    """

    context: Context
    replicas: int
    partitions: int
    chips: Ints
    per_chip: int
    _known: dict[Hashable, list[Ints]] = field(default_factory=dict)

    @classmethod
    def of(cls, module: Module, entry: Flat, context: Context) -> Self:
        layouts = _layouts(module, context)
        replicas, partitions = _counts(module, entry, layouts[0][0].shape[1])
        for chips, per_chip in layouts:
            if chips.shape[1] == replicas * partitions:
                return cls(context, replicas, partitions, chips, per_chip)
        count, ranks = replicas * partitions, len(context.ranks)
        fitting = " or ".join(f"{size:,}" for size in sorted({chips.shape[1] for chips, _ in layouts}))
        raise InputError(
            f"this is compiled for {counted(count, 'device')}, but the step has {counted(ranks, 'chip')}; "
            f"compile it for a mesh of {fitting}, change the topology, or list `chips`"
        )

    @property
    def count(self) -> int:
        return self.replicas * self.partitions

    @property
    def spec(self) -> Chip:
        """What one device's kernels run on."""
        return self.context.chip.device if self.per_chip > 1 else self.context.chip

    @cached_property
    def all(self) -> Bools:
        return np.ones(self.count, bool)

    def chips_of(self, active: Bools) -> Ints | None:
        """The ranks that the `active` devices lie on, or None for all."""
        return self.context.chips if active.all() else np.unique(self.chips[:, active])

    @cached_property
    def ids(self) -> dict[str, Ints]:
        """What the instructions of these names give on each device."""
        replica, partition = np.divmod(np.arange(self.count), self.partitions)
        return {"replica-id": replica, "partition-id": partition}

    def groups(self, opcode: str, instruction: Instruction) -> list[Ints]:
        """For each size of group, its devices as [group, place]."""
        key = opcode, groups.spelling(instruction), _mode(opcode, instruction)
        if key not in self._known:
            self._known[key] = self._groups(opcode, instruction)
        return self._known[key]

    def _groups(self, opcode: str, instruction: Instruction) -> list[Ints]:
        text = groups.spelling(instruction)
        listed = groups.groups(text, self.count)
        named = np.concatenate([ids.ravel() for ids in listed]) if listed else None
        meaning = self._meaning(opcode, instruction, named)
        if named is None and _mode(opcode, instruction) == "devices":
            raise InputError(
                "it has `use_global_device_ids=true`, but its `replica_groups` are empty; "
                "write them in, or use the text just as XLA wrote it"
            )
        if named is None:
            listed = [np.arange(meaning.shape[1])[None]]
        elif not _is_among(named, meaning.shape[1], may_omit=opcode in ROOTED):
            raise groups.mismatch(text, self.count)
        return [meaning[:, ids].reshape(len(meaning) * len(ids), -1) for ids in listed]

    def pairs(self, opcode: str, instruction: Instruction, repeats: int = 1) -> Ints:
        """The sources of a permutation, and its targets. A device may be on each side `repeats` times."""
        text = groups.spelling(instruction)
        (ids,) = groups.groups(text, self.count) or [np.empty((0, 2), np.int64)]
        meaning, (sources, targets) = self._meaning(opcode, instruction, ids), ids.T
        uses = [np.unique(side, return_counts=True)[1].max(initial=0) for side in (sources, targets)]
        if ids.max(initial=0) >= meaning.shape[1] or max(uses) > repeats:
            raise groups.mismatch(text, self.count)
        return np.array([meaning[:, sources].ravel(), meaning[:, targets].ravel()])

    def _meaning(self, opcode: str, instruction: Instruction, named: Ints | None) -> Ints:
        """The devices that each id stands for, as [separate set of groups, id, device]."""
        grid = np.arange(self.count).reshape(self.replicas, self.partitions)
        meanings = {
            "replicas": grid.T[:, :, None],
            "partitions": grid[:, :, None],
            "replicas with all their partitions": grid[None],
            "devices": grid.reshape(1, -1, 1),
        }
        meaning = meanings[_mode(opcode, instruction)]
        # Text written by hand often omits the attributes. Ids that XLA would refuse can only be devices.
        is_past = meaning.shape[1] == 1 and named is not None and named.max(initial=0) > 0
        return meanings["devices"] if is_past else meaning


def _mode(opcode: str, instruction: Instruction) -> str:
    """What the ids in its groups count, by the rules of XLA and StableHLO."""
    if instruction.get("use_global_device_ids") == "true":
        return "devices"
    if instruction.get("channel_id") in ("", "0"):
        return "replicas"
    return "replicas with all their partitions" if opcode in _MAY_SPAN_BOTH else "partitions"


def _is_among(ids: Ints, count: int, may_omit: bool) -> bool:
    """Whether `ids` holds each number below `count` once."""
    is_whole = may_omit or len(ids) == count
    return is_whole and len(np.unique(ids)) == len(ids) and bool(ids.max() < count)


def _layouts(module: Module, context: Context) -> list[tuple[Ints, int]]:
    """Each way to put devices on the step's chips, and the devices on a chip. The likeliest is first."""
    topology, placement = context.topology, context.placement
    places = context.places.ravel()
    listed = placement.per_chip if context.has_all_chips else 1  # How often `places` has each chip.
    most = topology.chip.devices if topology.chip else 1
    whole = places[np.sort(np.unique(places, return_index=True)[1])]
    real, one_a_chip = (np.repeat(places, most // listed)[None], most), (whole[None], 1)

    def on_each_slice(chips: Ints, per_chip: int) -> list[tuple[Ints, int]]:
        has_slices = context.has_all_chips and placement.own_topology.slices > 1
        return [(by_slice(chips, context), per_chip)] if has_slices else []

    if module.for_tpu or listed > 1:  # Its devices are real ones.
        return [real, *on_each_slice(*real), one_a_chip, *on_each_slice(*one_a_chip)]
    return [one_a_chip, real, *on_each_slice(*real), *on_each_slice(*one_a_chip)]


def by_slice(chips: Ints, context: Context) -> Ints:
    """`chips` arranged as [slice, place]."""
    slices = chips.ravel() // context.topology.slice_chips
    return chips.ravel()[np.argsort(slices, kind="stable")].reshape(len(np.unique(slices)), -1)


def _counts(module: Module, entry: Flat, likeliest: int) -> tuple[int, int]:
    """Replicas and partitions. Old dumps state none, but their shardings, groups or shapes may show them."""
    values = (value for flat in entry.with_inner() for value in flat.values)
    collectives = [
        each for each in values if each.opcode in COLLECTIVES and not sends.between_slices(each.instruction)
    ]
    sharded = {
        math.prod(numbers(tiles)): each
        for each in module.entry.instructions
        for tiles in re.findall(r"\{devices=\[([\d,]+)\]", each.attributes)
    }
    shown = max([1, *sharded, *map(_devices_shown, collectives)])
    count = likeliest if shown == 1 and collectives else shown
    has_partitions = sharded or any(each.instruction.get("channel_id") for each in collectives)
    replicas, partitions = module.counts or ((1, count) if has_partitions else (count, 1))
    for devices, each in sharded.items():
        if devices != partitions:
            raise each.error(
                f"is sharded over {devices:,} devices, but the module has {partitions:,} partitions; "
                "give its `num_partitions` and `replica_count` on the `HloModule` line"
            )
    return replicas, partitions


def _devices_shown(collective: Value) -> int:
    """How many devices its groups hold, or else its shapes. Pairs and rooted groups may leave some out."""
    if collective.opcode.startswith(("collective-", "send")):
        return 0
    with collective.instruction.blamed():
        listed = groups.groups(groups.spelling(collective.instruction), 2**20)
        return sum(ids.size for ids in listed) or group_size(collective) or 0


def group_size(collective: Value) -> int | None:
    """The devices in each group, if its shapes show that."""
    before, after = (
        sum(each.array.elements for each in side) for side in (collective.operands, collective.results)
    )
    if collective.opcode in ("all-gather", "reduce-scatter") and before and after:
        return max(before, after) // min(before, after)
    has_an_operand_each = collective.opcode == "all-to-all" and len(collective.operands) > 1
    return len(collective.operands) if has_an_operand_each else None
