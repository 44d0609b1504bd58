"""Writing one run of some traffic into the engine's tables."""

from typing import NamedTuple, Self

import numpy as np

from podsim.arrays import NONE, Floats, Ints
from podsim.compiled import Row, hot, kernel
from podsim.fabric.flow.tables import SENT, FlowTables
from podsim.fabric.stages.tables import RowCounts
from podsim.fabric.stages.writing import Staged, new_timer, rows_for, write_run
from podsim.network.routing.routes import Routes
from podsim.network.traffic.demand import Traffic

WEIGHT_PARTS = 2**22  # Weights are multiples of one such part, so that their sums are exact.


class Packed(NamedTuple):
    """Traffic as the kernel takes it."""

    staged: Staged
    hbm_passes: tuple[int, int]
    weights: Floats
    """For each hop of each route."""
    sprayed_over: Ints
    """How many routes each connection's one flow stands for. Empty unless it is sprayed."""
    priority: int
    weight: float

    @classmethod
    def of(cls, traffic: Traffic, shares_hbm: bool) -> Self:
        passes, hops = traffic.hbm_passes if shares_hbm else (0, 0), len(traffic.connections.routes.links)
        priority, weight = traffic.service
        weight = float(np.float32(round(weight * WEIGHT_PARTS) / WEIGHT_PARTS))
        return cls(Staged.of(traffic), passes, np.ones(hops), np.empty(0, np.int64), priority, weight)

    def sprayed(self) -> Self:
        """With each connection as one flow, which puts a share of its rate on every link of its routes."""
        from scipy.sparse import csr_array

        _, _, routes, rates, latencies = self.staged.connections
        starts = routes.starts[np.append(routes.first, -1)]
        shares = csr_array(
            (self.weights / routes.counts.repeat(np.diff(starts)), routes.links, starts), copy=True
        )
        shares.sum_duplicates()
        connections = self.staged.connections._replace(
            routes=Routes.of(np.ones_like(routes.counts), np.diff(shares.indptr), shares.indices),
            rates=np.minimum.reduceat(rates, routes.first) * routes.counts,
            latencies=np.maximum.reduceat(latencies, routes.first),
        )
        staged = self.staged._replace(connections=connections)
        return self._replace(staged=staged, weights=shares.data, sprayed_over=routes.counts)

    def rows(self) -> RowCounts:
        rows, hops = rows_for(self.staged), len(self.weights)
        return rows._replace(uses=hops + rows.flows * sum(map(bool, self.hbm_passes)))


@kernel
def write(tables: FlowTables, traffic: Packed, at: RowCounts) -> None:
    """Fill the rows from `at` on, which hold zeros."""
    tables.runs[at.runs].first_member, tables.runs[at.runs].patience = at.members, NONE
    first_timer = write_run(tables, traffic.staged, at)
    _write_flows(tables, traffic, at, first_timer)


@kernel
def write_flows(tables: FlowTables, traffic: Packed, at: RowCounts) -> None:
    """The same for just its flows."""
    _write_flows(tables, traffic, at, at.timers)


@hot
def _write_flows(tables: FlowTables, traffic: Packed, at: RowCounts, first_timer: int) -> None:
    sources, targets, routes, rates, latencies = traffic.staged.connections
    state, use = tables.state[0], at.uses
    state.top_priority = max(state.top_priority, traffic.priority)
    for number in range(len(sources)):
        ends = sources[number], targets[number]
        for route in range(routes.first[number], routes.first[number] + routes.counts[number]):
            flow = tables.flows[at.flows + route]
            flow.connection = at.connections + number
            flow.priority, flow.weight = traffic.priority, traffic.weight
            flow.limit = max(1.0, np.floor(rates[route] / traffic.weight / state.grain)) * state.grain
            flow.routes = traffic.sprayed_over[number] if len(traffic.sprayed_over) else 1
            flow.latency, flow.first_use = latencies[route], use
            flow.timer = new_timer(tables, first_timer + route, SENT, at.flows + route)
            for hop in range(routes.starts[route], routes.starts[route + 1]):
                use = _write_use(tables, use, routes.links[hop], traffic.weights[hop] * traffic.weight)
            for end in range(2):
                if traffic.hbm_passes[end]:
                    hbm = state.links + traffic.staged.chips[ends[end]]
                    use = _write_use(tables, use, hbm, traffic.hbm_passes[end] * traffic.weight)
            flow.end_use = use
            flow.narrowest = _narrowest(tables, flow)


@hot
def _write_use(tables: FlowTables, index: int, resource: int, weight: float) -> int:
    tables.uses[index].resource = resource
    tables.uses[index].weight = np.ceil(max(weight * WEIGHT_PARTS, 1.0)) / WEIGHT_PARTS
    return index + 1


@hot
def _narrowest(tables: FlowTables, flow: Row) -> int:
    narrowest, largest_share = np.int64(NONE), 0.0
    for use in tables.uses[flow.first_use : flow.end_use]:
        share = use.weight / max(tables.resources[use.resource].capacity, tables.state[0].grain)
        if share > largest_share:
            narrowest, largest_share = np.int64(use.resource), share
    return int(narrowest)
