"""Rendering a figure: through pyplot, as pandas does, or into a file, with fonts for users' names."""

import io
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib import font_manager, rc_context
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.collections import Collection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text

from podsim.inputs.errors import InputError, suggest
from podsim.support.writing import MARK, Output, is_marked

_offscreen = ContextVar("offscreen", default=False)


class OwnFigure(Figure):
    """A figure that podsim made. It shows itself in a notebook whatever the backend is."""

    def _repr_png_(self) -> bytes:
        return png(self)


@contextmanager
def offscreen() -> Iterator[None]:
    """Figures made in the block are for a file. They open no window, and ignore the user's style."""
    token = _offscreen.set(True)
    try:
        with matplotlib.style.context("default"):
            yield
    finally:
        _offscreen.reset(token)


def new_figure(size: tuple[float, float]) -> Figure:
    """An empty figure of `size` inches."""
    if _offscreen.get():
        return OwnFigure(figsize=size, layout="constrained")
    from matplotlib import pyplot

    return shown_once(pyplot.figure(FigureClass=OwnFigure, figsize=size, layout="constrained"))


def shown_once(figure: Figure) -> Figure:
    """A notebook shows pyplot's figures when a cell ends. Keep it from showing this as the value too."""
    figure._ipython_display_ = partial(_display, figure)  # type: ignore[attr-defined]
    return figure


def _close(figure: Figure) -> None:
    """Take a figure from pyplot, which would otherwise keep it and show it."""
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close(figure)


def _display(figure: Figure) -> None:
    from matplotlib import pyplot

    manager = figure.canvas.manager
    is_open = manager is not None and pyplot.fignum_exists(manager.num) and pyplot.isinteractive()
    # A kernel's hook holds a message only while it formats the value of a cell.
    is_cells_value = getattr(sys.modules["IPython"].get_ipython().displayhook, "msg", None)
    if not (is_open and is_cells_value and pyplot.get_backend().lower() != "agg"):
        raise NotImplementedError  # IPython then shows it in the usual way.


def png(figure: Figure) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    _close(figure)
    return image.getvalue()


def svg(figure: Figure) -> bytes:
    """An SVG whose text stays text. Collections, such as thousands of links, become one bitmap."""
    image = io.BytesIO()
    for collection in figure.findobj(Collection):
        collection.set_rasterized(True)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": MARK}):
        figure.savefig(image, format="svg", dpi=150, metadata={"Date": None})
    return image.getvalue()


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
    _close(figure)
    draft.write_bytes(image.getvalue())


def _format(path: Path) -> str:
    suffix = path.suffix.lower().removeprefix(".")
    formats = sorted(FigureCanvasBase.get_supported_filetypes().keys() - {"pgf", "raw", "rgba"})
    if suffix not in formats:
        raise InputError(f"{path} should end in an image format, such as .png; {suggest(suffix, formats)}")
    return suffix


def add_fallback_fonts(figure: Figure) -> None:
    """Find installed fonts for scripts that matplotlib's own lacks, such as Chinese or Hindi.

    If none has some letters, give one warning with a remedy, in place of matplotlib's for each letter.
    """
    if _offscreen.get():  # A saved report leaves them to the browser.
        return
    for text in figure.findobj(Text):
        for letter in sorted(_lacking(text)):
            if letter in _lacking(text) and (family := _family_with(letter)):
                text.set_fontfamily([*text.get_fontfamily(), family])
    if letters := sorted(missing_letters(figure)):
        codes = "|".join(str(ord(letter)) for letter in letters)
        warnings.filterwarnings("ignore", rf"Glyph ({codes}) |Matplotlib currently does not support")
        warnings.warn(
            f"no installed font has the letters {''.join(letters)[:20]}; install one, such as Noto Sans "
            "for that script. A saved report.html and result.explore() use the browser's fonts",
            stacklevel=3,
        )


def missing_letters(figure: Figure) -> set[str]:
    """The letters in a figure that its fonts do not have."""
    return set().union(*map(_lacking, figure.findobj(Text)))


@contextmanager
def ignoring_missing_letters() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing|Matplotlib currently does not support")
        yield


def _lacking(text: Text) -> set[str]:
    letters = {letter for letter in text.get_text() if not letter.isascii() and letter.isprintable()}
    for family in text.get_fontfamily() if letters else ():
        letters -= _letters(font_manager.findfont(FontProperties(family=[family])))
    return letters


@cache
def _letters(path: str) -> frozenset[str]:
    with suppress(OSError, RuntimeError):  # Matplotlib's list may hold a font that has since been removed.
        return frozenset(map(chr, font_manager.get_font(path).get_charmap()))
    return frozenset()


@cache
def _family_with(letter: str) -> str | None:
    """Matplotlib's Last Resort font has every letter, but as a box."""
    fonts = [font for font in font_manager.fontManager.ttflist if not font.name.startswith("Last Resort")]
    for font in sorted(fonts, key=lambda font: ("Sans" not in font.name, font.name)):
        if font.style == "normal" and font.weight in (400, "normal") and letter in _letters(font.fname):
            return font.name
    return None
