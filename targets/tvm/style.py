"""The ways to write one case for TVM. None changes the answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tilefuzz.ir.case import OptionValue
from tilefuzz.targets.tir.options import SPELLINGS


@dataclass(frozen=True)
class Style:
    """The defaults say what the case says."""

    short_vectors: bool = False
    alloc_blocks: bool = False
    bind_bounds: bool = False
    zero_minus: bool = False
    # Whether a call expands a macro, and does not call a function.
    macros: bool = False
    # What the function learns of its buffers only at run time: "nothing", "shapes" or "strides".
    symbolic: str = "nothing"


PLAIN = Style()
DRAWN: Mapping[str, Sequence[OptionValue]] = {
    "backend": ("llvm", "llvm", "cuda"),
    "short_vectors": (False, True),
    "alloc_blocks": (False, True),
    **SPELLINGS,
    "macros": (False, True),
    "symbolic": ("nothing", "nothing", "nothing", "nothing", "shapes", "strides"),
}
