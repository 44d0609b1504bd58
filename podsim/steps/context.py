"""The pod that a step is lowered for, and the makers of its transfers."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar, get_args

import numpy as np
from numpy.typing import ArrayLike

from podsim.arrays import Ints
from podsim.chip import Chip, Cost
from podsim.collectives import AnyKind
from podsim.collectives.catalogue import AlgorithmChoice, MscclFile, chosen
from podsim.collectives.patterns.lookup import Patterns
from podsim.inputs.errors import InputError, Key, brief, suggest
from podsim.inputs.units import show_size
from podsim.network import Topology
from podsim.network.placement.placing import Placement
from podsim.network.ranks import check_distinct, show_ranks
from podsim.program import (
    Barrier,
    Collective,
    Exchange,
    Groups,
    Matrix,
    Permutation,
    Transfer,
    Work,
)
from podsim.program.transfers import even_shares
from podsim.service import ORDINARY, Service
from podsim.steps.devices import ChipGroups, merged_messages, within_chip_seconds

KINDS = get_args(AnyKind)

T = TypeVar("T")

MAX_BYTES = 10**14  # For one chip in one operation. Sums over a pod's links then fit 64 bits.


@dataclass(frozen=True)
class Context:
    """What a step needs to know to lower itself. It hands out equal groups and matrices as the same ones.

    Where ranks repeat in a group or a permutation, each stands for one of that chip's devices, and sizes
    are one device's. A collective that then leaves no chip is `Work`, and no `Transfer`.
    """

    placement: Placement
    seed: int = 0
    chips: Ints | None = None
    """The ranks that the step is limited to, or None for all."""
    match_equal: bool = False
    """Whether equal transfers are one and the same, as they must be when chips run programs of their own."""
    place: tuple[Key, ...] = ()
    """Where the step is in the scenario."""
    known: dict[Hashable, Any] = field(default_factory=dict)
    service: Service = ORDINARY
    """The priority and the weight of the step's transfers."""

    @property
    def topology(self) -> Topology:
        return self.placement.topology

    @property
    def patterns(self) -> Patterns:
        """What transfers send on this network, for a step that weighs their costs. The run shares them."""
        return self._once(Patterns, lambda: Patterns(self.topology))

    @property
    def chip(self) -> Chip:
        if self.topology.chip is None:
            raise InputError("this step needs a chip's figures; name one in the topology, as in `chip: v5p`")
        return self.topology.chip

    @property
    def ranks(self) -> Ints:
        """The step's chips, listed."""
        return np.arange(self.topology.chips) if self.chips is None else self.chips

    @property
    def has_all_chips(self) -> bool:
        """Whether it has the whole pod or, in a job, all the job's chips."""
        return self.chips is (self.placement.subpod and self.placement.subpod.ranks)

    @property
    def places(self) -> Ints:
        """The chip at each place on the axes or, if the step has only some of their chips, those."""
        if not self.has_all_chips:
            return self.ranks
        return self.placement.taking(self.placement.alone()).grid

    def alone(self) -> Self:
        """The context that a job's steps would have if its chips were the whole pod."""
        return type(self)(self.placement.alone(), self.seed) if self.placement.subpod else self

    def interned(self, matrix: Matrix) -> Matrix:
        """The first matrix seen with these values. All-to-alls of one matrix object share their traffic."""
        parts = [matrix] if isinstance(matrix, np.ndarray) else [matrix.data, matrix.indices, matrix.indptr]
        return self._once((matrix.shape, *(part.tobytes() for part in parts)), lambda: matrix)

    def kept(self, matrix: Matrix) -> Matrix:
        """`matrix`, interned only where equal transfers must match, as its key is a whole copy of it."""
        return self.interned(matrix) if self.match_equal else matrix

    def at(self, *keys: Key) -> Self:
        """The context of what lies under `keys`."""
        return replace(self, place=(*self.place, *keys))

    def limited_to(self, ranks: Ints) -> Self:
        check_distinct(ranks)
        if self.chips is not None and len(outside := np.setdiff1d(ranks, self.chips)):
            if self.has_all_chips:
                raise InputError(
                    f"this job has {show_ranks(self.chips)}, and not {show_ranks(outside)}; give ranks in "
                    "the pod. Steps that send to each other belong in one job, each with its own `chips`"
                )
            raise InputError(f"the enclosing step leaves out {show_ranks(outside)}; list only its chips")
        return replace(self, chips=ranks)

    def group(self, over: Sequence[str] | None = None) -> Groups:
        """The step's chips, split into groups along the axes `over`, or else as one group."""
        over = [over] if isinstance(over, str) else over
        if over is None and self.chips is not None:
            return self.group_of(self.chips[None], show_ranks(self.chips, most=2))
        if over is None:
            return self.group_of(Placement.physical(self.topology).grid[None], "all")
        grid = self.placement.groups(over)
        if self.chips is not None:
            inside = np.isin(grid, self.chips).reshape(len(grid), -1)
            counts = inside.sum(axis=1)
            if len(np.unique(counts[counts > 0])) > 1:
                raise InputError(
                    f"`chips` holds groups of unequal size along {list(over)}; use one step for each"
                )
            whole = counts.max() == inside.shape[1]
            grid = grid[counts > 0] if whole else grid.reshape(inside.shape)[inside].reshape(-1, counts.max())
        return self.group_along(grid, self.placement.named(over))

    def group_along(self, grid: Ints, axes: Sequence[str]) -> Groups:
        """The groups whose ranks are `grid[0]`, `grid[1]`, ..., which lie along `axes`."""
        return self._once(
            (grid.shape, grid.tobytes(), *axes), lambda: Groups(grid, ", ".join(axes), tuple(axes))
        )

    def group_of(self, grid: Ints, label: str) -> Groups:
        """The groups whose ranks are `grid[0]`, `grid[1]`, ... Reports call them `label`."""
        return self._once((label, grid.shape, grid.tobytes()), lambda: Groups(grid, label))

    def kernel(self, cost: Cost, name: str, kind: str, **shown: Any) -> Work:
        """The work that `cost` describes, on the TensorCore of each of the step's chips."""
        return Work(
            name=name,
            kind=kind,
            chips=self.chips,
            seconds=cost.seconds,
            hbm_bytes=cost.hbm_bytes,
            flops=cost.flops,
            **shown,
        )

    def collective(
        self,
        kind: AnyKind,
        size: int,
        group: Groups,
        name: str,
        algorithm: AlgorithmChoice = "auto",
        root: int = 0,
    ) -> Transfer | Work:
        """A collective of a whole buffer of `size` bytes.

        `root` is the place in each group that a broadcast comes from, or that a reduce goes to.
        """
        if kind not in KINDS:
            raise InputError(f"no collective is called {brief(kind)}; {suggest(kind, KINDS)}")
        if kind == "all_to_all":
            return self.all_to_all(size, group, name, algorithm)
        if not 0 <= root < group.size:
            raise InputError(f"the root {root} is no place in a group; those run from 0 to {group.size - 1}")
        named = chosen(algorithm, kind)
        if chips := self.chips_behind(group):
            if chips.is_within_chips:
                return self._within_chips(chips.groups, name, kind, size)
            size, group, root = size * chips.side_by_side, chips.groups, int(chips.place_of[root])
        how = {"groups": group, "algorithm": named, "root": root}
        return self._transfer(Collective, name, kind, size, group.members, **how)

    def all_to_all(
        self, sizes: int | Matrix, group: Groups, name: str, algorithm: AlgorithmChoice = "auto"
    ) -> Transfer | Work:
        """An all-to-all. `sizes` is a matrix, or all that a chip sends, in even shares with its own."""
        sizes = _checked_sizes(sizes, group.size)
        if chips := self.chips_behind(group):
            if chips.is_within_chips:
                return self._within_chips(chips.groups, name, "all_to_all", _most_sent(sizes))
            devices, group = chips.together * chips.side_by_side, chips.groups
            sizes = sizes * devices if isinstance(sizes, int) else self.interned(chips.summed(sizes))
        size, matrix = _most_sent(sizes), None if isinstance(sizes, int) else sizes
        shown = even_shares(_checked_size(size), group.size) if matrix is None else matrix
        arrays = {"matrix": shown, "members": group.members}
        if matrix is not None and isinstance(algorithm, MscclFile):
            raise InputError("the chunks of an MSCCL file are all of one size; give `size`, not `matrix`")
        how = {"groups": group, "algorithm": chosen(algorithm, "all_to_all"), "matrix": matrix}
        return self._transfer(Exchange, name, "all_to_all", size, group.members, arrays=arrays, **how)

    def permute(self, sources: Ints, targets: Ints, size: int, name: str, kind: str = "permute") -> Transfer:
        """A message of `size` bytes from each of `sources` to its target."""
        sources, targets = _checked_pairs(sources, targets, self.topology)
        if self.topology.chip and self.topology.chip.devices > 1:
            sources, targets, size = merged_messages(sources, targets, size)
        moving = sources != targets
        taking_part = moving if size and moving.any() else slice(None)
        chips = np.union1d(sources[taking_part], targets[taking_part])
        return self._transfer(Permutation, name, kind, size, chips, sources=sources, targets=targets)

    def chips_behind(self, group: Groups) -> ChipGroups | None:
        """The groups of chips that `group` lies on, if it is one of devices."""

        def find() -> ChipGroups | None:
            return ChipGroups.behind(group) if np.bincount(group.members.ravel()).max() > 1 else None

        return self._once((ChipGroups, group), find)

    def barrier(self) -> Barrier:
        """A barrier for the step's chips."""
        barrier = Barrier(self.chips)
        return self._once((Barrier, self.ranks.tobytes()), lambda: barrier) if self.match_equal else barrier

    def _within_chips(self, chips: Groups, name: str, kind: str, size: int) -> Work:
        """A collective among each chip's own devices, as work on the SparseCores, which drive it."""
        return Work(
            name=name,
            kind=kind,
            chips=self._unless_all(chips.members),
            unit="sparsecore",
            seconds=within_chip_seconds(self.chip, kind, size),
            detail={"over": f"{chips.label}, within a chip", "size_bytes": _checked_size(size)},
        )

    def _unless_all(self, ranks: Ints) -> Ints | None:
        return None if ranks.size == self.topology.chips else ranks.ravel()

    def _transfer(
        self, make: type[Transfer], name: str, kind: str, size: int, chips: Ints, **fields: Any
    ) -> Transfer:
        fields |= {"place": self.place, "service": self.service}
        transfer = make(
            name=name, kind=kind, size=_checked_size(size), chips=self._unless_all(chips), **fields
        )
        if self.match_equal and not transfer.is_empty:
            return self._once((name, kind, transfer.key, self.service), lambda: transfer)
        return transfer

    def _once(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self.known:
            self.known[key] = make()
        known: T = self.known[key]
        return known


def _most_sent(sizes: int | Matrix) -> int:
    return sizes if isinstance(sizes, int) else round(sizes.sum(axis=-1, dtype=float).max())


def _checked_size(size: float) -> int:
    """The size to the nearest byte. A step may be a user's own, so all that it asks for is checked."""
    if not size >= 0:
        raise InputError(f"{size} is not a size; give 0 bytes or more")
    if size > MAX_BYTES:
        raise InputError(
            f"{show_size(size)} a chip is past the limit of {show_size(MAX_BYTES)}; check the unit"
        )
    return round(size)


def _checked_sizes(sizes: float | Matrix, places: int) -> int | Matrix:
    """An all-to-all's size, or its matrix for groups of so many places."""
    if isinstance(sizes, int | float | np.number):
        return _checked_size(sizes)  # type: ignore[arg-type]
    matrix = np.array(sizes) if isinstance(sizes, list | tuple) else sizes
    if matrix.shape[-2:] != (places, places):
        raise InputError(f"the matrix has the shape {matrix.shape}; give {places} by {places}, as the group")
    values = matrix if isinstance(matrix, np.ndarray) else matrix.data
    if not (least := values.min(initial=0)) >= 0:
        raise InputError(f"the matrix holds {least}; give 0 bytes or more")
    return matrix


def _checked_pairs(sources: ArrayLike, targets: ArrayLike, topology: Topology) -> tuple[Ints, Ints]:
    """The sources and the targets, as flat arrays of ranks."""
    sources, targets = np.ravel(sources), np.ravel(targets)
    if len(sources) != len(targets):
        raise InputError(f"there are {len(sources)} sources and {len(targets)} targets; give one for each")
    if len(ranks := np.concatenate([sources, targets])):
        # It refuses a rank that is no chip's, where NumPy would count a negative one from the end.
        topology.rank(int(ranks.min()))
        topology.rank(int(ranks.max()))
    return sources, targets
