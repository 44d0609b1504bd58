"""A whole training step: its microbatches in turn or through a pipeline, and then the optimiser."""

from collections import Counter, defaultdict
from functools import cache, partial
from itertools import zip_longest

from podsim.program import Program, Repeat
from podsim.workloads.transformer.kernels import BF16
from podsim.workloads.transformer.mesh import Mesh
from podsim.workloads.transformer.model_step import TransformerBlock
from podsim.workloads.transformer.rounds import LayerRound, in_a_row, rolled
from podsim.workloads.transformer.training.job import TrainingJob
from podsim.workloads.transformer.training.passes import Part, Passes
from podsim.workloads.transformer.training.schedule import Tick


def lower(mesh: Mesh, job: TrainingJob) -> Program:
    passes = Passes(mesh, job)
    body = Pipeline(mesh, job).program() if job.layout.pipeline > 1 else _accumulated(passes)
    return body + _update(passes)


def outline(passes: Passes) -> Program:
    """A program that is no slower than the step, and is quick to make however long its pipeline is.

    Wherever stages work side by side, it has only the heaviest one's part.
    """
    job, mesh, chunks = passes.job, passes.mesh, _chunks(passes.job)
    if job.layout.pipeline == 1:
        return _accumulated(passes) + _update(passes)
    weight = cache(partial(_weight, job))
    runs = Counter[tuple[tuple[Part, ...], bool, bool]]()
    for (at_work, backward), times in job.schedule.half_ticks().items():
        rows = zip_longest(*(_parts(chunks, chunk, backward) for chunk in at_work))
        parts = tuple(filter(None, (max(row, key=weight) for row in rows)))
        # A chip's own stages need no link to send to each other.
        sends = len(_senders(chunks, at_work, backward)) >= mesh.per_chip
        runs[parts, backward, sends] += times
    one_way = cache(lambda part, backward: (passes.backward if backward else passes.forward)(part, False))
    onward = mesh.round_the_ring(job.stream_bytes, "pipeline", "between stages")
    ticks = [
        Repeat(times, in_a_row([one_way(part, backward) for part in parts], mesh.context) + onward * sends)
        for (parts, backward, sends), times in runs.items()
    ]
    return (*ticks, *_update(passes))


def _chunks(job: TrainingJob) -> list[tuple[TransformerBlock, ...]]:
    """With its heaviest layers first, a stage is at the same kind of layer as the others if it can be."""
    return [
        tuple(sorted(job.blocks[layers.start : layers.stop], key=lambda block: -_weight(job, block)))
        for layers in job.schedule.layer_ranges(len(job.blocks))
    ]


def _weight(job: TrainingJob, part: Part | None) -> float:
    """About how much work it is."""
    if isinstance(part, TransformerBlock):
        return part.layer.active_weights + part.layer.attention.products(job.settings.sequence_length)
    return job.model.head_parameters if part == "head" else bool(part)


def _parts(chunks: list[tuple[TransformerBlock, ...]], chunk: int, backward: bool) -> list[Part | None]:
    embedding: Part | None = "embedding" if chunk == 0 else None
    if backward:
        return [*chunks[chunk], embedding]
    return [embedding, *chunks[chunk], "head" if chunk == len(chunks) - 1 else None]


def _senders(
    chunks: list[tuple[TransformerBlock, ...]], at_work: tuple[int, ...], backward: bool
) -> list[int]:
    """The chunks whose results go on to another."""
    return [chunk for chunk in at_work if chunk != (0 if backward else len(chunks) - 1)]


def _accumulated(passes: Passes) -> Program:
    """Gradients are added up along the data axis only with the last microbatch."""
    job = passes.job
    forward, backward = cache(passes.forward), cache(passes.backward)

    def microbatch(with_sums: bool) -> Program:
        parts: list[Part] = ["embedding", *job.blocks]
        there = [forward(part, with_sums) for part in (*parts, "head")]
        back = [backward(part, with_sums) for part in reversed(parts)]
        return in_a_row(there + back, passes.mesh.context)

    earlier = job.schedule.microbatches - 1
    return ((Repeat(earlier, microbatch(False)),) if earlier else ()) + microbatch(True)


def _update(passes: Passes) -> Program:
    """A pipeline adds up its gradients along the data axis at the end. The largest stage sets the time."""
    job, mesh = passes.job, passes.mesh
    own = max(map(job.own_parameters, range(job.layout.pipeline)))
    unsummed = BF16 * own if job.layout.pipeline > 1 else 0
    sums = mesh.collective("all_reduce", unsummed, ["data"], "gradient sums")
    return sums + mesh.work("optimiser", "elementwise", passes.costs.optimiser(own))


class Pipeline:
    """The stages go through their layers in step, so those at equal layers share their operations."""

    def __init__(self, mesh: Mesh, job: TrainingJob) -> None:
        self.mesh, self.job, self.stages = mesh, job, job.layout.pipeline
        self.chunks = _chunks(job)
        # Equal parts must be one object, or they would not be rolled into loops.
        self.half_tick = cache(self._half_tick)
        self.round = cache(self._round)
        self.shared = cache(self._shared)

    def program(self) -> Program:
        return rolled(self.job.schedule.ticks(), self._tick)

    def _tick(self, tick: Tick) -> Program:
        return self.half_tick(tick.forward, False) + self.half_tick(tick.backward, True)

    def _half_tick(self, chunks: tuple[int, ...], backward: bool) -> Program:
        """Some chunks' passes, side by side, and then their results on the way to the next stages."""
        job, context = self.job, self.mesh.context
        stages = tuple(chunk % self.stages for chunk in chunks)
        rows = zip_longest(*(_parts(self.chunks, chunk, backward) for chunk in chunks))
        rounds = [self.round(stages, parts, backward) for parts in rows]
        senders = [chunk % self.stages for chunk in _senders(self.chunks, chunks, backward)]
        shift, name = (-1, "backward") if backward else (1, "forward")
        sends = self.mesh.between_stages(job.stream_bytes, senders, shift, f"{name} between stages")
        return in_a_row(rounds, context) + (sends and (*sends, context.barrier()))

    def _round(self, stages: tuple[int, ...], parts: tuple[Part | None, ...], backward: bool) -> LayerRound:
        """Stages that have a chip's two devices between them work apart from those that have just one."""
        corners = self.mesh.grid.reshape(self.stages, -1)[list(stages), 0].tolist()
        devices, alike = Counter(zip(corners, parts, strict=True)), defaultdict(list)
        for stage, corner, part in zip(stages, corners, parts, strict=True):
            if part:
                alike[part, devices[corner, part]].append(stage)
        return LayerRound.side_by_side(
            [self.shared(part, tuple(own), backward) for (part, _), own in alike.items()]
        )

    def _shared(self, part: Part, stages: tuple[int, ...], backward: bool) -> LayerRound:
        passes = Passes(self.mesh.stages(stages), self.job)
        return passes.backward(part, False) if backward else passes.forward(part, False)
