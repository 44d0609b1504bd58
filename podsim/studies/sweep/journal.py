"""A sweep's folder, and the journal of finished points there that lets it resume."""

import json
from collections.abc import Mapping
from contextlib import suppress
from glob import escape
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from podsim.inputs.files import reading
from podsim.scenario.scenario import Scenario
from podsim.studies.sweep.code import Point, is_user_module
from podsim.studies.sweep.fingerprint import UntraceableError, file_fingerprint, file_stamp, fingerprint
from podsim.support import ledger
from podsim.support.writing import Output, is_marked, writing

JOURNAL, TABLE, PLOT = "points.jsonl", "sweep.csv", "sweep.png"
HEADER = b'{"podsim": "sweep"}'
_WHAT = "part of a sweep"


def output(folder: Path, has_plot: bool) -> Output:
    """The table and the plot. Without a new plot, an earlier one goes, as it would show another table."""
    with writing(folder):
        marked = [folder / PLOT] if is_marked(folder / PLOT) else []
        is_stale = marked and all(ledger.unchanged(folder, marked).values())
    return Output(folder, [TABLE, PLOT] if has_plot or is_stale else [TABLE], _is_ours, _WHAT)


def _is_ours(path: Path) -> bool:
    start = _first_line(path.with_name(JOURNAL))
    return start == HEADER or (path.name == JOURNAL and bool(start) and HEADER.startswith(start))


def _first_line(path: Path) -> bytes:
    """The first line of a file, or nothing if it is absent. A header comes without its line end."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        line = file.readline(len(HEADER) + 2)
    return HEADER if line.rstrip() == HEADER else line


class Journal:
    """One line for each point, found by a digest of all that its result depends on."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / JOURNAL
        self.points: dict[str, dict[str, Any]] = {}
        self._version = version("podsim")
        self._files: dict[Path, str] = {}
        self._stamps: dict[Path, tuple[int, ...]] = {}
        self._code: dict[Any, str] = {}
        own = Output.file(self.path, _WHAT, _is_ours, checks_itself=True)  # It is only ever added to.
        own.check()
        with reading(self.path):
            if _first_line(self.path) != HEADER:
                with own.drafting() as drafts:
                    (drafts / JOURNAL).write_bytes(HEADER)
            lines = self.path.read_bytes().splitlines()
        for line in lines[1:]:
            with suppress(ValueError, KeyError, TypeError):  # An interruption can cut a line short.
                entry = json.loads(line)
                self.points[entry["digest"]] = dict(entry["figures"])

    def digest(self, point: Point) -> str | None:
        """A point's key in the journal, or None if its result may vary, as when a program is a function."""
        try:
            text = json.dumps([self._version, point.scenario], default=self._contents)
            if point.entries:
                text += self._fingerprint(tuple(point.entries), point.entries)
        except (UntraceableError, TypeError):
            return None
        return sha256(text.encode()).hexdigest()

    def add(self, digest: str, figures: dict[str, Any]) -> None:
        """Save a point, unless a file has changed since the digests were made: it may have read either."""
        if self._files_changed():
            return
        with writing(self.path), self.path.open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps({"digest": digest, "figures": figures}))

    def _files_changed(self) -> bool:
        try:
            return any(file_stamp(path) != stamp for path, stamp in self._stamps.items())
        except OSError:
            return True

    def _contents(self, value: Any) -> Any:
        """What JSON cannot write, as something that it can."""
        if isinstance(value, BaseModel):
            return self._fields(value)
        if isinstance(value, np.ndarray | np.generic):
            if value.dtype == object:  # Its bytes are addresses.
                return value.tolist()
            return [value.shape, str(value.dtype), sha256(value.tobytes()).hexdigest()]
        if isinstance(value, Path):
            return self._file(value)
        if isinstance(value, Mapping):
            return dict(value)
        if callable(value):
            raise UntraceableError
        return fingerprint(value)

    def _fields(self, model: BaseModel) -> Any:
        fields, kind = dict(model), type(model)
        if isinstance(model, Scenario):
            del fields["description"]
        return [self._fingerprint(kind, kind), fields] if is_user_module(kind.__module__) else fields

    def _fingerprint(self, key: Any, code: Any) -> str:
        if key not in self._code:
            self._code[key] = fingerprint(code)
        return self._code[key]

    def _file(self, path: Path) -> Any:
        with reading(path):
            if path.is_dir():
                return {inner.name: inner for inner in sorted(path.iterdir())}
            if not path.exists() and (family := sorted(path.parent.glob(f"{escape(path.name)}.*"))):
                return {each.name: each for each in family}  # The files of a trace share a stem.
            if path not in self._files:
                self._stamps[path] = file_stamp(path)
                self._files[path] = file_fingerprint(path)
        return self._files[path]
