"""Replace a function of a narrow register by a table of all its values."""

from functools import cache

import numpy as np

from tilefuzz.devices.emulator.operation import UNSIGNED, Bits, Compute


def tabulated(function: Compute, width: int) -> Compute:
    """The table is filled at the first call, and `width` is 16 at most."""

    @cache
    def table() -> Bits:
        values: Bits = function(np.arange(1 << width, dtype=UNSIGNED[width]))
        return values

    return lambda a: table().take(a)
