"""A spawned process that holds one target. A crash or a hang there fails one call, and nothing else."""

import atexit
import gc
import multiprocessing
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import psutil
from pebble import ProcessExpired, ProcessPool

from tilefuzz.devices.nvrtc import was_compiling
from tilefuzz.devices.orphans import die_with_parent
from tilefuzz.harness.checking.judge import Outcome, judge_batch, with_options
from tilefuzz.harness.checking.scratch import Scratch
from tilefuzz.ir.case import Case
from tilefuzz.ir.outcomes import NOWHERE, NVRTC, BrokenEnvironmentError, Verdict
from tilefuzz.ir.parser import parse
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.outside.process import PYTHON_OPTION
from tilefuzz.targets.registry import target_class
from tilefuzz.targets.target import Settings, Target, UsageError

P = ParamSpec("P")
T = TypeVar("T")

START_SECONDS = 600
MEMORY_POLL_SECONDS = 0.5
# Kernels are many small objects with few cycles, so Python's 700 has the collector run in vain.
OBJECTS_PER_COLLECTION = 50_000
TRIVIAL = """
def kernel(A: i32[4], B: i32[4]):
    for i in range(4):
        B[i] = A[i] + 1
"""


@dataclass(frozen=True)
class Identity:
    """What every result is a result of."""

    target: str
    version: str
    device: str
    # The version of the baseline, if there is one.
    baseline: str = ""

    def __str__(self) -> str:
        against = f" against {self.baseline}" if self.baseline else ""
        where = "with nothing to run on" if self.device == NOWHERE else f"on the {self.device}"
        return f"{self.target} {self.version}{against} {where}"


