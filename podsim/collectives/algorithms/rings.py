"""Ring collectives along several axes in turn.

An all-gather sends each chip's block outwards along one axis, so that blocks grow axis by axis.
A reduce-scatter is the same run backwards, and an all-reduce is one and then the other.
The second half of this file estimates their times in closed form, from the cost of one step along each axis.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from podsim.arrays import Ints
from podsim.collectives.groups.group import Axis
from podsim.collectives.patterns.limits import SCHEDULED_PIECE_BYTES, check_memory
from podsim.collectives.schedule import Action, Kind, Part, Schedule, Stage, even_cuts
from podsim.cost.overheads import spilled_share


class Level(NamedTuple):
    """One axis of a gather: each chip collects from its ring `span` blocks of `shards` shards each."""

    axis: Axis
    span: int
    shards: int


@dataclass(frozen=True, eq=False)
class Tour:
    """An order of the axes, as the levels of a gather, and the order of owners that keeps blocks whole."""

    levels: list[Level]
    owners: Ints


class Share(NamedTuple):
    """Bytes `start` to `stop` take `tour`. Their gather begins `delay` stages late."""

    tour: Tour
    start: int
    stop: int
    delay: int = 0


@lru_cache(maxsize=64)
def tour(axes: tuple[Axis, ...]) -> Tour:
    """The tour that reduces along `axes` in the order given, and so gathers in the opposite order.

    A span is a ring's length, except on a twisted torus, where a ring can meet each block twice.
    """
    block = np.arange(axes[0].rings.size)
    levels, blocks, shards = [], [block], 1
    for axis in reversed(axes):
        span = len(np.unique(block[axis.rings[0]]))
        levels.append(Level(axis, span, shards))
        merged = np.empty_like(block)
        merged[axis.rings] = block[axis.rings].min(axis=1, keepdims=True)
        block, shards = merged, shards * span
        blocks.append(block)
    return Tour([level for level in levels if level.span > 1], np.lexsort(blocks))


def in_turn(axes: Sequence[Axis]) -> Tour:
    """One axis after another. The slow network between slices comes last, when the least data is left."""
    return tour(tuple(sorted(axes, key=lambda axis: axis.crosses_slices)))


def flood_schedule(shares: Sequence[Share]) -> Schedule:
    """An all-reduce in which every chip sends its whole sum so far, at each level of each share's tour."""
    phases: dict[int, list[tuple[Level, Ints, Ints]]] = defaultdict(list)
    for route, start, stop, delay in shares:
        for phase, level in enumerate(route.levels, delay):
            phases[phase].append((level, np.full(len(route.owners), start), np.full(len(route.owners), stop)))
    return Schedule([ring_stage("add", phases[phase]) for phase in sorted(phases)], in_order=True)


def ring_schedule(kind: Kind, shares: Sequence[Share], both_ways: bool = True) -> Schedule:
    """Run the shares' tours side by side, a level a stage."""
    phases: dict[int, list[tuple[Level, Ints, Ints]]] = defaultdict(list)
    for route, start, stop, delay in shares:
        edges, shard = even_cuts(start, stop, len(route.owners)), np.argsort(route.owners)
        for phase, level in enumerate(route.levels, delay):
            first_shard = shard // level.shards * level.shards
            phases[phase].append((level, edges[first_shard], edges[first_shard + level.shards]))

    pieces = sum(_count_pieces(level, both_ways) for share in shares for level in share.tour.levels)
    check_memory(
        pieces * (1 + (kind == "all_reduce")) * SCHEDULED_PIECE_BYTES, "use fewer chips", at_least=False
    )

    def stages(action: Action) -> list[Stage]:
        return [ring_stage(action, phases[phase], both_ways) for phase in sorted(phases)]

    reducing = stages("reduce")[::-1] if kind != "all_gather" else []
    gathering = stages("copy") if kind != "reduce_scatter" else []
    parts = [Part(share.start, share.stop, share.tour.owners) for share in shares]
    return Schedule(reducing + gathering, parts, in_order=True)


def _count_pieces(level: Level, both_ways: bool) -> int:
    """How many pieces `ring_stage` makes for this level."""
    rings, none = level.axis.rings, np.empty(0, int)
    if level.axis.direct:
        return int(rings.size * (rings.shape[1] - 1))
    return rings.size * sum(map(len, _arms(level, none, none, none, both_ways).values()))


def ring_stage(action: Action, blocks: Sequence[tuple[Level, Ints, Ints]], both_ways: bool = True) -> Stage:
    """For each (level, start, stop), send every chip's bytes `start[chip]` to `stop[chip]` along its ring.

    To reduce, they come in to the chip instead.
    """
    stages = []
    for level, start, stop in blocks:
        rings = level.axis.rings
        if level.axis.direct:
            stages.append(_direct_stage(action, rings, start, stop))
            continue
        count, length = rings.shape
        position = np.broadcast_to(np.arange(length), rings.shape)
        for outwards, arms in _arms(level, position, start[rings], stop[rings], both_ways).items():
            # Pieces that come in run against their arm, but the textbook ring keeps its one direction.
            forwards = outwards != (action == "reduce" and both_ways)
            # Each ring is written twice over, so that no piece has to wrap round the path.
            path = np.tile(rings if forwards else rings[:, ::-1], 2)
            along = position if forwards else length - 1 - position
            steps, low, high = (np.stack(column) for column in zip(*arms, strict=True))
            origin = (along - steps * (action == "reduce")) % length
            first = np.arange(count)[:, None] * 2 * length + origin
            # Shards differ by a byte at most. Timing all as the largest keeps equal chips exactly in step.
            padded = np.full(steps.shape, (high - low).max())
            pieces = first.ravel(), steps.ravel(), low.ravel(), high.ravel(), padded.ravel()
            stages.append(Stage(action, path.ravel(), *pieces))
    return Stage.merged(stages)


