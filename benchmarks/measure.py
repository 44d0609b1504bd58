"""Timing calls and commands, for the other benchmarks."""

import os
import platform
import re
import resource
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
SYSTEM_PYTHON = "/usr/bin/python3"  # The one that has SimGrid.


def best_of(call, budget=2.0):
    """The least CPU seconds of as many calls as fit in `budget`, and the last result."""
    times = []
    while sum(times) < budget and len(times) < 20:
        start = time.process_time()
        result = call()
        times.append(time.process_time() - start)
    return min(times), result


def command(*arguments, **environment):
    """The wall seconds and peak MiB of one whole `podsim` command."""
    # A process starts with its parent's peak memory, so a small one goes between.
    line = [sys.executable, "-S", __file__, sys.executable, "-m", "podsim", *map(str, arguments)]
    report = subprocess.run(line, stdout=subprocess.PIPE, env=os.environ | environment, check=True)
    return tuple(map(float, report.stdout.split()))


def peak_memory():
    """That of this process, as a cell of a table."""
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MiB"


def two_digits(value):
    return float(f"{value:.2g}")


def print_machine():
    """What the times of a table were taken on."""
    from importlib.metadata import version  # Not at the top: this file also runs as a small go-between.

    details = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", details.read_text()) if details.exists() else None
    software = f"Python {platform.python_version()} and Numba {version('numba')}"
    print(
        f"\nMeasured on {model[1] if model else platform.machine()}, {os.cpu_count()} cores, with {software}."
    )


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


if __name__ == "__main__":
    began = time.perf_counter()
    subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
    print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
