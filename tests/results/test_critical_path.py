"""The critical path, on cases worked by hand and against what a delay really does to a run."""

import numpy as np
import pandas as pd
import pytest
from helpers import MB, compute, pod, ring, run, send, us
from hypothesis import given, settings
from hypothesis import strategies as st

import podsim

MATMUL = {"matmul": {"m": 4096, "k": 8192, "n": 8192}}


def parts(result):
    """Each part's name, chip, limit and end in microseconds. They must run end to end."""
    path = result.critical_path
    assert [0, *path.end_s] == [*path.start_s, result.time] and (path.end_s > path.start_s).all()
    return [(row.name, row.chip, row.limit, round(row.end_s * 1e6, 3)) for row in path.itertuples()]


def repeat(times, *program):
    return {"repeat": {"times": times, "program": list(program)}}


def test_only_the_longer_of_two_branches_is_on_it():
    result = run(pod(4), {"parallel": [compute(30), send(0, 1, 5 * MB)]}, compute(7, name="after"))
    assert parts(result) == [("send", 1, "link", 51), ("after", 1, "compute", 58)]
    assert result.critical_path.link[0] == "0 -> 1 (+x)"


def test_it_goes_back_to_the_chip_that_sent():
    result = run(
        pod(4), compute(20, chips=[2]), compute(15, chips=[0]), send(2, 3, 100), compute(5, chips=[3])
    )
    assert [part[1:3] for part in parts(result)] == [(2, "compute"), (3, "latency"), (3, "compute")]


def test_what_a_chip_does_while_the_others_wait_is_late():
    result = run(pod(4, faults=[{"chip": 2, "speed": 0.25}]), compute(100), ring("all_reduce", 4 * MB))
    first, late, reduce = parts(result)
    assert (first, late) == (("compute", 2, "compute", 100), ("compute", 2, "late chip", 400))
    assert reduce[::2] == ("all_reduce", "link")
    assert "Other chips wait 300 us for chip 2, which is still in 'compute'." in result.explanation
    assert result.explanation[-1] == "Faults: chip 2 runs at 25% speed."


def test_a_late_chip_of_another_group_is_not_blamed():
    steps = compute(50, chips=[0]), ring("all_reduce", 2 * MB, over="y"), compute(500, chips=[3], name="long")
    assert [part[0] for part in parts(run(pod("2x2"), *steps))] == ["all_reduce", "long"]


@pytest.mark.parametrize(
    ("late", "first"), [(900, ("all_to_all", 1, "link")), (2000, ("compute", 2, "late chip"))]
)
def test_a_late_chip_is_blamed_only_if_it_outlasts_a_full_link(late, first):
    matrix = [[0, 100 * MB, 0], [0, 0, 0], [0, 1000, 0]]
    result = run(pod(3, wrap=False), compute(late, chips=[2]), {"all_to_all": {"matrix": matrix}})
    assert parts(result)[0][:3] == first


def test_a_near_chip_that_is_a_little_late_is_not_blamed():
    result = run(pod(9, wrap=False), compute(2, chips=[4]), {"all_to_all": {"size": 90}})
    assert [part[::2] for part in parts(result)] == [("all_to_all", "latency")]


def test_a_late_leaf_does_not_hold_up_a_broadcast():
    steps = (
        compute(2, chips=[7]),
        {"broadcast": {"size": MB, "from": 0}},
        compute(900, chips=[1], name="long"),
    )
    assert [part[0] for part in parts(run(pod(8, wrap=False), *steps))] == ["broadcast", "long"]


def test_a_link_that_others_fill_does_not_hide_a_late_sender():
    steps = [compute(100, chips=[0]), send(0, 1, name="small"), compute(5000, chips=[1], name="long")]
    result = run(pod(2, wrap=False), {"parallel": [send(0, 1, 100 * MB), steps]})
    assert [part[0] for part in parts(result)] == ["compute", "small", "long"]


def test_it_names_the_link_that_another_operation_crowds():
    steps = [ring("all_gather", 40 * MB), compute(5000)]
    result = run(pod(4), {"parallel": [send(2, 3, 100 * MB), steps]})
    assert result.critical_path.link[0] == "2 -> 3 (+x)"
    assert "other operations" not in " ".join(run(pod(4), *steps).explanation)


def test_it_says_how_long_other_operations_take_the_limiting_link():
    result = run(pod(2, wrap=False), {"parallel": [send(0, 1, 300 * MB), send(0, 1, 100 * MB)]})
    assert result.explanation[1] == "For 25% of the run, the limiting link carries other operations' bytes."


def test_it_says_how_long_the_limiting_link_is_idle():
    """A ring goes round x with 3/4 of the buffer, and then round y with a quarter of that."""
    said = run(pod("4x4"), ring("reduce_scatter", 1600 * MB, over=["x", "y"])).explanation
    assert said[1].startswith("For 20% of the run, the limiting link is idle") and "adding" not in said[1]
    assert "idle" not in " ".join(run(pod(4), ring("reduce_scatter", 1600 * MB)).explanation)


