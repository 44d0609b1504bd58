"""Driving the link model while links and routes change."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from podsim.arrays import Floats
from podsim.clock import NEVER
from podsim.cost.bounds import Demand
from podsim.cost.survey import bytes_on_links
from podsim.fabric.seam import Changing
from podsim.inputs.errors import InputError
from podsim.network.traffic.demand import Traffic
from podsim.network.traffic.refitting import refitted, rerouted_hubs
from podsim.program import Transfer, Work
from podsim.simulation.binding import Binding, RoutedTransfer
from podsim.simulation.events import Clock
from podsim.simulation.faults.plans import Plans, PodState
from podsim.simulation.faults.refusals import cut_off
from podsim.simulation.links import LinkDriver, Running
from podsim.simulation.log import Entry, Log


@dataclass(eq=False)
class Course:
    """What became of one run of a transfer."""

    planned: Binding
    followed: Binding
    """That whose routes it has now."""
    gains: Floats | None = None
    """The bytes that each link has gained or lost by new routes, if it has had any."""


class ChangingLinks(LinkDriver):
    def __init__(self, env: Clock, log: Log, binding: Binding) -> None:
        super().__init__(env, log, binding)
        assert binding.faults
        self.faults, self.plans = binding.faults, Plans(binding, binding.faults)
        self.state: PodState | None = None
        """That which the fabric is in."""
        self.courses: dict[Entry, Course] = {}
        self.fitted: dict[tuple[Traffic, Binding, str], Traffic] = {}
        """Traffic in the present state. Runs that are given the same share the fabric's rows."""

    @cached_property
    def changing(self) -> Changing:
        if not isinstance(self.fabric, Changing):
            raise InputError(
                "this link model takes no timed faults; remove them, or use `flow`", "link_model"
            )
        return self.fabric

    def plan(self) -> Binding:
        return self.plans.at(self.env.now + self.env.skipped).binding

    def routed(self, entry: Entry, transfer: Transfer) -> RoutedTransfer | None:
        if entry not in self.courses:
            plan = self.plan() if self.plans.follows(transfer) else self.binding
            self.courses[entry] = Course(plan, plan)
        return self.courses[entry].planned.of(transfer)

    def catch_up(self) -> int:
        state = self.plans.at(self.env.now + self.env.skipped)
        if state is not self.state:
            self.state, self.fitted = state, {}
            self.changing.change(self.env.now, state.speeds, state.avoided)
            for running in self.numbered.values():
                self._follow(running)
        return NEVER if state.end == NEVER else state.end - self.env.skipped

    def open(self, running: Running) -> int:
        traffic, demand, state = running.routed.traffic, running.routed.demand, self._state
        course = self.courses.get(running.entry)
        planned = course.planned if course else self.binding
        least_time = _least_time(demand, planned.symmetry.bandwidth, state.bandwidth) if demand else 0
        running.number = self.fabric.open(self._fit(running, planned), least_time)
        if traffic.hubs or (course and planned is not state.binding):
            self._follow(running)
        return running.number

    def close(self, running: Running) -> None:
        if (gains := self.changing.moved(self.number(running))) is not None:
            self._note(running, gains)
        super().close(running)

    def cut_off(self) -> str | None:
        found = (cut_off(running, None, self._state, self.faults) for running in self.numbered.values())
        return next(filter(None, found), None)

    @property
    def _state(self) -> PodState:
        return cast(PodState, self.state)

    def _follow(self, running: Running) -> None:
        """Bring a run that is open into the present state."""
        op, number, state = running.entry.op, self.number(running), self._state
        if isinstance(op, Work):
            self.changing.reroute(number, self._fit(running, self.binding))
        elif running.routed.traffic.hubs:
            self._follow_dense(running, number)
        elif self.plans.follows(cast(Transfer, op)):
            self.changing.reroute(number, self._fit(running, state.binding))

    def _follow_dense(self, running: Running, number: int) -> None:
        course, traffic, state = self.courses[running.entry], running.routed.traffic, self._state
        # Steps go on for ever, so a dense exchange is never found to be stuck.
        is_last_chance = state.end == NEVER and state.cuts_pod
        if (course.followed is state.binding and not is_last_chance) or not (
            hubs := self.changing.unsent(number)
        ):
            return
        if course.followed is not state.binding:
            old, course.followed = course.followed.topology, state.binding
            hubs, gone, gains = rerouted_hubs(hubs, traffic.chips, old, state.binding.symmetry)
            if gains.any():
                self.changing.reroute(number, replace(traffic, hubs=hubs))
                self._note(running, gains - bytes_on_links(gone, len(traffic.chips), len(gains)))
        if is_last_chance and (why := cut_off(running, hubs, state, self.faults)):
            raise InputError(why, "topology", "faults")

    def _note(self, running: Running, gains: Floats) -> None:
        course = self.courses[running.entry]
        course.gains = gains if course.gains is None else course.gains + gains

    def _fit(self, running: Running, routes_of: Binding) -> Traffic:
        """A run's traffic at the present speeds, over the routes of some binding."""
        op, traffic = running.entry.op, running.routed.traffic
        key = traffic, routes_of, op.unit if isinstance(op, Work) else ""
        if key not in self.fitted:
            if isinstance(op, Work):
                self.fitted[key] = self._fit_work(op, running.routed)
            elif traffic.hubs or not self.plans.follows(cast(Transfer, op)):
                self.fitted[key] = traffic
            else:
                self.fitted[key] = self._fit_transfer(traffic, self.courses[running.entry].planned, routes_of)
        return self.fitted[key]

    def _fit_work(self, work: Work, routed: RoutedTransfer) -> Traffic:
        traffic, start = routed.traffic, self._state.start
        speeds = np.array([self.faults.unit_speed(work.unit, rank, start) for rank in routed.ranks])
        connections = traffic.connections._replace(rates=traffic.connections.rates * speeds)
        return replace(traffic, connections=connections) if (speeds < 1).any() else traffic

    def _fit_transfer(self, traffic: Traffic, planned: Binding, routes_of: Binding) -> Traffic:
        sources, targets, routes, *_ = traffic.connections
        bandwidth = self._state.bandwidth
        if routes_of is not planned:
            routes = routes_of.topology.routes(traffic.chips[sources], traffic.chips[targets]).in_order()
            traffic = replace(traffic, routed_on=routes_of.routed_on)
        elif np.array_equal(bandwidth[routes.links], planned.symmetry.bandwidth[routes.links]):
            return traffic
        return refitted(traffic, planned.symmetry, routes, bandwidth)


def _least_time(demand: Demand, planned: Floats, bandwidth: Floats) -> int:
    """A link that has recovered before the routes know it has more bandwidth than was `planned`."""
    shares = planned[demand.links] / bandwidth[demand.links]
    if shares.min(initial=1) >= 1:
        return demand.least_time
    return int(max(demand.least_time * shares.min(), (demand.link_time * shares).max()))
