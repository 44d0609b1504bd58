"""What a run will cost the machine. One that is too large is refused, and a long one is announced."""

import logging
from collections.abc import Sequence

from podsim.collectives.patterns import limits
from podsim.network.traffic.demand import Traffic
from podsim.program import Section, Visit
from podsim.simulation.binding import Binding, RoutedTransfer
from podsim.support import progress

START_BYTES = 250e6  # Python, NumPy and the compiled engine.
CHIP_BYTES, LINK_BYTES = 3000, 900  # A chip's process, and a link's state and curve.
TIMES_BYTES = 50  # A chip's start and end in one span, with the copies that a report makes.
HOLD_BYTES = 100  # What held a chip in one run that the link model timed.
# CPU seconds for a piece to cross a link, for a chip to run an operation, and for a message of a dense
# exchange. Runs take from a sixth to ten times these, so `watch` also times a run as it goes.
HOP_SECONDS, OPERATION_SECONDS, DENSE_SECONDS = 0.3e-6, 5e-6, 0.4e-6
LONG_RUN = 120  # Seconds. Anything longer is announced.
FIRST_LOOK = 20  # The seconds after which a run's own progress says how long it will take.


class Expense:
    """Routes all the transfers of `visits`. Unless `all_rounds`, loops are taken to be copied from one."""

    def __init__(self, binding: Binding, visits: Sequence[Visit], all_rounds: bool, has_jitter: bool) -> None:
        symmetry = binding.symmetry
        self.fixed_bytes = START_BYTES + CHIP_BYTES * len(symmetry.chips)
        self.growing_bytes = self.seconds = 0.0
        hop_seconds: dict[RoutedTransfer, float] = {}
        for op, runs, _ in visits:
            routed = None if isinstance(op, Section) else binding.of(op)
            if routed and routed not in hop_seconds:
                if not hop_seconds:
                    self.fixed_bytes += LINK_BYTES * len(symmetry.links)
                self.fixed_bytes += _bytes(routed.traffic)
                hop_seconds[routed] = _seconds(routed.traffic)
                limits.check_memory(self.fixed_bytes, limits.MORE_ALIKE)
            chips, runs = len(symmetry.representatives_in(op.chips)), runs if all_rounds else 1
            self.growing_bytes += runs * chips * (HOLD_BYTES * bool(routed) + TIMES_BYTES * has_jitter)
            self.seconds += runs * (chips * OPERATION_SECONDS + (hop_seconds[routed] if routed else 0))
        limits.check_memory(self.fixed_bytes + self.growing_bytes, limits.MORE_ALIKE, at_least=False)
        self.is_announced, self.began = False, progress.work_seconds()
        self._checked_bytes = 0.0
        self._may_copy = not all_rounds and any(visit.runs > 1 for visit in visits)
        self._announce(self.seconds, "this run will take roughly {}")

    def watch(self, share: float | None, times: int, holds: int) -> None:
        """Loops may turn out never to repeat. So far, a `share` of the run has kept so many of these."""
        kept = times * TIMES_BYTES + holds * HOLD_BYTES
        if kept > self._checked_bytes + START_BYTES:
            self._checked_bytes = kept
            limits.check_memory(self.fixed_bytes + kept, limits.MORE_ALIKE)
        if share and not self.is_announced and (spent := progress.work_seconds() - self.began) > FIRST_LOOK:
            proviso = ", unless its loops begin to repeat exactly" * self._may_copy
            self._announce(spent / share, "at the rate so far, this run will take {}" + proviso)

    def _announce(self, seconds: float, words: str) -> None:
        if seconds > LONG_RUN:
            self.is_announced = True
            length = f"{seconds / 60:,.0f} minutes" if seconds < 7200 else f"{seconds / 3600:,.0f} hours"
            forecast = words.format(length)
            logging.getLogger("podsim").warning(f"podsim: {forecast}. To shorten it, {limits.MORE_ALIKE}")


def _bytes(traffic: Traffic) -> float:
    if traffic.hubs:
        return limits.HUB_COPIES * sum(table.nbytes for table in traffic.hubs)
    pieces, connections = traffic.pieces, traffic.connections
    counts = len(pieces.sizes), len(pieces.legs), len(connections.rates), len(connections.routes.links)
    return limits.traffic_bytes(*counts) + limits.GATE_BYTES * len(traffic.chips) * pieces.stage_count


def _seconds(traffic: Traffic) -> float:
    if traffic.hubs:
        return DENSE_SECONDS * traffic.hubs.sizes.size
    hops_a_step = len(traffic.connections.routes.links) / max(1, len(traffic.connections.sources))
    return HOP_SECONDS * float(traffic.pieces.steps.sum()) * hops_a_step
