"""Saving a run and opening it again."""

import csv
import io
import json
import random
import zipfile
from collections import defaultdict
from html.parser import HTMLParser
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import files_in

import podsim
from podsim import InputError
from podsim.export import archive, folder, page, trace
from podsim.plots.rendering import png

VERSION_1 = Path(__file__).with_name("version-1.zip")
NAMES = ["<b>", "$x$", "=1+1", "-2+3", '@sum, "é"']
MATRIX = np.arange(64).reshape(8, 8) * 1000
SCENARIO = {
    "description": "<script>alert(1)</script>",
    "topology": {
        "base": "v5e-2x2",
        "slices": 2,
        "faults": [{"link": [0, 1], "speed": 0.5}, {"chip": 2, "speed": 0.5}],
    },
    "axes": {"data": 4, "tensor": 2},
    "program": [
        {"parallel": [{"all_gather": {"size": "1 MB", "over": "tensor", "name": name}} for name in NAMES]},
        {
            "repeat": {
                "name": "layers",
                "times": 40,
                "program": [
                    {"matmul": {"m": 64, "k": 512, "n": 512}},
                    {"all_reduce": {"size": "1 MB", "over": "data"}},
                ],
            }
        },
        {"all_to_all": {"matrix": MATRIX}},
        {"all_to_all": {"size": "1 MB", "name": "even"}},
    ],
}
IDLE = {"topology": "2", "program": {"compute": {"time": 0}}}


@pytest.fixture(scope="module")
def result():
    return podsim.run(SCENARIO)


@pytest.fixture(scope="module")
def saved(result, tmp_path_factory):
    result.save(path := tmp_path_factory.mktemp("saved") / "new" / "run")
    return path


def contents(path):
    return {each.name: each.read_bytes() for each in files_in(path)}


def reopened(result, tmp_path):
    archive.write(result, tmp_path / "again.zip")
    return podsim.load(tmp_path / "again.zip")


def test_a_result_reopens_whole(result, saved):
    loaded = podsim.load(saved)
    assert loaded.summary() == result.summary() and loaded.tables() == result.tables()
    for table in ("ops", "links", "chips", "critical_path"):
        pd.testing.assert_frame_equal(getattr(loaded, table), getattr(result, table))
    pd.testing.assert_frame_equal(loaded.utilisation(), result.utilisation(), check_exact=True)
    pd.testing.assert_frame_equal(loaded.pairs(), result.pairs())
    assert png(loaded.plot_links()) == png(result.plot_links())
    assert (loaded.record("all_to_all").arrays["matrix"] == MATRIX).all()
    assert loaded.record("even").arrays["matrix"].tolist() == [[125_000] * 8] * 8


def test_its_scenario_runs_again(result, saved, tmp_path):
    assert podsim.run(reopened(podsim.load(saved), tmp_path).scenario).summary() == result.summary()


def test_side_files_may_go(tmp_path):
    np.save(tmp_path / "sizes.npy", MATRIX)
    (tmp_path / "pod.yaml").write_text("shape: 2x4")
    (tmp_path / "run.yaml").write_text("{topology: pod.yaml, program: [all_to_all: {matrix: sizes.npy}]}")
    result = podsim.run(tmp_path / "run.yaml")
    for path in files_in(tmp_path):
        path.unlink()
    assert reopened(result, tmp_path).summary() == result.summary()


def test_a_generator_is_kept_by_name(tmp_path):
    def my_program(chip):
        yield chip.compute(time=1 + chip.rank)

    loaded = reopened(podsim.run({"topology": "2", "program": my_program}), tmp_path)
    assert loaded.chips["end_s"].tolist() == [1, 2]
    with pytest.raises(InputError, match="only the name of 'my_program'"):
        podsim.run(loaded.scenario)
    assert podsim.run(loaded.scenario, {"program": my_program}).time == 2


def test_version_1_still_opens():
    """Never regenerate this file. It is a ring all-reduce of 4 MB on four ideal links, after 1 ms of work."""
    loaded = podsim.load(VERSION_1)
    assert loaded.time == pytest.approx(1e-3 + 6 * (1e-6 + 1e6 / 100e9))
    assert loaded.links["bytes"].tolist() == [6_000_000, 0] * 4
    assert loaded.ops["name"].tolist() == ["work", "gradients"]
    assert loaded.topology.chip.name == "fixture"
    assert "gradients" in page.page(loaded, [])
    assert loaded.critical_path[["name", "limit"]].values.tolist() == [
        ["work", "compute"],
        ["gradients", "link"],
    ]
    with pytest.raises(InputError, match="kept no pairs"):
        loaded.pairs()


