"""What podsim's public functions share: short tracebacks for users' faults, and a notebook's progress bar."""

import inspect
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from functools import wraps
from types import TracebackType
from typing import Any

from podsim.inputs.errors import InputError
from podsim.inputs.signals import whole_imports

QUIET_SECONDS = 1.0  # A call that ends sooner shows no bar.
REFRESH_SECONDS = 0.25


def public(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` as users call it."""
    has_progress = "on_progress" in inspect.signature(function).parameters

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        try:
            with whole_imports():
                if not has_progress or options.get("on_progress") or not _in_notebook():
                    return function(*arguments, **options)
                with _bar(f"podsim.{function.__name__}") as on_progress:
                    return function(*arguments, **options | {"on_progress": on_progress})
        except InputError as error:
            # The message has the place in the input. The way through podsim's code would only hide it.
            raise error.with_traceback(_in_users_program(error, with_podsim=False)) from error.__cause__
        except Exception as error:
            if frames := _in_users_program(error, with_podsim=True):
                error.__traceback__ = frames
            raise

    call.__module__ = "podsim"  # Where pickle must find it.
    return call


def _in_users_program(error: Exception, with_podsim: bool) -> TracebackType | None:
    """The part of a traceback from a chip's generator on. How the simulation got there is no help."""
    entries: list[TracebackType] = []
    entry = error.__traceback__
    while entry:
        package = entry.tb_frame.f_globals.get("__name__", "").partition(".")[0]
        is_users = package not in ("podsim", "simpy")
        is_inside = entries or (is_users and entry.tb_frame.f_code.co_flags & inspect.CO_GENERATOR)
        if is_inside and (is_users or with_podsim):
            entries.append(entry)
        entry = entry.tb_next
    kept = None
    for each in reversed(entries):
        kept = TracebackType(kept, each.tb_frame, each.tb_lasti, each.tb_lineno)
    return kept


def _in_notebook() -> bool:
    """Whether this is the thread that runs a notebook's cells, and not one of its workers."""
    if "ipykernel" not in sys.modules:
        return False
    from multiprocessing import parent_process

    is_main = threading.current_thread() is threading.main_thread() and not parent_process()
    return is_main and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


@contextmanager
def _bar(label: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share done. A thread draws the bar, so its clock runs in any case."""
    handle = sys.modules["IPython"].display.DisplayHandle()
    began, finished, share = time.monotonic(), threading.Event(), 0.0

    def note(done: float) -> None:
        nonlocal share
        share = done

    def draw() -> None:
        if finished.wait(QUIET_SECONDS):
            return
        handle.display({"text/plain": label}, raw=True)
        while not finished.is_set():
            handle.update(_bar_output(label, share, time.monotonic() - began), raw=True)
            finished.wait(REFRESH_SECONDS)
        handle.update({"text/plain": ""}, raw=True)

    # The context tells the kernel which cell the bar belongs to.
    thread = threading.Thread(target=copy_context().run, args=(draw,), daemon=True)
    thread.start()
    try:
        yield note
    finally:
        finished.set()
        thread.join()


def _bar_output(label: str, share: float, seconds: float) -> dict[str, str]:
    """A bar with no value moves to and fro."""
    value, amount = (f' value="{share:.3f}"', f"{share:.0%} in ") if share else ("", "")
    words = f"{label}: {amount}{seconds:.0f} s"
    return {"text/html": f"<progress{value}></progress> {words}", "text/plain": words}
