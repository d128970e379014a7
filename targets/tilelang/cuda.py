"""Make the CUDA C++ that TileLang emits fit for a batch, and find the headers that it needs."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tilefuzz.devices.architectures import compute_capability, shared_bytes_limit
from tilefuzz.devices.device import Job, Launch, TensorMap
from tilefuzz.devices.nvrtc import Nvrtc, header_directory
from tilefuzz.ir.case import Case
from tilefuzz.ir.inputs import arguments_of
from tilefuzz.ir.outcomes import BrokenEnvironmentError

INSTALL = "pip install 'nvidia-cuda-cccl==13.0.*'"
_DYNAMIC_SHARED = re.compile(r"extern __shared__ .* (\w+)\[\];")
_TILE_HEADERS = ("instruction/mma.h", "intrin.h", "atomic.h", "copy.h")
_HOPPER_HEADERS = ("instruction/wgmma.h", "barrier.h", "copy_sm90.h")


def compiler_for(arch: str, prelude: str, directories: Sequence[str], flags: Sequence[str] = ()) -> Nvrtc:
    """Open NVRTC with the flags and the first header of TileLang's own NVRTC path."""
    cccl = header_directory() / "cccl"
    if not cccl.is_dir():
        raise BrokenEnvironmentError(f"TileLang's headers need libcu++ beside tilefuzz.\nFix: {INSTALL}")
    includes = [f"--include-path={directory}" for directory in (*directories, cccl)]
    return Nvrtc(
        arch,
        prelude=f"#include <tl_templates/cuda/nvrtc_std.h>\n{prelude}",
        options=["-std=c++20", "-default-device", "-D__CUDACC_VER_MAJOR__=13", *includes, *flags],
    )


def tile_headers(arch: str, directories: Sequence[str]) -> str:
    """Include what products, copies and atomics need, as far as this version of TileLang has it."""
    wanted = _TILE_HEADERS + (_HOPPER_HEADERS if compute_capability(arch) == 90 else ())
    paths = [f"tl_templates/cuda/{header}" for header in wanted]
    return "".join(
        f"#include <{path}>\n" for path in paths if any(Path(d, path).is_file() for d in directories)
    )


def with_nvcc_limits(code: str) -> str:
    """Take `numeric_limits` from CUTLASS. Under nvcc it has that of `std`, which NVRTC lacks."""
    return code.replace("std::numeric_limits<", "cutlass::platform::numeric_limits<")


def shared_memory_problem(arch: str, launches: Sequence[Mapping[str, Any]]) -> str | None:
    limit = shared_bytes_limit(compute_capability(arch))
    size = max((launch["shared_bytes"] for launch in launches), default=0)
    return f"its temporaries need {size} bytes of shared memory; {limit} fit" if size > limit else None


def batched(case: Case, code: str, launches: Sequence[Mapping[str, Any]], tag: int) -> tuple[str, Job]:
    """The code with `tag` on each name that has linkage, and the job that runs it."""
    linked = [launch["entry"] for launch in launches]
    header, first, rest = code.partition('extern "C"')
    # A macro would also rename a member, and a buffer may be called `x`.
    for name in set(_DYNAMIC_SHARED.findall(rest)):
        rest = re.sub(rf"(?<![\w.])(?<!->){name}\b", f"{name}_case{tag}", rest)
    lines = [header, *(f"#define {name} {name}_case{tag}" for name in linked), first + rest]
    lines += [f"#undef {name}" for name in linked]
    names = [parameter.name for parameter in case.kernel.params]
    maps: dict[str, TensorMap] = {}

    def argument(given: int | Mapping[str, Any]) -> str:
        if isinstance(given, int):
            return names[given]
        fields: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in given.items()}
        buffer = names[fields.pop("buffer")]
        name = f"tensor map {len(maps)}, of {buffer}"
        maps[name] = TensorMap(buffer, 0, **fields)
        return name

    steps = tuple(
        Launch(
            f"{launch['entry']}_case{tag}",
            tuple(map(argument, launch["parameters"])),
            tuple(launch["grid"]),
            tuple(launch["block"]),
            launch["shared_bytes"],
        )
        for launch in launches
    )
    return "\n".join(lines), Job(steps, [arguments_of(case.kernel, run) for run in case.inputs], maps=maps)
