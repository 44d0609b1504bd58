import numpy as np
import pytest
import simpy
from helpers import MB, compute, pod, ring, run, send, us

import podsim
from podsim.collectives.patterns.lookup import Patterns
from podsim.fabric.flow.model import Flow
from podsim.program import Graph, Work
from podsim.simulation.runner import Scripts, simulate

TALK = {"permute": {"size": 15 * MB}}


def test_compute_hides_communication_only_in_parallel():
    together = run(pod(4, latency=0), {"parallel": [compute(100), TALK]}).summary()
    assert (together["time_s"], together["exposed_communication_s"]) == (us(150), us(50))
    apart = run(pod(4, latency=0), compute(100), TALK).summary()
    assert (apart["time_s"], apart["compute_s"], apart["exposed_communication_s"]) == (
        us(250),
        us(100),
        us(150),
    )


def test_one_tensorcore_takes_parallel_work_in_turn():
    result = run(pod(2), {"parallel": [[compute(30, name="a"), compute(1, name="c")], compute(20, name="b")]})
    assert result.ops[["name", "end_s"]].values.tolist() == [["a", us(30)], ["b", us(50)], ["c", us(51)]]


def test_a_long_chain_needs_no_recursion():
    assert run(pod(2), *[compute(1)] * 10_000).time == us(10_000)


def test_a_slow_chip_computes_slowly():
    result = run(pod(2, faults=[{"chip": 1, "speed": 0.25}]), compute(10))
    assert result.chips.compute_s.tolist() == [us(10), us(40)]


def test_chips_limits_a_whole_loop():
    loop = {"repeat": {"times": 5, "chips": [0, 1], "program": [compute(1), ring("all_gather", 2 * MB)]}}
    assert run(pod(4), loop).chips.end_s.tolist() == [us(60), us(60), 0, 0]


def test_a_host_s_chips_take_turns_on_it():
    topology = podsim.make_topology("v4-2x2x2")
    history = simulate(
        Patterns(topology), Scripts((Work(name="w", kind="w", seconds=1e-6, unit="host"),), {}), Flow()
    )
    assert history.time == history.bound == 4 * 10**6


def test_a_graph_overlaps_what_does_not_depend():
    def task(microseconds, unit):
        return (Work(name="w", kind="w", seconds=microseconds * 1e-6, unit=unit),)

    tasks = (task(1, "tensorcore"), task(5, "sparsecore"), task(2, "tensorcore"), (), task(1, "tensorcore"))
    graph = Graph(tasks, after=((), (0,), (0,), (1, 2), (3,)))
    history = simulate(Patterns(podsim.make_topology("2")), Scripts((graph,), {}), Flow())
    assert history.time == history.bound == 7 * 10**6


def test_chips_with_programs_of_their_own():
    late = {"chips": [3], "program": [compute(100), ring("all_reduce", "4 MB")]}
    assert run(pod(4), ring("all_reduce", 4 * MB), programs=[late]).time == us(166)


def test_a_chip_that_never_joins_is_named():
    absent = {"chips": [7], "program": [compute(1)]}
    with pytest.raises(
        podsim.InputError, match=r"chip 7 never joined the all_gather 'weights'.* chips 0-6 cannot"
    ):
        run(pod(8), ring("all_gather", MB, name="weights"), programs=[absent])


def test_a_collective_in_some_chips_program_is_told_of_chips():
    def halves(**settings):
        programs = [{"chips": [0, 1], "program": [ring("all_reduce", MB, **settings)]}]
        return run(pod(4), compute(1), programs=programs)

    with pytest.raises(podsim.InputError, match="among the whole pod, unless it is given `chips`"):
        halves()
    assert halves(chips=[0, 1]).time == us(12)


def test_a_generator_overlaps_steps():
    times = {}

    def program(chip):
        yield chip.wait(f"{(chip.rank == 2 and 100) or 0} us")
        yield chip.all_reduce(size="4 MB", algorithm="ring") & chip.compute(time=1e-6 * chip.rank)
        times[chip.rank] = chip.now

    result = podsim.run({"topology": pod(4), "program": program})
    assert result.time == max(times.values()) == us(166)
    assert result.chips.compute_s.tolist() == [0, us(1), us(2), us(3)]


def test_generators_pass_messages_and_use_simpy():
    stores = {}

    def program(chip):
        store = stores.setdefault("one", simpy.Store(chip.env))
        if chip.rank == 0:
            yield chip.send(to=1, size="1 MB")
        elif chip.rank == 1:
            yield chip.receive(source=0, size=MB)
            yield store.put("go")
        else:
            yield store.get()
            yield chip.start([compute(1), compute(2)])

    assert podsim.run({"topology": pod(3), "program": program}).time == us(14)


def test_generators_match_on_a_matrix_s_values():
    def program(chip):
        yield chip.all_to_all(matrix=np.full((2, 2), MB))

    assert podsim.run({"topology": pod(2), "program": program}).time == us(11)


def mismatched(chip):
    yield chip.all_gather(size=MB + (chip.rank == 3))


def unreceived(chip):
    if chip.rank == 0:
        yield chip.start(send(0, 1))


def forgotten(chip):
    yield chip.env.event()


def mistyped(chip):
    yield chip.all_gather(size="1 us")


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (mismatched, "chip 3 never joined the all_gather of 1,000,000 bytes"),
        (unreceived, "chip 1 never joined the send"),
        (forgotten, "chips 0-3 yielded an event that never happens"),
        (mistyped, r"chip 0\[0\].all_gather.size: '1 us' is not a size"),
        (lambda chip: None, "must be a generator"),
    ],
)
def test_faulty_generators_are_explained(program, message):
    with pytest.raises(podsim.InputError, match=message):
        podsim.run({"topology": pod(4), "program": program})


@pytest.mark.thorough
def test_progress_moves_in_small_steps_through_a_large_all_to_all():
    seen = [0.0]
    scenario = {"topology": pod("16x16x16", wrap=False), "program": [{"all_to_all": {"size": "64 MB"}}]}
    podsim.run(scenario, on_progress=seen.append)
    steps = np.diff(seen)
    assert steps.min() >= 0 and np.count_nonzero(steps) > 100 and steps.max() < 0.5


def test_progress_rises():
    seen = []
    podsim.run({"topology": pod(4), "program": [compute(10), TALK, TALK]}, on_progress=seen.append)
    assert seen == sorted(seen) and 0 < seen[0] < 0.1 and 0.9 < seen[-1] <= 1
