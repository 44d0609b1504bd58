"""Jobs that share a pod. Ideal links send 100 GB/s, and a hop takes 1 us."""

import json
from pathlib import Path

import numpy as np
import pytest

import podsim
from podsim import InputError
from podsim.program import Work
from podsim.steps.base import BaseStep, register_step

MESH = {"shape": "8x8", "wrap": False}
LLAMA = {"model": "llama-3.1-8b", "batch": 8}
TRAINING = {"transformer": LLAMA | {"sequence_length": 1024}}
TABLE = {"name": "t", "rows": 100_000, "dim": 64, "ids": {"zipf": 1.1}}


def send(source, target, size="100 MB"):
    return {"send": {"from": source, "to": target, "size": size}}


def job(name, chips, *program, **fields):
    return {"name": name, "chips": chips, "program": list(program), **fields}


def crossing(start=0, **fields):
    """On a line of 4, both jobs' messages cross the link from 1 to 2."""
    jobs = [job("outer", [0, 3], send(0, 3)), job("inner", [1, 2], send(1, 2), start=start)]
    return {"topology": {"shape": "4", "wrap": False}, "jobs": jobs, **fields}


def test_two_messages_on_one_link_each_take_twice_as_long():
    result = podsim.run(crossing())
    jobs = result.jobs
    assert jobs["name"].tolist() == ["outer", "inner"]
    assert jobs["end_s"].tolist() == pytest.approx([2.003e-3, 2.001e-3])
    assert jobs["alone_s"].tolist() == pytest.approx([1.003e-3, 1.001e-3])
    assert jobs["slowdown"].tolist() == pytest.approx([2.003 / 1.003, 2.001 / 1.001])
    (sentence,) = [each for each in result.explanation if each.startswith("The job 'outer'")]
    assert "1 -> 2 (+x), where the job 'inner' sends 50% of the bytes" in sentence
    assert result.ops.query("kind == 'send'")["job"].tolist() == ["outer", "inner"]


def test_a_late_job_overlaps_for_only_part_of_its_time():
    jobs = podsim.run(crossing(start="0.5 ms")).jobs
    assert jobs["start_s"].tolist() == [0, 0.5e-3]
    assert jobs["end_s"].tolist() == pytest.approx([1.503e-3, 2.001e-3])
    assert jobs["alone_s"].tolist() == pytest.approx([1.003e-3, 1.001e-3])


def test_jobs_that_take_turns_are_not_slowed():
    result = podsim.run(crossing(start="1.003 ms"))
    assert result.jobs["slowdown"].tolist() == [1, 1]
    assert result.bound == pytest.approx(2.004e-3)
    # The first job ends just as the second starts, but the second did not wait for it.
    assert result.critical_path["limit"].tolist() == ["wait", "link"]


def test_packets_share_a_link_too():
    jobs = podsim.run(crossing(link_model="packet")).jobs
    assert jobs["slowdown"].tolist() == pytest.approx([2, 2], rel=0.02)


def test_the_job_on_the_limiting_link_is_blamed_and_not_the_one_with_most_bytes():
    line = {"shape": "6", "wrap": False}
    topology = line | {"faults": [{"link": [3, 4], "speed": 0.1}]}
    jobs = [
        job("victim", [0, 5], send(0, 5, "10 MB")),
        job("large", [1, 2], send(1, 2, "1 GB")),
        job("small", [3, 4], send(3, 4, "10 MB")),
    ]
    explanation = podsim.run({"topology": topology, "jobs": jobs}).explanation
    (sentence,) = [each for each in explanation if each.startswith("The job 'victim'")]
    assert "most on 3 -> 4 (+x), where the job 'small'" in sentence


