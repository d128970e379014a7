"""The ways to write one case in Gluon, beyond those that Triton has. None changes what the case means."""

from dataclasses import dataclass

from tilefuzz.targets.gluon.variants import Variant
from tilefuzz.targets.triton.style import IDIOMS, Drawn, Style

WARP_GROUP = 4
_WHOLE_IDIOMS = (
    *("functions", "assembly", "fma", "clamp", "propagate_nan", "cdiv", "broadcast", "zeros_like"),
    *("map_elementwise", "math", "divide", "reduce", "keep_dims", "load", "store", "scope", "histogram"),
    *("shapes", "hints", "static_range", "noinline", "facts", "to_tensor"),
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
    # The blocks of a cluster, which share one program.
    ctas: int = 1

    @property
    def threads(self) -> int:
        return self.warps * self.lanes

    @property
    def has_warp_groups(self) -> bool:
        return self.warps % WARP_GROUP == 0

    @property
    def has_copies(self) -> bool:
        """Whether NVIDIA's asynchronous instructions are written. In a cluster, all stays in registers."""
        return self.capability > 0 and self.ctas == 1

    @property
    def has_wgmma(self) -> bool:
        return self.capability == 90 and self.has_warp_groups and self.has_copies

    @property
    def has_tensor_memory(self) -> bool:
        return self.capability // 10 == 10 and self.has_warp_groups and self.has_copies

    @property
    def has_tma(self) -> bool:
        return self.capability >= 90 and self.has_copies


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
    # Whether the loads and stores of a buffer have a cache policy.
    cache_policy: bool = False
    # Whether a loop loads its tiles as many trips ahead as its `stages` say.
    multibuffer: bool = False
    # Whether arithmetic on tiles takes Blackwell's instructions for pairs.
    packed: bool = False
    # Whether arithmetic on tiles is a block of assembly for all of a thread's elements.
    inline_asm: bool = False
    # Whether the accesses of a buffer take a base and offsets, on AMD's cards.
    buffer_ops: bool = False
    # Whether the body of a loop is cut by a "barrier" to the scheduler, or into "stages", on AMD's cards.
    schedule: str = "none"
    # The warps that start the TMA loads of a buffer, beside those of the program. With 0, its own do.
    workers: int = 0
    # The instructions of a product.
    product: str = "warp"
    # The target decides this.
    machine: Machine = Machine()

    def variant_of(self, name: str, purpose: str) -> Variant:
        return Variant(int(self.of("variant", name)), purpose)
