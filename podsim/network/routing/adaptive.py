"""The router `adaptive`: each packet takes any link that leads nearer, by the credits at hand."""

import numpy as np

from podsim.arrays import Ints
from podsim.inputs.errors import InputError
from podsim.network.routing.detours import hops_from, shortest_routes
from podsim.network.routing.dimension_order import DimensionOrder
from podsim.network.routing.routes import Routes
from podsim.network.topologies.torus import Torus
from podsim.network.topology import Topology

MAX_DISTANCES = 2**28  # Entries of the table of hops, which then takes 512 MiB.


class Adaptive:
    """The link model makes the choices. `routes` gives one shortest way, for estimates."""

    def __init__(self, topology: Topology) -> None:
        self.topology, wiring = topology, topology.wiring
        self.usual = DimensionOrder(topology) if isinstance(topology, Torus) else None
        self.is_uniform = bool(self.usual and self.usual.is_uniform)
        self.ordered_legs = int(bool(self.usual) and not topology.cable_speeds)
        if wiring.nodes * topology.slice_chips > MAX_DISTANCES:
            raise InputError(
                f"{topology} is too large for adaptive routing; use at most 16,384 chips", "routing"
            )
        ends = wiring.source[wiring.reach >= 0], wiring.target[wiring.reach >= 0]
        if not np.isin(ends[0] * wiring.nodes + ends[1], ends[1] * wiring.nodes + ends[0]).all():
            raise InputError("adaptive routing needs a link each way on every cable; use balanced", "routing")

    def routes(self, sources: Ints, targets: Ints) -> Routes:
        if self.usual:
            return self.usual.routes(sources, targets).with_one_for(np.ones(len(sources), bool))
        order = np.argsort(sources, kind="stable")
        routes = shortest_routes(self.topology.wiring, sources[order], targets[order])
        return routes.of_pairs(order.argsort()).with_one_for(np.ones(len(sources), bool))

    def distances(self) -> Ints:
        topology = self.topology
        table = np.zeros((topology.slice_chips, topology.wiring.nodes), np.uint16)
        for chip in range(topology.chips):
            table[chip % topology.slice_chips] += hops_from(topology.wiring, chip).clip(0).astype(np.uint16)
        return table
