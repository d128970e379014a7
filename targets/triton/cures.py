"""What can be taken from a wrong kernel's build to see whether that cures it, in the order of blame."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from tilefuzz.ir.case import Options, OptionValue
from tilefuzz.targets.target import option_key
from tilefuzz.targets.triton.backends import COMPILE_OPTIONS
from tilefuzz.targets.triton.options import DEFAULT_WARPS
from tilefuzz.targets.triton.style import IDIOMS

# Each of these does one job. Later passes come first, since an earlier one may only set the scene for them.
SPECIFIC_PASSES = (
    "hoist-mbarrier-lifecycle",
    "coalesce-async-copy",
    "prefetch",
    "hopper-warpspec",
    "pipeline",
    "warp-specialize",
    "optimize-accumulator-init",
    "fuse-nested-loops",
    "optimize-dot-operands",
    "optimize-thread-locality",
    "accelerate-matmul",
    "f32-dot-tc",
    "combine-tensor-select-and-if",
    "reorder-broadcast",
    "combine",
    "loop-unroll",
)
# These touch nearly every program, so leaving one out may only hide a pattern from the guilty pass.
GENERAL_PASSES = (
    "llvm-opt",
    "canonicalize-llvm-ir",
    "sccp",
    "reorder-instructions",
    "reduce-data-duplication",
    "triton-licm",
    "loop-aware-cse",
    "remove-layout-conversions",
    "cse",
    "canonicalizer",
)
OPTIONAL_PASSES = (*SPECIFIC_PASSES, *GENERAL_PASSES, "coalesce")
SPELLINGS = ("descriptors", "advance", "precision", "hints", "arch")
# Each of these options is blamed under its own name.
LONE_OPTIONS = (*(key for key in IDIOMS if key not in ("hints", "facts")), *COMPILE_OPTIONS)
# `coalesce` turns the launcher's hints into wide accesses, so without it every wrong hint is hidden.
CURES = (
    *SPECIFIC_PASSES,
    *GENERAL_PASSES,
    *SPELLINGS,
    "divisibility",
    "constant-one",
    *LONE_OPTIONS,
    "coalesce",
    "num_warps",
)
# The passes that only plan for another go with it.
_PLANNERS = {"pipeline": ("assign-latencies", "schedule-loops")}
_SPELLING_KEYS = {
    "descriptors": ("access", "warp_specialize"),
    "advance": ("advance",),
    "precision": ("precision",),
    "hints": ("hints", "facts"),
    **{key: (key,) for key in LONE_OPTIONS},
}


@dataclass(frozen=True)
class Change:
    """Another way to build a case: with these options, and without these passes or specialisations."""

    options: Mapping[str, OptionValue] = field(default_factory=dict)
    without: Collection[str] = ()


def change_for(cure: str, options: Options, capability: int) -> Change:
    """Say how to try one of `CURES` on a case that has these options, and is compiled for this capability."""
    if cure in _SPELLING_KEYS:
        return Change(
            {key: value for key, value in options.items() if option_key(key) not in _SPELLING_KEYS[cure]}
        )
    if cure == "arch":
        return Change({**options, "arch": "sm_80" if capability > 80 else "sm_90"})
    if cure == "num_warps":
        return Change({**options, "num_warps": 8 if options.get("num_warps", DEFAULT_WARPS) == 1 else 1})
    return Change(options, (cure, *_PLANNERS.get(cure, ())))
