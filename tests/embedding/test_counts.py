"""Drawn counts against drawing every id, and against formulas. benchmarks/embedding_counts.py times steps."""

import numpy as np
import pytest

import podsim
from podsim.workloads.embedding.ids.distributions import BagSizes, Popularity
from podsim.workloads.embedding.ids.generated import GeneratedLookups
from podsim.workloads.embedding.tables import RowSplit

SAMPLES, SEEDS = np.array([96, 0, 200, 64, 96, 96]), 100
CASES = {
    "uniform": (Popularity(5000, 0), BagSizes(8, 8), RowSplit(5000, 6, 2)),
    "few rows": (Popularity(30, 0), BagSizes(poisson=0.5), RowSplit(30, 4, 2)),
    "skewed": (Popularity(10**6, 1.05, 999_990), BagSizes(poisson=12), RowSplit(10**6, 6, 4)),
    "blocks": (Popularity(9000, 0.8, 4000), BagSizes(0, 20), RowSplit(9000, 3, 2, True, (500, 0, 8500))),
    "hashed": (Popularity(9000, 1.2, 5, hashed=True), BagSizes(1, 30), RowSplit(9000, 5, 2, True)),
    "whole": (Popularity(10**10, 1.5, 5, hashed=True), BagSizes(poisson=3), RowSplit(10**10, 1, 4)),
}


def counted(case, seed):
    """Every figure that one count gives, by name."""
    popularity, sizes, split = CASES[case]
    pairs = np.zeros((3, len(SAMPLES), split.shards))

    def on_pairs(senders, shards, counts):
        pairs[:, senders, shards] = counts

    counts = GeneratedLookups(sizes, popularity, SAMPLES, split.cores, [seed]).count(split, on_pairs)
    ids, unique, bags = pairs
    assert (np.minimum(ids, 1) <= np.minimum(unique, bags)).all() and (np.maximum(unique, bags) <= ids).all()
    assert (pairs.sum(axis=2) == counts.sent).all()
    assert [each.sum() for each in counts.received] == pairs.sum(axis=(1, 2)).tolist()
    return {"pairs": pairs.ravel(), "received": np.concatenate(counts.received), "rows": counts.rows}


@pytest.mark.parametrize("case", CASES)
def test_every_drawn_count_has_the_mean_and_spread_that_drawn_ids_give(case, monkeypatch):
    def over_seeds(draws_ids):
        monkeypatch.setattr(GeneratedLookups, "draws_ids", lambda self, split: draws_ids)
        found = [counted(case, seed + SEEDS * draws_ids) for seed in range(SEEDS)]
        return {key: np.array([each[key] for each in found]) for key in found[0]}

    counts, ids = over_seeds(False), over_seeds(True)
    for key, exact in ids.items():
        standard_error = np.sqrt((exact.var(axis=0) + counts[key].var(axis=0)) / SEEDS)
        assert (abs(counts[key].mean(axis=0) - exact.mean(axis=0)) <= 4.5 * standard_error).all()
        # A hundred seeds give a deviation to 7%, so the ratio of two has an error of 10%.
        varies = exact.std(axis=0) > 1
        np.testing.assert_allclose(counts[key].std(axis=0)[varies], exact.std(axis=0)[varies], rtol=0.45)
    assert counts["pairs"].std(axis=0).mean() == pytest.approx(ids["pairs"].std(axis=0).mean(), rel=0.06)


@pytest.mark.parametrize("case", CASES)
def test_the_planner_expects_the_mean_counts(case):
    popularity, sizes, split = CASES[case]
    expected = GeneratedLookups(sizes, popularity, SAMPLES, split.cores, [0]).expected(split)
    pairs = np.mean([counted(case, seed)["pairs"] for seed in range(30)], axis=0).reshape(3, len(SAMPLES), -1)
    np.testing.assert_allclose(expected.sent, pairs.sum(axis=2), rtol=0.1)
    np.testing.assert_allclose([each.sum() for each in expected.received], pairs.sum(axis=(1, 2)), rtol=0.03)


def step(topology, table, **settings):
    return podsim.run({"topology": topology, "program": {"embedding": {"tables": table} | settings}})


def test_400_million_unpooled_ids_return_a_vector_each():
    table = {"rows": 48 * 10**6, "dim": 64, "dtype": "bf16", "ids_per_sample": 2000, "pooled": False}
    result = step("v5p-4x4x6", table, batch=196_608, sharding="row_block", dedup=False, backward=False)
    returned = result.record("embedding").detail["vectors_returned_bytes"]
    assert returned == pytest.approx(196_608 * 2000 * 128 * 95 / 96, rel=1e-4)


def test_a_trillion_ids_are_deduplicated_as_the_occupancy_formula_says():
    rows, batch, length = 10**11, 10**9, 1000
    table = {"rows": rows, "dim": 1, "ids_per_sample": length, "sharding": "row"}
    result = step("2x4", table, batch=batch, backward=False)
    distinct_for_a_pair = rows / 8 * -np.expm1(-batch * length / 8 / rows)
    np.testing.assert_allclose(
        result.record("embedding vectors").arrays["matrix"], 4 * distinct_for_a_pair, rtol=1e-3
    )
    distinct_on_a_chip = rows / 8 * -np.expm1(-batch * length / rows)
    np.testing.assert_allclose(
        result.record("embedding").arrays["unique_ids_per_chip"], distinct_on_a_chip, rtol=1e-4
    )
