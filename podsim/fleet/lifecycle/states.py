"""The states of slices and VMs, and what moves them."""

from enum import IntEnum, StrEnum, auto
from typing import NamedTuple


class SliceState(StrEnum):
    """Compute Engine's states of an accelerator topology, and DELETED for one that does not exist."""

    INCOMPLETE = "INCOMPLETE"
    ACTIVATING = "ACTIVATING"
    ACTIVE = "ACTIVE"
    REACTIVATING = "REACTIVATING"
    FAILED = "FAILED"
    DEACTIVATING = "DEACTIVATING"
    DELETED = "DELETED"


class VmState(StrEnum):
    PROVISIONING = "PROVISIONING"
    RUNNING = "RUNNING"
    REPAIRING = "REPAIRING"
    STOPPING = "STOPPING"
    TERMINATED = "TERMINATED"


class Trigger(StrEnum):
    """Why a slice changes state."""

    HOST_FAILURE = auto()
    ICI_FAILURE = auto()
    PREEMPTION = auto()
    MAINTENANCE = auto()
    STOP = auto()
    RUN_LIMIT = auto()
    RESIZE = auto()
    RECREATE = auto()


HARDWARE = (Trigger.HOST_FAILURE, Trigger.ICI_FAILURE)
UNANNOUNCED = (*HARDWARE, Trigger.PREEMPTION, Trigger.STOP)
"""These cost a job its unsaved work. It knows of the others in time to write a checkpoint."""


class SlicePhase(IntEnum):
    """What a slice's time goes on. A job on several slices is in the highest phase of any."""

    UP = 0
    PROVISIONING = 1
    MAINTENANCE = 2
    AWAITING_CAPACITY = 3
    AWAITING_RECREATION = 4
    SCALED_DOWN = 5


class Change(NamedTuple):
    """A slice's state from `time` on, with the number of its VMs in each state."""

    time: float
    slice: int
    state: SliceState
    cause: Trigger | None
    vms: dict[VmState, int]
