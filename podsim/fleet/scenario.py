"""The two kinds of goodput file: a job on slices, and a scheduling study of a pod."""

from collections.abc import Mapping
from decimal import Decimal
from math import prod
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, StrictBool, model_validator

from podsim.fleet.lifecycle.blocks import CUBE_CHIPS, BlockLayout, cubes_of
from podsim.fleet.lifecycle.fleet import Fleet
from podsim.fleet.lifecycle.interruptions import Event, Interruptions, Period
from podsim.fleet.lifecycle.platform import Platform, unless
from podsim.inputs.document import Document
from podsim.inputs.errors import InputError, at, brief
from podsim.inputs.schema import Count, Fraction, Model, Seconds, Whole, plain_word
from podsim.network import Topology, Torus
from podsim.network.faults.cables import all_cables
from podsim.network.topologies.torus import Shape, as_torus, show_shape
from podsim.network.topology import MAX_CHIPS
from podsim.scenario.topology import TopologySpec

Source = str | Path | Mapping[str, Any] | Document

MAX_POD_CHIPS = 16_384


def load(source: Source, settings: Mapping[str, Any] | None = None) -> Document:
    """The document for a path, a bundled name or a mapping, with `settings` applied."""
    document = source if isinstance(source, Document) else Document.of(source, "scenarios/goodput")
    return document.override(settings or {})


def is_scheduling(document: Document) -> bool:
    return isinstance(document.data, Mapping) and "scheduling" in map(plain_word, document.data)


def _check_pod_size(chips: int, key: str) -> None:
    if chips > MAX_POD_CHIPS:
        raise InputError(
            f"a pod of {chips:,} chips is past the limit of {MAX_POD_CHIPS:,}; use a smaller one", key
        )


class Pods(Model):
    """The pods that the slices are cut from, with no other jobs on them. A broken host or cable takes its
    4x4x4 cube out of service. If the slices are not made of cubes, the pod is tiled with their shape, and it
    takes out its tile. Each run starts with the usual share of parts under repair."""

    shape: Shape
    """The shape of one pod, of up to 16,384 chips. A slice lies within one pod."""
    count: Count = 1
    """The number of such pods."""
    optical_switches: StrictBool | None = None
    """Whether any healthy cubes can form a slice, or only a box of neighbours. The default is true for a pod
    of cubes."""

    def layout(self, topology: Torus) -> BlockLayout:
        _check_pod_size(prod(self.shape), "shape")
        if self.count * prod(self.shape) > 2 * MAX_CHIPS:
            raise InputError(f"that passes the limit of {2 * MAX_CHIPS:,} chips; use fewer pods", "count")
        if self.optical_switches and not cubes_of(self.shape):
            raise InputError(
                f"switches join whole 4x4x4 cubes, which {show_shape(self.shape)} is not made of; remove it",
                "optical_switches",
            )
        layout = BlockLayout.of(topology.shape, self.shape, self.count, self.optical_switches is not False)
        if (room := layout.room()) < topology.slices:
            raise InputError(
                f"there is room for {room} slices of {show_shape(topology.shape)}, and the job needs "
                f"{topology.slices}; raise `shape` or `count`"
            )
        return layout


class JobSpec(Model):
    """The work, and what it costs to save and to restart."""

    step_time: Period | None = None
    """The time of one step. Give this or `step_scenario`."""
    step_scenario: Path | dict[str, Any] | None = None
    """A scenario for `podsim run`, as a file, a bundled name or a mapping, which is simulated once to time
    the step. Without a `topology` it takes the job's, faults included, and with one the slices must be the
    same. A step that does not fit in HBM is refused."""
    checkpoint_interval: Annotated[Period | None, unless("auto")] = None
    """The time of the steps between checkpoints, which is rounded to whole steps. The default, `auto`, is
    Daly's interval for the failures in the simulated runs. If they hold none, the job saves only before
    announced stops."""
    checkpoint_cost: Seconds
    """How long the job pauses to save."""
    restart_time: Seconds
    """The time from the slices being up to the first step, for loading and compiling. The first start pays it
    too."""

    @model_validator(mode="after")
    def _one_step(self) -> Self:
        if (self.step_time is None) == (self.step_scenario is None):
            raise InputError("give one of `step_time` (as in 2 s) and `step_scenario` (a pod scenario)")
        return self


