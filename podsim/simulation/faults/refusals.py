"""The error for a message that a dead cable holds up for ever."""

import numpy as np

from podsim.clock import TICKS
from podsim.inputs.units import show_size, show_time
from podsim.network.faults.states import FaultTimes
from podsim.network.traffic.demand import Hubs
from podsim.network.traffic.refitting import BATCH, messages_in
from podsim.program import Transfer
from podsim.simulation.faults.plans import PodState
from podsim.simulation.links import Running


def cut_off(running: Running, unsent: Hubs | None, state: PodState, faults: FaultTimes) -> str | None:
    """If a message that is still due must cross a dead cable, a sentence that names the two."""
    op, traffic, pod = running.entry.op, running.routed.traffic, state.binding.topology
    if not isinstance(op, Transfer):
        return None
    if unsent:
        sources, targets, _ = messages_in(unsent, traffic.chips)[0]
    else:
        own, waiting = traffic.connections, list(running.signals)
        is_due = np.isin(own.targets, waiting) | np.isin(own.sources, waiting)
        sources, targets = traffic.chips[own.sources[is_due]], traffic.chips[own.targets[is_due]]
    for first in range(0, len(sources), BATCH):
        routes = pod.routes(sources[first:][:BATCH], targets[first:][:BATCH]).in_order()
        if len(hops := np.flatnonzero(state.speeds[routes.links] == 0)):
            pair = first + routes.starts[routes.first].searchsorted(hops[0], "right") - 1
            link, wiring = int(routes.links[hops[0]]), pod.wiring
            a, b = map(wiring.node, sorted((wiring.source[link], wiring.target[link])))
            name = op.kind if op.name == op.kind else f"{op.kind} {op.name!r}"
            return (
                f"the cable {a}-{b} is dead from {show_time(faults.on_link(link)[-1][0] / TICKS)} on, so the "
                f"message from chip {sources[pair]} to chip {targets[pair]} in the {name} of "
                f"{show_size(op.size)} has no route, and never arrives; "
                "give the fault an `until` or a `speed`"
            )
    return None
