"""The step `traffic`: BookSim's synthetic patterns, at a given load."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from podsim.arrays import Ints
from podsim.inputs.errors import InputError, at
from podsim.inputs.schema import Bytes, Number, Seconds, Word
from podsim.program import Program
from podsim.program.transfers import Injection
from podsim.steps.base import BaseStep, Chips, ranks_of
from podsim.steps.context import Context

MAX_LOAD = 64

PatternName = Literal[
    "uniform", "transpose", "bitcomp", "bitrev", "shuffle", "tornado", "neighbor", "randperm", "hotspot"
]


class Synthetic(BaseStep):
    """For `duration`, each chip injects messages of `size` bytes. `load` is a share of one link's rate."""

    pattern: Annotated[PatternName, Word] = "uniform"
    """Where a chip sends, as in BookSim. `uniform`: any chip, itself included. `transpose`: its rank with the
    two halves swapped. `bitcomp`, `bitrev`, `shuffle`: its rank's bits complemented, reversed, or turned left
    by one. `tornado`: just under half-way round each axis. `neighbor`: one step along each. `randperm`: a
    permutation drawn from the seed. `hotspot`: one of `hotspots`."""
    load: Annotated[Number, Field(gt=0, le=MAX_LOAD)]
    """What each chip injects, as a share of the fastest link that leaves a chip."""
    size: Annotated[Bytes, Field(gt=0)] = 4096
    """Of each message."""
    duration: Annotated[Seconds, Field(gt=0)]
    """How long chips inject for. The step ends when its last message has arrived."""
    warm_up: Seconds | None = None
    """The first part of the duration, which the figures leave out. By default a quarter."""
    hotspots: Chips | None = None
    """The targets of `pattern: hotspot`. By default chip 0."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.hotspots and self.pattern != "hotspot":
            raise InputError(f"{self.pattern} traffic has none; set `pattern: hotspot`", "hotspots")
        if (self.warm_up or 0) >= self.duration:
            raise InputError("that leaves nothing to measure; make it shorter than `duration`", "warm_up")
        return self

    def lower(self, context: Context, name: str) -> Program:
        warm_up = self.duration / 4 if self.warm_up is None else self.warm_up
        ranks, targets = np.sort(context.ranks), self.targets(context)
        injection = Injection(
            name=name,
            kind="traffic",
            chips=context.chips,
            place=context.place,
            service=context.service,
            detail={"pattern": self.pattern},
            ranks=ranks,
            targets=targets,
            size=self.size,
            load=self.load,
            duration=self.duration,
            warm_up=warm_up,
            seed=(context.seed, *repr(context.place).encode()),
        )
        return (injection,)

    def targets(self, context: Context) -> Ints:
        """The ranks among which each chip chooses evenly, as [chip, choice]. One row may serve for all."""
        ranks = np.sort(context.ranks)
        if len(ranks) == 1:
            raise InputError("one chip has none to send to; use more chips")
        if self.pattern == "uniform":
            return ranks[None]
        if self.pattern == "hotspot":
            with at("hotspots"):
                hot = ranks_of(self.hotspots, context.topology) if self.hotspots else ranks[:1]
                return context.limited_to(hot).ranks[None]
        own = context.placement.own_topology
        sides = list(own.slice_axes.values()) if context.has_all_chips and own.slices == 1 else [len(ranks)]
        with at("pattern"):
            targets = ranks[_permutation(self.pattern, sides, context.seed)]
            if (targets == ranks).all():
                raise InputError(f"here {self.pattern} sends every chip to itself; use more chips")
        return targets[:, None]


def _permutation(pattern: str, sides: list[int], seed: int) -> Ints:
    """Each place's target."""
    places = np.arange(np.prod(sides)).reshape(sides)
    count, axes = places.size, range(len(sides))
    match pattern:
        case "randperm":
            return np.random.default_rng(seed).permutation(count)
        case "bitcomp":
            return places.ravel()[::-1]
        case "neighbor":
            return np.roll(places, -1, axes).ravel()
        case "tornado":
            return np.roll(places, [1 - (side + 1) // 2 for side in sides], axes).ravel()
        case "transpose" if (side := round(count**0.5)) ** 2 == count:
            return places.reshape(side, side).T.ravel()
        case "bitrev" if count.bit_count() == 1:
            return places.reshape([2] * (count.bit_length() - 1)).T.ravel()
        case "shuffle" if count.bit_count() == 1:
            return places.reshape(-1, 2).T.ravel()
    needed = "a square number" if pattern == "transpose" else "a power of two"
    raise InputError(
        f"{pattern} needs {needed} of chips, and there are {count:,}; use another pattern or pod"
    )
