"""The named algorithms, and how a step asks for one: by name, or as a file."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args

from pydantic import BeforeValidator, Field

from podsim.collectives.algorithms import broadcasts, pairs, shifts
from podsim.collectives.algorithms.balance import balanced_shares, rotations
from podsim.collectives.algorithms.gossip import can_gossip, gossip
from podsim.collectives.algorithms.rings import Share, flood_schedule, flood_time, in_turn, ring_schedule
from podsim.collectives.algorithms.spanning import spanning_trees
from podsim.collectives.groups.group import Group
from podsim.collectives.schedule import AnyKind, Kind, RootedKind, Schedule
from podsim.inputs.errors import InputError, brief
from podsim.inputs.registry import Registry
from podsim.inputs.schema import Model, RelativePath, choose

Builder = Callable[[Any, int, Group], Schedule]
"""Makes a schedule from the kind of collective, its size in bytes, and the group."""

SHARDED: tuple[AnyKind, ...] = get_args(Kind)
ROOTED: tuple[AnyKind, ...] = get_args(RootedKind)


class Algorithm(NamedTuple):
    build: Builder
    kinds: tuple[AnyKind, ...]
    prove: bool


CHOOSERS = ["auto", "best"]
"""Names that stand for a way to pick an algorithm."""
ALGORITHMS = Registry[Algorithm]("algorithm", reserved=CHOOSERS)


def register(
    name: str, kinds: Sequence[AnyKind] = SHARDED, *, prove: bool = True
) -> Callable[[Builder], Builder]:
    """Decorate `build(kind, size, group) -> schedule`, so that `algorithm: name` runs it for those kinds.

    A run refuses a schedule that is not the collective that it stands for, unless `prove` is false.
    """
    if isinstance(kinds, str) or not kinds:
        raise InputError(f"{kinds!r} is not a list of collectives; give one such as ['all_reduce']", "kinds")
    known: Any = tuple(choose(kind, get_args(AnyKind), "collective") for kind in kinds)
    return ALGORITHMS.decorator(name, lambda build: Algorithm(build, known, prove))


class MscclFile(Model):
    """A schedule in MSCCL's XML format."""

    msccl: RelativePath
    """The file. GPU i is the chip at place i of each group, and `size` is cut into `nchunksperloop`
    chunks."""


def _name_or_file(value: Any) -> Any:
    if not isinstance(value, str | Mapping | MscclFile) or str(value).lower().endswith(".xml"):
        raise InputError(f"{brief(value)} is not an algorithm; give a name, or a file as {{msccl: file.xml}}")
    return value


def _list_names(schema: dict[str, Any]) -> None:
    schema["examples"] = [*CHOOSERS, *ALGORITHMS]


AlgorithmChoice = Annotated[
    str | MscclFile, BeforeValidator(_name_or_file), Field(json_schema_extra=_list_names)
]


def chosen(algorithm: AlgorithmChoice, kind: AnyKind) -> str | Path:
    """The file, or the name as the registry spells it. It must be one that can run `kind`."""
    if isinstance(algorithm, MscclFile):
        return algorithm.msccl
    return ALGORITHMS.choose(algorithm, lambda entry: kind in entry.kinds, f"{kind} algorithm")


@register("ring", [*SHARDED, *ROOTED])
def ring(kind: Kind | RootedKind, size: int, group: Group) -> Schedule:
    """The textbook ring: one direction, one axis after another."""
    if kind == "broadcast" or kind == "reduce":
        return broadcasts.ring(kind, size, group)
    return ring_schedule(kind, [Share(in_turn(group.axes), 0, size)], both_ways=False)


@register("bidirectional")
def bidirectional(kind: Kind, size: int, group: Group) -> Schedule:
    """Both directions, one axis after another. Blocks go half-way round a ring, or to a line's ends."""
    return ring_schedule(kind, [Share(in_turn(group.physical_axes), 0, size)])


