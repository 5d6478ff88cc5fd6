"""A Dask cluster as the runner of our tasks."""

import hashlib
import logging
import os
import pickle
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import dask.config
from distributed import Client, KilledWorker, LocalCluster, get_worker, worker_client

from nidscli import __version__
from nidscli.errors import InputError, NidsError
from nidscli.files import scratch_folder
from nidscli.tasks.runner import Tasks, usable_cores
from nidscli.tasks.spill import Spill

LOCAL = "local"
CONNECT_S = 4
WAIT_FOR_WORKERS_S = 30.0  # at the start, and when the last one is lost
_LOOPBACK = "127.0.0.1"
_LOOK_EVERY_S = 1.0
_QUIET_LOCAL_CLUSTER = {
    "distributed.scheduler.http.routes": [],  # Dask cannot turn its web servers off, but they can be left empty
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
}


class ClusterError(NidsError):
    def __init__(self, address: str, cause: str) -> None:
        super().__init__(f"--cluster {address}: {cause}")


@contextmanager
def cluster_tasks(address: str) -> Iterator[Tasks]:
    """The workers of the scheduler at `address`, or for LOCAL those of a cluster that lasts as long as the block."""
    for library in ("distributed", "tornado", "asyncio"):  # whatever matters also arrives as an exception
        logging.getLogger(library).setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module="distributed")
        spill = stack.enter_context(Spill()).shared()  # it outlasts the workers, which write there
        scheduler = _start_local(stack) if address == LOCAL else address
        try:
            client = Client(scheduler, timeout=CONNECT_S, set_as_default=False, direct_to_workers=address == LOCAL)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            cause = str(error.__cause__ or error).rpartition(">: ")[2] or "it did not answer"
            raise ClusterError(address, f"no Dask scheduler could be reached there ({cause})") from error
        stack.callback(client.close)
        cluster = _Cluster(client, address)
        threads = cluster.check(spill.folder)
        stack.callback(cluster.finished.set)
        threading.Thread(target=cluster.watch, daemon=True).start()
        tasks = Tasks(cluster.submit, threads, spill, remote=True)
        yield replace(
            tasks, delegate=lambda function: cluster.submit(partial(_lead, threads, spill), function).result()
        )


def _start_local(stack: ExitStack) -> LocalCluster:
    folder = stack.enter_context(scratch_folder())
    stack.enter_context(dask.config.set(_QUIET_LOCAL_CLUSTER | {"temporary-directory": str(folder)}))
    # A scheduler runs the code of whoever reaches it. A certificate made for this run keeps other users out.
    cluster = LocalCluster(
        host=_LOOPBACK,
        security=True,
        n_workers=usable_cores(),
        threads_per_worker=1,
        memory_limit=0,
        silence_logs=logging.CRITICAL,
        dashboard_address=f"{_LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
    )
    return stack.enter_context(cluster)


@cache
def build() -> str:
    """The version, and a digest of the code, which must be the same on all machines."""
    files = sorted(path for path in Path(__file__).parents[1].rglob("*") if path.suffix in (".py", ".toml"))
    return f"{__version__} ({hashlib.sha256(b''.join(map(Path.read_bytes, files))).hexdigest()[:8]})"


class _Cluster:
    def __init__(self, client: Client, address: str) -> None:
        self.client, self.address = client, address
        self.finished, self.abandoned = threading.Event(), False

    def check(self, folder: Path) -> int:
        """Wait for a first worker, and see that all run our code and share `folder`. Gives their threads' count."""
        try:
            self.client.wait_for_workers(1, WAIT_FOR_WORKERS_S)
        except TimeoutError as error:
            raise ClusterError(
                self.address, f"it has no workers; start one with: dask worker {self.address}"
            ) from error
        try:
            builds = {"the scheduler": self.client.run_on_scheduler(build)}
        except Exception as error:  # whatever importing us raised there
            builds = {"the scheduler": error}
        for worker, theirs in self.client.run(build, on_error="return").items():
            if not isinstance(theirs, OSError):  # one that has just died
                builds[f"the worker {worker}"] = theirs
        for machine, theirs in builds.items():
            if theirs != build():
                raise ClusterError(self.address, f"{machine} {_other_build(theirs, build())}")
        for worker, is_shared in self.client.run(_is_shared, str(folder), on_error="return").items():
            if is_shared is False:
                cause = f"cannot write to this run's temporary folder, {folder}"
                advice = "set TMPDIR to a folder that all machines share, and run the workers as this user"
                raise ClusterError(self.address, f"the worker {worker} {cause}; {advice}")
        return max(sum(self.client.nthreads().values()), 1)

    def watch(self) -> None:
        """Dask would wait for ever for a worker to come back. Closing the client ends the wait."""
        last_seen = time.monotonic()
        while not self.finished.wait(_LOOK_EVERY_S):
            with suppress(Exception):  # the tasks report a lost scheduler
                if self.client.nthreads():
                    last_seen = time.monotonic()
                elif time.monotonic() - last_seen > WAIT_FOR_WORKERS_S:
                    self.abandoned = True
                    self.client.close()
                    return

    def submit(self, function: Callable[[Any], Any], item: Any) -> "_Task":
        job = pickle.dumps((function, item))  # as bytes, so that only the worker that runs it opens it
        with self.explained():
            return _Task(self, self.client.submit(_run, build(), job, key=f"nids-{os.urandom(12).hex()}"))

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            cause = "one task ended each worker that took it; they may need more memory (2 GB for each thread)"
            raise ClusterError(self.address, cause) from error
        except _WorkerError as error:
            raise ClusterError(self.address, str(error)) from error
        except Exception as error:
            if self.abandoned:
                raise ClusterError(self.address, "all its workers were lost, and none came back") from error
            if isinstance(error, CancelledError) or self.client.status != "running":
                raise ClusterError(self.address, "the connection to the scheduler was lost") from error
            raise


class _Task:
    """Its result stays on the worker until it is wanted. If that worker dies, Dask runs it again on another."""

    def __init__(self, cluster: _Cluster, future: Any) -> None:
        self._cluster, self._future = cluster, future

    def result(self) -> Any:
        with self._cluster.explained():
            return self._future.result()

    def cancel(self) -> None:
        self._future.release()


class _WorkerError(Exception):
    """A worker is not fit for the job. Unlike a bad file, that ends the run."""


def _run(wanted: str, job: bytes) -> Any:
    try:
        if build() != wanted:  # it joined after the check
            raise NidsError(f"it {_other_build(build(), wanted)}")
        function, item = pickle.loads(job)
        return function(item)
    except InputError:
        raise
    except NidsError as error:
        raise _WorkerError(f"on the worker {get_worker().address}: {error}") from error


def _lead(threads: int, spill: Spill, function: Callable[[Tasks], Any]) -> Any:
    """On a worker, which takes other tasks while this one waits for its own."""
    with worker_client() as client:
        return function(Tasks(_Cluster(client, client.scheduler.address).submit, threads, spill, remote=True))


def _is_shared(folder: str) -> bool:
    return os.access(folder, os.R_OK | os.W_OK | os.X_OK)


def _other_build(theirs: str | Exception, ours: str) -> str:
    state = f"cannot load nidscli ({theirs})" if isinstance(theirs, Exception) else f"runs nidscli {theirs}"
    return f"{state}; install this machine's version there, which is {ours}"
