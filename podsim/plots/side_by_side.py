"""The link maps of several runs on one scale, and the map of the difference between two."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from podsim.arrays import NONE, Floats
from podsim.inputs.errors import InputError
from podsim.inputs.units import counted, show_time
from podsim.network import Topology
from podsim.plots import rendering, style
from podsim.plots.layout import MapLayout
from podsim.plots.links import draw_load
from podsim.plots.pod import PodDrawing, natural_size
from podsim.results.link_changes import LinkChanges, Overlay, values_at
from podsim.results.outcome import Outcome

_MOST_ACROSS = 3


def panels(
    topologies: list[Topology], axes: Sequence[Axes] | None, margins: bool = True, bars: int = 1
) -> tuple[Figure, list[Axes]]:
    """The user's axes, or new ones: in rows, or in a column if the drawings are wide."""
    count = len(topologies)
    if axes is not None:
        if len(given := _listed(axes)) != count:
            raise InputError(f"there are {count} topologies to draw; give {count} axes, not {len(given)}")
        return style.axes(given[0])[0], [style.axes(each)[1] for each in given]
    width, height = np.max([natural_size(MapLayout(each, margins)) for each in topologies], axis=0)
    columns = 1 if width > 1.5 * height else math.ceil(count / math.ceil(count / _MOST_ACROSS))
    rows = math.ceil(count / columns)
    shrink = min(1.0, (13 if margins else 11) / (columns * width), (5.5 if margins else 3.5) / height)
    size = (
        columns * (max(shrink * width, 3.8) + 0.7) + 0.9 * (bars if columns > 1 else 1),
        rows * (max(shrink * height, 1) + 1.2 + 0.7 * margins),
    )
    figure = rendering.new_figure(size)
    grid = figure.add_gridspec(rows, columns)
    return figure, [figure.add_subplot(grid[index]) for index in range(count)]


def _listed(axes: Axes | Sequence[Axes]) -> list[Axes]:
    return list(np.ravel(np.array(axes, object)))


def plot_runs(
    results: Mapping[str, Outcome], axes: Sequence[Axes] | None = None, show: str = "bytes"
) -> Figure:
    """Every link of every run, on one colour scale. Utilisation hides that one run takes longer."""
    figure, axes = panels([result.topology for result in results.values()], axes)
    loads, unit = _loads(results, show)
    scale = ScalarMappable(Normalize(0, max(load.max() for load in loads) or 1), style.heat())
    for (name, result), load, ax in zip(results.items(), loads, axes, strict=True):
        draw_load(result.topology, load, scale, ax, (0, result.time)).legend()
        detail = f"{result.topology}; busiest link: {_amount(load.max(), unit)}"
        style.title(ax, f"{style.shorten(name)}: {show_time(result.time)}", detail, [name])
    style.colour_bars(
        scale, axes, f"Bytes carried by a link ({unit})" if show == "bytes" else "Link utilisation (%)"
    )
    return figure


def plot_difference(
    results: Mapping[str, Outcome], changes: LinkChanges, show: str, axes: Axes | Sequence[Axes] | None
) -> Figure:
    overlay, given = changes.overlay, None if axes is None else _listed(axes)
    if given is not None and len(given) not in ((1, 2, 3) if overlay else (2,)):
        problem, counts = (
            ("", "1 for the difference, 2 for the runs or 3 for all")
            if overlay
            else ("runs on different shapes have no map of the difference, so ", "2")
        )
        raise InputError(f"{problem}{counted(len(given), 'set')} of axes will not do; give {counts}")
    if overlay is None or (given and len(given) == 2):
        return plot_runs(results, given, show)
    given = given or panels([overlay.topology] * 3, None, bars=2)[1]
    if len(given) == 3:
        plot_runs(results, given[:2], show)
    return _draw_change(results, overlay, show, given[-1])


def _draw_change(results: Mapping[str, Outcome], overlay: Overlay, show: str, ax: Axes) -> Figure:
    """Links that the runs do not share are hollow, as all their load would show as a change."""
    (before, after), unit = _loads(results, show)
    change = np.where(overlay.shared, values_at(after, overlay.b) - values_at(before, overlay.a), 0)
    most = float(abs(change).max()) or 1
    scale = ScalarMappable(Normalize(-most, most), style.diverging())
    pod = PodDrawing(overlay.topology, ax)
    pod.links(np.where(overlay.shared[:, None], scale.to_rgba(change), to_rgba("none")))
    (a, b), in_a, in_b = map(style.shorten, results), overlay.a != NONE, overlay.b != NONE
    marks = [
        (in_a & ~in_b, style.GREEN, f"only in {a}"),
        (in_b & ~in_a, style.PURPLE, f"only in {b}"),
        (in_a & in_b & ~overlay.shared, style.ORANGE, "leads to another chip in each"),
    ]
    for links, colour, words in marks:
        if links.any():
            pod.outline(links, colour)
            pod.keys.append(Patch(facecolor="none", edgecolor=colour, label=style.literal(words)))
    pod.chips()
    pod.legend()
    unit = "points" if unit == "%" else unit
    low, high = (f"{each:+.4g}" if each else "0" for each in (change.min(), change.max()))
    detail = f"from {low} to {high} {unit}" if change.any() else "no change on the links that both have"
    style.title(ax, f"{b} minus {a}", detail, [a, b])
    style.colour_bar(scale, [ax], f"Change in {show} ({unit})")
    return pod.figure


def _loads(results: Mapping[str, Outcome], show: str) -> tuple[list[Floats], str]:
    """Each run's value for each link, and their unit."""
    uses = [result.link_use for result in results.values()]
    if show != "bytes":
        return [100 * use.shares for use in uses], "%"
    unit, size = style.si_unit(max(int(use.bytes.max()) for use in uses), "B")
    return [use.bytes / size for use in uses], unit


def _amount(value: float, unit: str) -> str:
    return f"{value:.3g}%" if unit == "%" else f"{value:.4g} {unit}"
