"""A pattern: the messages that a transfer sends on one network, before they are routed."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

from podsim.collectives.patterns.real_chips import Losses
from podsim.network import Loads
from podsim.network.symmetry import Symmetry
from podsim.network.topology import Topology, Transform
from podsim.network.traffic.demand import Traffic
from podsim.network.traffic.message_set import MessageSet


class Pattern(Protocol):
    algorithm: str

    @property
    def messages(self) -> MessageSet | None:
        """Who sends what to whom, or None if that is drawn as the run goes."""

    def is_kept_by(self, transform: Transform) -> bool:
        """Whether each chip's image sends what that chip does, to the images of its targets."""

    def loads(self, symmetry: Symmetry) -> Callable[[], Loads]:
        """A function that finds the exact bytes on every link of the pod. A run may never need them."""

    def traffic(self, symmetry: Symmetry) -> Traffic | None:
        """The routed messages of the symmetry's representatives, as on ideal links."""

    def losses(self, symmetry: Symmetry) -> Losses:
        """What real chips and hosts add to the time of that traffic."""


@runtime_checkable
class Dense(Protocol):
    """A pattern whose messages all leave at the start, and can be so many that they are best kept as hubs."""

    def is_dense(self, symmetry: Symmetry) -> bool:
        """Whether finding rates again as each message ends would be slow, with the pod folded so."""

    def dense_traffic(self, symmetry: Symmetry) -> Traffic:
        """The same messages as `traffic` gives, in `Traffic.hubs`."""


def symmetry_of(pattern: Pattern, topology: Topology) -> Symmetry:
    """How far a pod folds if it runs only this pattern."""
    return Symmetry.find(
        topology,
        lambda transform: topology.keeps_routes(transform) and pattern.is_kept_by(transform),
        with_hosts=topology.slices > 1,
    )


def routed(pattern: Pattern, symmetry: Symmetry, folding: Symmetry, allows_dense: bool) -> Traffic | None:
    """The pattern's routed traffic, with what real chips lose.

    Whether it is dense follows from the pod's `folding` even with no shortcuts, so those change no answer.
    """
    traffic: Traffic | None
    if allows_dense and isinstance(pattern, Dense) and pattern.is_dense(folding):
        traffic = pattern.dense_traffic(symmetry)
    else:
        traffic = pattern.traffic(symmetry)
    return traffic and pattern.losses(symmetry).added_to(traffic, symmetry)
