"""`sharding: auto` against other plans, by simulated time. benchmarks/embedding_plans.py tries many more.

Run this file with a first and a last seed to try more cases: `python tests/embedding/test_auto.py 0 2000`.
"""

import sys
from contextlib import suppress
from itertools import product

import numpy as np
import pytest

import podsim
from podsim.workloads.embedding.planner import choice, links

SHARDINGS = ("row", "row_block", "column", "table", "replicated")
PODS = [
    *("v4-2x1x1", "v4-2x2x1", "v4-2x2x2", "v5p-2x2x4", "v4-4x4x4", "v6e-4x4", "v6e-4x8"),
    {"base": "v5p-2x2x1", "slices": 2},
    {"base": "v4-2x2x2", "faults": [{"chip": 0, "speed": 0.3}]},
    {"base": "v6e-4x4", "faults": [{"link": [0, 1], "speed": 0.2}]},
]


def pick(random, *options):
    return options[random.integers(len(options))]


def random_table(random):
    table = {
        "rows": int(10 ** random.uniform(0.3, 8)),
        "dim": pick(random, 1, 8, 32, 100, 128, 256),
        "dtype": pick(random, "fp32", "bf16"),
        "ids_per_sample": pick(random, 1, 1, 3, 20, 60, [0, 8], {"mean": 2.5}),
        "ids": {"zipf": pick(random, 0, 0, 0.8, 1.05, 1.3, 2.5)},
    }
    return table | pick(
        random, {}, {}, {}, {}, {"pooled": False}, {"pool_at": "owner"}, {"pool_at": "sender"}
    )


def random_case(seed, pods=PODS):
    random = np.random.default_rng(seed)
    count = pick(random, 1, 2, 3, 5, 8, 13, 26)
    alike, mixed = [random_table(random) | {"count": count}], [random_table(random) for _ in range(count)]
    step = {
        "tables": pick(random, alike, mixed, mixed),
        "batch": int(2 ** random.uniform(5, 14)),
        "placement": pick(random, "sparsecore", "tensorcore", "host"),
        "dedup": pick(random, True, True, False),
    }
    step |= pick(random, {"backward": False}, {}, {"optimizer": "adagrad"}, {"optimizer": "adam"})
    dense = {"features": 13, "bottom": [256, 64], "top": [512, 1], "pipelined": pick(random, True, False)}
    return pick(random, *pods), step | pick(random, {}, {}, {"dense": dense})


def run(topology, step, sharding):
    return podsim.run({"topology": topology, "program": {"embedding": step | {"sharding": sharding}}})


def over_best_single(topology, step):
    """The time of `auto` over that of the fastest sharding that fits."""
    times = []
    for sharding in SHARDINGS:
        with suppress(podsim.InputError):
            times.append(run(topology, step, sharding).time)
    return run(topology, step, "auto").time / min(times) if times else 1


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.thorough(every=4)
def test_auto_is_within_3_percent_of_the_best_single_sharding(seed):
    assert over_best_single(*random_case(seed)) <= 1.03


TURNS = pytest.mark.xfail(
    strict=True, reason="5% slow: only a simulation shows whose turn comes first on a core"
)


@pytest.mark.parametrize("seed", [40, 41, pytest.param(42, marks=TURNS), *range(43, 50)])
@pytest.mark.thorough(every=2)
def test_so_it_is_when_plans_are_weighed_as_on_a_large_pod(seed, monkeypatch):
    monkeypatch.setattr(choice, "BUDGET", 0)
    monkeypatch.setattr(links, "MOST_LOADS", 10_000)
    assert over_best_single(*random_case(seed, ["v4-4x4x4", "v6e-8x8"])) <= 1.03


@pytest.mark.parametrize("placement", ["sparsecore", "tensorcore", "host"])
@pytest.mark.thorough(every=3)
def test_so_it_is_with_nearly_as_many_equal_tables_as_chips(placement):
    tables = {"count": 25, "rows": 2 * 10**7, "dim": 128, "ids_per_sample": {"mean": 10}}
    step = {"tables": tables, "batch": 4096, "ids": {"zipf": 1.05}, "placement": placement}
    assert over_best_single("v4-2x4x4", step) <= 1.03


def test_so_it_is_when_each_chip_asks_only_for_a_block_of_its_own():
    ids = np.arange(16 * 4096).reshape(-1, 4) * 1000
    step = {"tables": {"rows": 16 * 4096 * 1000, "dim": 64, "ids": ids}}
    assert run("v4-2x2x4", step, "auto").totals()["link_bytes"] == 0
    assert over_best_single("v4-2x2x4", step) <= 1.03


