"""The GPU as a device. Kernels run in a worker process, which is replaced whenever one ruins it."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from multiprocessing.util import Finalize
from typing import Any, NoReturn, TypeVar, cast

from tilefuzz.devices import gpu_driver
from tilefuzz.devices.architectures import DEFAULT_ARCH, compute_capability, runs_on
from tilefuzz.devices.device import Job, Module
from tilefuzz.devices.orphans import die_with_parent
from tilefuzz.ir.outcomes import BrokenEnvironmentError, Fault, Observation, Verdict

KERNEL_SECONDS = 10.0
# For all that the worker does besides waiting for kernels: starting the driver, and compiling PTX.
DRIVER_SECONDS = 120.0
MIN_CAPABILITY = 75
T = TypeVar("T")


class DriverLostError(Exception):
    """The worker died or hung. The argument is the fault of the job that it was running."""


class Worker:
    """One process, spawned on demand, because CUDA does not survive a fork.

    It is killed and never asked to stop: beside a kernel that still runs, every clean-up blocks. A pool would
    also leak its semaphores each time that the process which holds it is killed.
    """

    def __init__(self) -> None:
        self._connection: Connection | None = None
        self._kill: Callable[[], object] = lambda: None

    def call(self, function: Callable[..., T], *arguments: Any, seconds: float) -> T:
        connection = self._connection or self._start()
        try:
            connection.send((function, arguments))
            if not connection.poll(seconds):
                raise DriverLostError(Fault(Verdict.TIMEOUT, f"the driver hung for {seconds:.0f} s"))
            value, error = connection.recv()
        except BaseException as loss:
            self.stop()
            if isinstance(loss, EOFError | ConnectionError):
                raise DriverLostError(Fault(Verdict.CRASH, "the driver crashed")) from None
            raise
        if error:
            raise error
        return cast(T, value)

    def stop(self) -> None:
        self._connection = None
        self._kill()

    def _start(self) -> Connection:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        with theirs:
            process = context.Process(target=serve, args=[theirs])
            process.start()
        # Unlike `atexit`, this also runs in a child process, and before that waits for its own children.
        self._kill = Finalize(self, kill, (process,), exitpriority=0)
        return self._connection


def kill(process: BaseProcess) -> None:
    process.kill()
    process.join()


def serve(connection: Connection) -> NoReturn:
    """Answer calls in the worker's process. It ends by `os._exit`, as PyCUDA aborts at a normal exit."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    die_with_parent()
    with suppress(EOFError, ConnectionError):
        while True:
            function, arguments = connection.recv()
            try:
                connection.send((function(*arguments), None))
            except Exception as error:
                connection.send((None, error))
    os._exit(0)


def arch_for(card: gpu_driver.Card, wanted: str | None) -> str:
    has = f"The card ({card.description}) is sm_{card.capability}"
    if card.capability < MIN_CAPABILITY:
        raise BrokenEnvironmentError(f"{has}, but NVRTC 13.0 needs sm_{MIN_CAPABILITY} or later.")
    if wanted is None:
        return f"sm_{min(card.capability, compute_capability(DEFAULT_ARCH))}"
    if not runs_on(wanted, card.capability):
        raise BrokenEnvironmentError(f"{has}, and cannot run code for {wanted}.")
    return wanted


class Gpu:
    name = "gpu"

    def __init__(
        self, arch: str | None = None, index: int = 0, kernel_seconds: float = KERNEL_SECONDS
    ) -> None:
        self._index, self._kernel_seconds, self._worker = index, kernel_seconds, Worker()
        try:
            card = self._worker.call(gpu_driver.describe_card, index, seconds=DRIVER_SECONDS)
            self.arch = arch_for(card, arch)
        except DriverLostError:
            raise BrokenEnvironmentError("The NVIDIA driver crashed or hung as it started.") from None
        except BrokenEnvironmentError:
            self.close()
            raise
        self.description, self.capability = card

    def run(self, module: Module, jobs: Sequence[Job]) -> list[list[Observation]]:
        results: list[list[Observation]] = []
        while len(results) < len(jobs):
            results += self._run_some(module, jobs[len(results) :])
        return results

    def close(self) -> None:
        self._worker.stop()

    def _run_some(self, module: Module, jobs: Sequence[Job]) -> list[list[Observation]]:
        """The results of the first jobs, and of one at least."""
        launches = sum(len(job.launches) * len(job.runs) for job in jobs)
        seconds = DRIVER_SECONDS + launches * self._kernel_seconds
        try:
            results, spoilt = self._worker.call(
                gpu_driver.run_jobs, self._index, module, jobs, self._kernel_seconds, seconds=seconds
            )
        except DriverLostError as lost:
            if len(jobs) > 1:
                return [self._run_some(module, [job])[0] for job in jobs]
            return [[Observation(fault=lost.args[0])]]
        if spoilt:
            self._worker.stop()
        return results