def test_a_models_kernels_have_their_own_limits():
    """One token reads every weight for two operations each. A long prompt does thousands."""
    model = {"model": "llama-3.1-8b", "batch": 1}
    decode = run("v5p-1x1x1", {"decode": model | {"context_length": 128}})
    prefill = run("v5p-1x1x1", {"prefill": model | {"prompt_length": 4096}})
    assert "HBM" in decode.explanation[0] and "arrays" in prefill.explanation[0]


def test_it_says_what_a_slow_chip_adds():
    result = run(pod(4, faults=[{"chip": 2, "speed": 0.8}]), repeat(10, compute(8)))
    assert result.explanation[1] == "Slow chips add 20 us to the work on its critical path."


def test_work_waits_for_its_unit():
    result = run(pod(1), {"parallel": [compute(10, name="a"), compute(20, name="b")]})
    assert parts(result) == [("a", 0, "compute", 10), ("b", 0, "compute", 30)]


def test_another_branch_that_happens_to_end_then_is_not_taken():
    branches = [send(0, 1, 2 * MB), [compute(1, name="a"), compute(19, name="b"), compute(5, name="c")]]
    assert [part[0] for part in parts(run(pod(2, wrap=False), {"parallel": branches}))] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("step", "limit"),
    [
        (MATMUL, "arrays"),
        ({"matmul": {"m": 8, "k": 8192, "n": 8192}}, "HBM"),
        ({"elementwise": {"shape": [4096, 4096], "ops": 1000}}, "vector unit"),
        ({"all_reduce": {"size": "1 KiB"}}, "latency"),
        ({"all_reduce": {"size": "1 GiB"}}, "link"),
        ({"all_to_all": {"size": "1 KiB"}}, "latency"),
    ],
)
def test_each_part_has_its_limit(step, limit):
    assert [part[2] for part in parts(run("v5e-4x4", step))] == [limit]


def test_a_transfer_that_is_short_of_hbm_says_so():
    chip = {"base": "v5e", "hbm": {"bandwidth": "20 GB/s"}}
    assert parts(run({"shape": "2x2", "chip": chip}, send(0, 1, 100 * MB)))[0][2] == "HBM"


def with_packets(topology, *program, **settings):
    return podsim.run({"topology": topology, "link_model": {"packet": settings}, "program": list(program)})


@pytest.mark.parametrize(("buffer", "limit"), [("64 KiB", "buffers"), ("256 KiB", "link")])
def test_packets_are_limited_by_a_buffer_that_a_round_trip_empties(buffer, limit):
    """A link sends 200 kB in the 2 us that a credit takes to come back."""
    assert parts(with_packets(pod(2, wrap=False), send(0, 1, 10 * MB), buffer=buffer))[0][2] == limit


@pytest.mark.parametrize(("load", "limit"), [(0.05, "offered load"), (0.2, "offered load"), (0.6, "link")])
def test_synthetic_traffic_is_limited_by_links_only_past_saturation(load, limit):
    """Tornado goes three hops round a ring of 8, so it fills the links at a load of a third."""
    step = {"traffic": {"pattern": "tornado", "load": load, "size": "4 KiB", "duration": "200 us"}}
    assert [part[2] for part in parts(with_packets(pod(8), step))] == [limit]


def test_a_chip_that_sits_idle_is_a_part():
    def program(chip):
        yield chip.compute(time="10 us")
        if chip.rank == 3:
            yield chip.wait("100 us")
        yield chip.all_reduce(size="4 MB")
        yield chip.wait("7 us")

    found = parts(podsim.run({"topology": "4", "program": program}))
    assert found[:2] == [("compute", 3, "compute", 10), ("wait", 3, "late chip", 110)]
    assert [part[::2] for part in found[2:]] == [("all_reduce", "link"), ("wait", "wait")]


@settings(max_examples=8)
@given(st.integers(0, 10**6))
def test_a_delay_anywhere_on_it_delays_the_run_as_much(seed):
    def program(delayed=None):
        random, steps = np.random.default_rng(seed), []
        for index in range(12):
            a, b = random.permutation(6)[:2].tolist()
            work = compute(
                random.uniform(20, 200) + 0.001 * (delayed == f"w{index}"), chips=[a], name=f"w{index}"
            )
            steps += [work, [send(a, b, 1000), ring("all_reduce", 600, over="xy"[a % 2])][b % 2]]
        return run(pod("2x3"), *steps)

    result = program()
    on_path = {part[0] for part in parts(result)}
    for name in (f"w{index}" for index in range(12)):
        assert program(name).time - result.time == pytest.approx(1e-9 * (name in on_path), abs=2e-11), name


