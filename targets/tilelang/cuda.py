"""Make the CUDA C++ that TileLang emits fit for a batch, and find the headers that it needs."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tilefuzz.devices.architectures import compute_capability, shared_bytes_limit
from tilefuzz.devices.device import Job, Launch, TensorMap
from tilefuzz.devices.nvrtc import Nvrtc, header_directory
from tilefuzz.ir.case import Case
from tilefuzz.ir.outcomes import BrokenEnvironmentError
from tilefuzz.ir.shapes import has_tiles
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.tilelang.back_ends import BLACKWELL, HOPPER
from tilefuzz.targets.tilelang.memory import Memory

Json = Mapping[str, Any]
INSTALL = "pip install 'nvidia-cuda-cccl==13.0.*'"
_DYNAMIC_SHARED = re.compile(r"extern __shared__ .* (\w+)\[\];")
_TILE_HEADERS = ("instruction/mma.h", "intrin.h", "atomic.h", "copy.h")
_TMA_HEADERS = ("barrier.h", "copy_sm90.h")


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
    capability = compute_capability(arch)
    wanted = _TILE_HEADERS + ("instruction/wgmma.h",) * (capability == HOPPER)
    wanted += _TMA_HEADERS * (capability >= HOPPER) + ("copy_sm100.h",) * (capability >= BLACKWELL)
    paths = [f"tl_templates/cuda/{header}" for header in wanted]
    return "".join(
        f"#include <{path}>\n" for path in paths if any(Path(d, path).is_file() for d in directories)
    )


def with_nvcc_limits(code: str) -> str:
    """Take `numeric_limits` from CUTLASS. Under nvcc it has that of `std`, which NVRTC lacks."""
    return code.replace("std::numeric_limits<", "cutlass::platform::numeric_limits<")


def shared_memory_problem(arch: str, launches: Sequence[Json]) -> str | None:
    limit = shared_bytes_limit(compute_capability(arch))
    size = max((launch["shared_bytes"] for launch in launches), default=0)
    return f"its temporaries need {size} bytes of shared memory; {limit} fit" if size > limit else None


def unit_of(code: str) -> str:
    """Keep kernels that include `math.h` apart from the others, whose functions its macros would rename."""
    return "math" if "tl_templates/cuda/math.h" in code else ""


def batched(case: Case, memory: Memory, code: str, launches: Sequence[Json], tag: int) -> tuple[str, Job]:
    """The code with `tag` on each name that has linkage, and the job that runs it."""
    linked = list(dict.fromkeys(launch["entry"] for launch in launches))
    header, first, rest = code.partition('extern "C"')
    # A macro would also rename a member, and a buffer may be called `x`.
    for name in set(_DYNAMIC_SHARED.findall(rest)):
        rest = re.sub(rf"(?<![\w.])(?<!->){name}\b", f"{name}_case{tag}", rest)
    lines = [header, *(f"#define {name} {name}_case{tag}" for name in linked), first + rest]
    lines += [f"#undef {name}" for name in linked]
    made = _HostValues([parameter.name for parameter in case.kernel.params])
    steps = tuple(
        Launch(
            f"{launch['entry']}_case{tag}",
            tuple(map(made.name, launch["parameters"])),
            tuple(launch["grid"]),
            tuple(launch["block"]),
            launch["shared_bytes"],
        )
        for launch in launches
    )
    runs = [{**memory.arguments(run), **made.numbers} for run in case.inputs]
    return "\n".join(lines), Job(steps, runs, made.scratch, _most_trips(case), made.maps)


def _most_trips(case: Case) -> int:
    """One thread may run all of a scalar kernel, but at least a warp shares the elements of a tile."""
    steps = max(run.steps for run in expect(case))
    return steps // 8 if has_tiles(case.kernel) else 2 * steps


class _HostValues:
    """What host code passes to its kernels beside the case's `parameters`, by names that no case has."""

    def __init__(self, parameters: Sequence[str]) -> None:
        self._parameters = parameters
        self.numbers: dict[str, np.generic] = {}
        self.scratch: dict[str, int] = {}
        self.maps: dict[str, TensorMap] = {}

    def name(self, given: Json) -> str:
        """Name a kernel's argument, as `runner/launches.py` describes it."""
        if "position" in given:
            return str(self._parameters[given["position"]])
        if "scratch" in given:
            name: str = given["scratch"]
            self.scratch[name] = given["bytes"]
        elif "number" in given:
            name = f"size {len(self.numbers)}"
            self.numbers[name] = np.dtype(given["dtype"]).type(given["number"])
        else:
            fields: dict[str, Any] = {
                k: tuple(v) if isinstance(v, list) else v for k, v in given["map"].items()
            }
            buffer = self.name(fields.pop("buffer"))
            name = f"tensor map {len(self.maps)}, of {buffer}"
            self.maps[name] = TensorMap(buffer, 0, **fields)
        return name
