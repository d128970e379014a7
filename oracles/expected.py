"""The right answer of a case."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilefuzz.ir.inputs import Arguments

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Expected:
    """One run. All arrays are flat, and there is one for each parameter buffer."""

    arguments: Arguments
    buffers: Mapping[str, NDArray[Any]]
    read: Mapping[str, Mask]
    written: Mapping[str, Mask]
    # The zeros that may have either sign.
    any_zero: Mapping[str, Mask]
