"""Real tables, sharded and looked up message by message, against NumPy on the whole table."""

from collections import Counter

import numpy as np
import pytest

import podsim
from podsim.workloads.embedding.readers.arrays import listed_ids
from podsim.workloads.embedding.replay import replay
from podsim.workloads.embedding.tables import EmbeddingTable, ShardedTable

CHIPS = 6
OWNERS = {
    "row": [0, 1, 2, 3, 4, 5],
    "row_block": [5, 1, 0, 3],
    "column": [4, 0, 2],
    "table": [3],
    "replicated": [0, 1, 2, 3, 4, 5],
}


def random_batch(seed):
    """Ragged and skewed, with empty samples, and chips that have no samples."""
    random = np.random.default_rng(seed)
    rows, samples = (
        int(random.choice([3, 17, 60])),
        random.integers(0, 7, CHIPS) + np.eye(CHIPS, dtype=int)[0],
    )
    bags = [
        (rows * random.random(random.integers(7)) ** 2).astype(int).tolist() for _ in range(samples.sum())
    ]
    return rows, samples, bags, random


def simulate(table, samples, topology="2x3", **step):
    step |= {"batch": samples.tolist(), "tables": [table]}
    return podsim.run({"topology": topology, "program": [{"embedding": step}]})


@pytest.mark.parametrize("dedup", [True, False])
@pytest.mark.parametrize("pool_at", ["owner", "sender", None])
@pytest.mark.parametrize("sharding", OWNERS)
def test_sharded_lookups_equal_unsharded_and_move_the_simulated_bytes(sharding, pool_at, dedup):
    for seed in range(4):
        rows, samples, bags, random = random_batch(seed)
        weights = random.normal(size=(rows, 7))
        looked_up = bags if pool_at else [[row] for bag in bags for row in bag]
        uses = np.array([np.bincount(np.array(bag, int), minlength=rows) for bag in looked_up])
        upstream = random.normal(size=(len(uses), 7))

        topology, cores = ({"shape": "2x3", "chip": "v4"}, 4) if seed % 2 else ("2x3", 1)
        owners = np.array(OWNERS[sharding])
        layout = ShardedTable(
            EmbeddingTable("t", rows, 7, 2, bool(pool_at)), sharding, owners, pool_at, cores
        )
        done = replay(layout, weights, listed_ids(bags), samples, upstream, dedup)
        np.testing.assert_allclose(done.outputs, uses @ weights, atol=1e-12)
        np.testing.assert_allclose(done.gradient, uses.T @ upstream, atol=1e-12)

        table = {"rows": rows, "dim": 7, "dtype": "bf16", "ids": bags, "pooled": bool(pool_at)}
        if sharding != "replicated":
            table |= {"chips": OWNERS[sharding], "pool_at": pool_at}
        result = simulate(table, samples, topology, sharding=sharding, dedup=dedup)
        for phase, matrix in zip(["ids", "vectors", "gradients"], done[2:], strict=True):
            np.testing.assert_array_equal(result.record(f"embedding {phase}").arrays["matrix"], matrix)


@pytest.mark.parametrize("pool_at", ["owner", "sender"])
@pytest.mark.parametrize(
    ("sharding", "sizes"), [("column", (4, 1, 1, 1)), ("row_block", (2, 0, 40, 18)), ("row", ())]
)
def test_so_they_do_with_uneven_shards_and_several_on_one_chip(sharding, sizes, pool_at):
    random, samples, owners = np.random.default_rng(0), np.array([3, 0, 5, 1, 4, 2]), [4, 1, 4, 4]
    ids, weights, upstream = (
        random.integers(60, size=(15, 6)),
        random.normal(size=(60, 7)),
        random.normal(size=(15, 7)),
    )
    sharded = ShardedTable(EmbeddingTable("t", 60, 7), sharding, np.array(owners), pool_at, 4, sizes)
    done = replay(sharded, weights, listed_ids(ids), samples, upstream, dedup=True)
    np.testing.assert_allclose(done.outputs, weights[ids].sum(axis=1), atol=1e-12)

    table = {
        "rows": 60,
        "dim": 7,
        "ids": ids,
        "chips": owners,
        "shard_sizes": sizes or None,
        "pool_at": pool_at,
    }
    result = simulate(table, samples, {"shape": "2x3", "chip": "v4"}, sharding=sharding)
    for phase, matrix in zip(["ids", "vectors", "gradients"], done[2:], strict=True):
        np.testing.assert_array_equal(result.record(f"embedding {phase}").arrays["matrix"], matrix)
    second = {"column": 60 * 1, "row_block": 0, "row": 16 * 7}[sharding] * 4
    stored = result.record("embedding").arrays["hbm_bytes_per_chip"]
    assert stored.tolist() == [0, second, 0, 0, 60 * 7 * 4 - second, 0]


