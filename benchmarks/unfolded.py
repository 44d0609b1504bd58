"""Runs that cannot fold: their CPU seconds and peak memory, beside what podsim estimates beforehand.

Run `python benchmarks/unfolded.py`, or give words that the rows' names must hold.
"""

import multiprocessing
import sys
import time
from unittest import mock

from measure import peak_memory, print_header, print_machine, print_row, two_digits

import podsim
from podsim.simulation import runner

JITTER = {"jitter": {"compute": 0.05}}
LATE = {"compute": {"time": "1 ms", "chips": [3]}}
REDUCE = {"all_reduce": {"size": "1 GiB"}}
MATMUL = {"matmul": {"m": 4096, "k": 4096, "n": 4096}}


def llama(shape, chips, **topology):
    step = {"model": "llama-3.1-70b", "sequence_length": 4096, "batch": 2 * chips}
    pod = {"base": f"v5p-{shape}", **topology}
    return {"topology": pod, "axes": {"fsdp": chips}, "program": [{"transformer": step}]}


CASES = {
    "Llama 70B with jitter, 1,024 chips": llama("8x8x16", 1024) | JITTER,
    "Llama 70B with jitter, 4,096 chips": llama("16x16x16", 4096) | JITTER,
    "Llama 70B with a dead cable, 1,024 chips": llama("8x8x16", 1024, faults=[{"link": [0, 1]}]),
    "All-reduce on a 256x256 mesh": {"topology": {"shape": "256x256", "wrap": False}, "program": [REDUCE]},
    "All-reduce after a late chip, 32,768 chips": {"topology": "32x32x32", "program": [LATE, REDUCE]},
    "A loop after a late chip, 8,960 chips": {
        "topology": "v5p-16x20x28",
        "program": [LATE, {"repeat": {"times": 10_000, "program": [MATMUL, REDUCE]}}],
    },
}


def measure(name):
    # These load the compiled code.
    podsim.run(llama("2x2x4", 16, faults=[{"link": [0, 1]}]) | JITTER)
    expenses, estimate = [], runner.Expense

    def noted(*arguments, **options):
        expenses.append(estimate(*arguments, **options))
        return expenses[-1]

    with mock.patch.object(runner, "Expense", noted):
        start = time.process_time()
        podsim.run(CASES[name])
    seconds, first = time.process_time() - start, expenses[0]
    size = (first.fixed_bytes + first.growing_bytes) / 2**20
    print_row(name, f"{seconds:.3g}", f"{two_digits(first.seconds):g}", peak_memory(), f"{size:,.0f} MiB")


def main(words):
    print_header("Run", "CPU seconds", "estimated", "Peak memory", "estimated")
    for name in CASES:
        if all(word in name for word in words):
            process = multiprocessing.Process(target=measure, args=[name])  # For a peak of its own.
            process.start()
            process.join()
    print_machine()


if __name__ == "__main__":
    main(sys.argv[1:])
