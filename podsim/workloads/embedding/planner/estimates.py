"""A closed form for a step's time, quick enough to weigh thousands of plans."""

import math
from typing import NamedTuple

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.clock import TICKS
from podsim.cost.bounds import duration
from podsim.program import Program, Transfer, Work
from podsim.workloads.embedding.costs.loads import LookupLoads
from podsim.workloads.embedding.costs.model import StepModel
from podsim.workloads.embedding.planner.links import LinkCosts

# The rows of `Footprint.owned`. A phase has three, for `LookupUnit.needs`.
GATHER, SCATTER = slice(0, 3), slice(3, 6)
RECEIVED, ID_BYTES, VECTOR_BYTES, VARIANCE, STORED, ASKED, BUSY = range(6, 13)
# The entries of `Footprint.shared`.
SORT, COMBINE, UPDATE = slice(0, 3), slice(3, 6), slice(6, 9)
SENT, REPLICATED = 9, 10

TIE_BREAK = 1e-3  # Of plans whose lookups hide behind the dense layers, the lightest disturbs those least.


class Footprint(NamedTuple):
    """What one table, or several, ask for. Footprints add up."""

    owned: Floats
    """By [row, shard] for one table, and by [row, chip] for several. `BUSY` sums a shard's work and traffic
    in ticks, `ASKED` counts the shards that get ids, and `VARIANCE` is that of the bytes owed to a sender."""
    shared: Floats
    """What every chip does for its own samples and replicas, on the slowest."""


class ExchangeTimes(NamedTuple):
    """The seconds of each exchange's busiest link."""

    ids: float = 0.0
    vectors: float = 0.0
    gradients: float = 0.0


class StepEstimator:
    def __init__(self, model: StepModel) -> None:
        self.model, self.links = model, LinkCosts(model)
        self.dense = [self._dense_seconds(program) for program in model.layers]
        self._dense_update = self._dense_seconds(model.layers.rest[-1:])
        self._slowest = float(model.speeds.min())

    def footprint(self, loads: LookupLoads, stored: Ints, random_bytes: Ints | int = 0) -> Footprint:
        """`random_bytes` is the size of each shard's vectors, if chance decides how many a sender gets."""
        (sender, owner), job, (senders, owners, replicas) = self.model.units, self.model.job, loads
        gather = np.array(owner.needs(owners.gather))
        scatter = np.array(owner.needs(owners.scatter)) * job.backward
        traffic = owners.id_bytes + (1 + job.backward) * owners.vector_bytes
        busy = gather.max(axis=0) + scatter.max(axis=0) + traffic * self.links.outward.sum()
        # A Poisson number of vectors has a variance equal to its mean.
        variance = owners.vector_bytes / job.chips * random_bytes
        sizes = owners.received.max(axis=0), owners.id_bytes, owners.vector_bytes, variance, stored
        needs = *sender.needs(senders.sort), *sender.needs(senders.combine), *owner.needs(replicas.update)
        counts = senders.ids.max(), self.model.all_reduced_bytes(loads)
        return Footprint(
            np.array([*gather, *scatter, *sizes, owners.id_bytes > 0, np.rint(busy * TICKS)]),
            np.array([*(np.array(needs) / self.model.speeds).max(axis=1), *counts]),
        )

    def price(self, table: Footprint) -> float:
        """The seconds that a table adds to a step, if other tables fill the chips that it leaves idle."""
        shared, backward = table.shared.tolist(), self.model.job.backward
        seconds = max(shared[SORT]) + (1 + backward) * max(shared[COMBINE]) + backward * max(shared[UPDATE])
        sending = shared[REPLICATED] and self.links.all_reduce(shared[REPLICATED]) - self.links.all_reduce(1)
        return float(seconds + sending + table.owned[BUSY].sum() / self.model.job.chips / TICKS)

    def seconds(self, plan: Footprint, exchanges: ExchangeTimes | None = None, softness: float = 0) -> float:
        """As if each phase waited for the slowest chip or link of the one before.

        The slowest chip hides any gain on the others. With `softness`, that share of a phase's time comes
        from a mean over all chips instead, which shows a search the way across such a plateau.
        """
        model, shared, (sender, owner) = self.model, plan.shared.tolist(), self.model.units
        ids, vectors, gradients = exchanges or self._exchanges(plan.owned)
        delay = self.links.delays.max(where=plan.owned[ASKED] > 0, initial=0)
        most_ids = max(plan.owned[RECEIVED].max(), shared[SENT] / owner.cores)
        launches = max(1, math.ceil(most_ids / owner.scratch_ids)) / self._slowest
        sort, combine = (max(shared[phase]) + launches * sender.launch for phase in (SORT, COMBINE))
        gather = self._owners(plan.owned[GATHER], softness) + launches * owner.launch
        forward = sort + ids + gather + vectors + combine + 2 * delay

        bottom, top, rest = self.dense
        backward = scatter = update = 0.0
        if model.job.backward:
            scatter = self._owners(plan.owned[SCATTER], softness) + launches * owner.launch
            reducing = self.links.all_reduce(shared[REPLICATED])
            update = reducing and max(shared[UPDATE]) + launches * owner.launch
            # An all-reduce waits for the links, where the gradients' many messages take most of the rate.
            branches = gradients + delay + scatter, gradients + reducing + update
            backward = combine + max(*branches, min(gradients + delay, reducing) + scatter + update)
            if rest:
                # The dense layers' all-reduce waits likewise. Their update then shares HBM with the scatter.
                sharing = 0 if model.on_host else self._owners(plan.owned[SCATTER][:1], softness)
                rest += gradients + max(0.0, reducing - model.transfer_delay)
                rest = max(rest, combine + gradients + sharing + self._dense_update)

        if model.dense and model.dense.pipelined:
            chain = max(forward + backward, bottom + top + rest)
        else:
            chain = max(forward, bottom) + top + max(backward, rest)
        # Whatever runs on the TensorCore takes turns with the dense layers.
        turns = (sender.name == "tensorcore") * (sort + (1 + model.job.backward) * combine)
        turns += (owner.name == "tensorcore") * (gather + model.job.backward * scatter + update)
        return float(max(chain, turns + bottom + top) + TIE_BREAK * (forward + backward))

    def _owners(self, needs: Floats, softness: float) -> float:
        model = self.model
        if model.on_host:
            seconds = np.maximum(model.held(needs[0])[model.memories], needs[1])
        else:
            seconds = needs.max(axis=0) / model.speeds
        squares = seconds * seconds
        return float((1 - softness) * seconds.max() + softness * (squares @ squares / len(squares)) ** 0.25)

    def _exchanges(self, owned: Floats) -> ExchangeTimes:
        vectors, job = owned[VECTOR_BYTES], self.model.job
        if job.padded:  # The longest of n messages is about sqrt(2 ln n) deviations above their mean.
            vectors = vectors + job.chips * np.sqrt(4 * math.log(job.chips) * owned[VARIANCE].clip(0))
        inward, outward = self.links.exchange(vectors)
        return ExchangeTimes(self.links.exchange(owned[ID_BYTES])[0], outward, inward)

    def _dense_seconds(self, program: Program) -> float:
        topology = self.model.context.topology
        work = sum(duration(node, topology).max() / TICKS for node in program if isinstance(node, Work))
        return float(
            work + sum(self.links.all_reduce(node.size) for node in program if isinstance(node, Transfer))
        )