def _direct_stage(action: Action, rings: Ints, start: Ints, stop: Ints) -> Stage:
    """One message between every two chips of a ring."""
    length = rings.shape[1]
    owners, others = rings[..., None], rings[:, (np.arange(length)[:, None] + np.arange(1, length)) % length]
    ends = (others, owners) if action == "reduce" else (owners, others)
    stage = Stage.between(action, *ends, start[owners], stop[owners])
    return replace(stage, padded=np.full(len(stage.first), (stop - start).max()))


def _arms(
    level: Level, position: Ints, start: Ints, stop: Ints, both_ways: bool
) -> dict[bool, list[tuple[Ints, Ints, Ints]]]:
    """What goes forwards (True) and backwards from each chip, as (steps, start, stop)."""
    others = np.full(position.shape, level.span - 1)
    if not both_ways:
        return {True: [(others, start, stop)]}
    if not level.axis.closed:
        return {True: [(others - position, start, stop)], False: [(position, start, stop)]}
    far, near = others - others // 2, others // 2
    if level.span % 2:
        return {True: [(far, start, stop)], False: [(far, start, stop)]}
    # The chip half-way round gets half the block from each side.
    half = (start + stop) // 2
    return {True: [(far, start, half), (near, half, stop)], False: [(far, half, stop), (near, start, half)]}


def ring_time(kind: Kind, shares: Sequence[Share]) -> float:
    """The seconds of `ring_schedule` in both directions, as if each stage waited for the last to end."""
    stages: dict[int, list[tuple[Level, int]]] = defaultdict(list)
    for route, start, stop, delay in shares:
        for stage, level in enumerate(route.levels, delay):
            stages[stage].append((level, stop - start))
    adding = sum(
        (stop - start) * _tour_adding_per_byte(route, shares[-1].stop) for route, start, stop, _ in shares
    )
    return _with_phases(kind, sum(map(_stage_time, stages.values())), adding)


def least_ring_time(kind: Kind, tours: Sequence[Tour], size: int) -> float:
    """No sharing of the buffer among `tours` has a lower `ring_time`."""
    levels = [level for route in tours for level in route.levels]
    rates = {level.axis: _ways(level) / level.axis.step_cost.seconds_per_byte for level in levels}
    sending = size * (1 - 1 / len(tours[0].owners)) / sum(rates.values())
    waiting = min(sum(map(_latency, route.levels)) for route in tours)
    adding = size * min(_tour_adding_per_byte(route, size) for route in tours)
    return _with_phases(kind, max(sending, waiting), adding)


def flood_time(route: Tour, size: int) -> float:
    """The seconds of `flood_schedule`, in which each block is the whole buffer."""
    return sum(
        _stage_time([(level, size / _block_share(level))]) + size * _adding_per_byte(level, size)
        for level in route.levels
    )


def _with_phases(kind: Kind, gathering: float, adding: float) -> float:
    """A reduce-scatter is a gather run backwards, with sums. An all-reduce is one and then the other."""
    reducing = gathering + adding
    return {"all_gather": gathering, "reduce_scatter": reducing, "all_reduce": reducing + gathering}[kind]


def seconds_per_byte(level: Level) -> float:
    """Seconds on the busiest link for each byte of the buffer."""
    return (level.span - 1) / _ways(level) * _block_share(level) * level.axis.step_cost.seconds_per_byte


def _latency(level: Level) -> float:
    return _steps(level) * level.axis.step_cost.latency


def _stage_time(parts: Sequence[tuple[Level, float]]) -> float:
    """The seconds of a stage's busiest axis or longest chain. Each part is a level and its bytes."""
    busy: dict[Axis, float] = defaultdict(float)
    for level, size in parts:
        busy[level.axis] += size * seconds_per_byte(level)
    chains = (_chain_time(level, size) for level, size in parts)
    return max(*chains, *(time + axis.step_cost.latency for axis, time in busy.items()))


def _chain_time(level: Level, size: float) -> float:
    """A piece must wholly arrive before it is passed on. On an even ring, it is half a block."""
    halved = level.axis.closed and level.span % 2 == 0
    piece = size * _block_share(level) / (2 if halved else 1)
    return _steps(level) * piece * level.axis.step_cost.seconds_per_byte + _latency(level)


def _adding_per_byte(level: Level, size: int) -> float:
    """The seconds that a chip spends adding, for each byte of a block. `size` is the whole buffer's."""
    axis = level.axis
    share = 1 if axis.crosses_slices else spilled_share(axis.group.topology, size)
    return (level.span - 1) * share * axis.step_cost.adding


def _tour_adding_per_byte(route: Tour, size: int) -> float:
    """The seconds that a chip spends adding at all the levels, for each byte that takes the tour."""
    return sum(_block_share(level) * _adding_per_byte(level, size) for level in route.levels)


def _block_share(level: Level) -> float:
    return level.shards / level.axis.rings.size


def _ways(level: Level) -> int:
    """How many links bring blocks to the chip that has the fewest."""
    if level.axis.direct:
        return level.span - 1
    return 2 if level.axis.closed else 1


def _steps(level: Level) -> int:
    if level.axis.direct:
        return 1
    return level.span // 2 if level.axis.closed else level.span - 1
