"""The folder that a run is saved in."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from podsim.export import archive, paths
from podsim.inputs.files import expanded
from podsim.support.writing import Output

if TYPE_CHECKING:
    import pandas as pd

    from podsim.export.page import Figures
    from podsim.results.outcome import Outcome

RESULT = "result.zip"
FILES = (RESULT, "ops.csv", "links.csv", "chips.csv", "trace.json", "report.html", "explore.html")


def output(folder: str | Path) -> Output:
    """The files of a saved result. Those with no checksums are podsim's if the archive is there."""
    return Output(
        expanded(folder),
        FILES,
        lambda path: archive.is_result(path.parent / RESULT),
        "part of a saved result",
    )


def save(result: Outcome, figures: Figures, explore: Callable[[], Any] | None, folder: str | Path) -> None:
    """`explore` makes the interactive page, unless the pod is too large for one."""
    from podsim.export.page import page
    from podsim.export.trace import trace

    with output(folder).drafting() as drafts:
        archive.write(
            replace(result, source=paths.for_saving(result.source, expanded(folder))), drafts / RESULT
        )
        as_text(result.ops).to_csv(drafts / "ops.csv", index=False)
        result.links.to_csv(drafts / "links.csv")
        result.chips.to_csv(drafts / "chips.csv")
        (drafts / "trace.json").write_text(trace(result), encoding="utf-8")
        (drafts / "report.html").write_text(page(result, figures), encoding="utf-8")
        if explore:
            (drafts / "explore.html").write_text(explore().html(), encoding="utf-8")


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    quoted = {}
    for name, column in table.select_dtypes(exclude="number").items():
        texts = (value for value in column.unique() if isinstance(value, str))
        risky = [text for text in texts if text.lstrip().startswith(("=", "+", "-", "@"))]
        quoted[str(name)] = column.replace({text: f"'{text}" for text in risky})
    return table.assign(**quoted)
