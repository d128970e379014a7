"""Two operations on arrays that NumPy lacks."""

import numpy as np

from tilefuzz.devices.emulator.operation import Bits


def ranges(starts: Bits, counts: Bits, step: int) -> Bits:
    """Give `counts` numbers from each start, one after the other."""
    ends = counts.cumsum()
    numbers: Bits = (starts - (ends - counts) * step).repeat(counts) + np.arange(ends[-1]) * step
    return numbers


def differs_from_previous(column: Bits, *others: Bits) -> Bits:
    """Flag the first row, and each that differs from the one before in any of the columns."""
    flags = np.ones(len(column), bool)
    np.not_equal(column[1:], column[:-1], out=flags[1:])
    for other in others:
        flags[1:] |= other[1:] != other[:-1]
    return flags
