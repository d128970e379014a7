"""The ways to write one case in FlyDSL. None changes what the case means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tilefuzz.ir.case import OptionValue


@dataclass(frozen=True)
class Style:
    """The defaults are the plain spelling, which says just what the case says."""

    # For a tiled copy: how its predicate is made, whether it goes tile by tile, and through registers.
    predicate: str = "full"
    divided: bool = False
    staged: bool = False
    # Whether a copy's predicate that lies in memory is first loaded into registers.
    load_flags: bool = False
    # Whether `fx.Uint8` goes around each load of a `u8`, and `fx.Int32` around each loop's variable.
    wrap_bytes: bool = False
    wrap_counters: bool = False
    # Whether `and`, `or` and `not` are written `&`, `|` and `~`.
    bitwise: bool = False
    # Whether a loop whose step is no positive constant counts its trips from 0.
    count_up: bool = False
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
}
