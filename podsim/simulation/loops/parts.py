"""The parts of a pod that run a loop independently. They share no message, link or host."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from podsim.arrays import NONE, Ints
from podsim.program import Barrier, Operation, Program, Repeat, Transfer, Visit, Work, walk
from podsim.simulation.binding import Binding, RoutedTransfer


class Parts(NamedTuple):
    """Chips and links are given by their class under the run's symmetry."""

    of_chips: Ints
    of_links: Ints
    """NONE for a link that the loop does not use."""
    are_last: bool
    """Whether nothing outside the loop can still send anything."""


def find_parts(repeat: Repeat, binding: Binding) -> Parts | None:
    """None if a chip outside the loop could disturb it."""
    symmetry, inside = binding.symmetry, [op for op, *_ in walk(repeat.body)]
    chips, links = len(symmetry.chips), len(symmetry.links)
    own, others = _traffic_of(inside, binding), _traffic_of(_others(repeat, binding.visits), binding)
    is_used = np.zeros(links, bool)
    ties = [np.empty((2, 0), int), *_shared_waits(repeat, inside, binding)]
    for routed in own:
        sources, used = _uses(routed)
        is_used[used] = True
        ties += [_pairs(routed), np.array([sources, chips + used])]
    # A chip that has left the loop may send to one that is still in it, but not over the loop's links.
    for routed in others:
        sources, used = _uses(routed)
        ties += [
            np.array([sources, chips + used])[:, is_used[used]],
            *([_pairs(routed)] * binding.hbm.is_possible),
        ]

    labels = _components(np.hstack(ties), chips + links)
    is_inside = np.zeros(chips, bool)
    is_inside[symmetry.chip_classes[symmetry.representatives_in(repeat.chips)]] = True
    if np.isin(labels[:chips][~is_inside], labels[:chips][is_inside]).any():
        return None
    return Parts(labels[:chips], np.where(is_used, labels[chips:], NONE), are_last=not others)


def is_shared(op: Operation, binding: Binding) -> bool:
    """Whether its time can depend on what other chips do meanwhile."""
    return is_on_host(op) or (isinstance(op, Work | Transfer) and binding.of(op) is not None)


def _others(repeat: Repeat, visits: Sequence[Visit]) -> Sequence[Operation]:
    """The operations outside a loop that may run once all its chips are in it."""
    ops, inside = [op for op, *_ in visits], list(walk((repeat,)))
    first = ops.index(inside[0].op)
    stop = first + len(inside)
    if ops[first:stop] != [op for op, *_ in inside] or visits[first].runs != inside[0].runs:
        return ops
    return ops[stop:] if repeat.chips is None and not visits[first].overlaps else ops[:first] + ops[stop:]


def _traffic_of(ops: Sequence[Operation], binding: Binding) -> list[RoutedTransfer]:
    found = (binding.of(op) for op in ops if isinstance(op, Work | Transfer))
    return [routed for routed in dict.fromkeys(found) if routed]


def _uses(routed: RoutedTransfer) -> tuple[Ints, Ints]:
    """A sender and a link for each hop. A dense exchange is taken as a whole, as its steps are shared."""
    traffic, routes = routed.traffic, routed.traffic.connections.routes
    if traffic.hubs and routed.demand:
        links = routed.demand.links
        return np.append(traffic.chips, traffic.chips[:1].repeat(len(links))), np.append(
            links[:1].repeat(len(traffic.chips)), links
        )
    senders = traffic.chips[traffic.connections.sources]
    return senders.repeat(routes.counts).repeat(np.diff(routes.starts)), routes.links


def _pairs(routed: RoutedTransfer) -> Ints:
    chips, connections = routed.traffic.chips, routed.traffic.connections
    if routed.traffic.hubs:
        return np.array([chips[:-1], chips[1:]])
    return np.array([chips[connections.sources], chips[connections.targets]])


def _shared_waits(repeat: Repeat, inside: Sequence[Operation], binding: Binding) -> Iterator[Ints]:
    """The pairs of chips that a barrier or a host ties together."""
    chips = np.arange(len(binding.symmetry.chips))
    for barrier in _barriers(repeat.body):
        meeting = binding.symmetry.chip_classes[binding.symmetry.representatives_in(barrier.chips)]
        yield np.array([meeting, np.full_like(meeting, meeting[0])])
    if any(map(is_on_host, inside)):
        hosts = binding.topology.hosts[binding.symmetry.chips]
        yield np.array([chips, hosts.searchsorted(hosts)])


def _barriers(program: Program) -> Iterator[Barrier]:
    for node in program:
        if isinstance(node, Barrier):
            yield node
        for part in node.parts:
            yield from _barriers(part)


def is_on_host(op: Operation) -> bool:
    return isinstance(op, Work) and op.unit == "host"


def _components(ties: Ints, nodes: int) -> Ints:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(ties.shape[1], bool), tuple(ties)), (nodes, nodes))
    return np.asarray(connected_components(graph, directed=False)[1])
