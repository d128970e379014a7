"""Compile the CUDA C++ that a program's TileLang or TVM has emitted."""

import re
from collections.abc import Sequence
from functools import lru_cache

from tilefuzz.devices.architectures import specific
from tilefuzz.devices.device import Module
from tilefuzz.devices.nvrtc import Nvrtc
from tilefuzz.ir.outcomes import BrokenEnvironmentError, Fault, Verdict
from tilefuzz.targets.emulated.runner.wire import Message
from tilefuzz.targets.tilelang import cuda as tilelang
from tilefuzz.targets.tvm import cuda as tvm

# The flags of nvcc that NVRTC has too, and that can change the PTX.
_SHARED_FLAG = re.compile(r"-[DUI].+|--?(use_fast_math|fmad=.*|ftz=.*|prec-div=.*|prec-sqrt=.*)")
# What TileLang's CUDA takes from nvcc's own headers, and its own header for NVRTC lacks. A program that
# asks for NVRTC gets the macro, and so the errors that it would get on a GPU. The inner
# namespace yields to a release that has these itself.
_BEFORE_INCLUDES = """
#ifndef TILEFUZZ_PLAIN_NVRTC
#include <cuda/std/type_traits>
namespace std { namespace nvcc { using ::cuda::std::is_integral_v; } using namespace nvcc; }
#endif
"""
_AFTER_INCLUDES = """
#ifndef TILEFUZZ_PLAIN_NVRTC
#include <cutlass/numeric_types.h>
#define cudaTriggerProgrammaticLaunchCompletion() asm volatile("griddepcontrol.launch_dependents;")
#define cudaGridDependencySynchronize() asm volatile("griddepcontrol.wait;" ::: "memory")
namespace std { namespace nvcc { using ::cutlass::platform::numeric_limits; } }
#endif
"""


def split_includes(source: str) -> tuple[str, str]:
    """Take the leading includes, which many kernels share, from the rest. Conditions and macros go along."""
    lines, depth, end = source.splitlines(keepends=True), 0, 0
    for number, line in enumerate(lines, start=1):
        if line.strip() and not re.fullmatch(r"#(include <|if|else|endif|define|undef).*(?<!\\)\n", line):
            break
        depth += line.startswith("#if") - line.startswith("#endif")
        end = end if depth else number
    return "".join(lines[:end]), "".join(lines[end:])


def pin_lines(source: str) -> str:
    """Repeat each `#line`, since the lines of CUDA after it all come from that one line of Python."""
    lines, directive, previous = [], "", ""
    for line in source.splitlines(keepends=True):
        if line.lstrip().startswith("#line "):
            directive = line
        else:
            lines.append(line if previous.endswith("\\\n") else directive + line)
        previous = line
    return "".join(lines)


def nvrtc_flags(flags: Sequence[str]) -> list[str]:
    joined = []
    for previous, flag in zip(["", *flags], flags, strict=False):
        joined.append(previous + flag if previous in ("-D", "-U", "-I") else flag)
    return [flag for flag in joined if _SHARED_FLAG.fullmatch(flag)]


@lru_cache(maxsize=16)
def tilelang_compiler(
    arch: str, includes: str, directories: tuple[str, ...], flags: tuple[str, ...]
) -> Nvrtc:
    return tilelang.compiler_for(arch, _BEFORE_INCLUDES + includes + _AFTER_INCLUDES, directories, flags)


tvm_compiler = lru_cache(tvm.compiler_for)


def compile_cuda(request: Message, arch: str) -> Module | Fault:
    try:
        if request["compiler"] == "tvm":
            return tvm_compiler(specific(arch)).compile([request["source"]])[0]
        includes, rest = split_includes(request["source"])
        flags = (*nvrtc_flags(request["flags"]), *["--generate-line-info"] * ("#line " in rest))
        return tilelang_compiler(request["arch"], includes, tuple(request["directories"]), flags).compile(
            [pin_lines(rest)]
        )[0]
    except BrokenEnvironmentError as error:
        return Fault(Verdict.INTERNAL_ERROR, str(error))
