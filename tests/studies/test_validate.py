import re
from pathlib import Path

import pytest

import podsim
from podsim.results.explain.trust import errors
from podsim.studies.calibration.fit import ANY_CHIP, PRIORS, Calibration
from podsim.studies.calibration.published import operation_rows, serving_rows, training_rows


@pytest.fixture(scope="module")
def operations():
    return podsim.validate("operations")


def assert_is_stated(found):
    """In reports and in the docs, to within what may move between two fits."""
    page = (Path(__file__).parents[2] / "docs/background/accuracy.md").read_text(encoding="utf-8")
    for row in found.by_work():
        stated = errors()[row["work"]]
        assert (stated["chips"], stated["origins"]) == (row["chips"], row["origins"])
        assert stated["median"] == pytest.approx(row["median_left_out_error"], abs=0.01)
        assert stated["worst"] == pytest.approx(row["worst_left_out_error"], abs=0.03)
        cells = rf"\| {row['rows']} \| {row['origins']} \| (\d+)% \| (\d+)% \|"
        median, worst = (int(cell) / 100 for cell in re.search(cells, page).groups())
        assert (median, worst) == pytest.approx((stated["median"], stated["worst"]), abs=0.01), row["work"]


def test_operations_against_real_tpus(operations):
    assert_is_stated(operations)
    table = operations.table
    within = table[table.work != "between slices"]
    assert within.error.abs().median() <= 0.05 and within.left_out_error.abs().median() <= 0.115
    assert within.left_out_error.abs().max() <= 0.9
    assert within[within.measured_s < 20e-6].left_out_error.abs().median() <= 0.2
    assert table[(table.work == "kernel") & (table.grade == "A")].error.abs().max() <= 0.15
    assert table[table.work == "between slices"].error.abs().max() <= 0.2


@pytest.mark.parametrize(
    ("name", "fitted", "left_out", "worst"), [("training", 0.06, 0.08, 0.4), ("serving", 0.11, 0.125, 0.5)]
)
@pytest.mark.thorough
def test_steps_against_real_tpus(name, fitted, left_out, worst):
    found = podsim.validate(name)
    (summary,) = found.summary()
    assert_is_stated(found)
    assert summary["median_error"] <= fitted
    assert summary["median_left_out_error"] <= left_out and summary["worst_left_out_error"] <= worst
    for row in found.parameters:
        assert row["shipped"] in (None, pytest.approx(row["fitted"], rel=0.03)), row


def test_steps_that_ran_fit():
    for row in training_rows() + serving_rows()[:8]:
        scenario = podsim.Scenario.parse(row.scenario)
        (step,) = scenario.scripts(scenario.context()).common
        assert step.detail["fits_hbm"] and "CANNOT" not in step.note, row.name


def test_the_presets_hold_the_fitted_figures(operations):
    for row in operations.parameters:
        # The ramp stops mattering at about its fitted value, where times are far from linear in it.
        within = 0.15 if row["parameter"] == "ramp" else 0.02
        assert row["shipped"] in (None, pytest.approx(row["fitted"], rel=within, abs=5e-8)), row


def test_a_fork_is_left_out_with_its_original(operations):
    between_slices = operations.table[operations.table.name.str.contains("between")]
    assert between_slices.source.str.partition("/")[0].nunique() == 2
    assert between_slices.origin.nunique() == 1


def calibration_of(rows):
    return Calibration(rows, [row.predict({}) for row in rows])


def test_a_fit_recovers_known_figures_and_ignores_the_source_left_out():
    truth = {"ici.efficiency": 0.8, "ici.barrier": 9e-6}
    rows = [row for row in operation_rows() if row.name.endswith("on v5e-8x16")]
    rows = [row._replace(parameters=tuple(truth)) for row in rows]
    rows = [row._replace(measured_s=row.predict(truth)) for row in rows]
    others = [row._replace(measured_s=1.06 * row.measured_s, source="someone/else a.md") for row in rows]
    calibration = calibration_of(rows + others)
    fit = calibration.fit(without="else")
    assert {name: fit["v5e", name] for name in truth} == pytest.approx(truth, rel=0.02)
    assert calibration.fit()["v5e", "ici.efficiency"] == pytest.approx(0.8 / 1.03, rel=0.02)
    assert calibration.left_out_times()[len(rows) :] == pytest.approx(
        [row.measured_s for row in rows], rel=0.02
    )


def test_what_no_row_decides_comes_from_the_other_chips_or_the_prior():
    rows = [row for row in operation_rows() if row.name.startswith("send") and "between" not in row.name]
    rows = [row._replace(is_fitted=row.chip.name == "v5p") for row in rows]
    calibration = calibration_of(rows)
    fit, blind = calibration.fit(), calibration.fit(without=rows[0].origin)
    prior = PRIORS["ici.efficiency"].value
    assert fit["v6e", "ici.efficiency"] == pytest.approx(fit[ANY_CHIP, "ici.efficiency"], rel=1e-4)
    assert fit["v5p", "ici.efficiency"] < fit["v6e", "ici.efficiency"] < prior
    assert blind["v5p", "ici.efficiency"] == pytest.approx(prior, rel=1e-4)


@pytest.mark.thorough
def test_the_command_prints_and_plots(cli, tmp_path):
    outcome = cli("validate", "operations", "--plot", tmp_path / "errors.png")
    assert "all_gather 128 MiB over y on v5e-8x16" in outcome.out and "worst of grade A" in outcome.out
    assert "scaling-book" in outcome.out
    assert (tmp_path / "errors.png").read_bytes().startswith(b"\x89PNG")
    assert cli("validate", "--plot", tmp_path / "errors.txt").code == 2
