"""Exact max-min fair sharing among messages: slow, short, and sharing no code with the product.

Chips are ranks, a link is a pair of them, and times are seconds.
"""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

BANDWIDTH = 100e9


def routes(shape, wrap, source, target):
    """The links of each route along x, then y, then z. A tie has two: all tied axes up, and all down."""
    goal, found = np.unravel_index(target, shape), []
    for tie in (1, -1):
        here, chips = list(np.unravel_index(source, shape)), [source]
        for axis, size in enumerate(shape):
            step = np.sign(goal[axis] - here[axis])
            if wrap and size > 2:
                step = np.sign(size - 2 * ((goal[axis] - here[axis]) % size)) or tie
            while here[axis] != goal[axis]:
                here[axis] = (here[axis] + step) % size
                chips.append(int(np.ravel_multi_index(here, shape)))
        found.append(tuple(itertools.pairwise(chips)))
    return list(dict.fromkeys(found))


def fair_rates(all_flows, all_links, capacity, priorities, weights):
    """Fill the fullest link, freeze its flows, and go on, for each priority from the highest.

    Entry i says that `all_flows[i]` crosses `all_links[i]`.
    """
    rates, spare = np.zeros(len(weights)), capacity.copy()
    for priority in sorted(set(priorities), reverse=True):
        flows, links = (each[priorities[all_flows] == priority] for each in (all_flows, all_links))
        while len(flows):
            levels = spare[links] / np.bincount(links, weights[flows])[links]
            is_full = np.zeros(len(rates), bool)
            is_full[flows[levels <= levels.min() * (1 + 1e-12)]] = True
            rates[is_full], frozen = levels.min() * weights[is_full], is_full[flows]
            spare -= np.bincount(links[frozen], rates[flows[frozen]], len(spare))
            spare[spare < 1e-11 * BANDWIDTH] = 0
            flows, links = flows[~frozen], links[~frozen]
    return rates


