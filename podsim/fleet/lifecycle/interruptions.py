"""What interrupts a job: at random, or at set times."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from podsim.fleet.lifecycle.states import HARDWARE, Trigger
from podsim.inputs.errors import InputError
from podsim.inputs.schema import Model, Seconds, Whole, choose, plain_word

Period = Annotated[Seconds, Field(gt=0)]


class Recurring(Model):
    """One kind of random interruption, which is a Poisson process."""

    every: Period
    """The mean time between two of them."""
    repair: Seconds | None = None
    """The fixed time that it lasts. Give it for maintenance, for failures on a `pod`, and for host failures
    in All Capacity mode. Elsewhere it would have no effect, and is refused."""


class Interruptions(Model):
    """The interruptions that come at random."""

    host_failure: Recurring | None = None
    """A host breaks. The period is for each host."""
    ici_failure: Recurring | None = None
    """A cable breaks, which stops its slice. The period is for each cable."""
    preemption: Recurring | None = None
    """The platform takes back a spot slice. The period is for each slice."""
    maintenance: Recurring | None = None
    """The slice stops with enough warning to save. The period is for each slice."""
    stop: Recurring | None = None
    """One VM is stopped. The period is for each slice."""

    def listed(self) -> dict[Trigger, Recurring]:
        return {Trigger(name): source for name, source in self if source}


def _event(word: Any) -> Trigger:
    if plain_word(word) in ("start", "suspend", "resume"):
        raise InputError(f"the platform cannot {word} a TPU instance in a group; use `recreate` or `resize`")
    return Trigger(choose(word, [cause for cause in Trigger if cause is not Trigger.RUN_LIMIT], "event"))


class Event(Model):
    """Something that happens at the same time in every run."""

    at: Seconds
    """When it happens, from the start of the run."""
    event: Annotated[Trigger, BeforeValidator(_event)]
    """`host_failure`, `ici_failure`, `preemption`, `maintenance`, `stop`, `resize` or `recreate`."""
    slice: Whole | None = None
    """The slice that it strikes. The default is slice 0, or every slice for `resize` and `recreate`."""
    vm: Whole | None = None
    """For a failure or a stop, the VM within the slice. The default is 0."""
    repair: Seconds | None = None
    """How long it lasts, as for a random interruption."""
    size: Whole | None = None
    """For `resize`, the VMs in each multi-host slice, or the number of single-host slices."""

    @model_validator(mode="after")
    def _check_keys_suit_event(self) -> Self:
        if self.event is Trigger.RESIZE and self.size is None:
            raise InputError("the key 'size' is missing; add the number of VMs to resize to")
        if self.event is not Trigger.RESIZE and self.size is not None:
            raise InputError(f"it has no effect on {self.event}; remove it", "size")
        if self.vm is not None and self.event not in (*HARDWARE, Trigger.STOP):
            raise InputError(f"{self.event} acts on a whole slice; remove it", "vm")
        return self
