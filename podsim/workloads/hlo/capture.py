"""Getting a JAX function's partitioned HLO. This is the only module that knows of JAX."""

import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from podsim.inputs.errors import InputError, brief

_PLACEMENT = "annotate_device_placement"


def from_jax(
    function: Any,
    /,
    *args: Any,
    costs: Mapping[str, Any] | None = None,
    trip_counts: Mapping[str, int] | None = None,
    branches: Mapping[str, int] | None = None,
    masks: Mapping[str, str | int] | None = None,
    ragged: Mapping[str, Any] | None = None,
    collective_matmul: bool = False,
    **kwargs: Any,
) -> list[dict[str, Any]]:
    """The program that a TPU would run for `function(*args, **kwargs)`, to use as a scenario's `program`.

    `function` is jitted, or else already lowered and given without arguments. Nothing is run, so the
    arguments can be `jax.ShapeDtypeStruct`s, sharded over JAX's virtual CPU devices. The named
    settings are those of the `hlo` step.
    """
    try:
        import jax
    except ImportError:
        raise InputError("`from_jax` needs JAX; install it with `pip install 'podsim[jax]'`") from None

    if isinstance(function, jax.stages.Lowered):
        if args or kwargs:
            raise InputError("a lowered function already has its arguments; leave them out")
        lowered = function
    elif callable(function) and not isinstance(function, jax.stages.Compiled):
        jitted = function if hasattr(function, "trace") else jax.jit(function)
        # Newer JAX turns large constants into arguments, which would hide the tables of attention masks.
        with _cpu_as_tpu(), _configured("jax_embedded_constants_max_bytes", sys.maxsize):
            lowered = _for_tpu(jitted.trace(*args, **kwargs))
    else:
        raise InputError(
            f"cannot take {brief(function)}; give a jitted or lowered function, not yet compiled"
        )
    with _moves_spelled_out(lowered):
        text = _tidied(_partitioned(lowered))
    tables = {
        "costs": costs,
        "trip_counts": trip_counts,
        "branches": branches,
        "masks": masks,
        "ragged": ragged,
    }
    step: dict[str, Any] = {key: dict(table) for key, table in tables.items() if table}
    if collective_matmul:
        step["collective_matmul"] = collective_matmul
    return [{"hlo": step | {"text": text}}]


def _for_tpu(traced: Any) -> Any:
    """JAX lowers some operations, such as ragged dots and Pallas kernels, differently for each platform."""
    try:
        return traced.lower(lowering_platforms=("tpu",))
    except ValueError as error:
        if "lowering platform" not in str(error):
            raise
        raise InputError(
            "the function calls back to Python, as `jax.debug.print` does; remove the call"
        ) from None


def _partitioned(lowered: Any) -> str:
    """The text just after partitioning, before the CPU compiler widens bf16."""
    with tempfile.TemporaryDirectory() as folder, _no_compilation_cache():
        options = {
            "xla_dump_to": folder,
            "xla_dump_hlo_as_text": True,
            "xla_dump_hlo_pass_re": "spmd-partitioning",
            "xla_dump_large_constants": True,  # For the tables that say which shard a device keeps.
            "xla_backend_optimization_level": 0,
            "xla_disable_hlo_passes": "strip-memory-placement-annotations",  # It would drop the offloading.
        }
        failure = None
        try:
            lowered.compile(options)
        except RuntimeError as error:
            # A CPU cannot finish a TPU's kernels, but it has partitioned the program by then.
            failure = error
        for path in sorted(Path(folder).glob("*after_spmd-partitioning*.txt")):
            return path.read_text()
        for path in Path(folder).glob("*before_optimizations.txt"):
            if "num_partitions" not in (text := path.read_text()).partition("\n")[0]:
                return text
    raise InputError(
        f"XLA did not partition the function; use a mesh of virtual CPU devices. It said: {failure}"
    )


@contextmanager
def _moves_spelled_out(lowered: Any) -> Iterator[None]:
    """JAX marks where an array should be, but the partitioner knows only the moves that a TPU makes of it."""
    from jax.extend.mlir import ir

    module, marks = lowered.compiler_ir(), []

    def note(op: Any) -> Any:
        if op.name == "stablehlo.custom_call" and op.attributes["call_target_name"].value == _PLACEMENT:
            marks.append(op)
        return ir.WalkResult.ADVANCE

    def rename(op: Any, target: str, has_side_effect: bool) -> None:
        op.attributes["call_target_name"] = ir.StringAttr.get(target, module.context)
        op.attributes["has_side_effect"] = ir.BoolAttr.get(has_side_effect, module.context)

    module.operation.walk(note)
    try:
        for op in marks:
            is_to_host = "_host" in str(op.attributes["mhlo.frontend_attributes"])
            # The partitioner refuses a call with side effects on an array that is not sharded.
            rename(op, "MoveToHost" if is_to_host else "MoveToDevice", has_side_effect=False)
        yield
    finally:
        for op in marks:  # JAX keeps the module, and may compile it again.
            rename(op, _PLACEMENT, has_side_effect=True)


@contextmanager
def _cpu_as_tpu() -> Iterator[None]:
    """Some Pallas kernels ask which TPU they are for. The answer shapes their bodies, which are not timed."""
    from jax._src.pallas.mosaic import tpu_info  # JAX has no public way to describe a device to Pallas.

    stand_in = partial(tpu_info.get_tpu_info_for_chip, tpu_info.ChipVersion.TPU_V6E, 1)
    with patch.dict(tpu_info.registry, {"cpu": stand_in} | tpu_info.registry):
        yield


@contextmanager
def _no_compilation_cache() -> Iterator[None]:
    """A program that JAX finds in its cache on disk is not compiled, and so not dumped."""
    from jax.experimental.compilation_cache.compilation_cache import reset_cache

    try:
        with _configured("jax_enable_compilation_cache", False):
            reset_cache()
            yield
    finally:
        reset_cache()


@contextmanager
def _configured(name: str, value: Any) -> Iterator[None]:
    import jax

    config: Any = jax.config
    before = getattr(config, name)
    config.update(name, value)
    try:
        yield
    finally:
        config.update(name, before)


def _tidied(text: str) -> str:
    """Without the paths of source files, or the values of floating-point arrays."""
    text = re.sub(r"(?m)^(FileNames|FunctionNames|FileLocations|StackFrames)\n(\d+ .*\n)*\n*", "", text)
    text = re.sub(r" ?stack_frame_id=\d+", "", text)
    return re.sub(r"(= b?f\w+\[\d[^ ]* constant\()[^)]*", r"\1{...}", text)
