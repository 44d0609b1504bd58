"""`sharding: auto` against every plan of a small model, and against evenly spread plans of a large one.

`python benchmarks/embedding_plans.py small 0 60` takes the random models with those seeds. So does `large`.
"""

import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations, product

import numpy as np
from measure import print_header, print_row

import podsim

SMALL_PODS = [
    "v4-2x1x1",
    "3",
    {"shape": "3", "chip": "v6e"},
    {"shape": "3", "wrap": False, "chip": "v5p"},
    "v4-2x2x1",
]
LARGE_PODS = [
    *("v4-4x4x4", "v6e-8x8", "v4-4x4x8", "v5p-4x4x8", "v6e-8x16", "v4-4x8x8", "v6e-16x16", "v5p-8x8x8"),
    *({"base": "v4-4x4x4", "wrap": False}, {"base": "v4-4x4x8", "wrap": False}, "v4-8x8x16"),
]


def pick(random: np.random.Generator, *options):
    return options[random.integers(len(options))]


def random_table(random: np.random.Generator) -> dict:
    """Most are too large to replicate, which would make the comparison easy."""
    return {
        "rows": int(10 ** random.uniform(pick(random, 2, 6, 6), 7.3)),
        "dim": pick(random, 16, 32, 64, 128, 128, 256),
        "ids_per_sample": pick(random, 1, 2, 4, {"mean": 8}, 16, {"mean": 30}, 100),
        "ids": {"zipf": pick(random, 0, 0, 0.8, 1.05, 1.3)},
    }


def random_step(random: np.random.Generator, tables: list[dict], batch: int) -> dict:
    options = {"dedup": pick(random, True, True, False), "backward": pick(random, True, True, False)}
    return {"tables": tables, "batch": batch, **options}


def every_cut(spec: dict, chips: int) -> Iterator[dict]:
    """Each sharding and place of pooling, on each set of chips."""
    yield spec | {"sharding": "replicated"}
    for count, pool_at in product(range(1, chips + 1), ("owner", "sender")):
        shardings = ["column", "row", "row_block"] if count > 1 else ["table"]
        for sharding, owners in product(shardings, combinations(range(chips), count)):
            yield spec | {"sharding": sharding, "chips": list(owners), "pool_at": pool_at}


def evenly_spread(specs: list[dict], chips: int) -> Iterator[list[dict]]:
    """All tables have the same number of shards. They are dealt to chips that are an even stride apart."""
    fair = max(1, chips // len(specs))
    for count in {min(chips, max(1, each)) for each in (1, fair // 4, fair // 2, fair, 2 * fair, chips)}:
        stride = max(1, chips / (count * len(specs)))
        slots = (np.arange(count * len(specs)) * stride).astype(int) % chips
        owners = slots.reshape(count, -1).T if count <= fair else slots.reshape(-1, count)
        for sharding, pool_at in product(("column", "row") if count > 1 else ("table",), ("owner", "sender")):
            cut = {"sharding": sharding, "pool_at": pool_at}
            if sharding == "row" or (count <= 2 * fair and pool_at == "owner"):
                yield [spec | cut | {"chips": own.tolist()} for spec, own in zip(specs, owners, strict=True)]


def small(random: np.random.Generator) -> tuple:
    pod = pick(random, *SMALL_PODS)
    chips = podsim.make_topology(pod).chips
    specs = [random_table(random) for _ in range(3 if chips == 2 else 2)]
    plans = product(*(every_cut(spec, chips) for spec in specs))
    return pod, random_step(random, specs, int(2 ** random.uniform(10, 17))), map(list, plans)


def large(random: np.random.Generator) -> tuple:
    pod, count = pick(random, *LARGE_PODS), pick(random, 4, 8, 10, 16, 26, 32, 50)
    specs = pick(random, [random_table(random)] * count, [random_table(random) for _ in range(count)])
    chips = podsim.make_topology(pod).chips
    return pod, random_step(random, specs, chips * pick(random, 16, 64, 256)), evenly_spread(specs, chips)


def seconds(pod: str | dict, step: dict) -> float:
    with suppress(podsim.InputError):  # It does not fit, or has too few columns.
        return podsim.run({"topology": pod, "program": {"embedding": step}}).time
    return np.inf


if __name__ == "__main__":
    models = {"small": small, "large": large}[sys.argv[1]]
    print_header("Seed", "Pod", "`auto`", "The best other plan", "Ratio")
    for seed in range(*map(int, sys.argv[2:4])):
        pod, step, plans = models(np.random.default_rng(seed))
        auto, best = seconds(pod, step), min(seconds(pod, step | {"tables": plan}) for plan in plans)
        print_row(seed, pod, f"{auto:.4g} s", f"{best:.4g} s", f"{auto / best:.3f}")
