"""What a diff and a comparison share: how they show themselves, and the folder that they are saved in."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from podsim.export.folder import RESULT, as_text
from podsim.inputs.errors import InputError
from podsim.inputs.files import expanded
from podsim.result import Result
from podsim.results.tables import Table
from podsim.support.writing import Output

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
        """The tables to save, by file name."""

    @abstractmethod
    def _figures(self) -> Figures: ...

    def _repr_html_(self) -> str:
        from podsim.export.page import tables_html

        return tables_html(self.tables())

    def save(self, folder: str | Path) -> None:
        """Write one page with all of it, the explorer alone, and CSV tables."""
        from podsim.export.page import report
        from podsim.players.explorer.view import can_explore

        with output(folder).drafting() as drafts:
            for name, frame in self._frames().items():
                as_text(frame).to_csv(drafts / name, index=False)
            frame_html = ""
            if all(can_explore(result.topology) for result in self.results.values()):
                explorer = self.explore()
                (drafts / EXPLORER).write_text(explorer.html(), encoding="utf-8")
                frame_html = explorer._repr_html_()
            scenarios = {f"The scenario of {name}": result for name, result in self.results.items()}
            text = report(", ".join(self.results), self.tables(True), self._figures(), scenarios, frame_html)
            (drafts / REPORT).write_text(text, encoding="utf-8")


def output(folder: str | Path) -> Output:
    """The files of a saved diff or comparison. Only the folder's checksums show that podsim wrote them."""
    if (expanded(folder) / RESULT).exists():
        raise InputError(
            f"{folder} holds a saved result, whose report this would replace; choose another folder"
        )
    names = (REPORT, EXPLORER, "ops.csv", "links.csv", "table.csv")
    return Output(expanded(folder), names, lambda path: False, "part of a saved diff or comparison")


def progress_of_run(
    count: int, index: int, on_progress: Callable[[float], None] | None
) -> Callable[[float], None] | None:
    """The progress listener for run `index` of `count`. It first reports the earlier runs as done."""
    if on_progress is None:
        return None
    on_progress(index / count)
    return lambda share: on_progress((index + share) / count)
