"""Turn a kernel that Triton has compiled into a job, which the emulator and the GPU take alike."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tilefuzz.devices.device import Job, Launch, TensorMap
from tilefuzz.ir.case import Case
from tilefuzz.ir.inputs import arguments_of
from tilefuzz.targets.triton.base import scratch_bytes
from tilefuzz.targets.triton.writer import Script

WARP_SIZE = 32
SCALAR_TYPES = {
    "u1": np.bool_,
    "i32": np.int32,
    "i64": np.int64,
    "u32": np.uint32,
    "u64": np.uint64,
    "fp32": np.float32,
    "fp64": np.float64,
}
# Every kernel takes these two pointers last. Descriptors that it makes itself lie behind the first.
GLOBAL_SCRATCH, PROFILE_SCRATCH = "(global scratch)", "(profile scratch)"


def job_for(case: Case, script: Script, kernel: Mapping[str, Any]) -> Job:
    """Give the job for a kernel that the runner has sent. It claims no loop steps."""
    scratch = scratch_bytes(script)
    names = [
        *(parameter.name for parameter in case.kernel.params),
        *scratch,
        *(size.name for size in script.sizes),
    ]
    types = dict(zip([*names, *script.descriptors], kernel["types"], strict=True))
    passed = [name for name in names if types[name] != "constexpr"]
    fixed: dict[str, np.generic] = {PROFILE_SCRATCH: np.uint64(0)}
    fixed |= {size.name: np.int32(size.value) for size in script.sizes}
    maps = {}
    for (name, descriptor), (first, *numbers) in zip(
        script.descriptors.items(), kernel["descriptors"], strict=True
    ):
        # Before Hopper, a plain pointer stands in the place of the tensor map.
        passed.append(f"tensor map {name}" if "box" in first else descriptor.buffer.name)
        if "box" in first:
            fields: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in first.items()}
            maps[passed[-1]] = TensorMap(descriptor.buffer.name, fields.pop("address"), **fields)
        for position, number in enumerate(numbers):
            passed.append(f"{name}.{position}")
            fixed[passed[-1]] = np.dtype(f"u{number['size']}").type(number["bits"])
    if size := kernel["global_scratch_size"] * math.prod(script.grid):
        scratch[GLOBAL_SCRATCH] = size
    else:
        fixed[GLOBAL_SCRATCH] = np.uint64(0)
    arguments = [
        {
            name: SCALAR_TYPES[types[name]](value) if types[name] in SCALAR_TYPES else value
            for name, value in arguments_of(case.kernel, case.inputs[run]).items()
        }
        | fixed
        for run in kernel["runs"]
    ]
    x, y, z, *_ = *script.grid, 1, 1
    parameters, block = (*passed, GLOBAL_SCRATCH, PROFILE_SCRATCH), (WARP_SIZE * kernel["num_warps"], 1, 1)
    launch = Launch(kernel["name"], parameters, (x, y, z), block, kernel["shared"])
    return Job((launch,), arguments, scratch, 0, maps)
