"""Seeded random pods, groups, sizes and faults for collectives."""

import numpy as np

KINDS = ["all_gather", "reduce_scatter", "all_reduce"]


def random_pod(random, most_chips):
    while not 4 <= (shape := random.integers(1, 7, 3)).prod() <= most_chips or (shape > 1).sum() < 2:
        pass
    chip = random.choice([None, None, None, "v4", "v5e", "v5p", "v7x"])
    slices = 2 if shape.prod() <= 16 and random.random() < 0.2 else 1
    return {"shape": shape.tolist(), "wrap": bool(random.integers(2)), "chip": chip, "slices": slices}


def random_step(random, pod):
    """Over scattered chips, some axes, or the whole pod."""
    chips = pod["slices"] * np.prod(pod["shape"])
    axes = [axis for axis, side in zip("xyz", pod["shape"], strict=True) if side > 1]
    groups = [
        {"chips": random.permutation(chips)[: random.integers(2, chips + 1)].tolist()},
        {"over": random.permutation(axes)[: random.integers(1, len(axes) + 1)].tolist()},
        {},
    ]
    return str(random.choice(KINDS)), {"size": int(10 ** random.uniform(2, 9)), **random.choice(groups)}


def random_faults(random):
    """One dead cable cuts no pod of two axes in two."""
    dead, slow = {"random_links": 1}, {"random_links": 1, "speed": float(random.choice([0.1, 0.5, 0.9]))}
    return [[dead], [slow], [dead, slow]][random.integers(3)]
