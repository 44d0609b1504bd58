"""What all figures share: colours, axes, titles, legends and the setting of users' text."""

import math
import re
import textwrap
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import cycle
from typing import Any, Literal

import numpy as np
from matplotlib import colormaps, rcParams, rcParamsDefault
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, LinearSegmentedColormap, ListedColormap, to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox
from numpy.typing import NDArray

from podsim.arrays import Floats
from podsim.inputs.errors import InputError, brief
from podsim.inputs.units import TIME_UNITS, si_units, unit_for
from podsim.plots import rendering
from podsim.plots.margins import LevelWith, Margins
from podsim.plots.options import wanted
from podsim.plots.rendering import OwnFigure

# Okabe and Ito's palette, which people with any common colour blindness can tell apart.
BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
VERMILION = "#D55E00"
SKY = "#56B4E9"
PURPLE = "#CC79A7"
YELLOW = "#F0E442"
BLACK = "#000000"
PALETTE = (BLUE, ORANGE, GREEN, VERMILION, SKY, PURPLE, YELLOW, BLACK)
GREY = "#BBBBBB"
IDLE = "#DADADA"
FAULT = "#F08CC4"  # Timed faults.
AXIS_COLOURS = {"x": BLUE, "y": ORANGE, "z": GREEN, "pcie": PURPLE, "dcn": VERMILION}
# Its lightness falls evenly, so it reads in grey too. The palest end would vanish on white paper.
HEAT = ListedColormap(colormaps["magma_r"](np.linspace(0.06, 0.84, 256)), "heat")
SOFT, FAINT, FAINTEST = 0.73, 0.145, 0.045
"""Strengths of `ink`: for secondary text, for idle links, and for a band behind the data."""
_LONGEST_LABEL = 40  # In characters. A longer name would take a legend's room from the plot.
_FAR = 200  # Lengths of a window from the start of a run. Past this, ticks would need over four figures.
_SIGNS = re.compile(r"(?<=\d) us\b| -> ")
_LEFT_TO_RIGHT = "\N{LEFT-TO-RIGHT MARK}"

Place = Literal["inside", "below", "beside", "beside or below"]


def ink(strength: float = 1.0) -> str:
    """A colour between that of the background (0) and that of text (1), in whatever style is in use."""
    paper, text = (np.array(to_rgb(rcParams[key])) for key in ("figure.facecolor", "text.color"))
    if paper.sum() < text.sum():
        strength **= 0.75  # Faint greys are harder to see on black.
    return to_hex(tuple(paper + strength * (text - paper)))


def is_dark() -> bool:
    return sum(to_rgb(ink(0))) < sum(to_rgb(ink(1)))


def palette() -> tuple[str, ...]:
    return (*PALETTE[:-1], ink())


def axis_colours(kinds: Sequence[str]) -> dict[str, str]:
    """A colour for each kind of link: an axis's usual one, or else one that the others leave free."""
    spare = cycle(each for each in palette() if each not in map(AXIS_COLOURS.get, kinds))
    return {kind: AXIS_COLOURS.get(kind) or next(spare) for kind in kinds}


def heat() -> Colormap:
    """The colour scale, which stands out more from the background as it rises."""
    return HEAT.reversed() if is_dark() else HEAT


def diverging() -> Colormap:
    """Blue for less and red for more. No change is close to the background."""
    ends = (SKY, "#FF8A50") if is_dark() else ("#08519C", "#B2182B")
    return LinearSegmentedColormap.from_list("change", [ends[0], ink(FAINT), ends[1]], 255)


def band() -> str:
    """A blue that is close to the background, so that links of any colour show on it."""
    return "#1B2F3D" if is_dark() else "#E4EEF5"


def axes(ax: Axes | None, size: tuple[float, float] = (8, 4)) -> tuple[Figure, Axes]:
    """The user's axes and their figure, or new ones of `size` inches."""
    if ax is None:
        (ax,) = panels(size)
    elif not isinstance(ax, Axes):
        raise InputError(
            f"{brief(ax)} is not a matplotlib Axes; give other options by name, as in op='name' or chips=[0]"
        )
    return rendering.shown_once(ax.figure.figure), ax


def panels(size: tuple[float, float], rows: int = 1, columns: int = 1) -> list[Axes]:
    """A grid of new axes, in reading order."""
    figure = rendering.new_figure(size)
    found = [figure.add_subplot(rows, columns, index + 1) for index in range(rows * columns)]
    for ax in found:
        ax.spines[["top", "right"]].set_visible(False)
    return found


def time_axis(ax: Axes, span: float, label: str = "Time") -> float:
    """Label the x axis in a unit that suits `span` seconds, and return that unit in seconds."""
    unit, scale = unit_for(span / 2, TIME_UNITS)
    ax.set_xlabel(f"{label} ({unit.replace('us', 'µs')})")
    return scale


