"""The packet model's speed and memory, each case in a fresh process."""

from concurrent.futures import ProcessPoolExecutor

from measure import best_of, peak_memory, print_header, print_machine, print_row

import podsim

PACKET = 4096


def uniform(load, duration):
    return {"traffic": {"load": load, "duration": duration}}


RUNS = [
    ("Uniform traffic at 0.5", "8x8", uniform(0.5, "4 ms")),
    ("Uniform traffic at 0.5", "8x8x8", uniform(0.5, "400 us")),
    ("Uniform traffic at 0.3", "16x16x16", uniform(0.3, "50 us")),
    ("The same for six times as long", "16x16x16", uniform(0.3, "300 us")),
    ("Uniform traffic at 2, far past saturation", "8x8x8", uniform(2, "100 us")),
    ("Adaptive, at 0.5", {"shape": "8x8x8", "routing": "adaptive"}, uniform(0.5, "400 us")),
    ("All-reduce of 64 MB", "8x8x8", {"all_reduce": {"size": "64 MB"}}),
    ("All-to-all of 16 MB", "8x8x8", {"all_to_all": {"size": "16 MB"}}),
    ("All-reduce of 16 MB", "16x16x16", {"all_reduce": {"size": "16 MB"}}),
]
CURVES = ["8x8", "8x8-mesh", "8x8x8"]


def time_run(name, topology, step):
    podsim.traffic("4", loads=[0.1])
    scenario = {"topology": topology, "program": [step], "link_model": "packet"}
    seconds, result = best_of(lambda: podsim.run(scenario))
    hops = result.links.bytes.sum() / PACKET
    return name, result.topology, f"{seconds:.2g} s", f"{hops / seconds / 1e6:.1f}", peak_memory()


def time_curve(topology):
    podsim.traffic("4", loads=[0.1])
    seconds, found = best_of(lambda: podsim.traffic(topology))
    return "A whole curve", found.curves[0]["topology"], f"{seconds:.2g} s", "", peak_memory()


if __name__ == "__main__":
    print_header("Workload", "Pod", "CPU time", "Million packet-hops a second", "Peak memory")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
        for case in RUNS:
            print_row(*fresh.submit(time_run, *case).result())
        for topology in CURVES:
            print_row(*fresh.submit(time_curve, topology).result())
    print_machine()
