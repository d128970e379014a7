"""The part of `pycuda.driver` that tilefuzz calls, with the habits of a real GPU.

Kernels run asynchronously on the emulator, over flat allocations: a stray write lands wherever it points,
undefined values and races go unnoticed, an illegal address poisons the process, and an endless kernel
never ends, so that freeing memory then blocks. STAND_IN_DRIVER names what is odd about the machine.
"""

import atexit
import itertools
import os
import re
import signal
import struct
import threading
from types import SimpleNamespace

import numpy as np

from pycuda import libcuda
from tilefuzz.devices.emulator.faults import KernelError
from tilefuzz.devices.emulator.kernel import decode_kernel
from tilefuzz.devices.emulator.lanes import Lanes
from tilefuzz.devices.emulator.machine import MAX_BYTES, Machine
from tilefuzz.devices.emulator.memory import SPACING, Memory, Region
from tilefuzz.devices.emulator.ptx import PtxModule
from tilefuzz.devices.emulator.shape import Shape

DEFECT = os.environ.get("STAND_IN_DRIVER")
if DEFECT == "absent":
    raise ImportError("libcuda.so.1: cannot open shared object file: No such file or directory")

DEATHS = {"out-of-bounds": "an illegal memory access was encountered", "misaligned": "misaligned address"}
STATIC_SHARED_BYTES = 48 * 1024
CAPABILITY = (7, 0) if DEFECT == "old-card" else (12, 0) if DEFECT == "new-card" else (9, 0)

Lanes.defined = lambda lanes, name, *_: lanes.values[name]
function_attribute = SimpleNamespace(MAX_DYNAMIC_SHARED_SIZE_BYTES=8)
state = SimpleNamespace(context=False, poison=None, regions={}, idle=threading.Event())
state.idle.set()


class Error(Exception):
    pass


def check(routine):
    if not state.context:
        raise Error(f"{routine} failed: invalid device context")
    if state.poison:
        raise Error(f"{routine} failed: {state.poison}")


def init():
    if DEFECT == "stub":
        b"\xff".decode()
    if DEFECT == "no-card":
        raise Error("cuInit failed: no CUDA-capable device is detected")
    if DEFECT == "segfault":
        signal.raise_signal(signal.SIGKILL)


def get_driver_version():
    return 12080 if DEFECT == "cuda-12" else 13000


class Device:
    def __init__(self, index):
        if not 0 <= index < self.count():
            raise Error("cuDeviceGet failed: invalid device ordinal")

    @staticmethod
    def count():
        return 2

    def name(self):
        return "Stand-in"

    def compute_capability(self):
        return CAPABILITY

    def make_context(self):
        state.context = True
        libcuda.install(module_from_buffer)
        atexit.register(os.abort)


class DeviceAllocation:
    def __init__(self, size):
        self.base = next(base for base in itertools.count(SPACING, SPACING) if base not in state.regions)
        self.region = state.regions[self.base] = Region("allocation", "global", size, 1)

    def __int__(self):
        return self.base

    def __del__(self):
        state.idle.wait()
        del state.regions[self.base]


def mem_alloc(size):
    check("cuMemAlloc")
    return DeviceAllocation(size)


def memcpy_htod(allocation, source):
    check("cuMemcpyHtoD")
    allocation.region.rows[0, : source.nbytes] = np.frombuffer(source, np.uint8)


def memcpy_dtoh(destination, allocation):
    check("cuMemcpyDtoH")
    destination.view(np.uint8)[:] = allocation.region.rows[0, : destination.nbytes]


class Stream:
    def __init__(self):
        check("cuStreamCreate")

    def is_done(self):
        done = state.idle.wait(0.01)
        check("cuStreamQuery")
        return done


