"""CPU time and peak memory of a warm `podsim.run` on whole pods. Arguments pick rows by their words."""

import sys
from concurrent.futures import ProcessPoolExecutor

from measure import best_of, peak_memory, print_header, print_machine, print_row

import podsim
from podsim.network.routing.balanced import solved

REDUCE = {"all_reduce": {"size": "1 GiB"}}
MATMUL = {"matmul": {"m": 1024, "k": 1024, "n": 1024}}
LATE = {"compute": {"time": "1 ms", "chips": [3]}}
SEND = {"send": {"from": 0, "to": 1000, "size": "1 MB"}}
EXCHANGE = {"all_to_all": {"size": "256 MiB"}}


def on(topology, *program):
    return {"topology": topology, "program": list(program)}, {}


def llama(topology, batch, **axes):
    return "llama-70b-training", {"topology": topology, "axes": axes, "program.0.transformer.batch": batch}


def lookups(topology, batch, **table):
    return on(topology, {"embedding": {"batch": batch, "tables": {"rows": 10**7, "dim": 128, **table}}})


def loop(*program):
    return {"repeat": {"times": 10_000, "program": list(program)}}


def side_by_side(count):
    return {"parallel": [{"all_reduce": {"size": f"{index + 1} MB"}} for index in range(count)]}


CASES = {
    "DLRM v2, 4,096 chips": ("dlrm-v2", {"topology": "v4-pod"}),
    "8 skewed tables in row shards, 4,096 chips": lookups(
        "v4-pod", 262_144, count=8, ids_per_sample=16, ids={"zipf": 1.05}, sharding="row"
    ),
    "8 million samples of 240 ids, 64 chips": lookups(
        "v5p-4x4x4", 8 * 10**6, ids_per_sample=240, ids={"zipf": 1.05}
    ),
    "80 million samples of 240 ids, 64 chips": lookups(
        "v5p-4x4x4", 8 * 10**7, ids_per_sample=240, ids={"zipf": 1.05}
    ),
    "Llama 70B on 8,960 chips, `tensor: 4`": llama("v5p-pod", 8960, fsdp=2240, tensor=4),
    "All-reduce on 8,960 chips, one dead cable": on(
        {"base": "v5p-pod", "faults": [{"link": [0, 1]}]}, REDUCE
    ),
    "All-reduce on 199 v5e pods": on({"base": "v5e-16x16", "slices": 199}, REDUCE),
    "Llama 70B on 14 pods of 9,600 chips": llama(
        {"base": "v5p-20x20x24", "slices": 14}, 134_400, data=14, fsdp=9600
    ),
    "All-reduce on 262,144 chips": on("v5p-64x64x64", REDUCE),
    "All-to-all on 262,144 chips": on("v5p-64x64x64", EXCHANGE),
    "All-reduce on a mesh of 8,960 chips": on("v5p-16x20x28-mesh", REDUCE),
    "All-to-all on 1,152 chips of Boardfly": on("v8i-pod", EXCHANGE),
    "All-reduce on 1,152 chips of Boardfly": on("v8i-pod", REDUCE),
    "Routing 1,152 chips of Boardfly, for one send": on("v8i-pod", SEND),
    "Routing 4,096 chips round a failed switch": on({"base": "v4-pod", "faults": [{"switch": 7}]}, SEND),
    "All-to-all on 4,096 chips, one of them late": on("v4-pod", LATE, EXCHANGE),
    "All-to-all on 4,096 chips, one dead cable": on(
        {"base": "v4-pod", "faults": [{"link": [0, 1]}]}, EXCHANGE
    ),
    "10,000 multiplies on 4,096 chips, one of them slow": on(
        {"base": "v4-pod", "faults": [{"chip": 3, "speed": 0.9}]}, loop(MATMUL)
    ),
    "30 all-reduces side by side on 64 chips": on("v5p-4x4x4", side_by_side(30)),
    "300 all-reduces side by side on 64 chips": on("v5p-4x4x4", side_by_side(300)),
}


def measure(name):
    for warming in ("dead-cable", "dlrm-v2"):
        podsim.run(warming)
    podsim.run(*on("v8i-64", EXCHANGE))

    def run_afresh():
        solved.cache_clear()
        return podsim.run(*CASES[name]).time

    seconds, _ = best_of(run_afresh)
    return f"{seconds:.2g} s", peak_memory()


if __name__ == "__main__":
    print_header("Workload", "CPU time", "Peak memory")
    names = [name for name in CASES if all(word in name for word in sys.argv[1:])]
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
        for name, figures in zip(names, fresh.map(measure, names), strict=True):
            print_row(name, *figures)
    print_machine()
