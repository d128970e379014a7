"""Step the driver's process along, and collect the cases that deserve a run on the device."""

import hashlib
import multiprocessing
import time
from dataclasses import dataclass, field
from importlib.util import find_spec
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from tilefuzz.harness.campaign.guided.driver import drive
from tilefuzz.harness.campaign.plan import Plan
from tilefuzz.harness.checking.judge import Outcome
from tilefuzz.harness.checking.worker import ClosedError
from tilefuzz.ir.outcomes import BrokenEnvironmentError

STEP_SECONDS = 3.0


@dataclass
class GuidedCases:
    """The texts of the cases that reached new code, and of those that failed."""

    tried: int = 0
    # Whether the last of them ended the driver.
    was_fatal: bool = False
    novel: list[str] = field(default_factory=list)
    suspect: list[str] = field(default_factory=list)
    # Our own, in making a case.
    errors: list[Outcome] = field(default_factory=list)


class Guide:
    """The driver runs only inside `advance`, so it takes no core from the jobs."""

    def __init__(self, plan: Plan) -> None:
        if not find_spec("atheris"):
            raise BrokenEnvironmentError('--guided needs Atheris: pip install ".[guided]"')
        self.cpu_seconds = self._earlier_seconds = 0.0
        # Only a cache of coverage: what these bytes mean changes with the generators.
        self._plan, self._inputs = plan, plan.out / "atheris"
        self._process: BaseProcess | None = None
        self._is_closed = False
        # The input that the driver waits to try, and its case.
        self._next: tuple[bytes, str | Outcome] = b"", ""

    def advance(self, cases: int, timeout: float) -> GuidedCases:
        """Let Atheris run for a few seconds, or until it has found so many cases to check."""
        if not self._process:
            self._start(timeout)
        found, deadline = GuidedCases(), time.monotonic() + STEP_SECONDS
        while self._process and time.monotonic() < deadline and len(found.novel + found.suspect) < cases:
            data, text = self._next
            # LibFuzzer stores an input that reaches new code under its hash, before it tries the next.
            stored = self._inputs / hashlib.sha1(data, usedforsecurity=False).hexdigest()
            was_stored, fails = stored.exists(), True
            try:
                self._driver.send(None)
                fails, seconds = self._receive(timeout)
                self.cpu_seconds, self._next = self._earlier_seconds + seconds, self._receive(timeout)
            except (EOFError, OSError):
                self._stop()
                found.was_fatal = True
            found.tried += 1
            if isinstance(text, Outcome):
                found.errors.append(text)
                break
            found.novel += [text] * (stored.exists() and not was_stored)
            found.suspect += [text] * fails
        return found

    def close(self) -> None:
        self._is_closed = True
        self._stop()

    def _start(self, timeout: float) -> None:
        self._inputs.mkdir(exist_ok=True)
        context = multiprocessing.get_context("spawn")
        self._driver: Connection[Any, Any]
        self._driver, theirs = context.Pipe()
        self._process = context.Process(target=drive, args=(self._plan, self._inputs, theirs), daemon=True)
        self._process.start()
        theirs.close()
        self._earlier_seconds = self.cpu_seconds
        try:
            self._next = self._receive(timeout)
        except (EOFError, OSError):
            raise BrokenEnvironmentError("Atheris does not start with this Python.") from None

    def _receive(self, timeout: float) -> Any:
        try:
            if not self._driver.poll(timeout):
                raise TimeoutError
            return self._driver.recv()
        finally:
            if self._is_closed:
                raise ClosedError

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            process.join()
