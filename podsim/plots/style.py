"""What all figures share: colours, axes, users' text and saving."""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from matplotlib import colormaps, rc_context, rcParams
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.cm import ScalarMappable
from matplotlib.collections import Collection
from matplotlib.colorbar import Colorbar
from matplotlib.colors import Colormap, ListedColormap, to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox
from numpy.typing import NDArray

from podsim.inputs.errors import InputError, brief, suggest
from podsim.inputs.units import TIME_UNITS, si_units, unit_for
from podsim.plots import fonts, showing
from podsim.support.writing import MARK, Output, is_marked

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
AXIS_COLOURS = {"x": BLUE, "y": ORANGE, "z": GREEN, "pcie": PURPLE, "dcn": VERMILION}
# Its lightness falls evenly, so it reads in grey too. The palest end would vanish on white paper.
HEAT = ListedColormap(colormaps["magma_r"](np.linspace(0.06, 0.84, 256)), "heat")
LEGEND: dict[str, Any] = {"frameon": False, "fontsize": "small"}
BESIDE: dict[str, Any] = LEGEND | {"loc": "upper left", "bbox_to_anchor": (1, 1)}
SOFT, FAINT, FAINTEST = 0.73, 0.145, 0.045
"""Strengths of `ink`."""
_LONGEST_LABEL = 40

Engine = Literal["constrained", "compressed"]


class _Figure(Figure):
    """It shows itself in a notebook whatever the backend is."""

    def _repr_png_(self) -> bytes:
        return png(self)


def png(figure: Figure) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    showing.close(figure)
    return image.getvalue()


def svg(figure: Figure) -> bytes:
    """With text as text, and thousands of links as one picture."""
    image = io.BytesIO()
    for collection in figure.findobj(Collection):
        collection.set_rasterized(True)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": MARK}):
        figure.savefig(image, format="svg", dpi=150, metadata={"Date": None})
    return image.getvalue()


def finished(figure: Figure) -> Figure:
    """The same figure, with fonts for its users' text. A file's page may still choose its own."""
    if not showing.is_offscreen():
        fonts.complete(figure)
        if letters := fonts.missing(figure):
            fonts.warn_once(letters)
    return figure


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


def heat() -> Colormap:
    """The colour scale, which stands out more from the background as it rises."""
    return HEAT.reversed() if is_dark() else HEAT


def band() -> str:
    """A blue that is close to the background, so that links of any colour show on it."""
    return "#1B2F3D" if is_dark() else "#E4EEF5"


def new_figure(size: tuple[float, float] = (8, 4), layout: Engine = "constrained") -> Figure:
    """An empty figure of `size` inches. The "compressed" layout suits axes of a fixed aspect."""
    return showing.make(_Figure, figsize=size, layout=layout)


def axes(
    ax: Axes | None, size: tuple[float, float] = (8, 4), layout: Engine = "constrained"
) -> tuple[Figure, Axes]:
    """The user's axes and their figure, or new ones of `size` inches."""
    if ax is None:
        (ax,) = panels(size, 1, layout)
    elif not isinstance(ax, Axes):
        raise InputError(
            f"{brief(ax)} is not a matplotlib Axes; give other options by name, as in op='name' or chips=[0]"
        )
    return showing.shown_once(ax.figure.figure), ax


def panels(size: tuple[float, float], rows: int, layout: Engine = "constrained") -> list[Axes]:
    """New axes, one above another."""
    figure = new_figure(size, layout)
    found = [figure.add_subplot(rows, 1, row + 1) for row in range(rows)]
    for ax in found:
        ax.spines[["top", "right"]].set_visible(False)
    return found


def time_axis(ax: Axes, span: float, label: str = "Time") -> float:
    """Label the x axis in a unit that suits `span` seconds, and return that unit in seconds."""
    unit, scale = unit_for(span / 2, TIME_UNITS)
    ax.set_xlabel(f"{label} ({unit.replace('us', 'µs')})")
    return scale


def time_span(ax: Axes, seconds: NDArray[np.float64]) -> NDArray[np.float64]:
    """Make the x axis run over `seconds`, and return them in its unit."""
    times = seconds / time_axis(ax, seconds[-1])
    ax.set_xlim(times[0], times[-1] or 1)
    return times


def title(ax: Axes, heading: str, detail: str = "") -> None:
    """A title with a smaller line under it. Both may hold users' text."""
    ax.set_title(typeset(heading), fontsize=11, pad=19 if detail else 6)
    if detail:
        place: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points", "ha": "center"}
        ax.annotate(typeset(detail), (0.5, 1), (0, 6), fontsize=9, color=ink(SOFT), **place)


def typeset(text: str) -> str:
    return literal(with_signs(text))


def with_signs(text: str) -> str:
    """The terminal's words, with the signs that print has.

    >>> with_signs("0 -> 4 in 3 us")
    '0 → 4 in 3 µs'
    """
    return re.sub(r"(?<=\d) us\b", " µs", text).replace(" -> ", " → ")


def inches(panels: Sequence[Axes]) -> NDArray[np.float64]:
    """The width and height that `panels` have between them, before any layout engine has run."""
    figure, box = panels[0].figure, Bbox.union([ax.get_position(original=True) for ax in panels])
    return np.asarray(np.multiply(box.size, figure.bbox.size) / figure.dpi)


def colour_bar(scale: ScalarMappable, beside: Sequence[Axes], label: str, **options: Any) -> Colorbar:
    """A colour bar of the same thickness on a figure of any size."""
    figure = beside[0].figure
    width, height = inches(beside)
    length = min(3.5, 0.9 * height)
    sizes = {"shrink": length / height, "aspect": length / 0.14, "pad": 0.15 / width}
    bar = figure.colorbar(scale, ax=list(beside), label=label, **sizes, **options)
    bar.outline.set_visible(False)
    return bar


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
    r"""Users' text, kept from being read as a formula.

    >>> print(literal("$5 or $6"))
    \$5 or \$6
    """
    return text.replace("$", r"\$")


def output(path: Path) -> Output:
    """The file of a figure, whose suffix must name a format."""
    _format(path)
    return Output.file(path, "a figure that podsim drew", is_marked)


def save(figure: Figure, path: Path) -> None:
    """Write `figure` to `path`, whole or not at all."""
    with output(path).drafting() as drafts:
        write(figure, drafts / path.name)


def write(figure: Figure, draft: Path) -> None:
    """Write `figure` to a draft, with podsim's mark."""
    suffix = _format(draft)
    if suffix in ("png", "pdf", "svg", "svgz", "ps", "eps"):
        mark: dict[str, Any] = {"metadata": {"Creator": MARK}}
    else:
        # Pillow writes the other formats, and each takes one of these fields.
        mark = {"pil_kwargs": {"comment": MARK, "software": MARK, "xmp": MARK.encode()}}
    image = io.BytesIO()  # Matplotlib's own writers do not all report a full disk as such.
    figure.savefig(image, format=suffix, dpi=150, **mark)
    showing.close(figure)
    draft.write_bytes(image.getvalue())


def _format(path: Path) -> str:
    suffix = path.suffix.lower().removeprefix(".")
    formats = sorted(FigureCanvasBase.get_supported_filetypes().keys() - {"pgf", "raw", "rgba"})
    if suffix not in formats:
        raise InputError(f"{path} should end in an image format, such as .png; {suggest(suffix, formats)}")
    return suffix
