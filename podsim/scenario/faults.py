"""Faults as users write them."""

from dataclasses import replace
from typing import Annotated, Self, TypeVar

import numpy as np
from pydantic import Field, model_validator

from podsim.arrays import Ints
from podsim.clock import ticks
from podsim.inputs.errors import InputError, at, brief
from podsim.inputs.schema import Count, Model, Number, Seconds, Whole
from podsim.inputs.units import show_time
from podsim.network import Topology
from podsim.network.faults.cables import SWITCHES, all_cables, show_parts, split_slice, switch_cables
from podsim.network.faults.timed import Cable, TimedFault
from podsim.steps.base import ChipRef

T = TypeVar("T", bound=Topology)


PARTS = ("link", "chip", "host", "switch", "random_links", "random_chips", "random_switches")


class Fault(Model):
    """One cable, chip, host or optical switch, or several drawn at random. With no `speed` it is dead."""

    link: tuple[ChipRef | str, ChipRef | str] | None = None
    """A cable, by its two ends. The fault affects both directions."""
    chip: ChipRef | None = None
    """A chip. Its work slows down, and its links do not."""
    host: Whole | None = None
    """A host, by its number. Its PCIe links, its network port and its own work slow down."""
    switch: Whole | None = None
    """An optical switch, with all the cables through it."""
    random_links: Count | None = None
    """This many cables, drawn with the scenario's `seed`."""
    random_chips: Count | None = None
    """This many chips, drawn with the scenario's `seed`."""
    random_switches: Count | None = None
    """This many optical switches, drawn with the scenario's `seed`."""
    speed: Annotated[Number, Field(ge=0, le=1)] = 0.0
    """The share of its speed that is left, where 0 is dead. A dead chip or host needs `until`."""
    at: Seconds = 0.0
    """When the fault starts, counted from the start of the run."""
    until: Seconds | None = None
    """When the part recovers, counted from the start of the run. By default it never does."""

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if sum(getattr(self, name) is not None for name in PARTS) != 1:
            raise InputError(f"a fault has exactly one of {', '.join(PARTS)}")
        if (self.on_chips or self.host is not None) and not self.speed and self.until is None:
            raise InputError(
                f"a job cannot run with a dead {'chip' if self.on_chips else 'host'}; give it a `speed` "
                "above 0, such as 0.5, or an `until` at which it recovers"
            )
        with at("at"):
            start = ticks(self.at)
        with at("until"):
            if self.until is not None and ticks(self.until) <= start:
                times = f"ends at {show_time(self.until)}, but starts at {show_time(self.at)}"
                raise InputError(f"the fault {times}; give a later time, counted from the start of the run")
        return self

    @property
    def is_timed(self) -> bool:
        """Whether the run applies it as it goes. A host's fault always is, as no wiring holds its speed."""
        return bool(self.at) or self.until is not None or self.host is not None

    def drawn(self, topology: Topology, random: np.random.Generator) -> TimedFault:
        """The fault with the parts that it affects, drawn at random if it gives only a number."""
        fault = TimedFault(self.speed, self.at, self.until)
        if self.host is not None:
            if self.host > (last := topology.hosts[-1]):
                raise InputError(f"there is no host {self.host}; they are numbered from 0 to {last}", "host")
            return fault._replace(hosts=(self.host,))
        if self.on_chips:
            return fault._replace(chips=tuple(self.ranks(topology, random)))
        if self.link or self.random_links:
            return fault._replace(cables=_pairs(self.cables(topology, random)))
        switches = [self.switch] if self.switch is not None else _draw(self.random_switches, SWITCHES, random)
        cables = np.concatenate([switch_cables(topology, switch) for switch in switches])
        return fault._replace(cables=_pairs(cables), switches=tuple(switches))

    @property
    def on_chips(self) -> bool:
        return self.chip is not None or self.random_chips is not None

    def ranks(self, topology: Topology, random: np.random.Generator) -> list[int]:
        if self.chip is not None:
            return [topology.rank(self.chip)]
        return _draw(self.random_chips, topology.chips, random)

    def cables(self, topology: Topology, random: np.random.Generator) -> Ints:
        if self.link:
            low, high = sorted(map(topology.node, self.link))
            wiring = topology.wiring
            if high not in wiring.neighbours(low) and low not in wiring.neighbours(high):
                a, b, *near = map(wiring.node, [low, high, *wiring.neighbours(low)])
                ends = f"chips {a} and {b}" if high < wiring.chips else f"{a!r} and {b!r}"
                raise InputError(f"no cable joins {ends}; the neighbours of {a!r} are {brief(near)}")
            return np.array([[low, high]])
        cables = all_cables(topology)
        return cables[_draw(self.random_links, len(cables), random)]


def _pairs(cables: Ints) -> tuple[Cable, ...]:
    return tuple((a, b) for a, b in cables.tolist())


def _draw(count: int | None, among: int, random: np.random.Generator) -> list[int]:
    if not count or count > among:
        raise InputError(f"cannot draw {count} from the {among:,} that there are; draw fewer")
    drawn: list[int] = random.choice(among, count, replace=False).tolist()
    return drawn


def with_faults(topology: T, faults: tuple[Fault, ...], seed: int) -> T:
    """Where faults overlap, the worse one holds."""
    cables: dict[tuple[int, int], float] = {}
    chips: dict[int, float] = {}
    timed: list[TimedFault] = []
    random = np.random.default_rng(seed)
    for index, fault in enumerate(faults):
        with at(index):
            drawn = fault.drawn(topology, random)
        if fault.is_timed:
            timed.append(drawn)
        else:
            chips |= {rank: min(fault.speed, chips.get(rank, 1)) for rank in drawn.chips}
            cables |= {cable: min(fault.speed, cables.get(cable, 1)) for cable in drawn.cables}
    faulty = replace(topology, cable_speeds=cables, chip_speeds=chips, timed_faults=tuple(timed))
    if parts := split_slice(faulty):
        raise InputError(f"the dead cables cut the slice into {show_parts(parts)}; restore one")
    return faulty
