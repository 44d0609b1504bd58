"""The life of one slice and its VMs."""

from collections import Counter
from collections.abc import Callable, Iterator

import simpy

from podsim.fleet.lifecycle.blocks import BlockPool, Blocks
from podsim.fleet.lifecycle.platform import Platform
from podsim.fleet.lifecycle.states import HARDWARE, SlicePhase, SliceState, Trigger, VmState

Transitions = Iterator[simpy.Event]

_STARTING = (VmState.PROVISIONING, VmState.REPAIRING)


class Slice:
    """A slice, which is created, recovered and deleted whole. It calls `report` at every change."""

    def __init__(
        self, index: int, hosts: int, platform: Platform, pod: BlockPool, report: Callable[["Slice"], None]
    ) -> None:
        self.index = index
        self.hosts = hosts
        self.state = SliceState.DELETED
        self.phase = SlicePhase.SCALED_DOWN
        self.cause: Trigger | None = None
        self.blocks: Blocks | None = None
        self._platform = platform
        self._pod = pod
        self._env = pod.env
        self._report = report
        self._wanted = False
        self._plan: Transitions | None = None
        self._expiry: simpy.Event | None = None
        self._maintained_at = 0.0
        # The state of the VMs as a whole (None while there are none), and of those that differ from it.
        self._vms: VmState | None = None
        self._repairs: dict[simpy.Event, range] = {}
        self._stopped: set[int] = set()

    def vm_counts(self) -> dict[VmState, int]:
        """The number of VMs in each state."""
        if self._vms is None:
            return {}
        odd = {vm: VmState.REPAIRING for vms in self._repairs.values() for vm in vms}
        counts = Counter((odd | dict.fromkeys(self._stopped, VmState.TERMINATED)).values())
        counts[self._vms] += self.hosts - counts.total()
        return dict(+counts)

    def resize(self, wanted: bool, cause: Trigger | None = Trigger.RESIZE) -> bool:
        """Go to the full size or to none. Like `recreate` and `strike`, says whether that had an effect."""
        if wanted == self._wanted:
            return False
        self._wanted = wanted
        self._follow(self._recreate() if wanted else self._delete(SlicePhase.SCALED_DOWN), cause)
        return True

    def recreate(self) -> bool:
        """Delete what is left of the slice, and create it anew."""
        if self._wanted:
            self._follow(self._recreate(), Trigger.RECREATE)
        return self._wanted

    def strike(self, cause: Trigger, vm: int, repair: float) -> bool:
        """Meet an interruption. `vm` is the one that failed or was stopped, where only one did."""
        if cause in HARDWARE and self.blocks is not None and self._vms in _STARTING:
            self._follow(self._start(recovering=self.state is SliceState.REACTIVATING), cause)
            return True
        if self._vms is not VmState.RUNNING:
            return False
        if cause is Trigger.MAINTENANCE:
            self._maintained_at = max(self._maintained_at, self._env.now + repair)
        if self.state is SliceState.ACTIVE and self._platform.restarts and cause is not Trigger.STOP:
            self._follow(self._start(recovering=True), cause)
            return True
        self._harm_vms(cause, vm, repair)
        if self.state is SliceState.FAILED:
            self._show(cause)
        else:
            self._follow(self._fail(), cause)
        return True

    def _harm_vms(self, cause: Trigger, vm: int, repair: float) -> None:
        """What becomes of the VMs of a slice that the platform does not recover."""
        if cause is Trigger.STOP:
            self._stopped.add(vm)
        elif cause is Trigger.ICI_FAILURE:
            return
        elif self._platform.provisioning == "all_capacity":
            done = self._env.timeout(repair)
            done.callbacks.append(self._end_repair)
            self._repairs[done] = range(self.hosts) if cause is Trigger.MAINTENANCE else range(vm, vm + 1)
        else:
            self._vms = VmState.TERMINATED

    def _end_repair(self, done: simpy.Event) -> None:
        if self._repairs.pop(done, None):
            self._show(None)

    def _expire(self, limit: simpy.Event) -> None:
        if limit is self._expiry:
            self._follow(self._lapse(), Trigger.RUN_LIMIT)

    def _follow(self, plan: Transitions, cause: Trigger | None) -> None:
        """Drop the current plan for another.

        An interrupted SimPy process would change state one event later, and so be found out of date by a
        second interruption at the same instant.
        """

        def advance(_: object = None) -> None:
            if self._plan is plan and (event := next(plan, None)):
                event.callbacks.append(advance)

        self._plan, self.cause = plan, cause
        advance()

    def _start(self, recovering: bool) -> Transitions:
        """Wait for healthy, connected capacity, and start all VMs on it together."""
        state, vms = (
            (SliceState.REACTIVATING, VmState.REPAIRING) if recovering else (SliceState.INCOMPLETE, None)
        )
        self._release()
        if self._maintained_at > self._env.now:
            self._enter(state, vms, SlicePhase.MAINTENANCE)
            yield self._env.timeout(self._maintained_at - self._env.now)
        while (blocks := self._pod.take(self.index)) is None:
            if self.phase is not SlicePhase.AWAITING_CAPACITY or self.cause:
                self._enter(state, vms, SlicePhase.AWAITING_CAPACITY)
            yield self._pod.freed()
        self.blocks = blocks
        if not recovering:
            state, vms = SliceState.ACTIVATING, VmState.PROVISIONING
        self._enter(state, vms, SlicePhase.PROVISIONING)
        yield self._env.timeout(self._platform.start_time)
        if not recovering and (limit := self._platform.run_limit):
            self._expiry = self._env.timeout(limit)
            self._expiry.callbacks.append(self._expire)
        self._enter(SliceState.ACTIVE, VmState.RUNNING, SlicePhase.UP)

    def _fail(self) -> Transitions:
        self._enter(SliceState.FAILED, self._vms, SlicePhase.AWAITING_RECREATION)
        yield from self._await_recreation(self._platform.recreation_delay)

    def _lapse(self) -> Transitions:
        yield from self._delete(SlicePhase.AWAITING_RECREATION)
        yield from self._await_recreation(self._platform.recreate_after)

    def _await_recreation(self, delay: float | None) -> Transitions:
        if delay is not None:
            yield self._env.timeout(delay)
            self.cause = Trigger.RECREATE
            yield from self._recreate()

    def _recreate(self) -> Transitions:
        if self._vms is not None:
            yield from self._delete(SlicePhase.PROVISIONING)
        yield from self._start(recovering=False)

    def _delete(self, phase: SlicePhase) -> Transitions:
        self._expiry = None
        self._repairs.clear()
        self._stopped.clear()
        if self._vms is not None:
            self._enter(SliceState.DEACTIVATING, VmState.STOPPING, phase)
            yield self._env.timeout(self._platform.delete_time)
        self._release()
        self._enter(SliceState.DELETED, None, phase)

    def _release(self) -> None:
        if self.blocks is not None:
            self._pod.release(self.blocks)
            self.blocks = None

    def _enter(self, state: SliceState, vms: VmState | None, phase: SlicePhase) -> None:
        self.state, self._vms, self.phase = state, vms, phase
        self._show(self.cause)

    def _show(self, cause: Trigger | None) -> None:
        self.cause = cause
        self._report(self)
        self.cause = None
