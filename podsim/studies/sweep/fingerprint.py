"""Digests of files and of Python objects, which change when those do, and are the same in every process.

A pickle will not do for objects: it holds a random id for each class, sets in any order, and line numbers.
Nor will source text: a loop or a notebook's cell can change a global or a closure while the text stays the
same, and a module that is edited after its import still runs its old code.
"""

import dis
import sys
from collections.abc import Iterator
from contextlib import suppress
from hashlib import file_digest, sha256
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
from pydantic import BaseModel

from podsim.studies.sweep.code import is_user_module, members

MAX_HASHED_BYTES = 64 * 2**20

_ATOMS = (str, bytes, int, float, complex, bool, type(None), type(...))
_CODE_FIELDS = ("code", "consts", "names", "varnames", "freevars", "cellvars", "exceptiontable", "flags")
# What Python and pydantic work out from a class, at times only when it is first used.
_DERIVED = ("__pydantic_", "__signature__", "__slotnames__", "__annotat", "__firstlineno__", "_abc_")
_UNTRACEABLE = {"eval", "exec", "globals", "__import__"}


class UntraceableError(Exception):
    """There is no telling what an object depends on."""


def file_stamp(path: Path) -> tuple[int, ...]:
    """Changes when the file is written, even if its modification time is then set back."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def file_fingerprint(path: Path) -> str:
    """A digest of a file's contents or, if reading them would take long, its path and stamp."""
    if path.stat().st_size > MAX_HASHED_BYTES or not path.is_file():
        return f"{path.resolve()} {file_stamp(path)}"
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def fingerprint(value: Any) -> str:
    """A digest of `value` and all that it leads to: helpers, closures, globals, classes and modules."""
    digest = sha256()
    # Each object is kept beside its number, so that its id is not used again.
    seen: dict[int, tuple[int, Any]] = {}
    waiting = [value]
    try:
        while waiting:
            item = waiting.pop()
            if type(item) in _ATOMS:
                text = repr(item)
            elif id(item) in seen:
                text = f"object {seen[id(item)][0]}"
            else:
                if type(item) not in (tuple, frozenset):  # Python shares equal ones as it pleases.
                    seen[id(item)] = len(seen), item
                parts = _parts(item)
                waiting += parts
                text = f"{type(item).__name__} of {len(parts)}"
            digest.update(f"{text}\n".encode())
    except Exception as error:  # Users' objects may raise anything when taken apart.
        raise UntraceableError from error
    return digest.hexdigest()


def _parts(value: Any) -> list[Any]:
    """The objects that together decide what `value` does."""
    if type(value) in (list, tuple):
        return list(value)
    if type(value) is dict:
        return list(value.items())
    if type(value) in (set, frozenset):
        return sorted(value, key=repr)
    if isinstance(value, CodeType):
        return [getattr(value, f"co_{field}") for field in _CODE_FIELDS]
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, type):
        return _class_parts(value)
    if isinstance(value, ModuleType):
        return _module_parts(value)
    if isinstance(value, Path):
        return [str(value), value.is_file() and file_fingerprint(value)]
    if type(value).__module__.startswith("numba.") and hasattr(value, "py_func"):
        return [value.py_func, value.targetoptions]
    return _pickled_parts(value)


def _function_parts(function: FunctionType) -> list[Any]:
    parts = [function.__code__, function.__defaults__, function.__kwdefaults__, function.__closure__]
    home = function.__globals__.get("__name__", "__main__")
    if not is_user_module(home):
        return [*parts, _library(home)]
    return [*parts, vars(function), *_used_by(function.__code__, function.__globals__)]


def _used_by(code: CodeType, names: dict[str, Any]) -> Iterator[Any]:
    """The globals that `code` reads and the modules that it imports, with those of code nested in it."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for index, step in enumerate(steps):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            if step.argval in _UNTRACEABLE:
                raise UntraceableError
            yield names.get(step.argval)
        elif step.opname == "IMPORT_NAME":
            level, wanted = steps[index - 2].argval, steps[index - 1].argval
            with suppress(ImportError):
                yield __import__(step.argval, names, None, wanted, level)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _used_by(constant, names)


def _class_parts(cls: type) -> list[Any]:
    if not is_user_module(cls.__module__):
        return [cls.__qualname__, _library(cls.__module__)]
    attributes = sorted((name, value) for name, value in vars(cls).items() if not name.startswith(_DERIVED))
    parts = [cls.__qualname__, type(cls), cls.__bases__, attributes]
    if issubclass(cls, BaseModel):
        decorators = cls.__pydantic_decorators__
        validators = decorators.field_validators | decorators.model_validators
        parts += [cls.model_fields, {name: validator.info for name, validator in validators.items()}]
    return parts


def _module_parts(module: ModuleType) -> list[Any]:
    if not is_user_module(module.__name__):
        return [_library(module.__name__)]
    return sorted(members(module).items())


def _pickled_parts(value: Any) -> list[Any]:
    """What pickle would store of `value`."""
    reduce = cloudpickle.Pickler.dispatch_table.get(type(value))
    stored = reduce(value) if reduce else value.__reduce_ex__(4)
    if isinstance(stored, str):  # It goes by its name, as a compiled or a cached function does.
        home = getattr(value, "__module__", None) or ""
        compiled_in = None if hasattr(value, "__wrapped__") else _library(home)
        return [stored, compiled_in, getattr(value, "__dict__", None)]
    return [list(part) if isinstance(part, Iterator) else part for part in stored]


def _library(name: str) -> str:
    """A library's code is not followed. Installing any version of it writes its files anew."""
    modules = (sys.modules.get(each) for each in (name, name.partition(".")[0]))
    files = [Path(file) for module in modules if (file := getattr(module, "__file__", None))]
    return f"{name} {[file_stamp(file) for file in files if file.is_file()]}"
