"""A folded pod against the whole one, to the picosecond."""

import numpy as np
import pytest
from helpers import MB, assert_same, compute, pod, us

import podsim
from podsim.network.routing.routes import PairRouter, register_router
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
    "v5p-2x2x4",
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
        ("5x7-mesh", {"all_reduce": {"size": MB}}, 35),
        ("5x6-mesh", {"all_reduce": {"size": MB}}, 15),
        ("4x6x8-mesh", {"all_reduce": {"size": 1001 * MB}}, 24),
        ({"shape": "4x6", "wrap": ["y"]}, {"all_to_all": {"size": MB}}, 2),
        ("4x6-mesh", {"all_gather": {"size": MB, "algorithm": "ring"}}, 24),
        ("6-mesh", {"all_to_all": {"matrix": MB * abs(np.subtract.outer(range(6), range(6)))}}, 3),
        ("6-mesh", {"all_to_all": {"matrix": MB * np.tri(6, k=-1, dtype=int)}}, 6),
        ({"base": "v5e-16x16", "slices": 5}, {"all_reduce": {"size": MB}}, 8),
        (pod("4x4", faults=[{"link": [0, 1], "speed": 0.5}]), {"all_reduce": {"size": MB}}, 16),
    ],
)
def test_how_far_a_pod_folds(spec, step, simulated, processes):
    scenario = {"topology": spec, "program": [step]}
    assert_same(podsim.run(scenario), podsim.run(scenario, shortcuts=False))
    assert processes[0] == simulated


@pytest.mark.parametrize("algorithm", ["all_axes", "bidirectional", "flood", "halving_doubling", "swing"])
@pytest.mark.parametrize("spec", ["4x8-mesh", "v5p-2x2x4", {"base": "v5p-2x2x4", "slices": 2}], ids=str)
def test_mirror_images_run_alike(spec, algorithm, processes):
    scenario = {"topology": spec, "program": [{"all_reduce": {"size": 12_345_678, "algorithm": algorithm}}]}
    assert_same(podsim.run(scenario), podsim.run(scenario, shortcuts=False))
    assert 4 * processes[0] <= processes[1]


def test_a_router_that_tells_left_from_right_does_not_fold_a_mesh(algorithms, processes):
    @register_router("west_first")
    class WestFirst:
        is_uniform = True

        def __init__(self, mesh):
            self.routes = PairRouter(self.path, mesh).routes

        @staticmethod
        def path(mesh, source, target):
            nodes, goal = [source], mesh.coordinates[target]
            for axis in (0, 1) if goal[0] < mesh.coordinates[source, 0] else (1, 0):
                while gap := goal[axis] - mesh.coordinates[nodes[-1], axis]:
                    nodes.append(int(mesh.neighbours[nodes[-1], 2 * axis + (gap < 0)]))
            return nodes

    topology = {"shape": "4x4", "wrap": False, "routing": "west_first"}
    podsim.run({"topology": topology, "program": [{"all_to_all": {"size": MB}}]})
    assert processes == [16]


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
