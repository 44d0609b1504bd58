"""Pages with a script, which show themselves in a notebook or stand alone as files."""

from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any, ClassVar

from jinja2 import Environment, PackageLoader

from podsim.support.writing import MARK, Output, is_marked

_TEMPLATES = Environment(loader=PackageLoader("podsim.players", "."), autoescape=True)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def _is_ours(path: Path) -> bool:
    """A user's exported notebook has the mark too if it shows a player, but with the tag escaped."""
    return is_marked(path, f'<meta name="generator" content="{MARK}">')


@dataclass(frozen=True, repr=False)
class Page:
    """A page is rendered from its `template`, which is given all the page's fields."""

    title: str
    height: int
    """Pixels, in a notebook whose window has the room."""

    template: ClassVar[str]

    def html(self) -> str:
        """The whole page, which needs no server, network or other file."""
        return _TEMPLATES.get_template(self.template).render(vars(self), mark=MARK)

    def save(self, path: str | Path) -> None:
        with Output.file(path, "a page that podsim made", _is_ours).drafting() as drafts:
            (drafts / Path(path).name).write_text(self.html(), encoding="utf-8")

    def _repr_html_(self) -> str:
        least = max(620, self.height - 240)
        # A frame of its own keeps the player's keys and styles apart from the notebook's.
        return (
            f'<iframe title="{escape(self.title)}" sandbox="allow-scripts" srcdoc="{escape(self.html())}" '
            f'style="width: 100%; height: min({self.height}px, max({least}px, 80vh)); border: 0"></iframe>'
        )


@dataclass(frozen=True, repr=False)
class Player(Page):
    """`script` draws the `scene` once, and then any of the `frames`, each of which has a `caption`."""

    key: str
    """How to read the picture."""
    script: str
    scene: dict[str, Any]
    frames: list[dict[str, Any]]

    template = "player.html"

    def __repr__(self) -> str:
        return f"<Player: {self.title}, {len(self.frames)} frames>"


def show_number(value: float) -> str:
    """A whole number in full, any other to four figures, and NaN, which is an empty place, as nothing.

    >>> [show_number(value) for value in (123456.0, 1 / 3, float("nan"))]
    ['123456', '0.3333', '']
    """
    if value != value:
        return ""
    return str(int(value)) if value.is_integer() and abs(value) < 2**31 else f"{value:.4g}"
