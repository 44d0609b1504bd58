"""What the fullest device of a training step holds in HBM at its fullest moment."""

import math
from collections import Counter
from functools import lru_cache

from podsim.chip import Chip
from podsim.chip.tiles import ceil_div
from podsim.workloads.transformer.kernels import BF16
from podsim.workloads.transformer.model_step import TransformerBlock
from podsim.workloads.transformer.training.activations import ACTIVATIONS
from podsim.workloads.transformer.training.costs import Pass
from podsim.workloads.transformer.training.job import SHARED_OVER, TrainingJob
from podsim.workloads.transformer.training.schedule import PipelineSchedule

LOGIT_BYTES = 2 * BF16  # A logit and its gradient.
_ALL, _UP = frozenset(ACTIVATIONS), frozenset(["up"])


def memory(job: TrainingJob) -> dict[str, int]:
    """The bytes on the fullest device, by what they hold."""
    kinds, chunks = _chunks(job.blocks, job.schedule.stages, job.schedule.virtual_stages)
    stages = job.schedule.stages
    kept = [job.activation_bytes(job.kept, block) for block in kinds]
    in_layer = max((_in_layer(job, block) for block in kinds), key=sum)

    def on_stage(stage: int) -> dict[str, int]:
        own = job.own_parameters(stage)
        a_pass = max(sum(kept[kind] * count for kind, count in chunk) for chunk in chunks[stage::stages])
        gathered, working = (
            max(in_layer, _at_head(job, in_layer[0] // 2), key=sum) if stage == stages - 1 else in_layer
        )
        return {
            "weights and optimiser state": job.state_bytes * own,
            "gradients": BF16 * own,
            "gathered weights": gathered,
            "kept activations": job.schedule.in_flight(stage) * a_pass,
            "working activations": working,
        }

    return max(map(on_stage, range(stages)), key=lambda sizes: sum(sizes.values()))


def host_bytes(job: TrainingJob, chip: Chip) -> int:
    """What the fullest host holds of offloaded activations."""
    if not job.offloaded:
        return 0
    kinds, chunks = _chunks(job.blocks, job.schedule.stages, job.schedule.virtual_stages)
    sizes = [job.activation_bytes(_sent_to_host(job, block), block) for block in kinds]
    a_pass = max(sum(sizes[kind] * count for kind, count in chunk) for chunk in chunks)
    return min(chip.host.chips * chip.devices, math.prod(job.layout)) * job.schedule.in_flight(0) * a_pass


def _sent_to_host(job: TrainingJob, block: TransformerBlock) -> frozenset[str]:
    """What no gradient needs is not stored."""
    needed = Pass("recompute", job.offloaded, again=True)
    return (needed if block.layer.experts else needed.in_dense_parts(block.layer)).made


def _in_layer(job: TrainingJob, block: TransformerBlock) -> tuple[int, int]:
    """The gathered weights of two layers, and the activations that one works on."""
    gathered, layout = job.gathered_weights(block.layer), job.layout
    # A gradient takes the place of the array that it is made from, so only one more is ever needed.
    working = job.activation_bytes(_ALL - job.kept, block) + job.activation_bytes(_UP, block)
    if layout.context > 1 and job.settings.context_attention != "ring":
        working += (layout.context - 1) * job.activation_bytes(frozenset("kv"), block)
    if block.layer.experts:
        working += 2 * BF16 * job.ring_tokens * job.split(job.model.hidden)  # With their results.
    return round(2 * job.gathered_bytes * gathered), working


def _at_head(job: TrainingJob, a_layer: int) -> tuple[int, int]:
    """The gathered weights of the head and of the layer after it, and one tile of the logits."""
    head = BF16 * job.split(job.model.head_parameters) if job.layout.size(*SHARED_OVER) > 1 else 0
    logits = ceil_div(job.tokens, job.settings.vocab_tiles) * job.split(job.model.vocab)
    return a_layer + head, LOGIT_BYTES * logits


@lru_cache(maxsize=256)
def _chunks(
    blocks: tuple[TransformerBlock, ...], stages: int, virtual_stages: int
) -> tuple[list[TransformerBlock], list[list[tuple[int, int]]]]:
    """The distinct blocks, and for each chunk the places of its own among them, with their counts."""
    kinds = {block: kind for kind, block in enumerate(dict.fromkeys(blocks))}
    ranges = PipelineSchedule(stages, 1, virtual_stages).layer_ranges(len(blocks))
    return list(kinds), [list(Counter(kinds[blocks[at]] for at in layers).items()) for layers in ranges]