def test_the_halves_of_a_mesh_do_not_meet():
    steps = {"all_reduce": {"size": "64 MB"}}, {"all_to_all": {"size": "64 MB"}}
    result = podsim.run({"topology": MESH, "jobs": [job("a", "0-31", *steps), job("b", "32-63", *steps)]})
    half = podsim.run({"topology": MESH | {"shape": "4x8"}, "program": steps})
    assert result.jobs["slowdown"].tolist() == [1, 1]
    assert result.jobs["end_s"].tolist() == pytest.approx([half.time] * 2, rel=0.01)
    assert "No job is slowed by another." in result.explanation


@pytest.mark.parametrize(
    ("axes", "step"),
    [
        ({}, TRAINING),
        ({"pipeline": 2, "tensor": 4}, TRAINING),
        ({}, {"prefill": LLAMA | {"prompt_length": 512}}),
        ({"data": 2, "tensor": -1}, {"decode": LLAMA | {"context_length": 512}}),
        ({}, {"embedding": {"batch": 1024, "tables": [TABLE], "placement": "tensorcore"}}),
        ({"a": "y", "b": "x"}, {"all_gather": {"size": "8 MB", "over": "a"}}),
        ({}, {"permute": {"size": "8 MB", "over": "y"}}),
    ],
)
def test_a_block_of_a_mesh_runs_a_step_as_a_slice_of_its_shape_does(axes, step):
    alone = podsim.run({"topology": "v5e-2x4", "axes": axes, "program": [step]})
    jobs = [job("other", "0-7", {"compute": {"time": "1 us"}}), job("own", "8-15", step, axes=axes, start=1)]
    result = podsim.run({"topology": "v5e-4x4", "jobs": jobs})
    assert result.time - 1 == pytest.approx(alone.time, rel=1e-6)
    assert 1 < result.bound <= result.time
    if "tokens_per_s" in alone.ops:
        assert result.ops["chip_tokens_per_s"].max() == pytest.approx(alone.ops["chip_tokens_per_s"].max())


@pytest.mark.parametrize(("kind", "length"), [("prefill", "prompt_length"), ("decode", "context_length")])
def test_a_servers_own_time_is_spent_on_the_chips_of_its_step(kind, length):
    step = LLAMA | {length: 512}
    alone = podsim.run({"topology": "v6e-2x4", "program": [{kind: step}]})
    assert "server" in set(alone.ops["name"])
    for part in (
        {"jobs": [job("own", "8-15", {kind: step})]},
        {"program": [{kind: step | {"chips": "8-15"}}]},
    ):
        assert podsim.run({"topology": "v6e-4x4", **part}).time == pytest.approx(alone.time, rel=1e-6)


def test_a_step_that_ignores_its_chips_is_refused(algorithms):
    @register_step("careless")
    class Careless(BaseStep):
        def lower(self, context, name):
            return (Work(name=name, kind="compute", seconds=1.0),)

    with pytest.raises(InputError, match=r"program\[0\].careless: 'careless' runs on the whole pod"):
        podsim.run({"topology": MESH, "program": [{"careless": {"chips": "0-3"}}]})


def test_scattered_chips_fill_the_axes_in_the_order_given():
    step = {"permute": {"size": "1 MB", "over": "b"}}
    result = podsim.run({"topology": MESH, "jobs": [job("j", [9, 1, 20, 21], step, axes={"a": 2, "b": 2})]})
    used = result.links.query("bytes > 0")
    assert set(zip(used["source"], used["target"], strict=True)) == {(9, 1), (1, 9), (20, 21), (21, 20)}


def test_prefill_sends_its_cache_to_the_chips_that_decode():
    prefill, decode = LLAMA | {"prompt_length": 512}, LLAMA | {"context_length": 512}
    cache = {"permute": {"pairs": [[chip, chip + 8] for chip in range(8)], "size": "64 MiB"}}
    program = [
        {"prefill": prefill | {"chips": "0-7", "axes": {"tensor": 8}}},
        cache,
        {"decode": decode | {"chips": "8-15", "axes": {"data": 2, "tensor": 4}}},
    ]
    parts = [
        {"topology": "v5e-2x4", "axes": {"tensor": 8}, "program": [{"prefill": prefill}]},
        {"topology": "v5e-4x4", "program": [cache]},
        {"topology": "v5e-2x4", "axes": {"data": 2, "tensor": 4}, "program": [{"decode": decode}]},
    ]
    whole = podsim.run({"topology": "v5e-4x4", "program": program})
    assert whole.time == pytest.approx(sum(podsim.run(part).time for part in parts), rel=0.005)


