"""The ways to write one case in Triton. None changes what the case means."""

from collections.abc import Mapping
from dataclasses import dataclass, field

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
    # Whether blocks of a buffer move through "pointers", or through a "host" or a "device" descriptor.
    access: str = "pointers"
    # How tensor cores take a product of f32.
    precision: str = "tf32"
    # The memory order of a buffer's atomics.
    sem: str = "acq_rel"
    # Whether a loop carries the pointers of its tiles, and adds to them after each trip.
    advance: bool = False
    # Whether a loop asks to be fused with the one inside it.
    flatten: bool = False
    # Whether a loop of products asks for warps that only load. Its loads then go through descriptors.
    warp_specialize: bool = False
    # The options that are written `KEY.NAME`.
    by_name: Mapping[str, OptionValue] = field(default_factory=dict)
    # Whether lanes are threads, whose accesses need barriers. The target decides this.
    barriers: bool = True
    # Whether the architecture and the number of warps allow `warp_specialize`. The target decides this too.
    can_specialize: bool = True

    def of(self, key: str, name: str) -> OptionValue:
        """Give an option's value for one buffer, or for the loop of one variable."""
        return self.by_name.get(f"{key}.{name}", getattr(self, key))
