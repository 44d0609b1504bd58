"""The systolic array's player."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from podsim.inputs.errors import InputError
from podsim.players.page import Player, show_number

if TYPE_CHECKING:
    from podsim.chip.stepper import Frame, Stepper

MAX_SIDE = 32
MAX_CELL_FRAMES = 500_000
_LARGEST_SHOWN = 16


def play_systolic(stepper: Stepper) -> Player:
    """Every cycle of a multiply, with the numbers in each cell."""
    array, (m, k), n = stepper.array, stepper.a.shape, stepper.b.shape[1]
    if max(array.rows, array.columns) > MAX_SIDE:
        raise InputError(
            f"a {array.rows}x{array.columns} array is too large to play; use up to {MAX_SIDE}x{MAX_SIDE}"
        )
    if stepper.cycles > (most := MAX_CELL_FRAMES // (array.rows * array.columns)):
        raise InputError(f"{stepper.cycles:,} cycles are too many to play; use a multiply of up to {most:,}")
    scene: dict[str, Any] = {"rows": array.rows, "columns": array.columns, "dataflow": array.dataflow}
    left_out = f" The matrices are shown only up to {_LARGEST_SHOWN} rows and columns."
    if max(m, k, n) <= _LARGEST_SHOWN:
        left_out = ""
        matrices = {"inputs": stepper.a, "weights": stepper.b, "product": stepper.run().product}
        scene |= {name: [_words(row) for row in matrix] for name, matrix in matrices.items()}
        scene["finishing"] = stepper.finishing_cycles().ravel().tolist()
    flow = {"os": "output", "ws": "weight"}[array.dataflow]
    moving = "weights" if array.dataflow == "os" else "sums"
    return Player(
        title=f"{m}x{k} by {k}x{n} in {stepper.format.name} "
        f"on a {array.rows}x{array.columns} {flow}-stationary array",
        key=f"A cell shows its input, its weight and its sum, and is shaded while it multiplies. "
        f"Inputs move right, and {moving} down.{left_out}",
        script="systolic.js",
        scene=scene,
        frames=list(_frames(stepper)),
        height=int(np.clip(220 + 90 * array.rows, 480, 820)),
    )


def _frames(stepper: Stepper) -> Iterator[dict[str, Any]]:
    """An output-stationary cell holds a sum from its first multiply on, even if that sum is 0."""
    held = np.zeros((stepper.array.rows, stepper.array.columns), bool)
    for frame in stepper.frames():
        held = frame.busy | (frame.sums != 0) | (held & (stepper.array.dataflow == "os"))
        yield _frame(frame, held)


def _frame(frame: Frame, held: NDArray[np.bool_]) -> dict[str, Any]:
    busy = frame.busy
    grids = {name: getattr(frame, name) for name in ("inputs", "weights", "next_weights")}
    grids["sums"] = np.where(held, frame.sums, np.nan)
    return {
        "caption": f"Cycle {frame.cycle}: {busy.sum()} of {busy.size} cells busy, "
        f"{frame.reads} read from memory",
        "busy": busy.ravel().astype(int).tolist(),
        **{name: _words(grid) for name, grid in grids.items() if grid is not None},
    }


def _words(values: NDArray[Any]) -> list[str]:
    return [show_number(value) for value in values.astype(float).ravel().tolist()]
