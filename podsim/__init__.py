"""A discrete-event simulator of TPU pod interconnects."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from podsim.api import load as load
    from podsim.api import make_topology as make_topology
    from podsim.api import run as run
    from podsim.api import to_chakra as to_chakra
    from podsim.fleet import goodput as goodput
    from podsim.fleet import scheduling as scheduling
    from podsim.inputs.errors import InputError as InputError
    from podsim.result import Result as Result
    from podsim.scenario.scenario import Scenario as Scenario
    from podsim.studies.bandwidth import bandwidth as bandwidth
    from podsim.studies.calibration.calibrate import calibrate as calibrate
    from podsim.studies.calibration.profile import profile as profile
    from podsim.studies.calibration.validate import validate as validate
    from podsim.studies.comparison.compare import compare as compare
    from podsim.studies.comparison.diff import diff as diff
    from podsim.studies.plan import plan as plan
    from podsim.studies.sweep import sweep as sweep
    from podsim.studies.traffic import traffic as traffic
    from podsim.workloads.hlo.capture import from_jax as from_jax

# Each name is imported on first use, so that `podsim --help` starts at once.
_HOMES = {
    "InputError": "inputs.errors",
    "Result": "result",
    "Scenario": "scenario.scenario",
    "bandwidth": "studies.bandwidth",
    "calibrate": "studies.calibration.calibrate",
    "compare": "studies.comparison.compare",
    "diff": "studies.comparison.diff",
    "from_jax": "workloads.hlo.capture",
    "goodput": "fleet",
    "load": "api",
    "make_topology": "api",
    "plan": "studies.plan",
    "profile": "studies.calibration.profile",
    "run": "api",
    "scheduling": "fleet",
    "sweep": "studies.sweep",
    "to_chakra": "api",
    "traffic": "studies.traffic",
    "validate": "studies.calibration.validate",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'podsim' has no attribute {name!r}")
    from podsim.calls import public
    from podsim.inputs.signals import whole_imports

    with whole_imports():
        found = getattr(import_module(f"podsim.{_HOMES[name]}"), name)
    globals()[name] = found if isinstance(found, type) else public(found)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