@register("snake", [*SHARDED, *ROOTED])
def snake(kind: Kind | RootedKind, size: int, group: Group) -> Schedule:
    """One closed ring through all the chips, which suits a small mesh. Shards take both directions."""
    if kind == "broadcast" or kind == "reduce":
        return broadcasts.snake(kind, size, group)
    return ring_schedule(kind, [Share(in_turn(group.closed_ring), 0, size)])


@register("all_axes")
def all_axes(kind: Kind, size: int, group: Group) -> Schedule:
    """One share of the buffer for each axis. Each share visits the axes in a rotated order."""
    return ring_schedule(kind, balanced_shares(rotations(group.quickest_axes), size))


@register("flood", ["all_reduce"])
def flood(kind: Kind, size: int, group: Group) -> Schedule:
    """Every chip sends its whole sum so far along each axis. It takes half the steps, for tiny buffers."""
    route = in_turn(group.quickest_axes)
    if not group.geometry.on_torus and len(group.flat_axes) < len(group.direct_axes):
        route = min(route, in_turn(group.flat_axes), key=lambda each: flood_time(each, size))
    return flood_schedule([Share(route, 0, size)])


@register("direct", get_args(AnyKind))
def direct(kind: AnyKind, size: int, group: Group) -> Schedule:
    """Every chip sends straight to each that needs its data. Shards do so one axis after another."""
    if kind == "all_to_all":
        return shifts.direct(kind, size, group)
    if kind == "broadcast" or kind == "reduce":
        return broadcasts.direct(kind, size, group)
    return ring_schedule(kind, [Share(in_turn(group.direct_axes), 0, size)])


@register("all_pairs")
def all_pairs(kind: Kind, size: int, group: Group) -> Schedule:
    """`direct`, with all of a slice's chips as one axis."""
    return ring_schedule(kind, [Share(in_turn(group.flat_axes), 0, size)])


@register("halving_doubling")
def halving_doubling(kind: Kind, size: int, group: Group) -> Schedule:
    """Recursive halving to reduce, and recursive doubling to gather (Rabenseifner's all-reduce)."""
    return ring_schedule(kind, pairs.halving_shares(group, size))


@register("butterfly", ["all_reduce"])
def butterfly(kind: Kind, size: int, group: Group) -> Schedule:
    """Recursive doubling of the whole buffer."""
    return flood_schedule(pairs.near_first(pairs.halving_shares(group, size)))


@register("swing")
def swing(kind: Kind, size: int, group: Group) -> Schedule:
    """Swing's form for large buffers, which halves and doubles."""
    return ring_schedule(kind, pairs.swing_shares(group, size))


@register("swing_latency", ["all_reduce"])
def swing_latency(kind: Kind, size: int, group: Group) -> Schedule:
    """Swing's form for small buffers, which are sent whole."""
    return flood_schedule(pairs.near_first(pairs.swing_shares(group, size)))


@register("bruck", [*SHARDED, "all_to_all"])
def bruck(kind: Any, size: int, group: Group) -> Schedule:
    return (shifts.bruck if kind == "all_to_all" else pairs.bruck)(kind, size, group)


@register("scatter_gather", ROOTED)
def scatter_gather(kind: RootedKind, size: int, group: Group) -> Schedule:
    return broadcasts.scatter_gather(kind, size, group, _over_all_links)


def _over_all_links(kind: Kind, size: int, group: Group) -> Schedule:
    if group.geometry.on_torus:
        return all_axes(kind, size, group)
    return (gossip if group.geometry.cables and can_gossip(group) else direct)(kind, size, group)


register("gossip")(gossip)
register("spanning_trees", [*SHARDED, *ROOTED])(spanning_trees)
register("binomial", [*ROOTED, "all_reduce"])(broadcasts.binomial)
register("tree", [*ROOTED, "all_reduce"])(broadcasts.tree)
register("multi_tree", [*ROOTED, "all_reduce"])(broadcasts.multi_tree)
register("by_axis", ["all_to_all"])(shifts.by_axis)
register("pairwise", ["all_to_all"])(shifts.pairwise)
ALGORITHMS.seal()
