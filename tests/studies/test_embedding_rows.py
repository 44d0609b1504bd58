"""The measured DLRM steps, each of which has an upper and a lower bound."""

import pytest

from podsim.studies.calibration.published import TABLE_ROWS, embedding_rows


def test_the_bounds_count_an_evaluation_step_as_nothing_and_as_a_whole_step():
    """The median block of the first run, of 6,400 training and 2,723 evaluation steps, took 17.855 s."""
    row = embedding_rows()[0]
    assert (row.lower_bound_s, row.measured_s) == pytest.approx((17.855 / 9123, 17.855 / 6400))
    times = [0.8 * row.lower_bound_s, row.lower_bound_s, 0.0025, row.measured_s, 1.1 * row.measured_s]
    assert list(map(row.error, times)) == pytest.approx([-0.2, 0, 0, 0, 0.1])


def test_every_run_has_criteos_tables_and_no_figure_of_its_own():
    assert len(TABLE_ROWS) == 26 and list(TABLE_ROWS) == sorted(TABLE_ROWS, reverse=True)
    for row in embedding_rows():
        assert isinstance(row.scenario["topology"], str) and not (row.is_fitted or row.parameters)


def test_predictions_are_within_a_fifth_of_the_bounds_and_misses_are_reported(cli, tmp_path):
    rows = cli("validate", "embeddings", "--json").json["rows"]
    assert len(rows) == 5
    for row in rows:
        assert 0.8 * row["lower_bound_s"] < row["predicted_s"] < 1.2 * row["measured_s"]
    within = sum(row["lower_bound_s"] <= row["predicted_s"] <= row["measured_s"] for row in rows)
    assert f"{within} of 5 within bounds" in cli("validate", "embeddings", "--plot", tmp_path / "a.png").out
