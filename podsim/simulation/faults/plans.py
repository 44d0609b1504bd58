"""The pod between two events, and the binding that transfers are planned with then."""

from typing import NamedTuple

import numpy as np

from podsim.arrays import Bools, Floats
from podsim.inputs.errors import InputError
from podsim.network.faults.states import FaultTimes
from podsim.network.faults.timed import Cable
from podsim.program import Transfer
from podsim.program.transfers import Injection
from podsim.simulation.binding import Binding


class PodState(NamedTuple):
    """Times are those of the run with its copies put back. Arrays have an entry for each link."""

    start: int
    end: int
    speeds: Floats
    bandwidth: Floats
    """A dead link has its usual bandwidth here, as it holds its messages back by having no speed."""
    binding: Binding
    avoided: Bools
    """Whether the routes know the link to be dead."""

    @property
    def cuts_pod(self) -> bool:
        """Whether routes lead over a dead link."""
        return bool(self.binding.symmetry.bandwidth[self.speeds == 0].any())


class Plans:
    def __init__(self, binding: Binding, faults: FaultTimes) -> None:
        self.binding, self.faults = binding, faults
        self.is_adaptive = binding.topology.is_adaptive
        self.kills_cables = any(fault.cables and not fault.speed for fault in faults.faults)
        if self.is_adaptive and self.kills_cables:
            raise InputError(
                "adaptive packets cannot go round a cable that dies or recovers in mid-run; give the fault a "
                "`speed` above 0, or use another routing",
                "topology",
                "routing",
            )
        self._bindings: dict[frozenset[tuple[Cable, float]], Binding] = {}
        self._latest = self._state(0)

    def at(self, time: int) -> PodState:
        if not self._latest.start <= time < self._latest.end:
            self._latest = self._state(time)
        return self._latest

    def follows(self, transfer: Transfer) -> bool:
        """Whether its routes follow the cables. Those of adaptive and synthetic packets do not."""
        if isinstance(transfer, Injection) and self.kills_cables:
            raise InputError(
                "synthetic traffic cannot go round a cable that dies or recovers in mid-run; give the fault "
                "a `speed` above 0, or use an `all_to_all`",
                *transfer.place,
            )
        return not (self.is_adaptive or isinstance(transfer, Injection))

    def _state(self, time: int) -> PodState:
        wiring, speeds = self.binding.topology.wiring, self.faults.link_speeds(time)
        known, avoided = self.faults.known_cables(time), np.zeros(len(wiring), bool)
        for a, b in (cable for cable, speed in known.items() if not speed):
            avoided[wiring.between(a, b)] = avoided[wiring.between(b, a)] = True
        if (key := frozenset(known.items())) not in self._bindings:
            pod = self.faults.routed_round(known)
            self._bindings[key] = self.binding if pod is self.binding.topology else self.binding.on(pod)
        bandwidth = wiring.bandwidth * np.where(speeds > 0, speeds, 1)
        return PodState(*self.faults.around(time), speeds, bandwidth, self._bindings[key], avoided)
