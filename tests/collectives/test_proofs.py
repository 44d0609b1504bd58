"""Every algorithm's schedule, replayed on real arrays."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from graphs import servers
from helpers import MB, pod, run, us
from hypothesis import given
from hypothesis import strategies as st

import podsim
from podsim.collectives import ALGORITHMS, Group, Schedule, ScheduleError, Stage, check, register, replay
from podsim.network.faults.cables import all_cables
from podsim.network.placement.placing import Placement
from podsim.steps.context import Context

CASES = [(name, kind) for name, algorithm in ALGORITHMS.items() for kind in algorithm.kinds]


def whole(spec, over=None):
    context = Context(Placement.physical(podsim.make_topology(spec)))
    return context.patterns.group(context.group(over))


def prove(name, kind, size, group):
    check(kind, ALGORITHMS[name].build(kind, size, group), size, group.size, group.root)


@st.composite
def groups(draw):
    shape = draw(st.lists(st.integers(1, 5), min_size=1, max_size=3).filter(lambda s: 1 < np.prod(s) <= 40))
    wrap = draw(st.lists(st.sampled_from("xyz"[: len(shape)]), unique=True))
    group = whole({"shape": shape, "wrap": wrap, "slices": draw(st.integers(1, 2))})
    if draw(st.booleans()):
        return replace(group, root=draw(st.integers(0, group.size - 1)))
    ranks = draw(st.lists(st.integers(0, group.size - 1), min_size=2, unique=True))
    return Group(group.topology, np.array([ranks]), draw(st.integers(0, len(ranks) - 1)))


@given(group=groups(), size=st.integers(1, 150))
def test_every_algorithm_on_random_groups(group, size):
    for name, kind in CASES:
        prove(name, kind, size, group)


@pytest.mark.parametrize("name", list(ALGORITHMS))
@pytest.mark.thorough(every=3)
def test_every_algorithm_on_a_twisted_torus(name):
    for kind in ALGORITHMS[name].kinds:
        prove(name, kind, 259, whole("4x4x8-twisted"))


@pytest.mark.parametrize(
    "spec",
    [
        "switch-7",
        "fat-tree-16",
        "boardfly-32",
        {"base": "hyperx-3x4", "slices": 2},
        {"base": "hyperx-3x4", "faults": [{"random_links": 3}]},
        {"graph": nx.barbell_graph(4, 1)},
        {"graph": servers(3, 4)},
    ],
)
def test_every_algorithm_on_other_networks(spec):
    """The larger size is enough for trees to be pipelined."""
    everyone = whole(spec)
    for group in (everyone.rooted_at(5), Group(everyone.topology, np.array([[6, 0, 3, 4, 1]]), 2)):
        for name, kind in CASES:
            prove(name, kind, 10**6 + 1 if "tree" in name or name == "scatter_gather" else 37, group)


@pytest.mark.parametrize("kind", ["all_gather", "reduce_scatter", "all_reduce"])
@pytest.mark.parametrize("shape", ["3x12", "2x2x9"])
def test_shares_that_start_late(kind, shape):
    """Without latency, even a small buffer is worth staggering on unequal axes."""
    group = whole(pod(shape, latency=0))
    schedule = ALGORITHMS["all_axes"].build(kind, 500, group)
    assert len(schedule.stages) > len(group.axes) * (2 if kind == "all_reduce" else 1)
    check(kind, schedule, 500, group.size)


@pytest.mark.parametrize("over", [["x"], ["x", "z"], ["x", "y"], ["z", "y"]])
def test_some_axes_of_a_twisted_torus(over):
    group = whole("4x4x8-twisted", over)
    for name, kind in CASES:
        prove(name, kind, 70, group)


@pytest.mark.parametrize("seed", range(4))
def test_uneven_twisted_links_give_every_chip_the_sum(seed):
    cables = all_cables(podsim.make_topology("4x4x8-twisted")).tolist()
    speeds = np.random.default_rng(seed).uniform(0.3, 1, len(cables)).tolist()
    faults = [{"link": cable, "speed": speed} for cable, speed in zip(cables, speeds, strict=True)]
    spec = pod("4x4x8", twist=True, faults=faults, latency=0)
    result = run(spec, {"all_reduce": {"size": 1024}})
    assert result.time >= result.bound > 0
    schedule = ALGORITHMS[result.ops.algorithm[0]].build("all_reduce", 1024, whole(spec))
    assert (replay(schedule, np.arange(128).repeat(1024).reshape(128, -1)) == 8128).all()


def test_the_check_catches_a_doubled_and_a_missing_contribution():
    good = ALGORITHMS["ring"].build("all_reduce", 8, whole("4"))
    reducing, gathering = good.stages
    with pytest.raises(ScheduleError, match="2 times, and should hold it 1; that is so from stage 1 on"):
        check("all_reduce", replace(good, stages=[reducing, reducing, gathering]), 8, 4)
    with pytest.raises(ScheduleError, match="0 times"):
        check(
            "all_reduce", replace(good, stages=[replace(reducing, steps=reducing.steps - 1), gathering]), 8, 4
        )


@pytest.mark.parametrize("name", list(ALGORITHMS))
def test_the_check_catches_the_loss_of_any_stage(name):
    group = whole("2x3").rooted_at(4)
    for kind in ALGORITHMS[name].kinds:
        good = ALGORITHMS[name].build(kind, 72, group)
        for index in range(len(good.stages)):
            short = replace(good, stages=[*good.stages[:index], *good.stages[index + 1 :]])
            with pytest.raises(ScheduleError):
                check(kind, short, 72, 6, root=4)


def test_a_run_refuses_a_wrong_schedule_unless_its_proof_is_off(algorithms):
    @register("halfway", kinds=["broadcast", "all_gather"])
    def halfway(kind, size, group):
        return Schedule([Stage.of_messages("copy", [(group.root, 2, 0, size)])])

    with pytest.raises(
        podsim.InputError, match=r"byte 0 of chip 0 holds chip 1's data 0 times.*no stage brings"
    ):
        run(pod(3), {"broadcast": {"size": MB, "from": 1, "algorithm": "halfway"}})
    gather = {"all_gather": {"size": MB, "algorithm": "halfway"}}
    with pytest.raises(podsim.InputError, match=r"'halfway' is faulty.*prove=False"):
        run(pod(3), gather)
    register("halfway", prove=False)(halfway)
    assert run(pod(3), gather).time == us(11)


@pytest.mark.parametrize(
    ("kinds", "words"), [(["alltoall"], "did you mean 'all_to_all'"), ("reduce", "not a list")]
)
def test_kinds_that_would_have_no_effect_are_refused(kinds, words):
    with pytest.raises(podsim.InputError, match=words):
        register("mine", kinds)


def test_a_user_s_own_algorithm(algorithms):
    @register("recursive-doubling", kinds=["all_reduce"])
    def doubling(kind, size, group):
        bits = [2**n for n in range(group.size.bit_length() - 1)]
        chips = range(group.size)
        return Schedule([Stage.of_messages("add", [(c, c ^ bit, 0, size) for c in chips]) for bit in bits])

    prove("recursive_doubling", "all_reduce", 5, whole("2x2x2"))
    assert run(pod("2x2x2"), {"all_reduce": {"size": MB, "algorithm": "recursive-doubling"}}).time == us(33)
    with pytest.raises(podsim.InputError, match="outside 0 to 5"):
        run(pod(6), {"all_reduce": {"size": MB, "algorithm": "recursive_doubling"}})
    with pytest.raises(podsim.InputError, match="built-in"):
        register("Ring")