class WorkerLostError(Exception):
    """The process died or hung. `outcome` is what that means for the case that it was running."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.outcome = outcome

    def __str__(self) -> str:
        return self.outcome.message


class ClosedError(Exception):
    """Another thread closed the worker."""


class Worker:
    _scratch: Scratch

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.target_class = target_class(settings.target)
        if settings.plants and settings.target != "builtin":
            raise UsageError("faults can be planted only in the builtin target")
        if settings.python and settings.target == "builtin":
            raise UsageError("--python is for an outside compiler; name it with --target")
        if settings.baseline is not None and not self.target_class.is_isolated:
            raise UsageError("--baseline is for an outside compiler; name it with --target")
        self.start_seconds = 0.0
        self._lock = threading.Lock()
        self._is_closed = False
        self._pool: ProcessPool | None = None
        self._identity: Identity | None = None
        # All CPU time, and the compiler's own, by process.
        self._usage: dict[object, tuple[float, float]] = {}
        self._process: psutil.Process | None = None
        self._measured_at = self._megabytes = 0.0

    @property
    def cpu_seconds(self) -> float:
        return sum(total for total, _ in list(self._usage.values()))

    @property
    def compiler_cpu_seconds(self) -> float:
        return sum(compiler for _, compiler in list(self._usage.values()))

    def start(self) -> Identity:
        """Have a process whose target has passed a trivial case."""
        if self._identity is None:
            started = time.monotonic()
            try:
                self._identity = self._submit(START_SECONDS, prove_target, (), {})
            except WorkerLostError as lost:
                raise BrokenEnvironmentError(
                    f"The target {self.settings.target} cannot start: {lost}"
                ) from None
            self.start_seconds = time.monotonic() - started
        return self._identity

    def call(
        self, seconds: float, task: Callable[Concatenate[Target, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `task(target, ...)` in the process. Raises `WorkerLostError`."""
        # What has leaked so far must not be held against the next case.
        if self._megabytes > self.settings.memory / 2:
            self.stop()
        self.start()
        return self._submit(seconds, task, args, kwargs)

    def refresh(self) -> None:
        """Have the next case meet a fresh compiler. Where that is enough, precompiled headers are kept."""
        # A kernel may have spoilt a card's context.
        if not (self._identity and self._identity.device != "gpu" and self.call(START_SECONDS, restart)):
            self.stop()

    def stop(self) -> None:
        """End the process. The next call starts a fresh one."""
        with self._lock:
            pool, self._pool, self._identity = self._pool, None, None
            self._process, self._megabytes = None, 0.0
            if pool:
                pool.stop()
                pool.join()
                self._scratch.remove()
                atexit.unregister(self.close)

    def close(self) -> None:
        self._is_closed = True
        self.stop()

    def _submit(
        self, seconds: float, task: Callable[..., T], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> T:
        with self._lock:
            if self._is_closed:
                raise ClosedError
            if self._pool is None:
                self._scratch = Scratch()
                held = [str(self._scratch.path), self._scratch.lifeline]
                context = multiprocessing.get_context("spawn")
                self._pool = ProcessPool(1, initializer=prepare, initargs=held, context=context)
                atexit.register(self.close)
            future = self._pool.schedule(run_task, [self.settings, task, args, kwargs], timeout=seconds)
        try:
            # A pool that is stopped never settles its futures.
            while not wait([future], timeout=0.2).done:
                if self._is_closed:
                    raise ClosedError
                self._limit_memory()
            value, process, usage = future.result()
        except TimeoutError:
            raise self._lost(Verdict.TIMEOUT, f"no result after {seconds:.0f} s") from None
        except ProcessExpired as death:
            how = signal.strsignal(-death.exitcode) if death.exitcode < 0 else f"exit status {death.exitcode}"
            raise self._lost(Verdict.CRASH, f"the process died: {how}") from None
        except BrokenProcessPool:
            # Closing a pool that is just receiving a result breaks it.
            if self._is_closed:
                raise ClosedError from None
            raise
        self._usage[process] = usage
        with suppress(psutil.NoSuchProcess):
            self._process = self._process or psutil.Process(process)
        return cast(T, value)

    def _limit_memory(self) -> None:
        """Watch the memory in use, since CUDA and torch reserve far more address space than they need."""
        if not self._process or time.monotonic() - self._measured_at < MEMORY_POLL_SECONDS:
            return
        with suppress(psutil.NoSuchProcess):
            family = [self._process, *self._process.children(recursive=True)]
            self._megabytes = max(process.memory_info().rss for process in family) / 2**20
        self._measured_at = time.monotonic()
        if self._megabytes > self.settings.memory:
            message = f"it needed more than {self.settings.memory} MB of memory"
            raise self._lost(Verdict.CRASH, message, may_be_ours=False)

    def _lost(self, verdict: Verdict, message: str, may_be_ours: bool = True) -> Exception:
        if self._is_closed:
            return ClosedError()
        device = self._identity.device if self._identity else ""
        blame = NVRTC if was_compiling(self._scratch.path) else ""
        self.stop()
        if may_be_ours and not blame and self.target_class.is_isolated:
            return WorkerLostError(
                Outcome(Verdict.HARNESS_ERROR, f"in our own worker, {message}", device=device)
            )
        return WorkerLostError(Outcome(verdict, message, device=device, seen_by=("compiler",), blame=blame))


# The rest runs in the worker's process.


def prepare(scratch: str, lifeline: Connection) -> None:
    """The pool keeps `lifeline` open for as long as this process lives."""
    os.set_inheritable(lifeline.fileno(), False)
    os.environ["TMPDIR"] = tempfile.tempdir = scratch
    # Standard output belongs to the parent's report, whatever a compiler prints.
    os.dup2(2, 1)
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    die_with_parent()


_targets: list[Target] = []


def run_task(
    settings: Settings, task: Callable[..., T], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[T, int, tuple[float, float]]:
    if not _targets:
        _targets.append(target_class(settings.target)(settings))
    target = _targets[0]
    value = task(target, *args, **kwargs)
    builds = [target, target.baseline] if target.baseline else [target]
    in_children = sum(build.child_cpu_seconds for build in builds)
    in_compilers = sum(build.compiler_cpu_seconds for build in builds)
    return value, os.getpid(), (time.process_time() + in_children, in_compilers)


def restart(target: Target) -> bool:
    return all(build.restart() for build in (target, target.baseline) if build)


def prove_target(target: Target) -> Identity:
    """One clear message about a broken compiler is better than a flood of findings."""
    target.check_options(target.settings.options)
    case = with_options(parse(TRIVIAL), target.settings)
    identity = _proved(target, case)
    try:
        return (
            replace(identity, baseline=_proved(target.baseline, case).version)
            if target.baseline
            else identity
        )
    except BrokenEnvironmentError as error:
        cause = str(error).replace(PYTHON_OPTION, "--baseline")
        raise BrokenEnvironmentError(f"The baseline cannot be used: {cause}") from None


def _proved(target: Target, case: Case) -> Identity:
    (outcome,) = judge_batch(target, [case], [expect(case)])
    if outcome.verdict not in (Verdict.PASS, Verdict.COMPILED):
        problem = f"{target.name} {target.version} does not pass a trivial case: {outcome}\n{outcome.quote}"
        raise BrokenEnvironmentError(problem.strip())
    return Identity(target.name, target.version, outcome.device or target.device)
