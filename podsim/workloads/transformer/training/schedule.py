"""The order in which a pipeline's stages take microbatches.

The stages run in step, as they do when one program is compiled for them all. In each tick, some take a
microbatch forward through one of their chunks of layers, and then some take one backward.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

MAX_MICROBATCHES = 4096
Order = Literal["gpipe", "1f1b", "interleaved"]


class Tick(NamedTuple):
    """The chunks at work in each half. Chunk c is on stage c modulo the number of stages."""

    forward: tuple[int, ...]
    backward: tuple[int, ...]


@dataclass(frozen=True)
class PipelineSchedule:
    stages: int = 1
    microbatches: int = 1
    virtual_stages: int = 1
    """The chunks on each stage."""
    order: Order = "1f1b"

    @property
    def chunks(self) -> int:
        return self.stages * self.virtual_stages

    @property
    def turns(self) -> int:
        """The passes that each stage makes in one direction."""
        return self.microbatches * self.virtual_stages

    @property
    def span(self) -> int:
        """The ticks that one direction lasts."""
        return self.turns + self.stages - 1

    @property
    def idle_share(self) -> float:
        return 1 - self.turns / self.span

    def ticks(self) -> list[Tick]:
        """
        >>> [tuple(tick) for tick in PipelineSchedule(stages=2, microbatches=2).ticks()]
        [((0,), ()), ((0, 1), (1,)), ((1,), (0, 1)), ((), (0,))]
        """
        last = self.chunks - 1
        return [
            Tick(self._at(tick), tuple(last - chunk for chunk in reversed(self._at(tick - self._delay))))
            for tick in range(self._delay + self.span)
        ]

    def half_ticks(self) -> Counter[tuple[tuple[int, ...], bool]]:
        """How often each set of chunks is at work, going forward (False) or backward (True)."""
        return Counter((half, bool(way)) for tick in self.ticks() for way, half in enumerate(tick) if half)

    def in_flight(self, stage: int) -> int:
        """The most forward passes whose activations a stage holds at once."""
        return min(self.turns, self._delay + self.stages - 2 * stage)

    def layer_ranges(self, layers: int) -> list[range]:
        """Each chunk's layers. The earliest take any that are left over, as the last has the head."""
        each, rest = divmod(layers, self.chunks)
        starts = [chunk * each + min(chunk, rest) for chunk in range(self.chunks + 1)]
        return list(map(range, starts, starts[1:]))

    @cached_property
    def _delay(self) -> int:
        """The tick of the first backward pass: at once, or in GPipe after all the forward ones."""
        return self.span - 1 if self.order == "gpipe" else self.chunks - 1

    def _at(self, tick: int) -> tuple[int, ...]:
        """The chunks that go forward in a tick. Microbatches go round in groups of one for each stage."""
        stages = range(max(0, tick - self.turns + 1), min(self.stages, tick + 1))
        return tuple(
            stage + self.stages * ((tick - stage) // self.stages % self.virtual_stages) for stage in stages
        )
