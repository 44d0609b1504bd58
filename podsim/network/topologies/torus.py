"""The family of tori and meshes: grids whose axes may wrap, with or without a twist."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

from podsim.arrays import Bools, Ints
from podsim.inputs.errors import InputError, brief
from podsim.inputs.schema import Count
from podsim.network.topology import SLICE, Topology, Transform
from podsim.network.wiring import Wiring

AXES = ("x", "y", "z", "w", "v", "u")

SHAPE_PATTERN = r"\d{1,9}(?:\s*[x×*]\s*\d{1,9})*"


@dataclass(frozen=True, eq=False, repr=False)
class Torus(Topology):
    """Ranks are row-major. Port `2 * axis` of a chip leads up that axis, and port `2 * axis + 1` down it.

    >>> torus = Torus((4, 4), wrap=(True, True))
    >>> torus.neighbours[0].tolist()
    [4, 12, 1, 3]
    """

    shape: tuple[int, ...]
    wrap: tuple[bool, ...]
    twist: bool = False

    default_routing = "dimension_order"

    def __post_init__(self) -> None:
        super().__post_init__()
        # On an axis of 1 or 2, a wrap link would join chips that are joined already.
        wrap = tuple(wraps and size > 2 for wraps, size in zip(self.wrap, self.shape, strict=True))
        object.__setattr__(self, "wrap", wrap)
        if self.twist and not (can_twist(self.shape) and all(wrap)):
            raise InputError(
                f"{show_shape(self.shape)} cannot be twisted; that needs wrap on every axis and a shape "
                "k x 2k, such as 4x8, or else k x k x 2k or k x 2k x 2k with k a multiple of 4, such as 4x4x8"
            )

    @property
    def axes(self) -> tuple[str, ...]:
        return AXES[: len(self.shape)]

    @property
    def kinds(self) -> tuple[str, ...]:
        return self.axes

    @property
    def slice_axes(self) -> dict[str, int]:
        return dict(zip(AXES, self.shape, strict=False))

    @property
    def slice_name(self) -> str:
        wrapped = [axis for axis in self.axes if self.is_ring(axis)]
        if len(self.shape) == 1:
            return f"{'ring' if wrapped else 'line'} of {self.shape[0]}"
        if not wrapped:
            kind = "mesh"
        elif any(size > 2 and not wraps for wraps, size in zip(self.wrap, self.shape, strict=True)):
            kind = f"mesh wrapped on {', '.join(wrapped)}"
        else:
            kind = "twisted torus" if self.twist else "torus"
        return f"{show_shape(self.shape)} {kind}"

    def is_ring(self, axis: str) -> bool:
        return axis == SLICE or self.wrap[AXES.index(axis)]

    @cached_property
    def laps(self) -> Ints:
        """For each axis, the move that crosses its wrap link once and ends where it began."""
        laps = np.diag(np.array(self.shape) * self.wrap)
        if self.twist:
            short = np.array(self.shape) == min(self.shape)
            laps[np.ix_(short, ~short)] = -min(self.shape)
        return laps

    @cached_property
    def neighbours(self) -> Ints:
        """The chip that each port leads to, as [rank, port], or -1 at the edge of a mesh."""
        neighbours = self._cyclic_neighbours.copy()
        neighbours[self._at_edge & ~np.repeat(self.wrap, 2)] = -1
        return neighbours

    @cached_property
    def _cyclic_neighbours(self) -> Ints:
        """`neighbours` as it would be if every axis wrapped."""
        ranks = np.arange(self.chips).reshape(self.slices, *self.shape)
        ports = np.empty((*ranks.shape, 2 * len(self.shape)), np.int64)
        for axis, size in enumerate(self.shape):
            for port, step, edge in ((2 * axis, 1, -1), (2 * axis + 1, -1, 0)):
                ports[..., port] = ranks.take(np.arange(step, size + step) % size, axis + 1)
                if self.twist:
                    face = np.moveaxis(ports[..., port], axis + 1, 0)[edge]
                    face[...] = np.roll(face, (0, *np.delete(self.laps[axis], axis)), range(face.ndim))
        return ports.reshape(self.chips, -1)

    @cached_property
    def _at_edge(self) -> Bools:
        """Whether each port faces out of the grid, as [rank, port]."""
        edges = [edge for size in self.shape for edge in (size - 1, 0)]
        return np.asarray(np.repeat(self.coordinates, 2, axis=1) == edges)

    def healthy_wiring(self) -> Wiring:
        chips, ports = self.neighbours.shape
        target = self.neighbours.ravel()
        port = np.arange(ports, dtype=np.int8)[None].repeat(chips, axis=0).ravel()
        kind, (bandwidth, latency) = port >> 1, self.kind_speeds
        return Wiring(
            chips,
            self.kinds,
            source=np.arange(chips).repeat(ports),
            target=target,
            kind=kind,
            bandwidth=np.where(target >= 0, np.tile(bandwidth.repeat(2), chips), 0.0),
            latency=np.tile(latency.repeat(2), chips),
            direction=1 - 2 * (port & 1),
            wraps=self._at_edge.ravel() & (target >= 0),
        )

    def hops(self, sources: Ints | int, targets: Ints) -> Ints:
        gaps = self.coordinates[targets] - self.coordinates[sources]
        if self.twist:
            moves, counts = self.shortest_moves(gaps)
            lengths = abs(moves[np.cumsum(counts) - 1])
        else:
            lengths = np.where(self.wrap, np.minimum(abs(gaps), self.shape - abs(gaps)), abs(gaps))
        hops: Ints = lengths.sum(axis=1)
        return hops

    def shortest_moves(self, gaps: Ints) -> tuple[Ints, Ints]:
        """The signed hops along each axis that cover each of `gaps` (differences of coordinates) soonest.

        Returns all the moves, gap by gap, and how many each gap has. A plain torus has two where there
        is a tie: all its tied axes up, and all of them down. That splits every tie evenly.
        """
        if self.twist:
            return self._twisted_moves(gaps)
        sizes, wrap = np.array(self.shape), np.array(self.wrap)
        down = np.where(wrap, (gaps + sizes // 2) % sizes - sizes // 2, gaps)
        tied = wrap & (2 * down == -sizes)
        counts = 1 + tied.any(axis=1)
        moves = down.repeat(counts, axis=0)
        moves[counts.cumsum() - counts] = np.where(tied, -down, down)
        return moves, counts

    def _twisted_moves(self, gaps: Ints) -> tuple[Ints, Ints]:
        # A lap of a short axis also moves along the long ones, which may then need a second lap.
        counts = [range(-1, 2) if size == min(self.shape) else range(-2, 3) for size in self.shape]
        laps = np.array(list(itertools.product(*counts))) @ self.laps
        hops = sum(abs(gaps[:, None, axis] + laps[:, axis]) for axis in range(len(self.shape)))
        shortest = np.equal(hops, np.min(hops, axis=1, keepdims=True))
        gap, lap = np.nonzero(shortest)
        return gaps[gap] + laps[lap], shortest.sum(axis=1)

    def joined_rings(self, lines: Ints, members: Ints) -> Ints:
        """The wrap links of a twisted axis lead two lines into each other."""
        if not self.twist:
            return lines
        ranks = members[:, lines]
        for ahead in self.neighbours.T[::2]:
            if (ahead[ranks[..., :-1]] == ranks[..., 1:]).all():
                line_at = {rank: line for line, rank in enumerate(ranks[0, :, 0].tolist())}
                following = np.array([line_at.get(rank, -1) for rank in ahead[ranks[0, :, -1]].tolist()])
                leads = np.flatnonzero(following > np.arange(len(lines)))
                if 2 * len(leads) == len(lines) and (ahead[ranks[..., -1]] == ranks[:, following, 0]).all():
                    return np.hstack([lines[leads], lines[following[leads]]])
        return lines

    def transforms(self) -> list[Iterator[Transform]]:
        across_slices = (np.arange(self.chips) + self.slice_chips) % self.chips
        return [*map(self._transforms_along, range(len(self.shape))), _shifts(across_slices, self.slices)]

    def _transforms_along(self, axis: int) -> Iterator[Transform]:
        """On an axis without wrap, a shift keeps only traffic that it does not carry over the edge."""
        side = self.shape[axis]
        yield from _shifts(self._cyclic_neighbours[:, 2 * axis], max(self.shape) if self.twist else side)
        # The middle chip of an odd side would be its own image, and so in a smaller class than the others.
        if not self.wrap[axis] and side % 2 == 0:
            ranks = np.arange(self.chips).reshape(self.slices, *self.shape)
            yield Transform(np.flip(ranks, axis + 1).ravel(), order=2, reversed_axes=1 << axis)

    def offsets(self, sources: Ints, targets: Ints, reversed_axes: Ints | int = 0) -> Ints:
        gaps = [along[targets] - along[sources] for along in self.coordinates.T]
        if np.any(reversed_axes):
            gaps = [np.where(reversed_axes >> axis & 1, -gap, gap) for axis, gap in enumerate(gaps)]
        # Short axes come first, as a lap of a twisted one moves along the long ones.
        for axis in sorted(range(len(self.shape)), key=self.shape.__getitem__):
            laps = gaps[axis] // self.shape[axis]
            for moved in np.flatnonzero(self.laps[axis]):
                gaps[moved] -= laps * self.laps[axis, moved]
        code = (targets // self.slice_chips - sources // self.slice_chips) % self.slices
        for gap, size in zip(gaps, self.shape, strict=True):
            code = code * (2 * size) + gap + size
        return code


def _shifts(unit: Ints, order: int) -> Iterator[Transform]:
    """The repeats of a shift by one place that divide its `order`, the shortest first."""
    ranks = unit
    for count in range(1, order // 2 + 1):
        if order % count == 0:
            yield Transform(ranks, order // count)
        ranks = unit[ranks]


def as_torus(topology: Topology, purpose: str) -> Torus:
    """`topology`, for a `purpose` that needs a grid."""
    if not isinstance(topology, Torus):
        raise InputError(f"{purpose} needs a torus or a mesh, and {topology} is neither")
    return topology


def can_twist(shape: Sequence[int]) -> bool:
    """Whether `shape` is k x 2k, or else k x k x 2k or k x 2k x 2k with k a multiple of 4, in any order."""
    short = min(shape)
    return set(shape) == {short, 2 * short} and {2: short > 2, 3: short % 4 == 0}.get(len(shape), False)


def show_shape(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


def _sides(value: Any) -> Any:
    """From a shape as users write it, such as 4x4x8."""
    if not isinstance(value, str):
        sides = list(value) if isinstance(value, list | tuple) else [value]
    elif re.fullmatch(SHAPE_PATTERN, value.strip().lower()):
        sides = [int(side) for side in re.findall(r"\d+", value)]
    else:
        sides = []
    if not 1 <= len(sides) <= len(AXES) or 0 in sides:
        raise InputError(f"{brief(value)} is not a shape; write one to six sides of 1 or more, as in 4x4x8")
    return sides


Shape = Annotated[tuple[Count, ...], BeforeValidator(_sides, json_schema_input_type=str | int | list[int])]
