"""Serve one process of the program: compile its CUDA, and emulate its launches."""

import os
import select
import signal
import socket
import tempfile
import threading
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilefuzz.devices.device import Module
from tilefuzz.devices.emulator.device import Emulator
from tilefuzz.devices.orphans import die_with_parent
from tilefuzz.harness.running.compiling import compile_cuda
from tilefuzz.harness.running.dumps import dump
from tilefuzz.harness.running.jobs import Buffer, empty_buffers, job_for, moved
from tilefuzz.harness.running.messages import Progress, describe_fault
from tilefuzz.harness.running.state import STARTED, Run
from tilefuzz.ir.outcomes import Fault, Observation, Verdict
from tilefuzz.targets.emulated.runner.wire import Message, receive, receive_into, send
from tilefuzz.targets.outside.errors import UnsupportedError


class Service:
    def __init__(self, run: Run, connection: socket.socket) -> None:
        self._run, self._connection = run, connection
        self._progress = Progress(run.tell)
        self._emulator = Emulator(run.arch, progress=self._progress, output=self._print)
        self._modules: dict[int, Module] = {}

    def answer(self) -> None:
        match receive(self._connection):
            case {"launch": request}:
                self._launch(request)
            case {"compile": request}:
                self._compile(request)

    def _print(self, text: str) -> None:
        send(self._connection, {"output": text})

    def _compile(self, request: Message) -> None:
        match compile_cuda(request, self._run.arch):
            case Module(ptx):
                send(self._connection, {"ptx": ptx})
            case Fault(_, message, quote):
                send(self._connection, {"error": f"{message}\n{quote}".strip()})

    def _launch(self, request: Message) -> None:
        if "ptx" in request:
            self._modules[request["code"]] = Module(request["ptx"])
        buffers = empty_buffers(request)
        for buffer in buffers:
            receive_into(self._connection, bytes_of(buffer.contents).data)
        self._run.record(STARTED)
        seen = self._emulate(request, buffers)
        self._run.record(seen.fault.verdict if seen.fault else Verdict.PASS)
        if seen.fault:
            text = describe_fault(request["entry"], seen.fault)
            self._run.tell(text)
            send(self._connection, {"error": text})
        else:
            changed = changes(buffers, seen.buffers)
            send(self._connection, {"changed": list(changed)}, *(each.data for each in changed.values()))

    def _emulate(self, request: Message, buffers: Sequence[Buffer]) -> Observation:
        module = self._modules[request["code"]]
        try:
            job = job_for(request, buffers)
            if request["dump"]:
                dump(Path(request["dump"]), module, job)
            self._progress.start(request["entry"])
            ((seen,),) = self._emulator.run(module, [job])
        except UnsupportedError as error:
            return Observation(fault=Fault(Verdict.UNSUPPORTED, str(error)))
        except MemoryError:
            return Observation(
                fault=Fault(Verdict.UNSUPPORTED, "the emulator needs more memory than there is")
            )
        except Exception as error:
            return Observation(fault=Fault(Verdict.HARNESS_ERROR, repr(error), traceback.format_exc()))
        return seen


def bytes_of(values: NDArray[Any]) -> NDArray[np.uint8]:
    return np.ascontiguousarray(values).view(np.uint8)


def changes(buffers: Sequence[Buffer], results: Mapping[str, NDArray[Any]]) -> dict[int, NDArray[np.uint8]]:
    """Give the new bytes of each buffer that has any, by its position. The rest may be read-only."""
    after = [bytes_of(moved(results[buffer.name], buffers, back=True)) for buffer in buffers]
    return {n: new for n, new in enumerate(after) if not np.array_equal(new, bytes_of(buffers[n].contents))}


def exit_on_hangup(connection: socket.socket) -> None:
    """A launch that nobody waits for any more would keep its core, perhaps for ever."""
    poll = select.poll()
    poll.register(connection, select.POLLRDHUP)
    poll.poll()
    os._exit(0)


def serve(run: Run, connection: socket.socket) -> None:
    """Be the whole of a forked process. The program decides what Ctrl-C means, and hangs up to stop us."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    tempfile.tempdir = str(run.folder)
    die_with_parent()
    threading.Thread(target=exit_on_hangup, args=(connection,), daemon=True).start()
    service = Service(run, connection)
    with suppress(ConnectionError):
        while True:
            service.answer()
