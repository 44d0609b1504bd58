"""Runs as HTML: a page that needs no other file, and the shorter form that a notebook shows."""

import json
from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import version
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from podsim.export.archive import plain
from podsim.export.paths import by_name
from podsim.plots import rendering
from podsim.results.outcome import Outcome
from podsim.results.tables import Table

_TEMPLATES = Environment(
    loader=PackageLoader("podsim.export", "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_LONGEST_SCENARIO = 100_000  # In characters. Inline HLO or matrices could run to megabytes.

Figures = Iterable[tuple[str, Callable[[], Figure]]]
"""Headings, each with the function that draws its figure."""


def tables_html(tables: Iterable[Table]) -> str:
    return _TEMPLATES.get_template("tables.html").render(tables=tables)


def page(result: Outcome, figures: Figures) -> str:
    """The report of one run."""
    title, scenarios = str(result.topology), {"The scenario": result}
    return report(title, result.tables(full=True), figures, scenarios, description=result.description)


def report(
    title: str,
    tables: list[Table],
    figures: Figures,
    scenarios: Mapping[str, Outcome],
    explorer: str = "",
    description: str = "",
) -> str:
    """`scenarios` holds the runs by heading. `explorer` is the HTML of a frame that shows them, if any."""
    return _TEMPLATES.get_template("report.html").render(
        title=title,
        description=description,
        tables=tables,
        explorer=explorer,
        figures=[(heading, _image(draw)) for heading, draw in figures],
        scenarios={heading: _scenario(result) for heading, result in scenarios.items()},
        version=version("podsim"),
    )


def _scenario(result: Outcome) -> str:
    text = json.dumps(by_name(result.source), indent=2, default=_described, ensure_ascii=False)
    return text if len(text) <= _LONGEST_SCENARIO else text[:_LONGEST_SCENARIO] + "\n…"


def _image(draw: Callable[[], Figure]) -> str:
    """A figure as a URL. One with letters that matplotlib's font lacks is an SVG, whose text stays text."""
    with rendering.offscreen(), rendering.ignoring_missing_letters():
        figure = draw()
        is_svg = bool(rendering.missing_letters(figure))
        kind, data = ("svg+xml", rendering.svg(figure)) if is_svg else ("png", rendering.png(figure))
    return f"data:image/{kind};base64,{b64encode(data).decode()}"


def _described(value: Any) -> Any:
    return f"an array of shape {value.shape}" if isinstance(value, np.ndarray) else plain(value)