@dataclass
class Oracle:
    """`transfers` are lists of stages, and a stage is a list of (chips on the way, bytes).

    Every chip starts every transfer at its time in `starts`, and enters each later stage once the one
    before has brought it everything.
    """

    shape: tuple
    wrap: bool
    latency: float
    transfers: list
    starts: dict
    speeds: dict = field(default_factory=dict)
    """Each slow cable's share of the bandwidth."""
    services: dict = field(default_factory=dict)
    """The priority and the weight of some transfers."""
    faults: list = field(default_factory=list)
    """Timed ones, as (cable, speed, start, end). Routes follow them `reroute_time` later."""
    reroute_time: float = 0.0
    router: Callable | None = None
    """Gives the routes of a pair from (the cables known to be dead, source, target)."""

    def run(self):
        """Set `ends[transfer, chip]`, and `sent`: each time, with each link's bytes by then."""
        self.now, self.events, self.order = 0.0, [], itertools.count()
        self.number, self.flows, self.ends = {}, [], defaultdict(float)
        self.entered, self.early = set(), defaultdict(list)
        self.due = Counter(
            (transfer, stage, chip)
            for transfer, stages in enumerate(self.transfers)
            for stage, pieces in enumerate(stages)
            for path, _ in pieces
            for chip in path[1:]
        )
        for transfer, chip in itertools.product(range(len(self.transfers)), range(np.prod(self.shape))):
            self._at(self.starts.get(chip, 0.0), self._enter, transfer, 0, chip)
        self.timed, self.dead = self._speeds_at(0.0), self._dead_at(0.0)
        for time in {time for _, _, *times in self.faults for time in times} - {0.0, np.inf}:
            self._at(time, setattr, self, "timed", self._speeds_at(time))
            self._at(time + self.reroute_time, self._reroute, self._dead_at(time))
        self.sent = [(0.0, Counter())]
        while self.events or self.flows:
            self._step()
        return self

    def _at(self, time, action, *arguments):
        heapq.heappush(self.events, (time, next(self.order), action, arguments))

    def _speeds_at(self, time):
        speeds = dict(self.speeds)
        for cable, speed, start, end in self.faults:
            if start <= time < end:
                speeds[cable] = min(speed, speeds.get(cable, 1))
        return speeds

    def _dead_at(self, time):
        return {cable for cable, speed in self._speeds_at(time).items() if not speed}

    def _reroute(self, dead):
        """A piece whose routes change cuts what it has left evenly among the new ones."""
        self.dead = dead
        for piece in {id(flow["piece"]): flow["piece"] for flow in self.flows}.values():
            if self._ways(piece["path"]) != piece["ways"]:
                left = sum(flow["left"] for flow in self.flows if flow["piece"] is piece)
                self.flows = [flow for flow in self.flows if flow["piece"] is not piece]
                self._start(piece, left / len(self._ways(piece["path"])))

    def _ways(self, path):
        return self.router(self.dead, *path[:2]) if self.router else routes(self.shape, self.wrap, *path[:2])

    def _step(self):
        while self.events and self.events[0][0] <= self.now:
            _, _, action, arguments = heapq.heappop(self.events)
            action(*arguments)
        step = self.events[0][0] - self.now if self.events else np.inf
        if not self.flows:
            self.now = self.events[0][0] if self.events else self.now
            self.sent.append((self.now, self.sent[-1][1]))
            return
        flows = np.repeat(np.arange(len(self.flows)), [len(flow["links"]) for flow in self.flows])
        links = np.array([link for flow in self.flows for link in flow["links"]])
        capacity = BANDWIDTH * np.array([self.timed.get(tuple(sorted(link)), 1.0) for link in self.number])
        services = [self.services.get(flow["piece"]["transfer"], (0, 1)) for flow in self.flows]
        rates = fair_rates(flows, links, capacity, *np.array(services, float).T)
        step = min(
            [step, *(flow["left"] / rate for flow, rate in zip(self.flows, rates, strict=True) if rate)]
        )
        self.now += step
        moved = dict(zip(self.number, np.bincount(links, rates[flows] * step), strict=False))
        self.sent.append((self.now, self.sent[-1][1] + Counter(moved)))
        for flow, rate in zip(self.flows, rates, strict=True):
            flow["left"] -= rate * step
            if flow["left"] < 1e-3:
                self._has_left(flow)
        self.flows = [flow for flow in self.flows if flow["left"] >= 1e-3]

    def _enter(self, transfer, stage, chip):
        self.ends[transfer, chip] = max(self.ends[transfer, chip], self.now)
        if stage == len(self.transfers[transfer]):
            return
        self.entered.add((transfer, stage, chip))
        own = [(path, size) for path, size in self.transfers[transfer][stage] if path[0] == chip]
        for path, size in own + self.early[transfer, stage, chip]:
            self._send(transfer, stage, path, size)
        if not self.due[transfer, stage, chip]:
            self._enter(transfer, stage + 1, chip)

    def _send(self, transfer, stage, path, size):
        piece = {"transfer": transfer, "stage": stage, "path": path, "size": size}
        self._start(piece, -(-size // len(self._ways(path))))

    def _start(self, piece, part):
        ways = self._ways(piece["path"])
        piece |= {"ways": ways, "parts": len(ways)}
        for way in ways:
            links = [self.number.setdefault(link, len(self.number)) for link in way]
            self.flows.append({"links": links, "left": part, "piece": piece})

    def _has_left(self, flow):
        piece = flow["piece"]
        piece["parts"] -= 1
        if not piece["parts"]:
            transfer, stage, path, size = (piece[key] for key in ("transfer", "stage", "path", "size"))
            self.ends[transfer, path[0]] = max(self.ends[transfer, path[0]], self.now)
            self._at(
                self.now + len(flow["links"]) * self.latency, self._arrive, transfer, stage, path[1:], size
            )

    def _arrive(self, transfer, stage, path, size):
        gate = transfer, stage, path[0]
        self.due[gate] -= 1
        if gate not in self.entered:
            self.early[gate] += [(path, size)] * (len(path) > 1)
            return
        if len(path) > 1:
            self._send(transfer, stage, path, size)
        if not self.due[gate]:
            self._enter(transfer, stage + 1, path[0])
