"""A run against its baselines: what jitter cost it, and what each job lost by sharing the pod."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.clock import TICKS
from podsim.inputs.units import counted, show_time
from podsim.results.explain.path import CriticalPath
from podsim.results.explain.senders import Senders
from podsim.results.phrases import listed, percent, quoted
from podsim.simulation.history import History, JobRun

COLUMNS = ("name", "start_s", "end_s", "alone_s", "slowdown", "chips")
NOTABLE_SLOWDOWN = 1.001  # Less does not show in a sentence's figures.
MOST_JOBS, MOST_LINKS = 5, 3  # Those that the sentences name.


def straggler_figures(history: History) -> dict[str, float]:
    """The time with no jitter and what jitter cost, if the run has any. Lucky draws can cost less than 0."""
    if (steady := history.time_without_jitter) is None:
        return {}
    return {"time_without_jitter_s": steady / TICKS, "straggler_cost_s": (history.time - steady) / TICKS}


def straggler_sentences(history: History) -> list[str]:
    if not (steady := history.time_without_jitter):
        return []
    cost, without = history.time - steady, show_time(steady / TICKS)
    amount = f"{show_time(abs(cost) / TICKS)} ({percent(abs(cost) / steady)})"
    if cost > 0:
        return [f"Stragglers cost {amount}: with no jitter, the run takes {without}."]
    if cost < 0:
        return [f"Stragglers cost nothing here: this seed saves {amount} of the {without} with no jitter."]
    return ["Stragglers cost nothing: the run takes just as long with no jitter."]


def job_rows(history: History, chips: int) -> list[dict[str, Any]]:
    rows = []
    for job in history.jobs:
        times = (ticks / TICKS for ticks in (job.start, job.end, job.alone))
        size = chips if job.chips is None else len(job.chips)
        rows.append(dict(zip(COLUMNS, (_name(history, job), *times, job.slowdown, size), strict=True)))
    return rows


def job_sentences(senders: Senders) -> list[str]:
    """A sentence for each of the jobs that are slowed most."""
    jobs = senders.history.jobs
    if len(jobs) < 2:
        return []
    slowed = [number for number, job in enumerate(jobs) if job.slowdown > NOTABLE_SLOWDOWN]
    slowed.sort(key=lambda number: -jobs[number].slowdown)
    sentences = [_Slowdown(senders, number).sentence() for number in slowed[:MOST_JOBS]]
    return sentences or ["No job is slowed by another."]


class _Slowdown:
    def __init__(self, senders: Senders, number: int) -> None:
        self.senders, self.use, self.history = senders, senders.use, senders.history
        self.number, self.job = number, senders.history.jobs[number]

    def sentence(self) -> str:
        job = self.job
        times = f"{show_time((job.end - job.start) / TICKS)} against {show_time(job.alone / TICKS)} alone"
        is_large = job.slowdown >= 1.1
        how_much = f"{job.slowdown:.3g} times as long" if is_large else f"{percent(job.slowdown - 1)} longer"
        return f"The job {quoted(_name(self.history, job))} takes {how_much} ({times}), {self._cause()}."

    def _cause(self) -> str:
        own, others = np.zeros((2, len(self.use.wiring)), np.int64)
        for number, links, sizes in self._traffic():
            (own if number == self.number else others)[links] += sizes
        if not (shared := (own > 0) & (others > 0)).any():
            return self._cause_off_links()
        lent = self._lent() * shared
        ranked = np.lexsort([-others * shared, -lent])[: min(MOST_LINKS, np.count_nonzero(shared))]
        # If its critical path names some links, the other shared ones did not hold it up.
        worst = ranked[lent[ranked] > 0] if lent.any() else ranked
        by_job: Counter[int] = Counter()
        for number, links, sizes in self._traffic():
            if number is not None and number != self.number:
                by_job[number] += int(sizes[np.isin(links, worst)].sum())
        culprit, size = by_job.most_common(1)[0]
        share = percent(size / (own + others)[worst].sum())
        return (
            f"as other jobs use {counted(int(shared.sum()), 'link')} that it needs. It is held up most on "
            f"{listed([self.use.label(link) for link in worst.tolist()])}, where the job "
            f"{quoted(_name(self.history, self.history.jobs[culprit]))} sends {share} of the bytes"
        )

    def _cause_off_links(self) -> str:
        history, hosts = self.history, self.use.topology.hosts
        pairs = zip(history.records, history.record_jobs, strict=True)
        on_hosts = {number for record, number in pairs if record.unit == "host"}
        neighbours = [
            quoted(_name(history, job))
            for number, job in enumerate(history.jobs)
            if number != self.number
            and {number, self.number} <= on_hosts
            and np.isin(hosts[job.chips], hosts[self.job.chips]).any()
        ]
        if neighbours:
            return f"as it shares hosts with {listed(neighbours)}"
        return "though no other job sends on its links meanwhile"

    def _traffic(self) -> Iterator[tuple[int | None, Ints, Ints]]:
        """For each operation that ran while this job did: its job, its links and its bytes on those."""
        history, edges = self.history, self.history.edges
        meanwhile = (edges.first_start < self.job.end) & (edges.last_end > self.job.start)
        records = np.array([span.record for span in history.spans])[history.row_spans[meanwhile]]
        for index, runs in zip(*np.unique(records, return_counts=True), strict=True):
            record = history.records[index]
            yield history.record_jobs[index], record.links, runs * record.link_bytes

    def _lent(self) -> Floats:
        """The seconds for which each link held up the job's own critical path with others' bytes."""
        path, lent = CriticalPath(self.senders, self.job), np.zeros(len(self.use.wiring))
        for cause, seconds in path.seconds.items():
            if cause.bottleneck:
                lent[cause.bottleneck.link] += cause.bottleneck.lent * seconds
        return lent


def _name(history: History, job: JobRun) -> str:
    return history.records[job.record].name
