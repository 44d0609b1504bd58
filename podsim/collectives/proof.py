"""Running a schedule on real arrays, and proving it by counting each chip's contribution to every byte."""

from dataclasses import replace
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from podsim.arrays import Bools, Ints
from podsim.collectives.schedule import Action, AnyKind, Part, Schedule, Stage, even_cuts

MOST_CELLS = 2**25  # Chips times segments, of which a proof holds a few copies.


class ScheduleError(ValueError):
    """A schedule does not do what its collective promises."""


def replay(schedule: Schedule, buffers: NDArray[Any]) -> NDArray[Any]:
    """What each chip holds after `schedule`, given what it held before. Both are [chip, byte, ...]."""
    buffers = buffers.copy()
    for stage in schedule.stages:
        replay_stage(stage, buffers)
    return buffers


def replay_stage(stage: Stage, buffers: NDArray[Any]) -> None:
    """Apply one stage in place. Pieces carry what their chips held on entering it."""
    path, full = stage.path.tolist(), np.flatnonzero(stage.stop > stage.start)
    columns = (column[full].tolist() for column in (stage.first, stage.steps, stage.start, stage.stop))
    pieces = [
        (path[first], path[first + 1 : first + steps + 1], slice(start, stop))
        for first, steps, start, stop in zip(*columns, strict=True)
    ]
    carried = [
        buffers[[source, *visited[:-1]], span].sum(axis=0, dtype=buffers.dtype)
        if stage.action == "reduce"
        else buffers[source, span].copy()
        for source, visited, span in pieces
    ]
    if stage.action == "move":
        for source, _, span in pieces:
            buffers[source, span] = 0
    for index, (_, visited, span), data in zip(full, pieces, carried, strict=True):
        if stage.action == "copy" or (stage.finished is not None and stage.finished[index]):
            buffers[visited, span] = data
        else:
            for chip in visited if stage.action == "add" else visited[-1:]:
                buffers[chip, span] += data


def owners(schedule: Schedule, size: int, chips: int, offsets: Ints) -> Ints:
    """The chip that owns the byte at each of `offsets`."""
    ends, shard_owners = shards(schedule, size, chips)
    return shard_owners[ends.searchsorted(offsets, "right")]


def shards(schedule: Schedule, size: int, chips: int) -> tuple[Ints, Ints]:
    """Where each shard of the buffer ends, and its owner."""
    parts = schedule.parts or [Part(0, size, np.arange(chips))]
    if [part.start for part in parts] + [size] != [0] + [part.stop for part in parts]:
        raise ScheduleError(f"the parts should cover bytes 0 to {size}, once and in order")
    if any(sorted(part.owners) != list(range(chips)) for part in parts):
        raise ScheduleError("a part's owners should list every chip once")
    ends = np.concatenate([even_cuts(part.start, part.stop, chips)[1:] for part in parts])
    return ends, np.concatenate([part.owners for part in parts])


def is_quick_to_check(schedule: Schedule, chips: int) -> bool:
    cuts = np.unique(np.concatenate([np.unique(stage.start) for stage in schedule.stages]))
    return chips * max(chips, len(cuts)) <= MOST_CELLS


def check_form(kind: AnyKind, schedule: Schedule, size: int, chips: int) -> None:
    """Raise `ScheduleError` unless every piece stays within the group and the buffer."""
    if not isinstance(schedule, Schedule):
        raise ScheduleError(f"it gave a {type(schedule).__name__}, and should give a Schedule")
    if not schedule.stages:
        raise ScheduleError("the schedule has no stage")
    for index, stage in enumerate(schedule.stages):
        if fault := _fault(kind, stage, size, chips):
            raise ScheduleError(f"stage {index} has {fault}")


