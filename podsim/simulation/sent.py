"""Noting who sent what to whom, so that a run can be explained once its program is gone."""

from functools import partial

import numpy as np

from podsim.arrays import starts_of
from podsim.collectives.pattern import Pattern
from podsim.network.traffic import Traffic
from podsim.simulation.history import Sent


def sent_by(pattern: Pattern, traffic: Traffic) -> Sent:
    """It holds the pattern's own arrays, so it costs no copy."""
    # Numba is slow to import, but there is no pattern without it.
    from podsim.collectives.exchange import AllToAll
    from podsim.collectives.relayed import EvenlyShifted
    from podsim.collectives.scheduled import Scheduled

    sent = partial(Sent, latency=_latency(traffic), hbm_passes=traffic.hbm_passes)
    match pattern:
        case AllToAll():
            return sent(members=pattern.members, matrix=pattern.matrix)
        case Scheduled():
            pairs = pattern.pair_sources, pattern.pair_targets, pattern.pair_bytes
            return sent(members=pattern.members, pairs=pairs)
        case EvenlyShifted():
            by_step = np.zeros(pattern.stages.grid.size, np.int64)
            for steps, sizes in pattern.round_sizes:
                by_step[steps] += sizes.ravel()
            return sent(members=pattern.ranks, shifts=by_step.reshape(pattern.stages.grid.shape))
    raise TypeError(f"the messages of a {type(pattern).__name__} are not known")


def _latency(traffic: Traffic) -> int:
    """The ticks that it would take if its pieces had no size."""
    if traffic.hubs:
        hubs, _, rows, columns, _ = traffic.hubs
        ways_in = np.maximum.reduceat(rows["latency"], hubs["row"])
        return int((ways_in + np.maximum.reduceat(columns["latency"], hubs["column"])).max())
    connections, pieces = traffic.connections, traffic.pieces
    if pieces.stage_count == 1 and pieces.steps.max() == 1:
        return int(connections.latencies.max())
    so_far = starts_of(connections.latencies[connections.routes.first][pieces.legs])
    longest = np.zeros(pieces.stage_count, np.int64)
    np.maximum.at(longest, pieces.stages, so_far[pieces.first + pieces.steps] - so_far[pieces.first])
    return int(longest.sum())
