"""Everything that writes keeps one rule: replace only podsim's own files, and whole or not at all."""

import gzip
import json
import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from helpers import files_in
from matplotlib.figure import Figure

import podsim
from podsim import InputError
from podsim.players import play_collective
from podsim.plots import rendering
from podsim.support import ledger
from podsim.support.writing import Output

INPUTS = {
    "run.yaml": {"topology": "2", "program": [{"compute": {"time": 1}}]},
    "model.yaml": {"n_embd": 256, "n_layer": 1, "n_head": 4, "vocab_size": 512},
    "job.yaml": {"scheduling": {"pod": "v4-4x4x4", "host_availability": 0.99}},
}
# The command that writes in a folder, and one of the files that it writes there.
WRITERS = {
    "run": ("run run.yaml --out {}", "ops.csv"),
    "plan": ("plan model.yaml v5e 2 --sequence-length 128 --top 2 --out {}", "plan-2.yaml"),
    "sweep": ("sweep run.yaml seed=1 --jobs 1 --out {}", "sweep.png"),
    "plot": ("goodput job.yaml --plot {}/figure.svg", "figure.svg"),
    "chakra": ("chakra run.yaml --out {}/step", "step.json"),
    "player": (None, "page.html"),
}


@pytest.fixture(params=WRITERS)
def writer(request, cli, tmp_path, monkeypatch):
    """A function that writes in a folder and gives any error, and the name of a file that it writes."""
    monkeypatch.chdir(tmp_path)
    for name, data in INPUTS.items():
        Path(name).write_text(json.dumps(data))
    command, name = WRITERS[request.param]

    def write(folder):
        if command:
            outcome = cli(*command.format(folder).split())
            return outcome.err if outcome.code else None
        try:
            return play_collective("2").save(f"{folder}/{name}")
        except InputError as error:
            return str(error)

    return write, name


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in files_in(folder)}


