"""What a target can express, so that a campaign draws nothing else."""

from dataclasses import dataclass
from enum import StrEnum

from tilefuzz.ir.dtypes import SOURCE_TYPES, DType


class Construct(StrEnum):
    """The parts of the case format that a compiler may lack."""

    BLOCKS = "blocks"
    SCHEDULES = "schedules"
    COPIES = "copies"
    THREAD_LOOPS = "thread-loops"  # `grid` and `threads`
    BARRIERS = "barriers"
    SHARED_BUFFERS = "shared-buffers"
    GLOBAL_TEMPORARIES = "global-temporaries"
    FP8_OVERFLOW = "fp8-overflow"  # a cast to an 8-bit float that has to saturate


@dataclass(frozen=True)
class Profile:
    dtypes: tuple[DType, ...] = SOURCE_TYPES
    without: frozenset[Construct] = frozenset()

    def allows(self, *constructs: Construct) -> bool:
        return self.without.isdisjoint(constructs)
