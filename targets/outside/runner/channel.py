"""What a runner's handlers use: to send results, to say what is running, and to survive native code."""

import json
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

# Hangs are judged by CPU time, which a loaded machine does not stretch. The clock only catches what sleeps.
WALL_SECONDS_PER_CPU_SECOND = 20


@dataclass
class State:
    replies: int = -1
    step_seconds: float = 0.0
    overhead_seconds: float = 0.0


state = State()


class ChildDiedError(Exception):
    """The process that `isolated` started ended with this exit code, or with minus this signal."""


def post(**message: Any) -> None:
    # The leading newline ends any line that a dying process left unfinished.
    data = memoryview(b"\n" + json.dumps(message).encode() + b"\n")
    while data:
        data = data[os.write(state.replies, data) :]


def send(**item: Any) -> None:
    """Add an item to the reply. It arrives even if the compiler dies later."""
    post(item=item)


def running(name: str) -> None:
    """Name the step or pass that starts now, which takes the blame for a crash or a hang."""
    post(running=name)
    set_deadline(state.step_seconds)


def set_deadline(cpu_seconds: float) -> None:
    """Have the kernel end this process after so long, even inside native code. 0 means never."""
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    signal.setitimer(signal.ITIMER_REAL, cpu_seconds * WALL_SECONDS_PER_CPU_SECOND)


@contextmanager
def overhead() -> Iterator[None]:
    """Mark work that is ours, such as reading a stage, so that it is not counted as the compiler's."""
    start = time.process_time()
    try:
        yield
    finally:
        state.overhead_seconds += time.process_time() - start


def isolated(function: Callable[[], None]) -> None:
    """Call `function` in a copy of this process, so that the memory it corrupts dies with it.

    It answers through `send`. If it dies, the request ends as a crash or a timeout.
    """

    def with_deadline() -> None:
        set_deadline(state.step_seconds)
        function()

    set_deadline(0)
    code = wait(fork(with_deadline))
    set_deadline(state.step_seconds)
    if code:
        raise ChildDiedError(code)


def fork(function: Callable[[], object]) -> int:
    pid = os.fork()
    if pid == 0:
        _run_and_exit(function)
    return pid


def _run_and_exit(function: Callable[[], object]) -> NoReturn:
    code = 1
    try:
        function()
        code = 0
    except Exception:
        post(error=traceback.format_exc())
    finally:
        sys.stdout.flush()
        os._exit(code)


def wait(pid: int) -> int:
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
