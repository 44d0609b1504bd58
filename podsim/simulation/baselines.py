"""The further runs that a run is held against: each job with the pod to itself."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from podsim.arrays import Bools
from podsim.fabric import LinkModel
from podsim.network import Topology
from podsim.program import Section
from podsim.program.nodes import JOB
from podsim.simulation.history import History, JobRun
from podsim.simulation.runner import Scripts


def with_jobs(
    history: History,
    jobs: Sequence[Section],
    topology: Topology,
    model: LinkModel,
    simulate: Callable[[Scripts], History],
) -> History:
    """`history`, with the time of each of its `jobs` beside the others and alone."""
    records = {
        record.name: index
        for index, record in enumerate(history.records)
        if record.kind == JOB and record.section is None
    }
    spans = {span.record: span for span in history.spans}
    runs = []
    for job in jobs:
        span = spans[records[job.name]]
        start, end = int(span.starts.min()), int(span.ends.max())
        runs.append(JobRun(span.record, span.chips, start, end, alone=end - start))
    history = replace(history, jobs=runs)
    # Packets may steer round another job, so there it proves nothing that two have no link in common.
    meets = _meets_others(history, topology) | (not model.allows_shortcuts and len(jobs) > 1)
    for index in np.flatnonzero(meets).tolist():
        runs[index] = runs[index]._replace(
            alone=simulate(Scripts((jobs[index],), {})).time - runs[index].start
        )
    return history


def _meets_others(history: History, topology: Topology) -> Bools:
    """Whether each job uses a link or a host that another uses too."""
    if len(history.jobs) == 1:
        return np.zeros(1, bool)
    links = len(topology.wiring)
    used: list[dict[int, np.ndarray]] = [{} for _ in history.jobs]
    for record, job in zip(history.records, history.record_jobs, strict=True):
        assert job is not None
        resources = links + topology.hosts[history.jobs[job].chips] if record.unit == "host" else record.links
        used[job][id(resources)] = resources
    own = [np.unique(np.concatenate(list(arrays.values()))) for arrays in used]
    users = np.bincount(np.concatenate(own))
    return np.array([(users[resources] > 1).any() for resources in own])