def time_span(ax: Axes, start: float, stop: float) -> Callable[[Floats], Floats]:
    """Make the x axis run between two times. Returns the function that turns seconds into its unit.

    A short stretch of a long run is counted from its start, as its times would differ only in late figures.
    """
    origin = start if stop > _FAR * (stop - start) else 0
    scale = time_axis(ax, stop - origin, f"Time after {origin:.9g} s" if origin else "Time")
    ax.set_xlim((start - origin) / scale, (stop - origin) / scale or 1)
    return lambda seconds: (seconds - origin) / scale


def title(ax: Axes, heading: str, detail: str = "", names: Iterable[str] = ()) -> None:
    """A title with a smaller line under it, both wrapped to the axes' width. They may hold users' `names`."""

    def chosen(choice: bool | str, own: str, size: float | str) -> str:
        return choice if isinstance(choice, str) else wrapped(typeset(own, names), ax, size) if choice else ""

    if words := chosen(wanted().title, heading, rcParams["axes.titlesize"]):
        ax.set_title(words)
    if words := chosen(wanted().subtitle, detail, "small"):
        place: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points", "ha": "center"}
        Margins.of(ax).subtitle = ax.annotate(
            words, (0.5, 1), (0, 4), va="bottom", fontsize="small", color=ink(SOFT), gid="subtitle", **place
        )


def legend(ax: Axes, handles: Sequence[Artist] | None = None, place: Place = "beside", **look: Any) -> None:
    """A legend. The `place` "beside" needs a figure of podsim's own. In a user's, it lies "inside", as in
    pandas, or "below" if the plot has no gaps, which is what "beside or below" says.
    """
    handles = ax.get_legend_handles_labels()[0] if handles is None else handles
    if not (wanted().legend and handles):
        return
    words = [str(handle.get_label()) for handle in handles]
    words = [f" {each}" if each.startswith("_") else each for each in words]  # Matplotlib would hide those.
    size = "small" if rcParams["legend.fontsize"] == rcParamsDefault["legend.fontsize"] else None
    look = {"fontsize": size, "frameon": False} | look
    if place.startswith("beside") and isinstance(ax.figure.figure, OwnFigure):
        ax.legend(handles, words, loc="upper left", bbox_to_anchor=(1, 1), **look)
        return
    size = size or rcParams["legend.fontsize"]
    key_width = 3 * points(size)  # A key, with the gaps on both sides of it.
    words = [wrapped(each, ax, size, key_width) for each in words]
    look |= {"handlelength": 1.4, "handletextpad": 0.5, "columnspacing": 1.1}
    if place.endswith("below"):
        widest = key_width + max(_width(line, size) for each in words for line in each.split("\n"))
        columns = max(1, int(72 * inches([ax])[0] / widest))
        Margins.of(ax).legend = ax.legend(
            handles, words, loc="upper center", ncols=columns, borderaxespad=0, **look
        )
    else:
        ax.legend(handles, words, loc="best", **look | {"frameon": True, "edgecolor": "none"})


def points(size: float | str = "medium") -> float:
    """A font size, such as "small", in the style that is in use."""
    return FontProperties(size=size).get_size_in_points()


def labels_across(ax: Axes, letters: int) -> int:
    """How many tick labels of so many letters fit side by side."""
    return max(2, int(72 * inches([ax])[0] / (0.7 * (letters + 1) * points(rcParams["xtick.labelsize"]))))


def wrapped(text: str, ax: Axes, size: float | str, taken: float = 0) -> str:
    """`text` in lines that fit the width of some axes, less the points that are `taken`."""
    room, lines = 72 * inches([ax])[0] - taken, []
    for line in text.split("\n"):
        count = math.ceil(_width(line, size) / max(room, 8 * points(size)))
        lines += _even_lines(line, count) if count > 1 and "$" not in line.replace(r"\$", "") else [line]
    return "\n".join(lines)


