"""The names of CUDA architectures, and which cards run the code for each."""

import re

from tilefuzz.ir.outcomes import BrokenEnvironmentError

DEFAULT_ARCH = "sm_90"
ARCH = re.compile(r"sm_([0-9]{2,3})[af]?")
# Triton and TileLang compile for these too, but no device here runs the result.
AMD_ARCHES = ("gfx942", "gfx950")
# The most shared memory that one block can ask for, by compute capability. Other recent cards have 99 KiB.
_SHARED_KIB = {75: 64, 80: 163, 87: 163, 90: 227, 100: 227, 103: 227, 110: 227}


def shared_bytes_limit(capability: int) -> int:
    return 1024 * _SHARED_KIB.get(capability, 99)


def compute_capability(arch: str) -> int:
    """Return 90 for `sm_90` or `sm_90a`."""
    if not (match := ARCH.fullmatch(arch)):
        raise BrokenEnvironmentError(f"{arch!r} is not a CUDA architecture; write it like sm_90.")
    return int(match[1])


def specific(arch: str) -> str:
    """Return what TVM, TileLang and Triton compile for on such a card: from Hopper on, its `a` variant."""
    return f"{arch}a" if compute_capability(arch) >= 90 and arch[-1].isdigit() else arch


def runs_on(arch: str, capability: int) -> bool:
    """PTX runs on all later cards. With the suffix `f` they must be of its family, and `a` allows none."""
    needed = compute_capability(arch)
    if arch.endswith("a"):
        return needed == capability
    return needed <= capability and (not arch.endswith("f") or needed // 10 == capability // 10)
