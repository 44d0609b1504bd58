from pathlib import Path

import pytest

import podsim
from podsim.studies.calibration.fit import ANY_CHIP, PRIORS, Calibration
from podsim.studies.calibration.rows import operation_rows, serving_rows, training_rows


@pytest.fixture(scope="module")
def operations():
    return podsim.validate("operations")


def assert_is_documented(summary):
    """The table in docs/accuracy.md rounds to two figures."""
    rows = (Path(__file__).parents[2] / "docs" / "accuracy.md").read_text(encoding="utf-8").splitlines()
    line = next(row for row in rows if "left out" in row and f"| {summary['rows']} | **" in row)
    stated = [float(cell.strip(" *%")) / 100 for cell in line.split("|")[3:6]]
    keys = ("median_left_out_error", "worst_grade_a_left_out_error", "worst_left_out_error")
    assert stated == pytest.approx([summary[key] for key in keys], rel=0.05)


def test_operations_against_real_tpus(operations):
    (summary,) = operations.summary()
    assert summary["rows"] == 78
    assert_is_documented(summary)
    assert summary["median_error"] <= 0.05 and summary["median_left_out_error"] <= 0.18
    table = operations.table
    assert table[table.name.str.match("matmul|hbm_copy")].error.abs().max() <= 0.15
    assert table[table.name.str.contains("between")].error.abs().max() <= 0.2
    # docs/accuracy.md lists these.
    assert (table.error.abs() > 0.2).sum() == 6


@pytest.mark.parametrize(
    ("name", "rows", "fitted", "left_out", "worst"),
    [("training", 57, 0.06, 0.08, 0.4), ("serving", 105, 0.09, 0.11, 0.45)],
)
def test_steps_against_real_tpus(name, rows, fitted, left_out, worst):
    found = podsim.validate(name)
    (summary,) = found.summary()
    assert_is_documented(summary)
    assert summary["rows"] == rows and summary["median_error"] <= fitted
    assert summary["median_left_out_error"] <= left_out and summary["worst_left_out_error"] <= worst
    assert [row["shipped"] for row in found.parameters] == pytest.approx(
        [row["fitted"] for row in found.parameters], rel=0.03
    )


def test_steps_that_ran_fit():
    for row in training_rows() + serving_rows()[:8]:
        scenario = podsim.Scenario.parse(row.scenario)
        (step,) = scenario.scripts(scenario.context()).common
        assert step.detail["fits_hbm"] and "CANNOT" not in step.note, row.name


def test_the_presets_hold_the_fitted_figures(operations):
    for row in operations.parameters:
        # The ramp stops mattering at about its fitted value, where times are far from linear in it.
        within = 0.15 if row["parameter"] == "ramp" else 0.02
        assert row["shipped"] == pytest.approx(row["fitted"], rel=within, abs=5e-8), row


def test_a_fork_is_left_out_with_its_original(operations):
    between_slices = operations.table[operations.table.name.str.contains("between")]
    assert between_slices.source.str.partition("/")[0].nunique() == 2
    assert between_slices.origin.nunique() == 1


def calibration_of(rows):
    return Calibration(rows, [row.predict({}) for row in rows])


def test_a_fit_recovers_known_figures_and_ignores_the_source_left_out():
    truth = {"ici.efficiency": 0.8, "ici.launch": 9e-6}
    rows = [row for row in operation_rows() if row.name.endswith("on v5e-8x16")]
    rows = [row._replace(measured_s=row.predict(truth), parameters=tuple(truth)) for row in rows]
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


def test_the_command_prints_and_plots(cli, tmp_path):
    outcome = cli("validate", "operations", "--plot", tmp_path / "errors.png")
    assert "all_gather 128 MiB over y on v5e-8x16" in outcome.out and "worst of grade A" in outcome.out
    assert "scaling-book" in outcome.out
    assert (tmp_path / "errors.png").read_bytes().startswith(b"\x89PNG")
    assert cli("validate", "--plot", tmp_path / "errors.txt").code == 2