@pytest.mark.parametrize("seed", range(12))
def test_shortcuts_change_no_time_and_a_job_alone_takes_its_alone_time(seed):
    random = np.random.default_rng(seed)
    ranks = np.arange(16).reshape(4, 4)
    parts = [ranks.reshape(2, 8), ranks.reshape(8, 2).T, random.permutation(16).reshape(2, 8)][seed % 3]
    jobs = []
    for number, chips in enumerate(parts.tolist()):
        kind = str(random.choice(["all_reduce", "all_gather", "permute"]))
        body = [{"compute": {"time": int(random.integers(50)) * 1e-6}}, {kind: {"size": "1 MB"}}]
        loop = {"repeat": {"times": int(random.integers(5, 30)), "program": body}}
        jobs.append(job(f"job {number}", chips, loop, start=int(random.integers(2)) * 1e-4))
    result, full = (podsim.run({"topology": "4x4", "jobs": jobs}, shortcuts=way) for way in (True, False))
    assert result.jobs.equals(full.jobs)
    assert result.chips.equals(full.chips)
    assert result.bound <= result.time
    for own, alone in zip(jobs, result.jobs["alone_s"], strict=True):
        assert podsim.run({"topology": "4x4", "jobs": [own]}).time - own["start"] == pytest.approx(alone)


def test_jobs_survive_saving_and_show_in_the_trace(tmp_path):
    result = podsim.run(crossing(start="0.5 ms"))
    result.save(tmp_path)
    loaded = podsim.load(tmp_path)
    assert loaded.jobs.equals(result.jobs)
    assert loaded.tables(full=True) == result.tables(full=True)
    assert podsim.run(loaded.scenario).jobs.equals(result.jobs)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert "chip 1 (inner)" in [event["args"].get("name") for event in events]
    assert {event["ts"] for event in events if event["name"] == "inner"} == {500}


def test_an_older_result_has_no_jobs():
    older = podsim.load(Path(__file__).parent.parent / "export/version-2.zip")
    assert older.jobs.empty
    assert "slowdown" in older.jobs


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"jobs.1.chips": [1, 2, 3]}, "the job 'outer' already has chip 3"),
        ({"jobs.1.name": "outer"}, "another job is called 'outer'"),
        ({"jobs.1.program": [send(0, 1)]}, "this job has chips 1-2, and not chip 0"),
        ({"jobs.1.axes": {"data": 4}}, "the axes hold 4 = 4 chips"),
        ({"jobs.1.start": "-1 ms"}, "start"),
        ({"program": [send(0, 1)]}, "each of `jobs` has its own"),
        ({"axes": {"data": 4}}, "each of `jobs` has its own"),
    ],
)
def test_bad_jobs_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        podsim.run(crossing(), changes)


def test_a_model_on_some_chips_cannot_use_axes_that_cover_more():
    step = {"transformer": TRAINING["transformer"] | {"chips": "0-7"}}
    with pytest.raises(InputError, match="give it `axes` of its own"):
        podsim.run({"topology": "v5e-4x4", "axes": {"fsdp": 16}, "program": [step]})


def test_the_bundled_neighbour_slows_a_training_step_that_has_no_priority():
    changes = {"topology.faults": [], "topology.reroute_time": 0, "jobs.0.program.0.transformer.priority": 0}
    assert podsim.run("shared-pod", changes).jobs["slowdown"][0] > 1.05
