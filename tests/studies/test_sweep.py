import csv
import os

import numpy as np
import pytest
from helpers import files_in

import podsim
from podsim import InputError
from podsim.studies.sweep.fingerprint import file_fingerprint

RING = {"topology": "4", "program": [{"all_gather": {"size": "4 MB", "algorithm": "ring"}}]}


def ring_time(chips, size):
    return pytest.approx((chips - 1) * (size / chips / 100e9 + 1e-6))


def test_every_combination_is_a_row():
    found = podsim.sweep(RING, {"topology": [4, 8], "size": np.array([8e6, 16e6])}, jobs=1)
    assert found.table[["topology", "size", "time_s"]].to_numpy().tolist() == [
        [chips, size, ring_time(chips, size)] for chips in (4, 8) for size in (8e6, 16e6)
    ]
    assert [line.get_xdata().tolist() for line in found.plot().axes[0].lines] == [[4, 8]] * 2


def test_a_failing_point_is_recorded_and_the_rest_run():
    found = podsim.sweep(RING, {"over": ["y", "x"], "size": ["4 MB", "lots"]}, jobs=1)
    assert [row["time_s"] for row in found.rows] == [None, None, ring_time(4, 4e6), None]
    assert "unknown axis 'y'" in found.rows[0]["error"] and "'lots' is not a size" in found.rows[3]["error"]


def test_an_interrupted_sweep_resumes(tmp_path):
    def interrupt(done):
        if done == 0.5:
            raise KeyboardInterrupt

    grid = {"size": [4e6, 8e6, 12e6, 16e6]}
    with pytest.raises(KeyboardInterrupt):
        podsim.sweep(RING, grid, out=tmp_path, jobs=1, on_progress=interrupt)
    with (tmp_path / "points.jsonl").open("a") as journal:
        journal.write('\n{"digest": "cut sh')
    shares = []
    found = podsim.sweep(RING, grid, out=tmp_path, jobs=1, on_progress=shares.append)
    assert (found.resumed, shares) == (2, [0.75, 1])
    assert found.table.time_s.tolist() == [ring_time(4, size) for size in grid["size"]]
    assert podsim.sweep(RING, grid, out=tmp_path, jobs=1).resumed == 4


def test_a_point_is_run_again_when_a_file_that_it_reads_changes(tmp_path):
    matrix = tmp_path / "sizes.csv"
    scenario = {"topology": "2", "program": [{"all_to_all": {"matrix": str(matrix)}}]}
    for size in (1000, 2000):
        matrix.write_text(f"0,{size}\n0,0\n")
        found = podsim.sweep(scenario, {"seed": [0]}, out=tmp_path / "out", jobs=1)
        assert (found.resumed, found.rows[0]["link_bytes"]) == (0, size)


def test_other_files_are_not_overwritten(tmp_path):
    (tmp_path / "sweep.csv").write_text("mine")
    with pytest.raises(InputError, match="not part of a sweep"):
        podsim.sweep(RING, {"seed": [0]}, out=tmp_path)
    assert (tmp_path / "sweep.csv").read_text() == "mine"


def test_the_command_saves_a_table_and_a_plot(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ring.yaml").write_text(str(RING))
    found = cli("sweep", "ring.yaml", "size=4MB,8MB", 'name="=1+1",$x^$', "--jobs", 1, "--json").json
    assert [point["time_s"] for point in found["points"][::2]] == [ring_time(4, 4e6), ring_time(4, 8e6)]
    with (tmp_path / "ring-sweep" / "sweep.csv").open() as table:
        assert [row["name"] for row in csv.DictReader(table)] == ["'=1+1", "$x^$"] * 2
    assert (tmp_path / "ring-sweep" / "sweep.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to sweep"),
        (["size"], "write key=value"),
        (["sise=1,2"], "did you mean 'size'"),
        (["size=a,b"], "every point failed"),
        (["size=1", "size=2"], "swept twice"),
        (["size=1", "all_gather.size=2"], "name one field"),
        (["size=1", "--set", "size=2"], "name one field"),
        (["size=1", "--jobs", 0], "1 or more"),
        (["size=1", "--y", "tme_s"], "did you mean 'time_s'"),
    ],
)
def test_bad_sweeps_are_explained(cli, tmp_path, arguments, message):
    (tmp_path / "ring.yaml").write_text(str(RING))
    outcome = cli("sweep", tmp_path / "ring.yaml", *arguments, "--out", tmp_path / "out")
    assert outcome.code == 2 and message in outcome.err


def test_a_grid_past_the_limit_is_refused():
    with pytest.raises(InputError, match="limit"):
        podsim.sweep(RING, {"seed": range(10**12)})


def test_a_large_file_is_not_read_but_any_change_to_it_is_seen(tmp_path):
    with (log := tmp_path / "clicks.tsv").open("wb") as file:
        file.truncate(40 * 10**9)  # All a hole, so it takes no room.
    before, status = file_fingerprint(log), log.stat()
    assert file_fingerprint(log) == before
    while log.stat().st_ctime_ns == status.st_ctime_ns:  # The clock of file times is coarse.
        with log.open("r+b") as file:
            file.seek(20 * 10**9)
            file.write(b"1")
        os.utime(log, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert file_fingerprint(log) != before
    log.unlink()


def test_a_file_that_changes_during_a_sweep_leaves_no_stale_point(tmp_path):
    (matrix := tmp_path / "sizes.csv").write_text("0,1000\n0,0\n")
    scenario = {"topology": "2", "program": [{"all_to_all": {"matrix": str(matrix)}}]}
    options = {"grid": {"seed": [0, 1]}, "out": tmp_path / "out", "jobs": 1}
    podsim.sweep(scenario, on_progress=lambda _: matrix.write_text("0,20000\n0,0\n"), **options)
    matrix.write_text("0,1000\n0,0\n")
    assert podsim.sweep(scenario, **options).table.link_bytes.tolist() == [1000, 1000]


@pytest.mark.parametrize("left", ["", '{"pods'])
def test_a_journal_that_a_full_disk_cut_short_is_begun_again(tmp_path, left):
    (tmp_path / "points.jsonl").write_text(left)
    assert [podsim.sweep(RING, {"seed": [0]}, out=tmp_path, jobs=1).resumed for _ in range(2)] == [0, 1]


@pytest.mark.parametrize("journal", [b"", b"\n", b"{\n}", b"\xff\xfe"])
def test_only_a_real_journal_vouches_for_a_table(tmp_path, journal):
    (tmp_path / "points.jsonl").write_bytes(journal)
    (tmp_path / "sweep.csv").write_text("mine")
    with pytest.raises(InputError, match="not part of a sweep"):
        podsim.sweep(RING, {"seed": [0]}, out=tmp_path)
    assert (tmp_path / "points.jsonl").read_bytes() == journal


def test_a_plot_does_not_outlive_its_table(tmp_path):
    podsim.sweep(RING, {"seed": [0]}, out=tmp_path, y="time_s", jobs=1)
    podsim.sweep(RING, {"seed": [1]}, out=tmp_path, jobs=1)
    assert sorted(path.name for path in files_in(tmp_path)) == ["points.jsonl", "sweep.csv"]
    (tmp_path / "sweep.png").write_text("mine")
    podsim.sweep(RING, {"seed": [2]}, out=tmp_path, jobs=1)
    assert (tmp_path / "sweep.png").read_text() == "mine"
    with pytest.raises(InputError, match="without `out`"):
        podsim.sweep(RING, {"seed": [0]}, y="time_s")
