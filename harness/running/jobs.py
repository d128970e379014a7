"""Turn a program's launch into a job for the emulator.

The program's pointers are addresses in its own process, where allocations lie close together. The emulator
keeps buffers far apart so that no overrun goes unseen, and so each pointer is moved there and back.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tilefuzz.devices.device import Job, Launch, TensorMap
from tilefuzz.targets.emulated.runner.wire import Message
from tilefuzz.targets.outside.errors import UnsupportedError

SPACING = 1 << 40
# It is no round number, so that no result of a kernel is taken for a pointer.
FIRST_ADDRESS = 0x2B5A7 * SPACING


@dataclass(frozen=True)
class Buffer:
    """One of the program's allocations, which it has at `theirs`, and the emulator at `ours`."""

    name: str
    contents: NDArray[Any]
    theirs: int
    ours: int


def empty_buffers(request: Message) -> list[Buffer]:
    buffers = []
    for position, each in enumerate(request["buffers"]):
        contents = np.empty(each["size"], np.uint8).view(element_type(each["dtype"], each["size"]))
        buffers.append(Buffer(each["name"], contents, each["address"], FIRST_ADDRESS + position * SPACING))
    return buffers


def element_type(name: str, size: int) -> np.dtype[Any]:
    """Memory that is no whole number of elements, or of a type that NumPy lacks, counts in bytes."""
    try:
        dtype = np.dtype(getattr(ml_dtypes, name, name))
    except TypeError:
        return np.dtype(np.uint8)
    return np.dtype(np.uint8) if size % dtype.itemsize else dtype


def moved(values: NDArray[Any], buffers: Sequence[Buffer], *, back: bool = False) -> NDArray[Any]:
    """Give the values with each pointer into a buffer moved to the emulator's address, or back."""
    if values.dtype not in (np.int64, np.uint64):
        return values
    words = values.view(np.uint64)
    result = words.copy()
    # Later moves win. So a pointer to a buffer's end goes to the next buffer, if one starts there.
    for at_end in (True, False):
        for buffer in sorted(buffers, key=lambda buffer: buffer.contents.nbytes):
            source, target = (buffer.ours, buffer.theirs) if back else (buffer.theirs, buffer.ours)
            offsets, size = words - np.uint64(source), buffer.contents.nbytes
            chosen = offsets == size if at_end else offsets < size
            result[chosen] = offsets[chosen] + np.uint64(target)
    return result.view(values.dtype)


def job_for(request: Message, buffers: Sequence[Buffer]) -> Job:
    if request["cluster_size"] > 1:
        raise UnsupportedError("the emulator does not support clusters")
    values: dict[str, NDArray[Any] | np.generic] = {b.name: moved(b.contents, buffers) for b in buffers}
    scratch, maps = {}, {}
    parameters: list[str] = []
    words = np.array([each.get("bits", each.get("address", 0)) for each in request["arguments"]], np.uint64)
    for each, word in zip(request["arguments"], moved(words, buffers), strict=True):
        # A pointer is passed as a number, under another name than its buffer has.
        name = each["name"] if each["kind"] == "Scratch" else f"parameter {len(parameters)}, {each['name']}"
        parameters.append(name)
        match each["kind"]:
            case "Scalar":
                values[name] = word.astype(f"u{each['size']}")
            case "Scratch":
                scratch[name] = each["size"]
            case "TensorMap":
                maps[name] = tensor_map(each, int(word), buffers)
            case _:
                raise UnsupportedError(f"the emulator does not support {each['what']}")
    grid, block = tuple(request["grid"]), tuple(request["block"])
    launch = Launch(request["entry"], tuple(parameters), grid, block, request["shared_bytes"])
    return Job((launch,), [values], scratch, None, maps, {buffer.name: buffer.ours for buffer in buffers})


def tensor_map(given: Message, address: int, buffers: Sequence[Buffer]) -> TensorMap:
    position, offset = divmod(address - FIRST_ADDRESS, SPACING)
    if not 0 <= position < len(buffers):
        raise UnsupportedError(f"the tensor map {given['name']} describes memory that is no tensor's")
    return TensorMap(
        buffers[position].name,
        offset,
        given["dtype"],
        tuple(given["sizes"]),
        tuple(given["strides"]),
        tuple(given["box"]),
        tuple(given["element_strides"]),
        given["interleave"],
        given["swizzle"],
        given["fill"],
    )
