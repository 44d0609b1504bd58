"""From a goodput file to its result."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from podsim.fleet.checkpoints import CheckpointedJob
from podsim.fleet.lifecycle.blocks import CUBE_CHIPS
from podsim.fleet.packing import Scheduling, pack, usual_sizes
from podsim.fleet.result import Goodput
from podsim.fleet.scenario import JobScenario, SchedulingScenario, Source, is_scheduling, load
from podsim.inputs.document import Document
from podsim.inputs.errors import InputError, at
from podsim.inputs.schema import plain_word
from podsim.inputs.units import show_time
from podsim.network.topologies.torus import as_torus

if TYPE_CHECKING:
    from podsim.result import Result


def goodput(
    source: Source,
    set: Mapping[str, Any] | None = None,
    *,
    on_progress: Callable[[float], None] | None = None,
) -> Goodput:
    """Simulate the job in `source`: a path, the name of a bundled goodput file, or a mapping.

    `set` overrides fields by dotted key. `on_progress` is told the share done.

    >>> goodput("v5p-lifecycle", {"job.checkpoint_interval": "10 min"}).interval
    600.0
    """
    document = load(source, set)
    with document.placing_errors():
        if is_scheduling(document):
            raise InputError("this is a scheduling study; pass it to podsim.fleet.scheduling")
        scenario = document.parse(JobScenario)
        with at("topology"):
            topology = scenario.topology.build(scenario.seed)
        fleet, job = scenario.fleet(topology), scenario.job
        if job.step_time and scenario.topology.faults:
            raise InputError("only a `step_scenario` is slowed by them; remove them", "topology", "faults")
        with at("job", "step_scenario"):
            step = job.step_time or _simulate_step(scenario, document)
        work = CheckpointedJob(step, job.checkpoint_cost, job.restart_time)
        model = fleet.platform.provisioning.replace("_", "-")
        title = f"{topology}, {model}: {fleet.runs} × {show_time(fleet.duration)}"
        return Goodput(fleet, work, job.checkpoint_interval, title, on_progress)


def _simulate_step(scenario: JobScenario, parent: Document) -> float:
    """The time of the job's `step_scenario`, which `parent` holds or names."""
    from podsim.api import run
    from podsim.scenario.scenario import Scenario

    source = scenario.job.step_scenario or {}
    folder = parent.path.parent if parent.path else Path()
    if isinstance(source, Path) and source not in parent.typed and (folder / source).exists():
        source = folder / source
    document = Document.of(source, "scenarios")
    with document.placing_errors():
        data = document.data
        if isinstance(data, Mapping) and "topology" not in map(plain_word, data):
            data = {"topology": scenario.topology, **data}
        if document.path:
            step = Scenario.parse(data, document.path.parent)
        else:
            step = Scenario.parse(data, folder, parent.typed)
        own, job = step.place().topology, scenario.topology.build()
        if str(own) != str(job):
            raise InputError(f"the step is on {own}, but the job is on {job}; make them the same", "topology")
        if own.timed_faults:
            raise InputError(
                "the step is repeated, so it takes no timed faults; remove them", "topology", "faults"
            )
        if scenario.topology.faults not in ((), step.topology.faults):
            raise InputError(
                "this lacks the faults of the job's topology; add them, or remove it", "topology"
            )
        return _step_time(run(step))


def _step_time(result: "Result") -> float:
    """`podsim run` only remarks on a step that could never run. A job of such steps has no goodput."""
    for record in result.history.records:
        if not record.detail.get("fits_hbm", True):
            raise InputError(
                f"{record.name!r} cannot run on these chips ({record.note}); "
                "use more chips, or make the step smaller"
            )
    if not result.time:
        raise InputError("this step takes no time; give it some work")
    return result.time


def scheduling(source: Source, set: Mapping[str, Any] | None = None) -> Scheduling:
    """Run the scheduling study in `source`. The arguments are those of `goodput`."""
    document = load(source, set)
    study = document.parse(SchedulingScenario).scheduling
    with document.placing_errors(), at("scheduling"):
        with at("pod"):
            pod = as_torus(study.pod.build(), "a scheduling study")
        grid = study.grid(pod)
    sizes = sorted({*(study.slice_chips or usual_sizes(grid))})
    cube_hosts = int(pod.hosts[CUBE_CHIPS - 1]) + 1
    return Scheduling(str(pod), pack(grid, cube_hosts, sizes, sorted({*study.host_availability}), study.seed))