@contextmanager
def file_size_limit(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_users_file_is_refused(writer):
    write, name = writer
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    assert f"{name} is not" in write("out")
    assert contents("out") == {name: b"mine"}


def edit(path):
    with path.open("ab") as file:
        file.write(b"\n# My notes")


def test_any_file_that_the_user_has_edited_is_refused(writer):
    write, _ = writer
    assert write("out") is None
    for path in files_in("out"):
        if path.name != "points.jsonl":  # A journal is only ever added to.
            written = path.read_bytes()
            edit(path)
            before = contents("out")
            assert f"{path.name} is not" in write("out")
            assert contents("out") == before
            path.write_bytes(written)


@pytest.mark.parametrize("writer", ["run", "sweep", "plot", "player", "chakra"], indirect=True)
def test_an_output_with_no_checksums_is_kept_before_it_is_replaced(writer):
    """So it is with those of earlier releases, and with a copy that leaves out the hidden folder."""
    write, name = writer
    for number in (1, 2):
        assert write("out") is None
        shutil.rmtree("out/.podsim")
        edit(Path("out", name))
        edited = Path("out", name).read_bytes()
        assert write("out") is None
        assert Path("out", name).read_bytes() != edited == Path(f"out/earlier-{number}", name).read_bytes()
    assert not Path("out/earlier-3").exists()


def test_a_folder_that_several_users_share_stays_open_to_them_all(tmp_path):
    tmp_path.chmod(0o1777)
    with ledger.locked(tmp_path) as hidden:
        assert [path.stat().st_mode & 0o7777 for path in (hidden, hidden / "lock")] == [0o777, 0o666]


def test_bad_folders_are_explained(writer):
    write, _ = writer
    assert "not a home folder" in write("~no-such-user/a")
    assert "run.yaml is a file" in write("run.yaml/a")
    assert "too long" in write("a" * 300)


def test_a_full_disk_costs_nothing_and_a_retry_succeeds(writer, tmp_path, monkeypatch):
    write, name = writer
    monkeypatch.setenv("HOME", str(tmp_path))
    assert write("~/out") is None
    before = contents("out")
    with file_size_limit(10):
        errors = [write("out"), write("new")]
    assert all("File too large" in error for error in errors)
    assert (contents("out"), contents("new")) == (before, {})
    assert write("out") is None
    assert name in before and contents("out").keys() == before.keys()


@pytest.mark.parametrize("suffix", ["png", "PDF", "svg", "svgz", "eps", "ps", "jpg", "tiff", "webp"])
def test_a_figure_replaces_podsims_own_but_not_another(tmp_path, suffix):
    figure, path = Figure((1, 1)), tmp_path / f"figure.{suffix}"
    rendering.save(figure, path)
    with file_size_limit(100), pytest.raises(InputError, match="File too large"):
        rendering.save(figure, path)
    rendering.save(figure, path)
    figure.savefig(path)
    with pytest.raises(InputError, match="not a figure that podsim drew"):
        rendering.save(figure, path)


def test_a_damaged_figure_and_a_link_are_the_users(tmp_path):
    (tmp_path / "damaged.svgz").write_bytes(gzip.compress(b"mine")[:10] + b"\xff" * 20)
    (tmp_path / "link.png").symlink_to(tmp_path / "elsewhere")
    for path in files_in(tmp_path):
        with pytest.raises(InputError, match="not a figure"):
            rendering.save(Figure(), path)


def test_loading_from_an_unknown_home_is_explained():
    with pytest.raises(InputError, match="not a home folder"):
        podsim.load("~no-such-user/a")


def save(folder, text, names="abc"):
    with Output(folder, "abcd", lambda path: True, "").drafting() as drafts:
        for name in names:
            (drafts / name).write_text(text)


@pytest.mark.parametrize("fault", [KeyboardInterrupt, PermissionError])
@pytest.mark.parametrize("failing", range(6))
def test_a_fault_among_the_renames_leaves_one_whole_output(tmp_path, monkeypatch, fault, failing):
    save(tmp_path, "old", "abcd")
    rename, calls = Path.replace, iter(range(100))

    def unreliable(source, target):
        if next(calls) == failing:
            raise fault
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", unreliable)
    with pytest.raises((KeyboardInterrupt, InputError)):
        save(tmp_path, "new")
    assert contents(tmp_path) in (dict.fromkeys("abcd", b"old"), dict.fromkeys("abc", b"new"))
    monkeypatch.undo()
    save(tmp_path, "newer")
    assert contents(tmp_path) == dict.fromkeys("abc", b"newer")


def test_writers_in_one_folder_take_turns(tmp_path):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda number: save(tmp_path, str(number)), range(20)))
    assert len(contents(tmp_path)) == 3 and len(set(contents(tmp_path).values())) == 1


KILLED_WHILE_WRITING = """
import os, sys
from pathlib import Path
from podsim.support.writing import Output

with Output(Path(sys.argv[1]), "abc", lambda path: True, "").drafting() as drafts:
    (drafts / "a").write_text("half")
    os.kill(os.getpid(), int(sys.argv[2]))
"""


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_killed_writer_leaves_no_draft_for_good(tmp_path, stop):
    save(tmp_path, "old")
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_WHILE_WRITING, tmp_path, str(stop.value)],
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # `nohup` would have it ignored.
    )
    assert killed.returncode == -stop
    if stop == signal.SIGKILL:
        assert list(tmp_path.glob(".podsim/draft-*"))
        play_collective("2").save(tmp_path / "page.html")
        (tmp_path / "page.html").unlink()
    assert contents(tmp_path) == dict.fromkeys("abc", b"old")
    assert not list(tmp_path.glob(".podsim/draft-*"))


def test_a_report_to_a_full_disk_is_an_error_with_no_traceback(tmp_path):
    with (tmp_path / "schema.json").open("w") as file, file_size_limit(10):
        command = [sys.executable, "-B", "-m", "podsim", "schema"]
        outcome = subprocess.run(command, stdout=file, stderr=subprocess.PIPE, text=True)
    assert outcome.returncode == 2
    assert outcome.stderr == "error: cannot write the output: File too large; free some space\n"
