"""Seeded programs round a dense all-to-all, and how far their default answers are from the exact solver's."""

from typing import NamedTuple

import numpy as np

import podsim
from podsim.network.faults.cables import all_cables

PODS = [
    {"shape": "4x4x4"},
    {"shape": "8x8", "wrap": False},
    {"shape": "7x9"},
    {"shape": "3x4x5", "wrap": False},
    {"shape": "4x8", "twist": True},
    {"shape": "40"},
    {"base": "v5e-4x8", "slices": 2},
    {"base": "v5p-4x4x4"},
    {"base": "v8i-64"},
    {"base": "dragonfly-72"},
    {"base": "v6e-8x8"},
]
MATRICES = ["scattered", "hot targets", "hot sources", "very hot", "lognormal", "tail", "sparse", "small"]
BESIDE = ["nothing", "sends", "permutes", "all-reduces", "all-to-all", "kernel", "sends"]
AFTER = ["nothing", "compute", "all-reduce", "all-to-all"]


def matrix(kind, chips, random):
    def heat(power):
        weights = random.permutation(np.arange(1, chips + 1) ** -power)
        return weights / weights.mean()

    shape, by_chip = (chips, chips), random.lognormal(0, 0.5, (2, chips))
    draw = {
        "scattered": lambda: 102_400 * random.integers(1, 128, shape),
        "hot targets": lambda: 51_200 * random.poisson(200 * heat(0.6), shape),
        "hot sources": lambda: 512_000 * random.poisson(20 * heat(0.6)[:, None], shape),
        "very hot": lambda: 5_120_000 * random.poisson(3 * heat(1.05), shape),
        "lognormal": lambda: 6e6 * np.outer(*by_chip) * random.lognormal(0, 0.3, shape),
        "tail": lambda: 1e6 * random.lognormal(0, 1.5, shape),
        "sparse": lambda: 1e6 * 100 ** random.random(shape) * (random.random(shape) < 20 / chips),
        "small": lambda: random.integers(1, 40_000, shape),
    }
    return draw[kind]().astype(int)


class Program:
    """Late chips, an all-to-all with something beside it, and then one more step. A cable may be bad."""

    def __init__(self, seed, pods=PODS):
        self.random = random = np.random.default_rng(seed)
        self.spec = dict(pods[seed % len(pods)])
        self.pod = podsim.make_topology(self.spec)
        self.kind, self.beside, self.after = (self.pick(each) for each in (MATRICES, BESIDE, AFTER))
        if random.random() < 0.4:
            cable = [self.pod.wiring.node(node) for node in self.pick(all_cables(self.pod).tolist())]
            is_only_way = len(self.pod.wiring.neighbours(0)) == 1
            self.spec["faults"] = [{"link": cable, "speed": self.pick([0.1, 0.5, *[0] * (not is_only_way)])}]
            if hasattr(self.pod, "wrap"):
                self.spec["routing"] = self.pick(["balanced", "dimension_order"])
        self.sizes = matrix(self.kind, self.pod.chips, random)
        self.usual = int(self.sizes[self.sizes > 0].mean())
        exchange = {"all_to_all": {"matrix": self.sizes, "name": "exchange"}}
        self.time = podsim.run({"topology": self.spec, "program": [exchange]}).bound
        middle = {"parallel": [exchange, *beside]} if (beside := self._beside()) else exchange
        self.scenario = {"topology": self.spec, "program": [*self._late(), middle, *self._after()]}

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def _compute(self, share, chip):
        return {"compute": {"time": share * self.time + 1e-9, "chips": [int(chip)]}}

    def _late(self):
        chips = self.random.choice(self.pod.chips, self.pick([0, 0, 1, 5, self.pod.chips]), replace=False)
        spread = self.pick([0.05, 0.5, 2])
        return [self._compute(spread * self.random.random(), chip) for chip in chips]

    def _send(self, index):
        source, target = self.random.choice(self.pod.chips, 2, replace=False).tolist()
        near = self.pod.wiring.neighbours(source)[0]
        size = 1 + int(self.usual * 10 ** self.random.uniform(-2, 0.7))
        target = near if index % 2 and near < self.pod.chips else target
        step = {"send": {"from": source, "to": target, "size": size, "name": f"beside {index}"}}
        return [self._compute(0.9 * self.random.random(), source), step]

    def _beside(self):
        def several(count, kind, **settings):
            return [[{kind: settings | {"name": f"beside {index}"}} for index in range(count)]]

        match self.beside:
            case "sends":
                return [self._send(index) for index in range(8)]
            case "permutes":
                return several(6, "permute", size=1 + self.usual // 10, over=next(iter(self.pod.slice_axes)))
            case "all-reduces":
                return several(2, "all_reduce", size=64 + int(self.usual * self.pick([0.1, 3])))
            case "all-to-all":
                sizes = matrix("lognormal", self.pod.chips, self.random) * self.pick([0.01, 0.5])
                (steps,) = several(1, "all_to_all", matrix=(sizes * self.usual / 8e6).astype(int))
                return [[{"compute": {"time": 0.3 * self.time}}, *steps]]
            case "kernel" if self.pod.chip:
                return several(1, "hbm_copy", size=1 + int(self.time * self.pod.chip.hbm.rate / 3))
        return []

    def _after(self):
        return {
            "nothing": [],
            "compute": [self._compute(1, self.random.integers(self.pod.chips))],
            "all-reduce": [{"all_reduce": {"size": self.usual * self.pod.chips}}],
            "all-to-all": [{"all_to_all": {"matrix": self.sizes.T.copy()}}],
        }[self.after]


class Errors(NamedTuple):
    """Each is the size of a difference, as a share."""

    time: float
    chips: np.ndarray
    link_use: float
    """The most in any link's use in a tenth of the run."""
    beside: np.ndarray
    """For each operation beside the exchange, that of its own time,"""
    beside_of_exchange: np.ndarray
    """and the same difference as a share of the exchange's time."""


def errors(result, exact):
    found, wanted = (each.ops.set_index("name").time_s for each in (result, exact))
    names = [name for name in wanted.index if name.startswith("beside")]
    beside = (found[names] - wanted[names]).abs()
    return Errors(
        time=abs(result.time / exact.time - 1),
        chips=(result.chips.end_s / exact.chips.end_s - 1).abs().dropna().to_numpy(),
        link_use=np.abs(result.utilisation(10).to_numpy() - exact.utilisation(10).to_numpy()).max(),
        beside=(beside / wanted[names]).to_numpy(),
        beside_of_exchange=(beside / wanted.get("exchange", np.nan)).to_numpy(),
    )
