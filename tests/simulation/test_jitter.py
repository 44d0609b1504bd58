"""Work that varies from chip to chip, and from run to run."""

import numpy as np
import pytest
from scipy import integrate, stats

import podsim
from podsim import InputError

COMPUTE = {"compute": {"time": "1 ms"}}
BARRIER = {"all_reduce": {"size": 64}}


def rounds(times, *program, sigma=0.1, topology="8x8", **fields):
    loop = {"repeat": {"times": times, "program": list(program)}}
    return {"topology": topology, "jitter": {"compute": sigma}, "program": [loop], **fields}


def work_seconds(result):
    """As [run, chip]."""
    history, ranks = result.history, np.arange(result.topology.chips)
    spans = [span for span in history.spans if history.records[span.record].unit == "tensorcore"]
    return np.array([np.diff(span.times_on(ranks), axis=0)[0] for span in spans]) / 1e12


def test_factors_are_independent_and_lognormal_with_a_mean_of_1():
    factors = work_seconds(podsim.run(rounds(50, COMPUTE, COMPUTE, sigma=0.5))) / 1e-3
    assert stats.kstest(factors.ravel(), stats.lognorm(0.5, scale=np.exp(-0.125)).cdf).pvalue > 0.01
    assert factors.mean() == pytest.approx(1, abs=0.02)
    for one, other in (
        (factors[1:], factors[:-1]),
        (factors[2:], factors[:-2]),
        (factors[:, 1:], factors[:, :-1]),
    ):
        assert abs(np.corrcoef(one.ravel(), other.ravel())[0, 1]) < 0.05


def test_a_round_waits_for_the_largest_of_64_draws():
    one = stats.lognorm(0.1, scale=np.exp(-0.005))
    largest = integrate.quad(lambda factor: 1 - one.cdf(factor) ** 64, 0, 3)[0]
    result = podsim.run(rounds(200, COMPUTE, BARRIER, topology={"shape": "8x8", "link": {"latency": 0}}))
    assert largest == pytest.approx(1.26, abs=0.005)
    assert result.time / 200e-3 == pytest.approx(largest, rel=0.01)
    summary = result.summary()
    assert summary["time_without_jitter_s"] == pytest.approx(200e-3, rel=1e-4)
    assert summary["straggler_cost_s"] == pytest.approx(200e-3 * (largest - 1), rel=0.05)
    assert any(sentence.startswith("Stragglers cost 5") for sentence in result.explanation)


def test_draws_follow_the_seed_and_not_the_network_or_the_transfers():
    base = work_seconds(podsim.run(rounds(3, COMPUTE, BARRIER)))
    mesh = rounds(3, {"permute": {"size": "1 GB"}}, COMPUTE, topology={"shape": "4x16", "wrap": False})
    assert np.array_equal(work_seconds(podsim.run(mesh)), base)
    assert not np.isin(work_seconds(podsim.run(rounds(3, COMPUTE, BARRIER, seed=1))), base).any()


def test_a_generator_gets_new_draws_at_each_run():
    def program(chip):
        for _ in range(5):
            yield chip.compute(time="1 ms")

    seconds = work_seconds(podsim.run({"topology": "4", "jitter": {"compute": 0.1}, "program": program}))
    assert len(np.unique(seconds)) == 20


@pytest.mark.parametrize("link_model", ["flow", "packet"])
def test_a_kernel_that_may_share_hbm_gets_the_same_factors_as_plain_work(link_model):
    copy = {"hbm_copy": {"size": "1 GB", "name": "compute"}}
    beside = {"parallel": [copy, {"send": {"from": 0, "to": 1, "size": 8}}]}
    kernel = rounds(4, beside, topology="v5p-2x2x1", link_model=link_model)
    steady = work_seconds(podsim.run(kernel, {"jitter.compute": 0})).min()
    plain = work_seconds(podsim.run(rounds(4, COMPUTE, topology="4")))
    assert work_seconds(podsim.run(kernel)) / steady == pytest.approx(plain / 1e-3, rel=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_the_bound_holds_under_lucky_draws(seed):
    result = podsim.run(rounds(2, COMPUTE, BARRIER, sigma=1.0, topology="2", seed=seed))
    assert work_seconds(result).sum(axis=0).max() <= result.bound * (1 + 1e-12)
    assert result.bound <= result.time


def test_a_job_keeps_its_draws_when_it_runs_alone():
    jobs = [
        {"name": name, "chips": chips, "program": [COMPUTE, {"permute": {"size": "100 MB"}}]}
        for name, chips in (("outer", [0, 3]), ("inner", [1, 2]))
    ]
    scenario = {"topology": {"shape": "4", "wrap": False}, "jitter": {"compute": 0.2}, "jobs": jobs}
    shared = podsim.run(scenario).jobs
    assert shared["alone_s"].tolist() == [podsim.run(scenario | {"jobs": [job]}).time for job in jobs]
    assert (shared["slowdown"] > 1).all()


def test_a_sweep_over_the_seed_gives_the_spread():
    scenario = rounds(2, COMPUTE, BARRIER, topology="4")
    table = podsim.sweep(scenario, {"seed": [0, 1, 2]}, jobs=1).table
    assert table["time_s"].tolist() == [podsim.run(scenario, {"seed": seed}).time for seed in range(3)]
    assert table["straggler_cost_s"].nunique() == 3


def test_the_cost_survives_saving(tmp_path):
    from podsim.export import archive

    result = podsim.run(rounds(2, COMPUTE, BARRIER, topology="4"))
    archive.write(result, tmp_path / "result.zip")
    assert podsim.load(tmp_path).summary() == result.summary()


def test_jitter_with_no_effect_is_refused(tmp_path):
    with pytest.raises(InputError, match="only transfers"):
        podsim.run(rounds(2, BARRIER))
    with pytest.raises(InputError, match="no jitter"):
        podsim.to_chakra(rounds(2, COMPUTE), tmp_path / "trace")


def test_stragglers_are_not_said_to_take_turns():
    words = " ".join(podsim.run(rounds(10, COMPUTE, BARRIER, topology="4x4")).explanation)
    assert "late chips" in words and "take turns" not in words
