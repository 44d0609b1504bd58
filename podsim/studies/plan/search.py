"""A best-first search for the fastest layouts of one step."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from itertools import count
from typing import Any, NamedTuple

from podsim.api import run
from podsim.chip import Chip
from podsim.inputs.errors import InputError, at
from podsim.network import Torus
from podsim.network.topology import MAX_CHIPS
from podsim.program import Program
from podsim.scenario.topology import TopologySpec
from podsim.steps.base import STEPS
from podsim.studies.plan import space
from podsim.studies.plan.choice import Choice
from podsim.studies.plan.options import Option, ServingOptions, TrainingOptions
from podsim.studies.plan.sites import Site, Sites
from podsim.studies.stored import self_contained
from podsim.workloads.transformer.layout import Layout
from podsim.workloads.transformer.model_step import check_tokens
from podsim.workloads.transformer.serving.steps import Serving
from podsim.workloads.transformer.training.step import Transformer

TOLERANCE = 0.005  # A candidate is simulated only if its bound leaves room to win by this share.
TRIES = 3  # The most that are simulated for one layout.
# For each choice asked for, candidates are simulated until their chips add up to a budget, within limits.
FEWEST_EACH, MOST_EACH, TORUS_CHIPS = 3, 16, 4096
FEWEST_EACH_ON_GRAPH, GRAPH_CHIPS = 2, 256  # Only a torus folds, so other networks are slower to simulate.
PIPELINE_DOUBT = 1.05  # Its bound leaves out that stages wait for each other's heavier layers.
SITES_CHIPS = 2**21  # The layouts whose sites are remembered have so many chips in all.
FATES = ("too_large", "pruned", "untried", "simulated")


class Pod:
    """Some chips, and every way in which they can be sliced."""

    def __init__(self, chip: Any, chips: int) -> None:
        with at("chip"):
            self.chip = Chip.parse(chip)
        if not isinstance(chips, int) or not 1 <= chips <= MAX_CHIPS:
            raise InputError(f"cannot plan for {chips!r} chips; give 1 to {MAX_CHIPS:,}")
        if chips > 1 and not (self.chip.ici or self.chip.host.network):
            raise InputError(
                f"the {self.chip.name} chip has no links; give it `ici`, or plan for 1 chip", "chip"
            )
        specs = [{"chip": self_contained(chip, self.chip), **each} for each in space.slices(self.chip, chips)]
        self.topologies = [(spec, TopologySpec.parse(spec).build()) for spec in specs]
        self.chips, self.devices = chips, chips * self.chip.devices
        # Each holds arrays over all the chips, and a large search has thousands of layouts.
        self.sites = lru_cache(SITES_CHIPS // chips)(partial(Sites, self.topologies))

    @property
    def budget(self) -> int:
        """How many candidates may be simulated for each choice asked for."""
        if isinstance(self.topologies[0][1], Torus):
            return max(FEWEST_EACH, min(MOST_EACH, TORUS_CHIPS // self.chips))
        return max(FEWEST_EACH_ON_GRAPH, min(MOST_EACH, GRAPH_CHIPS // self.chips))


class Candidate(NamedTuple):
    """A layout, which gains an `option`, a `program` and a `site` in turn. None of those beats `bound`."""

    bound: float
    guess: float
    layout: Layout
    option: Option | None = None
    program: Program = ()
    site: Site | None = None

    @property
    def effort(self) -> int:
        """Its share of the budget. A pipeline's ticks and its distinct chips both grow with its stages."""
        chunks = self.layout.pipeline * (2 if self.option and self.option.changes.get("schedule") else 1)
        return max(1, chunks * self.layout.pipeline // 8)


class _Leaders:
    """The best choice so far of each of the `top` fastest layouts, fastest first."""

    def __init__(self, top: int) -> None:
        self.top = top
        self.choices: dict[Layout, Choice] = {}

    def time_to_beat(self, layout: Layout) -> float:
        if layout in self.choices:
            return self.choices[layout].time
        return max(each.time for each in self.choices.values()) if len(self.choices) == self.top else math.inf

    def offer(self, layout: Layout, choice: Choice) -> None:
        if choice.time < self.time_to_beat(layout):
            ranked = sorted((self.choices | {layout: choice}).items(), key=lambda item: item[1].time)
            self.choices = dict(ranked[: self.top])


class Search:
    """The candidates for one step of the kind `kind`, whose keys are `given`."""

    def __init__(self, pod: Pod, kind: str, given: Mapping[str, Any]) -> None:
        self.pod, self.kind = pod, kind
        step = STEPS[kind].parse(given)
        assert isinstance(step, Transformer | Serving)
        check_tokens(step.batch * (step.sequence_length if isinstance(step, Transformer) else step.queries))
        with at("dtype"):
            pod.chip.peak(step.dtype)
        self.options = (
            TrainingOptions(step, pod.chip, pod.topologies[0][1])
            if isinstance(step, Transformer)
            else ServingOptions(step, pod.chip)
        )
        # A scenario must run from any folder, so it holds what files held.
        self.settings = {**given, "model": self_contained(given["model"], step.model)}
        if step.routing and step.routing.counts is not None:
            self.settings["routing"] = {
                "counts": [list(each.shares) for each in self.options.blocks if each.shares]
            }
        self.counts = dict.fromkeys(FATES, 0)
        self.least_memory = math.inf

    def best(self, top: int, on_progress: Callable[[float], None]) -> list[Choice]:
        """The `top` fastest, each with another layout. The most promising candidate is always taken next."""
        budget, spent = top * self.pod.budget, 0
        tries, order = Counter[Layout](), count()
        queue = sorted((each.guess, next(order), each) for each in self.layouts())
        leaders = _Leaders(top)
        while queue:
            *_, candidate = heapq.heappop(queue)
            layout = candidate.layout
            if candidate.bound * (1 + TOLERANCE) >= leaders.time_to_beat(layout):
                self.counts["pruned"] += 1
            elif tries[layout] == TRIES or (leaders.choices and spent + candidate.effort > budget):
                self.counts["untried"] += 1
            elif candidate.site is None:
                for each in self.refined(candidate):
                    heapq.heappush(queue, (each.guess, next(order), each))
            else:
                self.counts["simulated"] += 1
                tries[layout] += 1
                spent += candidate.effort
                leaders.offer(layout, self.simulate(candidate))
                on_progress(min(1.0, spent / budget))
        return list(leaders.choices.values())

    def layouts(self) -> list[Candidate]:
        floors = {layout: self.options.floor(layout) for layout in self.options.layouts(self.pod.devices)}
        return [Candidate(floor, floor, layout) for layout, floor in floors.items()]

    def refined(self, candidate: Candidate) -> Iterator[Candidate]:
        """A layout with each of its options that fit, an option with its program, or that at each site."""
        sites = self.pod.sites(candidate.layout)
        if candidate.program:
            for bound, guess, site in sites.times(candidate.program):
                doubt = PIPELINE_DOUBT if candidate.layout.pipeline > 1 else 1
                yield candidate._replace(bound=bound, guess=guess * doubt, program=(), site=site)
        elif candidate.option:
            program = candidate.option.lower(sites.mesh)
            bound = max(candidate.bound, sites.least(program))
            yield candidate._replace(bound=bound, guess=bound, program=program)
        else:
            yield from self._with_options(candidate)

    def _with_options(self, candidate: Candidate) -> Iterator[Candidate]:
        for option in self.options.options(candidate.layout):
            self.least_memory = min(self.least_memory, option.needed)
            if option.needed > self.pod.chip.device.hbm.capacity:
                self.counts["too_large"] += 1
            else:
                yield Candidate(option.floor, option.floor, candidate.layout, option)

    def simulate(self, candidate: Candidate) -> Choice:
        assert candidate.option and candidate.site
        step = self.settings | candidate.option.changes
        if not candidate.layout.splits_multiplies:
            step.pop("collective_matmul", None)
        scenario = {
            "topology": candidate.site.spec,
            "axes": candidate.site.axes,
            "program": [{self.kind: step}],
        }
        return Choice.of(scenario, run(scenario))