def test_so_it_is_when_the_best_fills_a_chip():
    step = {
        "tables": {"rows": 60 * 10**6, "dim": 128, "ids_per_sample": 20},
        "batch": 4096,
        "backward": False,
    }
    assert run("v4-2x2x2", step, "auto").record("embedding").detail["max_hbm_share"] > 0.8
    assert over_best_single("v4-2x2x2", step) <= 1.03


@pytest.mark.parametrize("padded", [False, True])
def test_auto_is_within_3_percent_of_every_plan_of_a_small_model(padded):
    specs = [
        {"rows": 10**6, "dim": 128, "ids_per_sample": 20},
        {"rows": 10**5, "dim": 64, "ids_per_sample": 2, "ids": {"zipf": 1.2}},
    ]
    places = [("table", [0]), ("table", [1]), *((each, [0, 1]) for each in ("column", "row", "row_block"))]
    cuts = [{"sharding": "replicated"}] + [
        {"sharding": sharding, "chips": chips, "pool_at": pool_at}
        for (sharding, chips), pool_at in product(places, ("owner", "sender"))
    ]
    step = {"batch": 4096, "padded": padded}
    plans = ([spec | cut for spec, cut in zip(specs, pair, strict=True)] for pair in product(cuts, repeat=2))
    best = min(run("v4-2x1x1", step | {"tables": plan}, None).time for plan in plans)
    assert run("v4-2x1x1", step | {"tables": specs}, "auto").time <= 1.03 * best


@pytest.mark.parametrize(("topology", "chips"), [("v4-4x4x8", 128), ("v6e-8x8", 64)])
def test_auto_is_within_3_percent_of_column_shards_spread_over_every_chip(topology, chips):
    table = {"rows": 10**7, "dim": 128, "ids_per_sample": {"mean": 16}}
    spread = [table | {"chips": list(range(first, chips, 16))} for first in range(16)]
    by_hand = run(topology, {"batch": 8192, "tables": spread}, "column")
    assert run(topology, {"batch": 8192, "tables": [table] * 16}, "auto").time <= 1.03 * by_hand.time


def test_auto_gives_a_whole_table_the_middle_of_a_line():
    line = {"shape": "3", "wrap": False, "chip": "v5p"}
    heavy = {"rows": 10**7, "dim": 64, "ids_per_sample": {"mean": 8}, "ids": {"zipf": 1.05}}
    light = {"rows": 193, "dim": 32, "ids_per_sample": 4, "ids": {"zipf": 0.8}}
    placed = [heavy | {"sharding": "table", "chips": 1}, light | {"sharding": "row", "chips": [0, 2]}]
    by_hand = run(line, {"batch": 1275, "tables": placed}, None)
    assert run(line, {"batch": 1275, "tables": [heavy, light]}, "auto").time <= 1.03 * by_hand.time


def test_a_tables_own_sharding_holds_under_every_candidate():
    tables = [{"rows": 10**6, "dim": 64, "sharding": "table"}, {"rows": 10**6, "dim": 64, "count": 3}]
    step = {"tables": tables, "batch": 4096}
    plan = run("v4-2x2x2", step, "auto").record("embedding").tables["plan"]
    assert (plan[0]["sharding"], plan[0]["why"]) == ("table", "as given")
    assert over_best_single("v4-2x2x2", step) <= 1.03


def test_a_trial_gives_the_time_of_that_sharding():
    step = {"tables": {"rows": 10**6, "dim": 64, "count": 5}, "batch": 2048}
    result = run("v4-2x2x2", step, "auto")
    tried = [row for row in result.record("embedding").tables["candidates"] if row["simulated_s"]]
    assert result.time == min(row["simulated_s"] for row in tried)
    assert all(row["lower_bound_s"] <= row["simulated_s"] for row in tried)
    single = next(row for row in tried if row["plan"] in SHARDINGS)
    assert single["simulated_s"] == run("v4-2x2x2", step, single["plan"]).time


if __name__ == "__main__":
    ratios = {seed: over_best_single(*random_case(seed)) for seed in range(*map(int, sys.argv[1:3]))}
    worst = max(ratios, key=ratios.get)
    print(f"median {np.median(list(ratios.values())):.3f}, worst {ratios[worst]:.3f} with seed {worst}")
