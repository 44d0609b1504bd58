"""What interrupts a job: at random, or at set times."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from podsim.fleet.lifecycle.states import HARDWARE, Trigger
from podsim.inputs.errors import InputError
from podsim.inputs.schema import Model, Seconds, Whole, choose, plain_word

Period = Annotated[Seconds, Field(gt=0)]


class Recurring(Model):
    """A Poisson process. `every` is the mean time between its events."""

    every: Period
    repair: Seconds | None = None


class Interruptions(Model):
    """Random interruptions. Host failures are per host, ICI failures per cable, and the rest per slice."""

    host_failure: Recurring | None = None
    ici_failure: Recurring | None = None
    preemption: Recurring | None = None
    maintenance: Recurring | None = None
    stop: Recurring | None = None

    def listed(self) -> dict[Trigger, Recurring]:
        return {Trigger(name): source for name, source in self if source}


def _event(word: Any) -> Trigger:
    if plain_word(word) in ("start", "suspend", "resume"):
        raise InputError(f"the platform cannot {word} a TPU instance in a group; use `recreate` or `resize`")
    return Trigger(choose(word, [cause for cause in Trigger if cause is not Trigger.RUN_LIMIT], "event"))


class Event(Model):
    """Something that happens at the same time in every run."""

    at: Seconds
    event: Annotated[Trigger, BeforeValidator(_event)]
    slice: Whole | None = None
    vm: Whole | None = None
    repair: Seconds | None = None
    size: Whole | None = None

    @model_validator(mode="after")
    def _check_keys_suit_event(self) -> Self:
        if self.event is Trigger.RESIZE and self.size is None:
            raise InputError("the key 'size' is missing; add the number of VMs to resize to")
        if self.event is not Trigger.RESIZE and self.size is not None:
            raise InputError(f"it has no effect on {self.event}; remove it", "size")
        if self.vm is not None and self.event not in (*HARDWARE, Trigger.STOP):
            raise InputError(f"{self.event} acts on a whole slice; remove it", "vm")
        return self
