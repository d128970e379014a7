"""Have `tilefuzz run` compile and launch kernels for this process."""

import itertools
import os
import socket
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from . import card
from .arguments import Argument, Scalar, TensorMap
from .storages import Storage, holder, live_storages, pointed_to
from .wire import Message, file_identity, receive, receive_into, send, socket_path

# Each launch is saved in the folder that this names.
DUMP_VARIABLE = "TILEFUZZ_RUN_DUMP"
_numbers = itertools.count()


class KernelError(RuntimeError):
    """A kernel has a fault, or the emulator cannot run it."""


@dataclass(frozen=True)
class Code:
    """Compiled kernels. Their PTX is sent once, and after that only their number."""

    ptx: str = field(repr=False)
    number: int = field(default_factory=lambda: next(_numbers))


class Session:
    """This process's connection, which has an emulator of its own."""

    def __init__(self) -> None:
        self._connection: socket.socket | None = None
        self.forget()
        os.register_at_fork(after_in_child=self.forget)

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._disconnect()

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None
        self.loaded: set[int] = set()

    @contextmanager
    def exchange(self) -> Iterator[socket.socket]:
        with self._lock:
            try:
                if not self._connection:
                    self._connection = socket.socket(socket.AF_UNIX)
                    with socket_path(card.SETTINGS["folder"]) as path:
                        self._connection.connect(path)
                yield self._connection
            except BaseException as error:
                # Hanging up stops the launch, whose reply would be taken for the next one's.
                self._disconnect()
                if isinstance(error, ConnectionError | FileNotFoundError):
                    raise KernelError("the emulator's process has gone") from None
                raise


session = Session()


def compile_cuda(compiler: str, source: str, **settings: object) -> Code:
    """Compile the CUDA C++ of `tilelang` or `tvm` with the NVRTC that tilefuzz has."""
    with session.exchange() as connection:
        send(connection, {"compile": {"compiler": compiler, "source": source, **settings}})
        reply = receive(connection)
    if "error" in reply:
        raise RuntimeError(reply["error"])
    return Code(reply["ptx"])


def launch(
    code: Code,
    entry: str,
    arguments: Sequence[tuple[str, Argument]],
    grid: Sequence[int],
    block: Sequence[int],
    shared_bytes: int,
    cluster_size: int = 1,
) -> None:
    """Run a kernel to its end. After a `KernelError` the program's memory is as it was."""
    if not all(1 <= extent <= most for extent, most in zip(grid, card.GRID_LIMITS, strict=True)):
        raise RuntimeError(f"CUDA would refuse to launch {entry} on the grid {tuple(grid)}")
    if shared_bytes > card.SHARED_BYTES:
        raise RuntimeError(f"{entry} needs {shared_bytes} bytes of shared memory; {card.SHARED_BYTES} fit")
    buffers = reachable(arguments)
    request: Message = {
        "code": code.number,
        "entry": entry,
        "arguments": [{"name": name, "kind": type(each).__name__, **vars(each)} for name, each in arguments],
        "buffers": [{"name": name, **vars(storage)} for storage, name in buffers.items()],
        "grid": list(map(int, grid)),
        "block": list(map(int, block)),
        "shared_bytes": shared_bytes,
        "cluster_size": cluster_size,
        "dump": os.path.abspath(folder) if (folder := os.environ.get(DUMP_VARIABLE)) else None,
    }
    memory = [storage.memory for storage in buffers]
    with session.exchange() as connection:
        if code.number not in session.loaded:
            request["ptx"] = code.ptx
            session.loaded.add(code.number)
        send(connection, {"launch": request}, *memory)
        while "output" in (reply := receive(connection)):
            print_as_driver(1, reply["output"])
        for position in reply.get("changed", ()):
            receive_into(connection, memory[position])
    if "error" in reply:
        # `tilefuzz run` has told its own standard error. A test may be capturing this process's.
        if file_identity(2) != card.SETTINGS["stderr"]:
            print_as_driver(2, f"tilefuzz: {reply['error']}\n")
        raise KernelError(reply["error"])


def reachable(arguments: Sequence[tuple[str, Argument]]) -> dict[Storage, str]:
    """Name each storage that the arguments point into, directly or through tables of pointers."""
    storages = live_storages()
    names: dict[Storage, str] = {}
    for name, argument in arguments:
        match argument:
            case Scalar(address, size=8) | TensorMap(address) if storage := holder(address, storages):
                names[storage] = f"{names[storage]} or {name}" if storage in names else name
    tables = list(names)
    for table in tables:
        for position, storage in enumerate(pointed_to(table, storages)):
            if storage not in names:
                names[storage] = f"tensor {position} behind {names[table]}"
                tables.append(storage)
    return names


def print_as_driver(descriptor: int, text: str) -> None:
    """The driver writes to the file descriptor, whatever `sys.stdout` has become."""
    sys.stdout.flush()
    with open(descriptor, "wb", closefd=False) as stream:
        stream.write(text.encode())
