"""The parts of `podsim systolic` that put real values through the array."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from podsim.chip import SystolicArray, number_format
from podsim.chip.layers import NamedMultiply
from podsim.cli.output import progress
from podsim.inputs.errors import InputError, brief

MAX_TRACED_SIDE = 32
MAX_TRACED_CELLS = 500_000
MAX_SHOWN_SIDE = 16


def errors(
    layers: list[NamedMultiply], array: SystolicArray, dtype: str, accumulate: str | None
) -> list[float]:
    """Step each multiply, and give its relative distance from NumPy's product of the unrounded operands."""
    from podsim.chip.stepper import Stepper, check_steppable

    for _, m, k, n in layers:
        check_steppable(array, m, k, n)
    rng, distances = np.random.default_rng(0), []
    for name, m, k, n in layers:
        if number_format(dtype).is_integer:
            a, b = (rng.integers(-128, 128, shape).astype(float) for shape in [(m, k), (k, n)])
        else:
            a, b = rng.standard_normal((m, k)), rng.standard_normal((k, n))
        with progress(name) as show:
            product = Stepper(array, a, b, dtype, accumulate).run(show).product
        exact = a @ b
        distances.append(float(np.linalg.norm(product.astype(float) - exact) / (np.linalg.norm(exact) or 1)))
    return distances


def trace(layer: NamedMultiply, array: SystolicArray, dtype: str, cycles: str | None) -> dict[str, Any]:
    """The chosen cycles of a multiply of single digits, which every format holds exactly."""
    from podsim.chip.stepper import Stepper, check_steppable

    _, m, k, n = layer
    check_steppable(array, m, k, n)
    if max(array.rows, array.columns) > MAX_TRACED_SIDE:
        raise InputError(
            f"a {array.rows}x{array.columns} array is too large to print; "
            f"give an --array of at most {MAX_TRACED_SIDE}x{MAX_TRACED_SIDE}"
        )
    rng = np.random.default_rng(0)
    a, b = rng.integers(1, 10, (m, k)), rng.integers(1, 10, (k, n))
    stepper = Stepper(array, a, b, dtype)
    first, last = (1, stepper.cycles) if cycles is None else _range(cycles)
    frames = stepper.frames(first, last)
    if (last - first + 1) * array.rows * array.columns > MAX_TRACED_CELLS:
        raise InputError(
            f"{last - first + 1:,} cycles are too many to print; choose some, as in --cycle 1-20"
        )
    operands = {"a": a.tolist(), "b": b.tolist()} if max(m, k, n) <= MAX_SHOWN_SIDE else {}
    return operands | {
        "frames": [
            {
                "cycle": frame.cycle,
                "busy_cells": int(frame.busy.sum()),
                "reads": frame.reads,
                "busy": frame.busy.tolist(),
                **{name: _grid(getattr(frame, name)) for name in ["inputs", "weights", "sums"]},
                **({} if frame.next_weights is None else {"next_weights": _grid(frame.next_weights)}),
            }
            for frame in frames
        ]
    }


def _range(cycles: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d{1,20})(?:[-:](\d{1,20}))?", cycles.strip())):
        raise InputError(f"--cycle {brief(cycles)} is not valid; give a cycle or a range, as in 4 or 4-8")
    return int(match[1]), int(match[2] or match[1])


def _grid(registers: NDArray[Any]) -> list[list[int | None]]:
    return [[int(value) if value == value else None for value in row] for row in registers.tolist()]


def print_trace(traced: dict[str, Any]) -> None:
    for key, title in [("a", "Inputs"), ("b", "Weights")]:
        if key in traced:
            print(title, *("  " + " ".join(map(str, row)) for row in traced[key]), "", sep="\n")
    frames = traced["frames"]
    following = ", with the next weight after /" * ("next_weights" in frames[0])
    print(f"A cell shows its input, its weight and its sum{following}. Busy cells are in brackets.\n")
    width = len(str(max(total for frame in frames for row in frame["sums"] for total in row)))
    for frame in frames:
        print(f"Cycle {frame['cycle']}: {frame['busy_cells']} busy, {frame['reads']} read")
        for i, row in enumerate(frame["busy"]):
            print(" " + " ".join(_cell(frame, i, j, width) for j in range(len(row))).rstrip())
        print()


def _cell(frame: dict[str, Any], i: int, j: int, width: int) -> str:
    value, weight, total = (frame[name][i][j] or "." for name in ["inputs", "weights", "sums"])
    following = f"/{frame['next_weights'][i][j] or '.'}" if "next_weights" in frame else ""
    text = f"{value} {weight}{following} {total:>{width}}"
    return f"[{text}]" if frame["busy"][i][j] else f" {text} "