def test_version_2_still_opens():
    """Never regenerate this file. It is 100 rounds of that work and all-reduce, and is folded."""
    loaded, all_reduce = podsim.load(VERSION_1.with_name("version-2.zip")), 6 * (1e-6 + 1e6 / 100e9)
    assert loaded.time == pytest.approx(100 * (1e-3 + all_reduce))
    assert loaded.links["bytes"].tolist() == [600_000_000, 0] * 4
    assert loaded.ops["name"].tolist() == ["work", "gradients"] * 100
    assert loaded.bytes_over_time(100).iloc[50].tolist() == pytest.approx([6_000_000, 0] * 4)
    assert loaded.pairs(link=(0, 1)).values.tolist() == [[0, 1, "gradients", 600_000_000]]
    assert podsim.run(loaded.scenario).time == loaded.time


def test_version_2_still_opens_with_packets_on_a_graph():
    """Never regenerate this file. Three chips each send 10 MB through a switch to a fourth."""
    loaded = podsim.load(VERSION_1.with_name("version-2-packets.zip"))
    assert loaded.time == pytest.approx(302e-6, rel=1e-3)
    assert loaded.topology.route(1, 0) == [1, "switch", 0]
    assert sorted(loaded.links["bytes"]) == [0] * 4 + [10**7] * 3 + [3 * 10**7]
    assert (loaded.links["stalled_s"] > 150e-6).sum() == 3
    assert any("Full buffers stall" in sentence for sentence in loaded.explanation)


def test_version_2_still_opens_with_a_sampled_all_to_all():
    """Never regenerate this file. On a line of 96, chip s sends (1 + s % 2) kB to every other."""
    loaded = podsim.load(VERSION_1.with_name("version-2-sampled.zip"))
    busiest = 49 * (23 * 1000 + 24 * 2000)  # From chips 49 to 95, to those below.
    assert loaded.pairs(link=(49, 48))["bytes"].sum() == busiest == loaded.links["bytes"].max()
    assert loaded.time == pytest.approx(busiest / 100e9, rel=0.03)
    assert loaded.critical_path.limit.tolist() == ["link"] and loaded.summary()["tolerance"] is None


def test_version_3_still_opens():
    """Never regenerate this file. Two rings of 4 run 100 of version 2's rounds. Chip 0 is at half speed."""
    loaded, all_reduce = podsim.load(VERSION_1.with_name("version-3.zip")), 6 * (1e-6 + 1e6 / 100e9)
    assert loaded.time == pytest.approx(
        100 * 2e-3 + 99 * 64e-6 + all_reduce
    )  # The late chip is done in 64 us.
    assert loaded.chips.end_s[4:].tolist() == pytest.approx([100 * (1e-3 + all_reduce)] * 4)
    second_half = loaded.link_use.load((0.11, loaded.time)).shares
    assert set(loaded.links.source[second_half[loaded.links.index] > 1e-9]) == {0, 1, 2, 3}
    assert loaded.critical_path.limit.tolist()[-1] == "link" and loaded.summary()["tolerance"] == 0


def test_version_4_still_opens():
    """Never regenerate this file. On a line of 4, two jobs send 100 MB over the middle cable.

    That is dead from 0.5 ms until 1.5 ms. The outer job has priority. The inner then computes, with jitter.
    """
    loaded = podsim.load(VERSION_1.with_name("version-4.zip"))
    assert loaded.ops.query("kind == 'send'")["end_s"].tolist() == pytest.approx([2.003e-3, 3.001e-3])
    assert loaded.jobs["slowdown"][0] == 1
    assert loaded.jobs["end_s"][1] - loaded.jobs["alone_s"][1] == pytest.approx(1e-3)
    assert loaded.faults[["part", "start_s", "end_s"]].values.tolist() == [["cable 1-2", 0.5e-3, 1.5e-3]]
    assert loaded.summary()["time_without_jitter_s"] == pytest.approx(4.001e-3)
    assert "fault" in loaded.critical_path["limit"].tolist()


def edited(tmp_path, change):
    with zipfile.ZipFile(VERSION_1) as old, zipfile.ZipFile(tmp_path / "edited.zip", "w") as new:
        members = {name: old.read(name) for name in old.namelist()}
        index = json.loads(members["result.json"])
        change(index, members)
        for name, data in (members | {"result.json": json.dumps(index)}).items():
            new.writestr(name, data)
    return tmp_path / "edited.zip"


def test_loading_does_not_validate_steps(tmp_path):
    loaded = podsim.load(edited(tmp_path, lambda index, _: index["scenario"].update(program=[{"gone": {}}])))
    assert loaded.summary() == podsim.load(VERSION_1).summary()
    assert loaded.source["program"] == [{"gone": {}}]


def test_a_later_version_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"format version 5.*upgrade"):
        podsim.load(edited(tmp_path, lambda index, _: index.update(version=5)))


