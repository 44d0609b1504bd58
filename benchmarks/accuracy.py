"""The errors against published measurements, and the fitted figures. It also draws their figure."""

from operator import attrgetter

from measure import HERE, print_header, print_row

import podsim
from podsim.chip import preset
from podsim.inputs.units import show_time

WORK = {
    "kernel": "Kernels",
    "transfer": "Transfers within a slice, of 20 µs or more",
    "small transfer": "Transfers within a slice, under 20 µs",
    "between slices": "Transfers between slices",
    "training": "Training steps",
    "serving": "Prefill and decode with no server",
    "served": "Prefill and decode in a server",
    "embedding": "Embedding steps",
}
HEADLINES = {
    "Kernels, and transfers within a slice": ["kernel", "transfer", "small transfer"],
    "Training steps": ["training"],
    "Prefill and decode": ["serving", "served"],
}
CHIPS = ["v4", "v5e", "v5p", "v6e", "v7x"]
SHARES = ["ici.efficiency", "ici.small_slice_efficiency", "mxu.efficiency", "hbm.efficiency"]
TIMES = ["ici.launch", "ici.barrier", "ici.step", "ici.latency"]
MISS = 0.3


def sizes(errors):
    return f"{errors.abs().median():.0%}", f"{errors.abs().max():.0%}"


def by_work(table):
    print_header("Kind of work", "Rows", "Origins", "Median", "Worst", "Median, as fitted", "Measured on")
    for work, label in WORK.items():
        rows = table[table.work == work]
        counts, chips = (len(rows), rows.origin.nunique()), ", ".join(sorted(set(rows.chip)))
        print_row(label, *counts, *sizes(rows.left_out_error), sizes(rows.error)[0], chips)


def headlines(table):
    print_header("Published TPU measurements", "Rows", "Median error", "Worst")
    for label, kinds in HEADLINES.items():
        rows = table[table.work.isin(kinds)]
        print_row(label, len(rows), *sizes(rows.left_out_error))


def fitted():
    print_header("Parameter", *CHIPS)
    for name in [*SHARES, "training.efficiency", *TIMES]:
        write = show_time if name in TIMES else "{:.3g}".format
        print_row(f"`{name}`", *(write(attrgetter(name)(preset(chip))) for chip in CHIPS))


def misses(table):
    print_header("Row", "Error")
    for row in table[table.error.abs() >= MISS].itertuples():
        print_row(row.name, f"{row.error:+.0%}")


if __name__ == "__main__":
    found = podsim.validate()
    by_work(found.table)
    headlines(found.table)
    fitted()
    misses(found.table)
    found.plot().savefig(HERE.parent / "docs" / "images" / "validation.png", dpi=110, bbox_inches="tight")
