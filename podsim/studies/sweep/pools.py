"""The workers that run a sweep's points: processes on this machine, or those of a Dask cluster."""

import os
import signal
import threading
import time
from collections.abc import Callable, Collection, Hashable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager, suppress
from typing import Any, Protocol

import psutil
from joblib.externals.loky import ProcessPoolExecutor

from podsim.inputs.errors import InputError

CONNECT_SECONDS = 10
WORKER_SECONDS = 15  # How long a Dask cluster may have no workers. Restarting one takes a few seconds.
POLL_SECONDS = 0.2
# There is a worker for each core already.
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


class Pool(Protocol):
    """Work goes to one chosen worker, so that if that one dies, it is known what it was running."""

    def workers(self, at_least_one: bool) -> Collection[Hashable]:
        """The live workers. Raises `InputError` if the pool is lost, or if a wait for one is in vain."""

    def submit(self, worker: Any, function: Callable[[bytes], Any], argument: bytes) -> Future[Any]: ...


class LocalPool:
    """Each worker has an executor of its own, as one death breaks a whole executor."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._executors: dict[int, ProcessPoolExecutor] = {}

    def workers(self, at_least_one: bool) -> range:
        return range(self._count)

    def submit(self, worker: int, function: Callable[[bytes], Any], argument: bytes) -> Future[Any]:
        future: Future[Any]
        if worker in self._executors:
            with suppress(BrokenExecutor):
                future = self._executors[worker].submit(function, argument)
                return future
            self._executors[worker].shutdown()
        limits = {name: os.environ.get(name, "1") for name in _THREAD_LIMITS}
        self._executors[worker] = ProcessPoolExecutor(
            1, initializer=_follow_parent, initargs=(os.getpid(),), env=limits
        )
        future = self._executors[worker].submit(function, argument)
        return future

    def close(self) -> None:
        for executor in self._executors.values():
            executor.shutdown(kill_workers=True)
        self._executors.clear()


def _follow_parent(parent: int) -> None:
    """End this worker when the sweep's process has gone, even if that was killed with no chance to say so."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            sweep = psutil.Process(parent)
            while sweep.is_running() and sweep.status() != psutil.STATUS_ZOMBIE:
                time.sleep(POLL_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches workers too, but is the parent's to handle.
    threading.Thread(target=watch, daemon=True).start()


class DaskPool:
    """Left to itself, Dask would try a fatal point on one worker after another, and then wait for more."""

    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address

    def workers(self, at_least_one: bool) -> Collection[str]:
        with self._reporting_loss():
            alive = list(self._client.nthreads())
            return self._first_workers() if at_least_one and not alive else alive

    def submit(self, worker: str, function: Callable[[bytes], Any], argument: bytes) -> Future[Any]:
        with self._reporting_loss():
            executor = self._client.get_executor(workers=[worker], allow_other_workers=False, pure=False)
            future: Future[Any] = executor.submit(function, argument)
        return future

    def _first_workers(self) -> Collection[str]:
        demand = self._client.submit(int, pure=False)  # An adaptive cluster starts a worker only for a task.
        deadline = time.monotonic() + WORKER_SECONDS
        while time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            if workers := list(self._client.nthreads()):
                return workers
        demand.cancel()
        raise InputError(
            f"the Dask cluster at {self._address} has had no workers for {WORKER_SECONDS} s; "
            "start some, and run the sweep again"
        )

    @contextmanager
    def _reporting_loss(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # Dask's error depends on how far it has got in closing the client.
            raise InputError(
                f"the Dask scheduler at {self._address} has gone ({error}); start it, and run the sweep again"
            ) from None


@contextmanager
def dask_pool(address: str) -> Iterator[DaskPool]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("Dask is not installed; run `pip install 'podsim[dask]'`") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot reach a Dask scheduler at {address!r} ({error}); check the address"
        ) from None
    try:
        pool = DaskPool(client, address)
        pool.workers(at_least_one=True)  # Now, so that the sweep is refused and no point is said to fail.
        yield pool
    finally:
        if client.status == "running":  # One that has lost its scheduler closes itself.
            client.close()
