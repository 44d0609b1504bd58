"""A run, and the further runs that it is held against: each job alone, and the whole with no jitter."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from podsim.arrays import Bools, Ints
from podsim.collectives.patterns.lookup import Patterns
from podsim.fabric import LinkModel
from podsim.inputs.errors import InputError
from podsim.network import Topology
from podsim.program import Section, Work, walk
from podsim.program.nodes import JOB
from podsim.simulation.history import History, JobRun
from podsim.simulation.jitter import Jitter
from podsim.simulation.runner import Scripts, simulate


def with_baselines(
    patterns: Patterns,
    scripts: Scripts,
    model: LinkModel,
    on_progress: Callable[[float], None] | None,
    shortcuts: bool,
    jitter: Jitter | None,
) -> History:
    """As `simulate`, with the history's `jobs` and `time_without_jitter` filled in."""
    if jitter and not _may_work(scripts):
        raise InputError(
            "the program has only transfers, and jitter changes only work; remove this", "jitter"
        )
    program = scripts.common if isinstance(scripts.common, tuple) else ()
    jobs = [node for node in program if isinstance(node, Section) and node.kind == JOB]
    run = partial(simulate, patterns, model=model, shortcuts=shortcuts, timed_faults=True)
    history = run(scripts, on_progress=on_progress, jitter=jitter)
    history = replace(history, jobs=_job_runs(history, jobs))
    if len(jobs) > 1:
        # Packets may steer round another job, so there it proves nothing that two have no link in common.
        for index in np.flatnonzero(_meets_others(history, patterns.topology) | model.has_packets).tolist():
            alone = run(Scripts((jobs[index],), {}), jitter=jitter)
            history.jobs[index] = history.jobs[index]._replace(alone=alone.time - history.jobs[index].start)
    if jitter:
        history = replace(history, time_without_jitter=run(scripts).time)
    return history


def _may_work(scripts: Scripts) -> bool:
    return any(
        callable(script) or any(isinstance(op, Work) for op, *_ in walk(script))
        for script in scripts.distinct
    )


def _job_runs(history: History, jobs: list[Section]) -> list[JobRun]:
    """Each is taken to be as fast as it would be alone."""
    spans = {
        record.name: span
        for span in (history.spans if jobs else ())
        if (record := history.records[span.record]).kind == JOB and record.section is None
    }
    runs = []
    for span in (spans[job.name] for job in jobs):
        start, end = int(span.starts.min()), int(span.ends.max())
        runs.append(JobRun(span.record, span.chips, start, end, alone=end - start))
    return runs


def _meets_others(history: History, topology: Topology) -> Bools:
    """Whether each job uses a link or a host that another uses too."""
    links = len(topology.wiring)
    used: list[dict[int, Ints]] = [{} for _ in history.jobs]
    for record, job in zip(history.records, history.record_jobs, strict=True):
        assert job is not None
        resources = links + topology.hosts[history.jobs[job].chips] if record.unit == "host" else record.links
        used[job][id(resources)] = resources
    own = [np.unique(np.concatenate(list(arrays.values()))) for arrays in used]
    users = np.bincount(np.concatenate(own))
    return np.array([(users[resources] > 1).any() for resources in own])
