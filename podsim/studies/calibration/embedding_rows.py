"""Google's MLPerf DLRM runs on TPU v4, each as a scenario. Nothing is fitted to them.

A log times blocks of training steps followed by evaluation steps, and `block_s` is the median. An evaluation
step takes between no time and that of a training step, which bounds the training step on both sides.
"""

from podsim.chip import preset
from podsim.studies.calibration.measurement import Measurement, read_measurements

# The runs' `--vocab_sizes_embed`, largest first, and their layers.
TABLE_ROWS = (
    *(39_979_771, 39_884_406, 39_664_984, 38_532_951, 25_641_295, 2_953_546, 585_935, 403_346, 39_043),
    *(20_263, 17_289, 12_972, 11_938, 7420, 7120, 2208, 1543, 976, 155, 108, 63, 36, 14, 10, 4, 3),
)
WIDTH = 128
DENSE = {"features": 13, "bottom": [512, 256, WIDTH], "interaction": "dot", "top": [1024, 1024, 512, 256, 1]}
ZIPF = 1.05  # An assumption that stands for Criteo's ids.
NOTE = "The slice's shape and the ids are assumed. The times include input, which podsim leaves out"


def embedding_rows() -> list[Measurement]:
    return [_row(cells) for cells in read_measurements("dlrm_steps.csv")]


def _row(cells: dict[str, str]) -> Measurement:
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
