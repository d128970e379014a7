"""What every device offers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tilefuzz.ir.outcomes import Observation

Dim3 = tuple[int, int, int]
# One run's values by name: a flat array is a buffer, and a NumPy scalar is passed by value.
Arguments = Mapping[str, NDArray[Any] | np.generic]


@dataclass(frozen=True)
class Module:
    """Compiled kernels. The GPU loads `cubin` where there is one, and otherwise the PTX."""

    ptx: str
    cubin: bytes | None = None


@dataclass(frozen=True)
class Launch:
    """One kernel launch. `parameters` names the argument, scratch buffer or map for each of the entry's."""

    entry: str
    parameters: tuple[str, ...]
    grid: Dim3 = (1, 1, 1)
    block: Dim3 = (1, 1, 1)
    dynamic_shared_bytes: int = 0


@dataclass(frozen=True)
class TensorMap:
    """The arguments of `cuTensorMapEncodeTiled`, for a tensor that starts `offset` bytes into `buffer`.

    Dimensions go from the innermost out, and `strides` has the bytes of all but the first. `dtype`,
    `interleave`, `swizzle` and `fill` are the numbers of the driver's enumerations.
    """

    buffer: str
    offset: int
    dtype: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    box: tuple[int, ...]
    element_strides: tuple[int, ...]
    interleave: int = 0
    swizzle: int = 0
    fill: int = 0


@dataclass(frozen=True)
class Job:
    """One case: its launches, in order, once per run.

    `scratch` sizes uninitialised global buffers, in bytes. `trips` is the most that a thread can need to go
    round loops, after which and a margin the emulator calls a loop endless. With None, only a loop that
    repeats its whole state is endless. `maps` has the parameters that are tensor maps.
    `addresses` tells the emulator where to put some buffers, for a program that passes pointers as numbers.
    Each is a multiple of 2**40, below 2**62.
    """

    launches: tuple[Launch, ...]
    runs: Sequence[Arguments]
    scratch: Mapping[str, int] = field(default_factory=dict)
    trips: int | None = 4 * 10**6
    maps: Mapping[str, TensorMap] = field(default_factory=dict)
    addresses: Mapping[str, int] = field(default_factory=dict)


class Device(Protocol):
    @property
    def name(self) -> str:
        """The name is `gpu` or `emulator`."""

    @property
    def description(self) -> str:
        """Describe the device for people, with the card and the driver."""

    @property
    def arch(self) -> str:
        """The architecture to compile for, such as `sm_90`."""

    @property
    def capability(self) -> int:
        """The card's own compute capability, such as 90. A cubin has to be assembled for it."""

    def run(self, module: Module, jobs: Sequence[Job]) -> list[list[Observation]]:
        """Give each job an observation for each run, up to the first that has a fault.

        The arguments are left unchanged, and a faulty job never spoils another.
        """

    def close(self) -> None: ...
