"""Make the CUDA C++ that TVM emits fit for a batch, and compile it as TVM does."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tilefuzz.devices.device import Arguments, Dim3, Job, Launch
from tilefuzz.devices.nvrtc import Nvrtc, header_directory
from tilefuzz.ir.case import Case
from tilefuzz.ir.limits import LOOP_STEPS
from tilefuzz.ir.outcomes import Observation
from tilefuzz.ir.packing import packed, unpacked
from tilefuzz.ir.statements import Kernel
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.target import Result
from tilefuzz.targets.tvm.script import Script

# What TVM's header and its own NVRTC driver include, so that it is precompiled.
_PRELUDE = """
#include <cuda/std/cstdint>
#include <cuda/std/limits>
#include <cuda/std/type_traits>
#include <cuda_fp16.h>
#include <cuda_bf16.h>
#include <cuda_fp8.h>
#define INFINITY (::cuda::std::numeric_limits<float>::infinity())
"""
# As in `_compile_cuda_nvrtc` of TVM's support/nvcc.py.
FLAGS = ("-default-device", "--device-int128", "--use_fast_math")
_FIRST_FUNCTION = re.compile(r'(?=extern "C" __global__|extern "C" __device__ void callee)')
_FUNCTION_NAME = re.compile(r"\b(main_kernel(_\d+)?|callee\d+)(?=\()")


@dataclass(frozen=True)
class Program:
    """`header` is TVM's own, and depends only on the types that `kernels` use."""

    header: str
    kernels: str
    job: Job

    @property
    def source(self) -> str:
        """The whole text, which can share a translation unit with others that have the same header."""
        return f"#ifndef TVM_HEADER\n#define TVM_HEADER\n{self.header}\n#endif\n{self.kernels}"


def compiler_for(arch: str) -> Nvrtc:
    return Nvrtc(arch, prelude=_PRELUDE, options=[*FLAGS, f"-I{header_directory() / 'cccl'}"])


def program(case: Case, source: str, host: Mapping[str, Any] | None, script: Script, tag: int) -> Program:
    """Split TVM's CUDA from its header, and make the job that launches it.

    `tag` keeps the entries of a batch apart.
    """
    if host is None:
        raise UnsupportedError("the host function does more than launch kernels")
    scratch = {f"scratch {name}": size for name, size in host["scratch"].items()}
    ours = {name: f"scratch {name}" for name in host["scratch"]} | {
        new: old for old, new in script.identifiers.items()
    }
    ours |= {name: f"size {name}" for name in host["sizes"]}
    launches = []
    for launch in host["launches"]:
        if not ours.keys() >= set(launch["parameters"]):
            raise UnsupportedError("the host function computes an argument of a kernel")
        parameters = tuple(ours[name] for name in launch["parameters"])
        grid, block = (_extents(launch["extents"], axis) for axis in ("blockIdx", "threadIdx"))
        launches.append(Launch(f"case{tag}_{launch['entry']}", parameters, grid, block))
    header, *functions = _FIRST_FUNCTION.split(source, maxsplit=1)
    kernels = _FUNCTION_NAME.sub(rf"case{tag}_\g<0>", "".join(functions))
    expected = expect(case)
    types = {name: np.dtype(host["types"].get(name, "int32")) for name in host["sizes"]}
    sizes = {ours[name]: types[name].type(size) for name, size in host["sizes"].items()}
    runs = [{**run.arguments, **_packed(case.kernel, run.arguments), **sizes} for run in expected]
    steps = max(run.steps for run in expected)
    # A schedule may recompute a producer for each element of its consumer, which squares the work.
    trips = min(steps**2, 4 * LOOP_STEPS)
    return Program(header, kernels, Job(tuple(launches), runs, scratch, trips))


def _packed(kernel: Kernel, arguments: Arguments) -> Arguments:
    return {
        each.name: packed(np.asarray(arguments[each.name])) for each in kernel.buffers if each.dtype.is_packed
    }


def with_elements(kernel: Kernel, result: Result) -> Result:
    """Give each packed buffer of the runs as its elements."""
    return replace(result, observations=[_unpacked(kernel, seen) for seen in result.observations])


def _unpacked(kernel: Kernel, seen: Observation) -> Observation:
    buffers = (each for each in kernel.buffers if each.dtype.is_packed and each.name in seen.buffers)
    elements = {each.name: unpacked(seen.buffers[each.name], each.dtype, each.size) for each in buffers}
    return replace(seen, buffers={**seen.buffers, **elements})


def _extents(extents: Mapping[str, int], axis: str) -> Dim3:
    x, y, z = (extents.get(f"{axis}.{letter}", 1) for letter in "xyz")
    return x, y, z
