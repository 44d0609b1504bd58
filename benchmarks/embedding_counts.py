"""Drawn counts against drawing every id: the means over many seeds, for each kind of table.

An argument sets the number of seeds.
"""

import sys
from itertools import product
from unittest.mock import patch

import numpy as np

import podsim
from podsim.cli.output import print_tables
from podsim.results.tables import Column, table
from podsim.workloads.embedding.ids.generated import GeneratedLookups

SEEDS = range(int(sys.argv[1]) if sys.argv[1:] else 12)
SKEWS = [
    "uniform",
    {"zipf": 0.7},
    {"zipf": 1.05},
    {"zipf": 1.05, "hashed": True},
    {"zipf": 2, "hashed": True},
]
CUTS = [*product(("row", "row_block", "column", "table"), ("owner", "sender")), ("replicated", None)]
TABLES = [
    {"rows": 10**6, "dim": 64, "ids_per_sample": {"mean": 20}},
    {"rows": 3000, "dim": 64, "ids_per_sample": [0, 40]},
]
BYTES = ("ids_sent_bytes", "rows_read_bytes", "vectors_returned_bytes")
FULLEST = ("max_ids_per_chip", "max_unique_ids_per_chip")
PARTITIONS = ("max_ids_per_partition", "max_unique_ids_per_partition")


def means(step: dict, draws_ids: bool) -> dict[str, float]:
    with patch.object(GeneratedLookups, "draws_ids", lambda self, split: draws_ids):
        runs = [
            podsim.run({"topology": "v4-2x2x4", "seed": seed, "program": {"embedding": step}})
            for seed in SEEDS
        ]
    rows = [run.record("embedding").detail | {"time": run.time} for run in runs]
    return {key: np.mean([row[key] for row in rows]) for key in (*BYTES, *FULLEST, *PARTITIONS, "time")}


def differences(ids: str | dict) -> dict:
    """The largest over the cuts and tables, with and without deduplication."""
    groups = {"bytes": BYTES, "time": ["time"], "fullest chip": FULLEST, "partition limits": PARTITIONS}
    worst = dict.fromkeys(groups, 0.0)
    for (sharding, pool_at), spec, dedup in product(CUTS, TABLES, (True, False)):
        tables = [spec | {"sharding": sharding, "pool_at": pool_at}]
        step = {"batch": 8192, "ids": ids, "dedup": dedup, "tables": tables}
        drawn, exact = means(step, draws_ids=False), means(step, draws_ids=True)
        for name, keys in groups.items():
            worst[name] = max(
                [worst[name], *(abs(drawn[key] / exact[key] - 1) for key in keys if exact[key])]
            )
    return {"ids": str(ids)} | worst


if __name__ == "__main__":
    rows = list(map(differences, SKEWS))
    columns = ["ids", *(Column(key, write="{:.2%}".format) for key in list(rows[0])[1:])]
    print_tables(table(f"The largest difference between means over {len(SEEDS)} seeds", rows, columns))
