"""Where the chips and switches of a network that is no grid lie on a page, about a unit apart."""

import math

import numpy as np
from numpy.typing import NDArray

from podsim.arrays import Ints
from podsim.network import Topology
from podsim.network.routing.detours import hops_from

Points = NDArray[np.float64]

_MOST_SPRUNG = 300  # Springs take a time that grows with the square of the nodes, for each of many steps.
_LEAST_GAP, _MOST_PUSHES = 0.8, 100  # The gap leaves room for two chips' discs and an arrow.
_LANDMARKS = 50  # Each costs a search of the graph, and only two directions are kept.
_MOST_CROSSINGS = 1800  # How many times the links, end to end, may cross the page.


def graph_places(topology: Topology) -> tuple[Points, bool]:
    """The places of one slice's chips and then its switches, with 0 as the least x and y.

    If the links would bury each other, the nodes are in rows instead, and the second value is true.
    """
    topology = topology.healthy
    wiring, nodes = topology.wiring, topology.nodes_of(0)
    links = np.flatnonzero(wiring.is_ici & np.isin(wiring.source, nodes))
    edges = nodes.searchsorted([wiring.source[links], wiring.target[links]])
    if is_nested(topology):
        places = _with_switches(_circles(list(topology.slice_axes.values())), edges, len(nodes))
    else:
        places = _sprung(edges, len(nodes)) if len(nodes) <= _MOST_SPRUNG else _spread(topology, nodes)
    length = np.hypot(*(places[edges[0]] - places[edges[1]]).T).sum()
    is_dense = bool(length > _MOST_CROSSINGS * np.ptp(places, axis=0).max())
    places = _rows(topology) if is_dense else places
    return places - places.min(axis=0), is_dense


def _rows(topology: Topology) -> Points:
    """Places in rows, with the switches under the chips. Rows follow the last axis if they can."""
    chips, last = topology.slice_chips, list(topology.slice_axes.values())[-1]
    width = math.ceil(math.sqrt(chips + topology.slice_switches))
    width = last * round(width / last) if last < 2 * width else width
    cells = np.append(
        np.arange(chips), math.ceil(chips / width + 1) * width + np.arange(topology.slice_switches)
    )
    return np.column_stack([cells % width, -(cells // width)]).astype(float)


def is_nested(topology: Topology) -> bool:
    """Whether the chips along the last axis are equally far apart, as those of a board or a switch are."""
    sides = list(topology.slice_axes.values())
    side = sides[-1]
    if max(sides) == 2 and not topology.slice_switches:  # Circles of two would spread a hypercube thinly.
        return False
    return len(np.unique(topology.hops(*np.triu_indices(side, 1)))) <= 1


def _ring(count: int, radius: float, start: float = 0.0) -> Points:
    """Clockwise, with the first half a step past the angle `start` from the top."""
    angles = start + 2 * math.pi * (np.arange(count) + 0.5) / count
    return np.column_stack([radius * np.sin(angles), radius * np.cos(angles)])


def _circles(sides: list[int]) -> Points:
    """The last axis is a circle of chips, and each earlier one is a circle of those circles."""
    places, reach = np.zeros((1, 2)), 0.55
    for depth, side in enumerate(reversed(sides)):
        radius = max(reach / math.sin(math.pi / side), 1.0) if side > 1 else 0.0
        turn = (depth + 0.25) * math.pi / 2 if side == 2 else 0.0  # A pair must not lie along other links.
        places = (_ring(side, radius, turn)[:, None] + places).reshape(-1, 2)
        reach = 1.1 * (reach + radius) if side > 1 else max(reach, 1.3)
    return places


def _with_switches(chips: Points, edges: Ints, nodes: int) -> Points:
    """Tier by tier, each switch goes to the middle of those below it. Any with one middle form a ring."""
    places, placed = np.resize(chips, (nodes, 2)), np.arange(nodes) < len(chips)
    while (rising := placed[edges[0]] & ~placed[edges[1]]).any():
        lower, upper = edges[:, rising]
        tier, which, counts = np.unique(upper, return_inverse=True, return_counts=True)
        middles = np.column_stack([np.bincount(which, along) / counts for along in places[lower].T])
        room = np.bincount(which, np.hypot(*(places[lower] - middles[which]).T)) / counts
        _, sharing = np.unique(middles.round(3) + 0.0, axis=0, return_inverse=True)
        for group in range(sharing.max() + 1):
            own = np.flatnonzero(sharing == group)
            if room[own[0]] < 0.1:  # It would hide its only chip.
                middles[own] += _ring(len(own), 0.9)
            elif len(own) > 1:
                across, up = places[lower[which == own[0]][0]] - middles[own[0]]
                middles[own] += _ring(
                    len(own), min(0.55 * room[own[0]], 0.6 * len(own)), math.atan2(across, up)
                )
        places[tier], placed[tier] = middles, True
    return places


def _sprung(edges: Ints, nodes: int) -> Points:
    import networkx as nx

    graph: nx.Graph[int] = nx.empty_graph(nodes)
    graph.add_edges_from(edges.T.tolist())
    # From its usual start, a circle, a symmetric graph stays folded.
    start = nx.spring_layout(graph, seed=0)
    places = np.array(list(nx.kamada_kawai_layout(graph, pos=start).values()))
    return _upright(_parted(places * 0.8 * math.sqrt(nodes)))


def _parted(places: Points) -> Points:
    """Push apart nodes that would hide each other. Springs crowd those with the same neighbours."""
    places = places + np.random.default_rng(0).normal(0, 1e-4, places.shape)
    for _ in range(_MOST_PUSHES):
        gaps = places[:, None] - places
        distances = np.linalg.norm(gaps, axis=2) + np.eye(len(places))
        overlaps = (_LEAST_GAP - distances).clip(0)
        if overlaps.max() < 0.02:
            break
        places += (gaps * (overlaps / distances / 2)[..., None]).sum(axis=1)
    return places


def _upright(places: Points) -> Points:
    """Rotate `places` into the smallest box that lies on its long side, to square a grid with the page."""
    turned = (places @ [1, 1j]) * np.exp(1j * np.radians(np.arange(180)))[:, None]
    width, height = np.ptp(turned.real, axis=1), np.ptp(turned.imag, axis=1)
    best = turned[np.where(width >= height, width * (height + 1), np.inf).argmin()]
    return np.column_stack([best.real, best.imag])


def _spread(topology: Topology, nodes: Ints) -> Points:
    """Landmark multidimensional scaling of the hop distances, evened out so that no two nodes meet."""
    landmarks = np.random.default_rng(0).choice(nodes, _LANDMARKS, replace=False)
    squares = np.array([hops_from(topology.wiring, node)[nodes] for node in landmarks], float) ** 2
    centred = squares - squares.mean(axis=0) - squares.mean(axis=1, keepdims=True) + squares.mean()
    across, down = np.linalg.svd(centred, full_matrices=False).Vh[:2]
    side = math.ceil(math.sqrt(len(nodes)))
    columns = across.argsort().argsort() // side
    rows = np.lexsort([down, columns]).argsort() % side
    # On an exact lattice, links would hide each other.
    return np.column_stack([columns, rows]) + np.random.default_rng(0).uniform(-0.2, 0.2, (len(nodes), 2))
