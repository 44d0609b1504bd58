"""The error for bad input, and the means to say where it is."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from os import sep
from pathlib import Path

Key = str | int

_PACKAGE = f"{Path(__file__).parent.parent}{sep}"


class InputError(ValueError):
    """A fault in the user's input. The message gives the value and the remedy.

    Code that finds the fault rarely knows the file, so the place is added on the way up:
    `at` adds keys, and the document that holds those keys adds its name and line.
    """

    def __init__(self, message: str, *keys: Key, place: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.keys = keys
        self.place = place

    def __str__(self) -> str:
        path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.keys)
        return ": ".join(part for part in (self.place, path.removeprefix("."), self.message) if part)

    def _render_traceback_(self) -> list[str]:
        """What a notebook shows: the user's own lines, and the message."""
        from traceback import extract_tb

        frames = extract_tb(self.__traceback__)[1:]  # The first is IPython's.
        lines = [frame.line for frame in frames if frame.line and not frame.filename.startswith(_PACKAGE)]
        return [*(f"--> {line}" for line in lines), f"InputError: {self}"]


@contextmanager
def at(*keys: Key) -> Iterator[None]:
    """Place any input error raised inside the block under `keys`."""
    try:
        yield
    except InputError as error:
        if not error.place:
            error.keys = (*keys, *error.keys)
        raise


def suggest(word: object, choices: Iterable[str]) -> str:
    """The remedy for a word that is not among `choices`.

    >>> suggest("rign", ["ring", "auto"])
    "did you mean 'ring'? The choices are ring, auto"
    """
    names = list(choices)
    close = get_close_matches(str(word).lower(), names, n=1)
    listed = f"choices are {', '.join(names)}"
    return f"did you mean {close[0]!r}? The {listed}" if close else f"the {listed}"


def brief(value: object) -> str:
    """A value as a message quotes it: cut short if long."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
