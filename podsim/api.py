"""The functions that Python users call."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, cast

from podsim.inputs.document import Document
from podsim.inputs.errors import InputError
from podsim.inputs.files import expanded
from podsim.network import Topology
from podsim.program import Program
from podsim.result import Result
from podsim.scenario.scenario import Scenario
from podsim.scenario.topology import TopologySpec
from podsim.simulation.baselines import with_baselines

Source = str | Path | Mapping[str, Any] | Scenario


def run(
    scenario: Source,
    set: Mapping[str, Any] | None = None,
    *,
    on_progress: Callable[[float], None] | None = None,
    shortcuts: bool = True,
    exact: bool = False,
) -> Result:
    """Simulate a scenario: a path, a bundled name, a mapping or a `Scenario`.

    `set` overrides fields by dotted key. `on_progress` is told the share done. Without `shortcuts`, every
    chip and every round of a loop is simulated, to the same result. `exact` sets the tolerance to 0.

    >>> ring = {"topology": "4", "program": [{"all_reduce": {"size": "4 MB", "algorithm": "ring"}}]}
    >>> run(ring).time, run(ring, {"topology.link.latency": 0}).time
    (6.6e-05, 6e-05)
    """
    document = document_of(scenario).override(set or {})
    parsed = document.parse(Scenario)
    with document.placing_errors():
        parsed = parsed.exactly() if exact else parsed
        context = parsed.context()
        history = with_baselines(
            context.patterns,
            parsed.scripts(context),
            parsed.model,
            on_progress,
            shortcuts,
            parsed.seeded_jitter,
        )
    return Result(parsed, context.placement, history)


def load(path: str | Path) -> Result:
    """Reopen a result that `podsim run --out` or `Result.save` wrote: its folder, or the result.zip there."""
    from podsim.export import archive, folder, paths

    path = expanded(path)
    path = path / folder.RESULT if path.is_dir() else path
    source, placement, history = archive.read(path)
    return Result(paths.after_loading(source, path.parent), placement, history)


def to_chakra(scenario: Source, stem: str | Path, set: Mapping[str, Any] | None = None) -> list[Path]:
    """Write a scenario's program as the Chakra traces `stem`.0.et, `stem`.1.et, ... Returns the files."""
    from podsim.workloads.chakra.write.writing import write

    document = document_of(scenario).override(set or {})
    parsed = document.parse(Scenario)
    with document.placing_errors():
        if parsed.seeded_jitter:
            raise InputError("a Chakra trace is written with no jitter; remove this", "jitter")
        for index, job in enumerate(parsed.jobs):
            if job.start:
                raise InputError("a Chakra trace has no start time; remove this", "jobs", index, "start")
        context = parsed.context()
        scripts = parsed.scripts(context)
    programs = [scripts.own.get(rank, scripts.common) for rank in range(context.topology.chips)]
    if any(map(callable, programs)):
        raise InputError("a generator's steps are known only as it runs; give the program as a list of steps")
    return write(cast(list[Program], programs), context.topology, expanded(stem))


def document_of(scenario: Source) -> Document:
    return (
        Document(scenario.given()) if isinstance(scenario, Scenario) else Document.of(scenario, "scenarios")
    )


def make_topology(source: Any, seed: int = 0) -> Topology:
    """The topology that a name, a file, a mapping or a NetworkX graph describes.

    >>> print(make_topology("v5e-8x16"))
    v5e 8x16 mesh wrapped on y
    """
    return TopologySpec.parse(source).build(seed)
