"""How podsim uses Numba. With `NUMBA_DISABLE_JIT=1`, all of it runs as plain Python."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from podsim.support import progress
from podsim.support.signals import whole_imports

with whole_imports():  # A result's tables and figures can be the first to need Numba.
    import numba
    from llvmlite import ir
    from numba.core import cgutils, event
    from numba.cpython.unsafe.numbers import leading_zeros
    from numba.extending import intrinsic, is_jitted, overload

F = TypeVar("F", bound=Callable[..., Any])

Table = NDArray[Any]
Row = Any
"""One record of a table, with its fields as attributes. Writes go to the table."""

_ONLY_FOR_KERNELS = {
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "forceinline": True,
}
TO_WRITE, INTO_EVERY_CACHE, AS_DATA = 1, 3, 1  # The arguments of `llvm.prefetch`.


def kernel(function: F) -> F:
    """Compile a function that Python calls, and keep the result on disk."""
    # Numba watches only a kernel's own file, and fails on an old entry whose classes have since moved.
    # It files the code by name, so the name must change with all the source that the kernel rests on.
    function.__qualname__ += f"_{_module_digest(function.__module__).hex()[:12]}"
    compiled = numba.njit(error_model="numpy")(function)
    # Numba refuses if neither the package nor the user's cache folder is writable. Every run then compiles.
    with suppress(RuntimeError):
        if is_jitted(compiled):
            compiled.enable_caching()
    return cast(F, compiled)


def helper(function: F) -> F:
    """Compile a function that only kernels call. Leaving out its Python wrapper saves compile time."""
    return cast(F, numba.njit(**_ONLY_FOR_KERNELS)(function))


def hot(function: F) -> F:
    """A helper that counts no references, which would take most of its time. It cannot return an array."""
    return cast(F, numba.njit(**_ONLY_FOR_KERNELS, _nrt=False)(function))


def outlined(function: F) -> F:
    """A `hot` helper that is too long and too rarely called to be copied into each caller."""
    return cast(F, numba.njit(**_ONLY_FOR_KERNELS | {"forceinline": False}, _nrt=False)(function))


def vectorised(function: F) -> F:
    """A `hot` helper that may add floats in any order, so that its loop can take many at a time."""
    return cast(F, numba.njit(**_ONLY_FOR_KERNELS, _nrt=False, fastmath={"reassoc", "nnan", "nsz"})(function))


def inlined(function: F) -> F:
    """A helper whose code is pasted into its caller, so that even a `hot` one can be handed an array."""
    return cast(F, numba.njit(inline="always")(function))


def record(**fields: str) -> np.dtype[Any]:
    """The type of a table's rows."""
    # As plain Python, NumPy's own attribute would hide a field called `size`, for one.
    assert not any(hasattr(np.record, name) for name in fields)
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


def highest_bit(value: int) -> int:
    """The place of the highest 1 in a positive number."""
    return int(value).bit_length() - 1


@overload(highest_bit, jit_options={"forceinline": True})
def _compiled_highest_bit(value):  # type: ignore[no-untyped-def]
    return lambda value: 63 - leading_zeros(np.int64(value))


def prefetch(table: Table, row: int) -> None:
    """Hint that a row will soon be used. It changes no result, and the row need not exist."""


@overload(prefetch, jit_options={"forceinline": True})
def _compiled_prefetch(table, row):  # type: ignore[no-untyped-def]
    return lambda table, row: _prefetch_lines(table, np.int64(row))


@intrinsic
def _prefetch_lines(typing, table, row):  # type: ignore[no-untyped-def]
    def build(context, builder, signature, arguments):  # type: ignore[no-untyped-def]
        data = context.make_array(table)(context, builder, arguments[0]).data
        start = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        size = context.get_abi_sizeof(context.get_data_type(table.dtype))
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        for offset in (*range(0, size - 1, 64), size - 1):
            place = builder.gep(start, [cgutils.int32_t(offset)])
            builder.call(hint, [place, *map(cgutils.int32_t, (TO_WRITE, INTO_EVERY_CACHE, AS_DATA))])

    return numba.void(table, row), build


def _imports_digest(name: str) -> bytes:
    """A digest of a module's constants, and of every file whose compiled functions or tuples it can reach."""
    digest = sha256()
    for key, value in list(vars(sys.modules[name]).items()):
        home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
        if key.isupper() and isinstance(value, int | float):
            digest.update(repr(value).encode())
        elif home != name and _is_compiled_code(value) and str(home).startswith("podsim."):
            digest.update(_module_digest(str(home)))
    return digest.digest()


def _is_compiled_code(value: Any) -> bool:
    is_tuple = isinstance(value, type) and issubclass(value, tuple)
    return is_tuple or isinstance(value, ModuleType) or is_jitted(value) or value is highest_bit


@cache
def _module_digest(name: str) -> bytes:
    source = Path(sys.modules[name].__file__ or "").read_bytes()
    return sha256(source + _imports_digest(name)).digest()


def _import_array_maths() -> None:
    """Numba imports this for its first kernel, and all of scipy.linalg just to see that it is there.

    That takes a fifth of a small command's time. Told that it is not, Numba only does without BLAS in
    `np.correlate` and `np.convolve`.
    """
    blas = "scipy.linalg.cython_blas"
    if blas not in sys.modules:
        sys.modules[blas] = None  # type: ignore[assignment]
        try:
            import_module("numba.np.arraymath")
        finally:
            del sys.modules[blas]


class _Notice(event.Listener):  # type: ignore[misc]
    """Says once why the first run after an install is slow, and keeps that time out of forecasts."""

    said = False
    starts: ClassVar[list[float]] = []

    def on_start(self, started: Any) -> None:
        self.starts.append(progress.work_seconds())
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("podsim."):
            self.said = True
            print("podsim: compiling, which is needed once after an install ...", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        progress.leave_out(progress.work_seconds() - self.starts.pop())


event.register("numba:compile", _Notice())
_import_array_maths()