def _fault(kind: AnyKind, stage: Stage, size: int, chips: int) -> str | None:
    if stage.action not in get_args(Action):
        return f"the action {stage.action!r}; the choices are {', '.join(get_args(Action))}"
    if not len(stage.first) == len(stage.steps) == len(stage.start) == len(stage.stop) > 0:
        return "no pieces, or arrays of different lengths"
    if stage.path.min() < 0 or stage.path.max() >= chips:
        return f"a chip outside 0 to {chips - 1}; number chips by their index in the group"
    if stage.first.min() < 0 or stage.steps.min() < 1 or (stage.first + stage.steps).max() >= len(stage.path):
        return "a piece that takes no step, or runs off the path"
    if stage.start.min() < 0 or stage.stop.max() > size or (stage.stop < stage.start).any():
        return f"a piece outside bytes 0 to {size}"
    stays = np.cumsum(np.append(0, stage.path[1:] == stage.path[:-1]))
    if (stays[stage.first + stage.steps] != stays[stage.first]).any():
        return "a piece that a chip sends to itself"
    if kind == "all_to_all" and (stage.action in ("add", "reduce") or stage.steps.max() > 1):
        return "a piece that is added, or takes several steps; an all-to-all moves data one step a stage"
    return None


def check(kind: AnyKind, schedule: Schedule, size: int, chips: int, root: int = 0) -> None:
    """Raise `ScheduleError` unless `schedule` performs `kind` on `size` bytes among `chips` chips.

    Each chip's data is a random 64-bit number, so a sum that lacks or repeats any is the wrong number.
    Bytes that always travel together are followed as one.
    """
    check_form(kind, schedule, size, chips)
    edges, stages = in_segments(kind, schedule, size, chips)
    gives, needs = roles(kind, owners(schedule, size, chips, edges[:-1]), chips, root)
    data = np.random.default_rng(0).integers(0, 2**64, (chips, 1), np.uint64) * gives
    wrong = (replay(Schedule(stages), data) != data.sum(axis=0)) & needs
    if wrong.any():
        chip, segment = map(int, np.unravel_index(wrong.argmax(), wrong.shape))
        fault = _miscount(stages, gives[:, segment], chip, segment)
        raise ScheduleError(f"after the {kind}, byte {edges[segment]} of chip {chip} {fault}")


def roles(kind: AnyKind, owner: Ints, chips: int, root: int = 0) -> tuple[Bools, Bools]:
    """As [chip, segment]: who has data for a segment at the start, and who must end with all that data.

    `owner` is that of each segment. An all-to-all is a reduce-scatter that keeps the terms of a sum apart.
    """
    if kind in ("broadcast", "reduce"):
        owner = np.full_like(owner, root)
    one, everyone = np.arange(chips)[:, None] == owner, np.ones((chips, len(owner)), bool)
    if kind == "all_reduce":
        return everyone, everyone
    return (one, everyone) if kind in ("all_gather", "broadcast") else (everyone, one)


def in_segments(kind: AnyKind, schedule: Schedule, size: int, chips: int) -> tuple[Ints, list[Stage]]:
    """The edges that cut the buffer wherever a piece or a shard ends, and the stages in those segments."""
    stages = list(schedule.stages)
    cuts = [np.union1d(stage.start, stage.stop) for stage in stages]
    has_shards = kind not in ("broadcast", "reduce", "all_reduce")
    edges = np.unique(
        np.concatenate([[0, size], shards(schedule, size, chips)[0] if has_shards else [0], *cuts])
    )
    return edges, [
        replace(
            stage,
            action="move" if kind == "all_to_all" else stage.action,
            start=edges.searchsorted(stage.start),
            stop=edges.searchsorted(stage.stop),
        )
        for stage in stages
    ]


def _miscount(stages: list[Stage], gives: Bools, chip: int, segment: int) -> str:
    """What is wrong with one segment of one chip, and since when, from exact counts."""
    counts = np.diag(gives).astype(float)[:, None]  # As [chip, 1, source]. Floats cannot overflow.
    history = [counts[chip, 0].copy()]
    for stage in stages:
        start, stop = ((ends - segment).clip(0, 1) for ends in (stage.start, stage.stop))
        replay_stage(replace(stage, start=start, stop=stop), counts)
        history.append(counts[chip, 0].copy())
    source = int(np.argmax(history[-1] != gives))
    changes = np.flatnonzero(np.diff([held[source] for held in history]))
    since = f"that is so from stage {changes[-1]} on" if len(changes) else "no stage brings it"
    return (
        f"holds chip {source}'s data {history[-1][source]:.0f} times, and should hold it "
        f"{int(gives[source])}; {since}"
    )
