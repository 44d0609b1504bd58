"""The `prefill` and `decode` steps."""

from typing import ClassVar

from podsim.chip import number_format
from podsim.inputs.errors import InputError
from podsim.inputs.schema import Fraction
from podsim.program import Program
from podsim.steps.context import Context
from podsim.workloads.transformer.layout import Layout, place_devices
from podsim.workloads.transformer.layouts.default import default_layout
from podsim.workloads.transformer.mesh import Mesh
from podsim.workloads.transformer.model_step import Length, StepFigures
from podsim.workloads.transformer.models.building import build
from podsim.workloads.transformer.serving.job import AXES, ServingJob, ServingSettings
from podsim.workloads.transformer.serving.lowering import lower


class ServingStep(ServingSettings):
    kind: ClassVar[str]

    def lower(self, context: Context, name: str) -> Program:
        self.check(context)
        device, model = context.chip.device, build(self.model)
        blocks = self.blocks(model, context.seed)

        def suits(layout: Layout) -> bool:
            job = ServingJob(self, model, blocks, layout, device)
            return not job.fault() and job.batch_shards <= self.batch

        step, placement, notes = self, context.placement, []
        if not placement.has_axes:
            option, chosen = default_layout(self, context.alone())
            placement = placement.taking(chosen)
            step = self.model_copy(update=option.changes)
            notes = [f"with no `axes`, it takes {option}"] if placement.grid.size > 1 else []
        devices = place_devices(placement, AXES, suits)
        job = ServingJob(step, model, blocks, devices.layout, device)
        if fault := job.fault():
            raise InputError(fault)
        self.check_overlap(job.layout)
        body = lower(Mesh(context, devices.grid), job)
        return (_figures(job, notes + devices.notes).section(context, name, self.kind, body),)


class Prefill(ServingStep):
    """Whole prompts go through the model, fill the KV cache, and give each sequence's first token."""

    kind = "prefill"
    prompt_length: Length
    """The tokens in each prompt."""

    @property
    def length(self) -> int:
        return self.prompt_length

    @property
    def queries(self) -> int:
        return self.prompt_length


class Decode(ServingStep):
    """Makes one more token for each sequence of a batch."""

    kind = "decode"
    context_length: Length
    """The tokens that each sequence has in the KV cache. Attention reads all of them."""
    cache_efficiency: Fraction | None = None
    """The share of HBM's rate at which attention reads the cache, which is low if the cache is in pages. The
    default is the chip's `serving.cache`, and 1 gives a plain decoding loop."""

    @property
    def length(self) -> int:
        return self.context_length

    @property
    def queries(self) -> int:
        return 1


def _figures(job: ServingJob, notes: list[str]) -> StepFigures:
    settings, model, layout = job.settings, job.model, job.layout
    width = sum(layer.attention.cache_width for layer in model.layers)
    detail = {
        "parameters": model.parameters,
        "cache_bytes_per_token": number_format(settings.cache_dtype).size(width),
        "cache_bytes": round(
            settings.batch * sum(job.cache_bytes(layer, settings.length) for layer in model.layers)
        ),
    }
    padded, ways = job.sequences * job.batch_shards, layout.size(*job.head_axes)
    remarks = {
        f"the batch is padded to {padded:,} sequences": padded > settings.batch,
        f"the heads are padded to a multiple of {ways}": any(
            layer.attention.heads % ways for layer in model.kinds
        ),
        "the cache is split by sequences too": any(
            job.cache_ways(layer).by_batch > 1 for layer in model.kinds
        ),
        "every place on `expert` has all the tokens": job.is_replicated and layout.expert > 1,
    }
    # A decoded token sees the whole context, which is twice what a prompt's tokens do on average.
    layers = model.layer_flops(settings.length * (2 if settings.queries == 1 else 1))
    flops = settings.batch * (settings.queries * layers + 2 * model.head_parameters)
    notes = [*notes, *(remark for remark, holds in remarks.items() if holds)]
    return StepFigures(settings.batch * settings.queries, flops, job.memory(), detail, notes)
