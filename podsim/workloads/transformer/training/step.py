"""The `transformer` step."""

from collections.abc import Sequence
from statistics import mean

from podsim.chip import Chip
from podsim.inputs.errors import InputError
from podsim.inputs.units import show_size
from podsim.network.placement.placing import Placement
from podsim.program import Program
from podsim.steps.context import Context
from podsim.workloads.transformer.layout import Layout, place_devices
from podsim.workloads.transformer.mesh import Mesh
from podsim.workloads.transformer.model_step import StepFigures
from podsim.workloads.transformer.models.building import build
from podsim.workloads.transformer.training.job import AXES, TrainingJob
from podsim.workloads.transformer.training.lowering import lower
from podsim.workloads.transformer.training.memory import host_bytes, memory
from podsim.workloads.transformer.training.settings import TrainingSettings


class Transformer(TrainingSettings):
    """One training step, over the axes `pipeline`, `data`, `fsdp`, `expert`, `context` and `tensor`."""

    def lower(self, context: Context, name: str) -> Program:
        self.check(context)
        chip, topology, model = context.chip, context.placement.own_topology, build(self.model)
        blocks = self.blocks(model, context.seed)

        def suits(layout: Layout) -> bool:
            job = TrainingJob(self, model, blocks, layout)
            return not job.fault() and job.padded_batch < 2 * self.batch

        placement = context.placement
        if not placement.has_axes:
            default = {"data": topology.slices, "fsdp": topology.slice_chips}
            placement = placement.taking(Placement.of(topology, default))
        devices = place_devices(placement, AXES, suits)
        job = TrainingJob(self, model, blocks, devices.layout)
        if fault := job.fault():
            raise InputError(fault)
        self.check_overlap(job.layout)
        body = lower(Mesh(context, devices.grid), job)
        return (_figures(job, chip, devices.notes).section(context, name, "transformer", body),)


def _figures(job: TrainingJob, chip: Chip, notes: list[str]) -> StepFigures:
    settings, schedule = job.settings, job.schedule
    detail: dict[str, float] = {"parameters": job.model.parameters}
    if schedule.stages > 1:
        detail |= {"microbatches": schedule.microbatches, "pipeline_idle_share": schedule.idle_share}
    flops = job.model.flops_per_token(settings.sequence_length)
    if factor := settings.capacity_factor:
        routed = [(block.layer, _dropped_share(block.shares, factor)) for block in job.blocks if block.shares]
        detail["dropped_share"] = mean(share for _, share in routed)
        # A weight takes two operations in each of three multiplies. A dropped token meets no expert's.
        flops -= 6 * sum(share * layer.routed_weights for layer, share in routed)
    if on_host := host_bytes(job, chip):
        detail["host_needed_bytes"] = on_host
    if on_host > chip.host.dram.capacity:
        sizes = show_size(on_host), show_size(chip.host.dram.capacity)
        notes = [*notes, "a host CANNOT HOLD the {} offloaded, as it has {}".format(*sizes)]
    if job.padded_batch > settings.batch:
        notes = [*notes, f"the batch is padded to {job.padded_batch:,} sequences"]
    tokens = settings.batch * settings.sequence_length
    return StepFigures(tokens, tokens * flops, memory(job), detail, notes)


def _dropped_share(shares: Sequence[float], capacity_factor: float) -> float:
    return sum(max(0.0, each - capacity_factor / len(shares)) for each in shares)
