"""Lay out a run's buffers in one allocation with guard zones between, and check the zones afterwards."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from tilefuzz.devices.device import Arguments
from tilefuzz.ir.outcomes import Fault, Observation, Verdict

ALIGNMENT = 256
GUARD_BYTES = 4096


class Arena:
    """`image` is what the GPU starts with. A guard zone begins at the first byte after a buffer."""

    def __init__(self, run: Arguments, scratch: Mapping[str, int]) -> None:
        self.buffers = {name: value for name, value in run.items() if isinstance(value, np.ndarray)}
        self.spans: dict[str, slice] = {}
        end = GUARD_BYTES
        for name, size in {**{name: array.nbytes for name, array in self.buffers.items()}, **scratch}.items():
            # Each buffer has a zone of its own on both sides, so that a stray write names the right one.
            self.spans[name] = slice(end, end + size)
            end += -(-size // ALIGNMENT) * ALIGNMENT + 2 * GUARD_BYTES
        # Noise with no zeros, so that neither a common value nor a copy from another zone goes unseen.
        self.image = np.random.default_rng(0).integers(1, 256, end, np.uint8)
        for name, array in self.buffers.items():
            self.image[self.spans[name]] = np.frombuffer(array.tobytes(), np.uint8)

    def observe(self, after: NDArray[np.uint8]) -> Observation:
        changed = after != self.image
        for span in self.spans.values():
            changed[span] = False
        buffers = {
            name: after[self.spans[name]].view(array.dtype).copy() for name, array in self.buffers.items()
        }
        return Observation(buffers, self.trespass(int(changed.argmax())) if changed.any() else None)

    def trespass(self, byte: int) -> Fault:
        name, span = min(self.spans.items(), key=lambda item: max(item[1].start - byte, byte - item[1].stop))
        place = f"byte {byte - span.start} of global {name} ({span.stop - span.start} bytes)"
        return Fault(Verdict.OUT_OF_BOUNDS, f"a guard zone has changed, at {place}")
