"""Turn a case's inputs into arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilefuzz.ir.case import Cycle, Run
from tilefuzz.ir.dtypes import BOOL, E2M1, E4M3, E5M2, I4, U4
from tilefuzz.ir.expressions import Buffer
from tilefuzz.ir.statements import Kernel

# One run's values by name: a flat array is a buffer, and a NumPy scalar is passed by value.
Arguments = Mapping[str, NDArray[Any] | np.generic]

# Primes, so that no tile or row size lands on the same value again. The small types hold few integers.
_PERIODS = {E2M1: 3, E5M2: 7, I4: 7, E4M3: 13, U4: 13}
_PERIOD = 61


def default_values(buffer: Buffer, position: int) -> NDArray[Any]:
    """The pattern of a buffer that a run leaves out. `position` counts the kernel's buffers from 0."""
    counter = np.arange(buffer.size) + 17 * position
    values = counter % 2 if buffer.dtype is BOOL else counter % _PERIODS.get(buffer.dtype, _PERIOD) + 1
    return values.astype(buffer.dtype.numpy)


def arguments_of(kernel: Kernel, run: Run) -> Arguments:
    arguments: dict[str, NDArray[Any] | np.generic] = {
        scalar.name: scalar.dtype.numpy.type(run[scalar.name]) for scalar in kernel.scalars
    }
    for position, buffer in enumerate(kernel.buffers):
        given = run.get(buffer.name)
        if isinstance(given, Cycle):
            pattern = np.array(given.pattern, buffer.dtype.numpy)
            arguments[buffer.name] = pattern[np.arange(buffer.size) % len(pattern)]
        elif given is not None:
            arguments[buffer.name] = np.array(given, buffer.dtype.numpy)
        else:
            arguments[buffer.name] = default_values(buffer, position)
    return arguments
