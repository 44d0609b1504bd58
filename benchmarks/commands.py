"""Wall time and peak memory of whole commands, start-up included. Give words to run only some."""

import shlex
import sys
import tempfile

from measure import command, print_header, print_machine, print_row

LLAMA = "run llama-70b-training --set topology={} --set 'axes={}' --set program.0.transformer.batch={}"
COMMANDS = {
    "`--help`": "--help",
    "`list`": "list",
    "`hops` of 9,216 chips": "hops v7x-pod",
    "`hops` of 4,096 chips with a dead cable": "hops v4-pod --set 'faults=[link: [0, 1]]'",
    "The same on 32x32x32": "hops 32x32x32 --set 'faults=[link: [0, 1]]'",
    "`systolic`, counting": "systolic -m 1024 -k 1024 -n 1024",
    "`run`, an all-gather on 128 chips": "run v5e-all-gather",
    "`run`, an all-reduce on 4,096 chips": "run v4-pod-all-reduce",
    "The same on 8,960 chips": "run v4-pod-all-reduce --set topology=v5p-pod",
    "The same, with `--out`": "run v4-pod-all-reduce --set topology=v5p-pod --out OUT/run",
    "`run`, Llama 3.1 70B on 256 chips": LLAMA.format("v6e-16x16", "{fsdp: 64, tensor: 4}", 256),
    "The same on 4,096, `fsdp` only": LLAMA.format("v5p-16x16x16", "{fsdp: 4096}", 4096),
    "The same on 4,096, with `tensor: 4`": LLAMA.format("v5p-16x16x16", "{fsdp: 1024, tensor: 4}", 4096),
    "The same on 8,960, `fsdp` only": LLAMA.format("v5p-pod", "{fsdp: 8960}", 8960),
    "`run`, Mixtral 8x7B": "run mixtral-8x7b-training",
    "`run`, training DeepSeek-V3": "run deepseek-v3-training",
    "`run`, decoding DeepSeek-V3": "run deepseek-v3-decode",
    "`run`, DLRM v2 on 128 chips": "run dlrm-v2",
    "The same with ten times the batch": "run dlrm-v2 --set program.0.embedding.batch=655360",
    "`sweep`, 12 all-reduces on 4,096 chips": "sweep v4-pod-all-reduce size=1MB,10MB,100MB,1GB "
    "program.0.all_reduce.algorithm=auto,ring,bidirectional --out OUT/sweep",
    "`goodput`, 100 years of 4,096 chips": "goodput v4-pod-year",
    "`goodput`, scheduling": "goodput v4-scheduling",
    "`validate --quick`": "validate --quick",
    "`validate`": "validate",
}


def show(name, line, **environment):
    wall, memory = command(*shlex.split(line), **environment)
    print_row(name, f"{wall:.2g} s" if wall < 10 else f"{wall:.0f} s", f"{memory:,.0f} MiB")


if __name__ == "__main__":
    for warming in ("dead-cable", "dlrm-v2"):
        command("run", warming)
    print_header("Command", "Wall time", "Peak memory")
    with tempfile.TemporaryDirectory() as folder:
        show("The first `run` after an install", "run skewed-all-to-all", NUMBA_CACHE_DIR=f"{folder}/cache")
        for name, line in COMMANDS.items():
            if all(word in line for word in sys.argv[1:]):
                show(name, line.replace("OUT", folder))
    print_machine()
