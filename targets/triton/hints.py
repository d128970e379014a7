"""Decide which spellings each loop and access can take, and which of them the options choose."""

from collections.abc import Collection

from tilefuzz.ir.case import Case
from tilefuzz.ir.expressions import Const, Dot, Load, PaddedLoad, Slice, Var
from tilefuzz.ir.shapes import shape_of
from tilefuzz.ir.statements import ORDERED_LOOPS, For, Kernel
from tilefuzz.ir.walk import declared, find, walk
from tilefuzz.targets.triton.descriptors import Descriptor, MemoryAccess, describable, start_of, strides_of
from tilefuzz.targets.triton.style import Style
from tilefuzz.transforms.affine import affine_of


def steady_accesses(loop: For) -> dict[MemoryAccess, int]:
    """Give the tiles of parameters that move by a constant number of elements a trip, and that number."""
    if loop.kind not in ORDERED_LOOPS or not isinstance(loop.step, Const):
        return {}
    inner, steps = set(map(declared, walk(loop.body))), {}
    for access in (node for node in walk(loop.body) if isinstance(node, MemoryAccess)):
        if access.buffer.scope == "param" and any(isinstance(index, Slice) for index in access.indices):
            forms = [affine_of(start_of(index)).terms for index in access.indices]
            if all(isinstance(atom, Var) and atom not in inner for terms in forms for atom in terms):
                moves = zip(forms, strides_of(access.buffer), strict=True)
                steps[access] = sum(terms.get(loop.var, 0) * stride for terms, stride in moves)
    return {access: step * int(loop.step.value) for access, step in steps.items() if step}


def flattenable_loops(kernel: Kernel) -> list[For]:
    """List the ordered loops that directly hold another."""
    loops = [loop for loop in find(kernel, For) if loop.kind == "range"]
    return [
        loop for loop in loops if any(isinstance(stmt, For) and stmt.kind == "range" for stmt in loop.body)
    ]


def specializable_loops(kernel: Kernel, described: Collection[MemoryAccess]) -> list[For]:
    """List the innermost loops of products whose tiles could all come through descriptors.

    `tl.range` offers warp specialisation only for "simple matmul loops" (language/core.py).
    """
    loops = [loop for loop in find(kernel, For) if loop.kind == "range" and not find(loop.body, For)]
    return [
        loop
        for loop in loops
        if find(loop.body, Dot) and (loads := _tile_loads(loop)) and all(load in described for load in loads)
    ]


def hinted_loops(case: Case, style: Style) -> dict[str, list[For]]:
    """Give, for each keyword of `tl.range`, the loops that ask for it and can take it."""
    able = {
        "flatten": flattenable_loops(case.kernel),
        "warp_specialize": specializable_loops(case.kernel, describable(case))
        if find(case.kernel, Dot)
        else [],
    }
    return {key: [loop for loop in loops if style.of(key, loop.var.name)] for key, loops in able.items()}


def chosen_descriptors(case: Case, style: Style) -> dict[MemoryAccess, tuple[Descriptor, str]]:
    """Give the descriptor of each access that goes through one, and its maker: "host" or "device"."""
    makers = {buffer: str(style.of("access", buffer.name)) for buffer in case.kernel.buffers}
    makers = {buffer: maker for buffer, maker in makers.items() if maker != "pointers"}
    for loop in hinted_loops(case, style)["warp_specialize"]:
        makers = {load.buffer: "host" for load in _tile_loads(loop)} | makers
    possible = describable(case) if makers else {}
    return {access: (each, makers[each.buffer]) for access, each in possible.items() if each.buffer in makers}


def _tile_loads(loop: For) -> list[Load | PaddedLoad]:
    loads = [node for node in walk(loop.body) if isinstance(node, Load | PaddedLoad)]
    return [load for load in loads if load.buffer.scope == "param" and shape_of(load)]
