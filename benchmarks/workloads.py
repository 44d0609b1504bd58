"""The three workloads on which podsim and its peers are timed: tori of 45 GB/s and 1 us a hop."""

import math

BANDWIDTH, LATENCY = 45e9, 1e-6
RING_BYTES = 2**30


def pair_bytes(workload, source, target):
    """The bytes from one rank to another in an all-to-all. It works on NumPy arrays too."""
    if workload == "uniform_all_to_all":
        return 65536 + 0 * (source + target)
    return 1024 * (1 + (source * 7919 + target * 104729 + source * target * 31) % 127)


def scenario(workload, shape, wrap=True):
    import numpy as np

    ranks = np.arange(math.prod(shape))
    if workload == "ring_all_reduce":
        step = {"all_reduce": {"size": RING_BYTES, "algorithm": "ring"}}
    elif workload == "uniform_all_to_all":
        step = {"all_to_all": {"size": 65536 * len(ranks)}}
    else:
        step = {"all_to_all": {"matrix": np.stack([pair_bytes(workload, source, ranks) for source in ranks])}}
    topology = {"shape": list(shape), "wrap": wrap, "link": {"bandwidth": BANDWIDTH, "latency": LATENCY}}
    return {"topology": topology, "program": [step]}


def ring_steps(shape):
    """Each step of the textbook all-reduce, as (axis, bytes)."""
    steps, size = [], RING_BYTES
    for axis, side in enumerate(shape):
        size /= side
        steps += [(axis, size)] * (side - 1)
    return steps + steps[::-1]


def next_rank(shape, rank, axis):
    stride = math.prod(shape[axis + 1 :])
    place = rank // stride % shape[axis]
    return rank + ((place + 1) % shape[axis] - place) * stride
