"""Faults in mid-run: cases worked by hand, loops, and what is refused."""

import json

import numpy as np
import pytest
from helpers import MB, assert_same, compute, end_of, loads, pod, ring, run, send, us

import podsim
from podsim import InputError
from podsim.clock import NEVER
from podsim.results.faults import fault_spans

BOTH_MODELS = pytest.mark.parametrize(("model", "error"), [("flow", 1e-6), ("packet", 0.005)])
MESSAGE = send(0, 1, 100 * MB, name="shard")


def cable(at, until=None, speed=0, ends=(0, 1)):
    """Times are in microseconds."""
    return {"link": ends, "at": at * 1e-6, "until": until and until * 1e-6, "speed": speed}


def line(*faults, **more):
    return pod(2, wrap=False, faults=faults, **more)


def ring_of_4(*faults, **more):
    return pod(4, faults=faults, routing="dimension_order", **more)


def loop(times, *program, **more):
    return {"repeat": {"times": times, "program": program, **more}}


@BOTH_MODELS
@pytest.mark.parametrize(
    ("topology", "time"),
    [
        (line(cable(500, speed=0.5)), 1501),
        (line(cable(500, 2000)), 2501),
        (line(cable(500, 2000), reroute_time="1 ms"), 2501),
        (line(cable(0, 300)), 1301),
        (line(cable(0, 1000, 0.5), reroute_time="1 ms"), 1501),
        (line(cable(100, 900, 0.5), cable(300, 400)), 1451),
        (line({"link": [0, 1], "speed": 0.5}, cable(1000, 2000, 0.25)), 2501),
        (ring_of_4(cable(500)), 1003),
        (ring_of_4(cable(500), reroute_time="1 ms"), 2003),
        (ring_of_4(cable(200, 700)), 1001),
        (ring_of_4(cable(500, 2000), cable(700, 1000, ends=(2, 3))), 1303),
        (pod(4, faults=[cable(500)]), 1003),
    ],
)
def test_one_message(topology, time, model, error):
    result = run(topology, MESSAGE, link_model=model)
    assert result.bound <= result.time == us(time, error)


@BOTH_MODELS
def test_a_message_keeps_what_it_has_sent(model, error):
    result = run(ring_of_4(cable(500)), MESSAGE, link_model=model)
    assert loads(result) == pytest.approx(dict.fromkeys([(0, 1), (0, 3), (3, 2), (2, 1)], 50 * MB), rel=error)
    before, after = (result.link_use.load(window).shares for window in ((0, 490e-6), (510e-6, 990e-6)))
    direct, detour = result.link_use.find((0, 1)), result.link_use.find((3, 2))
    assert [*before[[direct, detour]], *after[[direct, detour]]] == pytest.approx([1, 0, 0, 1], abs=0.01)


def test_packets_in_the_network_go_on_from_the_dead_cable():
    """Those that had reached chip 1 go back through chip 0. Every byte enters chip 2 once."""
    topology = pod(5, faults=[cable(500, ends=(1, 2))], routing="dimension_order", reroute_time="100 us")
    result = run(topology, send(0, 2, 100 * MB), link_model="packet")
    carried = loads(result)
    assert carried[1, 2] + carried[3, 2] == 100 * MB and carried[0, 1] - carried[1, 2] == carried[1, 0] > 0
    assert result.time == us(1103, 0.005)


@pytest.mark.parametrize("model", ["flow", "packet"])
def test_a_message_with_no_route_is_an_error(model):
    with pytest.raises(
        InputError, match=r"cable 0-1 is dead from 500 .s on.*chip 0 to chip 1 in the send 'shard'"
    ):
        run(line(cable(500)), MESSAGE, link_model=model)
    assert run(line(cable(1500)), MESSAGE, compute(1000), link_model=model).time == us(2001, 0.001)


def test_a_dense_all_to_all_after_a_cable_has_died_takes_as_long_as_if_it_always_was():
    exchange = {"all_to_all": {"matrix": np.random.default_rng(0).integers(MB, 3 * MB, (30, 30))}}
    timed, always = (
        run(pod("5x6", faults=[fault]), compute(1000), exchange) for fault in (cable(500), {"link": [0, 1]})
    )
    assert timed.history.tolerance and timed.time == pytest.approx(always.time, rel=1e-3)


