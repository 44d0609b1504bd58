"""Keeping the author's folders out of files that are made to be shared."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from numbers import Number
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from podsim.export.archive import plain
from podsim.inputs.document import is_graph, is_node_link
from podsim.inputs.files import bundled
from podsim.inputs.schema import Model

_FILE, _BUNDLED = "$file", "$bundled"
_USERS_WORDS = ("name", "description")
_IDS = {"nodes": ["id"], "edges": ["source", "target"], "links": ["source", "target"]}
_FOLDERS = re.compile(r"""(?<![^\s"'(\[=])(?:file://)?(?:[A-Za-z]:)?[/\\](?:[^/\\\s"']+[/\\])+""")
_QUOTED_FOLDERS = re.compile(r'(?<=")(?:[A-Za-z]:)?[/\\][^"\n]*[/\\]')


def by_name(scenario: Any) -> Any:
    """A scenario's data, with only the name of each side file."""
    return _with_paths(scenario, lambda path: path.name)


def for_saving(scenario: Any, folder: Path) -> Any:
    """A scenario's data as it is kept in `folder`. `after_loading` finds its side files again."""
    examples = _examples()

    def kept(path: Path) -> dict[str, str]:
        if (path := _whole(path)).is_relative_to(examples):
            return {_BUNDLED: path.relative_to(examples).as_posix()}
        return {_FILE: _way_to(path, _whole(folder))}

    return _with_paths(scenario, kept)


def after_loading(data: Any, folder: Path) -> Any:
    """The data of a scenario that was kept in `folder`, with whole paths."""
    if isinstance(data, list):
        return data if _is_numbers(data) else [after_loading(item, folder) for item in data]
    if not isinstance(data, dict):
        return data
    if _FILE in data:
        return str(_whole(folder / data[_FILE]))
    if _BUNDLED in data:
        return str(_examples() / data[_BUNDLED])
    return {key: after_loading(value, folder) for key, value in data.items()}


def without_folders(text: str, known: Iterable[Path] = ()) -> str:
    """Text with its paths cut short. A folder with a space in its name is seen only if it is `known`.

    >>> without_folders("cannot read /home/ann/my work/a/b.csv or /data/c.csv", [Path("/home/ann/my work")])
    'cannot read a/b.csv or c.csv'
    """
    for folder in sorted({str(path) for path in known if path != path.parent}, key=len, reverse=True):
        text = text.replace(folder + os.sep, "")
    return _FOLDERS.sub("", text)


def _way_to(path: Path, folder: Path) -> str:
    """The way from `folder` to a file, or just its name if the way names folders outside the project."""
    project = Path.cwd()
    is_project = project != project.parent and project not in Path.home().parents
    inside = is_project and folder.is_relative_to(project) and path.is_relative_to(project)
    if inside or folder.is_relative_to(path.parent) or path.is_relative_to(folder):
        return Path(os.path.relpath(path, folder)).as_posix()
    return path.name


def _with_paths(data: Any, convert: Callable[[Path], Any]) -> Any:
    if isinstance(data, Path) or (isinstance(data, str) and _is_absolute(data)):
        # A file that was saved on Windows may be loaded anywhere.
        return convert(Path(PureWindowsPath(data).as_posix()))
    if is_graph(data) or (is_node_link(data) and isinstance(data["nodes"], list) and "graph" in data):
        return _graph_without_folders(data)
    if isinstance(data, Model | Mapping):
        given = data.given() if isinstance(data, Model) else data
        return {
            key: value if key in _USERS_WORDS else _with_paths(value, convert) for key, value in given.items()
        }
    if isinstance(data, list | tuple) and not _is_numbers(data):
        return [_with_paths(item, convert) for item in data]
    # XLA and StableHLO note the source file of each instruction.
    if isinstance(data, str) and ("HloModule" in data or "func.func" in data):
        return _QUOTED_FOLDERS.sub("", data)
    return data


def _graph_without_folders(graph: Any) -> dict[str, Any]:
    """As `node_link_data` gives it. Its attributes name no side files, and its nodes must keep their ids."""
    data = plain(graph) if is_graph(graph) else graph
    return {
        part: [_cut(item, keep=_IDS[part]) for item in items] if part in _IDS else _cut(items)
        for part, items in data.items()
    }


def _cut(value: Any, keep: Collection[str] = ()) -> Any:
    if isinstance(value, Mapping):
        return {key: each if key in keep else _cut(each) for key, each in value.items()}
    if isinstance(value, list | tuple | set):
        return list(map(_cut, value))
    if value is None or isinstance(value, Number | np.ndarray | np.bool_):
        return value
    text = str(value)
    return PureWindowsPath(text).name if _is_absolute(text) else without_folders(text)


def _is_numbers(items: list[Any] | tuple[Any, ...]) -> bool:
    return bool(items) and isinstance(items[0], int | float)


def _is_absolute(text: str) -> bool:
    return "\n" not in text and (text.startswith("/") or PureWindowsPath(text).is_absolute())


def _whole(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


def _examples() -> Path:
    return next(iter(bundled("scenarios").values())).parent
