"""Some of a pod's chips, seen as a pod of their own, so that logical axes can be laid on them."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from podsim.arrays import Ints
from podsim.network.topologies.torus import Torus
from podsim.network.topology import Topology


@dataclass(frozen=True, eq=False)
class Subpod:
    """Chip i of `topology` is chip `ranks[i]` of the pod. Transfers still take the pod's links and routes."""

    topology: Topology
    ranks: Ints

    @classmethod
    def of(cls, pod: Topology, ranks: Ints) -> Self:
        """Whole slices and blocks of a grid keep their shape. Other chips form a line, in the order given.

        >>> print(Subpod.of(Torus((8, 8), (True, True)), np.arange(32)).topology)
        4x8 mesh wrapped on y
        """
        per_slice = np.unique(ranks // pod.slice_chips, return_counts=True)[1]
        slices = 1 if np.ptp(per_slice) else len(per_slice)
        across: dict[str, Any] = {"slices": slices, "network": pod.network if slices > 1 else None}
        if len(ranks) == slices * pod.slice_chips and not np.ptp(per_slice):
            return cls(replace(pod, cable_speeds={}, chip_speeds={}, **across), np.sort(ranks))
        sides = tuple(len(np.unique(places)) for places in pod.coordinates[ranks].T)
        if isinstance(pod, Torus) and len(per_slice) * math.prod(sides) == len(ranks):
            # The wrap links of a twisted torus lead into other rows.
            wrap = tuple((np.equal(sides, pod.shape) & pod.wrap & (not pod.twist)).tolist())
            block = Torus(sides, wrap, link=pod.link, link_kinds=pod.link_kinds, chip=pod.chip, **across)
            return cls(block, np.sort(ranks))
        line = Torus((len(ranks) // slices,), (False,), link=pod.link, chip=pod.chip, **across)
        return cls(line, ranks[np.argsort(ranks // pod.slice_chips, kind="stable")])
