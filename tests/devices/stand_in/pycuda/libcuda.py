"""The functions of the driver's own library that tilefuzz calls through ctypes, with their C signatures."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from types import SimpleNamespace

from tilefuzz.devices.device import TensorMap
from tilefuzz.devices.emulator.tensor_maps import encode

SUCCESS, INVALID_VALUE = 0, 1
ELEMENT_BYTES = (1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4)
# On sm_90 a kernel's parameters start here in their bank of constants, and are aligned within the bank.
FIRST_PARAMETER = 0x210


def offsets(parameters):
    found, end = [], FIRST_PARAMETER
    for parameter in parameters:
        start = end + -end % (parameter.alignment if parameter.alignment > 1 else parameter.size)
        found.append(start - FIRST_PARAMETER)
        end = start + parameter.size
    return found


def is_valid(tensor, address):
    inner_bytes = tensor.box[0] * ELEMENT_BYTES[tensor.dtype]
    return (
        all(number % 16 == 0 for number in (address, inner_bytes, *tensor.strides))
        and all(1 <= extent <= 256 for extent in tensor.box)
        and (not tensor.swizzle or inner_bytes <= 16 << tensor.swizzle)
    )


@CFUNCTYPE(
    c_int,
    c_void_p,
    c_int,
    c_uint32,
    c_void_p,
    *[POINTER(c_uint64)] * 2,
    *[POINTER(c_uint32)] * 2,
    *[c_int] * 4,
)
def encode_tiled(result, dtype, rank, address, sizes, strides, box, element_strides, *modes):
    interleave, swizzle, _, fill = modes
    dimensions = sizes[:rank], strides[: rank - 1], box[:rank], element_strides[:rank]
    tensor = TensorMap("", 0, dtype, *dimensions, interleave, swizzle, fill)
    if result % 64 or not is_valid(tensor, address):
        return INVALID_VALUE
    ctypes.memmove(result, encode(tensor, address), 128)
    return SUCCESS


def install(module_from_buffer):
    """Make `ctypes.CDLL` give these functions for libcuda."""
    handles = [None]

    def give(result, value):
        result[0] = len(handles)
        handles.append(value)
        return SUCCESS

    def load_data(result, image):
        return give(ctypes.cast(result, POINTER(c_void_p)), module_from_buffer(image))

    @CFUNCTYPE(c_int, POINTER(c_void_p), c_void_p, c_char_p)
    def get_function(result, module, name):
        return give(result, handles[module].ptx.entry(name.decode()).parameters)

    @CFUNCTYPE(c_int, c_void_p, c_size_t, POINTER(c_size_t), POINTER(c_size_t))
    def get_parameter(function, position, offset, size):
        if position >= len(handles[function]):
            return INVALID_VALUE
        offset[0], size[0] = offsets(handles[function])[position], handles[function][position].size
        return SUCCESS

    library = SimpleNamespace(
        cuTensorMapEncodeTiled=encode_tiled,
        cuModuleLoadData=load_data,
        cuModuleGetFunction=get_function,
        cuFuncGetParamInfo=get_parameter,
        cuModuleUnload=lambda _: SUCCESS,
    )

    class Loader(ctypes.CDLL):
        def __new__(cls, name, *_, **__):
            return library if name == "libcuda.so.1" else super().__new__(cls)

    ctypes.CDLL = Loader
