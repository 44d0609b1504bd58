"""Running a sweep's points, in this process or on workers."""

import pickle
from collections import deque
from collections.abc import Generator, Hashable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import closing
from typing import Any

from joblib import effective_n_jobs

from podsim.api import run
from podsim.inputs.errors import InputError
from podsim.inputs.registry import using
from podsim.result import Result
from podsim.results.explain.baselines import straggler_figures
from podsim.results.operations import operation_totals
from podsim.scenario.scenario import Scenario
from podsim.studies.sweep.code import Point
from podsim.studies.sweep.pools import POLL_SECONDS, LocalPool, Pool, dask_pool
from podsim.support.signals import unwinding_on_termination

Figures = dict[str, Any]
TOTALS = ("time_s", "bound_s", "compute_s", "exposed_communication_s", "link_bytes", "busiest_link_bytes")
_DIED = "its worker died, perhaps for want of memory"


def evaluate(
    points: dict[int, Point], jobs: int | None, dask: str | None
) -> Generator[tuple[int, Figures], None, None]:
    """Each point's number and figures, as it finishes. A point that fails has only an `error`.

    Close the generator to stop the workers.
    """
    if not points:
        return
    if dask:
        with dask_pool(dask) as cluster:
            yield from _on_workers(points, cluster)
    elif (count := effective_n_jobs(jobs or -1)) > 1:
        with unwinding_on_termination(), closing(LocalPool(min(count, len(points)))) as local:
            yield from _on_workers(points, local)
    else:
        for index, point in points.items():
            yield index, _simulate(point.scenario)


def _on_workers(points: dict[int, Point], pool: Pool) -> Iterator[tuple[int, Figures]]:
    """A worker has one point at a time. More would gain little, as a simulation holds Python's lock."""
    waiting = deque(points)
    running: dict[Hashable, tuple[int, Future[Figures]]] = {}
    while waiting or running:
        wait([future for _, future in running.values()], POLL_SECONDS, FIRST_COMPLETED)
        try:
            alive = pool.workers(at_least_one=not running)
        except InputError as error:
            yield from ((index, _outcome(future, lost=str(error))) for index, future in running.values())
            yield from ((index, _failure(error)) for index in waiting)
            return
        ended = [worker for worker, (_, future) in running.items() if future.done() or worker not in alive]
        finished = [(index, _outcome(future)) for index, future in map(running.pop, ended)]
        for worker in alive:
            if waiting and worker not in running:
                index = waiting.popleft()
                running[worker] = index, _started(points[index], pool, worker)
        yield from finished


def _started(point: Point, pool: Pool, worker: Hashable) -> Future[Figures]:
    try:
        return pool.submit(worker, _simulate_pickled, point.pickled())
    except InputError as error:
        failed = Future[Figures]()
        failed.set_exception(error)
        return failed


def _outcome(future: Future[Figures], lost: str = _DIED) -> Figures:
    """The figures of a point that has finished, or else the error `lost`."""
    # An unfinished task is cancelled, or else it would run again on a worker restarted at the same address.
    if future.cancel() or isinstance(future.exception(), BrokenExecutor):
        return {"error": lost}
    return _failure(error) if (error := future.exception()) else future.result()


def _simulate_pickled(data: bytes) -> Figures:
    point: Point = pickle.loads(data)  # From the sweep's own process, never from a file.
    with using(point.entries):
        return _simulate(point.scenario)


def _simulate(scenario: Scenario) -> Figures:
    try:
        return _figures(run(scenario))
    except Exception as error:
        return _failure(error)


def _failure(error: BaseException) -> Figures:
    return {"error": str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"}


def _figures(result: Result) -> Figures:
    """The run's totals and, if it is one operation or one step of a workload, that one's own figures."""
    totals = result.totals()
    figures = {key: totals[key] for key in TOTALS} | straggler_figures(result.history)
    figures |= {f"{job['name']}_slowdown": job["slowdown"] for job in totals.get("jobs", ())}
    outermost = [row for row in operation_totals(result.history) if row["section"] is None]
    if len(outermost) == 1:
        own = {key: value for key, value in outermost[0].items() if isinstance(value, int | float)}
        figures |= {key: value for key, value in own.items() if key not in (*TOTALS, "runs")}
    return figures
