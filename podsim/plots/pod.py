"""Drawing a pod: its chips, its links in any colours, and its faults."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from numpy.typing import NDArray

from podsim.arrays import Bools
from podsim.clock import TICKS
from podsim.inputs.units import counted
from podsim.network import Topology, Torus
from podsim.network.faults.states import FaultTimes
from podsim.plots import style
from podsim.plots.layout import DIAGONALS, Box, MapLayout, Points
from podsim.plots.margins import Margins
from podsim.plots.options import plot_method, wanted

Span = tuple[float, float]
"""A start and an end, in seconds."""
ALWAYS: Span = 0.0, np.inf

_INK = "#444444"
_ARROWS = dict(zip(DIAGONALS, "↗↖↙↘", strict=True))
_ROOMY = 24  # Points between chips, from which there is room for ranks.


def natural_size(layout: MapLayout) -> tuple[float, float]:
    """The inches that the drawing wants, without its title, axes and legend."""
    longest = layout.size.max()
    width, height = layout.size * min(0.85, max(0.5, 5.5 / longest), _most_inches(layout) / longest)
    return float(width), float(height)


def _most_inches(layout: MapLayout) -> float:
    if layout.round:
        return 6
    return 11.5 if layout.grid or layout.topology.slices > 1 else 9.5


def _room_in(ax: Axes, extra_keys: int) -> Points:
    """The inches that are left in some axes, after a colour bar, a subtitle, labels and a legend."""
    whole, lines = style.inches([ax]), 4 + 1.3 * extra_keys * wanted().legend
    return np.maximum(whole - (style.colour_bar_inches(), lines * style.points() / 72), whole / 3)


class PodDrawing:
    """A topology on axes. `keys` gathers what its legend must explain.

    `extra_keys` is how many of those will have a line to themselves.
    """

    def __init__(
        self, topology: Topology, ax: Axes | None, margins: bool = True, extra_keys: int = 0
    ) -> None:
        self.topology, self.layout = topology, MapLayout(topology, margins)
        width, height = natural_size(self.layout)
        self.figure, self.ax = style.axes(ax, (max(width, 4.6) + 1.6, max(height, 1.5) + 1.7))
        self.scale = 72 * float(
            ((_room_in(ax, extra_keys) if ax else (width, height)) / self.layout.size).min()
        )
        """Roughly how many points there are from a chip to the next."""
        self.roomy = self.scale >= _ROOMY and not self.layout.spokes
        self.radius = 0.2 if self.roomy else 0.07 if self.layout.spokes else 0.13
        self.keys: list[Artist] = []
        self._frame()
        Margins.of(self.ax)

    def links(self, colours: NDArray[Any]) -> None:
        """Draw every working link in `colours[link]`."""
        layout, topology = self.layout, self.topology
        # A long ring has room for links that are wider than they are long.
        width = 0.08 if self.roomy else max(0.16 if self.scale > 8 else 0.26, 9 / self.scale * layout.round)
        width *= 0.85 if layout.layers > 1 or topology.slices > 1 else 1
        if not layout.grid:  # Its links are long, and cross.
            width = max(0.35, min(30 / len(layout.links) ** 0.5, 0.1 * self.scale, 2.5)) / self.scale
        arrows = layout.arrows(width, self.radius * (width < 1), 1.9 if self.roomy else 1)
        self._arrows = arrows
        working = np.flatnonzero(topology.wiring.bandwidth[layout.links])
        if not layout.grid:  # The busiest are darkest, and go on top.
            working = working[np.argsort(-_lightness(colours[layout.links[working]]), kind="stable")]
        self._polygons(arrows[working], facecolors=colours[layout.links[working]], gid="links", zorder=2)
        for axis, size in list(topology.slice_axes.items())[2:] if layout.grid else ():
            if size > 1:
                self._symbol(_ARROWS[axis], f"{axis} link, to and from the next layer")
        if layout.spokes:
            self._symbol("*", "spokes: the links that leave a node, clockwise by kind and target")
        if topology.slices > 1:
            self._symbol("↘", "PCIe link, to and from the host")
            self._network()
        if layout.round and not self.roomy:
            self._symbol("↻", "the inner links run clockwise")
        self._wraps()

    def outline(self, links: Bools, colour: str, weight: float = 1) -> None:
        """Draw the edges of some of the arrows that `links` drew."""
        look = {"facecolors": "none", "edgecolors": colour, "gid": "outlines", "zorder": 3}
        width = weight * np.clip(self.scale / 30, 0.4, 1)
        self._polygons(self._arrows[links[self.layout.links]], linewidths=width, **look)

    def chips(self) -> None:
        centres, ranks = self.layout.centres, np.arange(self.topology.chips)
        if self.scale > 6:
            self._discs(centres, facecolors="white", edgecolors=_INK, linewidths=min(0.8, self.scale / 40))
        elif not self.layout.grid:
            self._discs(centres, facecolors=style.ink(style.SOFT), linewidths=0)
        self.switches()
        if self.topology.slices == 1:
            for x, y, words in self.layout.group_labels():
                self.ax.text(
                    x, y, style.label(words), size="xx-small", ha="center", va="center", in_layout=False
                )
        if self.roomy:
            self.numbers(centres, ranks, ["black"] * len(ranks))
        elif self.layout.round:
            ranks = ranks[:: -(-self.topology.slice_chips // 8)]
            inside = centres[ranks] - 0.16 * self.layout.radius * self.layout.outwards[ranks]
            self.numbers(inside, ranks, [style.ink()] * len(ranks), self.layout.radius / 4)

    def switches(self) -> None:
        if len(places := self.layout.switches):
            side = max(1.6 * self.radius, 2.5 / self.scale)
            self._boxes(
                [(x - side / 2, y - side / 2, side, side) for x, y in places], facecolors=style.BLUE, zorder=4
            )
            self._key("s", "switch", color=style.BLUE)

    def tiles(self, colours: NDArray[Any], values: NDArray[Any]) -> None:
        """Draw each chip as a square in `colours[rank]`, with its value if there is room."""
        side = max(0.94, 9 / self.scale * self.layout.round) if self.scale > 8 or self.layout.round else 1
        side *= 0.7 if self.layout.round else 1
        squares = [(x - side / 2, y - side / 2, side, side) for x, y in self.layout.centres]
        self._boxes(squares, facecolors=colours, antialiased=side != 1, gid="chips")
        if self.scale >= 13 and len(values) <= 1024:
            dark = _lightness(colours) < 0.5
            self.numbers(self.layout.centres, values, np.where(dark, "white", "black"), 0.8 * side)

    def circle(self, links: NDArray[Any], label: str) -> None:
        """Draw the eye to a few links."""
        places = self.layout.middles[np.isin(self.layout.links, links)]
        size = max(min(13, 1.5 * self.scale), 0.56 * self.scale)
        self._mark(places, "o", size, label, mfc="none", mec=style.GREEN, mew=1.8)

    def numbers(self, places: Points, values: NDArray[Any], colours: Any, width: float = 0.4) -> None:
        """Write `values` as large as fits in `width`."""
        size = min(
            style.points("small"), 1.35 * width * self.scale / max(2.2, len(str(values.max(initial=0))))
        )
        for (x, y), value, colour in zip(places.tolist(), values.tolist(), colours, strict=True):
            text = self.ax.text(x, y, str(value), size=size, color=colour, ha="center", va="center_baseline")
            text.set(in_layout=False, zorder=6)

    def faults(self, span: Span = ALWAYS) -> None:
        """Mark the lasting faults, and the timed ones that fall in a `span` of seconds."""
        topology, links = self.topology, self.layout.links
        speed = topology.wiring.bandwidth[links] / topology.healthy.wiring.bandwidth[links]
        self._mark_cables(speed == 0, (speed > 0) & (speed < 1), "{} cable", style.SKY)
        slow_chips = [rank for rank, share in topology.chip_speeds.items() if share < 1]
        self._mark_chips(slow_chips, "slow chip", style.BLUE)
        if timed := [
            each for each in topology.timed_faults if each.at < span[1] and each.end / TICKS > span[0]
        ]:
            links_of, (dead, slow) = FaultTimes(topology).links_of, np.zeros((2, len(topology.wiring)), bool)
            for fault in timed:
                (slow if fault.speed else dead)[links_of(fault)] = True
            self._mark_cables(dead[links], slow[links], "{} for a time", style.FAULT)
            chips = [rank for fault in timed for rank in fault.chips]
            self._mark_chips(chips, "chip, slow or dead for a time", style.FAULT)

    def _mark_cables(self, dead: Bools, slow: Bools, label: str, colour: str) -> None:
        size = float(np.clip(0.3 * self.scale, 9, 13))
        for state, chosen, marker, points in (("dead", dead, "X", size), ("slow", slow, "D", 0.5 * size)):
            places = self.layout.middles[chosen]
            self._mark(places, marker, points, label.format(state), mfc=colour, mec="black", mew=0.7)

    def _mark_chips(self, ranks: list[int], label: str, colour: str) -> None:
        size = max(10, 2.5 * self.radius * self.scale)
        self._mark(self.layout.centres[ranks], "s", size, label, mfc="none", mec=colour, mew=2)

    def legend(self) -> None:
        style.legend(self.ax, self.keys, "below")

    def _frame(self) -> None:
        layout, ax = self.layout, self.ax
        ax.set(xlim=(0, layout.size[0]), ylim=(0, layout.size[1]), aspect="equal")
        ax.spines[:].set_visible(False)
        ax.tick_params(length=0, colors=style.ink(style.SOFT))
        shape = layout.grid.shape if layout.grid and not layout.round else ()
        if not shape:
            ax.set_axis_off()
        for index, axis in enumerate((ax.xaxis, ax.yaxis)):
            side = shape[index] if index < len(shape) else 0
            marks = np.arange(0, side, 2 ** max(0, int(np.ceil(np.log2(1.7 * style.points() / self.scale)))))
            origins = np.unique(layout.origins[..., index])
            origins = origins if len(origins) <= 16 else origins[:1]
            axis.set_ticks(np.add.outer(origins, marks).ravel(), np.tile(marks, len(origins)).astype(str))
            axis.set_label_text(f"{'xy'[index]} (chips)" if side else "")
        if (size := min(style.points("small"), 0.75 * layout.gap * self.scale)) >= 4:
            for x, y, words in layout.captions():
                fitting = min(size, 1.7 * layout.panel[0] * self.scale / len(words))
                ax.text(x, y, words, size=fitting, ha="center", va="bottom").set_in_layout(False)

    def _wraps(self) -> None:
        layout, wiring = self.layout, self.topology.wiring
        ranks, places = layout.copies()
        if layout.grid and len(ranks):
            self._boxes(layout.margins(), facecolors=style.band(), zorder=0)
            dashes, edge = ({"linestyles": [(0, (2, 1.5))]}, 0.7) if self.roomy else ({}, 0.25)
            self._discs(places, facecolors="white", edgecolors="#777777", linewidths=edge, **dashes)
            if self.roomy:
                self.numbers(places, ranks, ["#777777"] * len(ranks))
            words = f"wrap link, to a copy of the far chip{_twists(layout.grid)}"
            self.keys.append(Patch(color=style.band(), label=words))
        elif layout.round and self.roomy and wiring.wraps.any():
            for link in layout.bare_wraps():
                ends = np.stack([layout.tails[link], layout.heads[link]]).T
                self.ax.plot(*ends, color=style.band(), lw=0.5 * self.scale, zorder=0)
            self.keys.append(Patch(color=style.band(), label="wrap link"))

    def _network(self) -> None:
        layout = self.layout
        side = min(0.16 * layout.strip, 0.8 * layout.host_pitch)
        height = 0.16 * layout.strip
        hosts = [(x - side / 2, y - height / 2.5, side, height) for x, y in layout.hosts]
        self._boxes(hosts, facecolors=style.ink(style.SOFT), zorder=3)
        self._key("s", "host", color=style.ink(style.SOFT))
        if side * self.scale >= 9:
            middles = np.add(layout.hosts, (0, height / 10))
            self.numbers(middles, np.arange(len(hosts)), [style.ink(0)] * len(hosts), side)
        bars = layout.bars()
        self._boxes(list(bars), facecolors=style.ink(style.FAINT), zorder=1)
        for (x, y, width, height), words in bars.items():
            size = min(style.points("small"), 0.85 * height * self.scale)
            self.ax.text(x + width / 2, y + height / 2, words, size=size, ha="center", va="center_baseline")

    def _mark(self, places: Points, marker: str, points: float, label: str, **look: Any) -> None:
        """Markers with a white rim, which stand out from links of any colour."""
        if not len(places):
            return
        rim = [withStroke(linewidth=look["mew"] + 2.2, foreground="white")]
        self.ax.plot(*places.T, marker, ms=points, zorder=7, gid=label, path_effects=rim, **look)
        self._key(marker, label, **look)

    def _key(self, marker: str, label: str, **look: Any) -> None:
        self.keys.append(Line2D([], [], marker=marker, ms=8, linestyle="", label=label, **look))

    def _symbol(self, symbol: str, label: str) -> None:
        """A key whose marker is a character."""
        self._key(f"${symbol}$", label, color=style.ink(style.SOFT), mew=0)

    def _discs(self, places: Points, **look: Any) -> None:
        across = 2 * self.radius
        discs = EllipseCollection(
            across, across, 0, units="xy", offsets=places, offset_transform=self.ax.transData, **look
        )
        self.ax.add_collection(discs, autolim=False).set(zorder=4, in_layout=False)

    def _boxes(self, boxes: list[Box], **look: Any) -> None:
        table = np.array(boxes)
        self._polygons(table[:, None, :2] + table[:, None, 2:] * [(0, 0), (1, 0), (1, 1), (0, 1)], **look)

    def _polygons(self, corners: Points, **look: Any) -> None:
        polygons = PolyCollection(corners, snap=False, in_layout=False, **{"linewidths": 0} | look)  # type: ignore[arg-type]
        self.ax.add_collection(polygons, autolim=False)


def _lightness(colours: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(colours[:, :3] @ (0.3, 0.6, 0.1))


def _twists(topology: Torus) -> str:
    """How far a twisted torus's wrap links lead along the other axes."""
    axes = topology.axes
    shifts = [
        f"{axis} wraps to {', '.join(f'{to} + {-by}' for to, by in zip(axes, lap, strict=True) if by < 0)}"
        for axis, lap in zip(axes, topology.laps, strict=True)
        if lap.min() < 0
    ]
    return f"\n(twisted: {'; '.join(shifts)})" if shifts else ""


@plot_method
def plot_topology(topology: Topology, ax: Axes | None = None) -> Figure:
    """The wiring, with a colour for each axis or kind of link."""
    pod, wiring = PodDrawing(topology, ax), topology.wiring
    colours = style.axis_colours(wiring.kinds)
    pod.links(to_rgba_array(list(colours.values()))[wiring.kind])
    if not pod.layout.grid:
        pod.keys += [Patch(color=colours[kind], label=style.label(kind)) for kind in topology.kinds[:8]]
    pod.chips()
    pod.faults()
    pod.legend()
    style.title(pod.ax, str(topology), counted(topology.chips, "chip"))
    return pod.figure