@pytest.mark.parametrize(
    "program",
    [
        [repeat(40, compute(10), ring("all_reduce", 16 * MB))],
        [repeat(9, compute(3), repeat(11, compute(10), ring("all_gather", MB * 4, over="x"))), compute(1)],
        [repeat(30, compute(50, chips=[5]), {"parallel": [compute(9), ring("all_gather", 4 * MB)]})],
        [repeat(20, compute(10), compute(1, chips=[3], name="extra")), ring("all_reduce", 16 * MB)],
        [repeat(60, compute(10), compute(7, chips=[6], name="extra"), ring("all_gather", 4 * MB, over="x"))],
    ],
)
def test_folding_leaves_it_as_it_is(program):
    folded, full = (
        podsim.run({"topology": "4x4", "program": program}, shortcuts=way) for way in (True, False)
    )
    assert parts(folded)
    pd.testing.assert_frame_equal(folded.critical_path, full.critical_path)
    assert folded.explanation == full.explanation


def test_a_dense_all_to_all_goes_back_to_its_late_chip():
    matrix = np.random.default_rng(0).integers(1, 1000, (216, 216))
    result = run(pod("6x6x6"), compute(500, chips=[77]), {"all_to_all": {"matrix": matrix}})
    assert parts(result)[0] == ("compute", 77, "late chip", 500)


def test_a_dense_all_to_all_names_its_slow_cable():
    matrix = np.random.default_rng(0).integers(MB, 2 * MB, (64, 64))
    topology = pod("8x8", faults=[{"link": [10, 11], "speed": 0.1}], routing="dimension_order")
    (part,) = run(topology, {"all_to_all": {"matrix": matrix}}).critical_path.itertuples()
    assert part.limit == "link" and part.link in ("10 -> 11 (+y)", "11 -> 10 (-y)")


def test_a_dense_all_to_all_of_tiny_messages_is_limited_by_latency():
    matrix = np.random.default_rng(0).integers(1, 100, (64, 64))
    assert run(pod("8x8"), {"all_to_all": {"matrix": matrix}}).critical_path.limit.tolist() == ["latency"]


def test_the_engine_records_how_long_each_resource_held_a_message():
    """It shares its first link for 200 us, and its second for the next 600."""
    first, second = send(0, 1, 10 * MB, name="first"), [compute(200, chips=[1]), send(1, 2, 50 * MB)]
    result = run(pod(3, wrap=False), {"parallel": [send(0, 2, 40 * MB, name="long"), first, second]})
    history = result.history
    (span,) = (at for at, each in enumerate(history.spans) if history.records[each.record].name == "long")
    hold = history.hold(span, 2)
    assert (hold.leader, result.link_use.label(hold.link)) == (0, "1 -> 2 (+x)")
    assert (hold.on_links, hold.on_hbm, hold.on_chips) == (pytest.approx(800e6), 0, 0)


@pytest.mark.parametrize(("passes", "limit"), [(3, "link"), (300, "overheads")])
def test_the_time_that_chips_take_to_add_has_a_name(passes, limit):
    topology = {"base": "v5p-4x4x4", "chip": {"base": "v5p", "ici": {"adding_passes": passes}}}
    result = run(topology, {"reduce_scatter": {"size": "4 GB", "algorithm": "all_axes"}})
    assert result.critical_path.limit.tolist() == [limit]
    assert "the chips' overheads" in " ".join(result.explanation[:2])


def test_the_json_has_the_same_rows(cli):
    rows = cli("run", "overlap", "--json").json["critical_path"]
    assert pd.DataFrame(rows).equals(podsim.run("overlap").critical_path)


def test_an_empty_run_has_no_parts():
    result = run("2", compute(0))
    assert parts(result) == [] and result.explanation == ["Nothing in this run takes any time."]


def test_time_on_a_chip_is_apart_from_skew():
    """Each chip of a line starts its 25 us once the one before has sent it 1 MB, which takes 11 us."""
    steps = [
        step for rank in range(3) for step in (send(rank, rank + 1), compute(90, chips=[rank + 1], name="x"))
    ]
    result = run(pod(4, wrap=False), *steps, compute(25, name="multiply"), ring("all_reduce", 4 * MB))
    turns = "Chips take turns: its critical path holds 295 us of work, but no chip has more than 115 us."
    assert turns in result.explanation
    ops = result.ops.set_index("name")
    assert ops.loc["multiply", "chip_time_s"] == us(25) and ops.loc["multiply", "skew_s"] == us(3 * 101 - 10)
    assert ops.loc["send", "chip_time_s"].tolist() == [us(11)] * 3
    (operations,) = (table for table in result.tables() if table.title == "Operations")
    row = dict(
        zip(operations.columns, next(row for row in operations.rows if row[0] == "multiply"), strict=True)
    )
    assert (row["name"], row["time each"], row["skew"]) == ("multiply", "25 us", "293 us")


def test_unnamed_work_of_different_lengths_is_not_averaged():
    (operations,) = (
        table for table in run("2", compute(1), compute(9)).tables() if table.title == "Operations"
    )
    assert operations.rows == [["compute (1 us)", "1 us"], ["compute (9 us)", "9 us"]]
