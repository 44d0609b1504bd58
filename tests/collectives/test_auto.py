"""`auto` against the named algorithms, on seeded random pods, groups, sizes and faults."""

import subprocess
import sys

import numpy as np
import pytest
from random_collectives import random_faults, random_pod, random_step

import podsim

NAMED = ["ring", "bidirectional", "snake", "all_axes", "flood"]
WITHIN = 1.03


def time_of(topology, kind, step, seed=0):
    return podsim.run({"topology": topology, "seed": seed, "program": [{kind: step}]}).time


def best_named(topology, kind, step, seed=0):
    names = [name for name in NAMED if name != "flood" or kind == "all_reduce"]
    return min(time_of(topology, kind, step | {"algorithm": name}, seed) for name in names)


@pytest.mark.parametrize("seed", range(80))
@pytest.mark.thorough(every=3)
def test_auto_is_as_fast_as_any_named_algorithm_and_no_faster_for_a_fault(seed):
    random = np.random.default_rng(seed)
    healthy = random_pod(random, most_chips=100)
    faulty = healthy | {"faults": random_faults(random)}
    case = *random_step(random, healthy), seed
    for pod in (healthy, faulty):
        assert time_of(pod, *case) <= WITHIN * best_named(pod, *case)
    # Among scattered chips a detour can be a better route than the healthy one, as idle links lie between.
    if "chips" not in case[1]:
        picked = podsim.run({"topology": faulty, "seed": seed, "program": [{case[0]: case[1]}]})
        # A sound grid keeps to rings even where gossip is faster, so gossip is compared with itself.
        same = {"algorithm": "gossip"} if picked.ops.algorithm.item() == "gossip" else {}
        assert time_of(healthy, case[0], case[1] | same, seed) <= WITHIN * picked.time


@pytest.mark.parametrize("faults", [[], [{"random_links": 1}], [{"random_links": 1, "speed": 0.3}]])
@pytest.mark.parametrize("name", ["12x12", "6x24-mesh", "v5p-4x4x12"])
@pytest.mark.parametrize("size", [10**3, 10**6, 10**9])
@pytest.mark.thorough(every=3)
def test_estimates_alone_pick_well_on_larger_pods(name, faults, size):
    case = {"base": name, "faults": faults}, "all_reduce", {"size": size}
    assert time_of(*case) <= 1.1 * best_named(*case)


def test_a_dead_cable_in_one_of_two_groups():
    pod = {"shape": "2x2x2", "wrap": False, "faults": [{"random_links": 1}]}
    case = pod, "reduce_scatter", {"size": "1 MB", "over": ["y", "z"]}
    assert time_of(*case) <= 1.01 * best_named(*case)


def test_a_dead_cable_among_scattered_chips():
    pod = {"chip": "v5e", "shape": "4x1x2", "wrap": False}
    step = "all_gather", {"size": "10 MB", "chips": [2, 1, 7, 5, 3]}
    assert time_of(pod | {"faults": [{"random_links": 1}]}, *step) >= time_of(pod, *step)


def test_small_runs_need_no_solver_unless_unequal_axes_must_be_balanced():
    script = """
import sys, podsim
for pod, size in ("v4-4x4x4", "1 GB"), ("v5e-2x4", "1 GB"), ("v5e-4x4", "1 GB"), ("v4-4x4x8", 64):
    podsim.run({"topology": pod, "program": [{"all_reduce": {"size": size}}]})
assert "scipy.optimize" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
