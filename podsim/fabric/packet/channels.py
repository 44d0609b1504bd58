"""Which virtual channel a packet may take, so that none can wait in a circle (Dally and Seitz, 1987).

Links have a rank. A packet keeps its channel while the ranks on its route rise, and takes the next channel
wherever one falls. No circle of waiting can then close.

On a sound grid a route falls only where it leaves a wrap link, and fewer channels will do. Each way along an
axis is a level, and a packet returns to its first channel when it goes on to a higher level. Valiant's second
leg takes the upper half of the channels.
"""

from typing import NamedTuple

import numpy as np

from podsim.arrays import Ints
from podsim.inputs.errors import InputError
from podsim.network import Routes, Topology, Torus

USUAL_CHANNELS = 8  # For each leg.
FEWEST_FREE = 4  # For adaptive packets, by default.


class Policy(NamedTuple):
    levels: Ints
    ranks: Ints
    channels: int
    legs: int
    """On a sound grid, how many stretches in dimension order a route has. Elsewhere 0."""
    falls: int
    """On a sound grid, how often a route can fall within a level."""
    escapes: int
    """Under adaptive routing, how many channels follow these rules. The others are free. Otherwise 0."""

    @property
    def stride(self) -> int:
        """How many channels each leg has."""
        return max(1, (self.escapes or self.channels) // self.legs) if self.legs else 0

    def needed(self, routes: Routes, are_shifted: bool) -> int:
        """The fewest channels for some routes in order. If they `are_shifted`, other chips take them too."""
        falls = int(self._falls(routes, are_shifted).max(initial=0))
        if self.escapes or not self.legs:
            return 1 + (self.escapes or falls)
        return self.legs * (1 + self.falls) if falls else 1

    def lanes(self, routes: Routes, are_shifted: bool) -> Ints:
        """For each of some routes in order, on how many channels it can start and never run out."""
        if self.legs or self.escapes:
            return np.full(len(routes.starts) - 1, max(1, self.stride - self.falls))
        return self.channels - self._falls(routes, are_shifted)

    def _falls(self, routes: Routes, are_shifted: bool) -> Ints:
        if are_shifted:  # From another chip, the same turns could fall at any hop.
            return np.diff(routes.starts) - 1
        ranks = self.ranks[routes.links]
        so_far = np.append(0, np.cumsum(ranks[1:] <= ranks[:-1], dtype=np.int32))
        first, last = np.minimum([routes.starts[:-1], routes.starts[1:] - 1], len(so_far) - 1)
        return np.asarray((so_far[last] - so_far[first]).clip(0))


def policy_for(topology: Topology, channels: int | None, diameter: int) -> Policy:
    """`diameter` is 0 unless routing is adaptive."""
    levels, ranks = _order(topology)
    legs = getattr(topology.router, "ordered_legs", 0)
    falls = int(topology.wiring.wraps.any())
    # Elsewhere, an adaptive packet's route might fall at every hop.
    escapes = 1 + falls if diameter and legs else diameter
    channels = channels or max(USUAL_CHANNELS * max(1, legs), escapes + FEWEST_FREE)
    return Policy(levels * bool(legs), ranks, channels, legs, falls, escapes)


def check_enough(topology: Topology, channels: int | None, needed: int) -> None:
    if channels and channels < needed:
        raise InputError(
            f"with {channels} `virtual_channels`, packets could deadlock on the {topology.router_name} "
            f"routes of this {topology}; give at least {needed}, or leave them to the default",
            "link_model",
        )


def _order(topology: Topology) -> tuple[Ints, Ints]:
    """Each link's level and rank."""
    wiring = topology.wiring
    # Links to later nodes come first. Switches come after chips, so a route up a tree and down never falls.
    places = np.where(wiring.target > wiring.source, wiring.source, 2 * wiring.nodes - wiring.source)
    levels = np.zeros(len(wiring), np.int64)
    if isinstance(topology, Torus):
        own = np.flatnonzero(wiring.is_ici)
        places[own] = topology.coordinates[wiring.source[own], wiring.kind[own]] * wiring.direction[own]
        levels[own] = 1 + 2 * wiring.kind[own] + (wiring.direction[own] < 0)
    return levels, levels * 4 * wiring.nodes + places