def _even_lines(line: str, count: int) -> list[str]:
    """About `count` lines, none longer than it need be."""
    widths = range(len(line) // count, len(line) + 1)
    choices = (textwrap.wrap(line, max(1, width), break_long_words=False) for width in widths)
    return next(lines for lines in choices if len(lines) <= count)


def _width(line: str, size: float | str) -> float:
    """The width of a line of text, in points."""
    with rendering.ignoring_missing_letters():
        return float(text_to_path.get_text_width_height_descent(line, FontProperties(size=size), False)[0])


def typeset(text: str, names: Iterable[str] = ()) -> str:
    return literal(with_signs(text, names))


def with_signs(text: str, names: Iterable[str] = ()) -> str:
    """The terminal's words, with the signs that print has. Users' `names` in them stay as they are.

    >>> with_signs("0 -> 4 in 3 us, for 'a -> b'", ["a -> b"])
    "0 → 4 in 3 µs, for 'a -> b'"
    """
    kept = sorted({name for name in names if _SIGNS.search(name)}, key=len, reverse=True)
    signs = {" us": " µs", " -> ": " → "}
    pattern = "|".join([*map(re.escape, kept), _SIGNS.pattern])
    return re.sub(pattern, lambda match: signs.get(match[0], match[0]), text)


def inches(panels: Sequence[Axes]) -> NDArray[np.float64]:
    """The width and height that `panels` have between them, before any layout engine has run."""
    figure, box = panels[0].figure, Bbox.union([ax.get_position(original=True) for ax in panels])
    return np.asarray(np.multiply(box.size, figure.bbox.size) / figure.dpi)


def colour_bar_inches() -> float:
    """The width that a colour bar takes, with its numbers and its label."""
    return 0.25 + 3.6 * points() / 72 if wanted().colorbar else 0


def colour_bar(scale: ScalarMappable, beside: Sequence[Axes], label: str, **options: Any) -> None:
    """A colour bar of the same thickness on a figure of any size. Its room comes out of the axes' own."""
    if not wanted().colorbar:
        return
    figure, (width, height) = beside[0].figure, inches(beside)
    length = min(3.5, 0.9 * height)
    sizes = {"shrink": length / height, "aspect": length / 0.12, "pad": 0.12 / width}
    if not isinstance(figure.figure.get_layout_engine(), ConstrainedLayoutEngine):
        sizes["fraction"] = min(0.4, (colour_bar_inches() - 0.12) / width)
    # Only the bar of single axes has a place in their grid, which `tight_layout` needs.
    bar = figure.colorbar(scale, ax=beside[0] if len(beside) == 1 else list(beside), **sizes, **options)
    lines = math.ceil(_width(label, rcParams["axes.labelsize"]) / (72 * height))
    bar.set_label("\n".join(_even_lines(label, min(2, lines))))
    bar.outline.set_visible(False)
    if isinstance(bar.locator, MaxNLocator):
        # Ticks that follow the bar's height can change after the layout has made room for their labels.
        bar.locator.set_params(nbins=min(9, max(2, int(72 * length / (2 * rcParams["font.size"])))))
    if len(beside) == 1:
        LevelWith(beside[0], bar.ax)


def colour_bars(scale: ScalarMappable, beside: Sequence[Axes], label: str, **options: Any) -> None:
    """One bar for several axes. In a user's figure it stands by the last, where any layout can place it."""
    colour_bar(scale, beside if isinstance(beside[0].figure, OwnFigure) else beside[-1:], label, **options)


def nothing(ax: Axes, words: str) -> Figure:
    """Say why axes are empty, and return their figure."""
    ax.text(0.5, 0.5, words, transform=ax.transAxes, ha="center", va="center", color=ink(SOFT))
    ax.set_axis_off()
    return ax.figure.figure


def shorten(name: str) -> str:
    """A user's name on one short line. Long names mostly differ at their ends."""
    line, half = " ".join(name.split()), _LONGEST_LABEL // 2
    return line if len(line) <= _LONGEST_LABEL else f"{line[: half - 5]}…{line[-half - 4 :]}"


def labels(names: Iterable[str]) -> list[str]:
    """Short labels that differ wherever the names do.

    >>> labels(["a" * 30 + "1" + "z" * 30, "a" * 30 + "2" + "z" * 30, "b"])
    ['…aaaaaaaaaaaa1zzzzzzzzzzzzzzzzzzzzzzzzz…', '…aaaaaaaaaaaa2zzzzzzzzzzzzzzzzzzzzzzzzz…', 'b']
    """
    given, alike = list(names), defaultdict(list)
    for name in dict.fromkeys(given):
        alike[shorten(name)].append(name)
    chosen: dict[str, str] = {}
    for short, group in alike.items():
        same = [len(set(letters)) == 1 for letters in zip(*group, strict=False)]
        start = max(0, [*same, False].index(False) - 12)
        cuts = [f"…{name[start : start + _LONGEST_LABEL - 2]}…" for name in group]
        chosen |= dict(zip(group, cuts if len(group) > 1 else [short], strict=True))
    counts = Counter(chosen.values())
    return [literal(chosen[name] if counts[chosen[name]] == 1 else name) for name in given]


def label(name: str) -> str:
    return literal(shorten(name))


def axis_name(axis: str) -> str:
    return {"pcie": "PCIe", "dcn": "DCN"}.get(axis, axis)


def si_unit(value: float, unit: str) -> tuple[str, float]:
    """The multiple of `unit` that suits `value`, and its size."""
    return unit_for(value, si_units(unit))


def literal(text: str) -> str:
    r"""Users' text, kept from being read as a formula, or from turning round what stands beside it.

    >>> print(literal("$5 or $6"))
    \$5 or \$6
    """
    if any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in text):
        # A name that runs from right to left would otherwise take the figures and arrows near it along.
        text = _LEFT_TO_RIGHT + re.sub(r"(?=[:,] | →| \()|(?<=\n)", _LEFT_TO_RIGHT, text)
    return text.replace("$", r"\$")
