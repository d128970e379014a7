"""Start a runner beside an outside compiler, and exchange JSON with it."""

import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from tilefuzz.ir.outcomes import BrokenEnvironmentError, Fault, Verdict

BOOT = Path(__file__).parent / "runner" / "boot.py"
OLDEST_PYTHON = (3, 10)
GREETING_SECONDS = 60
PYTHON_OPTION = "--python (under pytest, --tilefuzz-python)"
_LOG_TAIL_BYTES = 2000
# Numerical libraries start a thread per core, which a campaign needs itself and a fork would lose.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

Message = dict[str, Any]


@dataclass(frozen=True)
class Compiler:
    """An outside compiler: the `module` to import, and the file of the `runner` that drives it."""

    title: str
    module: str
    oldest: str
    install: str
    runner: Path
    environment: dict[str, str] = field(default_factory=dict)
    # One step, pass or run that needs more CPU time than this has hung.
    step_seconds: float = 30


@dataclass
class Reply:
    """The items that a handler sent. With a `fault` it did not finish, and `running` is where it stopped."""

    items: list[Message] = field(default_factory=list)
    fault: Fault | None = None
    running: str = ""

    def all(self, key: str) -> list[Any]:
        return [item[key] for item in self.items if key in item]

    def last(self, key: str) -> Any:
        return next(reversed(self.all(key)), None)


