"""What a diff and a comparison share: how they show themselves, and the folder that they are saved in."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from podsim.inputs.errors import InputError
from podsim.inputs.files import expanded
from podsim.inputs.writing import Output
from podsim.result import Result
from podsim.results.tables import Table

if TYPE_CHECKING:
    import pandas as pd

    from podsim.export.page import Figures
    from podsim.players.explorer.view import Explorer

REPORT, EXPLORER = "report.html", "explore.html"


class Runs(ABC):
    """Several runs that are shown together."""

    results: dict[str, Result]

    @abstractmethod
    def tables(self, full: bool = False) -> list[Table]:
        """What its command prints, with or without `--full`."""

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """What it prints with `--json`."""

    @abstractmethod
    def explore(self) -> Explorer: ...

    @abstractmethod
    def _frames(self) -> dict[str, pd.DataFrame]:
        """By the name of the file."""

    @abstractmethod
    def _figures(self) -> Figures: ...

    def _repr_html_(self) -> str:
        from podsim.export.page import tables_html

        return tables_html(self.tables())

    def save(self, folder: str | Path) -> None:
        """Write one page with all of it, the explorer alone, and CSV tables."""
        from podsim.export.folder import as_text
        from podsim.export.page import page_of_runs
        from podsim.players.explorer.view import can_explore

        with output(folder).drafting() as drafts:
            for name, frame in self._frames().items():
                as_text(frame).to_csv(drafts / name, index=False)
            frame_html = ""
            if all(can_explore(result.topology) for result in self.results.values()):
                explorer = self.explore()
                (drafts / EXPLORER).write_text(explorer.html(), encoding="utf-8")
                frame_html = explorer._repr_html_()
            text = page_of_runs(self.results, self.tables(full=True), self._figures(), frame_html)
            (drafts / REPORT).write_text(text, encoding="utf-8")


def output(folder: str | Path) -> Output:
    """Only the folder's checksums can vouch for such files."""
    from podsim.export.folder import RESULT

    if (expanded(folder) / RESULT).exists():
        raise InputError(
            f"{folder} holds a saved result, whose report this would replace; choose another folder"
        )
    names = (REPORT, EXPLORER, "ops.csv", "links.csv", "table.csv")
    return Output(expanded(folder), names, lambda path: False, "part of a saved diff or comparison")


def in_turn(
    count: int, index: int, on_progress: Callable[[float], None] | None
) -> Callable[[float], None] | None:
    """The listener for one of `count` runs. It also tells that the earlier ones are done."""
    if on_progress is None:
        return None
    on_progress(index / count)
    return lambda share: on_progress((index + share) / count)
