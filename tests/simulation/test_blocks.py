"""Basic blocks, which the link model runs, must give what the chips' own processes give."""

import numpy as np
import pytest

import podsim
from podsim.simulation.blocks import finding as blocks
from podsim.simulation.blocks import running as block_runs

PODS = ["v5p-2x2x4", "v5e-4x4", {"base": "v5p-2x2x4", "faults": [{"link": [0, 1], "speed": 0.3}]}]


def random_program(random):
    def work():
        size = int(random.integers(1, 40)) * 10**6
        return {"hbm_copy": {"size": size}} if random.random() < 0.6 else {"compute": {"time": size / 1e12}}

    def transfer():
        kind = str(random.choice(["all_reduce", "all_gather", "all_to_all", "permute"]))
        return {
            kind: {"size": int(random.integers(4)) * 10**6, "over": str(random.choice(["x", "y", "all"]))}
        }

    def several(*makers):
        return [makers[random.integers(len(makers))]() for _ in range(random.integers(1, 4))]

    def fork():
        return {"parallel": [several(work, transfer), several(transfer), several(transfer, transfer, work)]}

    late = {"compute": {"time": "20 us", "chips": [int(random.integers(16))]}}
    loop = {"repeat": {"times": int(random.integers(2, 8)), "program": several(work, transfer, fork, fork)}}
    return [late, *several(work, transfer, fork), loop, {"all_reduce": {"size": "1 MB"}}]


def all_times(result):
    """Each chip's start and end in every run of every operation, in no order that ties could change."""
    records, chips, starts, ends = result.activity.intervals(lambda _: True, np.arange(result.topology.chips))
    names = [result.history.records[record].name for record in records]
    return sorted(zip(names, chips.tolist(), starts.tolist(), ends.tolist(), strict=True))


def assert_same_without_blocks(scenario, monkeypatch, **options):
    entered, enter = [], block_runs.BlockRuns.enter
    monkeypatch.setattr(block_runs.BlockRuns, "enter", lambda *given: entered.append(1) or enter(*given))
    monkeypatch.setattr(blocks, "FEWEST_CHIPS", 1)
    quick = podsim.run(scenario, **options)
    assert entered
    entered.clear()
    monkeypatch.setattr(blocks, "FEWEST_CHIPS", 10**9)
    plain = podsim.run(scenario, **options)
    assert not entered
    assert (quick.time, quick.bound) == (plain.time, plain.bound)
    assert all_times(quick) == all_times(plain)
    assert quick.bytes_over_time(20).to_numpy() == pytest.approx(plain.bytes_over_time(20).to_numpy(), abs=1)


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.thorough(every=3)
def test_random_programs(seed, monkeypatch):
    scenario = {"topology": PODS[seed % 3], "program": random_program(np.random.default_rng(seed))}
    assert_same_without_blocks(scenario | {"jitter": {"compute": 0.2 * (seed % 2)}}, monkeypatch)


def test_a_kernel_that_shares_hbm_is_timed_once(monkeypatch):
    assert_same_without_blocks("overlap", monkeypatch, set={"program.1.repeat.times": 2})


@pytest.mark.parametrize("axes", [{"fsdp": 8}, {"fsdp": 2, "tensor": 4}, {"pipeline": 2, "fsdp": 4}])
def test_a_training_job_beside_another(axes, monkeypatch):
    model = {"base": "llama-3.1-8b", "num_hidden_layers": 4}
    training = {"transformer": {"model": model, "batch": 8, "sequence_length": 512}}
    jobs = [
        {"name": "training", "chips": list(range(0, 16, 2)), "axes": axes, "program": [training]},
        {"name": "other", "chips": list(range(1, 16, 2)), "program": [{"all_reduce": {"size": "1 GB"}}]},
    ]
    scenario = {"topology": "v5p-2x2x4", "jitter": {"compute": 0.05}, "jobs": jobs}
    assert_same_without_blocks(scenario, monkeypatch)


def test_work_that_shares_hbm_takes_its_time_once():
    """The links ask little of HBM here, so the copy is hardly slowed."""
    copy, reduce = {"hbm_copy": {"size": "1 GB"}}, {"all_reduce": {"size": "1 MB"}}
    alone = podsim.run({"topology": "v5e-4x4", "program": [copy]})
    both = podsim.run({"topology": "v5e-4x4", "program": [{"parallel": [copy, reduce]}]}, shortcuts=False)
    assert both.time == pytest.approx(alone.time, rel=0.01)


@pytest.mark.parametrize("axes", [{"fsdp": 16}, {"fsdp": 4, "tensor": 4}])
def test_layers_that_end_together_run_without_waking_the_chips(axes, monkeypatch):
    model = {"base": "llama-3.1-8b", "num_hidden_layers": 6}
    training = {"transformer": {"model": model, "batch": 16, "sequence_length": 512}}
    scenario = {"topology": "v5p-2x2x4", "axes": axes, "jitter": {"compute": 0.1}, "program": [training]}
    rounds, again = [], block_runs.BlockRuns._next_round
    monkeypatch.setattr(block_runs.BlockRuns, "_next_round", lambda *given: rounds.append(1) or again(*given))
    assert_same_without_blocks(scenario, monkeypatch)
    assert rounds
