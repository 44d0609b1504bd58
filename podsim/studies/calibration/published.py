"""The published measurements in `measurements/`, as rows to validate against."""

import csv
import math
from collections import Counter
from pathlib import Path

from podsim.chip import preset
from podsim.studies.calibration.measurement import Measurement
from podsim.studies.calibration.rows import measurement

STEP_DOUBT = 2  # How many times further from a simple model a whole step may be than one operation.
GROUPED_DOUBT = 5  # The same for one with grouped multiplies, which moves by 15% with its kernel library.

SERVER = ("serving.cache", "serving.server")
# The DLRM runs' `--vocab_sizes_embed`, largest first, and their layers.
TABLE_ROWS = (
    *(39_979_771, 39_884_406, 39_664_984, 38_532_951, 25_641_295, 2_953_546, 585_935, 403_346, 39_043),
    *(20_263, 17_289, 12_972, 11_938, 7420, 7120, 2208, 1543, 976, 155, 108, 63, 36, 14, 10, 4, 3),
)
WIDTH = 128
DENSE = {"features": 13, "bottom": [512, 256, WIDTH], "interaction": "dot", "top": [1024, 1024, 512, 256, 1]}
ZIPF = 1.05  # An assumption that stands for Criteo's ids.
NOTE = "The slice's shape and the ids are assumed. The times include input, which podsim leaves out"


def operation_rows() -> list[Measurement]:
    return list(map(measurement, _read("operations.csv")))


def training_rows() -> list[Measurement]:
    return _weighted(list(map(measurement, _read("training_steps.csv"))))


def serving_rows() -> list[Measurement]:
    """The first table's steps ran in a plain loop over a contiguous cache, so they say nothing of servers."""
    plain, served = (map(measurement, _read(f"{name}_steps.csv")) for name in ("serving", "served"))
    rows = [
        row._replace(parameters=tuple(name for name in row.parameters if name not in SERVER)) for row in plain
    ]
    return _weighted([*rows, *(row._replace(work="served") for row in served)])


def _weighted(rows: list[Measurement]) -> list[Measurement]:
    """An origin's steps on one chip share their kernels, and so their error. They weigh as one row."""
    alike = Counter((row.origin, row.chip.name) for row in rows)
    doubts = [GROUPED_DOUBT if "training.experts" in row.parameters else STEP_DOUBT for row in rows]
    return [
        row._replace(doubt=doubt * math.sqrt(alike[row.origin, row.chip.name]))
        for row, doubt in zip(rows, doubts, strict=True)
    ]


def embedding_rows() -> list[Measurement]:
    """Google's MLPerf DLRM runs on TPU v4. Nothing is fitted to them.

    A log times blocks of training steps followed by evaluation steps, and `block_s` is the median. An
    evaluation step takes between no time and a training step's, which bounds the training step on both sides.
    """
    return [_dlrm_row(cells) for cells in _read("dlrm_steps.csv")]


def _dlrm_row(cells: dict[str, str]) -> Measurement:
    sharded, training, evaluation = (
        int(cells[key]) for key in ("tables_on_sparsecores", "train_steps", "eval_steps")
    )
    # The runs keep a copy of the smaller tables on every chip, and all-reduce their gradients in bf16.
    tables = [{"rows": rows, "dim": WIDTH, "sharding": "row"} for rows in TABLE_ROWS[:sharded]]
    tables += [
        {"rows": rows, "dim": WIDTH, "sharding": "replicated", "dtype": "bf16"}
        for rows in TABLE_ROWS[sharded:]
    ]
    step = {"batch": int(cells["batch"]), "ids": {"zipf": ZIPF}, "tables": tables, "dense": DENSE}
    return Measurement(
        name=f"MLPerf {cells['round']} DLRM on {cells['slice']}",
        chip=preset("v4"),
        scenario={"topology": cells["slice"], "program": [{"embedding": step}]},
        measured_s=float(cells["block_s"]) / training,
        lower_bound_s=float(cells["block_s"]) / (training + evaluation),
        parameters=(),
        work="embedding",
        source=cells["source"],
        note=NOTE,
        grade="B",
        is_fitted=False,
        family="MLPerf DLRM",
    )


def _read(name: str) -> list[dict[str, str]]:
    with (Path(__file__).parent / "measurements" / name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))
