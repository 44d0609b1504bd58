"""Users' own code in a sweep: which points may run it, and how it travels to workers."""

import io
import sys
import sysconfig
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, Self

import cloudpickle  # type: ignore[import-untyped]
import numpy as np
from pydantic import BaseModel

from podsim.inputs.errors import InputError
from podsim.inputs.registry import Entries, plugins, user_entries
from podsim.inputs.schema import plain_word
from podsim.scenario.scenario import Scenario

_DATA = (int, float, range, Path, np.ndarray, np.generic, type(None))
_CACHED_FUNCTION = type(cache(print))
_PICKLING = threading.Lock()


class Point(NamedTuple):
    """A scenario, and the users' entries that it may use."""

    scenario: Scenario
    entries: Entries

    @classmethod
    def of(cls, scenario: Scenario) -> Self:
        """Built-in code uses only the entries that a scenario names. A user's code may use any."""
        entries = user_entries()
        needed = entries and _may_run_user_code(scenario, {name for _, name in entries})
        return cls(scenario, dict(sorted(entries.items())) if needed else {})

    def pickled(self) -> bytes:
        """A pickle that holds users' modules by value, as a worker may lack them or have an older version."""
        with suppress(Exception), _PICKLING, _user_modules_by_value(), io.BytesIO() as file:
            _ByValuePickler(file).dump(self)
            return file.getvalue()
        try:
            # What cannot be sent, such as a lock in a module, a worker may still be able to import.
            return bytes(cloudpickle.dumps(self))
        except Exception as error:
            raise InputError(f"its Python code cannot be sent to a worker ({error}); use jobs=1") from None


def is_user_module(name: str) -> bool:
    """True of scripts, notebooks, local modules and plugins. False of podsim and installed libraries."""
    package = name.partition(".")[0]
    if package == "__main__" or package in plugins.packages:
        return True
    if package == "podsim" or package in sys.builtin_module_names:
        return False
    module = getattr(sys.modules.get(package), "__dict__", {})
    return not _is_installed(module.get("__file__") or next(iter(module.get("__path__", ())), ""))


def members(module: ModuleType) -> dict[str, Any]:
    """What a module defines or imports, without what Python keeps there about where it came from."""
    return {name: value for name, value in vars(module).items() if not name.startswith("__")}


@cache
def _is_installed(location: str) -> bool:
    path = Path(location)
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return in_packages or path.is_relative_to(sysconfig.get_path("stdlib"))


def _may_run_user_code(value: Any, names: Collection[str]) -> bool:
    if isinstance(value, _DATA):
        return False
    if isinstance(value, str):
        return plain_word(value) in names
    if isinstance(value, BaseModel) and type(value).__module__.startswith("podsim."):
        return _may_run_user_code(dict(value), names)
    if isinstance(value, Mapping):
        return _may_run_user_code([*value, *value.values()], names)
    if isinstance(value, list | tuple):
        return any(_may_run_user_code(item, names) for item in value)
    return True


@contextmanager
def _user_modules_by_value() -> Iterator[None]:
    """This setting is cloudpickle's for the whole process, so it is put back afterwards."""
    registered = cloudpickle.list_registry_pickle_by_value()
    packages = [
        module
        for name, module in sys.modules.copy().items()
        if "." not in name and name not in registered and is_user_module(name)
        if isinstance(module, ModuleType) and module.__name__ == name  # It may be there under an alias too.
    ]
    for package in packages:
        cloudpickle.register_pickle_by_value(package)
    try:
        yield
    finally:
        for package in packages:
            cloudpickle.unregister_pickle_by_value(package)


class _ByValuePickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # A cached function would go by its name, and a worker has no such name in its `__main__`.
        if isinstance(value, _CACHED_FUNCTION) and is_user_module(value.__module__):
            return _cached, (value.__wrapped__, value.cache_parameters())
        # Made empty and then filled, unlike cloudpickle's, so that two modules may import each other.
        if isinstance(value, ModuleType) and is_user_module(value.__name__):
            return _empty_module, (value.__name__,), members(value)
        return super().reducer_override(value)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


def _empty_module(name: str) -> ModuleType:
    return ModuleType(name)
