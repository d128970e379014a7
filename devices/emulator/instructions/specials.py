"""Special registers. Each CUDA block is a cluster of its own, on a multiprocessor of its own."""

from math import prod

import numpy as np

from tilefuzz.devices.emulator.lanes import Lanes, Step
from tilefuzz.devices.emulator.operation import UNSIGNED, Bits
from tilefuzz.devices.emulator.shape import WARP

# How far the clocks go between two readings.
CYCLES = 1000
MOST_WARPS = 64


def special(name: str, lanes: Lanes, dynamic_bytes: int) -> Bits:
    return np.broadcast_to(value_of(name[1:], lanes, dynamic_bytes), lanes.size).astype(np.uint32)


def value_of(name: str, lanes: Lanes, dynamic_bytes: int) -> Bits | int:
    if name.startswith("cluster_"):
        return int(name.startswith("cluster_n"))
    if name[-2] == ".":
        axis, extents = "xyz".index(name[-1]), lanes.shape.block if "tid" in name else lanes.shape.grid
        if name[0] == "n":
            return extents[axis]
        flat = lanes.thread if "tid" in name else lanes.block + lanes.blocks.start
        index: Bits = flat // prod(extents[:axis]) % extents[axis]
        return index
    own = 1 << lanes.lane
    values: dict[str, Bits | int] = {
        "laneid": lanes.lane,
        "warpid": lanes.thread // WARP,
        "nwarpid": MOST_WARPS,
        "smid": lanes.block,
        "nsmid": len(lanes.blocks),
        "lanemask_eq": own,
        "lanemask_lt": own - 1,
        "lanemask_le": 2 * own - 1,
        "lanemask_ge": -own,
        "lanemask_gt": -2 * own,
        "dynamic_smem_size": dynamic_bytes,
    }
    return values.get(name, 0)


def clock_step(result: str, width: int) -> Step:
    def step(lanes: Lanes) -> None:
        lanes.cycles += CYCLES
        lanes.assign(result, np.full(lanes.size, lanes.cycles % (1 << width), UNSIGNED[width]))

    return step
