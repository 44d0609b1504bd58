"""Telling whoever waits how far some work has got, from wherever it is done."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[float], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_left_out = 0.0


def work_seconds() -> float:
    """A clock of this process's CPU time, without what is spent only once, such as on compiling."""
    return time.process_time() - _left_out


def leave_out(seconds: float) -> None:
    global _left_out
    _left_out += seconds


def done(share: float) -> None:
    """Note that this share of the current part of the work is done."""
    if listener := _listener.get():
        listener(share)


@contextmanager
def told_to(listener: Listener | None) -> Iterator[None]:
    """Pass on the progress of the work in the block."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def part(start: float, stop: float) -> Iterator[None]:
    """The work in the block takes the current part from one share to another.

    >>> with told_to(print), part(0.5, 0.75):
    ...     done(0.5)
    0.625
    0.75
    """
    whole = _listener.get()
    with told_to(whole and (lambda share: whole(start + share * (stop - start)))):
        yield
    done(stop)
