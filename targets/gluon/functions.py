"""The functions that a Gluon kernel calls for what takes Gluon several steps, and Triton one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tilefuzz.ir.build import Names
from tilefuzz.ir.expressions import Shape
from tilefuzz.targets.gluon.layouts import Layout, bits
from tilefuzz.targets.gluon.policies import policy_keyword
from tilefuzz.targets.gluon.style import GluonStyle

_BLOCK = "descriptor.dtype, descriptor.block_shape, descriptor.layout"
_MBARRIERS = (
    "hopper.mbarrier.allocate_mbarrier()",
    "gl.allocate_shared_memory(gl.int64, [gl.num_ctas()], hopper.mbarrier.MBarrierLayout())",
)


@dataclass(frozen=True)
class Function:
    """Has the layout that each parameter must have, if any, and the shape and layout of its result."""

    parameters: Mapping[str, Layout | None]
    lines: Sequence[str]
    shape: Shape = ()
    layout: Layout | None = None
    # Any other runs in Python while the kernel is compiled.
    is_jit: bool = True


# This is how Triton defines it (language/standard.py).
SIGMOID = Function({"x": None}, ["return 1 / (1 + gl.exp(-x))"])


@dataclass
class Functions:
    """The functions of one script, each of which is written once."""

    by_name: dict[str, Function] = field(default_factory=dict)
    _names: Names = field(default_factory=Names)

    def name(self, hint: str, function: Function) -> str:
        known = (name for name, each in self.by_name.items() if each == function)
        name = next(known, None) or self._names.fresh(hint)
        self.by_name[name] = function
        return name


def tma_load(style: GluonStyle, functions: Functions, buffer: str, block: Shape, layout: Layout) -> str:
    """Name a function that loads a block of a buffer, as in the tutorial `04-tma.py`.

    If the buffer has `workers`, they start the copy, as in `08-warp-specialization.py`.
    """
    pick = style.variant_of(buffer, "tma").pick
    # Partitions are made of whole groups of four warps (TritonGPUOps.td, `warp_specialize`).
    worker_warps = int(style.of("workers", buffer)) * style.machine.has_warp_groups
    further_arrivals = pick((0, 0, 1, 3))
    start = [
        "hopper.mbarrier.expect(arrived, descriptor.block_type.nbytes)",
        "hopper.fence_async_shared()",
        f"hopper.tma.async_load(descriptor, corner, arrived, block{policy_keyword(style, buffer, 'tma')})",
        *[f"hopper.mbarrier.arrive(arrived, count={further_arrivals})"] * bool(further_arrivals),
    ]
    finish = ["hopper.mbarrier.wait(arrived, phase=0, deps=[block])", f"loaded = block.load({layout})"]
    if worker_warps:
        started, finished = ("descriptor", "corner", "arrived", "block"), ("arrived", "block")
        worker = functions.name("start_copy", Function(dict.fromkeys(started), start))
        default = functions.name("finish_copy", Function(dict.fromkeys(finished), [*finish, "return loaded"]))
        partitions = f"[({default}, ({', '.join(finished)})), ({worker}, ({', '.join(started)}))]"
        registers = pick(("", "", ", [24]", ", [48]"))
        start, finish = [], [f"loaded = gl.warp_specialize({partitions}, [{worker_warps}]{registers})"]
    lines = [
        f"block = gl.allocate_shared_memory({_BLOCK})",
        f"arrived = {pick(_MBARRIERS)}",
        f"hopper.mbarrier.init(arrived, count={1 + further_arrivals})",
        *start,
        *finish,
        "hopper.mbarrier.invalidate(arrived)",
        "return loaded",
    ]
    return functions.name("tma_load", Function({"descriptor": None, "corner": None}, lines, block, layout))


def tma_write(style: GluonStyle, functions: Functions, buffer: str, method: str, layout: Layout) -> str:
    """Name a function that stores a block, or updates one with an atomic. `method` is Triton's word."""
    policy = policy_keyword(style, buffer, "tma") if method == "store" else ""
    until_written = style.variant_of(buffer, "tma").pick(("", ", read_only=False"))
    lines = [
        f"block = gl.allocate_shared_memory({_BLOCK}, value)",
        "hopper.fence_async_shared()",
        f"hopper.tma.async_{method}(descriptor, corner, block{policy})",
        f"hopper.tma.store_wait(pendings=0{until_written})",
    ]
    return functions.name(
        f"tma_{method}", Function({"descriptor": None, "corner": None, "value": layout}, lines)
    )


def bitonic_sort(shape: Shape, axis: int, descending: bool, layout: Layout) -> Function:
    """Sort along an axis, given each element's position on it. Each step compares pairs of elements."""
    lines = [
        f"for stage in range(1, {bits(shape[axis]) + 1}):",
        "    for step in range(stage):",
        "        distance = 1 << (stage - 1 - step)",
        f"        partner = gl.gather(x, positions ^ distance, {axis})",
        f"        rises = (positions >> stage) & 1 == {int(descending)}",
        "        takes_less = rises == (positions & distance == 0)",
        "        x = gl.where(gl.where(takes_less, partner < x, partner > x), partner, x)",
        "return x",
    ]
    return Function(dict.fromkeys(("x", "positions"), layout), lines, shape, layout)
