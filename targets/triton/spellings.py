"""Decide which spellings each loop and access can take, and which of them the options choose."""

from collections.abc import Collection
from dataclasses import dataclass

from tilefuzz.ir.case import Case
from tilefuzz.ir.expressions import Const, Dot, Load, PaddedLoad, Slice, Var
from tilefuzz.ir.statements import ORDERED_LOOPS, For, Kernel
from tilefuzz.ir.traits import bodies
from tilefuzz.ir.walk import declared, find, walk
from tilefuzz.targets.triton.accesses import (
    MemoryAccess,
    is_only_whole,
    memory_accesses,
    start_of,
    strides_of,
)
from tilefuzz.targets.triton.descriptors import Descriptor, describable
from tilefuzz.targets.triton.style import Style
from tilefuzz.transforms.affine import affine_of


def steady_accesses(loop: For) -> dict[MemoryAccess, int]:
    """Give the tiles of parameters that move by a constant number of elements a trip, and that number."""
    if loop.kind not in ORDERED_LOOPS or not isinstance(loop.step, Const):
        return {}
    inner, steps = set(map(declared, walk(loop.body))), {}
    for access in memory_accesses(loop.body):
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
    """List the loops of products that have no branch or inner loop, and read memory only through descriptors.

    `tl.range` offers warp specialisation only for "simple matmul loops" (language/core.py).
    """
    loops = [loop for loop in find(kernel, For) if loop.kind == "range" and find(loop.body, Dot)]

    def is_simple(access: MemoryAccess) -> bool:
        if access.buffer.scope == "param":
            return isinstance(access, Load | PaddedLoad) and access in described
        return is_only_whole(access.buffer, kernel.body)

    return [
        loop
        for loop in loops
        if not any(map(bodies, loop.body))
        and _parameter_accesses(loop)
        and all(map(is_simple, memory_accesses(loop.body)))
    ]


@dataclass(frozen=True)
class Spellings:
    """What the options choose for a case.

    `hinted` has the loops that get each keyword of `tl.range`. `described` has the descriptor of each access
    that goes through one, and its maker: "host" or "device".
    """

    hinted: dict[str, list[For]]
    described: dict[MemoryAccess, tuple[Descriptor, str]]


def chosen_spellings(case: Case, style: Style) -> Spellings:
    def asking(key: str, loops: list[For]) -> list[For]:
        return [loop for loop in loops if style.of(key, loop.var.name)]

    possible = describable(case)
    able = specializable_loops(case.kernel, possible) if style.can_specialize else []
    hinted = {
        "flatten": asking("flatten", flattenable_loops(case.kernel)),
        "warp_specialize": asking("warp_specialize", able),
    }
    makers = {
        access.buffer: "host" for loop in hinted["warp_specialize"] for access in _parameter_accesses(loop)
    }
    for buffer in case.kernel.buffers:
        if (maker := str(style.of("access", buffer.name))) != "pointers":
            makers[buffer] = maker
    described = {
        access: (each, makers[each.buffer]) for access, each in possible.items() if each.buffer in makers
    }
    return Spellings(hinted, described)


def _parameter_accesses(loop: For) -> list[MemoryAccess]:
    return [access for access in memory_accesses(loop.body) if access.buffer.scope == "param"]
