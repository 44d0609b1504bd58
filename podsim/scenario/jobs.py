"""Jobs: programs that each have part of a pod, and share its links and hosts."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from podsim.arrays import NONE
from podsim.clock import check_span
from podsim.inputs.errors import InputError, at
from podsim.inputs.schema import Model, Seconds
from podsim.network.ranks import show_ranks
from podsim.program import Section
from podsim.program.nodes import JOB
from podsim.steps.axes import AxesSpec, with_own_axes
from podsim.steps.base import Chips, Name, ranks_of
from podsim.steps.context import Context
from podsim.steps.control import Steps, lower


class Job(Model):
    """A program on chips of its own. In it, "all chips" means those, and ranks are still the pod's."""

    name: Name
    """What results call the job. No two jobs may share a name."""
    chips: Chips | None = None
    """Its chips, which no other job may have. By default, all the pod's."""
    axes: AxesSpec = Field(default_factory=dict)
    """Logical axes over the job's own chips."""
    start: Seconds = 0.0
    """The time at which its chips begin the program."""
    program: Steps
    """The steps that its chips run."""

    def lower(self, context: Context) -> Section:
        """`context` is limited to its chips."""
        with at("start"):
            check_span(self.start)
        context = with_own_axes(context, self.axes)
        with at("program"):
            body = lower(self.program, context.at("program"))
        return Section(
            name=self.name,
            kind=JOB,
            chips=context.chips,
            body=body,
            start=self.start,
            tables={"logical axes": context.placement.describe()} if self.axes else {},
        )


def lower_jobs(jobs: Sequence[Job], context: Context) -> tuple[Section, ...]:
    """A section for each job. A chip takes part in only one, so they all run side by side."""
    owners, sections = np.full(context.topology.chips, NONE), []
    for index, job in enumerate(jobs):
        with at("jobs", index):
            if any(job.name == earlier.name for earlier in jobs[:index]):
                raise InputError(f"another job is called {job.name!r} too; rename one", "name")
            with at("chips"):
                own = context.limited_to(ranks_of(job.chips, context.topology)) if job.chips else context
                if (other := owners[own.ranks].max()) != NONE:
                    raise InputError(
                        f"the job {jobs[other].name!r} already has "
                        f"{show_ranks(own.ranks[owners[own.ranks] == other])}; give each chip to one job. "
                        "To run two things on the same chips, use `parallel` within a job"
                    )
            owners[own.ranks] = index
            sections.append(job.lower(own.at("jobs", index)))
    return tuple(sections)
