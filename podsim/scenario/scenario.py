"""A whole scenario: a topology, its logical axes, and what its chips run."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    Field,
    PlainValidator,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from podsim.arrays import Ints
from podsim.fabric import LINK_MODELS, LinkModel
from podsim.inputs.errors import InputError, at, brief
from podsim.inputs.schema import Model, Number, Whole, plain_word
from podsim.network import Topology
from podsim.network.placement.placing import Placement
from podsim.network.ranks import check_distinct
from podsim.scenario.generators import scripted
from podsim.scenario.jobs import Job, lower_jobs
from podsim.scenario.topology import TopologySpec
from podsim.simulation.jitter import Jitter
from podsim.simulation.runner import Script, Scripts
from podsim.steps.axes import AxesSpec, place_axes
from podsim.steps.base import Chips, ranks_of
from podsim.steps.context import Context
from podsim.steps.control import Steps, lower


class LinkModelChoice(Model):
    """A mapping with one key, which is the link model's name."""

    # This stands for it in the JSON Schema, where the names are filled in from the registry.


def _link_model(data: Any, info: ValidationInfo) -> Any:
    """A link model as users write it: a name, or a name with settings."""
    if isinstance(data, str):
        data = {data: {}}
    elif isinstance(data, Mapping) and isinstance(data.get("base"), str):
        # Setting a field of a model that was only named has made that name its `base`.
        changes = {plain_word(key): value for key, value in data.items() if key != "base"}
        data = {plain_word(data["base"]): {}} | changes
    if not isinstance(data, Mapping) or len(data) != 1:
        raise InputError(
            f"{brief(data)} is not a link model; name one, as in flow or {{packet: {{size: 1 KiB}}}}"
        )
    ((word, settings),) = data.items()
    name = LINK_MODELS.choose(word)
    with at(name):
        return {name: LINK_MODELS[name].parse(settings or {}, **(info.context or {}))}


LinkModelSpec = Annotated[Any, PlainValidator(_link_model, json_schema_input_type=str | LinkModelChoice)]
"""Once validated, {name: settings}."""


class JitterSpec(Model):
    """Random changes in the length of work. The scenario's `seed` fixes them."""

    compute: Annotated[Number, Field(ge=0, le=2)]
    """Each run of each piece of work, on each chip, is scaled by a lognormal of mean 1. This is the standard
    deviation of its logarithm, so 0.05 gives a spread of about 5%.
    """


def _or_function(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    return value if callable(value) else validate(value)


ProgramSpec = Annotated[Steps, WrapValidator(_or_function)]
"""Steps or, from Python, a generator function that takes a chip."""


class OwnProgram(Model):
    """What some chips run in place of the scenario's `program`."""

    chips: Chips
    """The chips that run it."""
    program: ProgramSpec
    """Their steps."""


class Scenario(Model):
    """A pod and what it runs."""

    description: str = ""
    """One line, for `podsim list`."""
    topology: TopologySpec
    """The pod: a name, a file or a mapping. From Python, also a NetworkX graph or a built topology, whose
    random faults stay as they were drawn."""
    axes: AxesSpec = Field(default_factory=dict)
    """Logical axes, for `over`. Each is a size, whole physical axes, or so many places on each physical axis.
    The sizes multiply to the number of chips or of devices, and -1 takes those that the others leave. An axis
    with a physical axis's name hides that one."""
    order: Chips | None = None
    """All the chips, filling the logical axes row by row, in place of the default placement."""
    seed: Whole = 0
    """For all that is random, such as faults and ids."""
    jitter: JitterSpec | None = None
    """Random variation in how long work takes."""
    link_model: LinkModelSpec = Field(default="flow", validate_default=True)
    """`flow` or `packet`, alone or as the key of a mapping of its settings."""
    program: ProgramSpec | None = None
    """The steps that every chip runs, in order. From Python, also a generator function."""
    programs: tuple[OwnProgram, ...] = ()
    """Other programs for some chips. Chips meet in the steps that they write alike. If one never comes, the
    run fails and names it."""
    jobs: tuple[Job, ...] = ()
    """In place of `program` and `axes`: programs that each have some chips, and share the links."""

    @model_validator(mode="after")
    def _has_program(self) -> Self:
        for key in ("program", "programs", "axes", "order") if self.jobs else ():
            if getattr(self, key):
                raise InputError("each of `jobs` has its own chips, axes and program; remove this", key)
        if self.program is None and not self.programs and not self.jobs:
            raise InputError("the key 'program' is missing; add a list of steps")
        if self.order and not self.axes:
            raise InputError("`order` fills the logical axes, and there are none; add `axes`", "order")
        return self

    @property
    def model(self) -> LinkModel:
        model: LinkModel = next(iter(self.link_model.values()))
        return model

    @property
    def seeded_jitter(self) -> Jitter | None:
        return Jitter(self.jitter.compute, self.seed) if self.jitter and self.jitter.compute else None

    def exactly(self) -> Self:
        """The same with a tolerance of 0."""
        if "flow" not in self.link_model:
            raise InputError(
                "only flows have an exact mode; remove this, or run without `exact`", "link_model"
            )
        return self.model_copy(update={"link_model": {"flow": LINK_MODELS["flow"].parse({"tolerance": 0})}})

    def place(self) -> Placement:
        """Build the topology, and place the logical axes on it."""
        with at("topology"):
            topology = self.topology.build(self.seed)
        with at("order"):
            order = self._order(topology)
        return place_axes(topology, self.axes, order)

    def context(self) -> Context:
        """What its steps are lowered for."""
        placement = self.place()
        if placement.topology.is_adaptive and not self.model.has_packets:
            remedy = "add `link_model: packet`"
            raise InputError(f"only packets can be routed adaptively; {remedy}", "topology", "routing")
        return Context(placement, self.seed, match_equal=bool(self.programs) or callable(self.program))

    def scripts(self, context: Context) -> Scripts:
        """What each chip runs."""
        if self.jobs:
            return Scripts(lower_jobs(self.jobs, context), {})
        own: dict[int, Script] = {}
        for index, entry in enumerate(self.programs):
            with at("programs", index, "chips"):
                ranks = ranks_of(entry.chips, context.topology)
                check_distinct(np.append(ranks, list(own)).astype(int))
            with at("programs", index, "program"):
                script = _script(entry.program, context.at("programs", index, "program"))
                own |= dict.fromkeys(ranks.tolist(), script)
        with at("program"):
            if self.program and len(own) == context.topology.chips:
                raise InputError("no chip runs this, as `programs` covers them all; remove it")
            return Scripts(_script(self.program or (), context.at("program")), own)

    def _order(self, topology: Topology) -> Ints | None:
        if self.order is None:
            return None
        ranks = ranks_of(self.order, topology)
        check_distinct(ranks)
        if len(ranks) != topology.chips:
            raise InputError(f"this lists {len(ranks)} chips; list all {topology.chips}")
        return ranks


def _script(program: Steps | Callable[..., Any], context: Context) -> Script:
    return scripted(program, context) if callable(program) else lower(program, context)
