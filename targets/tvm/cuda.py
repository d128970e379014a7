"""Make the CUDA C++ that TVM emits fit for a batch, and compile it as TVM does."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tilefuzz.devices.device import Dim3, Job, Launch
from tilefuzz.devices.nvrtc import Nvrtc, header_directory
from tilefuzz.ir.case import Case
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.outside.errors import UnsupportedError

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
_FIRST_KERNEL = 'extern "C" __global__'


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


def program(
    case: Case, source: str, host: Mapping[str, Any] | None, names: Mapping[str, str], tag: int
) -> Program:
    """Split TVM's CUDA from its header, and make the job that launches it.

    `names` has the identifier of each parameter. `tag` keeps the entries of a batch apart.
    """
    if host is None:
        raise UnsupportedError("the host function does more than launch kernels")
    scratch = {f"scratch {name}": size for name, size in host["scratch"].items()}
    ours = {name: f"scratch {name}" for name in host["scratch"]} | {new: old for old, new in names.items()}
    launches = []
    for launch in host["launches"]:
        if not ours.keys() >= set(launch["parameters"]):
            raise UnsupportedError("the host function computes an argument of a kernel")
        parameters = tuple(ours[name] for name in launch["parameters"])
        grid, block = (_extents(launch["extents"], axis) for axis in ("blockIdx", "threadIdx"))
        launches.append(Launch(f"case{tag}_{launch['entry']}", parameters, grid, block))
    header, first, rest = source.partition(_FIRST_KERNEL)
    kernels = re.sub(r"\bmain_kernel(?=(_\d+)?\()", f"case{tag}_main_kernel", first + rest)
    expected = expect(case)
    runs, steps = [run.arguments for run in expected], max(run.steps for run in expected)
    return Program(header, kernels, Job(tuple(launches), runs, scratch, steps))


def _extents(extents: Mapping[str, int], axis: str) -> Dim3:
    x, y, z = (extents.get(f"{axis}.{letter}", 1) for letter in "xyz")
    return x, y, z
