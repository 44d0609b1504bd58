"""Ids in NumPy files and in small tables."""

import contextlib

import numpy as np
import pandas as pd
import pytest

from podsim.inputs.errors import InputError
from podsim.workloads.embedding.readers import read_ids
from podsim.workloads.embedding.readers.columns import IdColumn

COLUMNS = [IdColumn("user"), IdColumn("words")]
USER, WORDS, LENGTHS = [7, 2, 7], [0, 4, 4, 8, 1], [3, 0, 2]
SCENARIO = """
topology: "4"
program:
  - embedding:
      ids: {file: %s}
      sharding: row
      tables: [{name: user, rows: 8, dim: 4, ids_per_sample: 1}, {name: words, rows: 9, dim: 4}]
"""


def save(folder, content):
    if isinstance(content, dict):
        np.savez(folder / "ids.npz", **content)
        return folder / "ids.npz"
    (folder / "ids.csv").write_bytes(content.encode())
    return folder / "ids.csv"


GOOD = [
    {"user": USER, "words": WORDS, "words_lengths": LENGTHS},
    {"User": np.array(USER, np.uint8)[:, None], "words_values": WORDS, "words_offsets": [0, 3, 3, 5]},
    {"arr_0": np.array(USER, float), "words": WORDS, "words_offsets": [0, 3, 3]},
    "user,words\n7,0 4 4\n2,[]\n7,8 1\n",
    "\ufeffClicks of May\r\n\r\nWORDS;User\r\n0 4 4;7\r\n;2\r\n\r\n8 1;7\r\n;\r\n;\r\n",
    ',user,words\n0,7.0,"[0, 4, 4]"\n1,2.0,[]\n2,7.0,"[8, 1]"\n',
    "user\twords\n7\t[0,4,4]\n2\t[]\n7\t[8 1]",
    "label,words,tag,user\n1,0 4 4,#a,7\n0,,#b,2\n0,8 1,,007\n",
    "# user,words\n7,0 4 4\n# Lunch\n2,\n7.0E+00,8 1",
    "tag,user,words\n#a,7,0 4 4\n#b,2,\n#c,7,8 1\n",
]


def bags(ids):
    return [bag.tolist() for bag in np.split(ids.values, ids.lengths.cumsum()[:-1])]


@pytest.mark.parametrize("content", GOOD)
def test_every_form_gives_the_same_ids(tmp_path, content):
    user, words = read_ids(save(tmp_path, content), COLUMNS)
    assert (bags(user), bags(words)) == ([[7], [2], [7]], [[0, 4, 4], [], [8, 1]])


@pytest.mark.parametrize(
    "text", ["0 4\n8 1\n", "0,4\n\n8,1\n", "words\n0 4\n8 1\n", "words\n[0, 4]\n[8, 1]", "[0, 4]\n[8, 1]"]
)
def test_one_table_needs_no_names(tmp_path, text):
    np.save(tmp_path / "ids.npy", [[0, 4], [8, 1]])
    (tmp_path / "ids.json").write_text("[[0, 4], [8, 1]]")
    for path in (tmp_path / "ids.npy", tmp_path / "ids.json", save(tmp_path, text)):
        assert bags(*read_ids(path, [IdColumn("words")])) == [[0, 4], [8, 1]]


def test_empty_cells_are_samples_with_no_ids(tmp_path):
    frame = pd.DataFrame({"user": [None, 1, None, 4, None], "words": [None, 2, 3, None, None]})
    expected = [[[], [1], [], [4], []], [[], [2], [3], [], []]]
    assert list(map(bags, read_ids(save(tmp_path, frame.to_csv(index=False)), COLUMNS))) == expected
    assert bags(*read_ids(save(tmp_path, frame["user"].to_csv(index=False)), COLUMNS[:1])) == expected[0]


