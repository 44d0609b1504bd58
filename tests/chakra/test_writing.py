import json
import random

import pytest
from chakra import astra, wire
from helpers import MB, compute, files_in, loads, pod, run, send

import podsim
from podsim import InputError
from podsim.workloads.chakra.read.traces import read_traces

CHIPS = {"chip": "v5p", "shape": "2x2x2"}
SKEWED = [[(source + 1) * target * 10**5 for target in range(8)] for source in range(8)]
LAYER = [{"matmul": {"m": 999, "k": 4096, "n": 4096}}, {"all_reduce": {"size": "9 MB", "over": ["x", "z"]}}]
PROGRAMS = {
    "collectives": [
        {"all_gather": {"size": 8 * MB, "over": "y"}},
        {"reduce_scatter": {"size": 8 * MB, "algorithm": "ring"}},
        {"all_to_all": {"size": 8 * MB, "over": ["x", "y"]}},
        {"broadcast": {"size": MB, "from": 5}},
        {"reduce": {"size": MB, "to": 3}},
    ],
    "searched schedules": [
        {"all_reduce": {"size": 8 * MB, "algorithm": "best"}},
        {"all_gather": {"size": 8 * MB, "algorithm": "spanning_trees"}},
        {"all_to_all": {"size": 8 * MB, "algorithm": "best"}},
    ],
    "overlap": [{"repeat": {"times": 3, "program": [{"parallel": [LAYER, LAYER[::-1]]}]}}],
    "messages": [compute(0.25, chips=[1]), send(1, 6), {"permute": {"size": MB, "shift": 3}}, compute(2)],
    "some chips": [{"all_reduce": {"size": MB, "chips": [0, 1, 3]}}, compute(7, chips=[3, 4])],
}


def there_and_back(scenario, folder):
    podsim.to_chakra(scenario, folder / "step")
    before = podsim.run(scenario)
    return before, run(before.source.given()["topology"], {"chakra": {"trace": folder / "step"}})


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_round_trip_keeps_every_chips_time_and_every_links_bytes(tmp_path, name):
    before, after = there_and_back({"topology": CHIPS, "program": PROGRAMS[name]}, tmp_path)
    assert after.chips.end_s.tolist() == pytest.approx(before.chips.end_s.tolist(), rel=1e-9)
    assert loads(after) == loads(before)


@pytest.mark.parametrize(
    "scenario",
    [
        "hlo-sharded-mlp",
        {"topology": pod("2x4", wrap=False), "program": [{"all_to_all": {"matrix": SKEWED}}]},
        {
            "topology": CHIPS,
            "axes": {"fsdp": 4, "expert": 2},
            "program": [
                {
                    "transformer": {
                        "model": "mixtral-8x7b",
                        "batch": 8,
                        "sequence_length": 2048,
                        "offload": "input",
                    }
                }
            ],
        },
        {"topology": CHIPS, "programs": [{"chips": [0, 7], "program": [send(0, 7), compute(3)]}]},
    ],
    ids=["hlo", "matrix", "transformer", "own programs"],
)
def test_whole_workloads_come_back_within_three_percent(tmp_path, scenario):
    before, after = there_and_back(scenario, tmp_path)
    assert after.time == pytest.approx(before.time, rel=0.03)
    assert loads(after) == pytest.approx(loads(before), rel=1e-6)  # A gather is rounded up to equal shards.


def test_files_hold_what_astra_sim_reads(tmp_path):
    program = [compute(41.6), {"all_gather": {"size": 8 * MB, "over": "y"}}]
    *traces, groups = podsim.to_chakra({"topology": "2x4", "program": program}, tmp_path / "step")
    work, gather = (trace := read_traces(traces)[5]).nodes
    assert (work.type, work.microseconds, trace.after) == (wire.COMPUTE, 42, [(), (0,)])
    assert (gather.attributes["comm_type"], gather.attributes["comm_size"]) == (wire.ALL_GATHER, 2 * MB)
    assert json.loads(groups.read_text())[gather.attributes["pg_name"]] == [4, 5, 6, 7]
    assert wire.field(10, wire.attribute("comm_size", 2 * MB)) in traces[5].read_bytes()


SUM, GATHER = ({kind: {"size": MB, "chips": [0, 1]}} for kind in ("all_reduce", "all_gather"))
TINY = {"n_embd": 256, "n_layer": 2, "n_head": 4, "vocab_size": 512}
TRAINING = {
    "topology": "v5p-2x2x1",
    "axes": {"fsdp": 2, "tensor": 2},
    "program": [{"transformer": {"model": TINY, "batch": 4, "sequence_length": 1024, "remat": "none"}}],
}


