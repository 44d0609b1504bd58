"""Runs the plan in a log of TorchRec's planner: `python benchmarks/torchrec_plan.py PLAN.txt.gz TOPOLOGY`.

The log estimates each rank's input and output, and those are set beside the ids and vectors simulated here.
"""

import gzip
import re
import sys
import time

import numpy as np
from measure import peak_memory

import podsim

SHARDINGS = {"TW": "table", "CW": "column", "RW": "row_block", "DP": "replicated"}
ID_BYTES = 8  # As TorchRec counts them. podsim sends 4.


def rows_of(path: str) -> list[list[str]]:
    with (gzip.open if path.endswith(".gz") else open)(path, "rt") as log:
        return [re.split(r"\s{2,}", line.strip("# \n")) for line in log]


def as_table(row: dict[str, str]) -> dict:
    """A table with several pooled vectors for a sample becomes as many, which share its rows and ids."""
    pooled, sharding = row["Output"] == "pooled", SHARDINGS[row["Sharding"]]
    count = max(1, round(float(row["Sum Num Poolings"]))) if pooled else 1
    return {
        "name": row["FQN"],
        "count": count,
        "rows": -(-int(row["Hash Size"]) // count),
        "dim": int(row["Emb Dim (CW Dim)"].split()[0]),
        "dtype": "fp16",
        "ids_per_sample": {"mean": float(row["Num Indices"]) / count},
        "pooled": pooled,
        "sharding": sharding,
        "pool_at": "owner" if pooled and sharding != "replicated" else None,
        "chips": None
        if sharding == "replicated"
        else [int(c) if c.isdigit() else c for c in row["Ranks"].split(",")],
    }


if __name__ == "__main__":
    rows = rows_of(sys.argv[1])
    headings = next(row for row in rows if row[0] == "FQN")
    listed = [
        dict(zip(headings, row, strict=True))
        for row in rows
        if len(row) == len(headings) and row[1] in SHARDINGS
    ]
    ranks = np.array([row[4:6] for row in rows if row[0].isdigit()], float) * 2**20
    batch = len(ranks) * int(listed[0]["Batch Sizes"].split("*")[0])
    step = {"batch": batch, "dedup": False, "tables": list(map(as_table, listed))}

    podsim.run("embedding-hot-rows")
    start = time.process_time()
    result = podsim.run({"topology": sys.argv[2], "program": {"embedding": step}})
    print(f"{len(listed):,} tables, a batch of {batch:,}: a step takes {result.time:.3g} s")
    print(f"{time.process_time() - start:.2g} s of CPU time, {peak_memory()}")
    inputs = result.record("embedding").arrays["ids_per_chip"] * ID_BYTES
    outputs = result.record("embedding vectors").arrays["matrix"].sum(axis=1)
    for name, ratios in {"input": inputs / ranks[:, 0], "output": outputs / ranks[:, 1]}.items():
        least, median, most = np.percentile(ratios, [0, 50, 100])
        print(f"A rank's {name} over the log's: median {median:.3f}, from {least:.3f} to {most:.3f}")
