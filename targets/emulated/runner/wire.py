"""The messages between a program and `tilefuzz run`: a JSON header, and then any memory as raw bytes."""

import json
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

Message = dict[str, Any]
# It holds, as JSON, the `folder` of the socket, the card's `capability`, the `arch` to compile for, and the
# identity of the file that is `stderr` to `tilefuzz run`.
VARIABLE = "TILEFUZZ_RUN"
_LENGTH_BYTES = 8


@contextmanager
def socket_path(folder: str) -> Iterator[str]:
    """Name the folder's socket briefly, since its address holds only 108 bytes."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/socket"
    finally:
        os.close(descriptor)


def file_identity(descriptor: int) -> list[int]:
    status = os.fstat(descriptor)
    return [status.st_dev, status.st_ino]


def send(connection: socket.socket, message: Message, *memory: memoryview) -> None:
    header = json.dumps(message).encode()
    connection.sendall(len(header).to_bytes(_LENGTH_BYTES, "little") + header)
    for each in memory:
        connection.sendall(each)


def receive(connection: socket.socket) -> Message:
    length = bytearray(_LENGTH_BYTES)
    receive_into(connection, memoryview(length))
    header = bytearray(int.from_bytes(length, "little"))
    receive_into(connection, memoryview(header))
    message: Message = json.loads(header)
    return message


def receive_into(connection: socket.socket, memory: memoryview) -> None:
    while memory.nbytes:
        if not (count := connection.recv_into(memory)):
            raise ConnectionResetError("the other side has gone")
        memory = memory[count:]
