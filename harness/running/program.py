"""Start the user's program, and give each of its processes that asks for one an emulator of its own."""

import json
import multiprocessing
import os
import select
import signal
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from types import FrameType

from tilefuzz.devices.architectures import compute_capability, specific
from tilefuzz.harness.running.service import serve
from tilefuzz.harness.running.state import Run
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.targets.emulated.runner import startup
from tilefuzz.targets.emulated.runner.wire import VARIABLE, file_identity, socket_path
from tilefuzz.targets.outside.process import GREETING_SECONDS, cannot_start, describe_exit, require_python

POLL_SECONDS = 0.05


def check_python(python: str) -> None:
    command = [python, "-c", "import sys; print('Python %d %d %d' % sys.version_info[:3])"]
    try:
        probe = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=GREETING_SECONDS,
        )
    except OSError as error:
        raise cannot_start(python, error) from None
    except subprocess.TimeoutExpired:
        return require_python(python, None, "It does not answer.")
    match probe.stdout.split()[-4:]:
        case ["Python", *numbers]:
            return require_python(python, list(map(int, numbers)), "")
        case _:
            return require_python(python, None, probe.stderr)


def environment(run: Run) -> dict[str, str]:
    settings = {
        "folder": str(run.folder),
        "capability": compute_capability(run.arch),
        "arch": specific(run.arch),
        "stderr": file_identity(2),
    }
    paths = [str(Path(startup.__file__).resolve().parent), os.environ.get("PYTHONPATH")]
    return os.environ | {VARIABLE: json.dumps(settings), "PYTHONPATH": os.pathsep.join(filter(None, paths))}


def has_the_terminal() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


@contextmanager
def forwarding_signals(program: subprocess.Popen[bytes]) -> Iterator[None]:
    def forward(number: int, _: FrameType | None) -> None:
        # A terminal sends its Ctrl-C to the program too.
        if number != signal.SIGINT or not has_the_terminal():
            program.send_signal(number)

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, forward))
        yield


def still_serving(run: Run, services: Sequence[BaseProcess]) -> list[BaseProcess]:
    """Report the services that have died, and give those that live."""
    codes = [service.exitcode for service in services]
    for code in filter(None, codes):
        run.tell(f"the emulator {describe_exit(code)}{'; is memory short?' * (code == -signal.SIGKILL)}")
        run.record(Verdict.HARNESS_ERROR)
    return [service for service, code in zip(services, codes, strict=True) if code is None]


def run_program(run: Run, command: Sequence[str]) -> int:
    """Run the command to its end, with our standard streams. Return its status, as a shell would."""
    services: list[BaseProcess] = []
    with socket.socket(socket.AF_UNIX) as listener:
        with socket_path(str(run.folder)) as path:
            listener.bind(path)
        listener.listen()
        program = subprocess.Popen(command, env=environment(run), close_fds=False)
        try:
            with forwarding_signals(program):
                while program.poll() is None:
                    if select.select([listener], [], [], POLL_SECONDS)[0]:
                        with listener.accept()[0] as connection:
                            fork = multiprocessing.get_context("fork")
                            services.append(fork.Process(target=serve, args=(run, connection)))
                            services[-1].start()
                    services = still_serving(run, services)
        finally:
            program.kill()
            for service in still_serving(run, services):
                service.kill()
                service.join()
    status = program.wait()
    return status if status >= 0 else 128 - status