def two_programs(first, second):
    return {"topology": "3", "programs": [{"chips": 0, "program": first}, {"chips": 1, "program": second}]}


@pytest.mark.parametrize(
    "scenario",
    [
        *({"topology": CHIPS, "program": program} for program in PROGRAMS.values()),
        {"topology": "3", "program": [{"parallel": [[compute(5, chips=[0]), SUM], GATHER]}]},
        two_programs([{"parallel": [SUM, GATHER]}], [GATHER, SUM]),
        two_programs([{"parallel": [SUM, send(0, 1)]}], [send(0, 1), SUM]),
        {"topology": pod("2x4"), "program": [{"all_to_all": {"matrix": SKEWED}}, SUM]},
        TRAINING,
    ],
    ids=[*PROGRAMS, "an idle chip", "two orders", "a send first", "matrix", "transformer"],
)
def test_traces_run_by_astra_sims_rules(tmp_path, scenario):
    paths = podsim.to_chakra(scenario, tmp_path / "step")
    for seed in range(5):
        astra.run(paths, random.Random(seed))


def test_the_collective_that_can_start_first_goes_first(tmp_path):
    program = [{"parallel": [[compute(5, chips=[0]), SUM], GATHER]}]
    first, *_ = podsim.to_chakra({"topology": "2", "program": program}, tmp_path / "step")
    assert [node["after"] for node in astra.read(first)] == [set(), {0, 2}, set()]


def test_durations_add_up(tmp_path):
    program = [{"repeat": {"times": 1000, "program": [compute(0.4)]}}, {"broadcast": {"size": MB}}]
    first, *_ = podsim.to_chakra({"topology": pod("2"), "program": program}, tmp_path / "step")
    *work, broadcast = (node["us"] for node in astra.read(first))
    assert (sum(work), broadcast) == (400, 10)


def test_a_transformers_nodes_hold_its_flops(tmp_path):
    paths = podsim.to_chakra(TRAINING, tmp_path / "step")[:-1]
    multiplies = [node for path in paths for node in astra.read(path) if "attention" not in node["name"]]
    weights = 2 * 12 * 256**2 + 256 * 512
    assert sum(node.get("num_ops", 0) for node in multiplies) == pytest.approx(6 * weights * 4096, rel=1e-6)


def test_a_smaller_trace_replaces_a_larger_one_whole(cli, tmp_path):
    for shape in ("4", "2"):
        outcome = cli(
            "chakra",
            "two-slices",
            "--set",
            f"topology={shape}",
            "--set",
            "program=[{compute: {time: 1 us}}]",
            "--out",
            tmp_path / "step",
        )
        assert outcome.code == 0, outcome.err
    assert sorted(path.name for path in files_in(tmp_path)) == ["step.0.et", "step.1.et", "step.json"]


def test_groups_are_replaced_only_until_they_are_edited(tmp_path):
    scenario = {"topology": "2x2", "program": [{"all_reduce": {"size": MB, "over": "y"}}]}
    podsim.to_chakra(scenario, tmp_path / "step")
    *_, groups = podsim.to_chakra(scenario, tmp_path / "step")
    groups.write_text(edited := groups.read_text().replace("[0, 1]", "[1, 0]"))
    with pytest.raises(InputError, match=r"step\.json is not"):
        podsim.to_chakra(scenario, tmp_path / "step")
    assert groups.read_text() == edited


@pytest.mark.parametrize("name", ["step.1.et", "step.json"])
def test_a_users_own_file_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="is not a trace that podsim wrote"):
        podsim.to_chakra({"topology": "2", "program": [compute(1)]}, tmp_path / "step")
    assert [path.read_text() for path in files_in(tmp_path)] == ["mine"]


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda chip: iter(()), "a generator's steps"),
        ([{"repeat": {"times": 10**8, "program": [compute(1)]}}], "past"),
    ],
    ids=["generator", "too many"],
)
def test_what_cannot_be_written(tmp_path, program, message):
    with pytest.raises(InputError, match=message):
        podsim.to_chakra({"topology": "2", "program": program}, tmp_path / "step")


def test_chips_that_wait_for_each_other_are_refused(tmp_path):
    with pytest.raises(InputError, match="in a circle"):
        podsim.to_chakra(two_programs([SUM, GATHER], [GATHER, SUM]), tmp_path / "step")
