"""Make tensor maps and pass them to a kernel, with the calls to the driver that PyCUDA lacks.

They go through ctypes, since cuda-bindings does not align a map as `cuTensorMapEncodeTiled` requires.
"""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cache

import numpy as np
from numpy.typing import NDArray

from tilefuzz.devices.device import TensorMap
from tilefuzz.ir.outcomes import BrokenEnvironmentError

MAP_BYTES = 128
NO_L2_PROMOTION = 0
INVALID_VALUE = 1


class InvalidValueError(Exception):
    """The driver rejects the arguments of a call."""


@cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def call(name: str, *arguments: object) -> None:
    status = getattr(library(), name)(*arguments)
    if status == INVALID_VALUE:
        raise InvalidValueError(f"{name} failed: invalid argument")
    if status:
        raise BrokenEnvironmentError(f"The NVIDIA driver's {name} failed with error {status}.")


def encoded(tensor_map: TensorMap, buffer_address: int) -> np.void:
    space = ctypes.create_string_buffer(2 * MAP_BYTES)
    aligned = ctypes.addressof(space) + -ctypes.addressof(space) % MAP_BYTES
    rank = len(tensor_map.sizes)
    call(
        "cuTensorMapEncodeTiled",
        c_void_p(aligned),
        tensor_map.dtype,
        rank,
        c_void_p(buffer_address + tensor_map.offset),
        (c_uint64 * rank)(*tensor_map.sizes),
        (c_uint64 * rank)(*tensor_map.strides),
        (c_uint32 * rank)(*tensor_map.box),
        (c_uint32 * rank)(*tensor_map.element_strides),
        tensor_map.interleave,
        tensor_map.swizzle,
        NO_L2_PROMOTION,
        tensor_map.fill,
    )
    return np.void(ctypes.string_at(aligned, MAP_BYTES))


def laid_out(image: bytes, entry: str, arguments: Sequence[np.generic]) -> NDArray[np.uint8]:
    """Put each argument where the driver says that the kernel reads it.

    PyCUDA would pack a map with no padding, and how much it needs depends on the card: on sm_90, one that is
    aligned to 64 bytes and follows a pointer starts at byte 48. PyCUDA keeps its own handles to itself, so
    the code is loaded once more to ask.
    """
    module, function, offset, size = c_void_p(), c_void_p(), c_size_t(), c_size_t()
    call("cuModuleLoadData", byref(module), image)
    try:
        call("cuModuleGetFunction", byref(function), module, entry.encode())
        packed = b""
        for position, argument in enumerate(arguments):
            call("cuFuncGetParamInfo", function, c_size_t(position), byref(offset), byref(size))
            if argument.nbytes != size.value:
                raise InvalidValueError(f"parameter {position} has {size.value} bytes, not {argument.nbytes}")
            packed = packed.ljust(offset.value, b"\0") + argument.tobytes()
    finally:
        call("cuModuleUnload", module)
    return np.frombuffer(packed, np.uint8).copy()
