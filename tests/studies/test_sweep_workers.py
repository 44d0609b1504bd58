"""Workers that die, outlive their sweep or are not there. Dask stays on 127.0.0.1."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest
from helpers import us

import podsim
from podsim import InputError
from podsim.collectives import Schedule, Stage, register
from podsim.studies.sweep import pools

WAITS = [{"compute": {"time": 1}}]
PAIR = {"topology": "2", "program": [{"all_reduce": {"size": "1 MB"}}]}


def dies(chip):
    os._exit(1)


def outcomes(found):
    return [row["error"] or row["time_s"] for row in found.rows]


def test_a_worker_that_dies_costs_only_its_point(tmp_path):
    for resumed in (0, 2):  # The second time, the fatal point is the only one to run.
        found = podsim.sweep(PAIR, {"program": [WAITS, dies, WAITS]}, out=tmp_path, jobs=2)
        assert outcomes(found) == [1, "its worker died, perhaps for want of memory", 1]
        assert found.resumed == resumed


ENDLESS = """
import os, time, podsim

def program(chip):
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(600)

podsim.sweep({"topology": "1", "program": program}, {"seed": [0, 1]}, jobs=2)
"""


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_workers_end_with_their_sweep(stop):
    with psutil.Popen([sys.executable, "-c", ENDLESS], stdout=subprocess.PIPE) as sweep:
        workers = {int(sweep.stdout.readline()) for _ in range(2)}
        children = sweep.children(recursive=True)
        sweep.send_signal(stop)
        deadline = time.monotonic() + 60  # Meanwhile nothing waits for the sweep, so its id stays taken.
        while (left := list(filter(is_running, children))) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert sweep.wait() == -stop and workers <= {child.pid for child in children}
    for process in left:
        process.kill()
    assert not left


@pytest.fixture
def cluster(monkeypatch):
    """A scheduler in this process, with no workers yet."""
    distributed = pytest.importorskip("distributed")
    # Dask can find its own address by opening a socket towards an outside one.
    monkeypatch.setattr(distributed.utils, "_get_ip", lambda *_, **__: "127.0.0.1")
    local = {
        "host": "127.0.0.1",
        "protocol": "tcp",
        "dashboard_address": None,
        "worker_dashboard_address": None,
    }
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=0, threads_per_worker=1, processes=False, scheduler_kwargs=scheduler, **local
    ) as cluster:
        yield cluster


WORKER = """
import asyncio, sys, distributed

distributed.utils._get_ip = lambda *_, **__: "127.0.0.1"  # The same guard as the scheduler's.

async def serve():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    async with distributed.Worker(sys.argv[1], nthreads=1, **local) as worker:
        print(flush=True)
        await worker.finished()

asyncio.run(serve())
"""


@contextmanager
def worker_processes(cluster, count):
    """Nothing restarts these, so one that dies is gone for good."""
    command = [sys.executable, "-c", WORKER, cluster.scheduler_address]
    workers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(count)]
    try:
        assert all(worker.stdout.readline() for worker in workers)
        yield workers
    finally:
        for worker in workers:
            worker.kill()
            worker.communicate()


def test_a_cluster_of_one_thread_is_used(cluster):
    cluster.scale(1)
    found = podsim.sweep(PAIR, {"program": [WAITS] * 3}, dask=cluster.scheduler_address)
    assert outcomes(found) == [1, 1, 1]
    assert sum(worker.state.executed_count for worker in cluster.workers.values()) >= 3


def test_a_cluster_with_no_workers_is_refused(cluster, monkeypatch):
    monkeypatch.setattr(pools, "WORKER_SECONDS", 0)
    with pytest.raises(InputError, match=r"^the Dask cluster at tcp://127.0.0.1:\d+ has had no workers"):
        podsim.sweep(PAIR, {"seed": [0]}, dask=cluster.scheduler_address)


def test_dask_workers_get_algorithms_and_a_fatal_point_costs_one_worker(cluster, algorithms, monkeypatch):
    def sweep(grid):
        return outcomes(podsim.sweep(PAIR, grid, dask=cluster.scheduler_address))

    def swaps(rounds):
        messages = [(0, 1, 0, 10**6), (1, 0, 0, 10**6)]
        return lambda kind, size, group: Schedule([Stage.of_messages("add", messages)] * rounds)

    monkeypatch.setattr(pools, "WORKER_SECONDS", 0)
    with worker_processes(cluster, 2):
        died, *others = sweep({"program": [dies, WAITS, WAITS]})
        assert "worker died" in died and others == [1, 1]
        for rounds in (1, 3):
            register("mine", prove=False)(swaps(rounds))
            assert sweep({"algorithm": ["mine"]}) == [us(rounds * (10 + 1))]
        done, died, left = sweep({"program": [WAITS, dies, WAITS]})
        assert done == 1 and "worker died" in died and "no workers" in left


def test_a_scheduler_that_goes_costs_only_the_points_that_are_left(cluster, monkeypatch):
    monkeypatch.setattr(pools, "CONNECT_SECONDS", 1)
    cluster.scale(1)
    found = podsim.sweep(
        PAIR, {"program": [WAITS] * 3}, dask=cluster.scheduler_address, on_progress=lambda _: cluster.close()
    )
    assert outcomes(found)[0] == 1 and outcomes(found)[2].startswith("the Dask ")
