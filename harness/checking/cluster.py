"""Workers on a Dask cluster. Each Dask worker holds an ordinary worker process, and only data travels."""

import multiprocessing
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any, Self, TypeVar, cast
from uuid import uuid4

from tilefuzz.harness.checking.worker import ClosedError, Worker
from tilefuzz.ir.outcomes import BrokenEnvironmentError
from tilefuzz.targets.target import Settings

T = TypeVar("T")

CONNECT_SECONDS = 15
# How long a cluster may be without workers.
ABSENCE_SECONDS = 120
# A process that hears nothing for so long ends, so a campaign that is killed leaves none on the cluster.
IDLE_SECONDS = 60


class Cluster:
    """A context manager. It has a job for each worker that is there at the start."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise BrokenEnvironmentError('--scheduler needs Dask: pip install ".[cluster]"') from None
        self.losses = (distributed.KilledWorker, CancelledError, OSError)
        self._lock, self._places = threading.Lock(), dict[int, str]()
        try:
            # A client would go on trying an address that cannot be one.
            distributed.comm.resolve_address(address)
            self.client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise BrokenEnvironmentError(f"No Dask scheduler answers at {address}: {error}") from None
        try:
            self.jobs = len(self.addresses())
            self._require_tilefuzz()
        except BaseException:
            self.client.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()

    def addresses(self) -> list[str]:
        deadline = time.monotonic() + ABSENCE_SECONDS
        while not (found := sorted(self.client.nthreads())):
            if time.monotonic() > deadline:
                raise BrokenEnvironmentError(f"The cluster has had no worker for {ABSENCE_SECONDS} s.")
            time.sleep(0.5)
        return found

    def place(self, job: int) -> tuple[str, int]:
        """The job's worker, and that worker's rank on its machine, which decides its GPU."""
        alive = self.addresses()
        with self._lock:
            others = [address for other, address in self._places.items() if other != job]
            chosen = min(alive, key=lambda address: (others.count(address), address != self._places.get(job)))
            self._places[job] = chosen
        host = chosen.rpartition(":")[0]
        return chosen, [address for address in alive if address.rpartition(":")[0] == host].index(chosen)

    def _require_tilefuzz(self) -> None:
        ours = metadata.version("tilefuzz")
        for address, theirs in self.client.run(metadata.version, "tilefuzz", on_error="return").items():
            if theirs != ours:
                raise BrokenEnvironmentError(f"The Dask worker at {address} needs tilefuzz {ours}: {theirs}")


class RemoteWorker(Worker):
    """If a Dask worker dies, Dask runs its call again on another, so no case is blamed or lost."""

    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        super().__init__(settings)
        self._cluster, self._job, self._session = cluster, uuid4().hex, uuid4().hex

    def stop(self) -> None:
        self._identity, self._session = None, uuid4().hex

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            try:
                self._cluster.client.run(
                    release, self._job, on_error="ignore", callback_timeout=CONNECT_SECONDS
                )
            except self._cluster.losses:
                return  # The process ends by itself once it is idle.

    def _submit(
        self, seconds: float, task: Callable[..., T], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> T:
        cluster = self._cluster
        try:
            address, rank = cluster.place(self.settings.gpu_index)
            call = Call(
                self._job, self._session, replace(self.settings, gpu_index=rank), seconds, task, args, kwargs
            )
            future = cluster.client.submit(call, pure=False, workers=[address], allow_other_workers=True)
            while not self._is_closed:
                try:
                    value, error, process, usage = future.result(timeout=1)
                except TimeoutError:
                    cluster.addresses()
                    continue
                self._usage[process] = usage
                if isinstance(error, ClosedError) and not self._is_closed:
                    # That Dask worker was shutting down.
                    self.stop()
                    return self._submit(seconds, task, args, kwargs)
                if error:
                    raise error
                return cast(T, value)
        except cluster.losses as loss:
            raise BrokenEnvironmentError(f"The cluster is lost: {loss!r}") from None
        raise ClosedError


# The rest runs on a Dask worker.


@dataclass
class Held:
    session: str
    worker: Worker
    name: str
    idle: threading.Timer | None = None


_held: dict[str, Held] = {}


@dataclass(frozen=True)
class Call:
    """A new `session` of a job gets a fresh process."""

    job: str
    session: str
    settings: Settings
    seconds: float
    task: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __call__(self) -> tuple[Any, Exception | None, str, tuple[float, float]]:
        # Dask makes its workers daemons, which may have no children. Ours end with their parent anyway.
        multiprocessing.current_process().daemon = False
        held = _held.get(self.job)
        if held and held.idle:
            held.idle.cancel()
        if not held or held.session != self.session:
            release(self.job)
            held = _held[self.job] = Held(self.session, Worker(self.settings), uuid4().hex)
        value, error, worker = None, None, held.worker
        try:
            value = worker.call(self.seconds, self.task, *self.args, **self.kwargs)
        except Exception as raised:
            error = raised
        held.idle = threading.Timer(IDLE_SECONDS, release, [self.job])
        held.idle.daemon = True
        held.idle.start()
        return value, error, held.name, (worker.cpu_seconds, worker.compiler_cpu_seconds)


def release(job: str) -> None:
    if held := _held.pop(job, None):
        held.worker.close()
