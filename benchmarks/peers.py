"""podsim beside ASTRA-sim's engine, as recorded, and beside plain SimPy and SimGrid, run here.

Run `python benchmarks/peers.py`. Add `--all` to run SimGrid and plain SimPy too, which takes minutes.
"""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from measure import HERE, SYSTEM_PYTHON, best_of, command, print_header, print_machine, print_row, two_digits
from workloads import scenario

import podsim
from podsim.inputs.units import show_time

PATIENCE = 20

# CPU seconds of ASTRA-sim's analytical network engine (599a047, -O3, assertions off), with a torus added and
# its event list replaced by an ordered map. They were recorded on one core of a machine on which the
# plain-SimPy all-to-all on 8x8 takes REFERENCE seconds.
REFERENCE = 0.142
CASES = [
    ("ring_all_reduce", "64", 0.00089),
    ("ring_all_reduce", "256", 0.0145),
    ("ring_all_reduce", "1024", 0.237),
    ("ring_all_reduce", "16x16x16", 0.0614),
    ("uniform_all_to_all", "4x4x4", 0.0021),
    ("uniform_all_to_all", "8x8x8", 1.10),
    ("uniform_all_to_all", "8x8x8-mesh", 1.14),
    ("uniform_all_to_all", "16x16x16", None),
    ("variable_all_to_all", "4x4x4", 0.0041),
    ("variable_all_to_all", "6x6x6", 0.123),
    ("variable_all_to_all", "8x8x8", 1.97),
    ("variable_all_to_all", "8x8x8-mesh", 2.03),
    ("variable_all_to_all", "10x10x10", 12.1),
    ("variable_all_to_all", "16x16x16", None),
]
LABELS = {
    "ring_all_reduce": "Ring all-reduce",
    "uniform_all_to_all": "Uniform all-to-all",
    "variable_all_to_all": "Uneven all-to-all",
}
HEADLINES = [
    ("ring_all_reduce", "16x16x16"),
    ("uniform_all_to_all", "8x8x8"),
    *(("variable_all_to_all", shape) for shape in ("4x4x4", "8x8x8", "16x16x16")),
]


def peer(python, script, workload, shape):
    """The simulated and CPU seconds of a peer, or why there are none."""
    line = [python, HERE / script, workload, shape]
    try:
        done = subprocess.run(line, capture_output=True, text=True, timeout=PATIENCE, check=True)
    except subprocess.TimeoutExpired:
        return f"over {PATIENCE} s"
    except (OSError, subprocess.CalledProcessError):
        return "not installed"
    return tuple(map(float, done.stdout.split()))


def whole_command(data):
    with tempfile.TemporaryDirectory() as folder:
        for settings in data["program"][0].values():
            if "matrix" in settings:
                np.save(f"{folder}/sizes.npy", settings["matrix"])
        Path(folder, "run.yaml").write_text(json.dumps(data, default=lambda matrix: "sizes.npy"))
        return command("run", Path(folder, "run.yaml"))


def others(workload, shape, simulated):
    """Each other peer's CPU time and, in brackets, how its simulated time differs from podsim's."""
    for python, script in ((SYSTEM_PYTHON, "on_simgrid.py"), (sys.executable, "on_simpy.py")):
        found = "not run" if "mesh" in shape else peer(python, script, workload, shape)
        yield found if isinstance(found, str) else f"{found[1]:.2g} s ({found[0] / simulated - 1:+.1%})"


def brief(seconds):
    return show_time(two_digits(seconds))


def main(with_others):
    baseline = min(peer(sys.executable, "on_simpy.py", "uniform_all_to_all", "8x8")[1] for _ in range(5))
    scale, headlines = baseline / REFERENCE, []
    podsim.run(scenario("variable_all_to_all", (3,)))

    extra = ("SimGrid", "Plain SimPy") if with_others else ()
    print_header("Workload", "Shape", "podsim", "Tuned ASTRA-sim", "Speed-up", "Whole command", *extra)
    for workload, shape, astra in CASES:
        sides, _, mesh = shape.partition("-")
        data = scenario(workload, tuple(map(int, sides.split("x"))), wrap=not mesh)
        wall, memory = whole_command(data)
        seconds, result = best_of(partial(podsim.run, data))
        ratio = f"{two_digits(astra * scale / seconds):g}x" if astra else ""
        cells = [LABELS[workload], shape, brief(seconds), brief(astra * scale) if astra else "not run", ratio]
        more = others(workload, shape, result.time) if with_others else ()
        print_row(*cells, f"{wall:.1f} s, {memory:.0f} MiB", *more)
        if (workload, shape) in HEADLINES:
            headlines.append(cells)
    print_machine()
    print(
        f"Plain SimPy takes {baseline:.3f} s here, so ASTRA-sim's recorded times are scaled by {scale:.2f}."
    )

    print_header("Workload", "Torus", "podsim", "Tuned ASTRA-sim", "Speed-up")
    for cells in headlines:
        print_row(*cells)


if __name__ == "__main__":
    main("--all" in sys.argv)
