"""Stopping cleanly: tidying up before the process is terminated, and never in the middle of an import."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_stack
from types import FrameType
from typing import NoReturn

_STOPS = [stop for stop in signal.Signals if stop.name in ("SIGTERM", "SIGHUP")]  # Windows has no SIGHUP.


@contextmanager
def unwinding_on_termination() -> Iterator[None]:
    """Let SIGTERM and SIGHUP run the `finally` clauses inside the block, and then end the process as usual.

    Keep compiled code out of the block, as Python handles no signal while that runs.
    """
    received = []

    def unwind(number: int, frame: object) -> NoReturn:
        received.append(number)
        raise SystemExit(128 + number)

    # Only the main thread may set handlers, and those that the program has set itself must stay.
    in_main_thread = threading.current_thread() is threading.main_thread()
    stops = [stop for stop in _STOPS if in_main_thread and signal.getsignal(stop) == signal.SIG_DFL]
    try:
        for stop in stops:
            signal.signal(stop, unwind)
        yield
    finally:
        for stop in stops:
            signal.signal(stop, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


@contextmanager
def whole_imports() -> Iterator[None]:
    """Put off Ctrl-C until any import that has begun inside the block is over.

    A package that is left half imported, as NumPy or Numba can be, stays broken for the rest of the process.
    """
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    around = len(_importing(sys._getframe()))

    def interrupt(number: int, frame: FrameType | None) -> None:
        if not (begun := _importing(frame)[around:]):
            raise KeyboardInterrupt

        def at_its_end(frame: FrameType, event: str, value: object) -> None:
            if frame is begun[0] and event == "return":
                raise KeyboardInterrupt  # Python then drops this function.

        sys.setprofile(at_its_end)

    try:
        signal.signal(signal.SIGINT, interrupt)
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is interrupt:  # A user's program may have set its own.
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _importing(frame: FrameType | None) -> list[FrameType]:
    """The frames of Python's import system that lead to `frame`, outermost first."""
    frames = [each for each, _ in walk_stack(frame)]
    return [each for each in reversed(frames) if each.f_code.co_filename.startswith("<frozen importlib")]