class Runner:
    """A live runner. The constructor raises `BrokenEnvironmentError` unless the compiler can be used."""

    def __init__(self, compiler: Compiler, python: str | None = None) -> None:
        self.compiler = compiler
        self.python = python or sys.executable
        self.cpu_seconds = 0.0
        self.overhead_seconds = 0.0
        self._resources = ExitStack()
        self._start()

    def request(self, handler: str, **arguments: Any) -> Reply:
        """Call one of the runner's handlers. A crash or a hang spoils only this reply."""
        try:
            if not self._alive or self._process.poll() is not None:
                self.close()
                self._start()
            self._log.seek(0)
            self._log.truncate()
            self._write({"handler": handler, "arguments": arguments})
            return self._reply()
        except BaseException:
            # The rest of an interrupted reply would be taken for the next one.
            self.close()
            raise

    def close(self) -> None:
        self._alive = False
        self._resources.close()

    def _start(self) -> None:
        self._earlier_seconds = self.cpu_seconds
        try:
            self._spawn()
            self.version = self._greet()
        except BaseException:
            self.close()
            raise
        self._alive = True

    def _spawn(self) -> None:
        keep = self._resources.enter_context
        self._log = keep(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
        requests, replies, lifeline = os.pipe(), os.pipe(), os.pipe()
        self._requests = requests[1]
        self._replies = keep(open(replies[0], "rb"))  # noqa: SIM115
        self._resources.callback(os.close, requests[1])
        self._resources.callback(os.close, lifeline[1])
        theirs = {"requests": requests[0], "replies": replies[1], "lifeline": lifeline[0]}
        config = theirs | {
            "module": self.compiler.module,
            "runner": str(self.compiler.runner),
            "step_seconds": self.compiler.step_seconds,
            "oldest_python": OLDEST_PYTHON,
        }
        try:
            self._process = subprocess.Popen(
                [self.python, BOOT, json.dumps(config)],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=tuple(theirs.values()),
                env=os.environ | ONE_THREAD | self.compiler.environment,
                start_new_session=True,
            )
        except OSError as error:
            raise cannot_start(self.python, error) from None
        finally:
            for descriptor in theirs.values():
                os.close(descriptor)
        self._resources.callback(self._kill)

    def _kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def _greet(self) -> str:
        """Check the interpreter and the compiler, and return the compiler's version."""
        answers = select.select([self._replies], [], [], GREETING_SECONDS)[0]
        python = self._read().get("python") if answers else None
        require_python(self.python, python, self._tail())
        build = self._expect("version", "cannot be imported")
        version = _version(build["version"], build["commit"])
        # A development build of the oldest release counts as that release.
        if Version(version).release < Version(self.compiler.oldest).release:
            raise self._broken(f"is {version}, but {self.compiler.oldest} or later is needed")
        self.files: list[str] = self._expect("ready", f"is {version}, but does not work")["files"]
        return version

    def _expect(self, key: str, problem: str) -> Message:
        message = self._read()
        if key not in message:
            cause = message.get("broken") or f"{describe_exit(self._process.wait())}. {self._tail()}"
            raise self._broken(f"{problem} ({cause.strip()})")
        return message

    def _broken(self, problem: str) -> BrokenEnvironmentError:
        return BrokenEnvironmentError(
            f"{self.compiler.title} in {self.python} {problem}. Get it with `{self.compiler.install}`, "
            f"or name an interpreter that has it with {PYTHON_OPTION}."
        )

    def _write(self, message: Message) -> None:
        # If the runner is gone, the reply says so.
        with suppress(BrokenPipeError), open(self._requests, "wb", closefd=False) as requests:
            requests.write(json.dumps(message).encode() + b"\n")

    def _read(self) -> Message:
        """Read the next message, which is empty once the runner is gone."""
        for line in self._replies:
            # A process that dies leaves its last line unfinished.
            with suppress(ValueError):
                message: Message = json.loads(line)
                if "cpu" in message:
                    self.cpu_seconds = self._earlier_seconds + message["cpu"]
                self.overhead_seconds += message.get("overhead", 0.0)
                return message
        return {}

    def _reply(self) -> Reply:
        reply = Reply()
        # Until the request begins, a death is that of an idle worker.
        while (message := self._read()) and "began" not in message:
            pass
        while message := self._read():
            match message:
                case {"item": item}:
                    reply.items.append(item)
                case {"running": name}:
                    reply.running = name
                case {"error": trace}:
                    reply.fault = Fault(Verdict.HARNESS_ERROR, f"the runner failed:\n{trace}")
                case {"died": code}:
                    reply.fault = reply.fault or self._death(code)
                    return reply
                case {"done": True}:
                    return reply
        self._alive = False
        reply.fault = Fault(Verdict.HARNESS_ERROR, f"the runner {describe_exit(self._process.wait())}")
        return reply

    def _death(self, code: int) -> Fault:
        if code in (-signal.SIGPROF, -signal.SIGALRM):
            return Fault(Verdict.TIMEOUT, f"did not finish in {self.compiler.step_seconds:g} CPU-seconds")
        if code == -signal.SIGKILL:
            return Fault(Verdict.HARNESS_ERROR, "the runner was killed from outside; is memory short?")
        return Fault(Verdict.CRASH, describe_exit(code), self._tail())

    def _tail(self) -> str:
        """The end of what the compiler printed during this request."""
        start = max(0, os.fstat(self._log.fileno()).st_size - _LOG_TAIL_BYTES)
        return os.pread(self._log.fileno(), _LOG_TAIL_BYTES, start).decode(errors="replace").strip()


def cannot_start(python: str, error: OSError) -> BrokenEnvironmentError:
    cause = "it is a folder; name its bin/python" if Path(python).is_dir() else error.strerror
    return BrokenEnvironmentError(f"cannot start {python}: {cause}")


def require_python(python: str, version: Sequence[int] | None, output: str) -> None:
    """Raise unless the interpreter gave a version that a runner can use. `output` is what else it printed."""
    if version is None:
        raise BrokenEnvironmentError(f"{python} is not a working Python. {output}".strip())
    if tuple(version) < OLDEST_PYTHON:
        found, oldest = (".".join(map(str, each)) for each in (version, OLDEST_PYTHON))
        raise BrokenEnvironmentError(f"{python} is Python {found}; a runner needs {oldest} or later")


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    names = {int(number): number.name for number in signal.Signals}
    return f"died of {names.get(-code, f'signal {-code}')}"


def _version(text: str, commit: str) -> str:
    """A PEP 440 version, with the commit in its local part."""
    try:
        version = Version(text)
    except InvalidVersion:
        release = re.match(r"\d+(\.\d+)*", text)
        version = Version(release.group() if release else "0")
    if not commit or commit in (version.local or ""):
        return str(version)
    return f"{version}{'.' if version.local else '+'}g{commit}"
