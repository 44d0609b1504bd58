"""Dense all-to-alls under default settings, against the exact solver, which the oracle holds to account."""

import numpy as np
import pytest
from dense_programs import MATRICES, Program, errors, matrix
from helpers import MB, compute, pod, run, us

import podsim
from podsim.collectives.patterns import exchange
from podsim.network import register_router


def with_tolerance(scenario, tolerance):
    return podsim.run(scenario | {"link_model": {"flow": {"tolerance": tolerance}}})


def lone(topology, kind="scattered", seed=0):
    sizes = matrix(kind, podsim.make_topology(topology).chips, np.random.default_rng(seed))
    return {"topology": topology, "program": [{"all_to_all": {"matrix": sizes}}]}


def checked_errors(result, exact):
    """What holds in every run."""
    found = errors(result, exact)
    assert result.history.tolerance and not exact.history.tolerance
    assert found.time < 0.015 and min(result.time, exact.time) >= result.bound
    assert np.quantile(found.chips, 0.99) < 0.05 and found.chips.max() < 0.1
    assert result.utilisation(37).to_numpy().max() <= 1 + 1e-9
    assert result.links.bytes.equals(exact.links.bytes)
    return found


def assert_close(result, exact):
    assert checked_errors(result, exact).link_use < 0.05


@pytest.mark.parametrize("kind", MATRICES)
@pytest.mark.parametrize("topology", ["4x4x6", "9x10-mesh"])
@pytest.mark.thorough(every=3)
def test_an_exchange_alone(topology, kind):
    scenario = lone(topology, kind)
    assert_close(podsim.run(scenario), podsim.run(scenario, exact=True))


@pytest.mark.parametrize("seed", range(10))
def test_a_program_of_several_steps(seed):
    scenario = Program(seed).scenario
    assert checked_errors(podsim.run(scenario), podsim.run(scenario, exact=True)).time < 0.01


@pytest.mark.thorough
def test_programs_of_several_steps():
    """A step that starts as each chip ends an exchange magnifies small errors, so a few runs miss."""
    scenarios = [Program(seed).scenario for seed in range(66)]
    found = [checked_errors(podsim.run(each), podsim.run(each, exact=True)) for each in scenarios]
    _, _, link_use, beside, of_exchange = (np.hstack(column) for column in zip(*found, strict=True))
    assert np.mean(link_use < 0.05) > 0.9
    assert np.median(beside) < 0.03 and np.mean((beside < 0.1) | (of_exchange < 0.02)) > 0.99


@pytest.mark.parametrize(
    "topology",
    [
        {"shape": "4x4x4", "faults": [{"switch": 3}]},
        {"shape": "4x6", "slices": 3, "network": {"oversubscription": 4}},
        "fat-tree-54",
        "switch-40",
    ],
)
def test_other_routes_and_networks(topology):
    scenario = lone(topology, "lognormal")
    assert_close(podsim.run(scenario), podsim.run(scenario, exact=True))


def test_messages_sprayed_over_many_routes():
    scenario = lone({"shape": "5x6", "routing": "valiant"}, "lognormal")
    checked_errors(podsim.run(scenario), exact := podsim.run(scenario, exact=True))
    assert_close(with_tolerance(scenario, 0.02), exact)


def test_a_router_that_gives_a_route_twice(algorithms):
    usual = podsim.make_topology("6x7")
    register_router("twice")(lambda _, source, target: [usual.route(source, target)] * 2)
    scenario = lone({"shape": "6x7", "routing": "twice"})
    assert_close(podsim.run(scenario), podsim.run(scenario, exact=True))


def test_hbm_can_hold_an_exchange():
    """Every chip reads what it sends and writes what it receives, at a rate far below its links'."""
    sizes = np.random.default_rng(0).integers(MB, 2 * MB, (36, 36))
    sizes[:, 7] *= 4
    np.fill_diagonal(sizes, 0)
    topology = {"shape": "6x6", "chip": {"base": "v5e", "hbm": {"bandwidth": "10 GB/s"}}}
    scenario = {"topology": topology, "program": [{"all_to_all": {"matrix": sizes}}]}
    result = podsim.run(scenario)
    assert_close(result, podsim.run(scenario, exact=True))
    assert result.time == pytest.approx(
        (sizes[7].sum() + sizes[:, 7].sum()) / result.topology.chip.hbm.rate, rel=0.01
    )
    assert result.critical_path.limit.tolist() == ["HBM"]


def test_a_smaller_tolerance_comes_closer():
    scenarios = [Program(seed).scenario for seed in range(100, 106)]
    exact = [podsim.run(scenario, exact=True) for scenario in scenarios]

    def mean_error(tolerance):
        found = (
            errors(with_tolerance(each, tolerance), right)
            for each, right in zip(scenarios, exact, strict=True)
        )
        return np.hstack([each.chips for each in found]).mean()

    coarse, usual, fine = map(mean_error, (0.16, 0.04, 0.01))
    assert coarse > 2 * usual > 4 * fine


def test_past_the_exact_solvers_reach_the_answers_converge():
    scenario = lone("7x8x8-mesh", "lognormal")
    *ends, finest = (with_tolerance(scenario, each).chips.end_s for each in (0.16, 0.04, 0.01, 0.004))
    coarse, usual, fine = ((each / finest - 1).abs().mean() for each in ends)
    assert coarse > 2 * usual > 4 * fine and (ends[1] / finest - 1).abs().max() < 0.05