def test_a_dense_all_to_all_waits_for_its_only_route():
    exchange = {"all_to_all": {"matrix": np.random.default_rng(0).integers(MB, 3 * MB, (30, 30))}}
    with pytest.raises(InputError, match=r"cable 14-15 is dead.*in the all_to_all"):
        run(pod(30, wrap=False, faults=[cable(500, ends=(14, 15))]), exchange)
    result = run(pod(30, wrap=False, faults=[cable(500, 10**6 + 500, ends=(14, 15))]), exchange)
    crossing = max(
        exchange["all_to_all"]["matrix"][:15, 15:].sum(), exchange["all_to_all"]["matrix"][15:, :15].sum()
    )
    assert result.history.tolerance and result.time - 1 == pytest.approx(crossing / 100e9, rel=0.02)


@pytest.mark.parametrize(
    ("fault", "reroute_time"),
    [
        ({"at": "0.2 ms"}, "0.1 ms"),  # Many messages wait at the dead cable.
        ({"until": "5 ms"}, 0),  # It is planned round the dead cable.
        ({"until": "1 us", "speed": 0.01}, "5 ms"),  # It is planned round a cable that has recovered.
    ],
)
def test_a_dense_all_to_all_goes_round_a_faulty_cable(fault, reroute_time):
    topology = {"shape": "16x16", "faults": [{"link": [0, 1]} | fault], "reroute_time": reroute_time}
    exchange = {"all_to_all": {"size": "64 MB", "chips": list(range(0, 256, 2))}}
    scenario = {"topology": topology, "program": [{"compute": {"time": "0.1 ms"}}, exchange]}
    result = podsim.run(scenario)
    assert result.history.tolerance
    # Each link along x carries twice a chip's bytes, and the faulty cable lies along y, with room to spare.
    assert result.time == pytest.approx(0.1e-3 + 2 * 64e6 / 100e9, rel=0.04)


@pytest.mark.parametrize(
    ("fault", "time"),
    [
        ({"speed": 0.5, "at": "1 ms"}, 3000),
        ({"at": "1 ms", "until": "4 ms"}, 5000),
        ({"speed": 0.25, "until": "1 ms"}, 2750),
        ({"speed": 0.5, "at": "2 ms"}, 2000),
    ],
)
def test_work_on_a_chip_that_slows_down(fault, time):
    result = run(line({"chip": 1, **fault}), compute(2000))
    assert result.chips.end_s.tolist() == [us(2000), us(time)]


@pytest.mark.parametrize("model", ["flow", "packet"])
def test_work_that_shares_hbm_slows_down_too(model):
    both = {"parallel": [{"hbm_copy": {"size": "4 GB", "name": "copy"}}, send(2, 3)]}
    usual = end_of(run("v5p-2x2x1", both, link_model=model), "copy")
    faults = [
        {"chip": 0, "speed": 0.5, "at": usual / 4, "until": usual / 2},
        {"chip": 0, "at": usual, "until": 2 * usual},
    ]
    result = run({"base": "v5p-2x2x1", "faults": faults}, both, link_model=model)
    assert end_of(result, "copy") == pytest.approx(usual * (1 + 1 / 8 + 1), rel=1e-3)


@BOTH_MODELS
def test_a_host_slows_its_network_port(model, error):
    def time(*faults):
        slices = pod(4, slices=2, network={"bandwidth": "10 GB/s", "latency": 0}, faults=faults)
        return run(slices, send(0, 4, 10 * MB), link_model=model).time

    assert time({"host": 1, "speed": 0.5}) == us(2000, error)
    assert time({"host": 0, "at": "0.5 ms", "until": "1 ms"}) == us(1500, error)


@pytest.mark.parametrize("fault", [{"link": [0, 1]}, {"link": [0, 1], "speed": 0.5}, {"switch": 3}])
@pytest.mark.parametrize("kind", ["all_reduce", "all_to_all"])
def test_a_collective_that_begins_under_a_fault_is_planned_round_it(fault, kind):
    def time(*faults):
        return run({"base": "v5p-4x4x4", "faults": faults}, {kind: {"size": 64 * MB}}).time

    step = {kind: {"size": 64 * MB}}
    timed = {"base": "v5p-4x4x4", "faults": [fault | {"at": "10 ms", "until": "20 ms"}]}
    ops = run(timed, step, compute(12_000), step, compute(12_000), step).ops
    times = ops[ops.kind == kind].chip_time_s.tolist()
    assert times == pytest.approx([time(), time(fault), time()], rel=0.02)


