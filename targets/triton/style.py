"""The ways to write one case in Triton. None changes what the case means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tilefuzz.ir.case import OptionValue


@dataclass(frozen=True)
class Style:
    """The defaults are the plain spelling, which says what the case says as Triton's tutorials would."""

    # The most lanes on one axis.
    block: int = 1024
    # Whether a loop that only accumulates becomes `tl.sum` or the like.
    reductions: bool = True
    # Whether every masked load says what its disabled lanes hold.
    other: bool = True
    # Whether an ordered loop that has a start or a step counts its trips from 0.
    count_trips: bool = False
    # Whether `a if c else b` is written with masks even where all lanes agree on `c`.
    mask_arms: bool = False
    # Whether an index of 8 or 16 bits becomes an i32 before it is added to a pointer.
    widen_indices: bool = False
    # Whether arithmetic on 8-bit floats, and a cast from one to the other, go through f32.
    widen_fp8: bool = False
    # Whether lanes are threads, whose accesses need barriers. The target decides this.
    barriers: bool = True


# What campaigns draw for every target that starts from Triton source.
DRAWN: Mapping[str, Sequence[OptionValue]] = {
    "block": (1024, 1024, 1024, 128, 16, 4),
    "reductions": (True, True, False),
    "other": (True, True, True, False),
    "count_trips": (False, False, True),
    "mask_arms": (False, True),
    "widen_indices": (False, True),
}
