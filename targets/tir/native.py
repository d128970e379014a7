"""Our side of `runner/native.py`: what to make of the runs that it sends."""

from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import NDArray

from tilefuzz.ir.outcomes import Fault, Observation, Verdict
from tilefuzz.ir.statements import Kernel
from tilefuzz.targets.outside.process import Reply
from tilefuzz.targets.outside.target import decoded_buffers
from tilefuzz.targets.target import Result

Decoder = Callable[[Kernel, Mapping[str, str]], Mapping[str, NDArray[Any]]]


def native_result(
    kernel: Kernel, reply: Reply, fault: Fault | None, decode: Decoder = decoded_buffers
) -> Result:
    """Give the runs of a reply. `fault` is what ended it early, which may be the kernel's death."""
    observations = [_observation(kernel, run, decode) for run in reply.all("run")]
    if fault and reply.running == "run":
        # The kernel died, not the compiler. Its last stage may say why.
        return Result([*observations, Observation(fault=fault)])
    return Result(observations, fault, failed_in=reply.running if fault else "")


def _observation(kernel: Kernel, run: Mapping[str, Any], decode: Decoder) -> Observation:
    buffers = decode(kernel, {name: zone["bytes"] for name, zone in run.items()})
    for buffer in kernel.buffers:
        if (offset := run[buffer.name]["trampled"]) is not None:
            message = f"{buffer.name}.flat[{offset * 8 // buffer.dtype.bits}] was written, outside the buffer"
            return Observation(buffers, Fault(Verdict.OUT_OF_BOUNDS, message))
    return Observation(buffers)
