"""Lower bounds on a training step's time that need only one layer of each kind."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from podsim.program import Program
from podsim.workloads.transformer.kernels import BF16
from podsim.workloads.transformer.layouts.timing import least_time
from podsim.workloads.transformer.model_step import TransformerBlock
from podsim.workloads.transformer.training.costs import Pass
from podsim.workloads.transformer.training.job import EXPERTS_OVER, SHARED_OVER
from podsim.workloads.transformer.training.passes import Passes


@dataclass(frozen=True)
class SketchedPasses(Passes):
    """Passes on a `Sketch`. Most options of a step differ only between its layers, so they share `known`."""

    known: dict[Hashable, Any]

    def floor(self, free: tuple[str, ...] = ()) -> float:
        """The time for one microbatch to go through all the layers, or for what moves beside them.

        Transfers along the axes `free` are left out.
        """
        job = self.job
        key = self._key, job.recomputed, job.offloaded, job.layout.fsdp > 1, job.layout.pipeline > 1, free
        if key not in self.known:
            self.known[key] = sum(
                count * self._both_ways(block, free) for block, count in Counter(job.blocks).items()
            )
        if job.layout not in self.known:
            # More sharding may bring more links, so the weights count only once there is some.
            self.known[job.layout] = self._weights() if job.layout.fsdp > 1 else 0
        return float(max(self.known[key], self.known[job.layout]))

    def _both_ways(self, block: TransformerBlock, free: tuple[str, ...]) -> float:
        topology = self.mesh.context.topology
        offload = least_time(self._offload(block), topology)
        return sum(max(offload, least_time(way(block), topology, free)) for way in (self._there, self._back))

    def _weights(self) -> float:
        """They are gathered twice, and their gradients are scattered once, all on the same links."""
        job, seconds = self.job, 0.0
        for kind, over in enumerate([SHARED_OVER, EXPERTS_OVER]):
            weights = sum(count * job.weights(layer)[kind] for layer, count in job.model.kinds.items())
            size = weights * (2 * job.gathered_bytes + BF16)
            moves = self.mesh.collective("all_gather", size, over, "weights")
            seconds = max(seconds, least_time(moves, self.mesh.context.topology))
        return seconds

    def _layer(self, block: TransformerBlock, way: Pass) -> Program:
        has_keys = way.backward and "attention" in self.job.recomputed  # They are then gathered already.
        if (key := (self._key, block, way, has_keys)) not in self.known:
            self.known[key] = super()._layer(block, way)
        program: Program = self.known[key]
        return program

    @property
    def _key(self) -> Hashable:
        """All that a pass through a layer depends on, of what options differ in."""
        job, settings, layout = self.job, self.job.settings, self.job.layout
        ways = settings.context_attention, settings.dispatch, settings.expert_chunks
        return job.sequences, layout.expert, layout.context, layout.tensor, ways
