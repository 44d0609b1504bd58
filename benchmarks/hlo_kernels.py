"""The kernel model against a TPU's profile: python benchmarks/hlo_kernels.py PROFILE.csv CHIP

The file is XProf's table of HLO operations, with the columns category, hlo_op_expression, tf_op_name,
occurrences, avg_self_time (us), and one core's model_flop_rate (GFLOP/s) and hbm_bw (GiB/s). It omits the
bodies of fusions, so a fusion is timed from the FLOPs and bytes that XLA counts for it.
"""

import re
import sys

import numpy as np
import pandas as pd
from measure import print_header, print_row

import podsim
from podsim.chip import preset
from podsim.workloads.hlo.parse.shapes import ARRAY

# These rows hold waiting for a transfer, or other rows.
LEFT_OUT = ["copy-start", "copy-done", "custom fusion", "megacore fusion", "while"]


def predicted(row, chip):
    """Microseconds."""
    name, rest = re.sub(r", sharding=\{[^}]*\}", "", row.hlo_op_expression).split(" = ", 1)
    line = f'{name} = {rest}, metadata={{op_name="{row.tf_op_name}"}}'
    operands = {found[4]: found[0].rpartition(" ")[0] for found in re.finditer(rf"{ARRAY} (%[\w.-]+)", rest)}
    costs = {}
    if " fusion(" in rest:
        core_seconds = row.avg_self_time / 1e6 * chip.cores
        flops = row.model_flop_rate * 1e9 * core_seconds if "convolution" in row.category else 0
        size = round(row.hbm_bw * 2**30 * core_seconds)
        line, costs = "%k = f32[]{:T(128)} custom-call()", {"k": {"flops": flops, "hbm_bytes": size}}
    lines = [f"{name} = {shape} parameter({number})" for number, (name, shape) in enumerate(operands.items())]
    text = "\n".join(["HloModule kernel, is_scheduled=true", "ENTRY %main {", *lines, line, "}"])
    masks = {"tpu_custom_call": "causal"} if "splash_mha" in name else {}
    program = [{"hlo": {"text": text, "costs": costs, "masks": masks}}]
    return 1e6 * podsim.run({"topology": {"chip": chip.name, "shape": "1"}, "program": program}).time


def main(path, chip):
    rows = pd.read_csv(path).query("category not in @LEFT_OUT").copy()
    rows["predicted"] = [predicted(row, chip) for row in rows.itertuples()]
    rows["error"] = rows.predicted / rows.avg_self_time - 1
    is_splash = rows.hlo_op_expression.str.contains("splash_mha")
    rows.loc[is_splash, "category"] = "splash attention"
    print_header("Kernels", "Count", "Share of time", "Median error", "Error of their total time")
    whole = rows.occurrences @ rows.avg_self_time
    groups = [(name, each) for name, each in rows.groupby("category")]
    for name, each in [
        *sorted(groups, key=lambda pair: -pair[1].occurrences @ pair[1].avg_self_time),
        ("all", rows),
    ]:
        measured = each.occurrences @ each.avg_self_time
        errors = (
            f"{np.median(each.error.abs()):.0%}",
            f"{each.occurrences @ each.predicted / measured - 1:+.0%}",
        )
        print_row(name, len(each), f"{measured / whole:.1%}", *errors)
    print("\nEach splash kernel:", ", ".join(f"{error:+.0%}" for error in rows.error[is_splash]))


if __name__ == "__main__":
    main(sys.argv[1], preset(sys.argv[2]))