def test_a_pickle_is_refused(tmp_path):
    def pickled(_, members):
        np.save(data := io.BytesIO(), np.array([1], object))
        members["arrays/0.npy"] = data.getvalue()

    with pytest.raises(InputError, match="damaged"):
        podsim.load(edited(tmp_path, pickled))


def test_a_damaged_file_is_refused_or_read_right(tmp_path):
    whole, dice, expected = VERSION_1.read_bytes(), random.Random(0), podsim.load(VERSION_1).summary()
    for trial in range(200):
        at = dice.randrange(len(whole))
        (tmp_path / "result.zip").write_bytes(
            whole[:at] + dice.randbytes(1) + whole[at + 1 :] * (trial % 4 > 0)
        )
        try:
            assert podsim.load(tmp_path).summary() == expected
        except InputError as error:
            assert "result.zip" in str(error)


def test_tables_are_csv_in_which_names_are_not_formulas(result, saved):
    with (saved / "ops.csv").open(encoding="utf-8", newline="") as file:
        names = [row["name"] for row in csv.DictReader(file)]
    assert set(names[:5]) == {"<b>", "$x$", "'=1+1", "'-2+3", '\'@sum, "é"'}
    links = pd.read_csv(saved / "links.csv", index_col="link")
    assert links["bytes"].equals(result.links["bytes"]) and set(links["direction"]) == {1, -1}


def test_the_report_stands_alone_and_keeps_names_as_text(saved):
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((saved / "report.html").read_text(encoding="utf-8"))
    assert {*NAMES, SCENARIO["description"]} <= set(texts)
    assert not {"b", "script", "link", "a"} & {tag for tag, _ in tags}
    sources = [attributes["src"] for _, attributes in tags if "src" in attributes]
    assert len(sources) == 8 and all(source.startswith("data:image/png") for source in sources)


def test_the_trace_holds_every_run_and_none_overlap_on_a_thread(result, saved):
    threads = defaultdict(list)
    for event in json.loads((saved / "trace.json").read_text())["traceEvents"]:
        if event["ph"] == "X":
            threads[event["pid"], event["tid"]].append((event["ts"], round(event["ts"] + event["dur"], 3)))
    assert sum(map(len, threads.values())) == 8 * (5 + 1 + 2 * 40 + 2)
    assert all(a[1] <= b[0] for runs in threads.values() for a, b in pairwise(runs))
    assert max(runs[-1][1] for runs in threads.values()) == pytest.approx(result.time * 1e6, abs=1e-3)


@pytest.mark.parametrize(
    ("most", "scope"), [(200, "2 of 8 chips"), (50, "1 of 8 chips, first 50 of 88 operations")]
)
def test_a_large_trace_says_what_it_left_out(result, monkeypatch, most, scope):
    monkeypatch.setattr(trace, "MAX_EVENTS", most)
    events = json.loads(trace.trace(result))["traceEvents"]
    assert events[0]["args"]["name"].endswith(f"(traced: {scope})")
    assert 0 < sum(event["ph"] == "X" for event in events) <= most


@pytest.mark.parametrize(("fault", "seen"), [(KeyboardInterrupt, KeyboardInterrupt), (OSError, InputError)])
def test_a_failed_save_leaves_earlier_output_intact(result, tmp_path, monkeypatch, fault, seen):
    def fail(*_):
        raise fault

    podsim.run(IDLE).save(tmp_path)
    before = contents(tmp_path)
    monkeypatch.setattr(page, "page", fail)
    with pytest.raises(seen):
        result.save(tmp_path)
    assert contents(tmp_path) == before


def test_the_command_replaces_its_own_files_and_no_others(cli, tmp_path):
    (tmp_path / "run.yaml").write_text(json.dumps(IDLE))
    assert "report.html" in cli("run", tmp_path / "run.yaml", "--out", tmp_path).out
    assert (
        cli("run", tmp_path / "run.yaml", "--out", tmp_path, "--set", "topology=4", "--json").json["chips"]
        == 4
    )
    assert podsim.load(tmp_path).topology.chips == 4
    assert set(contents(tmp_path)) == {"run.yaml", *folder.FILES}


@pytest.mark.parametrize(("name", "out"), [("report.html", "."), ("result.zip", "."), ("notes", "notes/run")])
def test_a_users_file_is_never_overwritten(cli, tmp_path, name, out):
    (tmp_path / name).write_text("mine")
    outcome = cli("run", "v4-pod-all-reduce", "--out", tmp_path / out)
    assert outcome.code == 2 and name in outcome.err
    assert contents(tmp_path) == {name: b"mine"}


def test_a_transfer_among_chips_that_do_not_exist_is_refused(tmp_path):
    sent = {"members": {"$dtype": "int64", "shape": [1, 2], "data": [[0, 4]]}}
    with pytest.raises(InputError, match="damaged"):
        podsim.load(edited(tmp_path, lambda index, _: index["history"].update(sent=[sent])))
