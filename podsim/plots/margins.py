"""Room for a subtitle above some axes and a legend below them, in a figure that podsim does not lay out."""

from typing import Any, Self

from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.gridspec import SubplotSpec
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.legend import Legend
from matplotlib.text import Annotation, Text
from matplotlib.transforms import Bbox, ScaledTranslation

_MOST_TAKEN = 0.6  # Of the axes' height. Past that, it is better to lose a legend's end than the plot.


class _Locator:
    """Matplotlib calls an axes locator whenever it draws or measures the axes, to learn where they lie."""

    def __init__(self, ax: Axes) -> None:
        self.ax = ax
        self.earlier: Any = ax.get_axes_locator()
        ax.set_axes_locator(self)

    def get_subplotspec(self) -> SubplotSpec | None:
        """`tight_layout` asks for this."""
        return self.ax.get_subplotspec()

    def __call__(self, ax: Any, renderer: RendererBase) -> Bbox:
        place: Bbox = self.earlier(ax, renderer) if self.earlier else ax.get_position(original=True)
        return place


class LevelWith(_Locator):
    """Keeps a colour bar within the height of its plot, clear of the words above and below that."""

    def __init__(self, plot: Axes, bar: Axes) -> None:
        super().__init__(bar)
        self.plot = plot

    def __call__(self, ax: Any, renderer: RendererBase) -> Bbox:
        place, plot = super().__call__(ax, renderer), self.plot.get_position()
        height = min(place.height, plot.height)
        return Bbox.from_bounds(place.x0, plot.y0 + (plot.height - height) / 2, place.width, height)


class Margins(_Locator):
    """The axes give up the room out of their own place, so nothing is cut off or lies on a neighbour, with or
    without `tight_layout`. A constrained layout finds the room itself.
    """

    def __init__(self, ax: Axes) -> None:
        super().__init__(ax)
        self.subtitle: Annotation | None = None
        self.legend: Legend | None = None
        self.title_pad = rcParams["axes.titlepad"] / 72

    @classmethod
    def of(cls, ax: Axes) -> Self:
        locator = ax.get_axes_locator()
        return locator if isinstance(locator, cls) and locator.ax is ax else cls(ax)

    def __call__(self, ax: Any, renderer: RendererBase) -> Bbox:
        place = super().__call__(ax, renderer)
        above, below = self._lift_titles(renderer), self._lower_legend(renderer)
        if isinstance(ax.figure.figure.get_layout_engine(), ConstrainedLayoutEngine):
            return place
        for twin in ax.get_shared_x_axes().get_siblings(ax):
            if not twin.get_axes_locator() and twin.get_position(original=True).bounds == place.bounds:
                twin.set_axes_locator(self)
        pixels = max(ax.figure.bbox.height, (above + below) / (_MOST_TAKEN * place.height))
        return Bbox.from_extents(place.x0, place.y0 + below / pixels, place.x1, place.y1 - above / pixels)

    def _lift_titles(self, renderer: RendererBase) -> float:
        """Keep titles above the subtitle, as `set_title` puts them back. Returns its height in pixels."""
        ax, figure, texts = self.ax, self.ax.figure.figure, set(self.ax.texts)
        if self.subtitle is None or self.subtitle not in texts or not self.subtitle.get_visible():
            return 0
        height = self.subtitle.get_window_extent(renderer).height + 0.4 * self.title_pad * figure.dpi
        lift = ScaledTranslation(0, self.title_pad + height / figure.dpi, figure.dpi_scale_trans)
        for child in ax.get_children():
            if isinstance(child, Text) and child not in texts:
                child.set_transform(ax.transAxes + lift)
        return height

    def _lower_legend(self, renderer: RendererBase) -> float:
        """Hang the legend under the x axis's labels. Returns the pixels that it needs."""
        ax, figure, legend = self.ax, self.ax.figure.figure, self.legend
        if legend is None or legend is not ax.get_legend() or not legend.get_visible():
            return 0
        labels = ax.xaxis.get_tightbbox(renderer) if ax.axison else None
        depth = max(0, ax.bbox.y0 - labels.y0) if labels else 0
        legend.set_bbox_to_anchor(
            (0.5, 0), ax.transAxes + ScaledTranslation(0, -depth / figure.dpi, figure.dpi_scale_trans)
        )
        # Any axes have a margin for their labels, though not always one that is deep enough for both lines.
        return float(legend.get_window_extent(renderer).height + depth / 2)
