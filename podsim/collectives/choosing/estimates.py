"""Quick estimates of a ring collective's time in seconds, from the cost of one step along each axis."""

from collections import defaultdict
from collections.abc import Sequence

from podsim.collectives.algorithms.rings import Level, Share, Tour
from podsim.collectives.groups.group import Axis
from podsim.collectives.schedule import Kind
from podsim.cost.overheads import spilled_share


def ring_time(kind: Kind, shares: Sequence[Share]) -> float:
    """That of `ring_schedule` in both directions, as if each stage waited for the last to end."""
    stages: dict[int, list[tuple[Level, int]]] = defaultdict(list)
    for route, start, stop, delay in shares:
        for stage, level in enumerate(route.levels, delay):
            stages[stage].append((level, stop - start))
    adding = sum(
        (stop - start) * _tour_adding_pace(route, shares[-1].stop) for route, start, stop, _ in shares
    )
    return _with_phases(kind, sum(map(_stage_time, stages.values())), adding)


def least_ring_time(kind: Kind, tours: Sequence[Tour], size: int) -> float:
    """No sharing of the buffer among `tours` has a lower `ring_time`."""
    levels = [level for route in tours for level in route.levels]
    rates = {level.axis: _ways(level) / level.axis.step_cost.seconds_per_byte for level in levels}
    sending = size * (1 - 1 / len(tours[0].owners)) / sum(rates.values())
    waiting = min(sum(map(_latency, route.levels)) for route in tours)
    adding = size * min(_tour_adding_pace(route, size) for route in tours)
    return _with_phases(kind, max(sending, waiting), adding)


def flood_time(route: Tour, size: int) -> float:
    """Each block is the whole buffer."""
    return sum(
        _stage_time([(level, size / _block_share(level))]) + size * _adding_pace(level, size)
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
    """Each part is a level and the bytes that take it. The busiest axis or the longest chain decides."""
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


def _adding_pace(level: Level, size: int) -> float:
    """The seconds that a chip spends adding, for each byte of a block. `size` is the whole buffer's."""
    axis = level.axis
    share = 1 if axis.crosses_slices else spilled_share(axis.group.topology, size)
    return (level.span - 1) * share * axis.step_cost.adding


def _tour_adding_pace(route: Tour, size: int) -> float:
    """The same over all the levels, for each byte that takes the tour."""
    return sum(_block_share(level) * _adding_pace(level, size) for level in route.levels)


def _block_share(level: Level) -> float:
    return level.shards / level.axis.rings.size


def _ways(level: Level) -> int:
    """The links by which blocks reach the chip that has fewest."""
    if level.axis.direct:
        return level.span - 1
    return 2 if level.axis.closed else 1


def _steps(level: Level) -> int:
    if level.axis.direct:
        return 1
    return level.span // 2 if level.axis.closed else level.span - 1
