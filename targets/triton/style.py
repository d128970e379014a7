"""The ways to write one case in Triton. None changes what the case means."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from tilefuzz.ir.case import OptionValue

Drawn = Mapping[str, Sequence[OptionValue]]
_SOMETIMES, _SELDOM = (False, False, True), (*[False] * 11, True)
# The spellings that the writer asks for where they apply, so that writing a case shows which bear on it.
# The first value is the plain one, and a repeat adds weight.
IDIOMS: Drawn = {
    # Element by element.
    "functions": (False, False, False, True),
    "assembly": _SELDOM,
    "fma": (False, True),
    "clamp": _SOMETIMES,
    "propagate_nan": _SOMETIMES,
    "cdiv": (False, True, True),
    "to_tensor": _SOMETIMES,
    "broadcast": _SOMETIMES,
    "zeros_like": _SOMETIMES,
    "map_elementwise": _SOMETIMES,
    "math": ("language", "language", "libdevice", "libdevice", "fast", "fast_exp", "precise"),
    "divide": ("operator", "operator", "fdiv", "ieee", "approx", "div_rn"),
    # On whole tiles.
    "reduce": ("library", "library", "library", "own", "own", "keywords"),
    "whole": ("axes", "axes", "view", "can_reorder", "ravel"),
    "keep_dims": _SOMETIMES,
    "new_axis": ("subscript", "subscript", "expand_dims", "unsqueeze"),
    "stack": ("join", "concatenate", "concatenate"),
    "sort": ("sort", "topk", "topk", "bitonic_merge", "bitonic_merge"),
    "softmax": (False, True, True),
    "fp8_dot": ("dot", "dot", "dot", "scaled", "scaled", "imprecise"),
    # For each buffer.
    "load": (
        *["plain"] * 30,
        ".ca",
        ".cg",
        ".cv",
        "evict_first",
        "evict_last",
        "volatile",
        "bits",
        "acquire",
        "relaxed",
    ),
    "store": (*["plain"] * 24, ".wb", ".cg", ".cs", ".wt", "evict_first", "evict_last", "release", "relaxed"),
    "scope": ("gpu", "gpu", "cta", "sys"),
    "histogram": (False, True, True, True),
    "shapes": ("static", "static", "static", "runtime", "runtime", "constexpr"),
    "hints": _SOMETIMES,
    # For each loop.
    "loop_unroll_factor": (*[1] * 12, 2, 2, 3, 4),
    "disable_licm": _SELDOM,
    "disallow_acc_multi_buffer": _SOMETIMES,
    "static_range": (False, True),
    # For the kernel.
    "noinline": (False, True),
    "const": (*[False] * 7, True),
    "facts": (*["none"] * 8, "assume", "assume", "assume", "assert"),
    "launch": ("programs", "programs", "programs", "persistent", "flattened", "linear", "grouped"),
}
Idiom = tuple[str, OptionValue]
# Triton 3.6 lacks these, or gives them another meaning.
RECENT_IDIOMS: frozenset[Idiom] = frozenset(
    {
        *((key, True) for key in ("fma", "clamp", "to_tensor", "keep_dims", "softmax")),
        *(("load", sem) for sem in ("acquire", "relaxed")),
        *(("store", sem) for sem in ("release", "relaxed")),
        ("divide", "approx"),
        ("new_axis", "unsqueeze"),
        ("stack", "concatenate"),
        ("sort", "topk"),
        ("sort", "bitonic_merge"),
    }
)
# These are NVIDIA's own. Of the fast functions, AMD's libdevice has that of `fast_exp` too.
CUDA_IDIOMS: frozenset[Idiom] = frozenset({("assembly", True), ("math", "fast")})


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
    # Whether arithmetic on 8-bit floats, and a cast between one and the other or f64, go through f32.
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
    # The idioms that the version or the back end at hand does not have.
    lacking: Collection[Idiom] = ()

    def of(self, key: str, name: str) -> OptionValue:
        """Give an option's value for one buffer, or for the loop of one variable."""
        return self.by_name.get(f"{key}.{name}", getattr(self, key))

    def idiom(self, key: str, name: str = "") -> OptionValue:
        """Give the value of one of `IDIOMS`, for the kernel or for one buffer or loop."""
        plain = IDIOMS[key][0]
        value = self.by_name.get(f"{key}.{name}", self.by_name.get(key, plain))
        return plain if (key, value) in self.lacking else value
