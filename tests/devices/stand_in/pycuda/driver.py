"""The part of `pycuda.driver` that tilefuzz calls, with the habits of a real GPU.

Kernels run asynchronously on the emulator, over flat allocations: a stray write lands wherever it points,
undefined values and races go unnoticed, an illegal address poisons the process, and an endless kernel
never ends. STAND_IN_DRIVER names something that is wrong with the machine.
"""

import atexit
import itertools
import os
import re
import signal
import threading
from types import SimpleNamespace

import numpy as np

from tilefuzz.devices.emulator.faults import KernelError
from tilefuzz.devices.emulator.kernel import decode_kernel
from tilefuzz.devices.emulator.lanes import Lanes, Shape
from tilefuzz.devices.emulator.machine import launch
from tilefuzz.devices.emulator.memory import SPACING, Memory, Region
from tilefuzz.devices.emulator.ptx import PtxModule

DEFECT = os.environ.get("STAND_IN_DRIVER")
if DEFECT == "absent":
    raise ImportError("libcuda.so.1: cannot open shared object file: No such file or directory")

DEATHS = {"out-of-bounds": "an illegal memory access was encountered", "misaligned": "misaligned address"}
STATIC_SHARED_BYTES = 48 * 1024

Lanes.defined = lambda lanes, name, *_: lanes.values[name]
function_attribute = SimpleNamespace(MAX_DYNAMIC_SHARED_SIZE_BYTES=8)
state = SimpleNamespace(context=False, poison=None, regions={})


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
        return (7, 0) if DEFECT == "old-card" else (9, 0)

    def make_context(self):
        state.context = True
        atexit.register(os.abort)


class DeviceAllocation:
    def __init__(self, size):
        self.base = next(base for base in itertools.count(SPACING, SPACING) if base not in state.regions)
        self.region = state.regions[self.base] = Region("allocation", "global", size, 1)

    def __int__(self):
        return self.base

    def __del__(self):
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
        self.idle = threading.Event()
        self.idle.set()

    def is_done(self):
        done = self.idle.wait(0.01)
        check("cuStreamQuery")
        return done


def module_from_buffer(image):
    check("cuModuleLoadDataEx")
    ptx = image.decode()
    rejected = "cuModuleLoadDataEx failed: a PTX JIT compilation failed - ptxas error   : "
    if not ptx.endswith("\0") or ptx.count("{") != ptx.count("}") or "not_an_instruction" in ptx:
        raise Error(rejected + "Parsing error")
    if any(int(size) > STATIC_SHARED_BYTES for size in re.findall(r"\.shared [^;]*\[(\d+)\];", ptx)):
        raise Error(rejected + "Entry function uses too much shared data")
    return Module(ptx)


class Module:
    def __init__(self, ptx):
        self.ptx = PtxModule(ptx)

    def get_function(self, name):
        if name not in self.ptx.functions:
            raise Error("cuModuleGetFunction failed: named symbol not found")
        if name == "kills_the_driver":
            signal.raise_signal(signal.SIGKILL)
        return Function(self.ptx, name)


class Function:
    def __init__(self, ptx, name):
        self.ptx, self.name, self.shared_limit = ptx, name, STATIC_SHARED_BYTES

    def set_attribute(self, attribute, value):
        assert attribute == function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES
        self.shared_limit = value

    def __call__(self, *arguments, grid, block, shared, stream):
        check("cuLaunchKernel")
        if not all(isinstance(argument, np.number) for argument in arguments):
            raise TypeError("invalid type on parameter")
        shape = Shape(grid, block, 1)
        if shape.threads > 1024 or shared > self.shared_limit:
            raise Error("cuLaunchKernel failed: invalid argument")
        try:
            kernel = decode_kernel(self.ptx.entry(self.name))
        except KernelError as error:
            raise Error(f"cuLaunchKernel failed: {error}") from None
        rows = [np.frombuffer(argument.tobytes(), np.uint8)[None] for argument in arguments]
        stream.idle.clear()
        threading.Thread(target=execute, args=(kernel, shape, rows, shared, stream), daemon=True).start()


def execute(kernel, shape, arguments, shared, stream):
    try:
        launch(kernel, shape, arguments, Memory(dict(state.regions)), dynamic_bytes=shared, max_trips=2**62)
    except KernelError as error:
        if error.fault.verdict == "timeout":
            return
        state.poison = DEATHS.get(error.fault.verdict, "unspecified launch failure")
    stream.idle.set()
