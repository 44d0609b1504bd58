"""The progress bar, on a terminal and in a notebook."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

from podsim.support.progress import Listener

QUIET_SECONDS = 1.0  # A call that ends sooner shows no bar in a notebook.
REFRESH_SECONDS = 0.25


@contextmanager
def on_terminal(label: str, console: Console) -> Iterator[Listener]:
    bar, listener = _bar(label, console)
    with bar:
        yield listener


@contextmanager
def in_notebook(label: str, display: Any) -> Iterator[Listener]:
    """Draws on an IPython `DisplayHandle`, as rich's own live display needs widgets there."""
    bar, listener = _bar(label)
    finished = threading.Event()

    def draw() -> None:
        if finished.wait(QUIET_SECONDS):
            return
        display.display({"text/plain": label}, raw=True)
        while not finished.is_set():
            display.update(bar.make_tasks_table(bar.tasks))
            finished.wait(REFRESH_SECONDS)
        display.update({"text/plain": ""}, raw=True)

    # The context tells the kernel which cell the bar belongs to.
    thread = threading.Thread(target=copy_context().run, args=(draw,), daemon=True)
    thread.start()
    try:
        yield listener
    finally:
        finished.set()
        thread.join()


def _bar(label: str, console: Console | None = None) -> tuple[Progress, Listener]:
    columns = SpinnerColumn(), *Progress.get_default_columns()[:-1], TimeElapsedColumn()
    bar = Progress(*columns, console=console, transient=True)
    task = bar.add_task(escape(label), total=1.0)
    return bar, lambda share: bar.update(task, completed=share)
