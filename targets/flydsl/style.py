"""The ways to write one case in FlyDSL. None changes what the case means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tilefuzz.ir.case import OptionValue

NO_SWIZZLE = "none"


@dataclass(frozen=True)
class Style:
    """The defaults are the plain spelling, which says just what the case says."""

    # For a tiled copy: how its predicate is made, whether it goes tile by tile, and through registers.
    predicate: str = "full"
    divided: bool = False
    staged: bool = False
    # Whether a copy's predicate that lies in memory is first loaded into registers.
    load_flags: bool = False
    # Whether its type goes around each unsigned load, and `fx.Int32` around each loop's variable.
    wrap_bytes: bool = False
    wrap_counters: bool = False
    # Whether `and`, `or` and `not` are written `&`, `|` and `~`.
    bitwise: bool = False
    # Whether a loop whose step is no positive constant counts its trips from 0.
    count_up: bool = False
    # Whether a mutable scalar is a tensor in registers, and not a Python variable.
    register_scalars: bool = False
    # The swizzle of the temporaries, as "BITS-BASE-SHIFT", and those of single ones by name.
    swizzle: str = NO_SWIZZLE
    swizzles: Mapping[str, str] = field(default_factory=dict)
    # Whether a load from a swizzled buffer calculates the XOR itself, where a store leaves it to the layout.
    swizzle_by_hand: bool = False
    # Whether the parameters' extents and outer strides come at run time, and those strides in 32 bits.
    dynamic_layouts: bool = False
    short_strides: bool = False
    # Whether FlyDSL may calculate with constants while it traces. Only blame turns this off.
    folding: bool = True
    # Whether this release has `fx.min` and `fx.max`. If not, a select stands for them.
    extrema: bool = True


# The plain spelling of these meets a common bug, so a campaign mostly draws the other.
_MOSTLY = (False, True, True, True)
DRAWN: Mapping[str, Sequence[OptionValue]] = {
    "predicate": ("full", "full", "full", "reduced", "fragment"),
    "divided": (False, True),
    "staged": (False, True),
    "load_flags": _MOSTLY,
    "wrap_bytes": _MOSTLY,
    "wrap_counters": (False, True),
    "bitwise": _MOSTLY,
    "count_up": _MOSTLY,
    "register_scalars": (False, False, True),
    # Most temporaries are small, and so are the swizzles. The last is that of FlyDSL's own GEMMs.
    "swizzle": (*[NO_SWIZZLE] * 6, "1-0-1", "1-0-2", "2-0-2", "1-1-1", "2-1-3", "3-0-3", "2-2-2", "3-3-3"),
    "swizzle_by_hand": (False, True),
    "dynamic_layouts": (False, True),
    "short_strides": (False, True),
}
