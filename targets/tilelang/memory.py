"""Lay a case's buffers out as a TileLang kernel finds them: packed two to a byte, or with gaps."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilefuzz.devices.device import Arguments
from tilefuzz.ir.case import Run
from tilefuzz.ir.expressions import Buffer, Shape
from tilefuzz.ir.inputs import arguments_of
from tilefuzz.ir.outcomes import Fault, Observation, Verdict
from tilefuzz.ir.packing import packed, unpacked
from tilefuzz.ir.statements import Kernel
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.target import Result

# Each byte between the elements of a buffer.
GAP = 0xA5


def require_whole_bytes(kernel: Kernel) -> None:
    """Reject a packed parameter that no caller could pass: see `data_is_subtype` in tvm_ffi_binder.cc."""
    for buffer in kernel.buffers:
        if buffer.dtype.is_packed and buffer.shape[-1] % 2:
            raise UnsupportedError("a packed parameter has rows that end inside a byte")


@dataclass(frozen=True)
class Memory:
    """The memory of a kernel's parameters. `strides` has those of the buffers with gaps, in elements."""

    kernel: Kernel
    strides: Mapping[str, Shape]

    def arguments(self, run: Run) -> Arguments:
        given = arguments_of(self.kernel, run)
        return {
            **given,
            **{b.name: self.laid_out(b, np.asarray(given[b.name])) for b in self.kernel.buffers},
        }

    def encoded(self, run: Run) -> dict[str, Any]:
        """Give a value for each parameter, in order: the bytes of a buffer, in hexadecimal, or a number."""
        given = self.arguments(run)
        values = ((parameter, given[parameter.name]) for parameter in self.kernel.params)
        return {
            p.name: value.tobytes().hex() if isinstance(p, Buffer) else value.item() for p, value in values
        }

    def gathered(self, result: Result) -> Result:
        """Turn the memory that each run left into the elements of the case's buffers."""
        return replace(result, observations=list(map(self._gathered, result.observations)))

    def _gathered(self, seen: Observation) -> Observation:
        buffers, fault = dict(seen.buffers), seen.fault
        for buffer in (each for each in self.kernel.buffers if each.name in buffers):
            data = buffers[buffer.name].view(np.uint8)
            if buffer.dtype.is_packed:
                buffers[buffer.name] = unpacked(data, buffer.dtype, buffer.size)
                continue
            elements = buffers[buffer.name] = data.view(buffer.dtype.numpy)
            if buffer.name in self.strides:
                buffers[buffer.name] = elements[self._positions(buffer)]
                changed = np.flatnonzero(self.laid_out(buffer, buffers[buffer.name]).view(np.uint8) != data)
                if changed.size and not fault:
                    place = f"{buffer.name}.flat[{changed[0] // buffer.dtype.bytes}]"
                    fault = Fault(Verdict.OUT_OF_BOUNDS, f"{place} was written, in a gap between its strides")
        return Observation(buffers, fault)

    def laid_out(self, buffer: Buffer, elements: NDArray[Any]) -> NDArray[Any]:
        if buffer.dtype.is_packed:
            return packed(elements)
        if buffer.name not in self.strides:
            return elements
        positions = self._positions(buffer)
        memory = np.full((positions[-1] + 1) * buffer.dtype.bytes, GAP, np.uint8).view(buffer.dtype.numpy)
        memory[positions] = elements
        return memory

    def _positions(self, buffer: Buffer) -> NDArray[np.int64]:
        return np.tensordot(self.strides[buffer.name], np.indices(buffer.shape), 1).ravel()
