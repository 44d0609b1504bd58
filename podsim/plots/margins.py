"""Room for the words round a plot, whichever way its figure is laid out."""

from typing import Any, Self

from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.gridspec import SubplotSpec
from matplotlib.legend import Legend
from matplotlib.text import Annotation, Text
from matplotlib.transforms import Bbox, ScaledTranslation

_MOST_TAKEN = 0.75  # Of the axes' height. Past that, it is better to lose a legend's end than the plot.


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
    """Stacks a title, a subtitle, the plot, its labels and a legend, and shrinks the plot to make room.

    A figure with no layout engine has margins for just a title and labels. An engine finds room for anything,
    but misjudges it round axes of a fixed aspect, which move as they grow. Those hold all their own words.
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
        left, labels = self._labels(renderer)
        (title, subtitle), legend = self._stack_titles(renderer), self._hang_legend(renderer, labels)
        if ax.figure.figure.get_layout_engine() is None:
            # The usual margin is not always deep enough for the labels, if a legend must follow them.
            left, above, below = 0, subtitle, legend and legend + labels / 2
        elif self.ax.get_aspect() != "auto":
            above, below = title + subtitle, labels + legend
        else:
            return place
        for twin in ax.get_shared_x_axes().get_siblings(ax):
            if not twin.get_axes_locator() and twin.get_position(original=True).bounds == place.bounds:
                twin.set_axes_locator(self)
        width, height = ax.figure.bbox.size
        height = max(height, (above + below) / (_MOST_TAKEN * place.height))
        left = min(left / width, place.width / 2)
        return Bbox.from_extents(
            place.x0 + left, place.y0 + below / height, place.x1, place.y1 - above / height
        )

    def _labels(self, renderer: RendererBase) -> tuple[float, float]:
        """The pixels that ticks and labels take, to the left and below."""
        ax = self.ax
        y, x = (axis.get_tightbbox(renderer) if ax.axison else None for axis in (ax.yaxis, ax.xaxis))
        return max(0, ax.bbox.x0 - y.x0) if y else 0, max(0, ax.bbox.y0 - x.y0) if x else 0

    def _stack_titles(self, renderer: RendererBase) -> tuple[float, float]:
        """Lift the titles, which `set_title` puts back. Returns the pixels for them and for the subtitle."""
        ax, figure, texts = self.ax, self.ax.figure.figure, set(self.ax.texts)
        titles = [child for child in ax.get_children() if isinstance(child, Text) and child not in texts]
        pad, subtitle = self.title_pad * figure.dpi, 0.0
        if self.subtitle is not None and self.subtitle in texts and self.subtitle.get_visible():
            subtitle = self.subtitle.get_window_extent(renderer).height + 0.4 * pad
            lift = ScaledTranslation(0, (pad + subtitle) / figure.dpi, figure.dpi_scale_trans)
            for title in titles:
                title.set_transform(ax.transAxes + lift)
        heights = [pad + title.get_window_extent(renderer).height for title in titles if title.get_text()]
        return max(heights, default=0), subtitle

    def _hang_legend(self, renderer: RendererBase, labels: float) -> float:
        """Put the legend under the labels. Returns its height in pixels."""
        ax, figure, legend = self.ax, self.ax.figure.figure, self.legend
        if legend is None or legend is not ax.get_legend() or not legend.get_visible():
            return 0
        drop = ScaledTranslation(0, -labels / figure.dpi, figure.dpi_scale_trans)
        legend.set_bbox_to_anchor((0.5, 0), ax.transAxes + drop)
        return float(legend.get_window_extent(renderer).height)
