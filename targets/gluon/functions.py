"""The functions that a Gluon kernel calls for what takes Gluon several steps, and Triton one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tilefuzz.ir.build import Names
from tilefuzz.ir.expressions import Shape
from tilefuzz.targets.gluon.layouts import Layout

_BLOCK = "descriptor.dtype, descriptor.block_shape, descriptor.layout"


@dataclass(frozen=True)
class Function:
    """Has the layout that each parameter must have, if any, and the shape and layout of its result."""

    parameters: Mapping[str, Layout | None]
    lines: Sequence[str]
    shape: Shape = ()
    layout: Layout | None = None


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


def tma_load(functions: Functions, block: Shape, layout: Layout, worker_warps: int) -> str:
    """Name a function that loads a block, as in the tutorial `04-tma.py`.

    If there are `worker_warps`, they start the copy, as in `08-warp-specialization.py`.
    """
    start = [
        "hopper.mbarrier.expect(arrived, descriptor.block_type.nbytes)",
        "hopper.fence_async_shared()",
        "hopper.tma.async_load(descriptor, corner, arrived, block)",
    ]
    finish = ["hopper.mbarrier.wait(arrived, phase=0, deps=[block])", f"loaded = block.load({layout})"]
    if worker_warps:
        started, finished = ("descriptor", "corner", "arrived", "block"), ("arrived", "block")
        worker = functions.name("start_copy", Function(dict.fromkeys(started), start))
        default = functions.name("finish_copy", Function(dict.fromkeys(finished), [*finish, "return loaded"]))
        partitions = f"[({default}, ({', '.join(finished)})), ({worker}, ({', '.join(started)}))]"
        start, finish = [], [f"loaded = gl.warp_specialize({partitions}, [{worker_warps}])"]
    lines = [
        f"block = gl.allocate_shared_memory({_BLOCK})",
        "arrived = hopper.mbarrier.allocate_mbarrier()",
        "hopper.mbarrier.init(arrived, count=1)",
        *start,
        *finish,
        "hopper.mbarrier.invalidate(arrived)",
        "return loaded",
    ]
    return functions.name("tma_load", Function({"descriptor": None, "corner": None}, lines, block, layout))


def tma_write(functions: Functions, method: str, layout: Layout) -> str:
    """Name a function that stores a block, or updates one with an atomic. `method` is Triton's word."""
    lines = [
        f"block = gl.allocate_shared_memory({_BLOCK}, value)",
        "hopper.fence_async_shared()",
        f"hopper.tma.async_{method}(descriptor, corner, block)",
        "hopper.tma.store_wait(pendings=0)",
    ]
    return functions.name(
        f"tma_{method}", Function({"descriptor": None, "corner": None, "value": layout}, lines)
    )
