"""Move between arrays of 4-bit elements, which have a byte for each, and memory, which has two in a byte."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilefuzz.ir.dtypes import DType


def packed(elements: NDArray[Any]) -> NDArray[np.uint8]:
    """Give the bytes of a flat array. The first of two neighbours takes the low half."""
    halves = np.pad(elements.view(np.uint8) & 15, (0, elements.size % 2))
    return np.asarray(halves[::2] | halves[1::2] << 4, np.uint8)


def unpacked(memory: NDArray[Any], dtype: DType, size: int) -> NDArray[Any]:
    """Give the first `size` elements that these bytes hold."""
    raw = memory.view(np.uint8)
    return np.stack([raw & 15, raw >> 4], axis=1).ravel()[:size].view(dtype.numpy)
