"""The options that every `plot` method takes. This imports matplotlib only when something is drawn."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import TYPE_CHECKING, Any, NamedTuple

from podsim.inputs.errors import InputError, brief

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Decorations(NamedTuple):
    """Which parts are drawn round a plot. Text replaces podsim's own. The names are those of pandas."""

    title: bool | str = True
    subtitle: bool | str = True
    legend: bool = True
    colorbar: bool = True


_USUAL = Decorations()
_wanted = ContextVar("wanted", default=_USUAL)
wanted = _wanted.get


def plot_method(draw: Callable[..., Figure]) -> Callable[..., Figure]:
    """Give a method the fields of `Decorations` as keywords, and fonts for the users' names that it draws."""

    @wraps(draw)
    def plot(*arguments: Any, **options: Any) -> Figure:
        from podsim.plots.rendering import add_fallback_fonts

        given = {key: options.pop(key) for key in Decorations._fields if key in options}
        token = _wanted.set(wanted()._replace(**_checked(given)))
        try:
            figure = draw(*arguments, **options)
        finally:
            _wanted.reset(token)
        add_fallback_fonts(figure)
        return figure

    own = inspect.signature(draw)
    added = [
        inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=value)
        for key, value in _USUAL._asdict().items()
    ]
    plot.__signature__ = own.replace(parameters=[*own.parameters.values(), *added])  # type: ignore[attr-defined]
    return plot


def _checked(given: dict[str, Any]) -> dict[str, Any]:
    for key, value in given.items():
        takes_text = key.endswith("title")
        if not isinstance(value, bool | None) and not (takes_text and isinstance(value, str)):
            raise InputError(
                f"{brief(value)} is not valid; give True or False{', or text' * takes_text}", key
            )
    return given
