"""Lower bounds on a training step's time that need only one layer of each kind."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from podsim.program import Program
from podsim.workloads.transformer.kernels import BF16
from podsim.workloads.transformer.layouts.timing import least_time
from podsim.workloads.transformer.model_step import TransformerBlock
from podsim.workloads.transformer.models.architecture import Layer
from podsim.workloads.transformer.training.costs import Pass
from podsim.workloads.transformer.training.job import EXPERTS_OVER, SHARED_OVER
from podsim.workloads.transformer.training.passes import Passes

T = TypeVar("T")


@dataclass(frozen=True)
class SketchedPasses(Passes):
    """Passes on a `Sketch`. Most options of a step differ only between its layers, so they share `known`."""

    known: dict[Hashable, Any]

    def floor(self, free: tuple[str, ...] = ()) -> float:
        """The time for one microbatch to go through all the layers, or for what moves beside them.

        Transfers along the axes `free` are left out.
        """
        job = self.job
        is_sharded = job.layout.fsdp > 1
        key = self._dense_key, self._experts_key, job.recomputed, job.offloaded, is_sharded, free
        # More sharding may bring more links, so the weights count only once there is some.
        weights = self._shared(job.layout, self._weights) if is_sharded else 0
        return float(max(self._shared(key, self._layers, free), weights))

    def _layers(self, free: tuple[str, ...]) -> float:
        return sum(count * self._both_ways(block, free) for block, count in Counter(self.job.blocks).items())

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

    def _dense(self, whole: Layer, way: Pass) -> tuple[Program, Program]:
        has_keys = way.backward and "attention" in self.job.recomputed  # They are then gathered already.
        return self._shared((self._dense_key, whole, way, has_keys), super()._dense, whole, way)

    def _experts(self, block: TransformerBlock, way: Pass) -> Program:
        return self._shared((self._experts_key, block, way), super()._experts, block, way)

    def _shared(self, key: Hashable, make: Callable[..., T], *arguments: Any) -> T:
        if key not in self.known:
            self.known[key] = make(*arguments)
        return cast(T, self.known[key])

    @property
    def _dense_key(self) -> Hashable:
        """All that `_dense` depends on, of what options differ in."""
        job = self.job
        return job.sequences, job.layout.context, job.layout.tensor, job.settings.context_attention

    @property
    def _experts_key(self) -> Hashable:
        """The same for `_experts`. Only slots, which are counted for each sequence, set tokens apart."""
        job, settings = self.job, self.job.settings
        tokens = job.tokens, job.sequences if settings.capacity_factor else None
        return tokens, job.layout.expert, job.layout.tensor, settings.dispatch, settings.expert_chunks
