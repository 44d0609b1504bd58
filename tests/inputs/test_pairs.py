"""Traffic with a row for each pair, in files and data frames."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import MB, loads, pod, run, us

import podsim
from podsim import InputError

PAIRS = pd.DataFrame({"src": [0, 0, 2, 0], "dst": [1, 2, 0, 1], "bytes": [2 * MB, MB // 2, MB, MB]})
LOADS = {(0, 1): 3 * MB, (0, 2): MB // 2, (2, 0): MB}
ROWS = PAIRS.to_csv(index=False, header=False)


def exchange(matrix):
    return run(pod("3"), {"all_to_all": {"matrix": matrix}})


def saved(folder, text, name="pairs.csv"):
    (folder / name).write_text(text)
    return folder / name


@pytest.mark.parametrize(
    "text",
    [
        PAIRS.to_csv(index=False),
        PAIRS.to_csv(sep=";"),
        PAIRS.astype(float).to_csv(index=False, float_format="%.18e"),
        PAIRS.astype(float).to_csv(index=False, sep="\t"),
        PAIRS.assign(time=0.5, op="send").iloc[:, ::-1].to_csv(index=False),
        f"Traffic from May\n\nSource Rank,Target Rank,Size\n{ROWS}# The end\n,,\n",
        "# from to bytes\n" + ROWS.replace(",", " "),
        "from;to;size (MB)\nchip0;chip1;3\nchip0;chip2;0,5\nchip2;chip0;1000 kB",
    ],
)
def test_the_rows_of_a_pair_add_up(tmp_path, text):
    result = exchange(saved(tmp_path, text))
    assert (result.time, loads(result)) == (us(30 + 1), LOADS)


@pytest.mark.parametrize(
    "matrix",
    [
        PAIRS,
        PAIRS.groupby(["src", "dst"]).bytes.sum(),
        PAIRS.assign(bytes=PAIRS.bytes / 1e6).rename(columns={"bytes": "size_MB"}),
        PAIRS.to_dict("records"),
        pd.DataFrame([[0, MB, 0], [3 * MB, 0, MB // 2], [0, 0, 0]], index=[2, 0, 1], columns=[1, 0, 2]),
    ],
    ids=["frame", "grouped", "in MB", "records", "square"],
)
def test_data_frames_run_and_are_saved(tmp_path, matrix, monkeypatch):
    monkeypatch.setattr(podsim.Result, "_figures", lambda self: [])
    exchange(matrix).save(tmp_path)
    assert loads(podsim.run(podsim.load(tmp_path).scenario)) == LOADS


def test_records_in_json(tmp_path):
    assert loads(exchange(saved(tmp_path, json.dumps(PAIRS.to_dict("records")), "pairs.json"))) == LOADS


@pytest.mark.parametrize("folders", [None, ["src"]])
def test_parquet_files_and_folders(tmp_path, folders):
    pytest.importorskip("pyarrow")
    PAIRS.to_parquet(tmp_path / "pairs.parquet", partition_cols=folders)
    assert loads(exchange(tmp_path / "pairs.parquet")) == LOADS


def test_pairs_take_as_long_as_their_square():
    square = np.random.default_rng(0).integers(0, 2, (16, 16)) * MB
    frame = pd.DataFrame(square).rename_axis(index="from", columns="to").stack().rename("bytes")
    first, second = (run("4x4", {"all_to_all": {"matrix": each}}) for each in (square, frame))
    assert (second.time, loads(second)) == (pytest.approx(first.time), loads(first))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "src,dst,bytes\n0,1,5\n1,3,5",
            "pairs.csv:3: .*'3' is no chip of the group; number them from 0 to 2",
        ),
        ("src,dst,bytes\n0,1,5\ntotal,,5", "pairs.csv:3: .*'total' is no chip"),
        ("src,dst,bytes\n0,1,5\n-1,1,5", "'-1' is no chip"),
        ("src,dst,bytes\n0,1,\n0,2,5", "pairs.csv:2: .*the cell is empty"),
        ("src,dst,bytes\n0,1,-5", "negative"),
        ("src,dst,bytes\n0,1,3,000\n0,2,5", "pairs.csv:2: .*this row has 4 cells"),
        ("src,dst,count\n0,1,5", "call one 'bytes'"),
        ("src,dst,bytes,size\n0,1,5,5", "'bytes' and 'size' could each hold the bytes"),
        ("src,dst,size (GB/s)\n0,1,5", "unit"),
        ("0,1,5\n1,2,5", "the columns source, target and bytes"),
    ],
)
def test_faulty_files(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        exchange(saved(tmp_path, text))


@pytest.mark.parametrize(
    ("matrix", "words"),
    [
        (PAIRS.assign(bytes=[1, np.nan, 1, 1]), r"matrix\[1\]: 'nan' is not a number"),
        (PAIRS.drop(columns="src"), "make it square, or"),
        ({"src": [0], "dst": [1, 2], "bytes": [5]}, "lists of one length"),
    ],
)
def test_faulty_frames(matrix, words):
    with pytest.raises(InputError, match=words):
        exchange(matrix)
