"""A job's slices, their hardware and what befalls them, checked against one another."""

from dataclasses import dataclass
from math import ceil

from podsim.fleet.lifecycle.blocks import BlockLayout
from podsim.fleet.lifecycle.interruptions import Event, Interruptions
from podsim.fleet.lifecycle.platform import Platform
from podsim.fleet.lifecycle.states import HARDWARE, Trigger
from podsim.inputs.errors import InputError, at
from podsim.inputs.units import show_time

MAX_INTERRUPTIONS = 20_000_000


@dataclass(frozen=True)
class Fleet:
    """All that the simulation needs. `hosts` and `cables` are those of one slice."""

    slices: int
    hosts: int
    cables: int
    layout: BlockLayout
    platform: Platform
    interruptions: Interruptions
    events: tuple[Event, ...]
    duration: float
    runs: int
    seed: int

    def __post_init__(self) -> None:
        with at("platform"):
            if self.hosts > 1:
                self.platform.check_multi_host()
            self._check_size(self.platform.target_size, "target_size")
            self._check_recreation()
        for cause, source in self.interruptions.listed().items():
            with at("interruptions", cause.value):
                self._check_cause(cause)
                self._check_repair(cause, source.repair)
        for index, event in enumerate(self.events):
            with at("events", index):
                self._check_event(event)
        self._check_effort()

    @property
    def jobs(self) -> int:
        """Multi-host slices run one job together. Single-host slices each run their own."""
        return 1 if self.hosts > 1 else self.slices

    def parts(self, cause: Trigger) -> int:
        """The hosts, cables or slices that `cause` can strike."""
        each = {Trigger.HOST_FAILURE: self.hosts, Trigger.ICI_FAILURE: self.cables}.get(cause)
        if each is None:
            return self.slices
        return self.layout.pods * self.layout.blocks * ceil(each / self.layout.needed)

    def _check_size(self, size: int | None, key: str) -> None:
        if self.hosts > 1 and size not in (None, 0, self.hosts):
            raise InputError(
                f"the platform refuses {size} VMs, as a multi-host slice is resized only whole; "
                f"give 0 or {self.hosts}",
                key,
            )
        if self.hosts == 1 and size and size > self.slices:
            raise InputError(
                f"{size} VMs are more than the {self.slices} in `topology.slices`; raise that", key
            )

    def _check_recreation(self) -> None:
        platform = self.platform
        if platform.recreate_after is None or (platform.run_limit or self.duration) < self.duration:
            return
        if platform.default_action_on_failure == "repair":
            raise InputError("the group recreates failed VMs at once; remove it", "recreate_after")
        stops = self.interruptions.stop or any(event.event is Trigger.STOP for event in self.events)
        if platform.restarts and not stops:
            raise InputError(
                f"it has no effect, as {platform.provisioning} slices recover from all of this scenario's "
                "interruptions by themselves; remove it, or set it to never",
                "recreate_after",
            )

    def _check_cause(self, cause: Trigger) -> None:
        if cause is Trigger.PREEMPTION and (model := self.platform.provisioning) != "spot":
            raise InputError(f"{model} VMs are not preempted; remove it, or set the provisioning to spot")
        if cause is Trigger.ICI_FAILURE and self.hosts == 1:
            raise InputError("single-host slices have no ICI between hosts; use host_failure")

    def _check_repair(self, cause: Trigger, repair: float | None) -> None:
        holds_vm = cause is Trigger.HOST_FAILURE and self.platform.provisioning == "all_capacity"
        holds_block = cause in HARDWARE and not self.layout.spares
        if holds_vm or holds_block or cause is Trigger.MAINTENANCE:
            if repair is None:
                raise InputError(f"the key 'repair' is missing; add how long {cause} lasts, as in 4 h")
        elif repair is not None and cause in HARDWARE:
            raise InputError(
                "it has no effect without a `pod`, as healthy capacity is then always at hand; "
                "remove it, or add the pod",
                "repair",
            )
        elif repair is not None:
            raise InputError(f"it has no effect on {cause}; remove it", "repair")

    def _check_event(self, event: Event) -> None:
        self._check_cause(event.event)
        self._check_repair(event.event, event.repair)
        self._check_size(event.size, "size")
        if event.at >= self.duration:
            raise InputError(
                f"{show_time(event.at)} is past the end; give a time below {show_time(self.duration)}", "at"
            )
        for key, index, count in (("slice", event.slice, self.slices), ("vm", event.vm, self.hosts)):
            if index is not None and index >= count:
                raise InputError(f"there is no {key} {index}; give one from 0 to {count - 1}", key)
        if event.event is Trigger.RESIZE and self.hosts == 1 and event.slice is not None:
            raise InputError("single-host slices are resized as one group; remove it", "slice")

    def _check_effort(self) -> None:
        rate = sum(self.parts(cause) / source.every for cause, source in self.interruptions.listed().items())
        if limit := self.platform.run_limit:
            rate += self.slices / limit
        expected = self.runs * (rate * self.duration + self.slices * (1 + len(self.events)))
        if expected > MAX_INTERRUPTIONS:
            raise InputError(
                f"this comes to {expected:.3g} interruptions, and the limit is {MAX_INTERRUPTIONS:,}; "
                "lower `runs` or `duration`, and check that `every` is for one host or cable"
            )
