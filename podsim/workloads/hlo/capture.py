"""Getting partitioned HLO from a JAX function or StableHLO. This is the only module that knows of JAX."""

import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from podsim.inputs.errors import InputError, brief

MAX_CPU_DEVICES = 2048  # In one process.
_PLACEMENT = "annotate_device_placement"
_COUNTS = ("mhlo.num_replicas", "mhlo.num_partitions")
# Marks in StableHLO. Shapes are global outside a `shard_map`, and where shardings have no collectives yet.
_MANUAL = r"sdy\.manual_computation|SPMDFullToShardShape"
_SHARDING = r"(sdy|mhlo)\.sharding"
_COLLECTIVE = r"stablehlo\.(all_|reduce_scatter|collective_)"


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
    jax = _import_jax("`from_jax`")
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
    with _moves_spelled_out(lowered.compiler_ir()):
        text = _tidied(_partitioned(lowered.compile))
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


def from_stablehlo(text: str, most_devices: int) -> str:
    """The HLO that one device runs. XLA partitions the module first, unless that has been done."""
    _import_jax("reading StableHLO")
    from jax._src.interpreters.mlir import make_ir_context  # JAX has no public way to read its own text.
    from jax.extend.mlir import ir

    try:
        module: Any = ir.Module.parse(text, make_ir_context())
    except ir.MLIRError as error:
        said = error.error_diagnostics[0]
        place = re.sub(r'loc\("-":(\d+).*', r"line \1", str(said.location))
        raise InputError(f"{place}: {said.message}; use the StableHLO just as it was written") from None
    stated = module.operation.attributes
    replicas, partitions = (stated[key].value if key in stated else 1 for key in _COUNTS)
    if not 0 < replicas * partitions <= most_devices:
        raise InputError(f"this is for {replicas * partitions:,} devices; use a topology that has as many")
    is_global = re.search(_MANUAL, text) or (re.search(_SHARDING, text) and not re.search(_COLLECTIVE, text))
    with _moves_spelled_out(module):
        text = module.operation.get_asm(enable_debug_info=True)  # That holds the names of operations.
    if is_global:
        return _tidied(_partitioned(partial(_compile, text, replicas, partitions)))
    return _tidied(_translated(text, replicas, partitions))


def _compile(text: str, replicas: int, partitions: int, flags: dict[str, Any]) -> None:
    """On virtual devices of its own, as JAX's cannot be added to once it has started."""
    from jax.extend.backend import get_compile_options
    from jaxlib.xla_client import make_cpu_client

    if (devices := replicas * partitions) > MAX_CPU_DEVICES:
        remedy = "give the HLO that a TPU's compiler dumps"
        raise InputError(f"XLA partitions for {MAX_CPU_DEVICES:,} CPU devices, not {devices:,}; {remedy}")
    client: Any = make_cpu_client(num_devices=devices)
    options = get_compile_options(replicas, partitions, env_options_overrides=flags)
    options.executable_build_options.use_shardy_partitioner = "sdy." in text
    client.compile_and_load(text, client.devices(), options)


def _translated(text: str, replicas: int, partitions: int) -> str:
    from jaxlib import _jax

    try:
        hlo: str = _jax.mlir.mlir_module_to_xla_computation(text).as_hlo_module().to_string()
    except RuntimeError as error:
        raise InputError(f"XLA cannot turn this StableHLO into HLO; it said: {brief(str(error))}") from None
    counts = f", replica_count={replicas}, num_partitions={partitions}" if replicas * partitions > 1 else ""
    return hlo.replace("\n", f"{counts}\n", 1)


def _import_jax(user: str) -> Any:
    try:
        import jax
    except ImportError:
        raise InputError(f"{user} needs JAX; install it with `pip install 'podsim[jax]'`") from None
    return jax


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


def _partitioned(compile: Callable[[dict[str, Any]], Any]) -> str:
    """The text just after partitioning, before the CPU compiler widens bf16. `compile` takes XLA's flags."""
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
            compile(options)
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
def _moves_spelled_out(module: Any) -> Iterator[None]:
    """JAX marks where an array should be, but the partitioner knows only the moves that a TPU makes of it."""
    from jax.extend.mlir import ir

    marks = []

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