def test_a_collective_keeps_the_schedule_that_it_began_with():
    """Every piece of the ring still passes from chip 0 to chip 1, but round the other way."""
    step = ring("all_gather", 400 * MB)
    healthy, result = run(ring_of_4(), step), run(ring_of_4(cable(100)), step)
    left = loads(healthy)[0, 1] - 10 * MB
    assert loads(result)[0, 1] == 10 * MB and loads(result)[3, 2] == left and (3, 2) not in loads(healthy)


@pytest.mark.parametrize("model", ["flow", "packet"])
def test_a_fault_after_the_end_changes_nothing(model):
    program = {"all_to_all": {"size": MB}}, {"all_reduce": {"size": MB}}
    result = run(pod([6, 6], faults=[cable(10_000)]), *program, link_model=model)
    assert_same(result, run(pod([6, 6]), *program, link_model=model))
    assert "too late to matter" in " ".join(result.explanation)


def random_loops(seed):
    random = np.random.default_rng(seed)
    over = [{}, {"over": "x"}, {"over": "y"}][seed % 3]
    body = [compute(40), ring("all_reduce", MB, **over)]
    if seed % 4 == 1:
        body = [{"parallel": [*body, {"permute": {"size": MB, "priority": 1, **over}}]}]
    body = body[:1] if seed % 8 == 2 else body
    program = loop(8, loop(25, *body), compute(7)) if seed % 5 == 3 else loop(200, *body)
    starts = random.integers(100, 7000, 3).tolist()
    faults = [
        cable(starts[0], starts[0] + int(random.integers(10, 3000)), [0, 0.5][seed % 2]),
        cable(starts[1], ends=(5, 6), speed=[0, 0.3, 0][seed % 3]),
        {"chip": 4, "speed": 0.5, "at": starts[2] * 1e-6, "until": (starts[2] + 2000) * 1e-6},
    ]
    return {
        "topology": pod([3, 4], faults=faults, reroute_time=seed % 2 * 150e-6),
        "program": [program, compute(3)],
    }


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.thorough(every=3)
def test_loops_are_copied_between_events_to_the_same_result(seed):
    short = podsim.run(random_loops(seed))
    assert_same(short, podsim.run(random_loops(seed), shortcuts=False))
    assert len(short.history.spans) < len(short.history.row_spans)


def test_a_long_loop_simulates_only_the_rounds_near_its_events():
    faults = [cable(10**6, 2 * 10**6), {"chip": 2, "speed": 0.5, "at": "3 s"}]
    result = run(pod([4, 4], faults=faults), loop(100_000, compute(40), ring("all_reduce", MB)))
    assert result.time > 4 and len(result.history.spans) < 200


def test_a_generator_meets_a_fault():
    def program(chip):
        yield chip.send(1, 100 * MB) if chip.rank == 0 else chip.receive(0, 100 * MB)

    assert podsim.run({"topology": line(cable(500, 2000)), "program": program}).time == us(2501)


NOISE = {"traffic": {"load": 0.1, "duration": "10 us"}}


@pytest.mark.parametrize(
    ("topology", "step", "words"),
    [
        (line(cable(500, 400)), MESSAGE, "give a later time"),
        (line({"chip": 0, "at": "1 ms"}), MESSAGE, "dead chip"),
        (line({"host": 0}), MESSAGE, "dead host"),
        (line({"host": 1, "speed": 0.5}), MESSAGE, "no host 1"),
        (line(reroute_time="1 ms"), MESSAGE, "no cable changes"),
        (pod(4, faults=[cable(1)], routing="adaptive"), MESSAGE, "adaptive packets cannot"),
        (pod(4, faults=[cable(1)]), NOISE, "synthetic traffic cannot"),
    ],
)
def test_refusals(topology, step, words):
    with pytest.raises(InputError, match=words):
        run(topology, step, link_model="packet")


def test_adaptive_packets_and_synthetic_traffic_take_a_slow_cable():
    topology = line(cable(0, 1000, 0.5), routing="adaptive")
    assert run(topology, MESSAGE, link_model="packet").time == us(1501, 0.005)
    noise = {"traffic": {"pattern": "neighbor", "load": 1, "duration": "100 us"}}
    assert run(line(cable(50, speed=0.5)), noise, link_model="packet").time == us(151, 0.02)


