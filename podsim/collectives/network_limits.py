"""Each transfer's best possible time: what no algorithm and no routes could beat on these links."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

from podsim.network import Topology, Torus
from podsim.network.symmetry import Symmetry
from podsim.program import Exchange
from podsim.program.transfers import GroupTransfer

if TYPE_CHECKING:
    from podsim.cost.best_possible import Limit


class NetworkLimits:
    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self._known: dict[Hashable, Limit] = {}

    def of(self, transfer: GroupTransfer) -> float:
        """In seconds."""
        # Numba is slow to import, and a run that only computes has no need of it.
        from podsim.collectives.patterns.exchange import ExchangePattern
        from podsim.cost import best_possible

        topology = self.topology
        if isinstance(transfer, Exchange) and transfer.matrix is not None:
            messages = ExchangePattern(topology, transfer).batches(Symmetry.none(topology))
            seconds = best_possible.for_messages(topology, messages)
        else:
            if (key := (transfer.kind, transfer.groups, transfer.root)) not in self._known:
                self._known[key] = best_possible.for_collective(
                    topology, transfer.kind, transfer.groups.members, transfer.root
                )
            seconds = self._known[key].time(transfer.size)
        # On a grid with no twist, the cuts across the axes say as much as the distances would.
        is_plain_grid = isinstance(topology, Torus) and not topology.twist
        if isinstance(transfer, Exchange) and topology.slices == 1 and not is_plain_grid:
            exchange = ExchangePattern(topology, transfer)
            symmetry = Symmetry.find(topology.healthy, exchange.is_kept_by, with_hosts=False)
            seconds = max(
                seconds, symmetry.copies * best_possible.from_distances(topology, exchange.batches(symmetry))
            )
        return seconds
