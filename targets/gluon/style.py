"""The ways to write one case in Gluon, beyond those that Triton has. None changes what the case means."""

from dataclasses import dataclass

from tilefuzz.targets.gluon.variants import Variant
from tilefuzz.targets.triton.style import IDIOMS, Drawn, Style

WARP_GROUP = 4
_WHOLE_IDIOMS = (
    *("functions", "assembly", "fma", "clamp", "propagate_nan", "cdiv", "broadcast", "zeros_like"),
    *("map_elementwise", "math", "divide", "reduce", "keep_dims", "load", "store", "scope", "histogram"),
    *("shapes", "hints", "static_range", "noinline", "facts"),
)
# Those of Triton's idioms that Gluon has too. One that is not named here is neither drawn nor written.
GLUON_IDIOMS: Drawn = {
    **{key: IDIOMS[key] for key in _WHOLE_IDIOMS},
    "new_axis": ("subscript", "subscript", "expand_dims"),
    "launch": ("programs", "programs", "programs", "persistent", "linear"),
}
LACKING_IDIOMS = frozenset(
    (key, value) for key in IDIOMS for value in IDIOMS[key] if value not in GLUON_IDIOMS.get(key, ())
)


@dataclass(frozen=True)
class Machine:
    """What layouts have to fit. NVIDIA's cards have a `capability`, and AMD's a version of `cdna`."""

    warps: int = 4
    lanes: int = 32
    capability: int = 90
    cdna: int = 0

    @property
    def threads(self) -> int:
        return self.warps * self.lanes

    @property
    def has_wgmma(self) -> bool:
        return self.capability == 90 and self.warps % WARP_GROUP == 0

    @property
    def has_tensor_memory(self) -> bool:
        return self.capability // 10 == 10 and self.warps % WARP_GROUP == 0

    @property
    def has_tma(self) -> bool:
        return self.capability >= 90


@dataclass(frozen=True)
class GluonStyle(Style):
    """With the defaults, values lie in registers, and are converted only where they have to be."""

    # The kind of layout of a variable, or of a buffer's accesses. "used" takes the one that a use wants.
    layout: str = "used"
    # Which of the many layouts of that kind it is. It chooses among those of `shared` and `product` too.
    variant: int = 0
    # The kind of shared layout in which a variable, or what is loaded from a buffer, is kept.
    shared: str = "none"
    # Whether loads of a buffer are asynchronous copies to shared memory.
    async_copy: bool = False
    # Whether the loads and stores of a buffer have one of NVIDIA's cache policies.
    cache_policy: bool = False
    # The warps that start the TMA loads of a buffer, beside those of the program. With 0, its own do.
    workers: int = 0
    # The instructions of a product.
    product: str = "warp"
    # The target decides this.
    machine: Machine = Machine()

    def variant_of(self, name: str, purpose: str) -> Variant:
        return Variant(int(self.of("variant", name)), purpose)
