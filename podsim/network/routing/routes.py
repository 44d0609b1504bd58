"""Routes, and the seam through which routers come in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, Self, TypeVar, runtime_checkable

import numpy as np

from podsim.arrays import Bools, Floats, Ints, runs_of, starts_of
from podsim.inputs.errors import InputError, brief
from podsim.inputs.registry import Registry

F = TypeVar("F", bound=Callable[..., Any])


class Messages(NamedTuple):
    """`sizes[i]` bytes from the rank `sources[i]` to another, `targets[i]`."""

    sources: Ints
    targets: Ints
    sizes: Ints


class Routes(NamedTuple):
    """Pair i has `counts[i]` routes, numbered from `first[i]`. A message is cut evenly among them.

    Route r is `links[starts[r] : starts[r + 1]]`.
    """

    first: Ints
    counts: Ints
    starts: Ints
    links: Ints

    @classmethod
    def of(cls, counts: Ints, lengths: Ints, links: Ints) -> Self:
        """From the routes of all the pairs in turn, end to end."""
        counts, links = np.asarray(counts, np.int64), np.asarray(links, np.int32)
        return cls(starts_of(counts)[:-1], counts, starts_of(lengths), links)

    @classmethod
    def gathered(cls, parts: Sequence[tuple[Ints, Self]]) -> Self:
        """From the numbers of some pairs, each with their routes. A later part replaces an earlier one's."""
        first, counts = np.empty((2, max(pairs.max(initial=-1) for pairs, _ in parts) + 1), np.int64)
        routes_before = 0
        for pairs, routes in parts:
            first[pairs], counts[pairs] = routes_before + routes.first, routes.counts
            routes_before += len(routes.starts) - 1
        lengths = np.concatenate([np.diff(routes.starts) for _, routes in parts])
        return cls(first, counts, starts_of(lengths), np.concatenate([routes.links for _, routes in parts]))

    def of_pairs(self, pairs: Ints) -> Self:
        return self._replace(first=self.first[pairs], counts=self.counts[pairs])

    def with_one_for(self, pairs: Bools) -> Self:
        """Some pairs keep only one of their routes. They take turns in which."""
        turns = pairs * (np.cumsum(self.counts > 1) % self.counts)
        return self._replace(first=self.first + turns, counts=np.where(pairs, 1, self.counts))

    def messages_by_link(self, links: int = 0) -> Floats:
        """How many pairs use each link, of routes that are in order. A pair is shared among its routes."""
        parts = (1 / self.counts).repeat(self.counts).repeat(np.diff(self.starts))
        return np.bincount(self.links, parts, links).astype(float)

    def link_bytes(self, sizes: Floats, links: int) -> Floats:
        """The bytes on each link, given those on each of some routes in order."""
        return np.bincount(self.links, sizes.repeat(np.diff(self.starts)), links).astype(float)

    def differ_from(self, other: Self) -> Bools:
        """Whether each pair has other routes there. Both are in order, and are compared by checksum."""
        return np.asarray((self.counts != other.counts) | (self._checksums() != other._checksums()))

    def _checksums(self) -> Ints:
        """Each pair's sum of a random 64-bit number for each of its links."""
        keys = np.random.PCG64(0).random_raw(int(self.links.max(initial=0)) + 1)
        so_far = np.append(np.uint64(0), keys[self.links].cumsum())
        sums: Ints = np.diff(so_far[self.starts[np.append(self.first, -1)]])
        return sums

    def in_order(self) -> Self:
        """The same routes, numbered pair by pair, with none that no pair takes."""
        taken = runs_of(self.first, self.counts)
        if np.array_equal(taken, np.arange(len(self.starts) - 1)):
            return self
        lengths = np.diff(self.starts)[taken]
        return self.of(self.counts, lengths, self.links[runs_of(self.starts[taken], lengths)])


class Router(Protocol):
    """Routes within a slice. It is made from a topology, and must give a pair the same routes every time.

    Each part of a message that is cut among routes is a message of its own, unless the router sets `sprays`.
    The parts then keep in step, and count as one message in all.

    Two more attributes are optional. `is_reversible` lets meshes fold: it says that a pair's mirror image has
    the mirror images of its routes. `ordered_legs` saves packets virtual channels: it says that every route
    on a grid is so many stretches in dimension order.
    """

    @property
    def is_uniform(self) -> bool:
        """Whether pairs that are the same offset apart have the same routes, shifted."""

    def routes(self, sources: Ints, targets: Ints) -> Routes:
        """The routes from each source to its target, which is another chip of its slice."""


@runtime_checkable
class Adapting(Protocol):
    """A router that leaves it to each packet to choose among the links that lead nearer."""

    def distances(self) -> Ints:
        """The hops within a slice, as [chip of a slice, node of the pod]."""


ROUTERS = Registry[Callable[[Any], Router]](
    "routing",
    lazy={
        "dimension_order": "podsim.network.routing.dimension_order:DimensionOrder",
        "balanced": "podsim.network.routing.balanced:balanced",
        "adaptive": "podsim.network.routing.adaptive:Adaptive",
        "valiant": "podsim.network.routing.valiant:Valiant",
    },
)


def register_router(name: str) -> Callable[[F], F]:
    """Decorate a `Router` class, or a function `route(topology, source, target)`, for `routing: name`.

    The function returns the nodes on the way, with both ends, or a list of such paths.
    """
    return ROUTERS.decorator(
        name, lambda given: given if isinstance(given, type) else partial(PairRouter, given)
    )


@dataclass(frozen=True)
class PairRouter:
    """Asks a function for one pair's paths at a time, and checks them."""

    route: Callable[..., Any]
    topology: Any
    is_uniform = False

    def routes(self, sources: Ints, targets: Ints) -> Routes:
        found = [self._paths(*pair) for pair in zip(sources.tolist(), targets.tolist(), strict=True)]
        paths = [path for own in found for path in own]
        links = [link for path in paths for link in path]
        return Routes.of(np.array(list(map(len, found))), np.array(list(map(len, paths))), np.array(links))

    def _paths(self, source: int, target: int) -> list[list[int]]:
        given = self.route(self.topology, source, target)
        paths = list(given) if np.iterable(given) else []
        if not paths or np.ndim(paths[0]) == 0:
            paths = [paths]
        if any(len(path) < 2 or (path[0], path[-1]) != (source, target) for path in paths):
            raise self._fault(source, target, given, "it should list the nodes on the way, with both ends")
        return [self._links(path, turn=source + target) for path in paths]

    def _links(self, path: Sequence[int], turn: int) -> list[int]:
        """A path names no cable, so pairs take turns on parallel ones."""
        wiring, links = self.topology.wiring, []
        for here, there in pairwise(path):
            between = wiring.between(*map(self.topology.node, (here, there)))
            working = [link for link in between if wiring.reach[link] >= 0]
            if not working:
                reason = f"no working link leads from {here} to {there}"
                if not wiring.is_ici[between].all():
                    reason = f"a route stays within its slice, and the link from {here} to {there} leaves it"
                raise self._fault(path[0], path[-1], path, reason)
            links.append(working[turn % len(working)])
        return links

    def _fault(self, source: int, target: int, path: Any, reason: str) -> InputError:
        return InputError(
            f"the router {self.topology.routing!r} gave {brief(path)} from chip {source} to {target}, "
            f"but {reason}; correct the router"
        )
