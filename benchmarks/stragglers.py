"""Whether one sigma of jitter explains why MaxText 16B's step grows longer on more slices.

Run `python benchmarks/stragglers.py`, or give the sigmas. Each takes a few minutes.
"""

import sys

from measure import print_header, print_row

import podsim
from podsim.studies.calibration.published import training_rows

SIGMAS = 0, 0.05, 0.2


def print_times(label, seconds):
    print_row(label, *(f"{each:.2f}" for each in seconds), f"{seconds[-1] / seconds[0] - 1:.1%}")


def main(sigmas):
    rows = [row for row in training_rows() if "maxtext-16b" in row.name]
    slices = [podsim.make_topology(row.scenario["topology"]).slices for row in rows]
    print_header("Seconds a step, by number of slices", *slices, "Growth")
    print_times("Measured", [row.measured_s for row in rows])
    for sigma in sigmas:
        jitter = {"jitter.compute": sigma} if sigma else {}
        print_times(f"Sigma {sigma:g}", [podsim.run(row.scenario, jitter).time for row in rows])


if __name__ == "__main__":
    main(list(map(float, sys.argv[1:])) or SIGMAS)
