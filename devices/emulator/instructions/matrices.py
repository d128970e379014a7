"""`ldmatrix` and `stmatrix`, with which a warp moves 8 by 8 matrices of 16-bit elements.

Lane `8 * m + r` names row `r` of matrix `m`. Each lane then moves two elements of each matrix, as an
ordinary access at the address that `element_address` gives it.
"""

import numpy as np

from tilefuzz.devices.emulator.faults import KernelError
from tilefuzz.devices.emulator.lanes import WARP, Lanes, Step
from tilefuzz.devices.emulator.operation import Bits
from tilefuzz.ir.outcomes import Verdict

ROWS = 8
ROW_BYTES = 16


def element_address(
    result: str, address: tuple[str, int], matrix: int, half: int | None, instruction: str
) -> Step:
    """A lane has two neighbours in a row. Transposed, it has two in a column, and `half` says which."""
    base, offset = address

    def step(lanes: Lanes) -> None:
        lane = lanes.thread % WARP
        row, byte = (lane // 4, lane % 4 * 4) if half is None else (lane % 4 * 2 + half, lane // 4 * 2)
        owner = np.where(lanes.mask, np.minimum(lanes.all - lane + ROWS * matrix + row, lanes.size - 1), 0)
        starts: Bits = lanes.values[base][owner]
        lanes.assign(result, starts + byte.astype(starts.dtype), lanes.poison_of(base)[owner])
        lanes.defined(result, "an address", instruction)
        if len(askew := lanes.gather((starts.astype(np.int64) + offset) % ROW_BYTES).nonzero()[0]):
            message = f"{lanes.who(askew[0])} moves a matrix row that is not aligned to {ROW_BYTES} bytes"
            raise KernelError(Verdict.MISALIGNED, message, instruction)

    return step
