"""The report is short unless all of it is asked for, and one piece of code makes its tables."""

import json
import re
from base64 import b64decode

import pytest

import podsim
from podsim.export import page
from podsim.results.tables import Column, sideways, table

SCREEN = 50


def embedding(name, tables=3):
    step = {"name": name, "batch": 64, "sharding": "row"}
    return {"embedding": step | {"tables": {"name": name, "count": tables, "rows": 100, "dim": 8}}}


TRANSFORMER = {"transformer": {"model": "llama-3.1-8b", "sequence_length": 512, "batch": 4}}
LONG_PROGRAMS = {
    "tables": [embedding("wide", 200)],
    "sections": [embedding(f"step{number}") for number in range(20)],
    "notes": [{"matmul": {"name": f"multiply{m}", "m": m, "k": 64, "n": 128}} for m in range(1, 200)],
    "kinds": [
        embedding("a"),
        TRANSFORMER,
        embedding("b", 50),
        {"repeat": {"times": 2, "program": [embedding("c")]}},
    ],
}


@pytest.fixture(params=LONG_PROGRAMS)
def long_run(request, tmp_path):
    scenario = {"topology": "v5p-2x2x1", "axes": {"fsdp": 4}, "program": LONG_PROGRAMS[request.param]}
    (tmp_path / "run.json").write_text(json.dumps(scenario))
    return tmp_path / "run.json"


def test_a_long_report_is_cut_and_the_rest_is_there_on_request(long_run, cli):
    short, full = cli("run", long_run).out, cli("run", long_run, "--full").out
    assert len(short.splitlines()) <= SCREEN < len(full.splitlines())
    assert "--full" in short and "--full" not in full

    summary, html = cli("run", long_run, "--json").json, page.page(podsim.run(long_run), [])
    tables = [row["table"] for section in summary["sections"] for row in section["tables"].get("plan", [])]
    for name in [*tables, *(row["name"] for row in summary["ops"])]:
        assert f"\n{name} " in full and f">{name}<" in html


@pytest.mark.parametrize("name", ["llama-70b-training", "deepseek-v3-decode"])
def test_a_models_report_fits_a_screen_and_leads_with_its_own_figures(name, cli):
    out = cli("run", name).out
    assert len(out.splitlines()) <= SCREEN
    assert out.index("tokens a second") < out.index("fits HBM") < out.index("Critical path")


def test_a_short_report_is_whole(cli):
    assert cli("run", "dead-cable").out == cli("run", "dead-cable", "--full").out


def test_a_notebook_shows_the_short_report():
    result = podsim.run({"topology": "4", "program": LONG_PROGRAMS["tables"]})
    shown = result._repr_html_()
    assert "samples a second" in shown and "--full" in shown and "wide_199" not in shown


def test_keys_say_how_values_are_written_and_what_a_row_lacks_is_blank():
    rows = [{"name": "a", "hbm_bytes": 2**20, "fits": True}, {"name": "b", "time_s": 0.5, "share": 0.25}]
    assert table("T", rows) == (
        "T",
        ["name", "HBM", "fits", "time", "share"],
        [["a", "1 MiB", "yes", "", ""], ["b", "", "", "500 ms", "25.0%"]],
        1,
    )
    columns = ["time_s", Column("share", "part", "{:.2f}".format)]
    assert sideways("T", rows, columns, ["A", "B"])[1:3] == (
        ["", "A", "B"],
        [["time", "", "500 ms"], ["part", "", "0.25"]],
    )


def test_sizes_side_by_side_share_a_kind_of_unit():
    assert sideways("T", [{"a_bytes": 2**30, "b_bytes": 2e9}]).rows == [["a", "1.074 GB"], ["b", "2 GB"]]


@pytest.mark.filterwarnings("error")
def test_the_browser_draws_names_in_other_scripts(tmp_path):
    name = "梯度 こう 경사 परत"
    podsim.run({"topology": "2", "program": {"all_reduce": {"size": "1 MB", "name": name}}}).save(tmp_path)
    drawings = re.findall(r"svg\+xml;base64,([^\"]+)", (tmp_path / "report.html").read_text(encoding="utf-8"))
    assert len(drawings) >= 2 and all(name in b64decode(each).decode() for each in drawings)