@pytest.mark.parametrize(("topology", "chips", "cores"), [("v5p-8", 4, 4), ("v6e-2x4", 8, 2)])
def test_row_shards_are_where_jax_puts_them(topology, chips, cores):
    """`shard_emb_table` of jax-tpu-embedding reads a table's rows as [row on its core, chip, core]."""
    rows = np.arange(5 * chips * cores)
    held = rows.reshape(-1, chips, cores)
    table = {"rows": len(rows), "dim": 8, "ids": rows.repeat(rows**2 % 31), "sharding": "row"}
    arrays = (
        podsim.run({"topology": topology, "program": {"embedding": {"tables": table}}})
        .record("embedding")
        .arrays
    )
    assert arrays["ids_per_chip"].tolist() == (held**2 % 31).sum(axis=(0, 2)).tolist()


@pytest.mark.parametrize(("placement", "ids"), [("sparsecore", [16, 0, 0, 0]), ("tensorcore", [4, 4, 4, 4])])
def test_neighbouring_rows_share_a_chip_only_on_sparsecores(placement, ids):
    step = {
        "tables": {"rows": 32, "dim": 128, "ids": [0, 1, 2, 3] * 4},
        "sharding": "row",
        "placement": placement,
    }
    result = podsim.run({"topology": "v5p-8", "program": {"embedding": step}})
    assert result.record("embedding").arrays["ids_per_chip"].tolist() == ids


@pytest.mark.parametrize("seed", range(8))
def test_partition_limits_are_the_most_that_one_core_asks_of_another(seed):
    rows, samples, bags, _ = random_batch(seed)
    asked = Counter()
    for chip, own in enumerate(np.split(np.arange(len(bags)), np.cumsum(samples)[:-1])):
        for core, part in enumerate(np.array_split(own, 4)):
            asked.update((chip, core, row) for sample in part for row in bags[sample])
    ids, unique = Counter(), Counter()
    for (chip, core, row), times in asked.items():
        ids[chip, core, row % (4 * CHIPS)] += times
        unique[chip, core, row % (4 * CHIPS)] += 1

    table = {"rows": rows, "dim": 8, "ids": bags, "sharding": "row"}
    detail = simulate(table, samples, {"shape": "2x3", "chip": "v4"}).record("embedding").detail
    assert detail["max_ids_per_partition"] == max(ids.values())
    assert detail["max_unique_ids_per_partition"] == max(unique.values())


@pytest.mark.parametrize(("shape", "length", "limits"), [("2x2x1", 4, (31, 11)), ("2x2x2", 10, (21, 17))])
def test_partition_limits_equal_those_of_jax(shape, length, limits):
    """The limits are what `preprocess_sparse_dense_matmul_input` of jax-tpu-embedding 0.1.0 reports."""
    place = np.arange(length)
    ids = 400 * place + np.arange(512)[:, None] ** 2 % (5 + 39 * place)
    step = {"tables": {"rows": 4096, "dim": 8, "ids": ids, "sharding": "row"}}
    detail = (
        podsim.run({"topology": f"v5p-{shape}", "program": {"embedding": step}}).record("embedding").detail
    )
    assert (detail["max_ids_per_partition"], detail["max_unique_ids_per_partition"]) == limits


@pytest.mark.parametrize("sharding", OWNERS)
def test_what_dedup_saved_is_the_difference_from_a_run_without(sharding):
    rows, samples, bags, _ = random_batch(1)
    table = {"rows": rows, "dim": 8, "ids": bags, "sharding": sharding}
    on, off = (simulate(table, samples, dedup=dedup).record("embedding").detail for dedup in (True, False))
    for what, key in {"ids": "ids_sent", "reads": "rows_read", "vectors": "vectors_returned"}.items():
        assert on[f"dedup_saved_{what}_bytes"] == off[f"{key}_bytes"] - on[f"{key}_bytes"]
    assert on["dedup_saved_reads_bytes"] > 0
