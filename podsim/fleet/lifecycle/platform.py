"""How slices are provisioned, and the settings that Compute Engine refuses.

The rules are those of Google Cloud's page on TPU instances in managed instance groups (MIGs).
"""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, StrictBool, model_validator

from podsim.inputs.errors import InputError
from podsim.inputs.extensible import Extensible
from podsim.inputs.schema import Seconds, Whole, Word, choose, plain_word
from podsim.inputs.units import show_time

PROVISIONING = ("on_demand", "flex_start", "reserved", "spot", "all_capacity")
_CLOUD_NAMES = {"standard": "on_demand", "reservation_bound": "reserved"}
_FLEX_START_RUN = (600.0, 7 * 86400.0)


def _provisioning(word: Any) -> str:
    name = _CLOUD_NAMES.get(plain_word(word), word) if isinstance(word, str) else word
    return choose(name, PROVISIONING, "provisioning model")


def unless(word: str) -> BeforeValidator:
    """Annotates an optional field, so that `word` spells None."""
    return BeforeValidator(lambda value: None if plain_word(value) == word else value)


class Platform(Extensible):
    """The instance group that holds the slices. The defaults are values that the platform accepts."""

    provisioning: Annotated[str, BeforeValidator(_provisioning)] = "on_demand"
    """`on_demand`, `flex_start`, `reserved`, `spot` or `all_capacity`. Cloud's `standard` and
    `reservation_bound` work too."""
    start_time: Seconds = 300.0
    """The time to start the VMs once there is capacity. Google publishes none, so this is an estimate."""
    delete_time: Seconds = 60.0
    """The time to delete the VMs. This too is an estimate."""
    recreate_after: Annotated[Seconds | None, unless("never")] = None
    """How long a failed or expired slice waits for you to recreate it. The default is `never`."""
    target_size: Whole | None = None
    """The VMs at the start, counted as in `resize`. The default is all, and a multi-host slice takes only 0
    or all."""
    max_run_duration: Seconds | None = None
    """When `flex_start` VMs are deleted, from 10 minutes to the default of 7 days."""
    automatic_restart: StrictBool | None = None
    """Whether a failed VM comes back by itself, or else stays TERMINATED. It is never on for `spot`, and
    never off for `all_capacity` or other multi-host slices."""
    default_action_on_failure: Annotated[Literal["do_nothing", "repair"], Word] = "do_nothing"
    """`repair` recreates a failed single-host slice at once. Multi-host slices need `do_nothing`."""
    termination_action: Annotated[Literal["delete", "stop"], Word] = "delete"
    """This is only checked: reservations need `delete`, and refuse `stop`."""
    reservation_affinity: Annotated[Literal["specific", "any", "none"], Word] | None = None
    """This is only checked: it must be `specific` for reservations, and otherwise `none`, never `any`."""
    placement_policy: str | None = None
    """The platform refuses every placement policy for TPUs, and so does podsim."""
    target_size_policy: Annotated[Literal["bulk", "individual"], Word] | None = None
    """This is only checked: multi-host slices need `bulk`, and refuse `individual`."""
    target_distribution_shape: Annotated[str, Word] = "any_single_zone"
    """This is only checked: every other value is refused."""

    @classmethod
    def named(cls, name: Any) -> Any:
        return {"provisioning": _provisioning(name)}

    @property
    def restarts(self) -> bool:
        """Whether Compute Engine brings a slice back by itself after a fault."""
        return self.provisioning not in ("spot", "all_capacity") and self.automatic_restart is not False

    @property
    def recreation_delay(self) -> float | None:
        """Seconds from FAILED to recreation, or None for never."""
        return 0.0 if self.default_action_on_failure == "repair" else self.recreate_after

    @property
    def run_limit(self) -> float | None:
        """Seconds after which the VMs are deleted."""
        return (self.max_run_duration or _FLEX_START_RUN[1]) if self.provisioning == "flex_start" else None

    @model_validator(mode="after")
    def _check_any_group(self) -> Self:
        model, reserved = self.provisioning, self.provisioning in ("reserved", "all_capacity")
        if model == "spot" and self.automatic_restart:
            raise self._refusal("automatic_restart", "for spot VMs", "false")
        if model == "all_capacity" and self.automatic_restart is False:
            raise self._refusal("automatic_restart", "in All Capacity mode", "true")
        if reserved and self.termination_action != "delete":
            raise self._refusal("termination_action", "for reservation-bound VMs", "delete")
        if self.reservation_affinity not in (None, affinity := "specific" if reserved else "none"):
            raise self._refusal("reservation_affinity", f"for {model} TPUs", affinity)
        if self.placement_policy is not None:
            raise self._refusal("placement_policy", "for TPUs", "null")
        if self.target_distribution_shape != "any_single_zone":
            raise self._refusal("target_distribution_shape", "for TPUs", "any_single_zone")
        if self.max_run_duration is not None:
            if model != "flex_start":
                raise InputError(
                    f"podsim limits flex_start runs only, not {model}; remove it", "max_run_duration"
                )
            if not _FLEX_START_RUN[0] <= self.max_run_duration <= _FLEX_START_RUN[1]:
                raise InputError(
                    f"the platform refuses {show_time(self.max_run_duration)}; give 10 min to 7 days",
                    "max_run_duration",
                )
        return self

    def check_multi_host(self) -> None:
        """Refuse what the platform takes for single-host slices only."""
        where = "for a multi-host slice"
        if self.automatic_restart is False and self.provisioning != "spot":
            raise self._refusal("automatic_restart", where, "true")
        if self.target_size_policy == "individual":
            raise self._refusal("target_size_policy", where, "bulk")
        if self.default_action_on_failure == "repair":
            raise self._refusal("default_action_on_failure", where, "do_nothing")

    def _refusal(self, key: str, where: str, accepted: str) -> InputError:
        value = str(getattr(self, key)).lower()
        return InputError(f"the platform refuses {value} {where}; set it to {accepted}, or leave it out", key)
