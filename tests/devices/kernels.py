"""Compile CUDA for the tests of the devices, and run it."""

from functools import cache

from tilefuzz.devices.device import Job, Launch, Module
from tilefuzz.devices.nvrtc import Nvrtc, header_directory, load_bindings

PRELUDE = "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n#include <cuda_fp8.h>"


@cache
def nvrtc(arch="sm_90"):
    return Nvrtc(arch, prelude=PRELUDE)


@cache
def compiled(source, arch="sm_90"):
    (module,) = nvrtc(arch).compile([source.replace("KERNEL", 'extern "C" __global__ void')])
    assert isinstance(module, Module), module
    return module


def cubin(source, arch):
    """Machine code with line numbers, which the stand-in driver needs."""
    api, text = load_bindings(), f"{PRELUDE}\n{source}".replace("KERNEL", 'extern "C" __global__ void')
    _, program = api.nvrtcCreateProgram(text.encode(), b"k.cu", 0, [], [])
    options = [f"-arch={arch}".encode(), b"-lineinfo", f"-I{header_directory()}".encode()]
    assert api.nvrtcCompileProgram(program, len(options), options) == (api.nvrtcResult.NVRTC_SUCCESS,)
    image = bytearray(api.nvrtcGetCUBINSize(program)[1])
    api.nvrtcGetCUBIN(program, image)
    return bytes(image)


def job(*runs, entry="k", threads=1, blocks=1, shared=0, scratch=None, trips=10_000):
    """One launch, which takes each run's values in order and then the scratch buffers."""
    scratch = scratch or {}
    launch = Launch(entry, (*runs[0], *scratch), (blocks, 1, 1), (threads, 1, 1), shared)
    return Job((launch,), runs, scratch, trips)


def results(device, source, *runs, **shape):
    """Buffer A after each run."""
    module = source if isinstance(source, Module) else compiled(source)
    (observations,) = device.run(module, [job(*runs, **shape)])
    assert [observation.fault for observation in observations] == [None] * len(runs)
    return [observation.buffers["A"].tolist() for observation in observations]
