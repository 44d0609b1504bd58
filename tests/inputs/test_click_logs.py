"""Logs in Criteo's layout, and Parquet."""

import gzip
import subprocess
import sys

import numpy as np
import pytest
from helpers import run

from podsim.inputs.errors import InputError
from podsim.workloads.embedding.readers import read_ids
from podsim.workloads.embedding.readers.columns import IdColumn

ROWS = 1000
RANDOM = np.random.default_rng(0)
HASHES = RANDOM.integers(2**32, size=(3000, 2))
PRESENT = RANDOM.random(HASHES.shape) < 0.8
LOG = "".join(
    f"{sample % 2}\t-1\t\t"
    + "\t".join(f"{id:08x}" if has else "" for id, has in zip(*row, strict=True))
    + "\n"
    for sample, row in enumerate(zip(HASHES, PRESENT, strict=True))
)
CRITEO = {"header": False, "columns": {"cat_0": 3, "cat_1": 4}, "base": 16, "modulo": True}


def lookups(ids, batch=None):
    """How many ids fall on each of four chips, when row i is on chip i // 250."""
    tables = [{"name": "cat", "count": 2, "rows": ROWS, "dim": 8}]
    step = {"ids": ids, "batch": batch, "tables": tables, "sharding": "row_block", "dedup": False}
    return run("4", {"embedding": step}).record("embedding").arrays["ids_per_chip"].tolist()


