"""Which cables a fault takes out, and whether the pod still holds together."""

from typing import Any

import numpy as np

from podsim.arrays import Ints
from podsim.inputs.errors import InputError
from podsim.network.ranks import show_ranks
from podsim.network.topologies.slices import CUBE
from podsim.network.topologies.torus import Torus
from podsim.network.topology import Topology

SWITCHES = 3 * CUBE * CUBE


def all_cables(topology: Topology) -> Ints:
    """Every cable once, as [cable, (lower node, higher node)]. Parallel cables count as one."""
    wiring = topology.wiring
    upwards = wiring.is_ici & (wiring.direction > 0)
    cables = np.sort(np.stack([wiring.source[upwards], wiring.target[upwards]], axis=1), axis=1)
    _, firsts = np.unique(cables, axis=0, return_index=True)
    return np.asarray(cables[np.sort(firsts)])


def cable_faults(topology: Topology) -> list[dict[str, Any]]:
    """The faulty cables, as a scenario lists them."""
    node = topology.wiring.node
    return [{"link": (node(a), node(b)), "speed": speed} for (a, b), speed in topology.cable_speeds.items()]


def chip_faults(topology: Topology) -> list[dict[str, Any]]:
    """The slow chips, as a scenario lists them."""
    return [{"chip": rank, "speed": speed} for rank, speed in topology.chip_speeds.items()]


def timed_faults(topology: Topology) -> list[dict[str, Any]]:
    """The timed faults, as a scenario lists them."""
    node, listed = topology.wiring.node, []
    for fault in topology.timed_faults:
        cables = [] if fault.switches else [(node(a), node(b)) for a, b in fault.cables]
        parts = {"link": cables, "switch": fault.switches, "chip": fault.chips, "host": fault.hosts}
        when = {"speed": fault.speed, "at": fault.at, "until": fault.until}
        listed += [{key: part} | when for key, own in parts.items() for part in own]
    return listed


def switch_cables(topology: Topology, switch: int) -> Ints:
    """The cables through one of a pod's 48 optical switches, in the first slice.

    A switch serves one of the 16 places on the faces of one axis, in every cube (Jouppi et al., ISCA 2023).
    """
    if not (
        isinstance(topology, Torus)
        and topology.wrap == (True, True, True)
        and all(size % CUBE == 0 for size in topology.shape)
    ):
        raise InputError(f"{topology} has no optical switches; they join whole 4x4x4 cubes into a torus")
    if switch >= SWITCHES:
        raise InputError(f"there is no switch {switch}; they are numbered from 0 to {SWITCHES - 1}")
    axis, place = divmod(switch, CUBE * CUBE)
    corner = np.insert(divmod(place, CUBE), axis, CUBE - 1)
    chips = np.flatnonzero((topology.coordinates[: topology.slice_chips] % CUBE == corner).all(axis=1))
    return np.sort(np.stack([chips, topology.neighbours[chips, 2 * axis]], axis=1), axis=1)


def split_slice(topology: Topology) -> list[Ints]:
    """The parts of the first slice that dead cables cut apart. Empty if every slice holds together."""
    slices = {topology.slice_of(low) for (low, _), speed in topology.cable_speeds.items() if not speed}
    return next((parts for index in sorted(slices) if len(parts := parts_of(topology, index)) > 1), [])


def parts_of(topology: Topology, index: int) -> list[Ints]:
    """The chips of one slice, in the groups that can all reach each other."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    wiring, ranks = topology.wiring, topology.nodes_of(index)[: topology.slice_chips]
    working = wiring.reach >= 0
    links = csr_array(
        (working[working], (wiring.source[working], wiring.target[working])), (wiring.nodes,) * 2
    )
    _, labels = connected_components(links, connection="strong")
    order = np.argsort(labels[ranks], kind="stable")
    return sorted(np.split(ranks[order], np.flatnonzero(np.diff(labels[ranks[order]])) + 1), key=min)


def show_parts(parts: list[Ints]) -> str:
    listed = [*map(show_ranks, parts[:6]), *(["..."] if len(parts) > 6 else [])]
    return f"{len(parts):,} parts: {' | '.join(listed)}"