class JobScenario(Model):
    """A job that runs for `duration` on slices that fail."""

    description: str = ""
    """A line that says what the file shows."""
    topology: TopologySpec
    """The slices. Multi-host slices run one job, which needs them all. Single-host slices each run their
    own."""
    pod: Pods | None = None
    """The hardware that the slices are cut from. Without it, healthy capacity is always at hand."""
    platform: Platform = Field(default_factory=Platform)
    """The name of a provisioning model, or a mapping or file of settings, which may have a `base`."""
    job: JobSpec
    """The work that runs on the slices."""
    interruptions: Interruptions = Field(default_factory=Interruptions)
    """The interruptions that come at random."""
    events: tuple[Event, ...] = ()
    """The interruptions that come at set times, as in `{at: 2 h, event: host_failure, repair: 1 h}`."""
    duration: Period
    """The simulated time of one run."""
    runs: Annotated[Count, Field(le=100_000)] = 100
    """The number of runs that are averaged. More than 20 million interruptions in all are refused."""
    seed: Whole = 0
    """The seed of the random interruptions."""

    def fleet(self, topology: Topology) -> Fleet:
        """The fleet of this scenario, whose `topology` is built already."""
        with at("pod"):
            layout = BlockLayout(topology.slices, 1, spares=True)
            if self.pod:
                layout = self.pod.layout(as_torus(topology, "cutting slices from a pod"))
        return Fleet(
            slices=topology.slices,
            hosts=int(topology.hosts[topology.slice_chips - 1]) + 1,
            cables=len(all_cables(topology)) // topology.slices,
            layout=layout,
            platform=self.platform,
            interruptions=self.interruptions,
            events=self.events,
            duration=self.duration,
            runs=self.runs,
            seed=self.seed,
        )


def _percentage(value: Any) -> Any:
    if not (isinstance(value, str) and value.endswith("%")):
        return value
    try:
        return float(Decimal(value[:-1]) / 100)
    except ArithmeticError:
        raise InputError(f"{brief(value)} is not a share; write it as 99.5% or 0.995") from None


_SOME = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
Availability = Annotated[Fraction, BeforeValidator(_percentage)]


class Study(Model):
    """The slice sizes and host availabilities to try on one pod."""

    pod: TopologySpec
    """One healthy pod of whole 4x4x4 cubes, of up to 16,384 chips."""
    slice_chips: Annotated[tuple[Count, ...], Field(min_length=1, max_length=256), _SOME] | None = None
    """The sizes of slice to try, in multiples of 64. The default is 64 and its doublings, and three quarters
    of the pod."""
    host_availability: Annotated[tuple[Availability, ...], Field(min_length=1, max_length=64), _SOME] = (
        0.99,
        0.995,
        0.999,
    )
    """The shares of the time that a host is up. The default is `[99%, 99.5%, 99.9%]`."""
    seed: Whole = 0
    """The seed of the random states of the pod."""

    def grid(self, pod: Torus) -> tuple[int, ...]:
        """The cubes along each axis of `pod`, once the study is known to suit it."""
        _check_pod_size(pod.chips, "pod")
        grid = cubes_of(pod.shape)
        if not grid or pod.slices > 1 or pod.cable_speeds or pod.chip_speeds or pod.timed_faults:
            raise InputError(f"{pod} will not do; give one pod of whole 4x4x4 cubes, without faults", "pod")
        for index, chips in enumerate(self.slice_chips or ()):
            if chips % CUBE_CHIPS or chips > pod.chips:
                raise InputError(
                    f"{chips} chips cannot be a slice; give a multiple of {CUBE_CHIPS} up to {pod.chips}",
                    "slice_chips",
                    index,
                )
        return grid


class SchedulingScenario(Model):
    description: str = ""
    """A line that says what the file shows."""
    scheduling: Study
    """The pod, and what to try on it."""
