"""`podsim goodput` and its plots, as a user meets them."""

import random

import pytest
from helpers import files_in
from matplotlib import pyplot
from matplotlib.figure import Figure

from podsim.fleet import goodput
from podsim.inputs.files import bundled
from podsim.plots import rendering

BUNDLED = bundled("scenarios/goodput")
JOBS = [name for name in BUNDLED if "scheduling" not in name]


@pytest.mark.parametrize("name", JOBS)
def test_bundled_jobs_account_for_all_their_time(cli, name):
    report = cli("goodput", name, "--set", "runs=3", "--json").json
    assert 0.5 < report["goodput"] < 1
    assert report["goodput_low"] <= report["goodput"] <= report["goodput_high"]
    assert report["best_goodput"] >= report["goodput"] - 1e-12
    assert sum(report["shares"].values()) == pytest.approx(1)
    assert f"{report['goodput']:.2%}" in cli("goodput", name, "--set", "runs=3").out


def test_the_seed_fixes_the_result():
    first, again, other = (goodput("v4-pod-month", {"runs": 3, "seed": seed}).runs for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)
    assert first.useful.nunique() == 3


def test_a_setting_applies_on_top_of_a_provisioning_name():
    settings = {"runs": 1, "duration": "1 day", "platform.start_time": "1 h"}
    platform = goodput("v4-pod-year", settings).fleet.platform
    assert (platform.provisioning, platform.start_time) == ("reserved", 3600)


def test_the_timeline(cli):
    assert "31 RUNNING, 1 REPAIRING" in cli("goodput", "v5p-lifecycle", "--timeline").out
    timeline = cli("goodput", "v5p-lifecycle", "--timeline", "--json").json["timeline"]
    assert [row["time_s"] for row in timeline if row["cause"] == "ici_failure"] == [6 * 3600]
    assert goodput("v5p-lifecycle").timeline.state.tolist() == [row["state"] for row in timeline]


def test_the_scheduling_study(cli):
    settings = ["--set", "scheduling.slice_chips=[2048, 320]", "--set", "scheduling.host_availability=0.99"]
    lines = [line.split() for line in cli("goodput", "v4-scheduling", *settings).out.splitlines()]
    assert lines[3][-3:] == ["0.0%", "none", "fits"]
    assert lines[4][:3] == ["99%", "2048", "50.0%"]


def test_an_error_gives_the_line(cli, tmp_path):
    path = tmp_path / "job.yaml"
    path.write_text(BUNDLED["v5p-lifecycle"].read_text().replace("size: 32", "size: 16"))
    code, _, message = cli("goodput", path)
    assert code == 2
    assert f"{path}:11: events[5].size: the platform refuses 16 VMs" in message


def test_too_much_work_is_refused(cli):
    code, _, message = cli("goodput", "v4-pod-year", "--set", "interruptions.host_failure.every=1 h")
    assert code == 2
    assert "the limit is 20,000,000" in message


@pytest.mark.parametrize("name", ["v5p-lifecycle", "v4-scheduling"])
def test_plots_are_saved(cli, tmp_path, name):
    assert cli("goodput", name, "--plot", tmp_path / "plot.PNG").code == 0
    assert [path.read_bytes()[1:4] for path in files_in(tmp_path)] == [b"PNG"]
    assert "image format" in cli("goodput", name, "--plot", tmp_path / "plot.txt").err


@pytest.mark.parametrize("settings", [{}, {"events": []}, {"events": [], "platform.target_size": 0}])
@pytest.mark.parametrize("plot", ["plot_timeline", "plot_breakdown", "plot_intervals"])
def test_plots_have_units_and_take_axes(plot, settings):
    draw = getattr(goodput("v5p-lifecycle", settings), plot)
    figure = Figure()
    ax = figure.subfigures(1, 2)[1].add_subplot()
    assert draw(ax) is figure
    assert ax.get_xlabel().endswith(("(h)", "(min)", "(days)", "(%)"))
    # A notebook would show a figure twice if pyplot knew of it too.
    before = pyplot.get_fignums()
    assert draw()._repr_png_()[1:4] == b"PNG"
    assert pyplot.get_fignums() == before


def test_a_chips_name_is_not_read_as_a_formula(tmp_path):
    result = goodput(
        "v5p-lifecycle", {"topology": {"chip": {"base": "v5p", "name": r"$\oops$"}, "shape": "4x4x8"}}
    )
    rendering.save(result.plot(), tmp_path / "plot.svg")
    assert "oops" in (tmp_path / "plot.svg").read_text()


ODD_VALUES = [
    "0",
    "-1",
    "1",
    "0.5",
    "1e30",
    "1e-30",
    ".nan",
    "true",
    "null",
    "[]",
    "{}",
    "x",
    "5%",
    "[1, [2]]",
    "1 ps",
]
FIELDS = {
    "v5p-lifecycle": """
        topology pod pod.shape platform platform.provisioning platform.start_time platform.delete_time
        platform.recreate_after platform.target_size platform.reservation_affinity job job.step_time
        job.step_scenario job.checkpoint_interval job.checkpoint_cost job.restart_time interruptions
        interruptions.stop.every events events.0 events.0.at events.0.event events.0.vm events.0.slice
        events.0.repair events.4.size duration runs seed
    """,
    "v4-scheduling": "scheduling scheduling.pod scheduling.slice_chips scheduling.host_availability",
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FIELDS)
def test_odd_values_give_a_result_or_a_message(cli, name):
    rng = random.Random(0)
    for field in FIELDS[name].split():
        for value in rng.sample(ODD_VALUES, 5):
            code, _, message = cli("goodput", name, "--set", f"{field}={value}", "--json")
            assert code == 0 or (code == 2 and message.startswith("error: ")), (field, value)
