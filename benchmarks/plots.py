"""CPU seconds to draw each figure as a PNG, and to save and load a run, by size of pod."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from measure import best_of, print_header, print_row

import podsim
from podsim.plots.rendering import png

PODS = ["v5p-2x2x4", "v5p-8x8x8", "v5p-16x16x16", "v5p-16x20x28"]
LAYER = [
    {
        "parallel": [
            {"matmul": {"m": 4096, "k": 8192, "n": 8192}},
            {"all_gather": {"size": "256 MiB", "over": "x"}},
        ]
    },
    {"all_reduce": {"size": "64 MiB"}},
]
PROGRAM = [
    {"repeat": {"times": 500, "program": LAYER}},
    {"embedding": {"batch": 16384, "tables": [{"rows": 10**7, "dim": 128, "sharding": "row"}]}},
]
PLOTS = [
    "links",
    "utilisation",
    "utilisation_by_link",
    "link_traffic",
    "pairs",
    "timeline",
    "matrix",
    "embedding_load",
    "roofline",
]


def seconds(call):
    return f"{best_of(call, budget=0.01)[0]:.2f}"


def afresh(result):
    """The same result, with nothing worked out yet."""
    return replace(result)


def measure(pod):
    result = podsim.run({"topology": pod, "program": PROGRAM})
    figures = {
        f"`plot_{name}`": seconds(lambda name=name: png(getattr(result, f"plot_{name}")())) for name in PLOTS
    }
    figures |= {
        "`explanation`, with the critical path": seconds(lambda: afresh(result).explanation),
        "`pairs`": seconds(lambda: afresh(result).pairs()),
        "`explore`": seconds(lambda: afresh(result).explore().html()),
        "Explorer, MB": f"{len(result.explore().html()) / 1e6:.1f}",
    }
    with tempfile.TemporaryDirectory() as folder:
        figures |= {
            "`save`": seconds(partial(result.save, folder)),
            "`load`": seconds(partial(podsim.load, folder)),
        }
        size = sum(path.stat().st_size for path in Path(folder).iterdir())
    return f"{result.topology.chips:,} chips", figures | {"Saved, MB": f"{size / 1e6:.0f}"}


if __name__ == "__main__":
    measure(PODS[0])  # Imports matplotlib.
    columns = dict(map(measure, PODS))
    print_header("", *columns)
    for name in next(iter(columns.values())):
        print_row(name, *(column[name] for column in columns.values()))
