"""One microbatch's pass through a layer, the embedding or the head, with the transfers that it needs."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

from podsim.chip import Cost
from podsim.chip.tiles import ceil_div
from podsim.program import Program, Repeat, together
from podsim.workloads.transformer.kernels import BF16, streaming
from podsim.workloads.transformer.mesh import Mesh
from podsim.workloads.transformer.model_step import TransformerBlock
from podsim.workloads.transformer.models.architecture import Layer
from podsim.workloads.transformer.models.attention import LinearAttention
from podsim.workloads.transformer.rounds import LayerRound
from podsim.workloads.transformer.training.activations import MLP
from podsim.workloads.transformer.training.costs import BACKWARD, FORWARD, Pass, TrainingCosts
from podsim.workloads.transformer.training.job import EXPERTS_OVER, SHARED_OVER, TrainingJob

Part = TransformerBlock | Literal["embedding", "head"]


@dataclass(frozen=True)
class Passes:
    mesh: Mesh
    job: TrainingJob

    @cached_property
    def costs(self) -> TrainingCosts:
        return TrainingCosts(self.mesh.context.chip.device, self.job)

    def forward(self, part: Part, with_sums: bool) -> LayerRound:
        """The head goes both ways at once. `with_sums` adds up gradients along the data axis too."""
        job, mesh = self.job, self.mesh
        if part == "embedding":
            gathers = self._gathers(part, job.split(job.model.embedding_parameters), size=BF16)
            return LayerRound(gathers, mesh.work("forward embedding", "elementwise", self.costs.embedding()))
        if part == "head":
            table = job.split(job.model.head_parameters)
            body = self._summed("head and loss", [self.costs.head()], job.tokens, FORWARD, "down")
            is_embedding = job.model.tied and job.layout.pipeline == 1
            reductions = () if is_embedding else self._reductions(part, table, with_sums=with_sums)
            return LayerRound(self._gathers(part, table, size=BF16), body, reductions)
        weights, body = job.weights(part.layer), self._there(part)
        return LayerRound(
            self._gathers("layer", *weights, size=job.gathered_bytes), body, (), self._offload(part)
        )

    def backward(self, part: Part, with_sums: bool) -> LayerRound:
        job = self.job
        if not isinstance(part, TransformerBlock):
            body = self.mesh.work("backward embedding", "elementwise", self.costs.embedding())
            table = job.split(job.model.embedding_parameters)
            return LayerRound(body=body, reductions=self._reductions(part, table, with_sums=with_sums))
        weights = job.weights(part.layer)
        return LayerRound(
            self._gathers("layer", *weights, size=job.gathered_bytes),
            self._back(part),
            self._reductions("layer", *weights, with_sums=with_sums),
            self._offload(part, back=True),
        )

    def _there(self, block: TransformerBlock) -> Program:
        return self._copying(block.layer, self.job.gathered_bytes) + self._layer(block, FORWARD)

    def _back(self, block: TransformerBlock) -> Program:
        copying = self._copying(block.layer, self.job.gathered_bytes + BF16)
        return copying + self._layer(block, Pass.recompute(self.job)) + self._layer(block, BACKWARD)

    def _layer(self, block: TransformerBlock, way: Pass) -> Program:
        experts = self._experts(block, way) if block.layer.experts else ()
        dense, elementwise = self._dense(block.layer, way.in_dense_parts(block.layer))
        return (experts + dense if way.backward else dense + experts) + elementwise

    def _dense(self, whole: Layer, way: Pass) -> tuple[Program, Program]:
        """Attention with the multiplies that every token takes, and the layer's elementwise work."""
        job, mesh, costs, layer = self.job, self.mesh, self.costs, self.job.local(whole)
        projections, mlp = (costs.dense(each, way) for each in (layer.projections, layer.dense_multiplies))
        halves = [("projections", projections, "out"), ("MLP", mlp, "down")]
        if layer.is_parallel:
            halves = [("projections and MLP", projections + mlp, "down")]
        dense = [
            self._summed(f"{way.name} {name}", [cost], job.tokens, way, last) for name, cost, last in halves
        ]
        parts = [dense[0] + self._attention(layer, way), *dense[1:]]
        rest = mesh.work(f"{way.name} elementwise", "elementwise", costs.elementwise(layer, way))
        return sum(reversed(parts) if way.backward else parts, ()), rest

    def _attention(self, layer: Layer, way: Pass) -> Program:
        """Along the context axis, each device needs the others' keys and values, and owes them gradients."""
        job, mesh, name = self.job, self.mesh, f"{way.name} attention"
        cost, places = self.costs.attention(layer, way), job.layout.context
        work = mesh.work(name, "attention", cost)
        if places == 1 or not work:
            return work
        if isinstance(layer.attention, LinearAttention):
            states = 2 * BF16 * job.sequences * layer.attention.state * places  # In fp32.
            return mesh.collective("all_gather", states, ["context"], f"{name}: states") + work
        own = job.key_bytes(layer)
        if job.settings.context_attention == "ring":
            piece = mesh.work(name, "attention", cost * (1 / places))
            size = 2 * own if way.backward else own  # Their gradients go round with them.
            onward = mesh.round_the_ring(size, "context", f"{name}: keys and values")
            return (Repeat(places - 1, together(piece, onward)), *piece)
        gather = mesh.collective("all_gather", own * places, ["context"], f"{name}: keys and values")
        if not way.backward:
            return gather + work
        scatter = mesh.collective("reduce_scatter", own * places, ["context"], f"{name}: their gradients")
        return (() if "attention" in job.recomputed else gather) + work + scatter

    def _experts(self, block: TransformerBlock, way: Pass) -> Program:
        """Tokens go to their experts and come back. Their gradients take the same two trips.

        Each chunk is computed beside the next one's trip there and the last one's trip back.
        """
        job, mesh = self.job, self.mesh
        if way.made.isdisjoint(MLP):
            return ()
        rows, size = job.routed(block).by_place, BF16 * job.split(job.model.hidden)
        if job.ring_tokens:
            dispatch, combine = mesh.round_experts_and_back(job.ring_tokens * size, way.name)
        else:
            dispatch, combine = mesh.to_experts_and_back([count * size for count in rows], way.name)
        combine = combine if "down" in way.made else ()
        routing = mesh.work(f"{way.name} routing", "elementwise", self.costs.routing(block, way))
        costs = self.costs.experts(block, way)
        multiplies = partial(self._summed, f"{way.name} experts", costs, sum(rows), way, "down")
        program = routing + dispatch
        returning: Program = ()
        for _ in range(job.settings.expert_chunks - 1):
            program += together(routing + multiplies(), dispatch, returning)
            returning = combine
        return program + together(multiplies(combine), returning)

    def _summed(
        self, name: str, costs: list[Cost], rows: int, way: Pass, last: str, onward: Program = ()
    ) -> Program:
        """Multiplies that the tensor axis splits, between the gather of their input and the scatter of their
        summed output, which then goes `onward`. There is no output unless the pass makes `last`.
        """
        mesh, size = self.mesh, BF16 * rows * self.job.model.hidden
        if not (work := mesh.work(name, "matmul", *costs)):
            return ()
        gather = mesh.collective("all_gather", size, ["tensor"], f"{name}: input")
        scatter = mesh.collective("reduce_scatter", size * (last in way.made), ["tensor"], f"{name}: output")
        overlaps = self.job.settings.collective_matmul
        if way.backward and (onward or (scatter and not overlaps)):
            # Nothing in the layer waits for the weights' gradients, which are half the work.
            half = mesh.work(name, "matmul", *(cost * 0.5 for cost in costs))
            return (together(half, gather) if overlaps else gather + half) + together(half, scatter + onward)
        return (together(work, gather + scatter) if overlaps else gather + work + scatter) + onward

    def _copying(self, layer: Layer, size: float) -> Program:
        """The TensorCore's part in the collectives of a layer's weights, which move `size` bytes each."""
        device = self.costs.device
        moved = device.training.copies * size * self.job.gathered_weights(layer)
        return self.mesh.work("copying weights", "hbm_copy", streaming(device, moved)) if moved else ()

    def _gathers(self, name: str, shared: int, experts: int = 0, *, size: float) -> Program:
        first = self.mesh.collective("all_gather", size * shared, SHARED_OVER, f"{name} weights")
        return first + self.mesh.collective("all_gather", size * experts, EXPERTS_OVER, "expert weights")

    def _reductions(self, name: str, shared: int, experts: int = 0, *, with_sums: bool) -> Program:
        layout, reduce = self.job.layout, self.mesh.collective
        own = ceil_div(shared, layout.size(*SHARED_OVER)) + ceil_div(experts, layout.size(*EXPERTS_OVER))
        return (
            reduce("reduce_scatter", BF16 * shared, SHARED_OVER, f"{name} gradients")
            + reduce("reduce_scatter", BF16 * experts, EXPERTS_OVER, "expert gradients")
            + reduce("all_reduce", BF16 * own if with_sums else 0, ["data"], f"{name} gradient sums")
        )

    def _offload(self, block: TransformerBlock, back: bool = False) -> Program:
        return self.mesh.offload(self.job.activation_bytes(self.job.offloaded, block), back)
