"""What podsim's public functions share: short tracebacks for bad input, and a progress bar in a notebook."""

import inspect
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any

from podsim.inputs.errors import InputError
from podsim.support.signals import whole_imports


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
            raise error.with_traceback(None) from error.__cause__

    call.__module__ = "podsim"  # Where pickle must find it.
    return call


def _in_notebook() -> bool:
    """Whether this is the thread that runs a notebook's cells, and not one of its workers."""
    if "ipykernel" not in sys.modules:
        return False
    from multiprocessing import parent_process

    is_main = threading.current_thread() is threading.main_thread() and not parent_process()
    return is_main and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def _bar(label: str) -> AbstractContextManager[Callable[[float], None]]:
    from podsim.support.bars import in_notebook

    return in_notebook(label, sys.modules["IPython"].display.DisplayHandle())