def expected(batch=None):
    return np.bincount(HASHES[:batch][PRESENT[:batch]] % ROWS // 250, minlength=4).tolist()


def save(path, text):
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return str(path)


@pytest.mark.parametrize("name", ["day_0", "day_0.tsv.gz"])
@pytest.mark.parametrize("batch", [None, 2500])
def test_a_criteo_log(tmp_path, name, batch):
    assert lookups({"file": save(tmp_path / name, LOG), **CRITEO}, batch) == expected(batch)


@pytest.mark.parametrize("columns", [{"cat_0": "C1", "cat_1": "c2"}, {"cat_0": 3, "cat_1": 4}])
def test_a_log_with_a_header(tmp_path, columns):
    file = save(tmp_path / "train.csv", "label,I1,I2,C1,C2\n" + LOG.replace("\t", ","))
    assert lookups({"file": file, "columns": columns, "base": 16, "modulo": True}) == expected()
    with pytest.raises(InputError, match=r"train\.csv:1: 'label' starts a title or a header"):
        lookups({"file": file, **CRITEO})


def test_rows_past_the_batch_are_not_read(tmp_path):
    path = tmp_path / "day_0"
    with path.open("w") as file:
        file.write(LOG)
        file.truncate(2**29)
    assert lookups({"file": str(path), **CRITEO}, [100, 0, 20, 8]) == expected(128)
    with pytest.raises(InputError, match="limit of 256 MiB of text; give `batch`"):
        lookups({"file": str(path), **CRITEO})


def test_a_cut_gzip_file_is_refused_only_if_the_batch_reaches_the_cut(tmp_path):
    path = tmp_path / "day_0.gz"
    path.write_bytes(gzip.compress(LOG.encode())[:-100])
    assert lookups({"file": str(path), **CRITEO}, 100) == expected(100)
    with pytest.raises(InputError, match="not a whole gzip file"):
        lookups({"file": str(path), **CRITEO})


@pytest.mark.parametrize(
    ("changes", "batch", "words"),
    [
        ({"modulo": False}, None, "out of range.*`modulo: true`"),
        ({"base": 10}, None, r"day_0:\d: .*add `base: 16`"),
        ({"columns": {"cat_0": 3, "cat_1": 5}}, None, "no column 5 .* from 0 to 4"),
        ({"columns": {"cat_0": 3, "cat_2": 4}}, None, "no table called 'cat_2'"),
        ({"columns": {"cat_0": 3}}, None, "which column has the ids of 'cat_1'"),
        ({}, 3001, "has 3,000 samples, but the batch has 3,001"),
        ({"file": None, "zipf": 1}, 8, "`header` has no effect"),
        ({"file": "ids.npz"}, None, "`header` has no effect on a .npz file"),
    ],
)
def test_wrong_keys(tmp_path, changes, batch, words):
    with pytest.raises(InputError, match=words):
        lookups({"file": save(tmp_path / "day_0", LOG), **CRITEO, **changes}, batch)


def test_modulo_folds_hashes_of_any_width_but_not_padding(tmp_path):
    hashes = [2**64 - 1, -(2**63), 2**100, -1]
    save(tmp_path / "ids.txt", "\n".join(map(str, hashes)))
    (ids,) = read_ids(tmp_path / "ids.txt", [IdColumn("t", modulus=ROWS)])
    assert ids.values.tolist() == [*(value % ROWS for value in hashes[:3]), -1]
    np.save(tmp_path / "ids.npy", np.array(hashes[:1], np.uint64))
    assert read_ids(tmp_path / "ids.npy", [IdColumn("t", modulus=ROWS)])[0].values == hashes[0] % ROWS
    assert lookups({"values": [1001, [2300, 5]], "modulo": True}) == [4, 2, 0, 0]


@pytest.fixture
def parquet(tmp_path):
    arrow, files = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")

    def write(**columns):
        files.write_table(arrow.table(columns), tmp_path / "log.parquet", row_group_size=2)
        return tmp_path / "log.parquet"

    return write


def test_every_kind_of_parquet_column(parquet):
    pa = pytest.importorskip("pyarrow")
    lists = [[5, 6], None, [], [None, 7], [8]]
    one, many = ([5, 7, 8], [1, 0, 0, 1, 1]), ([5, 6, 7, 8], [2, 0, 0, 1, 1])
    cases = [
        (pa.array([5, None, None, 7, 8], pa.int8()), one),
        (pa.array([5.0, np.nan, None, 7.0, 8.0]), one),
        (pa.array(["5", "", None, "7", "8"]).dictionary_encode(), one),
        (pa.array(lists), many),
        (pa.array(lists, pa.large_list(pa.uint64())), many),
        (pa.array([["5", "6"], None, [], ["7"], ["8"]]), many),
        (pa.array([[5, 6]] * 5, pa.list_(pa.int32(), 2)), ([5, 6] * 5, [2] * 5)),
        (pa.nulls(5), ([], [0] * 5)),
    ]
    for array, (values, lengths) in cases:
        path = parquet(label=[0.5] * 5, words=array)
        (ids,) = read_ids(path, [IdColumn("words")])
        assert (ids.values.tolist(), ids.lengths.tolist()) == (values, lengths), array.type
        (ids,) = read_ids(path, [IdColumn("other", 1)], batch=3)
        assert (ids.values.tolist(), ids.lengths.tolist()) == (values[: sum(lengths[:3])], lengths[:3])


def test_a_criteo_log_in_parquet(parquet):
    cells = list(zip(*(line.split("\t") for line in LOG.splitlines()[:99]), strict=True))
    ids = {"file": str(parquet(C1=cells[3], C2=cells[4])), "columns": {"cat_0": "C1", "cat_1": "C2"}}
    assert lookups(ids | {"base": 16, "modulo": True}, 75) == expected(75)


@pytest.mark.parametrize(
    ("cells", "column", "words"),
    [
        ([0.5], IdColumn("t"), "the column 't' holds 0.5"),
        ([2.0**60], IdColumn("t"), "as integers"),
        ([True], IdColumn("t"), "holds bool"),
        (["x"], IdColumn("t"), "'x' is not a sample's ids"),
        ([1], IdColumn("t", base=16), "`base` has no effect"),
        ([1], IdColumn("u"), "no column is headed 'u'"),
    ],
)
def test_faulty_parquet(parquet, cells, column, words):
    with pytest.raises(InputError, match=words):
        read_ids(parquet(t=cells), [column])


def test_a_folder_of_parquet_files_is_read_in_order(parquet, tmp_path):
    folder = tmp_path / "log"
    for name, ids in {
        "day=1/part-10": [3],
        "day=1/part-2": [1, 2],
        "day=2/a": [4],
        "_temporary/a": [9],
    }.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        parquet(t=ids).rename(folder / f"{name}.parquet")
    (folder / "_SUCCESS").touch()
    assert read_ids(folder, [IdColumn("t")])[0].values.tolist() == [1, 2, 3, 4]
    (folder / "day=2/a.parquet").write_text("Damaged, but past the batch")
    assert read_ids(folder, [IdColumn("t")], batch=3)[0].values.tolist() == [1, 2, 3]
    with pytest.raises(InputError, match=r"a\.parquet is not a whole Parquet file"):
        read_ids(folder, [IdColumn("t")], batch=4)
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match=r"holds no \.parquet files"):
        read_ids(tmp_path / "empty", [IdColumn("t")])


def test_a_cut_parquet_file(parquet):
    path = parquet(t=[1])
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="not a whole Parquet file"):
        read_ids(path, [IdColumn("t")])


def test_parquet_without_pyarrow_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    monkeypatch.delitem(sys.modules, "podsim.workloads.embedding.readers.parquet_logs", raising=False)
    with pytest.raises(InputError, match=r"podsim\[parquet\]"):
        read_ids(tmp_path / "log.parquet", [IdColumn("t")])


def test_a_run_that_reads_no_parquet_imports_no_data_frames():
    code = (
        "import sys; from podsim.cli import main; main(['run', 'embedding-hot-rows']); "
        "assert not {'pandas', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