def ptx_of(cubin):
    """No machine code runs here, so a cubin has to be built with line numbers, which keeps its PTX."""
    major, minor = divmod(cubin[49], 10)
    if major != CAPABILITY[0] or minor > CAPABILITY[1]:
        raise Error("cuModuleLoadDataEx failed: no kernel image is available for execution on the device")
    (table,), (size, count, names) = struct.unpack_from("Q", cubin, 40), struct.unpack_from("3H", cubin, 58)
    sections = [struct.unpack_from("I20xQQ", cubin, table + size * number) for number in range(count)]
    for name, start, length in sections:
        if cubin.startswith(b".nv_debug_ptx_txt", sections[names][1] + name):
            return cubin[start : start + length].replace(b"\0", b"\n").decode() + "\0"
    raise Error("cuModuleLoadDataEx failed: the stand-in needs a cubin with line numbers")


def module_from_buffer(image):
    check("cuModuleLoadDataEx")
    ptx = ptx_of(image) if image.startswith(b"\x7fELF") else image.decode()
    rejected = "cuModuleLoadDataEx failed: a PTX JIT compilation failed - ptxas error   : "
    if not ptx.endswith("\0") or ptx.count("{") != ptx.count("}") or "not_an_instruction" in ptx:
        raise Error(rejected + "Parsing error")
    if any(int(size) > MAX_BYTES["shared"] for size in re.findall(r"\.shared [^;]*\[(\d+)\];", ptx)):
        raise Error(rejected + "Entry function uses too much shared data")
    return Module(ptx)


class Module:
    def __init__(self, ptx):
        self.ptx, self.variables = PtxModule(ptx), {}

    def get_function(self, name):
        if name not in self.ptx.functions:
            raise Error("cuModuleGetFunction failed: named symbol not found")
        if name == "kills_the_driver":
            signal.raise_signal(signal.SIGKILL)
        return Function(self, name)


class Function:
    def __init__(self, module, name):
        self.module, self.name, self.dynamic_limit = module, name, None

    def set_attribute(self, attribute, value):
        assert attribute == function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES
        self.dynamic_limit = value

    def __call__(self, *arguments, grid, block, shared, stream):
        check("cuLaunchKernel")
        if not all(isinstance(argument, np.number | np.ndarray) for argument in arguments):
            raise TypeError("invalid type on parameter")
        try:
            kernel = decode_kernel(self.module.ptx.entry(self.name))
        except KernelError as error:
            raise Error(f"cuLaunchKernel failed: {error}") from None
        shape = Shape(grid, block, 1)
        static = sum(variable.size or 0 for variable in kernel.addresses if variable.space == "shared")
        if shape.threads > 1024 or shared > (self.dynamic_limit or max(0, STATIC_SHARED_BYTES - static)):
            raise Error("cuLaunchKernel failed: invalid argument")
        rows = unpacked(kernel.parameters, arguments)
        memory = Memory(dict(state.regions), variables=self.module.variables)
        state.idle.clear()
        threading.Thread(target=execute, args=(kernel, shape, rows, shared, memory), daemon=True).start()


def unpacked(parameters, arguments):
    """PyCUDA packs arguments by their own types, and the kernel reads those bytes by its own."""
    codes = [f"{a.nbytes}s" if a.ndim else a.dtype.char for a in arguments]
    packed = struct.pack("".join(codes), *(a.tobytes() if a.ndim else a.item() for a in arguments))
    rows, end = [], 0
    for parameter, start in zip(parameters, libcuda.offsets(parameters), strict=True):
        end = start + parameter.size
        rows.append(np.frombuffer(packed[start:end].ljust(parameter.size, b"\0"), np.uint8)[None])
    if len(packed) > end:
        raise Error("cuLaunchKernel failed: too many resources requested for launch")
    return rows


def execute(kernel, shape, arguments, shared, memory):
    try:
        Machine(memory, max_trips=2**62).launch(kernel, shape, arguments, shared)
    except KernelError as error:
        if error.fault.verdict == "timeout":
            return
        state.poison = DEATHS.get(error.fault.verdict, "unspecified launch failure")
    state.idle.set()
