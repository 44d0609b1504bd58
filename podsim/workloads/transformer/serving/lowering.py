"""A prefill or a decode step: each layer's kernels and collectives, and then the head."""

from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import NamedTuple

from podsim.chip import Cost
from podsim.chip.tiles import ceil_div
from podsim.program import Program, Work, together
from podsim.workloads.transformer.kernels import BF16, widths
from podsim.workloads.transformer.mesh import Mesh
from podsim.workloads.transformer.model_step import TransformerBlock
from podsim.workloads.transformer.models.architecture import Layer
from podsim.workloads.transformer.models.attention import LatentAttention, Multiply
from podsim.workloads.transformer.rounds import LayerRound, in_a_row
from podsim.workloads.transformer.serving.costs import ServingCosts
from podsim.workloads.transformer.serving.job import ServingJob

CHOICE_BYTES = 8  # The best logit that a device has for a sequence, and its token.


class Half(NamedTuple):
    """A part of a layer that ends in a sum over the devices that split it."""

    name: str
    dense: Program
    """Its multiplies by dense weights."""
    others: Program
    multiplies: list[Multiply]
    """All those that a token goes through."""


def lower(mesh: Mesh, job: ServingJob) -> Program:
    lowering = ServingLowering(mesh, job)
    layer = cache(lowering.layer)
    step = in_a_row([*map(layer, job.blocks), lowering.head()], mesh.context)
    chips = mesh.context.chips
    server = Work(name="server", kind="server", unit="cpu", chips=chips, seconds=lowering.costs.server())
    return (*step, server) if server.seconds else step


@dataclass(frozen=True)
class ServingLowering:
    mesh: Mesh
    job: ServingJob

    @cached_property
    def costs(self) -> ServingCosts:
        return ServingCosts(self.job)

    def layer(self, block: TransformerBlock) -> LayerRound:
        job, mesh, halves = self.job, self.mesh, self._halves(block)
        # HBM fetches dense weights all through a layer. What outlasts the kernels runs beside the sums.
        fetch = self._left_to_fetch(block.layer, sum((half.dense + half.others for half in halves), ()))
        waiting = mesh.work("reading weights", "hbm_copy", fetch * (1 / len(halves)))
        body: Program = ()
        for half in halves:
            sums = self._sums(half.name, half.multiplies)
            if job.settings.collective_matmul:
                body += half.others + together(half.dense + waiting, sums)
            else:
                body += half.dense + half.others + together(waiting, sums)
        gathers = mesh.collective("all_gather", sum(job.weights(block.layer)), ["fsdp"], "layer weights")
        return LayerRound(gathers, body)

    def head(self) -> LayerRound:
        job, mesh = self.job, self.mesh
        table, choices = job.table_bytes(job.model.head_parameters), CHOICE_BYTES * job.sequences
        gathers = mesh.collective("all_gather", table, ["fsdp"], "head weights")
        choice = mesh.collective("all_reduce", choices, job.attention_axes, "next tokens")
        return LayerRound(gathers, mesh.work("head", "matmul", self.costs.head()) + choice)

    def _halves(self, block: TransformerBlock) -> list[Half]:
        """Attention and the MLP or, in a parallel layer, both as one."""
        layer, work, costs = block.layer, self.mesh.work, self.costs
        local = self.job.local(layer)
        projections = work("projections", "matmul", costs.dense(local.projections, layer))
        mlp = work("MLP", "matmul", costs.dense(local.dense_multiplies, layer))
        attention = self._attention(layer)
        rest = self._experts(block) + work("elementwise", "elementwise", costs.elementwise(layer))
        picks = local.experts.per_token if local.experts else 0
        in_mlps = local.dense_multiplies + local.expert_multiplies * picks
        if layer.is_parallel:
            return [Half("layer", projections + mlp, attention + rest, local.projections + in_mlps)]
        return [Half("attention", projections, attention, local.projections), Half("MLP", mlp, rest, in_mlps)]

    def _left_to_fetch(self, layer: Layer, program: Program) -> Cost:
        """The reading of weights into VMEM that does not fit in the gaps of the kernels' own use of HBM."""
        kernels = [node for node in program if isinstance(node, Work) and node.unit == "tensorcore"]
        device = self.job.device
        ahead = self.costs.read_ahead(layer) * self.job.weights(layer)[0]
        busy = sum(float(work.hbm_bytes) for work in kernels) / self.mesh.per_chip / device.hbm.rate
        seconds = max(0.0, ahead / device.hbm.rate + busy - sum(float(work.seconds) for work in kernels))
        return Cost(seconds=seconds, hbm_seconds=seconds, hbm_bytes=seconds * device.hbm.rate)

    def _sums(self, name: str, multiplies: list[Multiply]) -> Program:
        """With `tensor_transpose`, the inward products are partial sums too."""
        job, collective, across = self.job, self.mesh.collective, ["tensor_transpose"]
        inward = sum(each.outputs for each in multiplies if each.makes not in ("out", "down"))
        outward = sum(each.inputs for each in multiplies if each.makes in ("out", "down"))
        size, stream = BF16 * job.tokens, ceil_div(job.model.hidden, job.layout.tensor_transpose)
        return (
            collective("reduce_scatter", size * inward, across, f"{name}: inner sums")
            + collective("all_gather", size * outward, across, f"{name}: inner activations")
            + collective("all_reduce", size * stream, job.head_axes, f"{name}: activations")
        )

    def _attention(self, layer: Layer) -> Program:
        """Where the cache is split by sequences, decode takes the queries to it and the results back."""
        job, mesh = self.job, self.mesh
        work = mesh.work("attention", "attention", self.costs.attention(layer))
        by_batch = job.cache_ways(layer).by_batch
        if by_batch == 1 or job.settings.queries > 1:
            return work
        own = layer.attention.share(job.layout.size(*job.attention_axes))
        width = own.heads * own.rank if isinstance(own, LatentAttention) else widths(own)["attention"]
        exchange = partial(mesh.all_to_all, BF16 * job.sequences * width, job.attention_axes, among=by_batch)
        return exchange("queries") + work + exchange("attention results")

    def _experts(self, block: TransformerBlock) -> Program:
        job, mesh, experts = self.job, self.mesh, block.layer.experts
        if not experts:
            return ()
        routing = mesh.work("routing", "elementwise", self.costs.routing(block.layer))
        work = mesh.work("experts", "matmul", self.costs.experts(block))
        if job.is_replicated:
            return routing + work
        size = BF16 * job.tokens * ceil_div(job.model.hidden, job.layout.tensor_transpose)
        if job.settings.dispatch == "ring":
            dispatch, combine = mesh.round_experts_and_back(size * job.layout.expert, "expert")
            return dispatch + routing + work + combine
        size, each = size * experts.per_token, experts.count // job.layout.expert
        sent = [
            round(size * sum(block.shares[start : start + each])) for start in range(0, experts.count, each)
        ]
        dispatch, combine = mesh.to_experts_and_back(sent, "expert")
        return routing + dispatch + work + combine