def test_among_many_chips_that_join_one_by_one_longer_waits_keep_within_the_tolerance():
    table = {"rows": 10**7, "dim": 128, "ids_per_sample": 64, "ids": {"zipf": 1.05}, "sharding": "row"}
    scenario = {"topology": "v6e-16x16", "program": {"embedding": {"batch": 8192, "tables": table}}}
    usual, fine = (with_tolerance(scenario, each) for each in (0.04, 0.01))
    assert usual.time == pytest.approx(fine.time, rel=0.01)
    assert usual.chips.end_s.to_numpy() == pytest.approx(fine.chips.end_s.to_numpy(), rel=0.04)


@pytest.mark.parametrize("topology", ["24", "4x6-mesh"])
def test_no_time_jumps_where_the_method_changes(topology):
    """One more message of one byte makes the exchange dense."""
    chips, random = 24, np.random.default_rng(1)
    sizes = random.integers(MB, 9 * MB, (chips, chips)) * (1 - np.eye(chips, dtype=int))
    unused = np.flatnonzero(sizes)[exchange.MOST_INSTANTS :]
    sizes.flat[unused] = 0
    exact = run(topology, {"all_to_all": {"matrix": sizes}})
    sizes.flat[unused[0]] = 1
    stepped = run(topology, {"all_to_all": {"matrix": sizes}})
    assert (exact.history.tolerance, stepped.history.tolerance) == (0, 0.04)
    assert stepped.time == pytest.approx(exact.time, rel=0.003)
    assert stepped.chips.end_s.to_numpy() == pytest.approx(exact.chips.end_s.to_numpy(), rel=0.03)


def test_folding_changes_only_the_rounding():
    sizes = matrix("lognormal", 30, np.random.default_rng(0))
    scenario = {"topology": "5x6x4", "program": [{"all_to_all": {"matrix": sizes, "over": ["x", "y"]}}]}
    folded, full = (podsim.run(scenario, shortcuts=on) for on in (True, False))
    assert folded.history.tolerance and folded.history.link_curves is not None
    assert folded.chips.end_s.to_numpy() == pytest.approx(full.chips.end_s.to_numpy(), rel=1e-4)


def test_a_loop_of_dense_exchanges_is_the_same_with_shortcuts():
    body = [*lone("5x6")["program"], compute(50)]
    scenario = {"topology": "5x6", "program": [{"repeat": {"times": 8, "program": body}}]}
    short, full = (podsim.run(scenario, shortcuts=on) for on in (True, False))
    assert short.chips.end_s.tolist() == full.chips.end_s.tolist()
    assert short.time == pytest.approx(podsim.run(scenario, exact=True).time, rel=0.015)


def test_an_incast_ends_when_its_link_has_sent_everything():
    sizes = np.zeros((600, 600), int)
    sizes[1:, 0] = np.random.default_rng(0).integers(1, MB, 599)
    sizes[1:, 1:] = 1  # Enough messages on each link to make it dense, and too small to matter.
    result = run("switch-600", {"all_to_all": {"matrix": sizes}})
    assert result.history.tolerance and result.time == us(sizes[:, 0].sum() / 1e5 + 2, rel=0.002)
    # On one link, a message ends when every other has had as much, or has ended.
    leaves = np.minimum(sizes[1:, :1], sizes[1:, 0]).sum(axis=1) / 100e9
    leaves = leaves.clip(2e-6)  # The single bytes take two hops to arrive.
    assert result.chips.end_s[1:].to_numpy() == pytest.approx(leaves, rel=0.02)


def test_sizes_and_speeds_far_apart():
    sizes = 10 ** np.random.default_rng(0).uniform(0, 13, (30, 30))
    topology = pod("5x6", faults=[{"link": [0, 1], "speed": 1e-4}], routing="dimension_order")
    scenario = {"topology": topology, "program": [{"all_to_all": {"matrix": (sizes / 1e3).astype(int)}}]}
    assert_close(podsim.run(scenario), podsim.run(scenario, exact=True))


def test_the_report_says_when_the_tolerance_was_used(cli, tmp_path):
    np.save(tmp_path / "sizes.npy", lone("6x6")["program"][0]["all_to_all"]["matrix"])
    (path := tmp_path / "run.yaml").write_text("topology: 6x6\nprogram: [{all_to_all: {matrix: sizes.npy}}]")
    assert (
        "tolerance of 0.04" in cli("run", path).out and cli("run", path, "--json").json["tolerance"] == 0.04
    )
    assert "tolerance" not in cli("run", path, "--exact").out
    exact = cli("run", path, "--exact", "--json", "--out", tmp_path / "out").json
    assert (
        exact["tolerance"] == 0 and podsim.run(podsim.load(tmp_path / "out").scenario).time == exact["time_s"]
    )
    assert cli("run", "v5e-all-gather", "--json").json["tolerance"] == 0
    refused = cli("run", path, "--exact", "--set", "link_model=packet")
    assert refused.code == 2 and "only flows have an exact mode" in refused.err


def test_an_exchange_whose_routes_outgrow_memory_is_refused(monkeypatch):
    monkeypatch.setenv("PODSIM_MAX_MEMORY", "10 kB")
    with pytest.raises(podsim.InputError, match=r"program\[0\].*the limit is 10 kB.*fewer chips"):
        podsim.run(lone("8x8"))
