"""The simulator's own memory follows the ids. Saving it changes no result."""

import tracemalloc

import numpy as np
import pytest
from scipy.sparse import csr_array

import podsim
from podsim.export import archive
from podsim.workloads.embedding import entries
from podsim.workloads.embedding.ids import given
from podsim.workloads.embedding.lowering import matrices

STEP = {
    "batch": [40, 0, 3, 25, 0, 0, 1, 31] * 2,
    "ids": {"zipf": 1.05},
    "tables": [
        {"rows": 1000, "dim": 12, "ids_per_sample": [0, 5], "sharding": sharding, "pooled": pooled}
        for sharding in ("row", "row_block", "column", "table", "auto")
        for pooled in (True, False)
    ],
}
SCENARIO = {"topology": "v6e-4x4", "program": {"embedding": STEP}}


@pytest.fixture
def sparse(monkeypatch):
    monkeypatch.setattr(matrices, "ALWAYS_DENSE", 0)
    monkeypatch.setattr(matrices, "DENSE_FROM", np.inf)


@pytest.fixture(scope="module")
def dense():
    return podsim.run(SCENARIO)


def assert_same(result, expected):
    assert result.summary() == expected.summary()
    for phase in ("ids", "vectors", "gradients"):
        matrix, wanted = (each.record(f"embedding {phase}").arrays["matrix"] for each in (result, expected))
        assert type(matrix) is np.ndarray and (matrix == wanted).all()


def test_sparse_matrices_give_the_same_run_figure_and_file(dense, sparse, tmp_path):
    result = podsim.run(SCENARIO)
    assert isinstance(result.record("embedding ids").arrays.stored["matrix"], csr_array)
    assert_same(result, dense)
    drawn, wanted = (each.plot_matrix().axes[0].images[0].get_array() for each in (result, dense))
    assert (drawn.filled(0) == wanted.filled(0)).all()
    archive.write(result, tmp_path / "result.zip")
    assert_same(podsim.load(tmp_path), dense)


def test_chips_with_programs_of_their_own_meet_in_a_sparse_exchange(dense, sparse):
    own = [{"chips": [0, 5], "program": SCENARIO["program"]}]
    assert podsim.run(SCENARIO | {"programs": own}).time == pytest.approx(dense.time, rel=1e-3)


def test_sparse_exchanges_fold_when_every_chip_asks_its_neighbour(sparse):
    table = {"rows": 8, "dim": 250, "ids": np.roll(np.arange(8), -1), "sharding": "row"}
    result = podsim.run({"topology": "8", "program": {"embedding": {"tables": table}}})
    assert result.time == pytest.approx(3 * 1e-6 + (4 + 1000 + 1000) / 100e9)


def test_ids_that_are_drawn_again_and_counted_in_small_chunks_give_the_same_run(dense, monkeypatch):
    monkeypatch.setattr(entries, "KEPT_IDS", 0)
    monkeypatch.setattr(given, "CHUNK", 8)
    monkeypatch.setattr(given, "CACHED", 8)
    assert_same(podsim.run(SCENARIO), dense)


def test_ids_in_an_array_file_are_counted_from_it_a_chunk_at_a_time(tmp_path, monkeypatch):
    ids = np.random.default_rng(0).integers(5000, size=(4096, 512))
    np.save(tmp_path / "ids.npy", ids)
    table = {"rows": 5000, "dim": 8, "sharding": "row", "ids": {"file": tmp_path / "ids.npy"}}
    scenario = {"topology": "4x4", "program": {"embedding": {"tables": table}}}
    podsim.run(scenario)  # Compiling takes memory too.
    monkeypatch.setattr(given, "CHUNK", 2**16)
    tracemalloc.start()
    try:
        arrays = podsim.run(scenario).record("embedding").arrays
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < ids.nbytes / 2
    assert arrays["ids_per_chip"].tolist() == np.bincount(ids.ravel() % 16).tolist()
    assert arrays["unique_ids_per_chip"].tolist() == np.bincount(np.unique(ids) % 16).tolist()


def test_a_pair_of_chips_can_exchange_more_than_32_bits_count():
    table = {"rows": 10**4, "dim": 2**16, "pooled": False, "sharding": "table", "chips": 1}
    step = {"tables": table, "batch": [10**5, 0], "dedup": False}
    result = podsim.run({"topology": "2", "program": {"embedding": step}})
    assert result.record("embedding vectors").arrays["matrix"][1, 0] == 10**5 * 2**18


def test_a_few_ids_on_many_chips_never_take_the_memory_of_a_matrix(tmp_path):
    chips, step = 16_384, {"tables": {"rows": 10**6, "dim": 16}, "sharding": "row", "backward": False}
    tracemalloc.start()
    try:
        result = podsim.run({"topology": "v4-16x32x32", "program": {"embedding": step | {"batch": 1024}}})
        archive.write(result, tmp_path / "result.zip")
        cells = podsim.load(tmp_path).plot_matrix().axes[0].images[0].get_array()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < chips**2  # A quarter of one matrix.
    assert cells.sum() * 32**2 == 4 * result.record("embedding").arrays["ids_per_chip"].sum()


def test_too_many_pairs_of_chips_are_refused(monkeypatch):
    monkeypatch.setattr(matrices, "MAX_ENTRIES", 100)
    with pytest.raises(podsim.InputError, match=r"256 pairs of chips.*limit of 100.*smaller batch"):
        podsim.run(SCENARIO)
