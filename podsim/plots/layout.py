"""Where a topology's chips and links lie on a page, in units of the distance between neighbours.

A grid is drawn as layers of x by y chips, one for each place on its other axes. A wrap link runs to a copy of
its far chip, just past the edge, so it appears at both edges. Links that leave the layer run diagonally. One
axis is a circle. Any other network is one layer, whose links run straight from node to node.
If they are too many for that, each is only a short spoke round the node that it leaves.
"""

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from podsim.arrays import Ints
from podsim.network import Topology, Torus
from podsim.network.wiring import NETWORK, PCIE, UPLINK

Points = NDArray[np.float64]
Box = tuple[float, float, float, float]
"""Left, bottom, width and height."""

_WRAP = 0.85  # The length of a wrap link, which leaves its copy of the far chip inside the band.
DIAGONALS = {"z": (1, 1), "w": (-1, 1), "v": (-1, -1), "u": (1, -1)}
"""The way in which each axis leaves a layer."""


class MapLayout:
    """`centres[rank]` is a chip's place, and `switches` has theirs. Link `links[i]` runs from `tails[i]` to
    `heads[i]`. Without `margins`, no room is left for wrap links.
    """

    def __init__(self, topology: Topology, margins: bool = True) -> None:
        self.topology, self._margins = topology, margins
        self.grid = topology if isinstance(topology, Torus) else None
        shape, wrap = (self.grid.shape, self.grid.wrap) if self.grid else ((), ())
        self.layers = math.prod(shape[2:])
        self.round = len(shape) == 1 and shape[0] > 2
        self.radius = 0.5 / math.sin(math.pi / shape[0]) if self.round else 0.0
        self.spokes = False
        within = self._places_in_a_layer()
        self.inner = np.full(2, 2 * self.radius) if self.round else within.max(axis=0)
        self.wrapped = np.array((*wrap, False, False)[:2]) & (margins and not self.round)
        self.margin = np.where(
            self.wrapped, _WRAP + 0.3, 0.8 + self.radius / 8 + self.inner.max() / 20 * (not self.grid)
        )
        self.panel = self.inner + 2 * self.margin
        self._arrange()
        # The axes past y are the fastest, so a chip's layer is the rest of its rank.
        nodes = self.origins[:, np.arange(len(within)) % self.layers] + within
        self.centres: Points = nodes[:, : topology.slice_chips].reshape(-1, 2)
        self.switches: Points = nodes[:, topology.slice_chips :].reshape(-1, 2)
        self.links, self.tails, self.heads = self._join()
        self.middles = (self.tails + self.heads) / 2

    def _places_in_a_layer(self) -> Points:
        """The places of the first slice's nodes."""
        topology = self.topology
        if not self.grid:
            from podsim.plots.graph_places import graph_places

            places, self.spokes = graph_places(topology)
            return places
        if self.round:
            angle = 2 * math.pi * topology.coordinates[:, 0] / topology.slice_chips
            self.outwards = np.column_stack([np.sin(angle), np.cos(angle)])
            return np.asarray(self.radius * (1 + self.outwards[: topology.slice_chips]))
        return np.pad(topology.coordinates[: topology.slice_chips], ((0, 0), (0, 1)))[:, :2].astype(float)

    def _arrange(self) -> None:
        """Tile the layers into a block for each slice, and the blocks into the page."""
        slices = self.topology.slices
        self.gap = 0.25 + 0.035 * math.sqrt(self.panel.prod() * self.layers * slices)
        pitch = self.panel + self.gap * np.array([0.5, 1])
        corners, self.block = _tile(self.layers, pitch, 1.6 if slices == 1 else 1)
        self.block[0] -= self.gap / 2
        self.strip = (1.2 + 1.5 * self.gap) * (slices > 1)
        self.lift = 0.7 * self.strip * (self.topology.oversubscription > 1)
        """The height that the gateways add under the hosts."""
        below = self.strip + self.lift
        self.blocks, self.size = _tile(slices, self.block + np.array([self.gap, below]), 1.6)
        self.size -= self.gap * np.array([1, self.layers * slices == 1])
        self.origins = (self.blocks[:, None] + corners + self.margin) + np.array([0, below])

    def _join(self) -> tuple[Ints, Points, Points]:
        wiring, links = self.topology.wiring, self.topology.wiring.present
        axis, upwards = wiring.axis[links], (wiring.direction[links] > 0)[:, None]
        gateways = np.reshape([(x + width / 2, y) for x, y, width, _ in self.gateways()], (-1, 2))
        nodes = np.concatenate([self.centres, self.switches, self.hosts, gateways, np.zeros((1, 2))])
        source, target = nodes[wiring.source[links]], nodes[wiring.target[links]]
        if self.spokes:
            target = np.where(wiring.is_ici[links, None], source + self._spokes(links), target)
        lower, upper = np.where(upwards, source, target), np.where(upwards, target, source)
        reach = 0.72 if self.topology.slices == 1 or self.layers == 1 else 0.56
        axes = self.grid.axes if self.grid else ()
        reach = 0.48 if len(axes) > 3 else reach
        stubs = {name: reach * np.array(DIAGONALS[name]) for name in axes[2:]}
        stubs[PCIE] = np.array([reach, -reach] if len(axes) < 6 else [0.25, -0.7])
        stubs |= {NETWORK: np.array([0, -0.52 * self.strip]), UPLINK: np.array([0, -0.48 * self.strip])}
        for name, offset in stubs.items():
            upper[axis == name] = lower[axis == name] + offset
        if self.round and len(self.hosts):
            chips = np.minimum(wiring.source, wiring.target)[links[axis == PCIE]]
            upper[axis == PCIE] = self.centres[chips] + reach * self.outwards[chips]
        wraps = wiring.wraps[links] & (wiring.kind[links] < 2) & (not self.round)
        step = _WRAP * np.column_stack([axis == "x", axis == "y"])[wraps]
        far = upper[wraps]
        upper[wraps] = lower[wraps] + step
        lower, upper = np.concatenate([lower, far - step]), np.concatenate([upper, far])
        upwards = np.concatenate([upwards, upwards[wraps]])
        return (
            np.append(links, links[wraps]),
            np.where(upwards, lower, upper),
            np.where(upwards, upper, lower),
        )

    def _spokes(self, links: Ints) -> Points:
        """Clockwise from the top, by kind and then by the node that they lead to."""
        wiring = self.topology.wiring
        source = wiring.source[links]
        turn = np.lexsort([wiring.target[links], wiring.kind[links], source]).argsort() - wiring.first[source]
        angle = 2 * math.pi * turn / np.diff(wiring.first)[source]
        return np.asarray(0.48 * np.column_stack([np.sin(angle), np.cos(angle)]))

    @cached_property
    def host_pitch(self) -> float:
        return float(self.block[0] * self.topology.slices / (self.topology.hosts[-1] + 1))

    @cached_property
    def hosts(self) -> Points:
        """Each host's place, in a row under its slice. With one slice there are none."""
        if self.topology.slices == 1:
            return np.empty((0, 2))
        along = np.arange(0.5, self.block[0] / self.host_pitch) * self.host_pitch
        row = np.column_stack([along, np.full(len(along), self.lift + 0.8 * self.strip)])
        return np.reshape(self.blocks[:, None] + row, (-1, 2))

    def bars(self) -> dict[Box, str]:
        """The data-centre network, as a bar under each row of slices, and the gateways. Each has its name."""
        rows = np.unique(self.blocks[:, 1]) if self.topology.slices > 1 else ()
        networks = [(0, row + 0.06 * self.strip, self.size[0], 0.22 * self.strip) for row in rows]
        return dict.fromkeys(networks, "data-centre network") | dict.fromkeys(self.gateways(), "gateway")

    def gateways(self) -> list[Box]:
        """A bar under each slice, if its hosts share one way to the data-centre network."""
        corners = self.blocks if self.lift else ()
        return [(x, y + self.lift + 0.06 * self.strip, self.block[0], 0.22 * self.strip) for x, y in corners]

    def copies(self) -> tuple[Ints, Points]:
        """The chips that are repeated past an edge, and where."""
        wiring = self.topology.wiring
        ranks = wiring.target[self.links]
        repeated = wiring.wraps[self.links] & (wiring.kind[self.links] < 2)
        repeated[repeated] = (self.heads[repeated] != self.centres[ranks[repeated]]).any(axis=1)
        return ranks[repeated], self.heads[repeated]

    def margins(self) -> list[Box]:
        """The bands round each layer that its wrap links cross."""
        (width, height), depth, rim = self.inner, _WRAP, 0.3
        boxes = [(x, -rim, depth, height + 2 * rim) for x in (-rim - depth, width + rim) if self.wrapped[0]]
        boxes += [(-rim, y, width + 2 * rim, depth) for y in (-rim - depth, height + rim) if self.wrapped[1]]
        return [(x + dx, y + dy, w, h) for x, y in self.origins.reshape(-1, 2) for dx, dy, w, h in boxes]

    def bare_wraps(self) -> Ints:
        """The places in `links` of wrap links that cross no band: a ring's, and those between layers."""
        wiring = self.topology.wiring
        return np.flatnonzero(wiring.wraps[self.links] & (self.round | (wiring.kind[self.links] >= 2)))

    def captions(self) -> list[tuple[float, float, str]]:
        """A line of text for each layer, with the middle of its lower edge."""
        topology, captions = self.topology, []
        sides = dict(list(topology.slice_axes.items())[2:]) if self.layers > 1 else {}
        for index, layer in np.ndindex(topology.slices, self.layers):
            words = [f"slice {index}"] if topology.slices > 1 else []
            words += [
                f"{axis} = {at}" for axis, at in zip(sides, topology.coordinates[layer, 2:], strict=False)
            ]
            if self._margins and list(sides) == ["z"] and layer == self.layers - 1 and topology.is_ring("z"):
                words[-1] += ", wraps to 0"
            x, y = self.origins[index, layer] + self.inner * (0.5, 1) + (0, self.margin[1])
            captions.append((x, y, ", ".join(words)))
        return [caption for caption in captions if caption[2]]

    def group_labels(self) -> list[tuple[float, float, str]]:
        """Just outside each of the first slice's outermost circles, its place on the first axis."""
        (axis, count), *inner = self.topology.slice_axes.items()
        if self.grid or self.spokes or not inner or count < 3:
            return []
        from podsim.plots.graph_places import is_nested

        if not is_nested(self.topology):
            return []
        groups = self.centres[: self.topology.slice_chips].reshape(count, -1, 2)
        middles, centre = groups.mean(axis=1), groups.mean(axis=(0, 1))
        distance, radius = np.hypot(*(middles[0] - centre)), np.hypot(*(groups[0] - middles[0]).T).max()
        places = centre + (middles - centre) * (1 + (radius + 0.5 * self.margin[0]) / distance)
        return [(x, y, f"{axis} {index}") for index, (x, y) in enumerate(places)]

    def on_page(self, points: ArrayLike) -> Points:
        """Points as a web page has them, with y downwards."""
        return np.asarray(np.multiply(points, (1, -1)) + np.array([0, self.size[1]]))

    def page_boxes(self, boxes: Iterable[Box]) -> Points:
        """Boxes as a web page has them: left, top, width and height."""
        return np.array([[x, self.size[1] - (y + height), width, height] for x, y, width, height in boxes])

    def page_labels(self) -> list[tuple[float, float, float, str]]:
        """The captions and the bars' names, each with the middle of its text and a font size."""
        labels = [
            (x, y + 0.35 * self.gap, min(0.6 * self.gap, 1.7 * self.panel[0] / len(words)), words)
            for x, y, words in self.captions()
        ]
        bars = self.bars().items()
        return labels + [(x + w / 2, y + h / 2, 0.7 * h, words) for (x, y, w, h), words in bars]

    def arrows(self, width: float, clearance: float, barb: float) -> Points:
        """A half arrow for each of `links`, as [link, corner, xy], to the right of its cable.

        It stops `clearance` short of each end. Its head is `barb` times as wide as its shaft.
        """
        span = self.heads - self.tails
        length = np.hypot(*span.T).clip(1e-9)
        forwards = span / length[:, None]
        right = forwards[:, ::-1] * (1, -1)
        axis = self.topology.wiring.axis[self.links]
        widths = np.where(axis == NETWORK, min(width * self.strip / 1.6, self.host_pitch / 2.6 / barb), width)
        if self.spokes:
            wiring = self.topology.wiring
            ports = np.diff(wiring.first)[wiring.source[self.links]]
            widths = np.where(wiring.is_ici[self.links], np.minimum(0.2, 1.6 / ports), widths)
            clearance = 0.06
        widths = np.where(axis == UPLINK, 0.2 * self.strip / barb, widths)
        clear = np.where((axis == NETWORK) | (axis == UPLINK), 0.06 * self.strip, clearance)
        tip = length - clear
        neck = tip - np.minimum(1.3 * barb * widths, 0.5 * (tip - clear) * (widths < length))
        along = np.stack([clear, tip, neck, neck, clear], axis=1)
        across = widths[:, None] * (
            0.14 + (barb + 0.2) * self._lanes()[:, None] + np.array([0, 0, barb, 1, 1])
        )
        corners: Points = along[..., None] * forwards[:, None] + across[..., None] * right[:, None]
        return self.tails[:, None] + corners

    def _lanes(self) -> Ints:
        """For each of `links`, how many earlier ones join the same two nodes."""
        if self.grid or self.spokes:
            return np.zeros(len(self.links), int)
        wiring = self.topology.wiring
        pairs = wiring.source[self.links] * wiring.nodes + wiring.target[self.links]
        order = np.argsort(pairs, kind="stable")
        return np.asarray(order.argsort() - pairs[order].searchsorted(pairs))


def _tile(count: int, pitch: Points, aspect: float) -> tuple[Points, Points]:
    """The lower left corners of `count` tiles in reading order, and the size of them all."""

    def misfit(columns: int) -> float:
        rows = math.ceil(count / columns)
        return abs(math.log(columns * pitch[0] / (rows * pitch[1]) / aspect)) + 0.6 * (count % columns > 0)

    columns = min(range(1, count + 1), key=misfit)
    row, column = np.divmod(np.arange(count), columns)
    return np.column_stack([column, row[-1] - row]) * pitch, pitch * (columns, row[-1] + 1)
