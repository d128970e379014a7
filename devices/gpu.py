"""The GPU as a device. Kernels run in a worker process, which is replaced whenever one ruins it."""

import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.util import Finalize
from typing import Any, TypeVar

from pebble import ProcessExpired, ProcessPool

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


class Worker:
    """One process, spawned on demand, because CUDA does not survive a fork."""

    def __init__(self) -> None:
        self._pool: ProcessPool | None = None
        self.stop: Callable[[], object] = lambda: None

    def call(self, function: Callable[..., T], *arguments: Any, seconds: float) -> T:
        if not (self._pool and self._pool.active):
            context = multiprocessing.get_context("spawn")
            self._pool = ProcessPool(1, initializer=die_with_parent, context=context)
            # Unlike `atexit`, this also runs in a child process, and before that waits for its own children.
            # At priority 0 the pool's semaphores go first, so a signal during the slow stop leaks none.
            self.stop = Finalize(self, stop_pool, (self._pool,), exitpriority=0)
        try:
            return self._pool.schedule(function, arguments, timeout=seconds).result()
        except BrokenProcessPool as error:
            self.stop()
            raise BrokenEnvironmentError(f"The GPU's worker process does not start: {error}") from error

    def ask_driver(self, function: Callable[..., T], *arguments: Any) -> T:
        try:
            return self.call(function, *arguments, seconds=DRIVER_SECONDS)
        except (ProcessExpired, TimeoutError) as error:
            raise BrokenEnvironmentError(
                f"The NVIDIA driver crashed or hung as it started: {error}"
            ) from error


def stop_pool(pool: ProcessPool) -> None:
    pool.stop()
    pool.join()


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
            card = self._worker.ask_driver(gpu_driver.describe_card, index)
            self.arch = arch_for(card, arch)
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
        except (ProcessExpired, TimeoutError) as error:
            if len(jobs) > 1:
                return [self._run_some(module, [job])[0] for job in jobs]
            verdict = Verdict.TIMEOUT if isinstance(error, TimeoutError) else Verdict.CRASH
            return [[Observation(fault=Fault(verdict, f"the driver crashed or hung: {error}"))]]
        if spoilt:
            self._worker.stop()
        return results