@pytest.mark.parametrize("name", [None, "user"])
def test_a_pandas_series_loses_its_index(tmp_path, name):
    path = save(tmp_path, pd.Series([50, 60, 70], name=name).to_csv())
    assert bags(*read_ids(path, COLUMNS[:1])) == [[50], [60], [70]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0\n50\n60\n", "ids.csv:1: '0' could be a header"),
        (",0,1\n0,50,51\n1,60,61\n", "could be a header"),
        ("0,50\n1,60\n2,70\n", "could be an index"),
        ("user\n5\n\n6\n", "ids.csv:3: this empty line could be a sample"),
        ("user\n5\n#N/A\n6\n", "ids.csv:3: '#N/A' is not"),
        ("user\n5\n#6\n", "ids.csv:3: '#6' is not"),
        ("1\t\t5\n0\t3\t6\n", "choose a column with `columns`"),
        ("id\n5\n6\n", "no column is headed 'user'"),
    ],
)
def test_an_ambiguous_file_for_one_table(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_ids(save(tmp_path, text), COLUMNS[:1])


def test_header_settles_what_the_first_row_is(tmp_path):
    path = save(tmp_path, "0\n50\n60\n")
    assert bags(*read_ids(path, COLUMNS[:1], header=True)) == [[50], [60]]
    assert bags(*read_ids(path, COLUMNS[:1], header=False)) == [[0], [50], [60]]
    assert bags(*read_ids(save(tmp_path, "0\n1\n2\n"), COLUMNS[:1])) == [[0], [1], [2]]


def run(cli, folder, content):
    (folder / "scenario.yaml").write_text(SCENARIO % save(folder, content).name)
    return cli("run", folder / "scenario.yaml", "--json")


def test_a_file_beside_the_scenario_gives_the_batch(cli, tmp_path):
    row = run(cli, tmp_path, GOOD[0]).json["ops"][0]
    assert (row["max_ids_per_chip"], row["max_unique_ids_per_chip"]) == (4, 3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"user": [7, 8, 7], "words": USER}, "has the id 8, which is out of range"),
        ({"user": [7, -1, 7], "words": USER}, "has the id -1"),
        ({"user": USER, "wrods": USER}, "unknown table 'wrods'; did you mean 'words'"),
        ({"user": USER}, "no ids for the table 'words'"),
        ({"user": USER, "words": WORDS}, "has 5 samples, but the batch has 3"),
        ({"user": USER, "words": WORDS, "words_lengths": [3, 0, 1]}, "lengths add up to 4"),
        ({"user": USER, "words": WORDS, "words_offsets": [0, 4, 3, 5]}, "negative length"),
        ({"user": USER, "words": np.array([[1], [], [2, 3]], object)}, "NAME_lengths"),
        ({"user": [0.5, 1, 2], "words": USER}, "holds 0.5"),
        ({"user": np.zeros((3, 1, 1), int), "words": USER}, "shape"),
        ("user,words\n7,1\n2\n", "ids.csv:3: this row has 1 cells"),
        ("user,words\n7 3,1\n", "has 2 ids, but `ids_per_sample` is 1"),
        ("user;words\n7;1,234\n", "ids.csv:2: '1,234' is not a sample's ids"),
        ("user;words\n7;35 000\n", "'35 000' is not a sample's ids"),
        ("user,wrods\n7,1\n", "did you mean 'wrods'"),
        ("user,words,words\n7,1,2\n", "two columns are headed 'words'"),
        ("user,words\n1,2|3\n4,5|6\n7,8|0\n", "ids.csv:2: '2|3' is not a sample's ids"),
        ("user,words\n7,1.23457E+11\n", "write every digit"),
        ("user,words\n7,68fd1e64\n", "add `base: 16`"),
        ("user,words\n7,1\n# 2,3\n", "could be a comment or a sample"),
        ("7,1\nuser,words\n7,1\n", "above the header"),
        ("day,user,words\nMon,1,2\nTotal,1,2\n", "row of sums"),
        ("user,words\n", "0 samples"),
    ],
)
def test_a_bad_file_names_its_fault(cli, tmp_path, content, message):
    outcome = run(cli, tmp_path, content)
    assert outcome.code == 2 and message in " ".join(outcome.err.split())


@pytest.mark.parametrize("content", [GOOD[0], GOOD[5]])
def test_damaged_files_are_read_or_refused(tmp_path, content):
    path, random = save(tmp_path, content), np.random.default_rng(0)
    whole, read = np.fromfile(path, np.uint8), 0
    for _ in range(300):
        damaged = whole.copy()
        damaged[random.integers(len(whole), size=2)] = random.integers(128, size=2)
        damaged[: random.choice([len(whole), random.integers(len(whole))])].tofile(path)
        with contextlib.suppress(InputError):
            assert all(ids.lengths.sum() == len(ids.values) for ids in read_ids(path, COLUMNS))
            read += 1
    assert 0 < read < 300