@pytest.fixture(scope="module")
def outage():
    faults = (
        cable(500, 1800),
        {"chip": 1, "speed": 0.5, "at": "2.5 ms"},
        {"host": 0, "speed": 0.5},
        cable(9000),
    )
    return run(ring_of_4(*faults, reroute_time="1 ms"), MESSAGE, compute(1000, name="work"))


def test_the_report_and_the_critical_path_name_the_faults(outage):
    words = " ".join(outage.explanation)
    assert "cable 0-1 is dead from 500 us until 1.8 ms; chip 1 is at 50% speed from 2.5 ms on" in words
    assert "makes no difference that host 0" in words and "One fault came too late" in words
    assert outage.faults.in_run.tolist() == [True, True, True, False]
    path = outage.critical_path.query("limit == 'fault'")
    assert path.name.tolist() == ["shard", "work"] and path.link.iloc[0].startswith("0 -> 1")
    # The message waits 1 ms for routes. The work starts at 2003, so its last 503 us are slowed.
    assert path.start_s.tolist() == [us(500), us(3003)] and path.end_s.tolist() == [us(1500), us(3506)]


@BOTH_MODELS
@pytest.mark.parametrize(
    ("topology", "healthy"),
    [
        (line(cable(100, speed=0.9)), 1001),
        (line(cable(500, 2000), reroute_time="1 ms"), 1001),
        (ring_of_4(cable(900)), 1003),
        (ring_of_4(cable(500), reroute_time="1 ms"), 1003),
        (ring_of_4(cable(250, 3000), cable(500, 2000, ends=(2, 3))), 1003),
    ],
)
def test_the_critical_path_gives_faults_only_the_time_that_they_add(topology, healthy, model, error):
    path = run(topology, MESSAGE, link_model=model).critical_path.query("limit != 'fault'")
    assert (path.end_s - path.start_s).sum() == us(healthy, max(error, 1e-3))


def test_a_slow_chip_is_not_blamed_for_what_a_timed_fault_adds():
    faults = {"chip": 0, "speed": 0.5}, {"chip": 0, "speed": 0.25, "at": "1 ms", "until": "2 ms"}
    words = " ".join(run(line(*faults), compute(1000)).explanation)
    assert "Slow chips add 1 ms" in words and "timed faults (20%)" in words  # 0.5 ms of 2.5.


def test_faults_survive_saving_and_show_in_the_trace(outage, tmp_path):
    outage.save(tmp_path / "out")
    again = podsim.load(tmp_path / "out")
    assert_same(again, outage)
    assert again.topology.timed_faults == outage.topology.timed_faults and again.summary() == outage.summary()
    assert_same(podsim.run(again.scenario, {"topology": again.topology}), outage)
    events = json.loads((tmp_path / "out/trace.json").read_text())["traceEvents"]
    spans = {each["name"]: (each["ts"], each["dur"]) for each in events if each.get("cat") == "fault"}
    assert spans["cable 0-1 dead"] == (500, 1300) and spans["routes have yet to follow"] == (500, 1000)


def test_the_figures_mark_the_faults_of_their_window(outage):
    def marks(figure):
        return {artist.get_gid() for artist in figure.axes[0].get_children()}

    assert {"fault", "rerouting"} <= marks(outage.plot_timeline())
    assert "dead for a time" in marks(outage.plot_links()) - marks(outage.plot_links(window=(0, "0.4 ms")))


def test_no_map_marks_a_fault_that_came_after_the_run():
    result = run(line(cable(9000)), MESSAGE)
    for figure in (result.plot_pairs(), podsim.diff(result, result).plot_links()):
        assert not figure.findobj(lambda artist: artist.get_gid() == "dead for a time")


def test_a_fault_that_starts_as_another_ends_has_its_own_lane():
    topology = podsim.make_topology(line(cable(0, 100), cable(100, 200, 0.5), cable(300, 400)))
    assert [span.lane for span in fault_spans(topology, NEVER)] == [0, 1, 0]


def test_work_of_no_length_takes_no_time_on_a_dead_chip():
    result = run(line({"chip": 0, "at": "0.5 ms", "until": "5 ms"}), MESSAGE, compute(0))
    assert result.time == us(1001)
