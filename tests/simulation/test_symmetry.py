"""A folded pod against the whole one, to the picosecond."""

import numpy as np
import pytest
from helpers import MB, assert_same, compute, pod, us

import podsim
from podsim.simulation import runner

PODS = [
    "5x6",
    "3x4x4",
    "4x6-mesh",
    "4x4x8-twisted",
    {"shape": "4x6", "wrap": ["y"]},
    {"shape": "4x4", "slices": 3},
    {"base": "v5e-4x8-torus", "slices": 2},
    {"shape": "3x2x2", "slices": 2},
    "v4-4x4x4",
]


@pytest.fixture
def processes(monkeypatch):
    """The number of chips that each run simulated."""
    counts, run = [], runner._run
    monkeypatch.setattr(
        runner,
        "_run",
        lambda pod, *rest, **more: (counts.append(len(pod.symmetry.chips)), run(pod, *rest, **more)),
    )
    return counts


def random_program(random, topology):
    def pick(*choices):
        return choices[random.integers(len(choices))]

    axes = list(topology.physical_axes)
    last, side = axes[-1], topology.shape[-1]
    stripes = np.flatnonzero(topology.coordinates[:, -1] % 2 == 0).tolist()

    def step(name):
        over = pick(axes, axes[:1], axes[-2:], [last], ["inner"], ["outer"])
        common = {"size": int(10 ** random.uniform(1, 7.5)), "over": over, "name": name}
        algorithm = pick("auto", "ring", "bidirectional", "all_axes")
        return pick(
            {pick("all_reduce", "all_gather", "reduce_scatter"): common | {"algorithm": algorithm}},
            {"all_reduce": common},
            {"all_to_all": common},
            {"permute": common | {"over": last, "shift": int(random.integers(1, side))}},
            {"all_to_all": {"matrix": random.integers(MB, size=(2, 2)), "over": "inner", "name": name}},
            compute(pick(3, 70), name=name, **pick({}, {"chips": stripes})),
            {"hbm_copy": {"size": 30 * MB, "name": name}} if topology.chip else compute(0, name=name),
        )

    branches = [[step("b"), step("c")], [step("d"), step("e")], step("f")]
    program = [step("a"), {"parallel": branches}, {"repeat": {"times": 4, "program": [step("g")]}}]
    return {"axes": {"outer": topology.chips // 2, "inner": {last: 2}}, "program": program}


@pytest.mark.parametrize("spec", PODS, ids=str)
@pytest.mark.thorough(every=2)
def test_folding_changes_nothing(spec, processes):
    topology = podsim.make_topology(spec)
    for seed in range(8):
        scenario = {"topology": spec, **random_program(np.random.default_rng(seed), topology)}
        assert_same(podsim.run(scenario), podsim.run(scenario, shortcuts=False))
    assert min(processes[::2]) < topology.chips == min(processes[1::2])


@pytest.mark.parametrize(
    ("spec", "step", "simulated"),
    [
        ("6x8x10", {"all_reduce": {"size": 1001 * MB}}, 1),
        ("4x8x8-twisted", {"all_to_all": {"size": MB + 1}}, 1),
        ("6x6", {"all_to_all": {"matrix": MB * (1 - np.eye(36, dtype=int))}}, 1),
        ("6x6", {"all_to_all": {"matrix": MB * (1 + np.eye(36, dtype=int)[np.arange(36) ^ 1])}}, 2),
        ("5x7-mesh", {"all_gather": {"size": MB, "over": "y"}}, 7),
        ({"base": "v5e-16x16", "slices": 5}, {"all_reduce": {"size": MB}}, 8),
        (pod("4x4", faults=[{"link": [0, 1], "speed": 0.5}]), {"all_reduce": {"size": MB}}, 16),
    ],
)
def test_how_far_a_pod_folds(spec, step, simulated, processes):
    scenario = {"topology": spec, "program": [step]}
    assert_same(podsim.run(scenario), podsim.run(scenario, shortcuts=False))
    assert processes[0] == simulated


def test_chips_that_share_a_host_fold_together():
    step = {"model": {"base": "llama-3.1-8b", "num_hidden_layers": 4}, "sequence_length": 1024, "batch": 64}
    program = [{"transformer": step | {"offload": ["input", "q"]}}]
    scenario = {"topology": "v5p-4x4x4", "axes": {"fsdp": 16, "tensor": 4}, "program": program}
    assert_same(podsim.run(scenario), podsim.run(scenario, shortcuts=False))


def test_chips_that_only_compute_skip_rounds_at_their_own_speeds():
    inner = {"repeat": {"times": 4, "name": "inner", "program": [compute(2), compute(3, chips=["1-4"])]}}
    loop = {"repeat": {"times": 30, "program": [inner, compute(1, name="last")]}}
    steps = [compute(500, chips=[2], name="late"), loop, {"all_reduce": {"size": MB}}]
    slow = pod(6, faults=[{"chip": 3, "speed": 0.5}])
    scenario = {"topology": slow, "program": [{"repeat": {"times": 9, "program": steps}}]}
    short = podsim.run(scenario)
    assert_same(short, podsim.run(scenario, shortcuts=False))
    rounds = np.array([9, 21, 21, 42, 21, 9]) * 30 + [0, 0, 500, 0, 0, 0]
    assert short.chips.compute_s.tolist() == [us(9 * each) for each in rounds]
